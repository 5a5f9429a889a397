"""Thumbnails of scans and images, laid out as a labelled grid."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ..geometry.transform import Floats
from ..messages.depth import Depth
from ..messages.picture import Picture
from ..messages.points import Points

Bgr = NDArray[np.uint8]

CELL_WIDTH, GAP, CAPTION_HEIGHT = 320, 4, 24
SCAN_CELL_HEIGHT = 180
BACKGROUND, INK, LOST, MOVED = (28, 24, 22), (235, 235, 235), (60, 60, 200), (40, 200, 255)
SCAN_LEGEND = "grey: by intensity, red: gone, yellow: new"
DEPTH_LEGEND = "blue: near, red: far, black: no reading"


class Window(NamedTuple):
    """What a view from above shows: a centre and a width in metres, with x to the right."""

    x: float
    y: float
    width: float


def image_cell(picture: Picture) -> Bgr:
    width, height = picture.size
    small = cv2.resize(
        picture.pixels, (CELL_WIDTH, max(1, CELL_WIDTH * height // width)), interpolation=cv2.INTER_AREA
    )
    channels = np.atleast_3d(cv2.convertScaleAbs(small, alpha=255 / picture.white))
    return np.broadcast_to(
        channels if picture.is_bgr else channels[..., ::-1], (*channels.shape[:2], 3)
    ).astype(np.uint8)


def depth_cell(depth: Depth, clean: Depth) -> Bgr:
    """On the clean image's scale. Pixels are picked and not mixed, as mixing would invent flying ones."""
    height, width = depth.metres.shape
    size = CELL_WIDTH, max(1, CELL_WIDTH * height // width)
    small = cv2.resize(depth.metres, size, interpolation=cv2.INTER_NEAREST)
    readings = clean.metres[~np.isnan(clean.metres)]
    far = 1.1 * np.percentile(readings, 98) if len(readings) else 1
    shades = np.clip(20 + 235 * np.nan_to_num(small) / far, 0, 255).astype(np.uint8)
    return np.asarray(cv2.applyColorMap(shades, cv2.COLORMAP_TURBO) * ~np.isnan(small)[..., None], np.uint8)


def scan_cell(points: Points, clean: Points, window: Window) -> Bgr:
    """Drawn at twice the size, so that thinning shows as a shade."""
    size = (2 * CELL_WIDTH, 2 * SCAN_CELL_HEIGHT)
    canvas = np.full((size[0] * size[1], 3), BACKGROUND, np.uint8)
    before, _ = _pixels_of(clean.xyz, window, size)
    after, is_shown = _pixels_of(points.xyz, window, size)
    canvas[before] = LOST
    if points.intensity is None or clean.intensity is None or not len(clean):
        canvas[after] = 210
    else:
        bright = float(np.nanpercentile(clean.intensity, 90)) or 1
        canvas[after] = (90 + 165 * np.clip(np.nan_to_num(points.intensity[is_shown]) / bright, 0, 1))[:, None]
    canvas[np.setdiff1d(after, before)] = MOVED
    small = cv2.resize(
        canvas.reshape(size[1], size[0], 3), (CELL_WIDTH, SCAN_CELL_HEIGHT), interpolation=cv2.INTER_AREA
    )
    return np.asarray(cv2.convertScaleAbs(small, alpha=1.5, beta=-12), np.uint8)


def text_cell(text: str, height: int) -> Bgr:
    cell = np.full((height, CELL_WIDTH, 3), BACKGROUND, np.uint8)
    for line, words in enumerate(textwrap.wrap(text, 46)):
        _write(cell, words, 6, 18 + 16 * line, scale=0.4)
    return cell


def sheet(headings: Sequence[str], rows: Sequence[tuple[str, Sequence[Bgr]]]) -> Bgr:
    """Each row is a caption over one cell per heading."""
    pitch = CELL_WIDTH + GAP
    height = CAPTION_HEIGHT + sum(CAPTION_HEIGHT + len(cells[0]) for _, cells in rows) + GAP
    canvas = np.zeros((height, pitch * len(headings) + GAP, 3), np.uint8)
    for column, heading in enumerate(headings):
        _write(canvas, heading, GAP + column * pitch + CELL_WIDTH // 2 - 4 * len(heading), CAPTION_HEIGHT - 7)
    top = CAPTION_HEIGHT
    for caption, cells in rows:
        _write(canvas, caption, GAP, top + CAPTION_HEIGHT - 7)
        top += CAPTION_HEIGHT
        for column, cell in enumerate(cells):
            canvas[top : top + len(cell), GAP + column * pitch :][:, :CELL_WIDTH] = cell
        top += len(cells[0])
    return canvas


def _pixels_of(
    xyz: Floats, window: Window, size: tuple[int, int]
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    scale = size[0] / window.width
    column, row = (xyz[:, 0] - window.x) * scale + size[0] / 2, (window.y - xyz[:, 1]) * scale + size[1] / 2
    is_shown = (column >= 0) & (column < size[0]) & (row >= 0) & (row < size[1])
    return row[is_shown].astype(np.intp) * size[0] + column[is_shown].astype(np.intp), is_shown


def _write(canvas: Bgr, text: str, left: int, baseline: int, scale: float = 0.5) -> None:
    cv2.putText(canvas, text, (left, baseline), cv2.FONT_HERSHEY_SIMPLEX, scale, INK, 1, cv2.LINE_AA)
