"""The nuScenes detection benchmark: mAP by centre distance, the true-positive errors, and NDS."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from corruption_injector.geometry.transform import Floats
from corruption_injector.messages.versioned import VersionedJson

from .matching import claim_nearest
from .overlap import heading_errors
from .precision_recall import LEAST_RECALL_STEP, RECALL_STEPS, average_precision, best_first
from .sightings import Sightings

RANGES = {
    **dict.fromkeys(("car", "truck", "bus", "trailer", "construction_vehicle"), 50.0),
    **dict.fromkeys(("pedestrian", "motorcycle", "bicycle"), 40.0),
    **dict.fromkeys(("traffic_cone", "barrier"), 30.0),
}
DISTANCES, ERROR_DISTANCE = (0.5, 1.0, 2.0, 4.0), 2.0
ERRORS = ("trans_err", "scale_err", "orient_err", "vel_err", "attr_err")
MAP_WEIGHT = 5
_MEANINGLESS = {"traffic_cone": ("orient_err", "vel_err", "attr_err"), "barrier": ("vel_err", "attr_err")}


class ClassResult(BaseModel):
    labels: int
    ap: dict[str, float]  # by match distance
    errors: dict[str, float | None]  # None: it has no meaning for this class


class NuScenesResult(VersionedJson):
    mean_ap: float
    nd_score: float | None  # None unless all five errors were asked for
    errors: dict[str, float | None]
    classes: dict[str, ClassResult]


class NuScenesEvaluation:
    def __init__(self, classes: Sequence[str] = tuple(RANGES), errors: Sequence[str] = ERRORS) -> None:
        """For other data sets, name the classes that they label and the errors that they can give."""
        self._errors = errors
        self._label_counts: Counter[str] = Counter()
        # A row for each detection: its score, whether it matched at each distance, and its errors.
        self._rows: dict[str, list[Floats]] = {
            name: [np.zeros((0, 1 + len(DISTANCES) + len(ERRORS)))] for name in classes
        }

    def add(self, labels: Sightings, detections: Sightings) -> None:
        labels = labels[labels.points + np.nan_to_num(labels.radar_points) != 0]
        for name, rows in self._rows.items():
            wanted, found = _within_range(labels, name), _within_range(detections, name)
            self._label_counts[name] += len(wanted)
            if len(found):
                rows.append(_rows(wanted, found, name))

    def result(self) -> NuScenesResult:
        classes = {name: self._class_result(name) for name in self._rows}
        mean_ap = float(np.mean([list(each.ap.values()) for each in classes.values()]))
        known = {
            error: [value for each in classes.values() if (value := each.errors[error]) is not None]
            for error in self._errors
        }
        errors = {error: float(np.mean(values)) if values else None for error, values in known.items()}
        credits = [max(0.0, 1 - value) for value in errors.values() if value is not None]
        score = (MAP_WEIGHT * mean_ap + sum(credits)) / (MAP_WEIGHT + len(ERRORS))
        return NuScenesResult(
            mean_ap=mean_ap,
            nd_score=score if len(credits) == len(ERRORS) else None,
            errors=errors,
            classes=classes,
        )

    def _class_result(self, name: str) -> ClassResult:
        table, count = np.concatenate(self._rows[name]), self._label_counts[name]
        scores, is_true = table[:, 0], dict(zip(DISTANCES, table[:, 1 : -len(ERRORS)].T > 0, strict=True))
        columns = dict(zip(ERRORS, table[:, -len(ERRORS) :].T, strict=True))
        return ClassResult(
            labels=count,
            ap={str(distance): average_precision(scores, is_true[distance], count) for distance in DISTANCES},
            errors={
                error: None
                if error in _MEANINGLESS.get(name, ())
                else _mean_error(scores, is_true[ERROR_DISTANCE], columns[error], count)
                for error in self._errors
            },
        )


def _within_range(sightings: Sightings, name: str) -> Sightings:
    return sightings[(sightings.classes == name) & (np.hypot(*sightings.boxes[:, :2].T) < RANGES[name])]


def _rows(labels: Sightings, detections: Sightings, name: str) -> Floats:
    order = best_first(detections.scores)
    distances = np.linalg.norm(detections.boxes[order, None, :2] - labels.boxes[:, :2], axis=2)
    claims = {limit: claim_nearest(distances, limit)[np.argsort(order)] for limit in DISTANCES}
    errors, is_true = np.full((len(detections), len(ERRORS)), np.nan), claims[ERROR_DISTANCE] >= 0
    errors[is_true] = _errors(labels[claims[ERROR_DISTANCE][is_true]], detections[is_true], name)
    return np.column_stack([detections.scores, *(claim >= 0 for claim in claims.values()), errors])


def _errors(labels: Sightings, detections: Sightings, name: str) -> Floats:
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


def _mean_error(scores: Floats, is_true: NDArray[np.bool_], errors: Floats, label_count: int) -> float:
    """The running mean over true positives, averaged over the recalls that were reached. 1 if too few were."""
    order = best_first(scores)
    scores, is_true, errors = scores[order], is_true[order], errors[order][is_true[order]]
    if np.isnan(errors).all():
        return 1.0
    running = np.nancumsum(errors) / np.maximum(np.cumsum(~np.isnan(errors)), 1)
    score_at_recall = np.interp(RECALL_STEPS, is_true.cumsum() / label_count, scores, right=0)
    error_at_recall = np.interp(score_at_recall[::-1], scores[is_true][::-1], running[::-1])[::-1]
    reached = error_at_recall[LEAST_RECALL_STEP : np.flatnonzero(score_at_recall).max(initial=0) + 1]
    return float(reached.mean()) if len(reached) else 1.0
