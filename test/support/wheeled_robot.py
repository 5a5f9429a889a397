"""The IMU, wheels and fix of a robot that drives any course, on rigs that differ as real ones do."""

from dataclasses import dataclass

import numpy as np
from motion_samples import FIX, IMU, ODOM, START, at, geometry, heading
from samples import SECOND, TF_STATIC, wire
from scipy.spatial.transform import Rotation

from corruption_injector.datasets import standard_rig
from corruption_injector.geometry.transform import Transform
from corruption_injector.messages.message import Message

STEP = 0.002
# Seconds, speed and turn rate. It stands, drives a bend, stops, turns on the spot, and reverses.
ERRAND = (
    *((0, 0, 0), (1, 0, 0), (2, 1, 0), (3, 1, 0.8), (4, 1, -0.6), (5, 0, 0)),
    *((5.3, 0, 1.5), (7, 0, 1.5), (7.3, 0, 0), (8, -0.6, 0), (9, -0.6, 0.4), (10, 0, 0)),
)


def steady(speed, turn_rate=0.0, seconds=5):
    return (0, speed, turn_rate), (seconds, speed, turn_rate)


@dataclass(frozen=True)
class Robot:
    course: tuple = ERRAND
    imu_angles: tuple = (0, 0, 0)  # roll, pitch and yaw in degrees
    has_tf: bool = True
    has_orientation: bool = True
    rates: tuple = (50, 20, 5)  # of the IMU, the wheels and the fix. 0: it has none
    lateness: tuple = (0, 0, 0)  # of their arrival
    wheel_lag: float = 0  # of the readings behind their stamps, as in a filter's output
    wheel_clock: float = 0
    scrub: float = 1  # how many times its true turn the wheels report
    fix_sigma: float = 0.02  # white, and stated
    antenna: tuple = (0.4, 0.2, 1.0)
    seed: int = 0

    def messages(self):
        rng, keys = np.random.default_rng(self.seed), np.array(self.course, float)
        times = np.arange(0, keys[-1, 0], STEP)
        speed, turn = (np.interp(times, keys[:, 0], keys[:, column]) for column in (1, 2))
        yaw = 1 + turn.cumsum() * STEP
        place = (speed * np.exp(1j * yaw)).cumsum() * STEP
        push = np.column_stack([np.gradient(speed, STEP), speed * turn, np.full(len(times), 9.81)])
        mount = Rotation.from_euler("xyz", self.imu_angles, degrees=True)

        def imu(t, index):
            rates, felt = mount.inv().apply([(0, 0, turn[index]), push[index]])
            rates, felt = rates + rng.normal(0.004, 0.005, 3), felt + rng.normal(0.05, 0.05, 3)
            attitude = (Rotation.from_rotvec([0, 0, yaw[index]]) * mount).as_quat()
            fields = geometry("Quaternion", *attitude), np.full(9, 0.0 if self.has_orientation else -1.0)
            vectors = geometry("Vector3", *rates), np.zeros(9), geometry("Vector3", *felt), np.zeros(9)
            return at(IMU, t, "imu", *fields, *vectors)

        def wheels(t, index):
            index = max(index - round(self.wheel_lag / STEP), 0)
            forward, about = np.array([speed[index], turn[index] * self.scrub]) * rng.normal(1, 0.005, 2)
            point = geometry("Point", place[index].real, place[index].imag, 0.0)
            pose = geometry("PoseWithCovariance", geometry("Pose", point, heading(yaw[index])), np.zeros(36))
            both = geometry(
                "Twist", geometry("Vector3", forward, 0.0, 0.0), geometry("Vector3", 0.0, 0.0, about)
            )
            twist = geometry("TwistWithCovariance", both, np.zeros(36))
            return at(ODOM, t + self.wheel_clock, "odom", "base_link", pose, twist)

        def fix(t, index):
            here = place[index] + complex(*self.antenna[:2]) * np.exp(1j * yaw[index])
            here += complex(*rng.normal(0, self.fix_sigma, 2))
            where = 60 + here.imag / 111_412, 10 + here.real / 55_800, 100.0
            status = wire("sensor_msgs/msg/NavSatStatus", 0, 1)
            return at(FIX, t, "gnss", status, *where, np.eye(3).ravel() * self.fix_sigma**2, 2)

        sent = [
            make(t, round(t / STEP)).at(START + round((t + late) * SECOND))
            for make, rate, late in zip((imu, wheels, fix), self.rates, self.lateness, strict=True)
            for t in (np.arange(0, times[-1], 1 / rate).tolist() if rate else ())
        ]
        edges = [
            ("base_link", "imu", Transform.from_rotation(mount, np.zeros(3))),
            ("base_link", "gnss", Transform(np.eye(3), np.array(self.antenna))),
        ]
        static = [Message(TF_STATIC, START, standard_rig.tf_message(START, edges, static=True).data)]
        end = START + keys[-1, 0] * SECOND  # as a recorder stops them all at once
        return static * self.has_tf + sorted(
            (each for each in sent if each.time < end), key=lambda each: each.time
        )
