"""Random walks that can be read at any time without the readings before it.

A walk lies on a fixed grid from the episode's start. Grid points 1, 2, 4, 8 and so on each follow from the one
before, and any other is drawn between two coarser ones. So a lost message changes no other, and a late one
costs a few dozen draws at most.
"""

import math
from functools import lru_cache

import numpy as np

from ...geometry.transform import Floats
from ..context import Context, draw_key

GRID = 0.01  # seconds


def random_walk(context: Context) -> Floats:
    """Return three Wiener processes, which start at 0 and gain a variance of 1 each second."""
    return _between_points(context, None)


def gauss_markov(context: Context, correlation_time: float) -> Floats:
    """Return three first-order Gauss-Markov processes, whose variance is 1 from the start."""
    return _between_points(context, correlation_time)


def _between_points(context: Context, tau: float | None) -> Floats:
    key, (index, part) = draw_key(context.episode_key, context.topic), divmod(context.age / GRID, 1)
    return (1 - part) * _point(key, tau, int(index)) + part * _point(key, tau, int(index) + 1)


@lru_cache(maxsize=4096)
def _point(key: str, tau: float | None, index: int) -> Floats:
    draw = np.random.default_rng([int(key, 16), index]).standard_normal(3)
    if index == 0:
        return draw * (tau is not None)
    reach = index & -index
    if reach == index:
        kept, variance = _step((index - index // 2) * GRID, tau)
        return kept * _point(key, tau, index // 2) + math.sqrt(variance) * draw
    kept, variance = _step(reach * GRID, tau)
    ends = _point(key, tau, index - reach) + _point(key, tau, index + reach)
    return kept / (1 + kept**2) * ends + math.sqrt(variance / (1 + kept**2)) * draw


def _step(seconds: float, tau: float | None) -> tuple[float, float]:
    """The share of its value that a walk keeps over this time, and the variance that it gains."""
    return (1.0, seconds) if tau is None else (math.exp(-seconds / tau), -math.expm1(-2 * seconds / tau))
