"""vision_msgs detections. Of a detection's hypotheses, the best is kept."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..geometry.boxes import NO_TURN, Boxes
from ..geometry.transform import IDENTITY, Floats, Transform
from . import cdr, types
from .cdr import Header
from .detection_bytes import read_detections


@dataclass(frozen=True, eq=False)
class Objects:
    """A Detection3DArray."""

    header: Header
    boxes: Boxes
    classes: tuple[str, ...]
    scores: Floats
    ids: tuple[str, ...]
    covariances: Floats  # (K, 6, 6) over x, y, z, roll, pitch, yaw

    def __len__(self) -> int:
        return len(self.classes)

    def transformed(self, transform: Transform) -> Objects:
        """Return them in other axes, with their covariances. The header stays."""
        if transform is IDENTITY:
            return self
        turn = np.kron(np.eye(2), transform.rotation)
        return replace(
            self, boxes=self.boxes.transformed(transform), covariances=turn @ self.covariances @ turn.T
        )

    @classmethod
    def labels(cls, header: Header, boxes: Boxes, classes: Sequence[str], ids: Sequence[str]) -> Objects:
        return cls(header, boxes, tuple(classes), np.ones(len(boxes)), tuple(ids), np.zeros((len(boxes), 6, 6)))

    @classmethod
    def decode(cls, data: bytes) -> Objects:
        header, boxes, classes, scores, ids, covariances = read_detections(data, types.DETECTIONS_3D)
        return cls(
            header, Boxes.turned(boxes[:, :3], boxes[:, 7:], boxes[:, 3:7]), classes, scores, ids, covariances
        )

    def encode(self) -> bytes:
        return cdr.serialize(cdr.build(types.DETECTIONS_3D, self.header.to_wire(), self.wire_detections()))

    def select(self, indices: NDArray[np.intp]) -> Objects:
        classes, ids = (tuple(names[index] for index in indices) for names in (self.classes, self.ids))
        return Objects(
            self.header, self.boxes[indices], classes, self.scores[indices], ids, self.covariances[indices]
        )

    def wire_detections(self) -> list[Any]:
        header = self.header.to_wire()
        detections = []
        for index, quaternion in enumerate(self.boxes.quaternions):
            pose = _pose(self.boxes.centers[index], quaternion)
            size = cdr.build("geometry_msgs/msg/Vector3", *self.boxes.sizes[index])
            result = _hypothesis(self.classes[index], self.scores[index], pose, self.covariances[index])
            box = cdr.build("vision_msgs/msg/BoundingBox3D", pose, size)
            detections.append(cdr.build("vision_msgs/msg/Detection3D", header, [result], box, self.ids[index]))
        return detections


@dataclass(frozen=True, eq=False)
class ImageObjects:
    """A Detection2DArray."""

    header: Header
    boxes: Floats  # (K, 5): centre x and y, width and height in pixels, and angle
    classes: tuple[str, ...]
    scores: Floats
    ids: tuple[str, ...]

    @classmethod
    def decode(cls, data: bytes) -> ImageObjects:
        header, boxes, classes, scores, ids, _ = read_detections(data, types.DETECTIONS_2D)
        return cls(header, boxes[:, [0, 1, 3, 4, 2]], classes, scores, ids)

    def encode(self) -> bytes:
        header = self.header.to_wire()
        detections = []
        for index, (x, y, width, height, angle) in enumerate(self.boxes):
            center = cdr.build("vision_msgs/msg/Pose2D", cdr.build("vision_msgs/msg/Point2D", x, y), angle)
            box = cdr.build("vision_msgs/msg/BoundingBox2D", center, width, height)
            no_pose = _pose((0.0, 0.0, 0.0), NO_TURN)
            result = _hypothesis(self.classes[index], self.scores[index], no_pose, np.zeros((6, 6)))
            detections.append(cdr.build("vision_msgs/msg/Detection2D", header, [result], box, self.ids[index]))
        return cdr.serialize(cdr.build(types.DETECTIONS_2D, header, detections))


def _pose(position: Any, quaternion: Any) -> Any:
    point = cdr.build("geometry_msgs/msg/Point", *position)
    return cdr.build("geometry_msgs/msg/Pose", point, cdr.build("geometry_msgs/msg/Quaternion", *quaternion))


def _hypothesis(class_id: str, score: float, pose: Any, covariance: Floats) -> Any:
    return cdr.build(
        "vision_msgs/msg/ObjectHypothesisWithPose",
        cdr.build("vision_msgs/msg/ObjectHypothesis", class_id, score),
        cdr.build("geometry_msgs/msg/PoseWithCovariance", pose, covariance.astype(np.float64).ravel()),
    )
