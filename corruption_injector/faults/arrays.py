"""Faults on plain NumPy arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError
from ..geometry.boxes import Boxes
from ..geometry.transform import Floats, Transform
from ..messages.cloud import Cloud
from ..messages.cloud_points import read_points, write_points
from ..messages.objects import Objects
from ..messages.picture import Picture
from ..messages.points import Points
from .context import NO_HEADER, Context, Fate, IntensityScale, draw_key
from .params import DEFAULT_SEVERITY, MAX_SEVERITY
from .registry import KIND_NAMES, find_fault
from .side_inputs import Needs, SideInputs

COLUMNS = ("x", "y", "z", "intensity")
# An array has no time, so faults that grow with it are taken this many seconds in.
ARRAY_AGE = 10.0


def corrupt(
    data: NDArray[Any],
    fault: str,
    severity: float = DEFAULT_SEVERITY,
    seed: int = 0,
    *,
    params: Mapping[str, Any] | None = None,
    intensity_max: float = 1.0,
    boxes: ArrayLike | None = None,
    camera: ArrayLike | None = None,
) -> NDArray[Any]:
    """Return a corrupted copy of a scan or an image. The same arguments give the same result.

    A scan is a float array (N, 4) of x, y, z and intensity, where intensity runs up to `intensity_max`.
    Further columns are carried along. An image is uint8 (H, W, 3) RGB, or (H, W) grey.
    Severity runs from 0 (no effect) to 5, and `params` override what it implies.

    `boxes` is (K, 7): centre x, y, z, length, width, height and yaw, in the scan's frame. `camera` is the
    3x4 projection from that frame to pixels. With one seed, a scan and an image get the same draw.
    """
    data = np.asarray(data)
    entry, kind = find_fault(fault), _kind_of(data)
    if kind not in entry.handlers:
        suits = " or ".join(entry.applies_to).replace("any", "stream of")
        raise InputError(f"'{entry.name}' works on {suits} messages, not on one {KIND_NAMES[kind]}.")
    if not 0 <= severity <= MAX_SEVERITY:
        raise InputError(f"severity is {severity}, but should be from 0 to {MAX_SEVERITY}.")
    if not 0 < intensity_max < np.inf:
        raise InputError(f"intensity_max is {intensity_max}, but should be a positive number.")
    resolved = entry.params.at(severity, entry.params.checked(params or {}))
    if severity == 0 or not resolved.has_effect or not data.size:
        return data.copy()

    key = draw_key(int(seed), entry.name)
    surroundings = _surroundings(entry.name, resolved.needs(kind), boxes, camera)
    context = Context(
        key,
        draw_key(key, "episode"),
        IntensityScale(float(intensity_max)),
        age=ARRAY_AGE,
        surroundings=surroundings,
    )
    if kind is Picture:
        picture = Picture(data)
        result = entry.handlers[kind](picture, resolved, context)
        return _owned(picture.pixels if isinstance(result, Fate) else result.pixels, data).reshape(data.shape)
    cloud = _as_cloud(data)
    before = read_points(cloud)
    after = entry.handlers[kind](before, resolved, context)
    if isinstance(after, Fate):
        return data.copy()
    return write_points(cloud, before, after).data.view(data.dtype).reshape(-1, data.shape[1])


def _kind_of(data: NDArray[Any]) -> type:
    if data.dtype in (np.float32, np.float64) and data.ndim == 2 and data.shape[1] >= 3:
        return Points
    if data.dtype in (np.uint8, np.uint16) and data.ndim >= 2 and data.shape[2:] in ((), (1,), (3,)):
        return Picture
    raise InputError(
        f"Expected a float32 (N, 4) scan or a uint8 (H, W, 3) image, but got {data.dtype} {data.shape}."
    )


def _as_cloud(scan: Floats) -> Cloud:
    names = COLUMNS[: scan.shape[1]]
    layout = np.dtype({"names": names, "formats": [scan.dtype] * len(names), "itemsize": scan[0].nbytes})
    return Cloud.from_records(NO_HEADER, np.ascontiguousarray(scan).reshape(-1).view(layout), is_dense=False)


def _owned(pixels: NDArray[Any], given: NDArray[Any]) -> NDArray[Any]:
    """Writable, and never the caller's own array."""
    base = pixels
    while isinstance(base.base, np.ndarray):
        base = base.base
    if np.may_share_memory(pixels, given) or not base.flags.writeable:
        return pixels.copy()
    result = pixels.view()
    result.flags.writeable = True
    return result


def _surroundings(name: str, needs: Needs, boxes: ArrayLike | None, camera: ArrayLike | None) -> SideInputs:
    objects = projection = None
    if needs.boxes:
        if boxes is None:
            raise InputError(f"'{name}' needs boxes=, an array (K, 7) of centre, size and yaw.")
        rows = _numbers(boxes, "boxes")
        if rows.size and (rows.ndim != 2 or rows.shape[1] != 7 or (rows[:, 3:6] < 0).any()):
            raise InputError(f"boxes has shape {rows.shape}, but should be (K, 7), with no negative size.")
        upright = Boxes.upright(rows)
        objects = Objects.labels(NO_HEADER, upright, [""] * len(upright), list(map(str, range(len(upright)))))
    if needs.camera:
        if camera is None:
            raise InputError(f"'{name}' on an image needs camera=, the 3x4 projection from the scan's frame.")
        projection = _numbers(camera, "camera")
        if projection.shape != (3, 4) or not np.linalg.det(projection[:, :3]):
            raise InputError(f"camera has shape {projection.shape}, but should be a 3x4 projection matrix.")
    return SideInputs(objects, projection, Transform.identity())


def _numbers(values: ArrayLike, name: str) -> Floats:
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} should be an array of numbers.") from error
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds a NaN or an infinity.")
    return array
