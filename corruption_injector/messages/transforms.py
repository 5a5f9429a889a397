"""tf2_msgs/TFMessage."""

from __future__ import annotations

import math
import struct
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from scipy.spatial.transform import Rotation

from ..durations import SECOND
from ..geometry.tf_tree import TfTree
from ..geometry.transform import Transform
from . import cdr, types
from .cdr import Header

# By CDR's byte order flag: a length, a stamp with the length of its frame, and a translation with a quaternion.
_LAYOUTS = [[struct.Struct(order + part).unpack_from for part in ("I", "iII", "7d")] for order in "><"]


@dataclass(frozen=True)
class Edge:
    """One geometry_msgs/TransformStamped of a tf message.

    Keeps the numbers as sent, so that an edge which no fault touches is re-encoded exactly.
    """

    header: Header  # its frame is the parent
    child: str
    translation: tuple[float, ...]
    quaternion: tuple[float, ...]  # x, y, z, w

    @classmethod
    def of(cls, header: Header, child: str, transform: Transform) -> Edge:
        return cls(header, child, tuple(transform.translation.tolist()), tuple(transform.quaternion.tolist()))

    @property
    def is_valid(self) -> bool:
        return math.isfinite(sum(self.translation)) and 0 < math.hypot(*self.quaternion) < math.inf

    @cached_property
    def transform(self) -> Transform:
        if not self.is_valid:
            raise cdr.DecodeError(f"the transform of '{self.child}' has a NaN or a zero quaternion")
        return Transform.from_rotation(Rotation.from_quat(self.quaternion), self.translation)


@dataclass(frozen=True)
class Transforms:
    """A decoded tf2_msgs/TFMessage."""

    edges: tuple[Edge, ...]

    @classmethod
    def decode(cls, data: bytes) -> Transforms:
        edges = []
        for stamped in cdr.deserialize(data, types.TF_MESSAGE).transforms:
            shift, turn = stamped.transform.translation, stamped.transform.rotation
            numbers = (shift.x, shift.y, shift.z), (turn.x, turn.y, turn.z, turn.w)
            edges.append(Edge(Header.from_wire(stamped.header), stamped.child_frame_id, *numbers))
        return cls(tuple(edges))

    def encode(self) -> bytes:
        stamped = [
            cdr.build(
                "geometry_msgs/msg/TransformStamped",
                edge.header.to_wire(),
                edge.child,
                cdr.build(
                    "geometry_msgs/msg/Transform",
                    cdr.build("geometry_msgs/msg/Vector3", *edge.translation),
                    cdr.build("geometry_msgs/msg/Quaternion", *edge.quaternion),
                ),
            )
            for edge in self.edges
        ]
        return cdr.serialize(cdr.build(types.TF_MESSAGE, stamped))

    def add_to(self, tree: TfTree, *, is_static: bool) -> None:
        """An edge with a NaN or a zero quaternion is left out, as tf2 leaves it out."""
        for edge in self.edges:
            if edge.is_valid and is_static:
                tree.add_static(edge.header.frame_id, edge.child, edge.transform)
            elif edge.is_valid:
                tree.add(edge.header.frame_id, edge.child, edge.header.stamp, edge)

    def shifted(self, nanoseconds: int) -> Transforms:
        headers = (replace(edge.header, stamp=edge.header.stamp + nanoseconds) for edge in self.edges)
        return Transforms(
            tuple(replace(edge, header=header) for edge, header in zip(self.edges, headers, strict=True))
        )


class _Reading(NamedTuple):
    numbers: tuple[float, ...]

    @property
    def transform(self) -> Transform:
        return _transform(self.numbers)


@lru_cache(maxsize=256)
def _transform(numbers: tuple[float, ...]) -> Transform:
    return Transform.from_rotation(Rotation.from_quat(numbers[3:]), numbers[:3])


def add_moving(data: bytes, tree: TfTree) -> None:
    """As `Transforms.decode(data).add_to(tree)`, at a fraction of the cost: tf may come at a kilohertz."""
    try:
        length_at, header_at, numbers_at = _LAYOUTS[data[1]]
        place = 8
        for _ in range(length_at(data, 4)[0]):
            seconds, nanoseconds, length = header_at(data, place)
            parent = data[place + 12 : place + 11 + length].decode()
            place += 12 + length + -length % 4
            (length,) = length_at(data, place)
            child = data[place + 4 : place + 3 + length].decode()
            place += 4 + length + -(place + length) % 8
            numbers = numbers_at(data, place)
            place += 56
            if math.isfinite(sum(numbers)) and any(numbers[3:]):
                tree.add(parent, child, seconds * SECOND + nanoseconds, _Reading(numbers))
    except (struct.error, IndexError, UnicodeDecodeError) as error:
        raise cdr.DecodeError(f"the message is cut short or is not tf ({len(data)} bytes)") from error
