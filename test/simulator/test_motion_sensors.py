from collections import defaultdict

import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid

from corruption_injector.datasets.convert import messages_of
from corruption_injector.errors import InputError
from corruption_injector.geometry.geodesy import geodetic
from corruption_injector.messages.cdr import Header, deserialize
from corruption_injector.messages.motion import rotation_of, transform_of, xyz
from corruption_injector.messages.transforms import Transforms
from corruption_injector.rig.kinds import kind_by_name
from corruption_injector.rig.sensor import Kind
from corruption_injector.simulator.drive import ALL_SENSORS, NAVIGATION, SyntheticDrive
from corruption_injector.simulator.motion_sensors import DATUM, SyntheticGnss, SyntheticImu, SyntheticWheels
from corruption_injector.simulator.street import ego_pose

# The length of a degree of longitude and of latitude at 48° N and 500 m.
METRES_PER_DEGREE = np.array([74_625.4, 111_190.3]) * (1 + 500 / 6.38e6)


@pytest.fixture(scope="module")
def messages():
    return list(messages_of(SyntheticDrive(3, 10.1, NAVIGATION), jobs=1))


@pytest.fixture(scope="module")
def readings(messages):
    found = defaultdict(list)
    for message in messages:
        found[message.topic].append(deserialize(message.data, message.msgtype))
    return found


def yaw_of(quaternion):
    return rotation_of(quaternion).as_rotvec()[2]


def test_each_sensor_runs_at_its_rate_from_the_first_frame_to_the_last(messages, readings):
    times = [message.time for message in messages]
    assert times == sorted(times)
    for topic, rate in {"/imu/data": 100, "/gnss/fix": 10, "/wheel/odometry": 50, "/ground_truth": 50}.items():
        stamps = [Header.from_wire(each.header).stamp for each in readings[topic]]
        assert stamps == list(range(times[0], times[-1] + 1, 10**9 // rate))


def test_a_sensor_gives_the_same_bytes_whichever_others_there_are_and_however_long_the_drive():
    for index in (0, 2):
        whole = SyntheticDrive(1, 3, ALL_SENSORS).frame(index)
        parts = [*SyntheticDrive(1, 3).frame(index), *SyntheticDrive(1, 0.3, NAVIGATION).frame(index)]
        assert {(each.topic, each.data) for each in whole} == {(each.topic, each.data) for each in parts}
    assert [each.topic for each in SyntheticDrive(1, 1, ["gnss"]).frame(0)] == [
        "/tf_static", "/tf", "/ground_truth", "/gnss/fix"
    ]  # fmt: skip
    with pytest.raises(InputError, match=r"no 'gps'.*gnss"):
        SyntheticDrive(1, 1, ["gps"])


def test_the_true_pose_is_the_one_in_tf_and_is_kept_from_faults(messages, readings):
    edges = [Transforms.decode(each.data).edges[0] for each in messages if each.topic == "/tf"]
    for edge, truth in zip(edges, readings["/ground_truth"][::5], strict=True):
        np.testing.assert_allclose(transform_of(truth.pose.pose).matrix, edge.transform.matrix, atol=1e-12)
    stream = next(each.stream for each in messages if each.topic == "/ground_truth")
    assert kind_by_name(stream).value is Kind.TRUE_POSE


def test_a_flawless_imu_adds_up_to_the_true_path_of_its_mount(messages, readings, monkeypatch):
    monkeypatch.setattr(SyntheticImu, "GYRO", (0, 0, 0))
    monkeypatch.setattr(SyntheticImu, "ACCELEROMETER", (0, 0, 0))
    sensor = SyntheticImu(0, 1001)
    imu = [sensor.reading(index, 0) for index in range(1001)]
    lever = {edge.child: edge.transform for edge in Transforms.decode(messages[0].data).edges}[
        "imu"
    ].translation
    first, last = (readings["/ground_truth"][index] for index in (0, -1))
    start, twist = transform_of(first.pose.pose), first.twist.twist

    def integral(rates):
        return cumulative_trapezoid(rates, dx=0.01, axis=0, initial=0)

    yaws = yaw_of(first.pose.pose.orientation) + integral([each.angular_velocity.z for each in imu])
    forces = np.array([xyz(each.linear_acceleration) for each in imu])
    velocity = start.rotation @ (xyz(twist.linear) + np.cross(xyz(twist.angular), lever))
    moved = integral(complex(*velocity[:2]) + integral(forces[:, :2] @ [1, 1j] * np.exp(1j * yaws)))[-1]
    expected = transform_of(last.pose.pose).apply(lever) - start.apply(lever)
    assert moved == pytest.approx(complex(*expected[:2]), abs=2e-4)
    assert forces[:, 2] == pytest.approx(9.80665)


def test_white_noise_is_as_large_as_the_covariances_say(readings):
    imu, wheels = readings["/imu/data"], readings["/wheel/odometry"]
    for field in ("angular_velocity", "linear_acceleration"):
        steps = np.diff([xyz(getattr(each, field)) for each in imu], axis=0)
        assert steps.var(axis=0) / 2 == pytest.approx(getattr(imu[0], f"{field}_covariance")[::4], rel=0.2)
    steps = np.diff([each.twist.twist.angular.z for each in wheels])
    assert steps.var() / 2 == pytest.approx(wheels[0].twist.covariance[35], rel=0.2)


def test_over_many_drives_the_slow_errors_are_as_large_as_the_covariances_say():
    (x, y, yaw), (x0, y0, yaw0) = ego_pose(1), ego_pose(0)
    moved = complex(x - x0, y - y0) * np.exp(-1j * yaw0)
    antenna = np.array([x - 0.4 * np.cos(yaw), y - 0.4 * np.sin(yaw), 1.6])
    squares = []
    for seed in range(150):
        wheels, fix, imu = (
            kind(seed, kind.rate + 1).reading(kind.rate, 0)
            for kind in (SyntheticWheels, SyntheticGnss, SyntheticImu)
        )
        pose = wheels.pose.pose
        errors = [
            *(xyz(pose.position)[:2] - (moved.real, moved.imag)),
            yaw_of(pose.orientation) - (yaw - yaw0),
            wheels.twist.twist.linear.x - 8 / np.cos(yaw),
            *(np.array([fix.longitude - 11, fix.latitude - 48]) * METRES_PER_DEGREE - antenna[:2]),
            fix.altitude - 500 - antenna[2],
            yaw_of(imu.orientation) - yaw,
        ]
        stated = [
            *wheels.pose.covariance[[0, 7, 35]],
            wheels.twist.covariance[0],
            *fix.position_covariance[::4],
            imu.orientation_covariance[8],
        ]
        squares.append(np.square(errors) / stated)
    assert np.mean(squares, axis=0) == pytest.approx(1, abs=0.35)


def test_the_map_is_the_plane_that_touches_the_earth_at_the_datum():
    here, near, far = geodetic(np.array([[0, 0, 0], [1, 1, 1], [10_000, 0, 0]]), DATUM)
    assert here == pytest.approx(DATUM, abs=1e-8)
    assert (near - here) * [*METRES_PER_DEGREE[::-1], 1] == pytest.approx(1, abs=1e-5)
    assert far[2] - 500 == pytest.approx(10_000**2 / 2 / 6.39e6, rel=1e-3)
