"""Oriented 3D boxes."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .transform import Floats, Transform

UNIT_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))


@dataclass(frozen=True, eq=False)
class Boxes:
    centers: Floats  # (K, 3)
    sizes: Floats  # (K, 3): length, width, height
    rotations: Floats  # (K, 3, 3)

    @classmethod
    def upright(cls, rows: ArrayLike) -> Boxes:
        """From rows of centre x, y, z, length, width, height and yaw."""
        table = np.asarray(rows, dtype=np.float64).reshape(-1, 7)
        cos, sin = np.cos(table[:, 6]), np.sin(table[:, 6])
        zero, one = np.zeros(len(table)), np.ones(len(table))
        rotations = np.stack([cos, -sin, zero, sin, cos, zero, zero, zero, one], axis=1).reshape(-1, 3, 3)
        return cls(table[:, :3], table[:, 3:6], rotations)

    def __len__(self) -> int:
        return len(self.centers)

    @property
    def yaws(self) -> Floats:
        return np.arctan2(self.rotations[:, 1, 0], self.rotations[:, 0, 0])

    def transformed(self, transform: Transform) -> Boxes:
        return Boxes(transform.apply(self.centers), self.sizes, transform.rotation @ self.rotations)

    def corners(self) -> Floats:
        """Shape (K, 8, 3)."""
        return (UNIT_CORNERS * self.sizes[:, None]) @ self.rotations.transpose(0, 2, 1) + self.centers[:, None]

    def count_inside(self, points: Floats) -> NDArray[np.intp]:
        counts = np.zeros(len(self), dtype=np.intp)
        for index, (center, size, rotation) in enumerate(
            zip(self.centers, self.sizes, self.rotations, strict=True)
        ):
            near = points[np.abs(points[:, 0] - center[0]) <= np.linalg.norm(size) / 2]
            counts[index] = np.all(np.abs((near - center) @ rotation) <= size / 2, axis=1).sum()
        return counts
