"""The KITTI object benchmark: 2D, bird's-eye and 3D AP, and AOS.

The devkit matches every frame again at each of 41 thresholds that depend on the whole set. Here a frame is
matched once, and each detection keeps what its arrival changes in the counts. Summed from the top, those
changes give the devkit's counts at any threshold.
"""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from corruption_injector.datasets.kitti.difficulty import LIMITS
from corruption_injector.geometry.transform import Floats
from corruption_injector.kernels import kernel

from .evaluation import SCORE, Evaluation, Measure, chosen_classes
from .matching import LOOKALIKES
from .object_table import ObjectTable
from .overlap import box_ious, image_ious, shares_inside

LEAST_OVERLAP = {"Car": 0.7, "Pedestrian": 0.5, "Cyclist": 0.5}
DONT_CARE = "dontcare"
STEPS = 40
_METRICS = ("2d", "bev", "3d")
_LEAST_HEIGHTS, _MOST_OCCLUSION, _MOST_TRUNCATION = np.array(list(LIMITS.values())).T[:, :, None]
_ABSENT, _IGNORED, _VALID = 0, 1, 2
# What a detection adds: a threshold candidate, then true positives, false positives and heading similarity.
_CANDIDATE, _TRUE, _FALSE, _SIMILARITY = range(4)
_CHANGES = (len(_METRICS), len(LIMITS), 4)
_MODERATE, _DETECTIONS, _WITH_BOX, _WITHOUT_ALPHA = 1, 3, 4, 5

States = NDArray[np.int64]
# By class, metric and number of recall steps, the percentages for easy, moderate and hard.
KittiResult = dict[str, dict[str, dict[Literal["R40", "R11"], list[float]]]]


class KittiEvaluation(Evaluation):
    """An accumulator for the KITTI protocol.

    Totals are the labels at each difficulty, the detections, those with a box, and those without alpha.
    """

    WIDTH = 2 + math.prod(_CHANGES)

    def add(self, labels: ObjectTable, detections: ObjectTable) -> None:
        """Labels of the class `dontcare` are image regions."""
        by_box = box_ious(labels.boxes, detections.boxes)
        overlaps = np.array([image_ious(labels.image_boxes, detections.image_boxes), *by_box])
        regions = labels.image_boxes[labels.classes == DONT_CARE]
        covered = shares_inside(detections.image_boxes, regions).max(axis=1, initial=0)
        similarity = np.fmax(1 + np.cos(labels.alphas[:, None] - detections.alphas), 0) / 2  # 0 for NaN
        without_alpha, has_box = np.isnan(detections.alphas).sum(), np.isfinite(detections.boxes[:, 0])

        is_countable = (
            (_heights(labels) > _LEAST_HEIGHTS)
            & (labels.occlusions <= _MOST_OCCLUSION)
            & (labels.truncations <= _MOST_TRUNCATION)
        )
        is_small = np.abs(_heights(detections)) < _LEAST_HEIGHTS
        for name, least in LEAST_OVERLAP.items():
            is_own, is_named = labels.classes == name.lower(), detections.classes == name.lower()
            scores, is_valid = detections.scores[is_named], is_own & is_countable
            totals = (*is_valid.sum(axis=1), len(scores), has_box[is_named].sum(), without_alpha)
            if not len(scores):
                self.table(name).add(totals)
                continue
            is_kin = is_own | (labels.classes == LOOKALIKES.get(name.lower(), name.lower()))
            label_states = np.where(is_valid, _VALID, is_kin * _IGNORED)
            states = np.where(is_small, _IGNORED, is_named * _VALID)
            changes = _changes(
                overlaps, least, label_states, states, detections.scores, covered > least, similarity
            )
            added = changes[is_named].reshape(len(scores), -1)
            self.table(name).add(totals, np.column_stack([scores, np.ones(len(scores)), added]))

    def result(self) -> KittiResult:
        """As in the devkit, a class without detections is left out, as is a metric that they cannot give."""
        result: KittiResult = {}
        for name, table in self.tables.items():
            for metric in self._metrics(name):
                curves = np.array([self._curves(name, metric, level) for level in range(len(LIMITS))])
                result.setdefault(name, {})[metric] = _averages(curves[:, 0])
                if metric == "2d" and not table.totals[_WITHOUT_ALPHA]:
                    result[name]["aos"] = _averages(curves[:, 1])
        return result

    def unanswered(self) -> list[str]:
        """The classes that have labels and no detections."""
        labelled = (name for name, table in self.tables.items() if table.totals[: len(LIMITS)].any())
        return [name for name in labelled if not self._metrics(name)]

    def measure(self, classes: Sequence[str]) -> Measure:
        """Moderate R40, in 3D where there are boxes. By default, of the first class that can be scored."""
        scored = [name for name in self.tables if self._metrics(name) and self.tables[name].totals[_MODERATE]]
        names = chosen_classes(classes, scored) if classes else chosen_classes((), scored)[:1]
        metric = "3d" if all("3d" in self._metrics(name) for name in names) else "2d"
        return Measure(
            f"{', '.join(names)} {metric} moderate R40",
            lambda other: fmean(other._curves(name, metric, _MODERATE)[0, 1:].mean() for name in names),
            lambda other: (
                f"its detections of {', '.join(flat)} have only 2D boxes"
                if (flat := [name for name in names if metric == "3d" and other._metrics(name) == _METRICS[:1]])
                else None
            ),
            lambda other: {name for name in names if not other._metrics(name)},
        )

    def _metrics(self, name: str) -> Sequence[str]:
        totals = self.tables[name].totals
        return _METRICS if totals[_WITH_BOX] else _METRICS[:1] if totals[_DETECTIONS] else ()

    def _curves(self, name: str, metric: str, level: int) -> Floats:
        """Precision and heading similarity at the 41 recall steps."""
        rows, first = self.tables[name].ranked(), 2 + 4 * (_METRICS.index(metric) * len(LIMITS) + level)
        scores, sums = rows[:, SCORE], rows[:, first : first + 4].cumsum(axis=0)
        ranks = _threshold_ranks(int(sums[:, _CANDIDATE].max(initial=0)), int(self.tables[name].totals[level]))
        thresholds = scores[np.searchsorted(sums[:, _CANDIDATE], ranks)]
        totals = sums[np.searchsorted(-scores, -thresholds, side="right") - 1]
        curves = np.zeros((2, STEPS + 1))
        curves[:, : len(ranks)] = totals[:, [_TRUE, _SIMILARITY]].T / np.maximum(
            totals[:, _TRUE] + totals[:, _FALSE], 1
        )
        return np.maximum.accumulate(curves[:, ::-1], axis=1)[:, ::-1]


def _heights(sightings: ObjectTable) -> Floats:
    return sightings.image_boxes[:, 3] - sightings.image_boxes[:, 1]


def _threshold_ranks(found_count: int, label_count: int) -> list[int]:
    """Of the true positives, counted from 1, those nearest to each recall step."""
    kept, found, recall = [], 0, 0.0
    while found < found_count:
        found = min(max(found + 1, int(recall * label_count) - 1), found_count)
        if found == found_count or (found + 1) / label_count - recall >= recall - found / label_count:
            kept.append(found)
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
