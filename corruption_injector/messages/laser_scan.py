"""sensor_msgs/LaserScan, as points in a plane."""

from dataclasses import replace

import numpy as np

from ..geometry.transform import Floats
from . import cdr, types
from .points import Indices, PlanarPoints, Points


class LaserScan:
    def __init__(self, data: bytes) -> None:
        self._wire = wire = cdr.deserialize(data, types.LASER_SCAN)
        angles = wire.angle_min + wire.angle_increment * np.arange(len(wire.ranges))
        self._directions = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(len(angles))])
        # Many drivers leave the limits at zero.
        self._limits = wire.range_min, wire.range_max if wire.range_max > 0 else np.inf
        ranges = np.where(
            (wire.ranges >= self._limits[0]) & (wire.ranges <= self._limits[1]), wire.ranges, np.nan
        )
        intensity = wire.intensities if len(wire.intensities) == len(ranges) else None
        with np.errstate(invalid="ignore"):
            returns = PlanarPoints.returns_among(self._directions * ranges[:, None], intensity)
        self.points = replace(returns, beams=self)

    @property
    def rings(self) -> Indices:
        return np.zeros(len(self._directions), np.intp)

    def empty_rays(self, bearing: float, half_angle: float) -> tuple[Floats, Indices]:
        """A beam that reads "too close" is blocked, not empty."""
        is_empty = ~(self._wire.ranges < 0)
        is_empty[self.points.source] = False
        return self._directions[is_empty].astype(np.float32), np.flatnonzero(is_empty)

    def encode(self, after: Points) -> bytes:
        """As in REP 117, a lost or too distant return is +inf, and one that is too close is -inf."""
        original = self._wire.ranges
        along = np.einsum("ij,ij->i", after.xyz, self._directions[after.source])
        along = np.where(along < self._limits[0], -np.inf, np.where(along > self._limits[1], np.inf, along))
        with np.errstate(invalid="ignore"):
            unmoved = (self._directions * original[:, None]).astype(np.float32)[after.source]
        ranges, intensities = original.astype(np.float32), self._wire.intensities.astype(np.float32)
        ranges[self.points.source] = np.inf
        ranges[after.source] = np.where((after.xyz == unmoved).all(axis=1), original[after.source], along)
        if after.intensity is not None:
            intensities[self.points.source] = 0
            intensities[after.source] = after.intensity
        return cdr.serialize(replace(self._wire, ranges=ranges, intensities=intensities))
