#!/usr/bin/env python3
"""A small Kalman filter over a bag's IMU, GNSS and wheel odometry. It writes a bag with /odometry/filtered.

It works in the plane, takes each reading to be of the moment when it arrives, and rejects no outliers.

Usage: pose_filter.py BAG OUT_DIR
"""

import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

IMU, FIX, WHEELS, MOUNTS = "/imu/data", "/gnss/fix", "/wheel/odometry", "/tf_static"
ODOMETRY = "nav_msgs/msg/Odometry"
PERIOD = 100_000_000  # nanoseconds between poses
# The map's origin as longitude and latitude, and the length of a degree of each there.
DATUM, METRES_PER_DEGREE = np.array([11.0, 48.0]), np.array([74_631.2, 111_199.0])

X, Y, YAW, SPEED, TURN, GYRO_BIAS, ACCEL_BIAS = range(7)
FIRST_SIGMAS = np.array([1e3, 1e3, 0.5, 30, 1, 0.01, 0.1])
# How far each may stray from the model in one second.
WALKS = np.array([0.05, 0.05, 1e-3, 0.05, 0.05, 1e-4, 3e-3])
LEAST_VARIANCE = 1e-9


class PoseFilter:
    def __init__(self) -> None:
        self.state, self.covariance = np.zeros(7), np.diag(FIRST_SIGMAS**2)
        self._acceleration: float | None = None
        self._has_heading = False
        self._levers: dict[str, complex] = {}

    def predict(self, seconds: float) -> None:
        state, slopes = self.state, np.zeros((7, 7))
        heading = np.array([math.cos(state[YAW]), math.sin(state[YAW])])
        slopes[:2, YAW], slopes[:2, SPEED] = state[SPEED] * heading[::-1] * (-1, 1), heading
        slopes[YAW, TURN] = 1
        state[:2] += state[SPEED] * heading * seconds
        state[YAW] += state[TURN] * seconds
        if self._acceleration is not None:
            state[SPEED] += (self._acceleration - state[ACCEL_BIAS]) * seconds
            slopes[SPEED, ACCEL_BIAS] = -1
        step = np.eye(7) + slopes * seconds
        self.covariance = step @ self.covariance @ step.T + np.diag(WALKS**2 * seconds)

    def on_mounts(self, tf: Any) -> None:
        for edge in tf.transforms:
            self._levers[edge.child_frame_id] = complex(
                edge.transform.translation.x, edge.transform.translation.y
            )

    def on_imu(self, imu: Any) -> None:
        """The fused orientation gives only the first heading, as its error changes slowly."""
        turn = imu.orientation
        yaw = math.atan2(2 * (turn.w * turn.z + turn.x * turn.y), 1 - 2 * (turn.y**2 + turn.z**2))
        if not self._has_heading and math.isfinite(yaw):
            self._correct(
                math.remainder(yaw - self.state[YAW], math.tau), {YAW: 1}, imu.orientation_covariance[8]
            )
            self._has_heading = True
        error = imu.angular_velocity.z - self.state[TURN] - self.state[GYRO_BIAS]
        self._correct(error, {TURN: 1, GYRO_BIAS: 1}, imu.angular_velocity_covariance[8])
        self._acceleration = imu.linear_acceleration.x if math.isfinite(imu.linear_acceleration.x) else None

    def on_wheels(self, odometry: Any) -> None:
        twist, covariance = odometry.twist.twist, odometry.twist.covariance
        self._correct(twist.linear.x - self.state[SPEED], {SPEED: 1}, covariance[0])
        self._correct(twist.angular.z - self.state[TURN], {TURN: 1}, covariance[35])

    def on_fix(self, fix: Any) -> None:
        if fix.status.status < 0:
            return
        place = ((fix.longitude, fix.latitude) - DATUM) * METRES_PER_DEGREE
        for axis in (X, Y):
            lever = self._levers.get(fix.header.frame_id, 0) * np.exp(1j * self.state[YAW])
            offset, swing = (lever.real, -lever.imag) if axis == X else (lever.imag, lever.real)
            error = place[axis] - self.state[axis] - offset
            self._correct(error, {axis: 1, YAW: swing}, fix.position_covariance[4 * axis])

    def _correct(self, error: float, slopes: dict[int, float], variance: float) -> None:
        """Takes in one number, which differs from its prediction by `error`."""
        if math.isfinite(error):
            row, variance = (
                np.array([slopes.get(index, 0) for index in range(7)]),
                max(variance, LEAST_VARIANCE),
            )
            gain = self.covariance @ row / (row @ self.covariance @ row + variance)
            kept = np.eye(7) - np.outer(gain, row)
            self.state += gain * error
            self.covariance = kept @ self.covariance @ kept.T + variance * np.outer(gain, gain)


def estimates(reader: AnyReader) -> Iterator[tuple[int, PoseFilter]]:
    """Yields the filter once a period, when it has had all that arrived by then."""
    found = PoseFilter()
    handlers = {IMU: found.on_imu, FIX: found.on_fix, WHEELS: found.on_wheels, MOUNTS: found.on_mounts}
    now = due = reader.start_time
    for connection, time, data in reader.messages(
        [each for each in reader.connections if each.topic in handlers]
    ):
        while due < time:
            found.predict((due - now) / 1e9)
            yield due, found
            now, due = due, due + PERIOD
        found.predict((time - now) / 1e9)
        now = time
        handlers[connection.topic](reader.deserialize(data, connection.msgtype))
    if now == due:
        yield due, found


def as_odometry(store: Typestore, stamp: int, found: PoseFilter) -> Any:
    def make(name: str, *fields: Any) -> Any:
        return store.types[name if "/" in name else f"geometry_msgs/msg/{name}"](*fields)

    x, y, yaw, speed, turn = found.state[:5].tolist()
    of_pose, of_twist = np.zeros((2, 6, 6))
    of_pose[np.ix_([0, 1, 5], [0, 1, 5])] = found.covariance[:3, :3]
    of_twist[np.ix_([0, 5], [0, 5])] = found.covariance[3:5, 3:5]
    pose = make("Pose", make("Point", x, y, 0), make("Quaternion", 0, 0, math.sin(yaw / 2), math.cos(yaw / 2)))
    twist = make("Twist", make("Vector3", speed, 0, 0), make("Vector3", 0, 0, turn))
    return make(
        ODOMETRY,
        make("std_msgs/msg/Header", make("builtin_interfaces/msg/Time", *divmod(stamp, 10**9)), "map"),
        "base_link",
        make("PoseWithCovariance", pose, of_pose.ravel()),
        make("TwistWithCovariance", twist, of_twist.ravel()),
    )


def main(bag: str, out: str) -> None:
    store = get_typestore(Stores.ROS2_JAZZY)
    with AnyReader([Path(bag)]) as reader, Writer(Path(out, "filtered"), version=8) as writer:
        output = writer.add_connection("/odometry/filtered", ODOMETRY, typestore=store)
        for stamp, found in estimates(reader):
            writer.write(output, stamp, store.serialize_cdr(as_odometry(store, stamp, found), ODOMETRY))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
