"""A cloud's returns as plain arrays, and the way back into the cloud's own layout."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..geometry.transform import Floats
from .cloud import Cloud
from .content import UnsupportedContentError

INTENSITY_NAMES = ("intensity", "i", "reflectance", "reflectivity")
RANGE_NAMES = ("range", "distance")


@dataclass(frozen=True, eq=False)
class Points:
    """Real returns only. Never changed in place: a fault returns new arrays for what it alters."""

    xyz: Floats  # (N, 3), metres
    intensity: Floats | None  # (N,), in the sensor's own units
    source: NDArray[np.intp]  # (N,), each point's index in the cloud that it came from

    @classmethod
    def returns_among(cls, xyz: Floats, intensity: Floats | None) -> Points:
        """Leaves out "no return" entries: those with a NaN or an infinity, and those at the origin."""
        points = cls(xyz, intensity, np.arange(len(xyz)))
        x, y, z = xyz.T
        is_return = np.isfinite(x) & np.isfinite(y) & np.isfinite(z) & ((x != 0) | (y != 0) | (z != 0))
        return points if is_return.all() else points.select(is_return)

    def __len__(self) -> int:
        return len(self.xyz)

    @property
    def ranges(self) -> Floats:
        return _norms(self.xyz)

    def select(self, keep: NDArray[np.bool_]) -> Points:
        chosen = np.flatnonzero(keep)
        intensity = None if self.intensity is None else self.intensity[chosen]
        return Points(self.xyz.take(chosen, axis=0), intensity, self.source[chosen])

    def missing_from(self, remaining: Points, cloud_size: int) -> NDArray[np.bool_]:
        """A mask over the source cloud, of the points that are here but not in `remaining`."""
        missing = np.zeros(cloud_size, dtype=bool)
        missing[self.source] = True
        missing[remaining.source] = False
        return missing


def read_points(cloud: Cloud) -> Points:
    columns = _coordinates(cloud)
    xyz = np.stack(columns, axis=-1).astype(np.result_type(*columns), copy=False).reshape(-1, 3)
    column = cloud.column(*INTENSITY_NAMES)
    intensity = None if column is None else column.astype(np.result_type(column.dtype, np.float32)).ravel()
    return Points.returns_among(xyz, intensity)


def write_points(cloud: Cloud, before: Points, after: Points) -> Cloud:
    """`cloud` with the changes from `before` (its own returns) to `after`. All other bytes are kept."""
    result = cloud.copy()
    where = slice(None) if len(after) == cloud.height * cloud.width else after.source
    if after.xyz is not before.xyz:
        _follow_moved_points(result, before, after)
        for axis, column in enumerate(_coordinates(result)):
            _store(column, where, after.xyz[:, axis])
    intensity = result.column(*INTENSITY_NAMES)
    if intensity is not None and after.intensity is not None and after.intensity is not before.intensity:
        _store(intensity, where, after.intensity)
    if len(after) < len(before):
        lost = before.missing_from(after, cloud.height * cloud.width)
        result = _blank(result, lost, len(before)) if cloud.is_organised else result.select(~lost)
    return replace(result, is_dense=_all_finite(result))


def infer_intensity_max(intensity: Floats) -> float | None:
    """The likely full scale: 1, 255, or the next power of two. None while every value is zero."""
    peak = float(np.max(intensity, initial=0, where=np.isfinite(intensity)))
    if peak == 0:
        return None
    return 1.0 if peak <= 1 else 255.0 if peak <= 255 else float(2 ** np.ceil(np.log2(peak)))


def _coordinates(cloud: Cloud) -> list[NDArray[Any]]:
    columns = [column for axis in "xyz" if (column := cloud.column(axis)) is not None]
    if len(columns) < 3 or any(column.dtype.kind != "f" for column in columns):
        names = ", ".join(field.name for field in cloud.fields) or "none"
        raise UnsupportedContentError(f"the cloud needs floating-point fields x, y and z; it has {names}")
    return columns


def _all_finite(cloud: Cloud) -> bool:
    return all(np.isfinite(column).all() for column in _coordinates(cloud))


def _norms(vectors: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def _store(column: NDArray[Any], where: slice | NDArray[Any], values: Floats) -> None:
    if column.dtype.kind in "iu":
        limits = np.iinfo(column.dtype)
        values = np.clip(np.rint(values, dtype=np.float64), limits.min, limits.max)
    if isinstance(where, slice):
        column[:] = values.reshape(column.shape)
    elif len(column) == 1:
        column[0, where] = values
    else:
        column[np.divmod(where, column.shape[1])] = values


def _follow_moved_points(cloud: Cloud, before: Points, after: Points) -> None:
    """Update range and angle fields by the change alone, so each keeps its driver's unit and origin."""
    distance, azimuth, elevation = (
        cloud.column(*RANGE_NAMES),
        cloud.column("azimuth"),
        cloud.column("elevation"),
    )
    if distance is None and azimuth is None and elevation is None:
        return
    old = before.xyz[np.searchsorted(before.source, after.source)]
    moved = (old != after.xyz).any(axis=1)
    old, new, where = old[moved].astype(np.float64), after.xyz[moved].astype(np.float64), after.source[moved]
    if distance is not None:
        _store(distance, where, distance.ravel()[where] * _norms(new) / _norms(old))
    if elevation is not None and elevation.dtype.kind == "f":
        rise = np.arctan2(new[:, 2], _norms(new[:, :2])) - np.arctan2(old[:, 2], _norms(old[:, :2]))
        _store(elevation, where, elevation.ravel()[where] + rise)
    if azimuth is not None and azimuth.dtype.kind == "f":
        turn = np.angle((new[:, 0] + 1j * new[:, 1]) * (old[:, 0] - 1j * old[:, 1]))
        stored = azimuth.ravel()
        _store(azimuth, where, stored[where] + _turning_sense(stored[before.source], before.xyz) * turn)


def _turning_sense(azimuth: Floats, xyz: Floats) -> int:
    """1 if the driver counts azimuth anticlockwise, -1 if clockwise."""
    every = len(xyz) // 500 + 1
    stored, true = azimuth[::every], np.arctan2(xyz[::every, 1], xyz[::every, 0])
    return max((1, -1), key=lambda sense: abs(np.exp(1j * (stored - sense * true)).sum()))


def _blank(cloud: Cloud, lost: NDArray[np.bool_], return_count: int) -> Cloud:
    """Mark points as "no return" the way this cloud already does: with zeros, or else with NaN."""
    uses_zeros = return_count < len(lost) and _all_finite(cloud)
    grid = lost.reshape(cloud.height, cloud.width)
    for column in _coordinates(cloud):
        column[grid] = 0 if uses_zeros else np.nan
    for name in (*RANGE_NAMES, *INTENSITY_NAMES):
        if (measurement := cloud.column(name)) is not None:
            measurement[grid] = 0
    return cloud
