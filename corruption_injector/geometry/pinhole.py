"""Pinhole projection."""

import math

import numpy as np

from .boxes import FACES
from .transform import Floats, Transform

NEAR = 0.1
# An optical frame (x right, y down, z forward) seen from a body frame (x forward, y left, z up).
BODY_FROM_OPTICAL = Transform(np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]), np.zeros(3))


def project(projection: Floats, points: Floats) -> Floats:
    """Pixel coordinates through a 3x4 matrix; NaN for points that are not in front of the camera."""
    homogeneous = points @ projection[:, :3].T + projection[:, 3]
    depth = homogeneous[..., 2:]
    return homogeneous[..., :2] / np.where(depth > 1e-6, depth, np.nan)


def camera_centre(projection: Floats) -> Floats:
    return -np.linalg.solve(projection[:, :3], projection[:, 3])


def outline(projection: Floats, polygon: Floats, size: tuple[int, int]) -> Floats:
    """The pixels of a convex polygon's corners, once it is cut to what an image of this size can show."""
    corners = polygon @ projection[:, :3].T + projection[:, 3]
    # Each row is a half-space in homogeneous pixels: in front, then just outside each edge of the image.
    limits = np.array([[0, 0, 1], [1, 0, 1], [0, 1, 1], [-1, 0, size[0]], [0, -1, size[1]]])
    margins = np.array([NEAR * math.hypot(*projection[2, :3]), 0, 0, 0, 0])
    is_cutting = (corners @ limits.T < margins).any(axis=0)
    for limit, least in zip(limits[is_cutting], margins[is_cutting], strict=True):
        room = corners @ limit - least
        kept = []
        for index, corner in enumerate(corners):
            if (room[index] >= 0) != (room[index - 1] >= 0):
                kept.append(
                    corner + (corners[index - 1] - corner) * room[index] / (room[index] - room[index - 1])
                )
            if room[index] >= 0:
                kept.append(corner)
        corners = np.array(kept).reshape(-1, 3)
    return corners[:, :2] / corners[:, 2:]


def image_boxes(projection: Floats, corners: Floats, size: tuple[int, int]) -> tuple[Floats, Floats]:
    """Around what an image shows of each box: left, top, right and bottom, or NaN. And the share cut off."""
    pixels = project(projection, corners)
    whole = np.hstack([pixels.min(axis=1), pixels.max(axis=1)])  # NaN if it reaches behind the camera
    shown = whole.copy()
    for index in np.flatnonzero(np.isnan(whole[:, 0]) & np.isfinite(pixels).any(axis=(1, 2))):
        if len(cut := np.vstack([outline(projection, corners[index, face], size) for face in FACES])):
            shown[index] = *cut.min(axis=0), *cut.max(axis=0)
    return cut_to_image(shown, whole, size)


def cut_to_image(shown: Floats, whole: Floats, size: tuple[int, int]) -> tuple[Floats, Floats]:
    """Return the `shown` rectangles cut to the image, or NaN, and the share of each `whole` one lost."""
    shown = shown.clip(0, np.tile(size, 2) - 1)
    areas, whole_areas = ((each[:, 2:] - each[:, :2]).prod(axis=1) for each in (shown, whole))
    shown[~(areas > 0)] = np.nan
    return shown, 1 - np.divide(areas, whole_areas, out=np.zeros(len(areas)), where=whole_areas > 0)
