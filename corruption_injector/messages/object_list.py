"""2D or 3D detections, edited in place so that every field which a fault leaves alone survives."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ..geometry.transform import Floats
from . import cdr, types
from .objects import Objects
from .points import Indices, Mask


@dataclass(frozen=True, eq=False)
class ObjectList:
    """The positions, headings and scores of a detection array, as faults edit them."""

    is_in_image: bool
    ids: tuple[str, ...]
    positions: Floats  # (K, 3): metres, or pixels with z = 0
    scores: Floats  # of each detection's best hypothesis
    turns: Floats  # yaw added, in radians
    source: Indices
    has_covariance: bool
    variance_gain: float = 1.0
    appended: tuple[Objects, ...] = ()
    up: tuple[float, ...] = (0.0, 0.0, 1.0)  # the axis of `turns`, in the message's frame

    def __len__(self) -> int:
        return len(self.ids)

    def select(self, keep: Mask) -> ObjectList:
        arrays = {name: getattr(self, name)[keep] for name in ("positions", "scores", "turns", "source")}
        return replace(self, ids=tuple(self.ids[index] for index in np.flatnonzero(keep)), **arrays)


class Detections:
    """A decoded Detection2DArray or Detection3DArray, which writes an edited `ObjectList` back."""

    def __init__(self, data: bytes, msgtype: str) -> None:
        self._wire = cdr.deserialize(data, msgtype)
        detections = self._wire.detections
        centres = (detection.bbox.center.position for detection in detections)
        self.objects = ObjectList(
            msgtype == types.DETECTIONS_2D,
            tuple(detection.id for detection in detections),
            np.array([(centre.x, centre.y, getattr(centre, "z", 0)) for centre in centres]).reshape(-1, 3),
            np.array(
                [max((result.hypothesis.score for result in each.results), default=0.0) for each in detections]
            ),
            np.zeros(len(detections)),
            np.arange(len(detections)),
            any(result.pose.covariance.any() for detection in detections for result in detection.results),
        )

    def encode(self, after: ObjectList) -> bytes:
        """Edits the decoded message, so it can be called only once."""
        detections = [self._wire.detections[index] for index in after.source]
        shifts = after.positions - self.objects.positions[after.source]
        for index, detection in enumerate(detections):
            _move(detection.bbox.center, shifts[index], after.turns[index], after.up)
            if detection.results:
                max(
                    detection.results, key=lambda result: result.hypothesis.score
                ).hypothesis.score = after.scores[index]
            for result in detection.results:
                result.pose.covariance = result.pose.covariance * after.variance_gain
                position = result.pose.pose.position
                # Many detectors leave a hypothesis's own pose unset, at the origin.
                if not after.is_in_image and (position.x or position.y or position.z):
                    _move(result.pose.pose, shifts[index], after.turns[index], after.up)
        added = [detection for objects in after.appended for detection in objects.wire_detections()]
        return cdr.serialize(replace(self._wire, detections=detections + added))


def _move(pose: Any, shift: Floats, turn: float, up: tuple[float, ...]) -> None:
    for axis, change in zip("xyz", shift, strict=True):
        if change and hasattr(pose.position, axis):
            setattr(pose.position, axis, getattr(pose.position, axis) + change)
    if turn and hasattr(pose, "orientation"):
        old = pose.orientation
        numbers = np.array([old.x, old.y, old.z, old.w])
        start = Rotation.from_quat(numbers) if np.linalg.norm(numbers) > 0 else Rotation.identity()
        old.x, old.y, old.z, old.w = (Rotation.from_rotvec(np.multiply(up, turn)) * start).as_quat()
