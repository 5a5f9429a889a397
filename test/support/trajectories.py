"""A winding drive, as poses, files and messages."""

import numpy as np
from samples import MS, SECOND, header, to_bytes, wire
from scipy.spatial.transform import Rotation

from corruption_injector.messages.message import Message, Stream
from robustness_monitor.scoring.trajectory import Trajectory

START = 1_700_000_000 * SECOND


def pose(x=0.0, y=0.0, z=0.0, yaw=0.0):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_euler("z", yaw).as_matrix(), (x, y, z)
    return matrix


def drive(count=200, period=100 * MS, start=0):
    """About 10 m/s, along a sine."""
    stamps = start + period * np.arange(count)
    poses = [
        pose(10 * t, 20 * np.sin(t / 3), 0, np.arctan2(20 / 3 * np.cos(t / 3), 10)) for t in stamps / SECOND
    ]
    return Trajectory(START + stamps, np.array(poses))


def part(trajectory, kept):
    return Trajectory(trajectory.stamps[kept], trajectory.poses[kept])


def numbers(matrix):
    return [*matrix[:3, 3].tolist(), *Rotation.from_matrix(matrix[:3, :3]).as_quat().tolist()]


def tum_text(trajectory):
    rows = zip(trajectory.stamps.tolist(), trajectory.poses, strict=True)
    return "".join(f"{t // SECOND}.{t % SECOND:09} {' '.join(map(str, numbers(each)))}\n" for t, each in rows)


def kitti_text(trajectory):
    return "".join(" ".join(map(str, each[:3].ravel().tolist())) + "\n" for each in trajectory.poses)


def geometry(name, *fields):
    return wire(f"geometry_msgs/msg/{name}", *fields)


def _placed(matrix, name="Pose", point="Point"):
    values = numbers(matrix)
    return geometry(name, geometry(point, *values[:3]), geometry("Quaternion", *values[3:]))


def stamped(stamp, matrix, world="odom"):
    return geometry("PoseStamped", header(stamp, world), _placed(matrix))


def with_covariance(stamp, matrix):
    uncertain = geometry("PoseWithCovariance", _placed(matrix), np.zeros(36))
    return geometry("PoseWithCovarianceStamped", header(stamp, "odom"), uncertain)


def odometry(stamp, matrix, child="base_link"):
    still = geometry("Twist", *[geometry("Vector3", 0.0, 0.0, 0.0)] * 2)
    twist = geometry("TwistWithCovariance", still, np.zeros(36))
    return wire("nav_msgs/msg/Odometry", header(stamp, "odom"), child, with_covariance(0, matrix).pose, twist)


def transform(stamp, matrix, parent="odom", child="base_link"):
    return geometry("TransformStamped", header(stamp, parent), child, _placed(matrix, "Transform", "Vector3"))


def tf(*arguments, **frames):
    return wire("tf2_msgs/msg/TFMessage", [transform(*arguments, **frames)])


def fix(stamp, latitude, longitude, altitude, status=0):
    state, place = wire("sensor_msgs/msg/NavSatStatus", status, 1), (latitude, longitude, altitude)
    return wire("sensor_msgs/msg/NavSatFix", header(stamp, "gps"), state, *place, np.zeros(9), 0)


def message(topic, content, time=START):
    return Message(Stream.of(topic, content.__msgtype__), time, to_bytes(content))


def published(topic, make, trajectory, **frames):
    rows = zip(trajectory.stamps.tolist(), trajectory.poses, strict=True)
    return [message(topic, make(stamp, matrix, **frames), stamp) for stamp, matrix in rows]
