"""The Waymo Open Dataset's detection metrics: AP and APH, by level and range."""

import math
from itertools import pairwise

import numpy as np
from pydantic import BaseModel
from scipy.optimize import linear_sum_assignment

from corruption_injector.geometry.transform import Floats
from corruption_injector.messages.versioned import VersionedJson

from .overlap import box_ious, heading_errors
from .sightings import Sightings

LEAST_IOU = {"vehicle": 0.7, "pedestrian": 0.5, "cyclist": 0.5, "sign": 0.5}
# Other data sets' classes that Waymo's cover.
KINDS = {
    **{name: name for name in LEAST_IOU},
    **dict.fromkeys(("car", "van", "truck", "bus", "trailer", "construction_vehicle", "motorcycle"), "vehicle"),
    "person_sitting": "pedestrian",
}
BANDS = {"all": (0, math.inf), "0-30": (0, 30), "30-50": (30, 50), "50+": (50, math.inf)}
CUTOFFS = np.arange(101) / 100
FEW_POINTS = 5
RECALL_GAP = 0.05
_TRUE, _HEADING, _FALSE, _MISSED_1, _MISSED_2 = range(5)


class Level(BaseModel):
    ap: float
    aph: float


class BandResult(BaseModel):
    labels: int
    level_1: Level | None  # None: the labels do not say how many points they have
    level_2: Level


class WaymoResult(VersionedJson):
    classes: dict[str, dict[str, BandResult]]  # by class and range band, where there are labels


class WaymoEvaluation:
    def __init__(self) -> None:
        self._counts = {(kind, band): np.zeros((len(CUTOFFS), 5)) for kind in LEAST_IOU for band in BANDS}
        self._knows_levels = True

    def add(self, labels: Sightings, detections: Sightings) -> None:
        labels = labels[labels.points != 0]
        self._knows_levels &= not np.isnan(labels.points).any()
        kinds = [
            np.array([KINDS.get(name, "") for name in each.classes], dtype=str) for each in (labels, detections)
        ]
        ranges = [np.linalg.norm(each.boxes[:, :3], axis=1) for each in (labels, detections)]
        for (kind, band), counts in self._counts.items():
            near, far = BANDS[band]
            wanted, found = (
                (own == kind) & (near <= away) & (away < far) for own, away in zip(kinds, ranges, strict=True)
            )
            if wanted.any() or found.any():
                counts += _counts(labels[wanted], detections[found], LEAST_IOU[kind])

    def result(self) -> WaymoResult:
        classes: dict[str, dict[str, BandResult]] = {}
        for (kind, band), counts in self._counts.items():
            if label_count := int(counts[0, _TRUE] + counts[0, _MISSED_2]):
                classes.setdefault(kind, {})[band] = BandResult(
                    labels=label_count,
                    level_1=_level(counts, _MISSED_1) if self._knows_levels else None,
                    level_2=_level(counts, _MISSED_2),
                )
        return WaymoResult(classes=classes)


def _counts(labels: Sightings, detections: Sightings, least: float) -> Floats:
    """At each cutoff. The assignment is solved again only where a detection that could match comes in."""
    _, ious = box_ious(labels.boxes, detections.boxes)
    ious[ious < least] = 0
    is_in, could_match = detections.scores >= CUTOFFS[:, None], ious.any(axis=0)
    sizes, is_level_1 = (is_in & could_match).sum(axis=1), labels.points > FEW_POINTS
    counts = np.zeros((len(CUTOFFS), 5))
    for size, first in zip(*np.unique(sizes, return_index=True), strict=True):
        chosen = np.flatnonzero(is_in[first] & could_match)
        rows, columns = linear_sum_assignment(ious[:, chosen], maximize=True)
        is_match = ious[rows, chosen[columns]] > 0
        rows, columns = rows[is_match], chosen[columns[is_match]]
        turns = heading_errors(labels.boxes[rows], detections.boxes[columns])
        missed = is_level_1.sum() - is_level_1[rows].sum(), len(labels) - len(rows)
        counts[sizes == size] = len(rows), (1 - turns / math.pi).sum(), -len(rows), *missed
    counts[:, _FALSE] += is_in.sum(axis=1)
    return counts


def _level(counts: Floats, missed: int) -> Level:
    """A match is a true positive at either level, whatever its label's."""
    recalls = counts[:, _TRUE] / np.maximum(counts[:, _TRUE] + counts[:, missed], 1)
    ap, aph = (
        area_under(recalls, counts[:, column] / np.maximum(counts[:, _TRUE] + counts[:, _FALSE], 1))
        for column in (_TRUE, _HEADING)
    )
    return Level(ap=ap, aph=aph)


def area_under(recalls: Floats, precisions: Floats) -> float:
    """By trapezoids, under the best precision at or above each recall, with wide gaps filled from above."""
    best = {0.0: 0.0}
    for recall, precision in zip(recalls.tolist(), precisions.tolist(), strict=True):
        best[recall] = max(precision, best.get(recall, 0))
    curve: list[tuple[float, float]] = []
    for recall in sorted(best, reverse=True):
        while curve and curve[-1][0] - recall > RECALL_GAP + 1e-6:
            curve.append((curve[-1][0] - RECALL_GAP, curve[-1][1]))
        above = curve[-1][1] if curve else 0.0
        curve.append((recall, max(best[recall], above) if recall else above))
    return sum((high - low) * (first + second) / 2 for (high, first), (low, second) in pairwise(curve))
