"""Where the messages of motion sensors keep their readings, and how they say that they have none."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ..geometry.transform import Floats, Transform
from . import types

IMU = "sensor_msgs/msg/Imu"
FIX = "sensor_msgs/msg/NavSatFix"
MAGNETIC_FIELD = "sensor_msgs/msg/MagneticField"
RANGE = "sensor_msgs/msg/Range"
JOINT_STATE = "sensor_msgs/msg/JointState"
ODOMETRY = "nav_msgs/msg/Odometry"
POSE = "geometry_msgs/msg/PoseWithCovarianceStamped"
TWIST = "geometry_msgs/msg/TwistWithCovarianceStamped"
BARE_POSE = "geometry_msgs/msg/PoseStamped"
BARE_TWIST = "geometry_msgs/msg/TwistStamped"
PATH = "nav_msgs/msg/Path"
TRANSFORM = "geometry_msgs/msg/TransformStamped"
TRAJECTORY_TYPES = (ODOMETRY, BARE_POSE, POSE, TRANSFORM, PATH, FIX, types.TF_MESSAGE)
WITH_POSE = (ODOMETRY, POSE, BARE_POSE)
WITH_TWIST = (ODOMETRY, TWIST, BARE_TWIST)
# As `list` and the dashboard call them.
MOTION_NAMES = {
    IMU: "imu",
    FIX: "gnss",
    ODOMETRY: "odometry",
    POSE: "pose",
    BARE_POSE: "pose",
    TWIST: "twist",
    BARE_TWIST: "twist",
    MAGNETIC_FIELD: "magnetometer",
    RANGE: "range",
    JOINT_STATE: "joints",
}

ABSENT = -1  # as a covariance's first element
NO_FIX = -1
UNKNOWN_COVARIANCE = 0  # as a fix's covariance type
_IMU_VECTORS = {"angular": "angular_velocity", "linear": "linear_acceleration"}


def xyz(vector: Any) -> Floats:
    return np.array([vector.x, vector.y, vector.z])


def set_xyz(vector: Any, values: Floats) -> None:
    vector.x, vector.y, vector.z = values.tolist()


def rotation_of(quaternion: Any) -> Rotation | None:
    """None for a NaN or a zero quaternion, which drivers send when they have no orientation."""
    parts = quaternion.x, quaternion.y, quaternion.z, quaternion.w
    return Rotation.from_quat(parts) if 0 < math.hypot(*parts) < math.inf else None


def set_rotation(quaternion: Any, rotation: Rotation) -> None:
    quaternion.x, quaternion.y, quaternion.z, quaternion.w = rotation.as_quat().tolist()


def vectors_of(fields: Any) -> dict[str, Any]:
    """Return those of its `angular`, `linear` and `magnetic` Vector3 that a message has."""
    if fields.__msgtype__ == IMU:
        return {name: getattr(fields, field) for name, field in _IMU_VECTORS.items() if _has(fields, field)}
    if fields.__msgtype__ == MAGNETIC_FIELD:
        return {"magnetic": fields.magnetic_field}
    if fields.__msgtype__ in WITH_TWIST:
        twist = getattr(fields.twist, "twist", fields.twist)
        return {"angular": twist.angular, "linear": twist.linear}
    return {}


def pose_of(fields: Any) -> Any | None:
    """Return a message's geometry_msgs/Pose, if it has one."""
    return getattr(fields.pose, "pose", fields.pose) if fields.__msgtype__ in WITH_POSE else None


def orientation_of(fields: Any) -> Any | None:
    """Return a message's Quaternion, if it has one that is a rotation."""
    holder = fields if fields.__msgtype__ == IMU and _has(fields, "orientation") else pose_of(fields)
    return None if holder is None or rotation_of(holder.orientation) is None else holder.orientation


def transform_of(pose: Any) -> Transform | None:
    """None unless the whole Pose is valid."""
    rotation, position = rotation_of(pose.orientation), xyz(pose.position)
    is_valid = rotation is not None and np.isfinite(position).all()
    return Transform.from_rotation(rotation, position) if is_valid else None


def has_position(fix: Any) -> bool:
    return fix.status.status != NO_FIX and math.isfinite(fix.latitude + fix.longitude)


def stated_covariances(fields: Any) -> Iterator[Floats]:
    """Yield a message's covariance arrays, less those that say "absent" or "unknown"."""
    if fields.__msgtype__ == FIX and fields.position_covariance_type == UNKNOWN_COVARIANCE:
        return
    for holder in (fields, getattr(fields, "pose", None), getattr(fields, "twist", None)):
        for name in getattr(holder, "__dataclass_fields__", ()):
            if name.endswith("covariance") and (values := getattr(holder, name))[0] != ABSENT and values.any():
                yield values


def _has(imu: Any, field: str) -> bool:
    return bool(getattr(imu, f"{field}_covariance")[0] != ABSENT)
