"""Scans stored as bare floats. Such a file does not state its columns, so its numbers must show them."""

from pathlib import Path

import numpy as np

from ..errors import InputError
from ..geometry.transform import Floats

_WIDTHS = (3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 15)
_BLOCK, _BLOCKS = 2520, 4  # a block is a whole number of points of any of those widths
_LEAST_FLOATS = 120
_FURTHEST = 1e7  # metres


def read_scan(path: Path, columns: int) -> Floats:
    """Returns a row for each point, and refuses a file that holds points of another form."""
    size, floats = path.stat().st_size, np.fromfile(path, "<f4")
    if len(floats) >= _LEAST_FLOATS and not size % 4 and (form := _other_form(floats, columns)):
        raise InputError(
            f"{path}: it seems to hold {form}, and this layout has {columns} 32-bit floats a point. "
            "Save the scans so, with x, y, z and intensity first."
        )
    if not size or size % (4 * columns):
        raise InputError(
            f"{path}: {size} bytes is not a whole scan of {4 * columns}-byte points. Download it again."
        )
    return floats.reshape(-1, columns)


def _other_form(floats: Floats, columns: int) -> str | None:
    sample = floats
    if blocks := len(floats) // _BLOCK:
        sample = floats[: blocks * _BLOCK].reshape(blocks, _BLOCK)[:: -(-blocks // _BLOCKS)].ravel()
    sample = np.where(np.isfinite(sample), sample, 0).astype(np.float64)
    # The low half of a double reads as a float of any size.
    if np.mean(np.abs(sample[::2]) > _FURTHEST**2) > 0.1 and np.abs(sample[1::2]).max() < _FURTHEST:
        return "64-bit floats"
    squashed = np.arcsinh(4 * sample)
    own = _separation(squashed, columns)
    others = {
        width: _separation(squashed, width)
        for width in _WIDTHS
        if not len(floats) % width and (width % columns or _rows_differ(sample, columns, width))
    }
    best = max(others.values(), default=0.0)
    width = next((width for width, separation in others.items() if separation > 0.9 * best), 0)
    return f"{width} floats a point" if best > own + 0.02 + 4 * width / len(sample) else None


def _separation(values: Floats, width: int) -> float:
    """The share of the values' spread, in sign and in size, that lies between the columns of such rows."""
    rows = values[: len(values) // width * width].reshape(-1, width)
    between = sum(each.mean(axis=0).var() for each in (rows, np.abs(rows)))
    return float(between / max(rows.var() + np.abs(rows).var(), 1e-12))


def _rows_differ(sample: Floats, columns: int, width: int) -> bool:
    """Whether a wide row is more than several points. Lasers that take turns differ in height, not bearing."""
    parts = sample[: len(sample) // width * width].reshape(-1, width // columns, columns)[..., :2]
    planar = [part[part.any(axis=1)] for part in parts.transpose(1, 0, 2)]
    if not all(map(len, planar)):
        return len(planar[0]) > 0
    negative = np.array([(part < 0).mean(axis=0) for part in planar])
    is_one_sided = negative[0].max() > 0.1 and not negative.any(axis=1).all()
    is_unit_sized = np.abs(planar[0]).max() > 5 and min(np.abs(part).max() for part in planar) <= 1  # normals
    return bool(np.ptp(negative, axis=0).max() > 0.3 or is_one_sided or is_unit_sized)
