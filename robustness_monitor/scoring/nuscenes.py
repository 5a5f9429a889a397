"""The nuScenes detection benchmark: mAP by centre distance, the true-positive errors, and NDS."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from pydantic import BaseModel

from corruption_injector.geometry.boxes import Boxes
from corruption_injector.geometry.transform import Floats
from corruption_injector.messages.versioned import VersionedJson

from .evaluation import COUNT, SCORE, Evaluation, Measure, chosen_classes
from .matching import claim_nearest
from .object_table import ObjectTable
from .overlap import heading_errors
from .precision_recall import LEAST_RECALL_STEP, RECALL_STEPS, average_precision, precision_curve

RANGES = {
    **dict.fromkeys(("car", "truck", "bus", "trailer", "construction_vehicle"), 50.0),
    **dict.fromkeys(("pedestrian", "motorcycle", "bicycle"), 40.0),
    **dict.fromkeys(("traffic_cone", "barrier"), 30.0),
}
KITTI_CLASSES = ("car", "pedestrian")
DISTANCES, ERROR_DISTANCE = (0.5, 1.0, 2.0, 4.0), 2.0
ERRORS = ("trans_err", "scale_err", "orient_err", "vel_err", "attr_err")
MAP_WEIGHT = 5
# Where a row has its matches at each distance, its errors, and whether each of those is defined.
_TRUE, _ERROR_SUMS, _ERROR_COUNTS = 2, 2 + len(DISTANCES), 2 + len(DISTANCES) + len(ERRORS)
_MEANINGLESS = {"traffic_cone": ("orient_err", "vel_err", "attr_err"), "barrier": ("vel_err", "attr_err")}


class ClassResult(BaseModel):
    """One class's AP and true-positive errors in the nuScenes protocol."""

    labels: int
    ap: dict[str, float]  # by match distance
    errors: dict[str, float | None]  # None: it has no meaning for this class


class NuScenesResult(VersionedJson):
    """The output of `score` for the nuScenes protocol."""

    mean_ap: float | None  # None: no class has labels
    nd_score: float | None  # None unless all five errors are known
    errors: dict[str, float | None]
    classes: dict[str, ClassResult]


class NuScenesEvaluation(Evaluation):
    """An accumulator for the nuScenes protocol.

    Totals are the labels, and for each error, the frames whose detections state what it needs.
    """

    WIDTH = _ERROR_COUNTS + len(ERRORS)

    def __init__(self, classes: Sequence[str] | None = None, *, has_all_errors: bool = True) -> None:
        """For another data set, name its classes: only those that turn out to have labels count.

        Without `has_all_errors`, one that no detection allows, such as that of velocity, is left out.
        """
        super().__init__()
        self.possible, self._has_all_errors = classes, has_all_errors

    def add(self, labels: ObjectTable, detections: ObjectTable) -> None:
        labels = labels[labels.points + np.nan_to_num(labels.radar_points) != 0]
        stated = (1, 1, 1, np.isfinite(detections.velocities).any(), (detections.attributes != "").any())
        for name in RANGES.keys() & {*labels.classes, *detections.classes}:
            wanted, found = _within_range(labels, name), _within_range(detections, name)
            self.table(name).add((len(wanted), *stated), *([_rows(wanted, found, name)] if len(found) else []))

    def absorb(self, other: Evaluation) -> None:
        """A frame without labels cannot tell that it is from nuScenes."""
        super().absorb(other)
        if isinstance(other, NuScenesEvaluation) and other.possible is None:
            self.possible = None

    def result(self) -> NuScenesResult:
        stated = sum((table.totals for table in self.tables.values()), np.zeros(1 + len(ERRORS)))[1:]
        wanted = [error for error, count in zip(ERRORS, stated, strict=True) if count or self._has_all_errors]
        classes = {name: self._class_result(name, wanted) for name in self._classes()}
        known = {
            error: [value for each in classes.values() if (value := each.errors[error]) is not None]
            for error in wanted
        }
        errors = {error: fmean(values) if values else None for error, values in known.items()}
        credits = [max(0.0, 1 - value) for value in errors.values() if value is not None]
        mean_ap, score = self._mean_ap(list(classes)) if classes else None, None
        if mean_ap is not None and len(credits) == len(ERRORS):
            score = (MAP_WEIGHT * mean_ap + sum(credits)) / (MAP_WEIGHT + len(ERRORS))
        return NuScenesResult(mean_ap=mean_ap, nd_score=score, errors=errors, classes=classes)

    def measure(self, classes: Sequence[str]) -> Measure:
        names = chosen_classes(classes, self._classes())
        return Measure(f"{', '.join(names)} mAP" if classes else "mAP", lambda other: other._mean_ap(names))

    def _classes(self) -> list[str]:
        return list(RANGES if self.possible is None else filter(self._label_count, self.possible))

    def _label_count(self, name: str) -> int:
        return int(self.tables[name].totals[0]) if name in self.tables else 0

    def _ranked(self, name: str) -> Floats:
        return self.tables[name].ranked() if name in self.tables else np.zeros((0, self.WIDTH))

    def _aps(self, name: str) -> list[float]:
        rows, count = self._ranked(name), self._label_count(name)
        return [
            average_precision(precision_curve(rows[:, COUNT], true, count))
            for true in rows[:, _TRUE:_ERROR_SUMS].T
        ]

    def _mean_ap(self, names: Sequence[str]) -> float:
        return fmean(ap for name in names for ap in self._aps(name))

    def _class_result(self, name: str, errors: Sequence[str]) -> ClassResult:
        count = self._label_count(name)
        return ClassResult(
            labels=count,
            ap=dict(zip(map(str, DISTANCES), self._aps(name), strict=True)),
            errors={
                error: None
                if error in _MEANINGLESS.get(name, ())
                else _mean_error(self._ranked(name), ERRORS.index(error), count)
                for error in errors
            },
        )


