"""The ground-plane fit that faults, detectors and pictures share."""

from typing import NamedTuple

import numpy as np

from .transform import Floats

SAMPLES = 2000
REACH = 30.0
TOLERANCES = (0.6, 0.4, 0.25, 0.15)
# Keeps the plane level where a few points cannot tell its tilt.
_TILT_PENALTY = np.diag([1e-9, 100, 100])


class GroundPlane(NamedTuple):
    """The plane z = offset + slope_x * x + slope_y * y, in a frame whose z is up."""

    offset: float
    slope_x: float
    slope_y: float

    @property
    def normal(self) -> Floats:
        """The unit normal, pointing up."""
        normal = np.array([-self.slope_x, -self.slope_y, 1])
        return normal / np.linalg.norm(normal)

    @property
    def clearance(self) -> float:
        """How far the frame's origin is above the plane."""
        return float(-self.offset * self.normal[2])

    def z_at(self, x: Floats, y: Floats) -> Floats:
        return self.offset + self.slope_x * x + self.slope_y * y


def fit_ground(xyz: Floats, start: float) -> GroundPlane:
    """Fit a plane to the points near the height `start`, within ever tighter tolerances."""
    design, heights = np.column_stack([np.ones(len(xyz)), xyz[:, :2]]), xyz[:, 2]
    plane = np.array([start, 0, 0])
    for tolerance in TOLERANCES:
        if (close := np.abs(heights - design @ plane) < tolerance).any():
            near = design[close]
            plane = np.linalg.solve(near.T @ near + _TILT_PENALTY, near.T @ heights[close])
    return GroundPlane(*plane.tolist())


def ground_below(xyz: Floats) -> GroundPlane | None:
    """Find the ground in a scan that is in its sensor's level frame. None if no return lies below it."""
    sample = xyz[:: len(xyz) // SAMPLES + 1].astype(np.float64)
    sample = sample[(sample[:, 2] < 0) & (np.hypot(sample[:, 0], sample[:, 1]) < REACH)]
    if len(sample) < 3:
        return None
    # Walls spread their returns over all heights, and the ground piles them up at one.
    heights = np.sort(sample[:, 2])
    counts = np.searchsorted(heights, heights + TOLERANCES[-1]) - np.arange(len(heights))
    lowest_pile = int(np.argmax(counts >= counts.max() / 2))
    start = float(heights[lowest_pile + counts[lowest_pile] // 2])
    # For a sensor close to the floor, the first tolerance would take in the walls up to its own height.
    return fit_ground(sample[sample[:, 2] < start * 0.75], start)
