"""Finds where a cloud's beams came from, by the cloud alone."""

from typing import NamedTuple

import numpy as np

from ..geometry.transform import Floats
from ..kernels import kernel, kernel_input
from ..messages.points import Points

MOST_LASERS = 256
LEAST_RUNS, MOST_RUNS = 100, 1500
FIRST_STEP, LAST_STEP, MOST_STEPS = 4.0, 0.02, 100
FOLLOWING_STEP = 0.5
# A place counts as the sensor's only if the beams look this much rougher from every side of it.
PROBE, CONTRAST = 1.0, 1.15
FLAT, WIDEST_RUN = 0.01, 0.7  # radians
GLANCED_PARTS, GLANCED_RUNS, GLANCED_LASERS, GLANCED_STEP = 8, 128, 128, 1.5
OWN_BODY = 2.5  # metres. Returns from the vehicle look rough from its sensor too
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
        return _roughness(kernel_input(self.xyz), float(place[0]), float(place[1]), float(place[2]))

    def roughness_around(self, place: Floats, step: float) -> Floats:
        """Return it from a step to each of a place's six sides."""
        return _roughness_around(
            kernel_input(self.xyz), float(place[0]), float(place[1]), float(place[2]), step
        )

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
        return place if self.roughness_around(place, PROBE).min() > CONTRAST * cost else None

    def _descend(
        self, place: Floats, step: float = FIRST_STEP, most_steps: int = MOST_STEPS
    ) -> tuple[float, Floats]:
        cost = self.roughness(place)
        for _ in range(most_steps):
            costs = self.roughness_around(place, step).tolist()
            if (least := min(costs)) < cost:
                cost, place = least, place + step * _SIDES[costs.index(least)]
            elif (step := step / 2) < LAST_STEP:
                break
        return cost, place

    def _directions(self, place: Floats) -> Floats:
        offsets = self.xyz - place
        return offsets / np.maximum(_lengths(offsets), 1e-9)[..., None]


@kernel
def _roughness(runs: Floats, x: float, y: float, z: float) -> float:
    total = 0.0
    for run in range(runs.shape[1]):
        ax, ay, az = runs[0, run, 0] - x, runs[0, run, 1] - y, runs[0, run, 2] - z
        bx, by, bz = runs[1, run, 0] - x, runs[1, run, 1] - y, runs[1, run, 2] - z
        cx, cy, cz = runs[2, run, 0] - x, runs[2, run, 1] - y, runs[2, run, 2] - z
        a = 1 / max(np.sqrt(ax * ax + ay * ay + az * az), 1e-9)
        b = 2 / max(np.sqrt(bx * bx + by * by + bz * bz), 1e-9)
        c = 1 / max(np.sqrt(cx * cx + cy * cy + cz * cz), 1e-9)
        ax, ay, az, cx, cy, cz = ax * a, ay * a, az * a, cx * c, cy * c, cz * c
        bend = (ax - bx * b + cx) ** 2 + (ay - by * b + cy) ** 2 + (az - bz * b + cz) ** 2
        span = (cx - ax) ** 2 + (cy - ay) ** 2 + (cz - az) ** 2
        total += min(np.sqrt(bend / max(span, 1e-18)), 1.0)
    return total / np.float64(runs.shape[1])


@kernel
def _roughness_around(runs: Floats, x: float, y: float, z: float, step: float) -> Floats:
    costs = np.empty(len(_SIDES))
    for side in range(len(_SIDES)):
        dx, dy, dz = step * _SIDES[side, 0], step * _SIDES[side, 1], step * _SIDES[side, 2]
        costs[side] = _roughness(runs, x + dx, y + dy, z + dz)
    return costs


@kernel
def gain_from_moving(xyz: Floats, x: float, y: float, z: float) -> float:
    """A glance at a cloud: how many times smoother a stretch of it looks from some way off a place."""
    size, stride, least = len(xyz) // GLANCED_PARTS, 1, np.inf
    for gap in range(1, min(GLANCED_LASERS, size // 4) + 1):
        total = 0.0
        for one in range(0, GLANCED_PARTS * size, size):
            apart = abs(xyz[one, 0] - xyz[one + gap, 0]) + abs(xyz[one, 1] - xyz[one + gap, 1])
            total += min(apart + abs(xyz[one, 2] - xyz[one + gap, 2]), 1.0)
        if total < least:
            stride, least = gap, total
    if not least < 0.8 * GLANCED_PARTS:  # the points are in no order
        return 1.0
    runs, gain = np.empty((3, GLANCED_RUNS, 3)), 1.0
    for part in range(GLANCED_PARTS):
        count = 0
        for run in range(GLANCED_RUNS):
            first = part * size + run * (size - 2 * stride) // GLANCED_RUNS
            nearest = np.inf
            for shot in range(3):
                px, py, pz = (
                    xyz[first + shot * stride, 0],
                    xyz[first + shot * stride, 1],
                    xyz[first + shot * stride, 2],
                )
                runs[shot, count, 0], runs[shot, count, 1], runs[shot, count, 2] = px, py, pz
                nearest = min(nearest, (px - x) ** 2 + (py - y) ** 2 + (pz - z) ** 2)
            count += nearest > OWN_BODY**2
        if count > GLANCED_RUNS // 4:
            kept = runs[:, :count].copy()
            gain = max(gain, _roughness(kept, x, y, z) / _roughness_around(kept, x, y, z, GLANCED_STEP).min())
    return gain


def _lengths(vectors: Floats) -> Floats:
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))


def _stride(grid: Floats) -> int:
    strides = np.arange(1, min(MOST_LASERS, len(grid) // 4) + 1)
    if not len(strides):
        return 1
    starts = np.random.default_rng(0).integers(len(grid) - len(strides), size=200)
    gaps = _lengths(grid.take(starts[:, None] + strides, axis=0) - grid[starts, None].astype(np.float64))
    return int(strides[np.median(np.where(np.isnan(gaps), np.inf, gaps), axis=0).argmin()])
