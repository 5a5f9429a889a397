"""What health sees in LaserScans and depth images, and what needs no baseline."""

from functools import cache

import numpy as np
import pytest
from health_rig import PERIOD, START, drive, faulted, reasons, seconds, watch
from samples import CAMERA, LASER, LIDAR, SECOND, image_bytes, laser_bytes, shared

from corruption_injector.bags.reader import open_bag
from corruption_injector.messages import types
from corruption_injector.messages.message import Stream
from robustness_monitor.health.limits import CheckLimit
from robustness_monitor.health.watchdog import Health, HealthSettings

DEPTH = Stream.of("/camera/depth/image_raw", types.IMAGE)
TIMES = range(START, START + 12 * PERIOD, PERIOD)
ANGLES = np.linspace(-np.pi / 2, np.pi / 2, 361)


def room(ranges=lambda step: 3 / np.maximum(np.cos(ANGLES), np.abs(np.sin(ANGLES)))):
    noise = np.random.default_rng(0).normal(0, 0.01, (len(TIMES), len(ANGLES)))
    return [(LASER, at, laser_bytes(ranges(step) + noise[step], stamp=at)) for step, at in enumerate(TIMES)]


def depths(distance=lambda step: 2.0):
    """A slanted wall, through a stereo camera's noise."""
    rng, messages = np.random.default_rng(0), []
    for step, at in enumerate(TIMES):
        metres = distance(step) / np.linspace(0.8, 1.2, 160) * np.ones((120, 1))
        metres += rng.normal(0, 0.002, metres.shape) * metres**2
        messages.append((DEPTH, at, image_bytes(np.uint16(metres * 1000)[..., None], "16UC1", at)))
    return messages


@pytest.mark.parametrize(
    ("make", "fault", "check", "words"),
    [
        (room, "sector_blockage", "sector", "front 90 degrees empty"),
        (room, "sector_blockage, params: {centre: 60, width: 41}", "sector", "front left 40 degrees"),
        (room, "gaussian_noise_lidar", "range_noise", "range noise 0.0"),
        (room, "uniform_noise_lidar", "range_noise", "range noise 0.0"),
        (room, "density_decrease", "holes", "of the beams miss a surface"),
        (depths, "depth_noise", "range_noise", "depth noise"),
        (depths, "depth_holes", "holes", "%"),
        (depths, "depth_blinding, params: {reach: 0.5}", "count", "no valid depth"),
    ],
)
def test_a_fault_gets_its_reason(make, fault, check, words):
    history = watch(faulted(make(), f"[{{start: 0.6, severity: 4, type: {fault}}}]"))
    assert [(seconds(each.start), each.end) for each in history.alarms] == [(0.8, None)]
    assert words in reasons(history)[check]


def test_a_view_that_opens_by_degrees_or_turns_is_no_blockage():
    opening = room(lambda step: np.where(abs(ANGLES) < 0.1 * step, np.inf, 3))
    turning = room(lambda step: np.where(abs(ANGLES - 0.6 * (step % 3 - 1)) < 0.3, np.inf, 3))
    for messages in (opening, turning):
        history = watch(messages)
        assert (history.alarms, history.sensors[0].state) == ([], "ok")


@pytest.mark.parametrize(
    ("half_width", "start", "check", "words"),
    [(2, 7, "count", "covered"), (2, 0, "count", "covered"), (0.8, 7, "sector", "front 90 degrees covered")],
)
def test_a_cover_just_beyond_range_min(half_width, start, check, words):
    history = watch(room(lambda step: np.where((abs(ANGLES) < half_width) & (step >= start), 0.24, 3)))
    assert [(seconds(each.start), each.end) for each in history.alarms] == [((start + 2) / 10, None)]
    assert words in reasons(history)[check]


def test_a_wall_that_the_robot_docks_at_or_a_passing_leg_is_no_cover():
    docking = room(lambda step: np.minimum(max(0.9 - 0.08 * step, 0.22) / np.cos(ANGLES), 3))
    leg = room(lambda step: np.where((abs(ANGLES) < 0.3) & (step > 6), 0.24, 3))
    assert [watch(each).alarms for each in (docking, leg)] == [[], []]


def test_a_wide_blockage_shows_before_far_walls_but_a_wall_may_slip_out_of_reach():
    blocked = room(lambda step: np.where((abs(ANGLES) < 0.8) & (step > 6), np.inf, 55))
    leaving = room(lambda step: np.where(abs(ANGLES) < 1, (55 + 0.6 * step) / np.cos(ANGLES), 3))
    assert reasons(watch(blocked)) == {"sector": "front 90 degrees empty"}
    assert watch(leaving).alarms == []


def test_a_laser_whose_noise_is_a_share_of_the_range_may_enter_a_hall():
    shares = np.random.default_rng(1).normal(1, 0.01, (len(TIMES), len(ANGLES)))
    history = watch(room(lambda step: (1.5 if step < 7 else 12) * shares[step]))
    assert (history.alarms, "range_noise" in history.sensors[0].judged_by) == ([], True)


