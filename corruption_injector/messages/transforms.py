"""tf2_msgs/TFMessage."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

from scipy.spatial.transform import Rotation

from ..geometry.tf_tree import TfTree
from ..geometry.transform import Transform
from . import cdr, types
from .cdr import Header


@dataclass(frozen=True)
class Edge:
    """Keeps the numbers as sent, so that an edge which no fault touches is re-encoded exactly."""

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
