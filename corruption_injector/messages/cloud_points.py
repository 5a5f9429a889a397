"""From a cloud to its returns, and back into the cloud's own layout."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..geometry.transform import Floats, Transform
from ..kernels import kernel, kernel_input
from .beams import CloudBeams
from .cdr import with_end_edited
from .cloud import FLOAT32, Cloud
from .content import UnsupportedContentError
from .conventions import PLAIN, Conventions
from .points import Indices, Points

INTENSITY_NAMES = ("intensity", "i", "reflectance", "reflectivity")
RANGE_NAMES = ("range", "distance")
CONVENTION_SAMPLES = 500
AT_THE_SENSOR = 0.01

Where = slice | Indices


def read_points(cloud: Cloud, conventions: Conventions = PLAIN) -> Points:
    xyz = np.empty((cloud.height, cloud.width, 3), np.float32)
    intensity, are_all_returns = None, False
    if words := _word_layout(cloud):
        # A wide cloud outgrows the cache, so the intensity is best read in the same pass.
        place, beside = _intensity_word(cloud), np.empty(xyz.size // 3, np.float32)
        stored_words = kernel_input(cloud.data.view(np.float32))
        are_all_returns = _gather(stored_words, *words, place or 0, xyz.reshape(-1), beside)
        intensity = None if place is None else beside
    else:
        for axis, column in enumerate(_coordinates(cloud)):
            xyz[..., axis] = column
    if intensity is None and (stored := cloud.column(*INTENSITY_NAMES)) is not None:
        intensity = stored.astype(np.float32).ravel()
    rows = xyz.reshape(-1, 3)
    points = (
        Points(rows, intensity, np.arange(len(rows)))
        if are_all_returns
        else Points.returns_among(rows, intensity)
    )
    if conventions.pose.translation.any() or conventions.empty_range < np.inf:
        # A filter that moves a cloud to another frame moves its zeros to where the sensor is.
        ranges = points.transformed(conventions.pose.inverse()).ranges
        is_return = (ranges > AT_THE_SENSOR) & (ranges < conventions.empty_range)
        points = points if is_return.all() else points.select(is_return)
    return replace(points, beams=CloudBeams(cloud, points, conventions.pose))


def encode_points(cloud: Cloud, before: Points, after: Points, conventions: Conventions = PLAIN) -> bytes:
    """Serialise what `write_points` gives. A cloud that keeps its entries is changed within the new bytes."""
    if not (cloud.is_organised or _keeps_entries(cloud, before, after)):
        return write_points(cloud, before, after, conventions).encode()

    def edit(end: NDArray[np.uint8]) -> None:
        end[-1] = write_points(cloud, before, after, conventions, replace(cloud, data=end[:-1])).is_dense

    return with_end_edited(cloud.encode, cloud.data.size + 1, edit)


def write_points(
    cloud: Cloud, before: Points, after: Points, conventions: Conventions = PLAIN, copy: Cloud | None = None
) -> Cloud:
    """`cloud` with the changes from `before` (its own returns) to `after`. All other bytes are kept.

    `copy` is one of `cloud` to write into, if no entry comes or goes.
    """
    where: Where = slice(None)
    is_dense = False
    if cloud.is_organised:
        result = copy or cloud.copy()
        where = _blank_lost_points(result, cloud, before, after, conventions)
    elif _keeps_entries(cloud, before, after):
        result = copy or cloud.copy()
    else:
        result, where = _with_entries(cloud, before, after)
    if after.xyz is not before.xyz:
        _follow_moved_points(result, where, after, original=cloud, before=before, pose=conventions.pose)
        if isinstance(where, slice) and (words := _word_layout(result)):
            is_dense = _scatter(after.xyz.reshape(-1), *words, result.data.view(np.float32))
        else:
            for axis, column in enumerate(_coordinates(result)):
                _store(column, where, after.xyz[:, axis])
    intensity = result.column(*INTENSITY_NAMES)
    if intensity is not None and after.intensity is not None and after.intensity is not before.intensity:
        _store(intensity, where, after.intensity)
    if not is_dense:
        is_dense = bool(np.isfinite(after.xyz).all()) if isinstance(where, slice) else _all_finite(result)
    return replace(result, is_dense=is_dense)


def _keeps_entries(cloud: Cloud, before: Points, after: Points) -> bool:
    return after.source is before.source and len(before) == cloud.width * cloud.height


def _with_entries(cloud: Cloud, before: Points, after: Points) -> tuple[Cloud, Where]:
    """A flat cloud with an entry for each point, and where they are. "No return" entries stay."""
    if len(before) == cloud.width * cloud.height:
        return cloud.take(after.source), slice(None)
    is_blank = np.ones(cloud.width, dtype=bool)
    is_blank[before.source] = False
    blanks = np.flatnonzero(is_blank)
    entries = np.sort(np.concatenate([after.source, blanks]), kind="stable")
    return cloud.take(entries), np.flatnonzero(~is_blank[entries])


def _blank_lost_points(
    result: Cloud, cloud: Cloud, before: Points, after: Points, conventions: Conventions
) -> Where:
    """Write "no return" as the cloud does, with zeros or else with NaN. Returns where the rest are."""
    size = cloud.height * cloud.width
    if after.source is before.source:
        return slice(None) if len(after) == size else after.source
    is_lost = np.zeros(size, dtype=bool)
    is_lost[before.source] = True
    is_lost[after.source] = False
    lost = np.flatnonzero(is_lost)
    for column, blank in zip(_coordinates(result), _blank_point(cloud, before, conventions), strict=True):
        _assign(column, lost, blank)
    for name in (*RANGE_NAMES, *INTENSITY_NAMES):
        if (measurement := result.column(name)) is not None:
            _assign(measurement, lost, 0)
    return after.source


def _blank_point(cloud: Cloud, returns: Points, conventions: Conventions) -> list[float]:
    if len(returns) == cloud.height * cloud.width:
        return conventions.pose.translation.tolist() if conventions.no_return == 0 else [np.nan] * 3
    if conventions.empty_range < np.inf or not _all_finite(cloud):
        return [np.nan] * 3
    first_blank = np.count_nonzero(returns.source == np.arange(len(returns)))
    return [column[divmod(int(first_blank), cloud.width)] for column in _coordinates(cloud)]


def _coordinates(cloud: Cloud) -> list[NDArray[Any]]:
    columns = [column for axis in "xyz" if (column := cloud.column(axis)) is not None]
    if len(columns) < 3 or any(column.dtype.kind != "f" for column in columns):
        names = ", ".join(field.name for field in cloud.fields) or "none"
        raise UnsupportedContentError(f"the cloud needs floating-point fields x, y and z; it has {names}")
    return columns


def _word_layout(cloud: Cloud) -> tuple[int, int] | None:
    """The place of x and the point's size in 4-byte words, if x, y and z are plain floats side by side.

    Most drivers' are, and one pass over them costs half as much as three.
    """
    x, y, z = (cloud.field(axis) for axis in "xyz")
    size, step = cloud.height * cloud.width, cloud.point_step
    if not (x and y and z and size) or cloud.is_bigendian or cloud.data.size != size * step:
        return None
    are_floats = x.datatype == y.datatype == z.datatype == FLOAT32
    are_adjacent = (y.offset, z.offset) == (x.offset + 4, x.offset + 8) and z.offset + 4 <= step
    return (x.offset // 4, step // 4) if are_floats and are_adjacent and x.offset % 4 == step % 4 == 0 else None


def _intensity_word(cloud: Cloud) -> int | None:
    field = cloud.field(*INTENSITY_NAMES)
    is_word = field and field.datatype == FLOAT32 and field.offset % 4 == 0 and field.offset < cloud.point_step
    return field.offset // 4 if field and is_word else None


@kernel
def _gather(words: Floats, first: int, step: int, other: int, xyz: Floats, others: Floats) -> bool:
    """Says whether every point is surely a return. The check is free, as the loop waits for memory."""
    are_returns = True
    for point in range(len(others)):
        start = np.uint64(first + point * step)
        x, y, z = words[start], words[start + np.uint64(1)], words[start + np.uint64(2)]
        xyz[3 * point], xyz[3 * point + 1], xyz[3 * point + 2] = x, y, z
        others[point] = words[np.uint64(other + point * step)]
        size = x * x + y * y + z * z
        are_returns &= (size > 0) & (size < np.inf)
    return are_returns


@kernel
def _scatter(xyz: Floats, first: int, step: int, words: Floats) -> bool:
    """Says whether every point is surely finite."""
    are_finite = True
    for point in range(len(xyz) // 3):
        start = np.uint64(first + point * step)
        x, y, z = xyz[3 * point], xyz[3 * point + 1], xyz[3 * point + 2]
        words[start], words[start + np.uint64(1)], words[start + np.uint64(2)] = x, y, z
        are_finite &= abs(x + y + z) < np.inf
    return are_finite


def _all_finite(cloud: Cloud) -> bool:
    return all(np.isfinite(column).all() for column in _coordinates(cloud))


def _store(column: NDArray[Any], where: Where, values: Floats) -> None:
    if column.dtype.kind in "iu":
        limits = np.iinfo(column.dtype)
        values = np.clip(np.rint(values, dtype=np.float64), limits.min, limits.max)
    elif column.itemsize > values.itemsize:
        # Faults work in single precision, which must not round the values that they left alone.
        stored = column.ravel()[where]
        values = np.where(stored.astype(values.dtype) == values, stored, values)
    _assign(column, where, values)


def _assign(column: NDArray[Any], where: Where, values: Any) -> None:
    if len(column) == 1 or column.strides[0] == column.shape[1] * column.strides[1]:
        column.reshape(-1)[where] = values  # a view, as the rows are not padded
    elif isinstance(where, slice):
        column[:] = values.reshape(column.shape)
    else:
        column[np.divmod(where, column.shape[1])] = values


def _follow_moved_points(
    result: Cloud, where: Where, after: Points, *, original: Cloud, before: Points, pose: Transform
) -> None:
    """Update range and angle fields, in the unit and sense that the original cloud shows its driver to use."""
    distance, azimuth, elevation = (
        result.column(*names) for names in (RANGE_NAMES, ("azimuth",), ("elevation",))
    )
    if (distance is None and azimuth is None and elevation is None) or not len(before):
        return
    is_moved = np.zeros(len(after), dtype=bool)
    for axis, column in enumerate(_coordinates(result)):
        is_moved |= column.astype(np.float32).ravel()[where] != after.xyz[:, axis]
    moved = np.flatnonzero(is_moved)
    entries = moved if isinstance(where, slice) else where[moved]
    before, after = before.transformed(pose.inverse()), after.transformed(pose.inverse())
    x, y, z = after.xyz.take(moved, axis=0).T
    sample = slice(None, None, len(before) // CONVENTION_SAMPLES + 1)

    def sampled(*names: str) -> Floats:
        column = original.column(*names)
        assert column is not None
        return column[np.divmod(before.source[sample], original.width)].astype(np.float64)

    if distance is not None:
        units_per_metre = np.median(sampled(*RANGE_NAMES) / np.linalg.norm(before.xyz[sample], axis=1))
        _store(distance, entries, after.ranges[moved] * units_per_metre)
    if elevation is not None and elevation.dtype.kind == "f":
        _store(elevation, entries, np.arctan2(z, np.hypot(x, y)))
    if azimuth is not None and azimuth.dtype.kind == "f":
        stored, true = sampled("azimuth"), np.arctan2(before.xyz[sample, 1], before.xyz[sample, 0])
        fits = {sense: np.exp(1j * (stored - sense * true)).mean() for sense in (1, -1)}
        sense = max(fits, key=lambda sense: abs(fits[sense]))
        least = -np.pi if stored.min() < 0 else 0
        _store(
            azimuth, entries, (sense * np.arctan2(y, x) + np.angle(fits[sense]) - least) % (2 * np.pi) + least
        )
