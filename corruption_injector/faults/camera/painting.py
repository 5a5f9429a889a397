"""Pixel arithmetic that several camera faults share. It works on 8 and 16 bits, colour and grey."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ...geometry.boxes import FACES
from ...geometry.lens import Lens
from ...geometry.pinhole import outline
from ...geometry.transform import Floats
from ...kernels import kernel, kernel_input
from ...messages.picture import Picture, Pixels

MID_GREY = 128 / 255
SUBPIXEL_BITS = 4
LARGE_PATCH = 200 * 200


class Patch(NamedTuple):
    """Part of an image: a rectangle, and a mask of its size."""

    rows: slice
    columns: slice
    mask: NDArray[np.uint8]

    def of(self, pixels: Pixels) -> Pixels:
        return pixels[self.rows, self.columns]

    def narrowed_to(self, corners: Floats) -> "Patch":
        """The same rectangle, masked to the convex hull of some pixels."""
        mask, offsets = np.zeros_like(self.mask), corners - (self.columns.start, self.rows.start)
        hull = cv2.convexHull(np.rint(offsets * (1 << SUBPIXEL_BITS)).astype(np.int32))
        cv2.fillConvexPoly(mask, hull, (255,), shift=SUBPIXEL_BITS)
        return self._replace(mask=mask)

    def paste(self, source: Pixels, canvas: Pixels) -> None:
        cv2.copyTo(np.atleast_3d(source), self.mask, self.of(canvas))


def patch_inside(corners: Floats, size: tuple[int, int]) -> Patch | None:
    """The convex hull of some pixels, or None if it misses the image."""
    if len(corners) < 3:
        return None
    left, top = np.maximum(np.floor(corners.min(axis=0)), 0).astype(int)
    right, bottom = np.minimum(np.ceil(corners.max(axis=0)) + 1, size).astype(int)
    if left >= right or top >= bottom:
        return None
    return Patch(
        slice(top, bottom), slice(left, right), np.empty((bottom - top, right - left), np.uint8)
    ).narrowed_to(corners)


def face_patch(lens: Lens, face: Floats) -> Patch | None:
    """What a flat convex polygon covers, even if part of it is behind the camera."""
    if lens.distortion is None:
        return patch_inside(outline(lens.matrix, face, lens.size), lens.size)
    return _seen_through(lens, face[None])


def silhouette(lens: Lens, corners: Floats) -> Patch | None:
    """What a box with these eight corners covers, even if part of it is behind the camera."""
    if lens.distortion is not None:
        return _seen_through(lens, corners[FACES])
    projection, size = lens.matrix, lens.size
    homogeneous = corners @ projection[:, :3].T + projection[:, 3]
    if (homogeneous[:, 2] <= 0).all():
        return None
    if (homogeneous[:, 2] > np.linalg.norm(projection[2, :3])).all():
        return patch_inside(homogeneous[:, :2] / homogeneous[:, 2:], size)
    return patch_inside(np.concatenate([outline(projection, face, size) for face in corners[FACES]]), size)


def _seen_through(lens: Lens, faces: Floats) -> Patch | None:
    """Distortion bends edges, so each pixel's ray is tested against the cone that a face spans."""
    edges = lens.edge_pixels(faces).reshape(-1, 2)
    if np.isfinite(edges).all():
        bounds = np.array([edges.min(axis=0) - 1, edges.max(axis=0) + 2]).clip(0, lens.size)
    elif (lens.in_camera(faces)[..., 2] > 0).any():
        bounds = np.array([(0, 0), lens.size])
    else:
        return None
    (left, top), (right, bottom) = bounds.astype(int)
    rays = lens.direction_map[top:bottom, left:right]
    is_covered = np.zeros(rays.shape[:2], bool)
    for corners in lens.in_camera(faces) if rays.size else ():
        normals = np.cross(corners, np.roll(corners, -1, axis=0))
        inwards = (normals * np.sign(normals[0] @ corners.mean(axis=0))).astype(np.float32)
        is_covered |= np.logical_and.reduce([rays @ normal > 0 for normal in inwards])
    if not is_covered.any():
        return None
    x, y, width, height = cv2.boundingRect(mask := is_covered * np.uint8(255))
    rows, columns = slice(top + y, top + y + height), slice(left + x, left + x + width)
    return Patch(rows, columns, np.ascontiguousarray(mask[y : y + height, x : x + width]))


