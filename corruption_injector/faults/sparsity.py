"""Faults that take points away."""

import numpy as np

from ..messages.points import Points
from .context import Context
from .params import Params, graded
from .registry import fault


class DensityDecrease(Params):
    """Removes a random share of the points."""

    fraction: float = graded(0.06, 0.12, 0.18, 0.24, 0.30, unit="", most=1, about="Share of points removed")


@fault("density_decrease", DensityDecrease, on=Points)
def density_decrease(points: Points, params: DensityDecrease, context: Context) -> Points:
    # Rounded first, because 0.29 * 100 is 28.999... in floating point.
    count = int(round(params.fraction * len(points), 6))
    keep = np.ones(len(points), dtype=bool)
    keep[context.rng.choice(len(points), count, replace=False, shuffle=False)] = False
    context.draw["removed"] = count
    return points.select(keep)
