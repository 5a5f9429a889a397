"""derived_object_msgs/ObjectArray, as the bridge fills it."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from rosbags.serde import SerdeError
from rosbags.typesys import Stores
from rosbags.typesys.store import Typestore

from ..geometry.boxes import Boxes
from ..geometry.transform import Floats
from .cdr import DecodeError, Header
from .objects import Objects
from .types import OBJECT_ARRAY, store_with

CLASSES = (
    *("unknown", "unknown", "unknown", "unknown", "pedestrian", "bicycle"),
    *("car", "truck", "motorcycle", "other_vehicle", "barrier", "sign"),
)
_DEFINITIONS = {
    OBJECT_ARRAY: "std_msgs/Header header; Object[] objects",
    "derived_object_msgs/msg/Object": (
        "std_msgs/Header header; uint32 id; uint8 detection_level; bool object_classified; "
        "geometry_msgs/Pose pose; geometry_msgs/Twist twist; geometry_msgs/Accel accel; "
        "geometry_msgs/Polygon polygon; "
        "shape_msgs/SolidPrimitive shape; uint8 classification; uint8 classification_certainty; "
        "uint32 classification_age"
    ),
}


class Actors(NamedTuple):
    """A decoded derived_object_msgs/ObjectArray: boxes and their velocities."""

    objects: Objects
    velocities: Floats  # (K, 3), along the axes of their frame. NaN: not given


def decode_actors(data: bytes) -> Actors:
    """Centred, and scored by the certainty of their class.

    The array's own stamp is the simulation step's. Each object's is read from a clock a little later.
    """
    wire = _deserialize(data)
    boxed = [each for each in wire.objects if len(each.shape.dimensions) == 3]
    table = np.array([_numbers(each) for each in boxed]).reshape(-1, 13)
    if not np.isfinite(table).all():
        raise DecodeError("an object has a NaN or an infinity in its pose, size or speed")
    centres, sizes, velocities, quaternions = np.split(table, (3, 6, 9), axis=1)
    rotations = Boxes.turned(centres, sizes, quaternions).rotations
    classes = tuple(
        CLASSES[each.classification] if each.classification < len(CLASSES) else "unknown" for each in boxed
    )
    # A vehicle's pose is the middle of its floor. A walker's is its centre.
    lifts = np.array([name != "pedestrian" for name in classes], float) * sizes[:, 2] / 2
    boxes = Boxes(centres + rotations[:, :, 2] * lifts[:, None], sizes, rotations)
    scores = np.array([each.classification_certainty / 255 for each in boxed])
    ids = tuple(str(each.id) for each in boxed)
    objects = Objects(Header.from_wire(wire.header), boxes, classes, scores, ids, np.zeros((len(boxed), 6, 6)))
    return Actors(objects, velocities)


@cache
def actor_store(distribution: Stores) -> Typestore:
    return store_with(distribution, _DEFINITIONS)


def layout_of(data: bytes) -> Typestore:
    """SolidPrimitive gained a field in Humble, and a recording does not say which it has."""
    for distribution in (Stores.ROS2_HUMBLE, Stores.ROS2_FOXY):
        try:
            actor_store(distribution).deserialize_cdr(data, OBJECT_ARRAY)
        except (SerdeError, AssertionError, IndexError):
            continue
        return actor_store(distribution)
    raise DecodeError(f"the message is cut short or is not a {OBJECT_ARRAY} ({len(data)} bytes)")


def _deserialize(data: bytes) -> Any:
    return layout_of(data).deserialize_cdr(data, OBJECT_ARRAY)


def _numbers(actor: Any) -> tuple[float, ...]:
    place, speed, turn = actor.pose.position, actor.twist.linear, actor.pose.orientation
    return (
        place.x,
        place.y,
        place.z,
        *actor.shape.dimensions,
        speed.x,
        speed.y,
        speed.z,
        turn.x,
        turn.y,
        turn.z,
        turn.w,
    )
