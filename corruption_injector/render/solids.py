"""The shapes that scenes are made of, as rows of one array."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

Solids = NDArray[np.void]
Vector = Sequence[float]


class Shape(IntEnum):
    """The geometric form of a rendered solid."""

    BLOCK = 0  # a box whose top may be smaller than its base
    COLUMN = 1  # an upright cylinder
    WHEEL = 2  # a cylinder about its own y
    BALL = 3


class Material(IntEnum):
    """The surface of a rendered solid."""

    PLAIN = 0
    ROAD = 1
    PAVING = 2
    FACADE = 3
    FOLIAGE = 4
    BODYWORK = 5
    CABIN = 6
    TYRE = 7


SOLID = np.dtype(
    [
        ("centre", "f8", 3),
        ("half", "f8", 3),
        ("yaw", "f8"),
        ("taper", "f8", 3),  # a block's top: its length, its width and its shift along x, as shares of the base
        ("colour", "f8", 3),
        ("reflectance", "f8"),
        ("shape", "i8"),
        ("material", "i8"),
        ("shadow", "f8"),  # how dark it makes the ground under it
    ]
)


def solid(
    shape: Shape,
    base: Vector,
    size: Vector,
    colour: Vector,
    *,
    material: Material = Material.PLAIN,
    reflectance: float = 0.3,
    taper: Vector = (1, 1, 0),
    shadow: float = 0,
) -> Solids:
    """One solid whose underside is centred on `base`."""
    centre = (base[0], base[1], base[2] + size[2] / 2)
    row = (centre, np.divide(size, 2), 0, taper, colour, reflectance, shape, material, shadow)
    return np.array([row], dtype=SOLID)


def placed(solids: Solids, position: Vector, yaw: float) -> Solids:
    """A copy, turned about the origin and then moved."""
    cos, sin = np.cos(yaw), np.sin(yaw)
    result = solids.copy()
    result["centre"] = solids["centre"] @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) + position
    result["yaw"] += yaw
    return result
