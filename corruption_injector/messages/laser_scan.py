"""sensor_msgs/LaserScan, as points in a plane."""

from dataclasses import replace

import numpy as np

from ..geometry.transform import Floats
from . import cdr, types
from .conventions import LARGEST_CODE, PLAIN, Conventions
from .points import Indices, PlanarPoints, Points

# Some drivers write a constant just under range_max for an empty beam. Real returns there never repeat exactly.
NEAR_LIMIT, LEAST_REPEATS = 0.98, 3


class LaserScan:
    """One decoded scan: its returns, its beams, and the way back to bytes."""

    def __init__(self, data: bytes, conventions: Conventions = PLAIN) -> None:
        self._wire = wire = cdr.deserialize(data, types.LASER_SCAN)
        angles = wire.angle_min + wire.angle_increment * np.arange(len(wire.ranges))
        self.directions = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(len(angles))])
        self._no_return = conventions.no_return
        self._reach = min(self._own_reach(), conventions.empty_range)
        ranges = np.where((wire.ranges >= wire.range_min) & (wire.ranges < self._reach), wire.ranges, np.nan)
        intensity = wire.intensities if len(wire.intensities) == len(ranges) else None
        with np.errstate(invalid="ignore"):
            returns = PlanarPoints.returns_among(self.directions * ranges[:, None], intensity)
        self.points = replace(returns, beams=self)

    @property
    def shown_no_return(self) -> float | None:
        """What this scan's empty beams read. None if it has none.

        Beside a value past the sensor's reach, a NaN or a zero means a failed reading, not an empty beam.
        """
        ranges = self._wire.ranges
        if len(beyond := ranges[ranges >= self._reach]):
            values, counts = np.unique(beyond, return_counts=True)
            is_constant = 2 * counts.max() > len(beyond) and (counts.max() > 1 or values[0] == self._reach)
            return float(values[counts.argmax()]) if is_constant else np.inf
        zeros, nans = np.count_nonzero(ranges == 0), np.count_nonzero(np.isnan(ranges))
        is_code = (ranges > 0) & (ranges < min(self._wire.range_min, LARGEST_CODE))
        codes, counts = np.unique(ranges[is_code], return_counts=True)
        if counts.max(initial=0) >= max(LEAST_REPEATS, zeros + 1, nans + 1):
            return float(codes[counts.argmax()])
        return 0.0 if zeros > nans else np.nan if nans else None

    @property
    def rings(self) -> Indices:
        return np.zeros(len(self.directions), np.intp)

    @property
    def ring_ranks(self) -> Indices:
        return np.zeros(1, np.intp)

    def empty_rays(self, corners: Floats) -> tuple[Floats, Indices]:
        """A beam that reads "too close" is blocked, not empty."""
        is_empty = ~(self._wire.ranges < 0)
        is_empty[self.points.source] = False
        return self.directions[is_empty].astype(np.float32), np.flatnonzero(is_empty)

    def encode(self, after: Points) -> bytes:
        """A lost or too distant return reads as the driver's empty beams do, or else +inf as in REP 117."""
        original = self._wire.ranges
        blank = np.inf if self._no_return is None else self._no_return
        along = np.einsum("ij,ij->i", after.xyz, self.directions[after.source])
        along = np.where(along < self._wire.range_min, -np.inf, np.where(along >= self._reach, blank, along))
        with np.errstate(invalid="ignore"):
            unmoved = (self.directions * original[:, None]).astype(np.float32)[after.source]
        ranges, intensities = original.astype(np.float32), self._wire.intensities.astype(np.float32)
        ranges[self.points.source] = blank
        ranges[after.source] = np.where((after.xyz == unmoved).all(axis=1), original[after.source], along)
        if after.intensity is not None:
            intensities[self.points.source] = 0
            intensities[after.source] = after.intensity
        return cdr.serialize(replace(self._wire, ranges=ranges, intensities=intensities))

    def _own_reach(self) -> float:
        ranges, limit = self._wire.ranges, self._wire.range_max
        if not limit > 0:  # many drivers leave the limits at zero
            return np.inf
        if self._no_return == np.inf:  # the driver follows REP 117, where range_max itself is a return
            return float(np.nextafter(np.float32(limit), np.float32(np.inf)))
        farthest = ranges.max(initial=0, where=ranges <= limit)
        is_constant = farthest > NEAR_LIMIT * limit and np.count_nonzero(ranges == farthest) >= LEAST_REPEATS
        return float(farthest if is_constant else limit)
