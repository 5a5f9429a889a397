"""Whether a LiDAR's returns are where they used to be, and as many."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from corruption_injector.geometry.transform import Floats

from .findings import Finding
from .levels import Falls, Ranges
from .scan_measures import SECTORS

SECTOR_DEGREES = 360 // SECTORS
LEAST_CELL, LEAST_CELLS = 8, 12
STEADY, EMPTY = 0.75, 0.1  # shares of a cell's, or a sector's, usual returns
EMPTY_DEGREES = 15
_THINNED = Falls("count", "points", 0.9, "{share:.0%} of the usual points")
# Without a view of the ground, the count follows the scene.
_EMPTIED = _THINNED._replace(limit=0.3)
_SIDES = ("front", "front left", "left", "rear left", "rear", "rear right", "right", "front right")


def learn_grid(grids: Sequence[NDArray[np.int32]]) -> list[list[float]] | None:
    """The downward cells that were always well filled. A partial scan has none."""
    low, usual = np.percentile(grids, [10, 50], axis=0)
    usual[(low < STEADY * usual) | (usual < LEAST_CELL)] = usual[:, 0] = 0
    return usual.tolist() if np.count_nonzero(usual) >= LEAST_CELLS else None


def blindness(points: float, levels: Ranges) -> Iterator[Finding]:
    """Find a scan without returns, from a sensor that usually has some."""
    if not points and levels.get("points", (0, 0))[0]:
        yield Finding("count", math.inf, "no points")


def coverage_findings(
    grid: NDArray[np.int32], usual: Floats | None, levels: Ranges, heading: Callable[[], float]
) -> Iterator[Finding]:
    """`heading` gives the degrees from the vehicle's front to the grid's x."""
    if not grid.any():
        return
    if usual is None:
        yield _EMPTIED.judge(float(grid.sum()), *levels.get("points", (0, 0)))
    else:
        is_empty = grid.sum(axis=1) < EMPTY * usual.sum(axis=1)
        if is_empty.any():
            yield _widest_gap(is_empty, is_blind=usual.sum(axis=1) == 0, heading=heading())
        # A black car, or a puddle, thins some cells. Only the sensor can thin most of them.
        counted = (usual > 0) & ~is_empty[:, None]
        if counted.any():
            yield _THINNED.judge(float(np.median(grid[counted] / usual[counted])), 1, 1)


def _widest_gap(is_empty: NDArray[np.bool_], is_blind: NDArray[np.bool_], heading: float) -> Finding:
    """A gap runs on through the sectors that never had returns, as behind a mast."""
    seeing = np.flatnonzero(~is_empty & ~is_blind)
    if not len(seeing):
        return Finding("sector", math.inf, "no points on the ground")
    turned = (seeing[0] + np.arange(SECTORS)) % SECTORS
    gaps = [gap[is_empty[gap]] for gap in np.split(turned, seeing[1:] - seeing[0])]
    gap = max(gaps, key=len)
    width = int((gap[-1] - gap[0]) % SECTORS + 1) * SECTOR_DEGREES
    side = _SIDES[round((gap[0] * SECTOR_DEGREES + width / 2 + heading) / 45) % len(_SIDES)]
    return Finding("sector", len(gap) * SECTOR_DEGREES / EMPTY_DEGREES, f"{side} {width} degrees empty")
