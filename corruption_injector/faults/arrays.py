"""Faults on plain NumPy arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..messages.image import Picture
from ..messages.points import Points
from .context import Context, IntensityScale, draw_key
from .params import DEFAULT_SEVERITY, MAX_SEVERITY
from .registry import KIND_NAMES, all_faults, find_fault


def corrupt(
    data: NDArray[Any],
    fault: str,
    severity: float = DEFAULT_SEVERITY,
    seed: int = 0,
    *,
    params: Mapping[str, Any] | None = None,
    intensity_max: float = 1.0,
) -> NDArray[Any]:
    """Return a corrupted copy of a scan or an image. The same arguments give the same result.

    A scan is a float array (N, 4) of x, y, z and intensity, where intensity runs up to `intensity_max`.
    Further columns are carried along. An image is uint8 (H, W, 3) RGB, or (H, W) grey.
    Severity runs from 0 (no effect) to 5, and `params` override what it implies.
    """
    data = np.asarray(data)
    entry, kind = find_fault(fault), _kind_of(data)
    if kind not in entry.handlers:
        fitting = ", ".join(other.name for other in all_faults() if kind in other.handlers)
        raise InputError(f"'{entry.name}' does not apply to one {KIND_NAMES[kind]}. These do: {fitting}.")
    if not 0 <= severity <= MAX_SEVERITY:
        raise InputError(f"severity is {severity}, but should be from 0 to {MAX_SEVERITY}.")
    if not 0 < intensity_max < np.inf:
        raise InputError(f"intensity_max is {intensity_max}, but should be a positive number.")
    resolved = entry.params.at(severity, entry.params.checked(params or {}))
    if severity == 0 or not resolved.has_effect or not data.size:
        return data.copy()

    key = draw_key(int(seed), entry.name)
    context = Context(key, draw_key(key, "episode"), IntensityScale(float(intensity_max)))
    if kind is Picture:
        return entry.handlers[kind](Picture(np.atleast_3d(data)), resolved, context).pixels.reshape(data.shape)
    before = Points.returns_among(data[:, :3], data[:, 3] if data.shape[1] > 3 else None)
    return _with_changes(data, before, entry.handlers[kind](before, resolved, context))


def _kind_of(data: NDArray[Any]) -> type:
    if data.dtype in (np.float32, np.float64) and data.ndim == 2 and data.shape[1] >= 3:
        return Points
    if data.dtype in (np.uint8, np.uint16) and data.ndim >= 2 and data.shape[2:] in ((), (1,), (3,)):
        return Picture
    raise InputError(
        f"Expected a float32 (N, 4) scan or a uint8 (H, W, 3) image, but got {data.dtype} {data.shape}."
    )


def _with_changes(scan: NDArray[Any], before: Points, after: Points) -> NDArray[Any]:
    result = scan.copy()
    result[after.source, :3] = after.xyz
    if after.intensity is not None:
        result[after.source, 3] = after.intensity
    return result[~before.missing_from(after, len(scan))]
