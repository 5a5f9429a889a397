"""Each fault's measured size is the one that its parameters give."""

import math

import numpy as np
import pytest
from motion_samples import (
    START,
    compass,
    fields,
    fix,
    imu,
    joints,
    odometry,
    one,
    pose,
    readings,
    series,
    sonar,
)
from scipy.spatial.transform import Rotation

from corruption_injector.faults.context import Context, draw_key
from corruption_injector.faults.navigation.walks import gauss_markov, random_walk
from corruption_injector.faults.registry import find_fault
from corruption_injector.messages.motion import rotation_of, xyz
from corruption_injector.rig.rates import SampleRates


def allan_deviation(samples, group):
    """Overlapping, and pooled over the axes."""
    sums = np.cumsum(np.vstack([np.zeros(3), samples]), axis=0)
    return np.sqrt(np.mean((sums[2 * group :] - 2 * sums[group:-group] + sums[: -2 * group]) ** 2) / 2) / group


def imu_errors(names, severity, count, period):
    clean = series(imu, count, period, rates=(0.0, 0.0, 0.0))
    out = readings([{"type": name, "severity": severity} for name in names], clean)
    gravity = xyz(fields(clean[0]).linear_acceleration)
    return [xyz(each.angular_velocity) for each in out], [
        xyz(each.linear_acceleration) - gravity for each in out
    ]


def earth_centred(reading):
    latitude, longitude = np.radians([reading.latitude, reading.longitude])
    major, minor = 6_378_137.0, 6_356_752.314245
    normal = major**2 / math.hypot(major * math.cos(latitude), minor * math.sin(latitude))
    ring = (normal + reading.altitude) * math.cos(latitude)
    height = (normal * (minor / major) ** 2 + reading.altitude) * math.sin(latitude)
    return np.array([ring * math.cos(longitude), ring * math.sin(longitude), height])


def east_north_up(reading, origin):
    axes = Rotation.from_euler("ZX", [origin.longitude + 90, 90 - origin.latitude], degrees=True)
    return axes.inv().apply(earth_centred(reading) - earth_centred(origin))


@pytest.mark.parametrize("rate", [50, 400])
def test_white_noise_has_the_allan_deviation_of_its_density_at_any_rate(rate):
    errors = imu_errors(["gyro_noise", "accel_noise"], 3, 600, 1 / rate)
    for samples, density in zip(errors, (3e-3, 0.02), strict=True):
        for group in (1, 4):
            assert allan_deviation(samples, group) == pytest.approx(density / math.sqrt(group / rate), rel=0.08)


@pytest.mark.slow
def test_a_bias_walk_has_the_allan_deviation_of_its_strength():
    errors = imu_errors(["gyro_bias_walk", "accel_bias_walk"], 3, 800, 0.1)
    for samples, walk in zip(errors, (1.9e-4, 3e-2), strict=True):
        assert not samples[0].any()
        for group in (4, 8):
            assert allan_deviation(samples, group) == pytest.approx(walk * math.sqrt(group * 0.1 / 3), rel=0.12)


def test_walks_have_their_variance_and_correlation_at_any_age():
    def at(age, walk, *more):
        return np.ravel([walk(Context("0", draw_key(each), age=age), *more) for each in range(300)])

    assert at(37.37, random_walk).var() == pytest.approx(37.37, rel=0.12)
    first, later = at(0, gauss_markov, 60), at(60, gauss_markov, 60)
    assert (first.std(), later.std()) == pytest.approx((1, 1), rel=0.07)
    assert np.corrcoef(first, later)[0, 1] == pytest.approx(1 / math.e, abs=0.07)


@pytest.mark.parametrize(
    ("gaps", "rate"),
    [
        ([0.008] * 64, 125),
        ([0.005] * 30 + [0.25] + [0.005] * 33, 200),
        ([0.0001, 0.0001, 0.0001, 0.0197] * 16, 200),
        (np.random.default_rng(0).normal(0.01, 0.002, 64), 100),
        ([0.2, 0.1, 0.1], 10),
    ],
)
def test_the_rate_is_found_through_gaps_bursts_and_jitter(gaps, rate):
    rates = SampleRates()
    for t in np.cumsum([0, *gaps]):
        rates.feed(imu(t))
    assert rates.of("/imu") == pytest.approx(rate, rel=0.03)