def outside_racks(sightings: ObjectTable, racks: Boxes) -> ObjectTable:
    """The benchmark leaves out what is parked in a bicycle rack, whether labelled or detected."""
    is_parked = np.zeros(len(sightings), bool)
    for inside in racks.members(sightings.boxes[:, :3]):
        is_parked[inside] = True
    return sightings[~(is_parked & np.isin(sightings.classes, ("bicycle", "motorcycle")))]


def _within_range(sightings: ObjectTable, name: str) -> ObjectTable:
    return sightings[(sightings.classes == name) & (np.hypot(*sightings.boxes[:, :2].T) < RANGES[name])]


def _rows(labels: ObjectTable, detections: ObjectTable, name: str) -> Floats:
    order = np.argsort(detections.scores, kind="stable")[::-1]
    distances = np.linalg.norm(detections.boxes[order, None, :2] - labels.boxes[:, :2], axis=2)
    claims = {limit: claim_nearest(distances, limit)[np.argsort(order)] for limit in DISTANCES}
    errors, is_true = np.full((len(detections), len(ERRORS)), np.nan), claims[ERROR_DISTANCE] >= 0
    errors[is_true] = _errors(labels[claims[ERROR_DISTANCE][is_true]], detections[is_true], name)
    matched = (claim >= 0 for claim in claims.values())
    return np.column_stack(
        [detections.scores, np.ones(len(order)), *matched, np.nan_to_num(errors), ~np.isnan(errors)]
    )


def _errors(labels: ObjectTable, detections: ObjectTable, name: str) -> Floats:
    true, found = labels.boxes, detections.boxes
    shared = np.minimum(true[:, 3:6], found[:, 3:6]).prod(axis=1)
    period = math.pi if name == "barrier" else math.tau
    return np.column_stack(
        [
            np.linalg.norm(true[:, :2] - found[:, :2], axis=1),
            1 - shared / (true[:, 3:6].prod(axis=1) + found[:, 3:6].prod(axis=1) - shared),
            heading_errors(true, found, period),
            np.linalg.norm(labels.velocities - detections.velocities, axis=1),
            np.where(labels.attributes == "", np.nan, labels.attributes != detections.attributes),
        ]
    )


def _mean_error(rows: Floats, error: int, label_count: int) -> float:
    """The running mean over true positives, averaged over the recalls that were reached. 1 if too few were."""
    true = rows[:, _TRUE + DISTANCES.index(ERROR_DISTANCE)]
    scores, sums, counts = rows[:, [SCORE, _ERROR_SUMS + error, _ERROR_COUNTS + error]][true > 0].T
    if not counts.any():
        return 1.0
    running = sums.cumsum() / np.maximum(counts.cumsum(), 1)
    score_at_recall = np.interp(RECALL_STEPS, true.cumsum() / label_count, rows[:, SCORE], right=0)
    error_at_recall = np.interp(score_at_recall[::-1], scores[::-1], running[::-1])[::-1]
    reached = error_at_recall[LEAST_RECALL_STEP : np.flatnonzero(score_at_recall).max(initial=0) + 1]
    return float(reached.mean()) if len(reached) else 1.0