def sampled_at(source: Pixels, places: Floats) -> Pixels:
    """The source's values at (height, width, 2) pixel coordinates, repeating its edges."""
    places = np.nan_to_num(places, nan=-1).clip(-1, 30_000).astype(np.float32)
    return cv2.remap(source, places[..., 0], places[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def warp_into(patch: Patch, source: Pixels, source_from_image: NDArray[Any]) -> Pixels:
    """The patch's rectangle, filled from `source` through a homography."""
    from_patch = source_from_image @ np.array(
        [[1, 0, patch.columns.start], [0, 1, patch.rows.start], [0, 0, 1]]
    )
    # On a large object half a pixel does not show, and interpolating would double the cost.
    flags = (cv2.INTER_NEAREST if patch.mask.size > LARGE_PATCH else cv2.INTER_LINEAR) | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(
        source, from_patch, patch.mask.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
    )


def brightest(pixels: Pixels) -> float:
    return float(pixels.max())


def as_samples(values: Floats, picture: Picture) -> Pixels:
    """From shares of white to the picture's own sample type."""
    return np.clip(values * picture.white + 0.5, 0, picture.white).astype(picture.pixels.dtype)


def on_each_channel(layer: Pixels, picture: Picture) -> Pixels:
    return cv2.cvtColor(layer, cv2.COLOR_GRAY2RGB) if picture.pixels.shape[2] == 3 else layer


def luma(picture: Picture) -> Pixels:
    if picture.pixels.shape[2] == 1:
        return picture.pixels[..., 0]
    return cv2.cvtColor(picture.pixels, cv2.COLOR_BGR2GRAY if picture.is_bgr else cv2.COLOR_RGB2GRAY)


def overcast(pixels: Pixels, white: int, veil: float, dim: float) -> Pixels:
    """Mix in flat grey, then scale so that the brightest value is `1 - dim`. Works in place."""
    peak = (1 - veil) * brightest(pixels) + veil * MID_GREY * white
    # A dark image is brightened too, as in the benchmark, but that must fade out with `dim`.
    gain = 1 + ((1 - dim) * white / peak - 1) * min(1, dim / 0.3) if peak else 1
    return cv2.addWeighted(pixels, (1 - veil) * gain, pixels, 0, veil * MID_GREY * white * gain, dst=pixels)


def paint(canvas: Pixels, opacity: NDArray[Any], colour: Sequence[float], top: int = 0, left: int = 0) -> None:
    """Blend part of a (height, width, channels) image towards a colour. `opacity` is uint8."""
    spread = cv2.cvtColor(opacity, cv2.COLOR_GRAY2RGB) if len(colour) == 3 else opacity
    rows = canvas.reshape(len(canvas), -1)
    wanted = np.tile(np.array(colour, np.float32), opacity.shape[1])
    _blend(rows, kernel_input(spread).reshape(len(opacity), -1), wanted, top, left * len(colour))


@kernel
def _blend(rows: Pixels, opacity: NDArray[np.uint8], wanted: Floats, top: int, left: int) -> None:
    for row in range(len(opacity)):
        values, shares = rows[top + row, left : left + len(wanted)], opacity[row]
        for index in range(len(wanted)):
            value = np.float32(values[index])
            change = (wanted[index] - value) * np.float32(shares[index]) * np.float32(1 / 255)
            values[index] = np.int32(value + change + np.float32(0.5))
