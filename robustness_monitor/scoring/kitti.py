"""The KITTI object benchmark: 2D, bird's-eye and 3D AP, and AOS.

The devkit matches every frame again at each of 41 thresholds that depend on the whole set. Here a frame is
matched once, and each detection keeps what its arrival changes in the counts. Summed from the top, those
changes give the devkit's counts at any threshold.
"""

import math
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from corruption_injector.geometry.transform import Floats
from corruption_injector.kernels import kernel
from corruption_injector.recordings.kitti.difficulty import LIMITS

from .matching import LOOKALIKES
from .overlap import box_ious, image_ious, shares_inside
from .sightings import Sightings

LEAST_OVERLAP = {"Car": 0.7, "Pedestrian": 0.5, "Cyclist": 0.5}
DONT_CARE = "dontcare"
STEPS = 40
_METRICS = ("2d", "bev", "3d")
_LEAST_HEIGHTS, _MOST_OCCLUSION, _MOST_TRUNCATION = np.array(list(LIMITS.values())).T[:, :, None]
_ABSENT, _IGNORED, _VALID = 0, 1, 2
# What a detection adds: a threshold candidate, then true positives, false positives and heading similarity.
_CANDIDATE, _TRUE, _FALSE, _SIMILARITY = range(4)

States = NDArray[np.int64]
# By class, metric and number of recall steps, the percentages for easy, moderate and hard.
KittiResult = dict[str, dict[str, dict[Literal["R40", "R11"], list[float]]]]


class KittiEvaluation:
    def __init__(self) -> None:
        self.label_counts = {name: np.zeros(len(LIMITS), int) for name in LEAST_OVERLAP}
        self._scores: dict[str, list[Floats]] = {name: [] for name in LEAST_OVERLAP}
        self._changes: dict[str, list[Floats]] = {name: [] for name in LEAST_OVERLAP}
        self._with_boxes: set[str] = set()
        self._has_alphas = True

    def add(self, labels: Sightings, detections: Sightings) -> None:
        """Labels of the class `dontcare` are image regions."""
        boxes = (np.nan_to_num(each.boxes) for each in (labels, detections))
        overlaps = np.stack([image_ious(labels.image_boxes, detections.image_boxes), *box_ious(*boxes)])
        regions = labels.image_boxes[labels.classes == DONT_CARE]
        covered = shares_inside(detections.image_boxes, regions).max(axis=1, initial=0)
        similarity = np.nan_to_num(1 + np.cos(labels.alphas[:, None] - detections.alphas)) / 2
        self._has_alphas &= not np.isnan(detections.alphas).any()

        is_countable = (
            (_heights(labels) > _LEAST_HEIGHTS)
            & (labels.occlusions <= _MOST_OCCLUSION)
            & (labels.truncations <= _MOST_TRUNCATION)
        )
        is_small = np.abs(_heights(detections)) < _LEAST_HEIGHTS
        for name, least in LEAST_OVERLAP.items():
            is_own, is_named = labels.classes == name.lower(), detections.classes == name.lower()
            self.label_counts[name] += (is_own & is_countable).sum(axis=1)
            if not is_named.any():
                continue
            is_kin = is_own | (labels.classes == LOOKALIKES.get(name.lower(), (None,))[0])
            label_states = np.where(is_own & is_countable, _VALID, is_kin * _IGNORED)
            states = np.where(is_small, _IGNORED, is_named * _VALID)
            changes = _changes(
                overlaps, least, label_states, states, detections.scores, covered > least, similarity
            )
            self._scores[name].append(detections.scores[is_named])
            self._changes[name].append(changes[is_named])
            if np.isfinite(detections.boxes[is_named, 0]).any():
                self._with_boxes.add(name)

    def result(self) -> KittiResult:
        """As in the devkit, a class without detections is left out, as is a metric that they cannot give."""
        result: KittiResult = {}
        for name in (name for name in LEAST_OVERLAP if self._scores[name]):
            scores = np.concatenate(self._scores[name])
            order = np.argsort(-scores, kind="stable")
            changes = np.concatenate(self._changes[name])[order]
            result[name] = {}
            for index, metric in enumerate(_METRICS if name in self._with_boxes else _METRICS[:1]):
                levels = enumerate(self.label_counts[name])
                curves = np.array(
                    [_curves(scores[order], changes[:, index, level], count) for level, count in levels]
                )
                result[name][metric] = _averages(curves[:, 0])
                if metric == "2d" and self._has_alphas:
                    result[name]["aos"] = _averages(curves[:, 1])
        return result


def _heights(sightings: Sightings) -> Floats:
    return sightings.image_boxes[:, 3] - sightings.image_boxes[:, 1]


