"""The things in the street. Each stands on the origin and faces along x."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ..render.solids import Material, Shape, Solids, Vector, solid

PAINTS = (
    (0.86, 0.86, 0.85), (0.6, 0.62, 0.65), (0.13, 0.14, 0.16), (0.66, 0.1, 0.1),
    (0.12, 0.25, 0.55), (0.33, 0.35, 0.38), (0.16, 0.36, 0.3), (0.85, 0.64, 0.16),
)  # fmt: skip
WALLS = ((0.86, 0.8, 0.68), (0.68, 0.4, 0.31), (0.78, 0.78, 0.76), (0.85, 0.7, 0.46), (0.6, 0.68, 0.72))
SKINS = ((0.9, 0.72, 0.6), (0.72, 0.52, 0.38), (0.42, 0.29, 0.21))
METAL, RUBBER, BARK = (0.36, 0.38, 0.4), (0.06, 0.06, 0.06), (0.33, 0.25, 0.18)

# Ranges of length and height, then the cabin's length, offset, roof length and roof shift, as shares.
CAR_STYLES = (
    ((4.3, 4.8), (1.4, 1.5), 0.62, -0.04, 0.5, -0.06),  # saloon
    ((3.6, 4.2), (1.42, 1.55), 0.72, -0.125, 0.58, -0.16),  # hatchback
    ((4.2, 4.7), (1.58, 1.75), 0.72, -0.125, 0.7, -0.17),  # SUV
)


Maker = Callable[[Generator], Solids]


class Prop(NamedTuple):
    """The solids of one thing in the street, and the size of its box."""

    solids: Solids
    size: Vector  # of the box round it


def car(rng: Generator) -> Prop:
    lengths, heights, cabin_length, cabin_offset, roof_length, roof_shift = CAR_STYLES[rng.integers(3)]
    length, width, height = rng.uniform(*lengths), rng.uniform(1.68, 1.86), rng.uniform(*heights)
    paint, waist, clearance = _pick(rng, PAINTS), 0.62 * height, 0.22
    shine = 0.05 + 0.3 * float(np.mean(paint))
    body_size, cabin_size = (
        (length, width, waist - clearance),
        (cabin_length * length, 0.94 * width, height - waist),
    )
    parts = [
        solid(Shape.BLOCK, (0, 0, clearance), body_size, paint, material=Material.BODYWORK,
              reflectance=shine, taper=(0.96, 0.94, -0.015), shadow=0.65),
        solid(Shape.BLOCK, (cabin_offset * length, 0, waist), cabin_size, paint, material=Material.CABIN,
              reflectance=shine, taper=(roof_length, 0.8, roof_shift)),
    ]  # fmt: skip
    for x in (-0.3 * length, 0.31 * length):
        for y in (-width / 2 + 0.1, width / 2 - 0.1):
            parts.append(solid(Shape.WHEEL, (x, y, 0), (0.66, 0.23, 0.66), RUBBER, material=Material.TYRE))
    return Prop(np.concatenate(parts), (length, width + 0.04, height))


def pedestrian(rng: Generator) -> Prop:
    height, coat, trousers = (
        rng.uniform(1.55, 1.9),
        _pick(rng, PAINTS),
        rng.uniform(0.08, 0.3) * np.array([1, 1.1, 1.5]),
    )
    hips, shoulders = 0.48 * height, 0.85 * height
    parts = [
        solid(Shape.COLUMN, (0, 0, hips), (0.26, 0.4, shoulders - hips), coat, shadow=0.3),
        solid(Shape.BALL, (0, 0, shoulders), (0.2, 0.18, height - shoulders), _pick(rng, SKINS)),
    ]
    for side in (-1, 1):
        parts.append(solid(Shape.COLUMN, (0.09 * side, 0.1 * side, 0), (0.16, 0.16, hips), trousers.tolist()))
        parts.append(solid(Shape.COLUMN, (-0.06 * side, 0.245 * side, hips), (0.1, 0.1, 0.34 * height), coat))
    return Prop(np.concatenate(parts), (0.55, 0.62, height))


def building(rng: Generator, length: float, depth: float) -> Solids:
    height = 3.1 * int(rng.integers(2, 6)) + 0.4
    wall = (np.array(_pick(rng, WALLS)) * rng.uniform(0.88, 1.05)).tolist()
    walls = solid(
        Shape.BLOCK, (0, 0, 0), (length, depth, height), wall, material=Material.FACADE, reflectance=0.4
    )
    roof_size = (length + 0.3, depth + 0.6, rng.uniform(1.5, 3))
    return np.concatenate(
        [walls, solid(Shape.BLOCK, (0, 0, height), roof_size, (0.4, 0.24, 0.2), taper=(1, 0.02, 0))]
    )


def tree(rng: Generator) -> Solids:
    trunk_height, girth = rng.uniform(2.6, 3.4), rng.uniform(0.25, 0.4)
    parts = [solid(Shape.COLUMN, (0, 0, 0), (girth, girth, trunk_height + 1), BARK)]
    for _ in range(5):
        base = (*rng.uniform(-0.9, 0.9, 2), trunk_height + rng.uniform(0, 1.6))
        parts.append(_leaves(rng, Shape.BALL, base, rng.uniform(1.9, 2.8, 3).tolist(), shadow=0.1))
    return np.concatenate(parts)


def hedge(rng: Generator) -> Solids:
    return _leaves(rng, Shape.BLOCK, (0, 0, 0), (rng.uniform(2.5, 7), 0.9, rng.uniform(0.8, 1.7)), shadow=0.2)


def bush(rng: Generator) -> Solids:
    return _leaves(
        rng, Shape.BALL, (0, 0, -0.25), (rng.uniform(1, 2.2), 1.2, rng.uniform(1.1, 1.9)), shadow=0.3
    )


def street_lamp(rng: Generator) -> Solids:
    post = solid(Shape.COLUMN, (0, 0, 0), (0.14, 0.14, 6), METAL)
    return np.concatenate([post, solid(Shape.BLOCK, (0, 0.7, 6), (0.22, 1.6, 0.12), METAL)])


def road_sign(rng: Generator) -> Solids:
    face = _pick(rng, ((0.1, 0.3, 0.85), (0.95, 0.75, 0.1), (0.85, 0.12, 0.1)))
    plate = solid(Shape.BLOCK, (0, 0, 2.1), (0.1, 0.6, 0.6), face, reflectance=0.95)
    return np.concatenate([solid(Shape.COLUMN, (0, 0, 0), (0.07, 0.07, 2.1), METAL), plate])


def litter_bin(rng: Generator) -> Solids:
    return solid(Shape.COLUMN, (0, 0, 0), (0.55, 0.55, rng.uniform(0.8, 1.1)), (0.16, 0.3, 0.22), shadow=0.3)


def cabinet(rng: Generator) -> Solids:
    return solid(Shape.BLOCK, (0, 0, 0), (rng.uniform(0.8, 1.5), 0.45, 1.3), (0.66, 0.67, 0.64), shadow=0.3)


def _leaves(rng: Generator, shape: Shape, base: Vector, size: Vector, shadow: float) -> Solids:
    green = (rng.uniform(0.2, 0.32), rng.uniform(0.38, 0.48), 0.17)
    return solid(shape, base, size, green, material=Material.FOLIAGE, reflectance=0.38, shadow=shadow)


def _pick(rng: Generator, colours: tuple[Vector, ...]) -> Vector:
    return colours[rng.integers(len(colours))]
