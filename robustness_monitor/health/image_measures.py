"""What one image says about its camera. Noise and blur show in single pixels, so rows are sampled whole."""

import zlib
from dataclasses import dataclass

import cv2
import numpy as np

from corruption_injector.geometry.transform import Floats
from corruption_injector.messages.picture import Picture, Pixels

ROWS = 48
SPAN = 24  # pixels of a row in which an edge is looked for
STRONG_SHARE = 0.15
STUCK_PIXELS = 1000  # one in so many
LEAST_EDGE, SPECKLE = 0.04, 0.25  # of white
_BEND = np.array([[1, -2, 1]], np.float32)
# The lower quartile of the size of a normal number, after a bend down and a bend across.
_QUARTILE_PER_SIGMA = 0.3186 * 6


@dataclass(frozen=True, eq=False)
class ImageMeasures:
    """The measures of one image that the health checks use."""

    fingerprint: int
    levels: dict[str, float]
    green: Pixels  # a view of the whole image


def measure_image(picture: Picture) -> ImageMeasures:
    green = picture.pixels[..., picture.pixels.shape[2] // 2]
    height, width = green.shape
    chosen = np.unique(np.linspace(0, height - 1, ROWS + 2).astype(np.intp)[1:-1])
    above, middle, below = (green[np.clip(chosen + step, 0, height - 1)] for step in (-1, 0, 1))
    rows = middle * np.float32(1 / picture.white)
    levels = {"brightness": float(rows.mean()), **_extremes(rows)}
    if min(height, width) >= 2 * SPAN:
        down = (above.astype(np.float32) + below) * np.float32(1 / picture.white) - 2 * rows
        shades = middle.ravel()[::3] >> 8 * (middle.itemsize - 1)
        levels["shades"] = float(np.count_nonzero(np.bincount(shades)))
        levels["speckles"] = _speckles(rows, down)
        levels["pixel_noise"] = _noise(rows, down)
        levels |= _edges(rows, levels["pixel_noise"])
    return ImageMeasures(zlib.crc32(middle.tobytes()), levels, green)


def _extremes(rows: Floats) -> dict[str, float]:
    """The darkest and the lightest shade, less a few stuck pixels."""
    values = rows.ravel()[::3]
    ranks = len(values) // STUCK_PIXELS, len(values) - 1 - len(values) // STUCK_PIXELS
    darkest, lightest = np.sort(values)[[*ranks]].tolist()
    return {"darkest": darkest, "lightest": lightest}


def _noise(rows: Floats, down: Floats) -> float:
    """From the smoothest quarter of the image, so that texture is not taken for noise."""
    bends = np.abs(cv2.filter2D(down, -1, _BEND)[:, ::3])
    bends = bends[(rows[:, ::3] > 0) & (rows[:, ::3] < 1)]  # clipped pixels show none
    if not len(bends):
        return 0.0
    return float(np.partition(bends, len(bends) // 4)[len(bends) // 4]) / _QUARTILE_PER_SIGMA


def _speckles(rows: Floats, down: Floats) -> float:
    """The share of pixels that stand out alone, both down and across. A lens cannot draw those."""
    return np.count_nonzero(down * cv2.filter2D(rows, -1, _BEND) > (2 * SPECKLE) ** 2) / rows.size


def _edges(rows: Floats, noise: float) -> dict[str, float]:
    """The height of the strongest edges, and the share of that which they climb in one pixel."""
    spans = np.ascontiguousarray(rows[:, : rows.shape[1] // SPAN * SPAN].reshape(-1, SPAN).T)
    heights = np.ptp(spans, axis=0)
    count = int(len(heights) * STRONG_SHARE)
    strongest = np.argpartition(heights, -count)[-count:]
    contrast = float(heights[strongest].mean())
    strongest = strongest[heights[strongest] > max(LEAST_EDGE, 10 * noise)]
    if len(strongest) < count // 4 + 1:
        return {"contrast": contrast}
    steps = np.abs(np.diff(spans[:, strongest], axis=0)).max(axis=0)
    return {"contrast": contrast, "sharpness": float(np.median(steps / heights[strongest]))}
