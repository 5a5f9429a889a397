"""vision_msgs detections. Of a detection's hypotheses, the best is kept."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from ..geometry.boxes import Boxes
from ..geometry.transform import Floats
from . import cdr, types
from .cdr import DecodeError, Header

_NO_TURN = (0.0, 0.0, 0.0, 1.0)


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

    @classmethod
    def labels(cls, header: Header, boxes: Boxes, classes: Sequence[str], ids: Sequence[str]) -> Objects:
        return cls(header, boxes, tuple(classes), np.ones(len(boxes)), tuple(ids), np.zeros((len(boxes), 6, 6)))

    @classmethod
    def decode(cls, data: bytes) -> Objects:
        wire = cdr.deserialize(data, types.DETECTIONS_3D)
        table = np.array([_box_numbers(detection.bbox) for detection in wire.detections]).reshape(-1, 10)
        classes, scores, covariances = _best_hypotheses(wire.detections)
        if not (np.isfinite(table).all() and np.isfinite(scores).all()):
            raise DecodeError("a detection has a NaN or an infinity in its box or score")
        # A detector that gives no heading often leaves the quaternion at zero.
        table[np.linalg.norm(table[:, 6:], axis=1) == 0, 6:] = _NO_TURN
        rotations = Rotation.from_quat(table[:, 6:]).as_matrix() if len(table) else np.zeros((0, 3, 3))
        boxes = Boxes(table[:, :3], table[:, 3:6], rotations)
        ids = tuple(detection.id for detection in wire.detections)
        return cls(Header.from_wire(wire.header), boxes, classes, scores, ids, covariances)

    def encode(self) -> bytes:
        return cdr.serialize(cdr.build(types.DETECTIONS_3D, self.header.to_wire(), self.wire_detections()))

    def select(self, indices: NDArray[np.intp]) -> Objects:
        boxes = Boxes(self.boxes.centers[indices], self.boxes.sizes[indices], self.boxes.rotations[indices])
        classes, ids = (tuple(names[index] for index in indices) for names in (self.classes, self.ids))
        return Objects(self.header, boxes, classes, self.scores[indices], ids, self.covariances[indices])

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
        wire = cdr.deserialize(data, types.DETECTIONS_2D)
        rows = [
            (box.center.position.x, box.center.position.y, box.size_x, box.size_y, box.center.theta)
            for box in (detection.bbox for detection in wire.detections)
        ]
        classes, scores, _ = _best_hypotheses(wire.detections)
        ids = tuple(detection.id for detection in wire.detections)
        return cls(Header.from_wire(wire.header), np.array(rows).reshape(-1, 5), classes, scores, ids)

    def encode(self) -> bytes:
        header = self.header.to_wire()
        detections = []
        for index, (x, y, width, height, angle) in enumerate(self.boxes):
            center = cdr.build("vision_msgs/msg/Pose2D", cdr.build("vision_msgs/msg/Point2D", x, y), angle)
            box = cdr.build("vision_msgs/msg/BoundingBox2D", center, width, height)
            no_pose = _pose((0.0, 0.0, 0.0), _NO_TURN)
            result = _hypothesis(self.classes[index], self.scores[index], no_pose, np.zeros((6, 6)))
            detections.append(cdr.build("vision_msgs/msg/Detection2D", header, [result], box, self.ids[index]))
        return cdr.serialize(cdr.build(types.DETECTIONS_2D, header, detections))


def _box_numbers(box: Any) -> tuple[float, ...]:
    center, size, turn = box.center.position, box.size, box.center.orientation
    return center.x, center.y, center.z, size.x, size.y, size.z, turn.x, turn.y, turn.z, turn.w


def _best_hypotheses(detections: Sequence[Any]) -> tuple[tuple[str, ...], Floats, Floats]:
    classes = [""] * len(detections)
    scores, covariances = np.zeros(len(detections)), np.zeros((len(detections), 6, 6))
    for index, detection in enumerate(detections):
        if detection.results:
            best = max(detection.results, key=lambda result: result.hypothesis.score)
            classes[index], scores[index] = best.hypothesis.class_id, best.hypothesis.score
            covariances[index] = best.pose.covariance.reshape(6, 6)
    return tuple(classes), scores, covariances


def _pose(position: Any, quaternion: Any) -> Any:
    point = cdr.build("geometry_msgs/msg/Point", *position)
    return cdr.build("geometry_msgs/msg/Pose", point, cdr.build("geometry_msgs/msg/Quaternion", *quaternion))


def _hypothesis(class_id: str, score: float, pose: Any, covariance: Floats) -> Any:
    return cdr.build(
        "vision_msgs/msg/ObjectHypothesisWithPose",
        cdr.build("vision_msgs/msg/ObjectHypothesis", class_id, score),
        cdr.build("geometry_msgs/msg/PoseWithCovariance", pose, covariance.astype(np.float64).ravel()),
    )
