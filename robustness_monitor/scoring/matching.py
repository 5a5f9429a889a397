"""One frame's detections against its labels, by centre distance over the ground."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corruption_injector.geometry.boxes import Boxes
from corruption_injector.geometry.camera import project
from corruption_injector.geometry.transform import Floats
from corruption_injector.messages.label_meta import LabelMeta
from corruption_injector.messages.objects import Objects

Mask = NDArray[np.bool_]

# As in KITTI's own protocol, calling a van a car is neither right nor wrong.
LOOKALIKES = {"car": ("van",), "pedestrian": ("person_sitting",)}


@dataclass(frozen=True)
class Rules:
    classes: tuple[str, ...] = ("car",)
    match_distance: float = 2.0
    max_range: float = 40.0
    min_score: float = 0.5  # for precision and recall; AP takes every detection


class Matches(NamedTuple):
    """For one class."""

    label_count: int
    scores: Floats
    is_true: Mask


def match_frame(
    labels: Objects, meta: LabelMeta | None, detections: Objects | None, rules: Rules
) -> dict[str, Matches]:
    """`detections` are in the labels' frame. None, for a frame without an answer, leaves every label missed."""
    label_counts = _in_range(labels.boxes, rules) & _is_visible(labels.boxes, meta)
    label_classes = _names(labels)
    if detections is None:
        detections = Objects.labels(labels.header, Boxes.upright([]), (), ())
    could_be_false = _in_range(detections.boxes, rules) & _is_in_labelled_view(detections.boxes, meta)
    detection_classes = _names(detections)

    matches = {}
    for name in rules.classes:
        valid = label_counts & (label_classes == name)
        excused = np.isin(label_classes, (name, *LOOKALIKES.get(name, ()))) & ~valid
        chosen = np.flatnonzero(detection_classes == name)
        chosen = chosen[np.argsort(-detections.scores[chosen], kind="stable")]
        offsets = detections.boxes.centers[chosen, None, :2] - labels.boxes.centers[None, :, :2]
        distances = np.linalg.norm(offsets, axis=2)
        is_true = claim_nearest(distances[:, valid], rules.match_distance) >= 0
        is_false = (
            ~is_true & could_be_false[chosen] & ~(distances[:, excused] < rules.match_distance).any(axis=1)
        )
        counted = is_true | is_false
        matches[name] = Matches(int(valid.sum()), detections.scores[chosen[counted]], is_true[counted])
    return matches


def claim_nearest(distances: Floats, limit: float) -> NDArray[np.intp]:
    """Rows are detections, best first. Each takes the nearest label that is still free, or else gets -1."""
    claims, distances = np.full(len(distances), -1), distances.copy()
    for row in np.flatnonzero((distances < limit).any(axis=1)):
        nearest = distances[row].argmin()
        if distances[row, nearest] < limit:
            claims[row] = nearest
            distances[:, nearest] = np.inf
    return claims


def _names(objects: Objects) -> NDArray[np.str_]:
    return np.array([name.strip().lower() for name in objects.classes], dtype=str)


def _in_range(boxes: Boxes, rules: Rules) -> Mask:
    return np.hypot(boxes.centers[:, 0], boxes.centers[:, 1]) <= rules.max_range


def _is_visible(boxes: Boxes, meta: LabelMeta | None) -> Mask:
    """Whether a label had a point on it in the clean scan, and a corner in the labelled view."""
    if meta is None:
        return np.ones(len(boxes), dtype=bool)
    visible = np.array([entry.points != 0 for entry in meta.objects], dtype=bool)
    if meta.view is not None:
        columns = project(np.array(meta.view.projection), boxes.corners())[..., 0]
        visible &= (columns >= 0).any(axis=1) & (columns < meta.view.width).any(axis=1)
    return visible


def _is_in_labelled_view(boxes: Boxes, meta: LabelMeta | None) -> Mask:
    if meta is None or meta.view is None:
        return np.ones(len(boxes), dtype=bool)
    columns, rows = project(np.array(meta.view.projection), boxes.centers).T
    inside = (columns >= 0) & (columns < meta.view.width)
    for left, top, right, bottom in meta.dont_care:
        inside &= ~((columns >= left) & (columns <= right) & (rows >= top) & (rows <= bottom))
    return inside