def test_steady_imu_errors():
    message = imu(0)
    clean = fields(message)
    rates, push = xyz(clean.angular_velocity), xyz(clean.linear_acceleration)
    assert xyz(one("gyro_bias", message).angular_velocity) == pytest.approx(rates + 0.05)
    assert xyz(one("gyro_bias", message, bias=-1, axes="Z").angular_velocity) == pytest.approx(
        rates - (0, 0, 1)
    )
    assert xyz(one("accel_bias", message, 5).linear_acceleration) == pytest.approx(push + 1)
    scaled, clipped = one("imu_scale", message, 5, quantity="linear"), one("imu_clipping", message, 5)
    assert [*xyz(scaled.angular_velocity), *xyz(scaled.linear_acceleration)] == pytest.approx(
        [*rates, *push * 1.1]
    )
    assert (clipped.angular_velocity.z, clipped.linear_acceleration.z) == pytest.approx(
        (math.radians(125), 9.80665)
    )
    turned = rotation_of(one("orientation_bias", message).orientation) * rotation_of(clean.orientation).inv()
    assert turned.as_rotvec(degrees=True) == pytest.approx([0, 0, 10])
    assert one("gyro_bias", message).orientation == clean.orientation


def test_vibration_has_its_rms_and_aliases():
    _, shaking = imu_errors(["imu_vibration"], 3, 200, 0.01)
    assert np.sqrt(np.mean(np.square(shaking), axis=0)) == pytest.approx([15] * 3, rel=0.03)
    loudest = np.argsort(np.abs(np.fft.rfft(np.array(shaking)[:, 0] * np.hanning(200))))[-3:] / 2
    assert sorted(loudest) == pytest.approx([12.7, 25.4, 38.1], abs=0.5)


@pytest.mark.parametrize("where", [(49.0, 8.4, 110.0), (-33.0, 179.99999, 4000.0), (89.9999, 20.0, 0.0)])
def test_a_fix_is_moved_by_metres_anywhere_on_earth(where):
    origin = fields(fix(0, where))
    moved = one("gnss_jump", fix(0, where), 4, heading=30, up=-2)
    assert east_north_up(moved, origin) == pytest.approx([50 * math.sqrt(0.75), 25, -2], abs=1e-3)
    assert abs(moved.longitude) <= 180
    pulled = readings("[{type: gnss_pull, severity: 4}]", series(fix, 3, 5, where=where))
    assert [np.linalg.norm(east_north_up(each, origin)) for each in pulled] == pytest.approx(
        [0, 10, 20], abs=1e-3
    )


def test_wander_has_its_sigma_and_twice_that_upwards():
    out = readings("[{type: gnss_wander, params: {correlation_time: 0.2}}]", series(fix, 500, 0.5))
    origin = fields(fix(0))
    assert np.std([east_north_up(each, origin) for each in out], axis=0) == pytest.approx([4, 4, 8], rel=0.1)


def test_wander_forgets_at_its_correlation_time():
    out = readings("[{type: gnss_wander, params: {correlation_time: 0.5}}]", series(fix, 400, 0.5))
    errors = np.array([east_north_up(each, fields(fix(0))) for each in out]) / (4, 4, 8)
    assert np.corrcoef(errors[1:].ravel(), errors[:-1].ravel())[0, 1] == pytest.approx(1 / math.e, abs=0.07)


def test_the_fix_is_lost_for_its_share_of_the_time_in_spells():
    out = readings("[{type: gnss_fix_loss, severity: 2}]", series(fix, 160, 0.25))
    is_lost = np.array([each.status.status == -1 for each in out])
    assert (is_lost.mean(), is_lost[0]) == (0.25, True)
    assert np.diff(is_lost).sum() <= 7
    assert [math.isnan(each.latitude) for each in out] == is_lost.tolist()


def through_handler(name, message, count=400, **overrides):
    """Many draws, without the engine's cost."""
    fault = find_fault(name)
    handler, params = fault.handlers[message.msgtype], fault.params.at(3, overrides)
    return [handler(fields(message), params, Context(draw_key(START, each), "0")) for each in range(count)]


