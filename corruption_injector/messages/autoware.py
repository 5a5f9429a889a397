"""autoware_perception_msgs/DetectedObjects."""

from functools import cache
from typing import Any

import numpy as np
from rosbags.typesys import Stores
from rosbags.typesys.store import Typestore

from ..geometry.boxes import Boxes
from . import cdr
from .actors import Actors
from .cdr import DecodeError, Header
from .objects import Objects
from .types import DETECTED_OBJECTS, store_with

CLASSES = (
    *("unknown", "car", "truck", "bus", "trailer", "motorcycle", "bicycle", "pedestrian"),
    *("animal", "hazard", "over_drivable", "under_drivable"),
)
_POLYGON = 2
_PACKAGE = "autoware_perception_msgs/msg"
_DEFINITIONS = {
    DETECTED_OBJECTS: "std_msgs/Header header; DetectedObject[] objects",
    f"{_PACKAGE}/DetectedObject": (
        "float32 existence_probability; ObjectClassification[] classification; "
        "DetectedObjectKinematics kinematics; Shape shape"
    ),
    f"{_PACKAGE}/ObjectClassification": "uint8 label; float32 probability",
    f"{_PACKAGE}/DetectedObjectKinematics": (
        "geometry_msgs/PoseWithCovariance pose_with_covariance; bool has_position_covariance; "
        "uint8 orientation_availability; geometry_msgs/TwistWithCovariance twist_with_covariance; "
        "bool has_twist; bool has_twist_covariance"
    ),
    f"{_PACKAGE}/Shape": "uint8 type; geometry_msgs/Polygon footprint; geometry_msgs/Vector3 dimensions",
}


def decode_detected_objects(data: bytes) -> Actors:
    """Each object, with its likeliest class."""
    wire = cdr.deserialize(data, DETECTED_OBJECTS, autoware_store())
    table = np.array(list(map(_numbers, wire.objects, _scores(wire.objects)))).reshape(-1, 17)
    if not np.isfinite(table[:, :14]).all():
        raise DecodeError("an object has a NaN or an infinity in its pose, size or probability")
    centres, sizes, quaternions, offsets, scores, speeds = np.split(table, (3, 6, 10, 13, 14), axis=1)
    rotations = Boxes.turned(centres, sizes, quaternions).rotations
    # A polygon's offset and every twist are along the object's own axes.
    shifts, velocities = (np.einsum("kij,kj->ki", rotations, own) for own in (offsets, speeds))
    covariances = [
        motion.pose_with_covariance.covariance if motion.has_position_covariance else np.zeros(36)
        for motion in (each.kinematics for each in wire.objects)
    ]
    objects = Objects(
        Header.from_wire(wire.header),
        Boxes(centres + shifts, sizes, rotations),
        tuple(map(_class, wire.objects)),
        scores[:, 0],
        ("",) * len(table),
        np.array(covariances).reshape(-1, 6, 6),
    )
    return Actors(objects, velocities)


@cache
def autoware_store() -> Typestore:
    return store_with(Stores.ROS2_JAZZY, _DEFINITIONS)


def _scores(objects: list[Any]) -> list[float]:
    """Existence probabilities, or else those of the classes, or else 1. A field of only zeros is unset."""
    existence = [each.existence_probability for each in objects]
    confidence = [_likeliest(each)[0] for each in objects]
    return next(filter(any, (existence, confidence)), [1.0] * len(objects))


def _likeliest(detected: Any) -> tuple[float, int]:
    """The probability and label of its likeliest class."""
    return max(((each.probability, each.label) for each in detected.classification), default=(0, 0))


def _class(detected: Any) -> str:
    label = _likeliest(detected)[1]
    return CLASSES[label] if label < len(CLASSES) else "unknown"


def _numbers(detected: Any, score: float) -> tuple[float, ...]:
    motion, shape = detected.kinematics, detected.shape
    pose, speed = motion.pose_with_covariance.pose, motion.twist_with_covariance.twist.linear
    place, turn = pose.position, pose.orientation
    footprint, offset = np.array([shape.dimensions.x, shape.dimensions.y]), np.zeros(2)
    if shape.type == _POLYGON and shape.footprint.points:
        corners = np.array([(point.x, point.y) for point in shape.footprint.points])
        footprint = np.ptp(corners, axis=0)
        offset = corners.min(axis=0) + footprint / 2
    return (
        *(place.x, place.y, place.z, *footprint, shape.dimensions.z, turn.x, turn.y, turn.z, turn.w),
        *(*offset, 0.0, score),
        *((speed.x, speed.y, speed.z) if motion.has_twist else (np.nan,) * 3),
    )
