"""How likely it is that a figure has moved by chance: from frame to frame, and from run to run."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from corruption_injector.geometry.transform import Floats

from ...scoring.robustness import LEAST_BLOCKS, SHORTEST_BLOCK
from ..metrics.pools import Pool

MOST_BLOCKS = 20


class Spread(NamedTuple):
    """The standard error of a difference, and its degrees of freedom."""

    error: float
    freedom: int

    def chance(self, difference: float) -> float:
        """Return the probability that noise alone goes this far to one side."""
        return float(stdtr(self.freedom, -abs(difference) / self.error)) if self.error else 0.0


def left_out_differences(earlier: Pool, now: Pool) -> Floats | None:
    """Return the difference with each stretch of road left out in turn. None if there are too few frames."""
    frames = sorted({(each.recording, each.at) for pool in (earlier, now) for each in pool.samples if each.at})
    count = min(-(-len(frames) // SHORTEST_BLOCK), MOST_BLOCKS)
    if count < LEAST_BLOCKS or not (earlier.samples and now.samples):
        return None
    blocks = {frame: place * count // len(frames) for place, frame in enumerate(frames)}

    def without(pool: Pool, block: int) -> float | None:
        return pool.figure(
            [each.value for each in pool.samples if blocks.get((each.recording, each.at or 0)) != block]
        )

    figures = np.array([[without(pool, block) for block in range(count)] for pool in (earlier, now)], float)
    return np.asarray(figures[1] - figures[0]) if np.isfinite(figures).all() else None


def over_frames(left_out: Floats) -> Spread:
    """The jackknife's estimate."""
    return Spread(float(left_out.std() * math.sqrt(len(left_out) - 1)), len(left_out) - 1)


def of_one_run(*groups: Sequence[float]) -> Spread | None:
    """Return the spread of one run's figure, from groups of runs of the same code. None without repeats."""
    freedom = sum(len(each) - 1 for each in groups if each)
    squares = sum((value - fmean(each)) ** 2 for each in groups if len(set(each)) > 1 for value in each)
    return Spread(math.sqrt(squares / freedom), freedom) if freedom else None