def test_each_gaussian_noise_has_its_sigma():
    def turns(before, after):
        return [(rotation_of(each) * rotation_of(before).inv()).as_rotvec(degrees=True) for each in after]

    poses = [each.pose.pose for each in through_handler("pose_noise", pose(0))]
    assert np.std([xyz(each.position) for each in poses], axis=0) == pytest.approx([0.1] * 3, rel=0.1)
    yaws = turns(fields(pose(0)).pose.pose.orientation, [each.orientation for each in poses])
    assert np.std(yaws, axis=0) == pytest.approx([0, 0, 4], rel=0.1, abs=1e-9)
    tilts = [each.orientation for each in through_handler("orientation_noise", imu(0))]
    assert np.std(turns(fields(imu(0)).orientation, tilts), axis=0) == pytest.approx([2] * 3, rel=0.1)
    speeds = [xyz(each.twist.twist.linear) for each in through_handler("twist_noise", odometry(0))]
    assert np.std(speeds, axis=0) == pytest.approx([0.1] * 3, rel=0.1)
    assert np.std([each.range for each in through_handler("range_noise", sonar(0))]) == pytest.approx(
        0.1, rel=0.1
    )
    out = readings("[{type: joint_speed_noise}]", series(joints, 300))
    assert np.std([each.velocity for each in out], axis=0) == pytest.approx([0.1] * 2, rel=0.12)


def test_the_turn_rates_noise_has_its_own_sigma():
    twists = through_handler("twist_noise", odometry(0), yaw_rate_sigma=0.3)
    turn_rates = [xyz(each.twist.twist.angular) for each in twists]
    assert np.std(turn_rates, axis=0) == pytest.approx([0, 0, 0.3], rel=0.1)


def test_wrong_echoes_hit_their_share():
    lost, false = (
        [each.range for each in through_handler(name, sonar(0), 1000) if hasattr(each, "range")]
        for name in ("lost_echo", "false_echo")
    )
    assert (len(lost), len(false)) == pytest.approx((150, 150), rel=0.2)
    assert set(lost) == {math.inf}
    assert 0.25 <= min(false) < max(false) < 5


def test_a_pose_jumps_and_turns_on_the_spot():
    before, after = fields(pose(0)).pose.pose, one("pose_jump", pose(0), 4).pose.pose
    assert np.linalg.norm(xyz(after.position) - xyz(before.position)) == pytest.approx(3)
    turn = rotation_of(after.orientation) * rotation_of(before.orientation).inv()
    assert turn.as_rotvec(degrees=True) == pytest.approx([0, 0, 30])


def test_iron():
    assert xyz(one("hard_iron", compass(0)).magnetic_field) * 1e6 == pytest.approx([30, 5, -30])
    stretch = [xyz(one("soft_iron", compass(0, axis)).magnetic_field) for axis in np.eye(3)] - np.eye(3)
    assert (stretch, np.linalg.norm(stretch, 2)) == (pytest.approx(stretch.T), pytest.approx(0.1))


def test_joints():
    assert one("joint_offset", joints(1), joints="r*").position == pytest.approx([1.013, -1.97])
    assert one("joint_steps", joints(1), 4).position == pytest.approx([1, -2])
    assert one("joint_speed_bias", joints(1)).velocity == pytest.approx([1.1, -1.9])
    there_and_back = [joints(t, (angle, 0)) for t, angle in enumerate([0, 0.04, 0.3, 0.25, 0.1])]
    out = readings("[{type: joint_backlash, severity: 4}]", there_and_back)
    assert [each.position[0] for each in out] == pytest.approx([0, 0, 0.25, 0.25, 0.15])
    last = readings("[{type: frozen_joint, params: {joints: [left]}}]", series(joints, 3, 1))[-1]
    assert [*last.position, *last.velocity] == pytest.approx([0.013, -4, 0, -2])
    assert np.count_nonzero(one("frozen_joint", joints(0)).velocity) == 1


def test_blunders():
    message = imu(0)
    assert xyz(one("flipped_axis", message).angular_velocity) == pytest.approx([0.1, -0.2, -3])
    assert xyz(one("swapped_axes", message, order="y, -x, z").linear_acceleration) == pytest.approx(
        [0.25, -0.5, 9.81]
    )
    assert one("degrees_for_radians", message).angular_velocity.z == pytest.approx(math.degrees(3))
    assert [each.angular_velocity.z for each in readings("[{type: frozen_axis}]", series(imu, 3))] == [3] * 3
    before, after = fields(odometry(0)), one("ned_for_enu", odometry(0))
    east, north, _ = xyz(before.pose.pose.position)
    assert (xyz(after.pose.pose.position), after.twist.twist.angular.z) == (
        pytest.approx([north, east, 0]),
        -0.25,
    )
    assert rotation_of(after.pose.pose.orientation).as_rotvec() == pytest.approx([0, 0, math.pi / 2 - 1])