@pytest.mark.parametrize(("cut_off", "lost", "expected"), [(6.05, 0, []), (9, 0.2, ["holes"])])
def test_a_wall_at_a_depth_cameras_cut_off_has_no_holes(cut_off, lost, expected):
    rng, messages = np.random.default_rng(0), []
    for step, at in enumerate(TIMES):
        metres = 1 / rng.normal(1 / min(5 + step / 7, 6), 0.003, (120, 160))
        metres[60:] = 1 / rng.normal(0.5, 0.003, (60, 160))
        metres[:60][(metres[:60] > cut_off) | (rng.random((60, 160)) < lost * (step > 6))] = 0
        messages.append((DEPTH, at, image_bytes(np.uint16(metres * 1000)[..., None], "16UC1", at)))
    assert list(reasons(watch(messages))) == expected


def test_a_depth_camera_that_looks_further_is_not_noisy():
    history = watch(depths(lambda step: 1.0 if step < 7 else 5.0))
    assert (history.alarms, history.sensors[0].judged_by) == ([], ["count", "holes", "range_noise"])


@pytest.mark.parametrize(
    ("stream", "make", "reason"),
    [
        (LASER, lambda at: laser_bytes([np.inf] * 9, stamp=at), "no points"),
        (LASER, lambda at: laser_bytes([60.0] * 9, stamp=at), "no points"),
        (CAMERA, lambda at: image_bytes(np.full((9, 9, 3), 2, np.uint8), stamp=at), "dark: the image is black"),
        (
            CAMERA,
            lambda at: image_bytes(np.full((9, 9, 3), 255, np.uint8), stamp=at),
            "overexposed: the image is white",
        ),
        (DEPTH, lambda at: image_bytes(np.zeros((9, 9, 1), np.uint16), "16UC1", at), "no valid depth"),
        (DEPTH, lambda at: image_bytes(np.full((9, 9, 1), np.nan, "f4"), "32FC1", at), "no valid depth"),
    ],
)
def test_useless_content_is_an_alarm_from_the_start_and_is_never_learnt(stream, make, reason):
    health = Health((), HealthSettings(SECOND // 2))
    (alarm,) = watch([(stream, at, make(at)) for at in TIMES], health).alarms
    assert (seconds(alarm.start), list(alarm.reasons.values()), alarm.end) == (0.2, [reason], None)
    assert health.baseline().sensors == {}


@pytest.mark.parametrize(
    ("make", "fault", "doubt"),
    [
        (lambda: drive(0.7, LIDAR), "sector_blockage", "front 120 degrees empty"),
        (lambda: drive(0.7, LIDAR), "fog", "as in fog"),
        (lambda: drive(0.7, LIDAR), "gaussian_noise_lidar", "range noise"),
        (lambda: drive(0.7, CAMERA), "gaussian_noise_camera", "pixel noise"),
        (room, "stuck_frame", "never changed"),
        (room, "sector_blockage", "front 120 degrees empty"),
        (room, "gaussian_noise_lidar", "range noise"),
    ],
)
def test_a_fault_from_the_first_message_is_not_called_well(make, fault, doubt):
    (sensor,) = watch(faulted(make(), f"[{{type: {fault}, severity: 5}}]")).sensors
    assert (sensor.state, doubt in sensor.doubts[0]) == ("doubtful", True)


def test_a_baseline_shows_a_laser_that_was_blocked_from_the_start_and_vouches_for_one_that_is_so_mounted():
    def by_baseline_of(learnt, judged):
        watch(learnt, health := Health((), HealthSettings(SECOND // 2)))
        return watch(judged, Health((), HealthSettings(baseline=health.baseline()))).sensors[0]

    blocked = faulted(room(), "[{type: sector_blockage, severity: 4}]")
    assert by_baseline_of(room(), blocked).checks == ["sector"]
    assert by_baseline_of(blocked, blocked).state == "ok"


@cache
def recorded(topic, path):
    with open_bag(path) as bag:
        return [each for each in bag.messages() if each.topic == topic]


def content_alarms(messages):
    limits = tuple(CheckLimit.parse(f"{check}=off") for check in ("silence", "rate", "lateness"))
    return watch(messages, Health((), HealthSettings(limits=limits))).alarms


def test_a_real_tilting_laser_is_well():
    assert content_alarms(recorded("/scan", shared("data/bags/ros1/tilt_laser.bag"))) == []


@pytest.mark.parametrize(
    "fault", ["density_decrease, params: {fraction: 1}", "sector_blockage", "gaussian_noise_lidar"]
)
def test_a_real_laser_that_is_blind_blocked_or_noisy(fault):
    scans = recorded("/scan", shared("data/bags/ros1/tilt_laser.bag"))[:45]
    (alarm,) = content_alarms(faulted(scans, f"[{{start: 3, severity: 4, type: {fault}}}]"))
    assert 3 <= (alarm.start - scans[0].time) / SECOND <= 4


@pytest.mark.slow
def test_fourteen_seconds_of_real_driving_are_well(cli, kitti_bag):
    assert cli("health", kitti_bag("long"), "--check").ok().out == "Sensors judged: 3 of 3. With alarms: 0.\n"
