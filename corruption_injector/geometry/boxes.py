"""Oriented 3D boxes."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

from .transform import Floats, Transform

UNIT_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
# Corner numbers, anticlockwise from the lower left as seen from outside: four sides, top and bottom.
FACES = np.array([(4, 6, 7, 5), (2, 0, 1, 3), (6, 2, 3, 7), (0, 4, 5, 1), (1, 5, 7, 3), (0, 2, 6, 4)])
SIDES = FACES[:4]
NO_TURN = (0.0, 0.0, 0.0, 1.0)


def _rotation_terms() -> Floats:
    """A rotation is quadratic in its quaternion. SciPy gives the terms once, as each call of it is slow."""
    sums = (np.eye(4)[:, None] + np.eye(4)).reshape(16, 4)
    forms = Rotation.from_quat(sums).as_matrix().reshape(4, 4, 9) * (sums**2).sum(axis=1).reshape(4, 4, 1)
    squares = np.einsum("iik->ik", forms) / 4
    return np.asarray((forms - squares[:, None] - squares).reshape(16, 9).round() / 2)


_ROTATION_TERMS = _rotation_terms()


def faces_towards(viewpoint: Floats, polygons: Floats) -> NDArray[np.bool_]:
    """Which of the polygons, (..., corners, 3) and anticlockwise from outside, show their outside."""
    return np.linalg.det(polygons[..., :3, :] - viewpoint) < 0


@dataclass(frozen=True, eq=False)
class Boxes:
    """An array of oriented 3D boxes."""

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

    @classmethod
    def turned(cls, centers: Floats, sizes: Floats, quaternions: Floats) -> Boxes:
        """A detector that gives no heading often leaves the quaternion at zero, which is taken for no turn."""
        turns = np.where((quaternions**2).sum(axis=1, keepdims=True) > 0, quaternions, NO_TURN)
        products = (turns[:, :, None] * turns[:, None]).reshape(-1, 16)
        rotations = products @ _ROTATION_TERMS / products[:, ::5].sum(axis=1, keepdims=True)
        return cls(centers, sizes, rotations.reshape(-1, 3, 3))

    def __len__(self) -> int:
        return len(self.centers)

    def __getitem__(self, chosen: Any) -> Boxes:
        return Boxes(self.centers[chosen], self.sizes[chosen], self.rotations[chosen])

    @property
    def yaws(self) -> Floats:
        return np.arctan2(self.rotations[:, 1, 0], self.rotations[:, 0, 0])

    @property
    def quaternions(self) -> Floats:
        """Shape (K, 4), as x, y, z, w."""
        return Rotation.from_matrix(self.rotations).as_quat() if len(self) else np.zeros((0, 4))

    def rows(self) -> Floats:
        """The inverse of `upright`. Any tilt is lost."""
        return np.column_stack([self.centers, self.sizes, self.yaws])

    def transformed(self, transform: Transform) -> Boxes:
        return Boxes(transform.apply(self.centers), self.sizes, transform.rotation @ self.rotations)

    def corners(self) -> Floats:
        """Shape (K, 8, 3)."""
        return (UNIT_CORNERS * self.sizes[:, None]) @ self.rotations.transpose(0, 2, 1) + self.centers[:, None]

    def members(self, points: Floats) -> list[NDArray[np.intp]]:
        """The indices of the points inside each box. Where boxes overlap, a point is in each."""
        x, y = (np.ascontiguousarray(points[:, axis]) for axis in range(2))
        members = []
        for center, size, rotation in zip(self.centers, self.sizes, self.rotations, strict=True):
            # As Python floats, so that single-precision points are not widened.
            (x0, y0, _), (x1, y1, _) = (center + np.outer((-1, 1), np.abs(rotation) @ size / 2 + 1e-3)).tolist()
            near = np.flatnonzero((x >= x0) & (x <= x1) & (y >= y0) & (y <= y1))
            along, across, up = np.abs(rotation.T @ (points.take(near, axis=0) - center).T) <= size[:, None] / 2
            members.append(near[along & across & up])
        return members

    def count_inside(self, points: Floats) -> NDArray[np.intp]:
        return np.array([len(inside) for inside in self.members(points)], dtype=np.intp)
