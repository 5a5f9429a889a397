"""Takes a lens's distortion out of 2D boxes, so that they compare with projected 3D ones."""

import numpy as np

from corruption_injector.geometry.lens import Lens
from corruption_injector.geometry.transform import Floats

from .readings import PinholeView

# A pinhole cannot show a fisheye's rim, so that is drawn in to about 84 degrees off the axis.
LEAST_DEPTH = 0.1
# Enough halvings to find where a lens model ends, to about a pixel.
RIM_STEPS = 12


def straightened(boxes: Floats, lens: Lens) -> tuple[Floats, PinholeView]:
    """Return rows of left, top, right and bottom as a pinhole would show them, and that pinhole's view."""
    if lens.distortion is None:
        return boxes, PinholeView(lens.matrix, *lens.size)
    rectangles = _undistorted(np.vstack([(0, 0, lens.size[0] - 1, lens.size[1] - 1), boxes]), lens)
    left, top, right, bottom = rectangles[0]
    shift = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]])
    view = PinholeView(shift @ lens.matrix, right - left + 1, bottom - top + 1)
    return rectangles[1:] - (left, top, left, top), view


def _undistorted(boxes: Floats, lens: Lens) -> Floats:
    """By the middle of each side, which is about where the object touches it."""
    left, top, right, bottom = boxes.T
    across, down = (left + right) / 2, (top + bottom) / 2
    middles = np.column_stack([left, down, across, top, right, down, across, bottom]).reshape(-1, 2)
    rays = _rays(middles, lens)
    rays[:, 2] = np.maximum(rays[:, 2], LEAST_DEPTH)
    pixels = (rays / rays[:, 2:]) @ lens.intrinsics[:2].T
    return pixels.reshape(-1, 8)[:, [0, 3, 4, 7]]


def _rays(pixels: Floats, lens: Lens) -> Floats:
    """A pixel beyond where the lens model holds gets the direction of the rim on its side."""
    rays, centre = lens.directions_of(pixels), lens.intrinsics[:2, 2]
    if len(lost := np.flatnonzero(np.isnan(rays).any(axis=1))):
        rays[lost], shares = (0, 0, 1), np.zeros(len(lost))
        for step in 0.5 ** np.arange(1, RIM_STEPS + 1):
            tried = lens.directions_of(centre + (pixels[lost] - centre) * (shares + step)[:, None])
            holds = np.isfinite(tried).all(axis=1)
            rays[lost[holds]], shares = tried[holds], shares + step * holds
    return rays
