"""The height of the ground under every point, found without knowing how high the sensor is."""

import cv2
import numpy as np
from numpy.typing import NDArray

from corruption_injector.geometry.ground import fit_ground
from corruption_injector.geometry.transform import Floats
from corruption_injector.kernels import kernel

REACH = 64.0  # half the side of the square that the detector looks at
CELL = 0.8
CELLS = round(2 * REACH / CELL)
FLAT_SPAN = 0.15
PLANE_RADIUS = 25.0
# Window in cells, and how far above and below the surface so far a cell may lie and still be ground.
REFINEMENTS = ((25, 0.4, 0.8), (17, 0.3, 0.8), (11, 0.25, 0.6), (7, 0.2, 0.45), (5, 0.15, 0.3), (3, 0.12, 0.25))

_X, _Y = np.meshgrid(*[(np.arange(CELLS) + 0.5) * CELL - REACH] * 2, indexing="ij")


class Ground:
    """A plane through the nearby road, bent in ever finer steps to follow the lowest returns."""

    def __init__(self, xyz: Floats) -> None:
        lowest, highest = _cell_extremes(xyz)
        is_seen = np.isfinite(lowest)
        is_flat = is_seen & (highest - lowest < FLAT_SPAN)
        lowest[~is_seen] = 0
        surface = _road_plane(lowest, is_flat if is_flat.any() else is_seen)
        for window, above, below in REFINEMENTS:
            offset = lowest - surface
            # A cell with something standing in it shows only that the ground is no higher.
            is_ground = is_seen & (offset > -below) & (offset < np.where(is_flat, above, 0.05))
            total = cv2.blur(offset * is_ground, (window, window))
            weight = cv2.blur(is_ground.astype(np.float64), (window, window))
            surface = surface + total / (weight + 0.5 / window**2)
        self._surface = surface

    def under(self, xyz: Floats) -> Floats:
        return _sample(self._surface, xyz)


def _road_plane(lowest: Floats, is_candidate: NDArray[np.bool_]) -> Floats:
    is_near = is_candidate & (np.hypot(_X, _Y) < PLANE_RADIUS)
    chosen = is_near if is_near.any() else is_candidate
    cells = np.column_stack([_X[chosen], _Y[chosen], lowest[chosen]])
    return fit_ground(cells, float(np.percentile(cells[:, 2], 40))).z_at(_X, _Y)


@kernel
def _cell_extremes(xyz: Floats) -> tuple[Floats, Floats]:
    lowest, highest = np.full((CELLS, CELLS), np.inf), np.full((CELLS, CELLS), -np.inf)
    for point in range(len(xyz)):
        i, j = int((xyz[point, 0] + REACH) / CELL), int((xyz[point, 1] + REACH) / CELL)
        lowest[i, j], highest[i, j] = min(lowest[i, j], xyz[point, 2]), max(highest[i, j], xyz[point, 2])
    return lowest, highest


@kernel
def _sample(surface: Floats, xyz: Floats) -> Floats:
    heights = np.empty(len(xyz), np.float32)
    for point in range(len(xyz)):
        u = min(max((xyz[point, 0] + REACH) / CELL - 0.5, 0), CELLS - 1.001)
        v = min(max((xyz[point, 1] + REACH) / CELL - 0.5, 0), CELLS - 1.001)
        i, j = int(u), int(v)
        near = surface[i, j] + (surface[i, j + 1] - surface[i, j]) * (v - j)
        far = surface[i + 1, j] + (surface[i + 1, j + 1] - surface[i + 1, j]) * (v - j)
        heights[point] = near + (far - near) * (u - i)
    return heights
