"""A message of labels or detections, whatever its type."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np

from corruption_injector.geometry.boxes import Boxes
from corruption_injector.geometry.transform import Floats, Transform
from corruption_injector.messages import types
from corruption_injector.messages.actors import decode_actors
from corruption_injector.messages.autoware import decode_detected_objects
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.label_meta import WAYMO_HARD, LabelMeta
from corruption_injector.messages.objects import ImageObjects, Objects

from ..scoring.object_table import NOTHING_SEEN, ObjectTable

_SCALARS = attrgetter("points", "radar_points", "alpha", "truncation", "occlusion")
_NO_BOXES = Boxes.upright([])
_WITH_VELOCITIES = {types.OBJECT_ARRAY: decode_actors, types.DETECTED_OBJECTS: decode_detected_objects}


@dataclass(frozen=True, eq=False)
class Annotations:
    """A meta message, and what it says of each object as columns. NaN marks what it does not say."""

    meta: LabelMeta
    columns: dict[str, Any]  # by the names of `Sightings`
    image_boxes: Floats
    velocities: Floats

    @classmethod
    def decode(cls, data: bytes) -> Annotations:
        meta = LabelMeta.decode(data)
        scalars = np.array(list(map(_SCALARS, meta.objects)), float).reshape(-1, 5).T
        columns = dict(
            zip(("points", "radar_points", "alphas", "truncations", "occlusions"), scalars, strict=True)
        )
        columns["marked_hard"] = np.array([each.difficulty == WAYMO_HARD for each in meta.objects], float)
        columns["attributes"] = np.array([each.attribute or "" for each in meta.objects], dtype=str)
        image_boxes = _table([each.image_box for each in meta.objects], 4)
        return cls(meta, columns, image_boxes, _table([each.velocity for each in meta.objects], 3))


@dataclass(frozen=True, eq=False)
class ObjectMessage:
    """A decoded message of labels or detections, of any supported type."""

    header: Header
    sightings: ObjectTable
    boxes: Boxes | None  # with their tilt, which a change of frame needs. None: they are in an image
    velocities: Floats  # (K, 3)
    meta: LabelMeta | None = None
    has_every_actor: bool = False  # a simulator's list, with those that no sensor can see
    covariances: Floats | None = None  # (K, 3, 3) of the centres, if any is given

    @cached_property
    def checksum(self) -> str:
        """Tells two recordings' labels apart where a simulator gave them the same stamps."""
        table, boxes = self.sightings, self.boxes
        numbers = table.image_boxes if boxes is None else np.hstack([boxes.centers, boxes.sizes])
        return f"{zlib.crc32(' '.join(table.classes).encode() + numbers.astype('<f8').tobytes()):08x}"

    @classmethod
    def decode(cls, data: bytes, msgtype: str, class_map: Mapping[str, str]) -> ObjectMessage:
        found: Objects | ImageObjects
        known: dict[str, Any] = {}
        covariances = None
        if msgtype in _WITH_VELOCITIES:
            found, velocities = _WITH_VELOCITIES[msgtype](data)
        else:
            found = (ImageObjects if msgtype == types.DETECTIONS_2D else Objects).decode(data)
            velocities = np.full((len(found.classes), 3), np.nan)
        if isinstance(found, Objects):
            variances = found.covariances[:, 0, 0] + found.covariances[:, 1, 1]
            known["uncertainties"] = np.sqrt(np.where(variances > 0, variances, np.nan))
            covariances = found.covariances[:, :3, :3] if variances.any() else None
            boxes, known["boxes"] = found.boxes, found.boxes.rows()
        else:
            centres, halves = found.boxes[:, :2], found.boxes[:, 2:4] / 2
            boxes, known["image_boxes"] = None, np.hstack([centres - halves, centres + halves])
        names = (
            [class_map.get(name.strip().lower(), name) for name in found.classes]
            if class_map
            else found.classes
        )
        sightings = ObjectTable.of(
            names, scores=found.scores, ids=found.ids, velocities=velocities[:, :2], **known
        )
        return cls(found.header, sightings, boxes, velocities, None, msgtype == types.OBJECT_ARRAY, covariances)

    def emptied(self, stamp: int) -> ObjectMessage:
        boxes = None if self.boxes is None else _NO_BOXES
        return ObjectMessage(Header(stamp, self.header.frame_id), NOTHING_SEEN, boxes, np.zeros((0, 3)))

    def annotated(self, notes: Annotations) -> ObjectMessage:
        velocities = np.where(np.isnan(notes.velocities), self.velocities, notes.velocities)
        image_boxes = np.where(np.isnan(notes.image_boxes), self.sightings.image_boxes, notes.image_boxes)
        sightings = replace(
            self.sightings, **notes.columns, image_boxes=image_boxes, velocities=velocities[:, :2]
        )
        return ObjectMessage(self.header, sightings, self.boxes, velocities, notes.meta, self.has_every_actor)

    def moved(self, transform: Transform, frame_id: str) -> ObjectMessage:
        assert self.boxes is not None
        boxes, velocities = self.boxes.transformed(transform), self.velocities @ transform.rotation.T
        sightings = replace(self.sightings, boxes=boxes.rows(), velocities=velocities[:, :2])
        turn, header = transform.rotation, Header(self.header.stamp, frame_id)
        covariances = None if self.covariances is None else turn @ self.covariances @ turn.T
        return ObjectMessage(header, sightings, boxes, velocities, self.meta, covariances=covariances)

    def select(self, chosen: Any) -> ObjectMessage:
        boxes = None if self.boxes is None else self.boxes[chosen]
        return ObjectMessage(self.header, self.sightings[chosen], boxes, self.velocities[chosen], self.meta)


def _table(rows: Sequence[tuple[float, ...] | None], width: int) -> Floats:
    unknown = (np.nan,) * width
    return np.fromiter(chain.from_iterable(row or unknown for row in rows), float).reshape(-1, width)
