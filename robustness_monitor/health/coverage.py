"""Whether a LiDAR's returns are where they used to be, and as many."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from corruption_injector.geometry.transform import Floats
from corruption_injector.messages.points import Indices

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

Sectors = NDArray[np.bool_]


def learn_grid(grids: Sequence[NDArray[np.int32]]) -> list[list[float]] | None:
    """The downward cells that were always well filled. A partial scan has none."""
    low, usual = np.percentile(grids, [10, 50], axis=0)
    usual[(low < STEADY * usual) | (usual < LEAST_CELL)] = usual[:, 0] = 0
    return usual.tolist() if np.count_nonzero(usual) >= LEAST_CELLS else None


def coverage_findings(
    grid: NDArray[np.int32], usual: Floats | None, levels: Ranges, side: Callable[[float], str]
) -> Iterator[Finding]:
    """`side` names the direction at some degrees from the grid's x."""
    if not grid.any():
        return
    if usual is None:
        yield _EMPTIED.judge(float(grid.sum()), *levels.get("points", (0, 0)))
    else:
        is_empty = grid.sum(axis=1) < EMPTY * usual.sum(axis=1)
        if is_empty.any():
            yield _widest_gap(is_empty, is_blind=usual.sum(axis=1) == 0, side=side)
        else:
            yield Finding("sector", 0)
        # A black car, or a puddle, thins some cells. Only the sensor can thin most of them.
        counted = (usual > 0) & ~is_empty[:, None]
        if counted.any():
            yield _THINNED.judge(float(np.median(grid[counted] / usual[counted])), 1, 1)


def gaps_in(is_empty: Sectors, ends: Sectors) -> list[Indices]:
    """Return the empty sectors between each two `ends`. A gap runs on through others, as behind a mast."""
    if not len(seeing := np.flatnonzero(ends)):
        return [np.flatnonzero(is_empty)] if is_empty.any() else []
    empty = np.flatnonzero(np.roll(is_empty, -seeing[0]))
    after = np.searchsorted(seeing - seeing[0], empty)
    return [(empty[after == each] + seeing[0]) % SECTORS for each in np.unique(after)]


def middle_of(gap: Indices) -> float:
    """Return the degrees from the scan's x to a gap's middle."""
    return float(gap[0] * SECTOR_DEGREES + _width(gap) / 2)


def describe_gap(gap: Indices, side: Callable[[float], str], state: str = "empty") -> str:
    return f"{side(middle_of(gap))} {_width(gap)} degrees {state}"


def _width(gap: Indices) -> int:
    return int((gap[-1] - gap[0]) % SECTORS + 1) * SECTOR_DEGREES


def _widest_gap(is_empty: Sectors, is_blind: Sectors, side: Callable[[float], str]) -> Finding:
    if not (seeing := ~is_empty & ~is_blind).any():
        return Finding("sector", math.inf, "no points on the ground")
    gap = max(gaps_in(is_empty, ends=seeing), key=len)
    return Finding("sector", len(gap) * SECTOR_DEGREES / EMPTY_DEGREES, describe_gap(gap, side))