def _curves(scores: Floats, changes: Floats, label_count: int) -> Floats:
    """Precision and heading similarity at the 41 recall steps. `scores` descend."""
    thresholds = _thresholds(scores[changes[:, _CANDIDATE] > 0].tolist(), label_count)
    totals = changes.cumsum(axis=0)[np.searchsorted(-scores, -np.array(thresholds), side="right") - 1]
    counted = np.maximum(totals[:, _TRUE] + totals[:, _FALSE], 1)
    curves = np.zeros((2, STEPS + 1))
    curves[:, : len(thresholds)] = totals[:, [_TRUE, _SIMILARITY]].T / counted
    return np.maximum.accumulate(curves[:, ::-1], axis=1)[:, ::-1]


def _thresholds(scores: list[float], label_count: int) -> list[float]:
    """Of the true positives' scores, those nearest to each recall step."""
    kept, recall = [], 0.0
    for found, score in enumerate(scores, start=1):
        if found == len(scores) or (found + 1) / label_count - recall >= recall - found / label_count:
            kept.append(score)
            recall += 1 / STEPS
    return kept


def _averages(curves: Floats) -> dict[Literal["R40", "R11"], list[float]]:
    return {
        "R40": (100 * curves[:, 1:].mean(axis=1)).tolist(),
        "R11": (100 * curves[:, ::4].mean(axis=1)).tolist(),
    }


@kernel
def _changes(
    overlaps: Floats,
    least: float,
    label_states: States,
    states: States,
    scores: Floats,
    is_excused: NDArray[np.bool_],
    similarity: Floats,
) -> Floats:
    """By detection, metric and difficulty. Only in 2D does a DontCare region excuse a false positive."""
    changes = np.zeros((len(scores), len(overlaps), len(states), 4))
    order = np.argsort(-scores, kind="mergesort")
    for metric in range(len(overlaps)):
        rows, columns = np.nonzero(overlaps[metric] > least)
        for level in range(len(states)):
            present = (label_states[level][rows] != _ABSENT) & (states[level][columns] != _ABSENT)
            pairs, out = (rows[present], columns[present]), changes[:, metric, level]
            _mark_candidates(out, pairs, label_states[level], states[level], scores)
            may_be_false = (states[level] == _VALID) & ~(is_excused & (metric == 0))
            _count(
                out,
                pairs,
                overlaps[metric],
                label_states[level],
                states[level],
                order,
                may_be_false,
                similarity,
            )
    return changes


@kernel
def _mark_candidates(
    out: Floats, pairs: tuple[States, States], label_states: States, states: States, scores: Floats
) -> None:
    """The first pass: each label, in its file's order, claims the most confident free detection."""
    (rows, columns), is_claimed, best = pairs, np.zeros(len(scores), np.bool_), -1
    for pair, (row, column) in enumerate(zip(rows, columns)):  # noqa: B905  Numba has no `strict`
        if not is_claimed[column] and (best < 0 or scores[column] > scores[best]):
            best = column
        if best >= 0 and (pair + 1 == len(rows) or rows[pair + 1] != row):
            is_claimed[best] = True
            out[best, _CANDIDATE] = label_states[row] == _VALID and states[best] == _VALID
            best = -1


@kernel
def _count(
    out: Floats,
    pairs: tuple[States, States],
    overlaps: Floats,
    label_states: States,
    states: States,
    order: States,
    may_be_false: NDArray[np.bool_],
    similarity: Floats,
) -> None:
    """The second pass, as each detection is let in: a label claims the free one that overlaps it most.

    An ignored detection is only claimed when no valid one can be, so it changes no count.
    """
    rows, columns = pairs
    is_in, is_paired = np.zeros(len(states), np.bool_), np.zeros(len(states), np.bool_)
    is_paired[columns] = True
    claimed_in = np.full(len(states), -1)
    last_true = last_spared = last_similar = 0.0
    for newcomer in order[states[order] == _VALID]:
        is_in[newcomer] = True
        out[newcomer, _FALSE] = may_be_false[newcomer]
        if not is_paired[newcomer]:
            continue
        true = spared = similar = 0.0
        best, most = -1, -math.inf
        for pair in range(len(rows)):
            row, column = rows[pair], columns[pair]
            if is_in[column] and claimed_in[column] != newcomer and overlaps[row, column] > most:
                best, most = column, overlaps[row, column]
            if best >= 0 and (pair + 1 == len(rows) or rows[pair + 1] != row):
                claimed_in[best] = newcomer
                spared += may_be_false[best]
                if label_states[row] == _VALID:
                    true, similar = true + 1, similar + similarity[row, best]
                best, most = -1, -math.inf
        out[newcomer, _TRUE], out[newcomer, _SIMILARITY] = true - last_true, similar - last_similar
        out[newcomer, _FALSE] -= spared - last_spared
        last_true, last_spared, last_similar = true, spared, similar
