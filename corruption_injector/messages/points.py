"""A range sensor's returns as plain arrays."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..geometry.transform import IDENTITY, Floats, Transform
from ..kernels import kernel, kernel_input

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Self = TypeVar("Self", bound="Points")


class Beams(Protocol):
    """How the sensor sampled the world, read from the message as it arrived."""

    @property
    def rings(self) -> Indices:
        """The laser of each entry in the message."""

    @property
    def ring_ranks(self) -> Indices:
        """Each laser's place when they are ordered by elevation, from either end."""

    def empty_rays(self, corners: Floats) -> tuple[Floats, Indices]:
        """The unit directions of beams without a return, and the entry that each would fill or copy.

        Those that pass by the solid with these corners may be left out.
        """


@dataclass(frozen=True, eq=False)
class Points:
    """A range sensor's returns, as faults take them.

    Empty beams are left out. The arrays are read-only: a fault returns new ones for what it alters.
    """

    xyz: Floats  # float32 (N, 3), metres
    intensity: Floats | None  # float32 (N,), in the sensor's own units
    source: Indices  # (N,), ascending: each point's entry in the message that it came from
    beams: Beams | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "xyz", _frozen(self.xyz))
        if self.intensity is not None:
            object.__setattr__(self, "intensity", _frozen(self.intensity))
        if self.xyz.shape != (len(self.source), 3):
            raise ValueError(
                f"xyz has shape {self.xyz.shape} for {len(self.source)} points; use select() to remove"
            )

    @classmethod
    def returns_among(cls: type[Self], xyz: Floats, intensity: Floats | None) -> Self:
        """Leaves out "no return" entries: those with a NaN or an infinity, and those at the origin."""
        points = cls(xyz, intensity, np.arange(len(xyz)))
        is_return = _is_return(points.xyz)
        return points if is_return.all() else points.select(is_return)

    def __len__(self) -> int:
        return len(self.xyz)

    @property
    def ranges(self) -> Floats:
        return _ranges(self.xyz)

    def select(self: Self, keep: Mask) -> Self:
        """The points where `keep` is true."""
        if keep.shape != self.source.shape or keep.dtype != bool:
            raise ValueError(f"select() needs {len(self)} booleans, not {keep.dtype} {keep.shape}")
        kept = np.flatnonzero(keep)
        intensity = None if self.intensity is None else self.intensity.take(kept)
        return replace(self, xyz=_rows(self.xyz, kept), intensity=intensity, source=self.source.take(kept))

    def without(self: Self, indices: Indices) -> Self:
        keep = np.ones(len(self), dtype=bool)
        keep[indices] = False
        return self.select(keep)

    def moved(self: Self, xyz: Floats, indices: Indices | None = None) -> Self:
        """With new coordinates, for all the points or for those at `indices`."""
        if indices is None:
            return replace(self, xyz=xyz)
        changed = self.xyz.copy()
        changed[indices] = xyz
        return replace(self, xyz=changed)

    def transformed(self: Self, transform: Transform) -> Self:
        """The same points in another frame."""
        if transform is IDENTITY:
            return self
        return replace(self, xyz=_transformed(self.xyz, transform.matrix))

    def along_beams(self: Self, gains: Floats) -> Self:
        """With each point's range multiplied by its gain."""
        return replace(self, xyz=_scaled(self.xyz, kernel_input(gains.astype(np.float32, copy=False))))

    def with_invented(self: Self, xyz: Floats, intensity: Floats, source: Indices) -> Self:
        """With returns added for beams that had none."""
        order = np.argsort(source, kind="stable")
        places = np.searchsorted(self.source, source[order], side="right")
        rows = _inserted(self.xyz.ravel(), _frozen(xyz[order]).ravel(), places, 3).reshape(-1, 3)
        echoes = (
            None if self.intensity is None else _inserted(self.intensity, _frozen(intensity[order]), places, 1)
        )
        sources = _inserted(kernel_input(self.source), kernel_input(source[order]), places, 1)
        return replace(self, xyz=rows, intensity=echoes, source=sources)


class PlanarPoints(Points):
    """A LaserScan's returns, at z = 0. They can only move along their beams."""


def _frozen(values: Floats) -> Floats:
    flags = values.flags
    if values.dtype == np.float32 and flags.c_contiguous and flags.aligned and not flags.writeable:
        return values  # the same object, by which writers tell what has not changed
    return kernel_input(values.astype(np.float32, copy=False))


@kernel
def _is_return(xyz: Floats) -> Mask:
    flat, result = xyz.ravel(), np.empty(len(xyz), np.bool_)
    for point in range(len(xyz)):
        size = abs(flat[3 * point]) + abs(flat[3 * point + 1]) + abs(flat[3 * point + 2])
        result[point] = (size > 0) & (size < np.inf)
    return result


@kernel
def _ranges(xyz: Floats) -> Floats:
    flat, result = xyz.ravel(), np.empty(len(xyz), np.float32)
    for point in range(len(xyz)):
        x, y, z = flat[3 * point], flat[3 * point + 1], flat[3 * point + 2]
        result[point] = np.sqrt(x * x + y * y + z * z)
    return result


@kernel
def _scaled(xyz: Floats, gains: Floats) -> Floats:
    flat, result = xyz.ravel(), np.empty(xyz.size, np.float32)
    for point in range(len(xyz)):
        for axis in range(3):
            result[3 * point + axis] = flat[3 * point + axis] * gains[point]
    return result.reshape(xyz.shape)


@kernel
def _transformed(xyz: Floats, matrix: Floats) -> Floats:
    result = np.empty(xyz.shape, np.float32)
    for point in range(len(xyz)):
        x, y, z = xyz[point, 0], xyz[point, 1], xyz[point, 2]
        for axis in range(3):
            linear = matrix[axis, 0] * x + matrix[axis, 1] * y + matrix[axis, 2] * z
            result[point, axis] = linear + matrix[axis, 3]
    return result


@kernel
def _rows(xyz: Floats, indices: Indices) -> Floats:
    result = np.empty((len(indices), 3), np.float32)
    for row in range(len(indices)):
        point = np.uint64(indices[row])
        result[row, 0], result[row, 1], result[row, 2] = xyz[point, 0], xyz[point, 1], xyz[point, 2]
    return result


@kernel
def _inserted(values: NDArray[Any], extra: NDArray[Any], places: Indices, width: int) -> NDArray[Any]:
    """As `np.insert` on rows of `width`, for ascending places, in one pass."""
    result, start = np.empty(len(values) + len(extra), values.dtype), 0
    for row in range(len(places) + 1):
        stop = places[row] * width if row < len(places) else len(values)
        source, target = values[start:stop], result[start + row * width :]
        for index in range(len(source)):
            target[index] = source[index]
        for index in range(width if row < len(places) else 0):
            target[len(source) + index] = extra[row * width + index]
        start = stop
    return result
