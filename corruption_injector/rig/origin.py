"""Finds where a cloud's beams came from, by the cloud alone."""

from typing import NamedTuple

import numpy as np

from ..geometry.transform import Floats
from ..messages.points import Points

MOST_LASERS = 256
LEAST_RUNS, MOST_RUNS = 100, 1500
FIRST_STEP, LAST_STEP, MOST_STEPS = 4.0, 0.02, 100
FOLLOWING_STEP = 0.5
# A place counts as the sensor's only if the beams look this much rougher from every side of it.
PROBE, CONTRAST = 1.0, 1.15
FLAT, WIDEST_RUN = 0.01, 0.7  # radians
_SIDES = np.vstack([np.eye(3), -np.eye(3)])


class BeamRuns(NamedTuple):
    """A sample of the runs of three returns that one laser fired in a row."""

    xyz: Floats  # (3, runs, 3)
    stride: int = 1  # entries from one of a laser's returns to its next

    @classmethod
    def of(cls, points: Points, most: int = MOST_RUNS, stride: int | None = None) -> "BeamRuns":
        """A driver stores a laser's returns side by side, or one firing apart."""
        entries, grid = points.source, points.xyz
        if len(entries) and entries[-1] + 1 != len(entries):
            grid = np.full((int(entries[-1]) + 1, 3), np.nan, np.float32)
            grid[entries] = points.xyz
        stride = stride or _stride(grid)
        starts = np.random.default_rng(0).integers(max(len(grid) - 2 * stride, 1), size=4 * most)
        if len(grid) <= 2 * stride:
            return cls(np.zeros((3, 0, 3)))
        runs = grid[np.unique(starts) + stride * np.arange(3)[:, None]].astype(np.float64)
        whole = np.flatnonzero(np.isfinite(runs).all(axis=(0, 2)) & (runs[0] != runs[2]).any(axis=1))
        return cls(runs[:, whole[:: len(whole) // most + 1]], stride)

    def roughness(self, place: Floats) -> float:
        """Return how unevenly the beams turn, seen from a place: from 0 to 1.

        Edges and range noise move returns along their beams, which only the sensor does not see.
        """
        first, middle, last = self._directions(place)
        bends, spans = _lengths(first - 2 * middle + last), _lengths(last - first)
        return float(np.minimum(bends / np.maximum(spans, 1e-9), 1).mean())

    def spin_about(self, origin: Floats, axis: Floats, *, rather_than: Floats) -> bool:
        """Whether the sensor spins about `axis`, unless the other plainly fits better."""
        return self._spread(origin, rather_than) >= self._spread(origin, axis) / 2

    def _spread(self, origin: Floats, axis: Floats) -> float:
        """The usual gap between the beams' elevations about `axis`. About the spin axis they pile up in rings.

        Neighbours within a run would not do, as a run may be one firing's lasers.
        """
        gaps = np.diff(np.sort(self._directions(origin)[1] @ axis))
        return float(np.median(gaps)) if len(gaps) else 0.0

    def origin(self) -> Floats | None:
        """Return the sensor's place, or None if the cloud does not show it."""
        if self.xyz.shape[1] < LEAST_RUNS:
            return None
        middle = np.median(self.xyz[1], axis=0)
        starts = (np.zeros(3), *(middle + 2 * side for side in _SIDES))
        if min(map(self._usual_span, starts)) > WIDEST_RUN:  # the points are in no order
            return None
        cost, place = min(map(self._descend, sorted(starts, key=self.roughness)[:2]), key=lambda end: end[0])
        return self._if_clear(cost, place)

    def origin_near(
        self, place: Floats, step: float = FOLLOWING_STEP, most_steps: int = MOST_STEPS
    ) -> Floats | None:
        """Return the sensor's place if a short search from `place` finds it."""
        if self.xyz.shape[1] < LEAST_RUNS:
            return None
        return self._if_clear(*self._descend(place, step, most_steps))

    def start_at(self, place: Floats) -> bool:
        """Whether the beams plainly start within half a metre of a place."""
        return self.xyz.shape[1] >= LEAST_RUNS and self._if_clear(self.roughness(place), place) is not None

    def lie_flat_from(self, place: Floats) -> bool:
        """Whether most returns share a plane with a place. Rings on a floor look smooth from the floor, too."""
        directions = self._directions(place)[1]
        flat = directions
        for _ in range(2):  # the second fit leaves out what stands on the floor
            heights = np.abs(directions @ np.linalg.eigh(flat.T @ flat)[1][:, 0])
            flat = directions[heights <= np.median(heights)]
        return bool(np.median(heights) < FLAT)

    def _usual_span(self, place: Floats) -> float:
        first, _, last = self._directions(place)
        return float(np.median(_lengths(last - first)))

    def _if_clear(self, cost: float, place: Floats) -> Floats | None:
        is_clear = all(self.roughness(place + PROBE * side) > CONTRAST * cost for side in _SIDES)
        return place if is_clear else None

    def _descend(
        self, place: Floats, step: float = FIRST_STEP, most_steps: int = MOST_STEPS
    ) -> tuple[float, Floats]:
        cost = self.roughness(place)
        for _ in range(most_steps):
            costs = [self.roughness(place + step * side) for side in _SIDES]
            if min(costs) < cost:
                cost, place = min(costs), place + step * _SIDES[np.argmin(costs)]
            elif (step := step / 2) < LAST_STEP:
                break
        return cost, place

    def _directions(self, place: Floats) -> Floats:
        offsets = self.xyz - place
        return offsets / np.maximum(_lengths(offsets), 1e-9)[..., None]


def _lengths(vectors: Floats) -> Floats:
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))


def _stride(grid: Floats) -> int:
    strides = np.arange(1, min(MOST_LASERS, len(grid) // 4) + 1)
    if not len(strides):
        return 1
    starts = np.random.default_rng(0).integers(len(grid) - len(strides), size=200)
    gaps = _lengths(grid.take(starts[:, None] + strides, axis=0) - grid[starts, None].astype(np.float64))
    return int(strides[np.median(np.where(np.isnan(gaps), np.inf, gaps), axis=0).argmin()])
