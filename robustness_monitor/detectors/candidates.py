"""Boxes that might be objects, and the choice among those that overlap."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corruption_injector.geometry.transform import Floats

from .box_fit import Outlines
from .rays import Evidence

MIN_SCORE = 0.05

# Rows of x, y, length, width and yaw in; what the scan says of each out.
Examine = Callable[[Floats], Evidence]


class Candidates(NamedTuple):
    """The scored boxes that may be objects, before overlapping ones are suppressed."""

    classes: NDArray[np.str_]
    footprints: Floats  # rows of x, y, length, width, yaw
    heights: Floats
    scores: Floats
    sigmas: Floats  # rows of standard deviations: along, across, up, yaw

    def select(self, chosen: NDArray[np.intp]) -> "Candidates":
        return Candidates._make(column[chosen] for column in self)

    def joined(self, other: "Candidates") -> "Candidates":
        return Candidates._make(np.concatenate(pair) for pair in zip(self, other, strict=True))


def outside(values: Floats, low: float | Floats, high: float | Floats, step: float) -> Floats:
    """How many `step`s each value lies outside a range. A step costs one unit of log-odds."""
    return (np.maximum(low - values, 0) + np.maximum(values - high, 0)) / step


def share(part: Floats, rest: Floats) -> Floats:
    """Pulled towards zero where the counts are too small to mean much."""
    return part / (part + rest + 3)


def distances(outlines: Outlines) -> Floats:
    return np.hypot(outlines["x"], outlines["y"])


def without_overlaps(candidates: Candidates) -> Candidates:
    """Best first. Each box rules out the lesser ones that share ground with it."""
    ranked = candidates.select(np.argsort(-candidates.scores, kind="stable"))
    x, y, length, width, yaw = ranked.footprints.T
    dx, dy, turn = x - x[:, None], y - y[:, None], yaw - yaw[:, None]
    cos, sin = np.cos(yaw)[:, None], np.sin(yaw)[:, None]
    reach_along = length[:, None] + length * np.abs(np.cos(turn)) + width * np.abs(np.sin(turn))
    reach_across = width[:, None] + length * np.abs(np.sin(turn)) + width * np.abs(np.cos(turn))
    overlaps = (np.abs(dx * cos + dy * sin) < 0.42 * reach_along) & (
        np.abs(dy * cos - dx * sin) < 0.42 * reach_across
    )
    is_kept = np.ones(len(x), dtype=bool)
    for index in range(len(x)):
        if is_kept[index]:
            is_kept[index + 1 :] &= ~overlaps[index, index + 1 :]
    return ranked.select(np.flatnonzero(is_kept))
