"""Finds where a cloud's beams came from, by the cloud alone."""

from typing import NamedTuple

import numpy as np

from ..geometry.transform import Floats
from ..messages.points import Indices, Points

MOST_LASERS = 256
LEAST_STEP = 0.5  # metres between two neighbouring beams' returns
LEAST_LINES = 12
MOST_LINES = 1500
TRIALS = 200
LINE_TOLERANCE = 0.25


class Neighbours(NamedTuple):
    """The returns of beams that were fired side by side."""

    first: Floats
    second: Floats


def neighbours(points: Points) -> Neighbours:
    """Pair each return with its laser's next. A driver stores them in a row, or one firing apart."""
    xyz, entries = points.xyz, points.source
    grid = np.full((int(entries[-1]) + 1 if len(entries) else 0, 3), np.nan, np.float32)
    grid[entries] = xyz
    stride = _stride(grid)
    first, second = grid[:-stride], grid[stride:]
    is_pair = np.isfinite(first[:, 0] + second[:, 0])
    return Neighbours(first[is_pair], second[is_pair])


def estimate_origin(pairs: Neighbours) -> Floats | None:
    """Return the sensor's place, or None if the cloud does not show it.

    At an object's edge one beam ends near and its neighbour far, so the line through both leads to the sensor.
    """
    steps = pairs.second - pairs.first
    lengths = np.linalg.norm(steps, axis=1)
    edges = np.flatnonzero(lengths > LEAST_STEP)
    if len(edges) < LEAST_LINES:
        return None
    edges = edges[:: len(edges) // MOST_LINES + 1]
    starts = pairs.first[edges].astype(np.float64)
    directions = (steps[edges] / lengths[edges, None]).astype(np.float64)
    across = np.eye(3) - directions[:, :, None] * directions[:, None]
    pulls = np.einsum("nij,nj->ni", across, starts)

    def lines_through(place: Floats) -> Indices:
        return np.flatnonzero(np.linalg.norm(across @ place - pulls, axis=1) < LINE_TOLERANCE)

    def meeting(lines: Indices) -> Floats | None:
        normal = across[lines].sum(axis=0)
        is_spread = np.linalg.eigvalsh(normal)[0] > 0.002 * len(lines)  # parallel lines meet nowhere
        return np.linalg.solve(normal, pulls[lines].sum(axis=0)) if is_spread else None

    guesses = map(meeting, np.random.default_rng(0).integers(len(edges), size=(TRIALS, 2)))
    lines = max((lines_through(each) for each in guesses if each is not None), key=len, default=edges[:0])
    for _ in range(3):
        if len(lines) < LEAST_LINES or (met := meeting(lines)) is None:
            return None
        origin, lines = met, lines_through(met)
    # Both returns of an edge lie on one side of the sensor, and in one direction from it.
    to_first, to_second = starts[lines] - origin, starts[lines] + steps[edges][lines] - origin
    sines = np.linalg.norm(np.cross(to_first, to_second), axis=1)
    is_edge = sines < 0.04 * np.einsum("ij,ij->i", to_first, to_second)
    return origin if is_edge.sum() >= max(LEAST_LINES, 0.15 * len(edges)) else None


def ring_wobble(pairs: Neighbours, origin: Floats, axis: Floats) -> float:
    """Return how far neighbouring beams differ in elevation about `axis`. It is least about the spin axis."""
    chosen = slice(None, None, len(pairs.first) // MOST_LINES + 1)
    offsets = (side[chosen] - origin for side in pairs)
    first, second = (each @ axis / np.maximum(np.linalg.norm(each, axis=1), 1e-9) for each in offsets)
    return float(np.median(np.abs(first - second))) if len(first) else 0.0


def _stride(grid: Floats) -> int:
    strides = np.arange(1, min(MOST_LASERS, len(grid) // 4) + 1)
    if not len(strides):
        return 1
    starts = np.random.default_rng(0).integers(len(grid) - len(strides), size=200)
    gaps = np.linalg.norm(grid[starts[:, None] + strides] - grid[starts, None], axis=2)
    return int(strides[np.median(np.where(np.isnan(gaps), np.inf, gaps), axis=0).argmin()])
