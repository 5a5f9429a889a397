"""Precision, recall and AP over any number of frames."""

from array import array
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corruption_injector.geometry.transform import Floats

from .matching import Mask, Matches

RECALL_STEPS = np.linspace(0, 1, 101)
LEAST_RECALL_STEP = 11
LEAST_PRECISION = 0.1


class Accuracy(NamedTuple):
    """None where a figure has no meaning: no labels, or for precision, no detections."""

    labels: int
    precision: float | None
    recall: float | None
    ap: float | None


def best_first(scores: Floats) -> NDArray[np.intp]:
    """Of equal scores, the later comes first, as in the nuScenes devkit."""
    return np.argsort(scores, kind="stable")[::-1]


def average_precision(scores: Floats, is_true: Mask, label_count: int) -> float:
    """The nuScenes definition, in which a perfect detector gets 1 however few the frames."""
    if not is_true.any():
        return 0.0
    found = np.cumsum(is_true[best_first(scores)])
    precision = np.interp(RECALL_STEPS, found / label_count, found / np.arange(1, len(found) + 1), right=0)
    above_floor = np.maximum(precision[LEAST_RECALL_STEP:] - LEAST_PRECISION, 0)
    return min(float(above_floor.mean()) / (1 - LEAST_PRECISION), 1.0)


class MatchLog:
    def __init__(self) -> None:
        self._label_counts: Counter[str] = Counter()
        self._scores: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        self._is_true: defaultdict[str, bytearray] = defaultdict(bytearray)

    def add(self, frame: dict[str, Matches]) -> None:
        for name, matches in frame.items():
            self._label_counts[name] += matches.label_count
            self._scores[name].extend(matches.scores.tolist())
            self._is_true[name].extend(matches.is_true.tolist())

    def accuracy(self, min_score: float) -> Accuracy:
        """Precision and recall pool the classes. AP is the mean over those that have labels."""
        confident = found = 0
        aps = []
        for name, label_count in self._label_counts.items():
            scores, is_true = np.array(self._scores[name]), np.array(self._is_true[name], dtype=bool)
            confident += int((scores >= min_score).sum())
            found += int(is_true[scores >= min_score].sum())
            if label_count:
                aps.append(average_precision(scores, is_true, label_count))
        labels = self._label_counts.total()
        return Accuracy(
            labels,
            precision=found / confident if confident else None,
            recall=found / labels if labels else None,
            ap=sum(aps) / len(aps) if aps else None,
        )
