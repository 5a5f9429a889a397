"""How much boxes overlap, and how far their headings differ. A box of NaN overlaps nothing."""

import math

import numpy as np

from corruption_injector.geometry.transform import Floats
from corruption_injector.kernels import kernel

# Clipping a quadrilateral by four lines adds at most a corner each.
_MAX_CORNERS = 8


def box_ious(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """From above, and by volume. Rows are centre x, y, z, length, width, height and yaw."""
    return _box_ious(_plain(first), _plain(second))


def image_ious(first: Floats, second: Floats) -> Floats:
    """Rows are left, top, right and bottom."""
    return _image_overlaps(_plain(first), _plain(second), True)


def shares_inside(boxes: Floats, regions: Floats) -> Floats:
    """Of each image box's area, the share that lies in each region."""
    return _image_overlaps(_plain(boxes), _plain(regions), False)


def heading_errors(first: Floats, second: Floats, period: float = math.tau) -> Floats:
    """The smallest turn from each box to its partner in the same row."""
    return np.asarray(np.abs((first[:, 6] - second[:, 6] + period / 2) % period - period / 2))


def _plain(rows: Floats) -> Floats:
    """Numba compiles anew for each layout."""
    return np.array(rows, np.float64, order="C")


@kernel
def _image_overlaps(first: Floats, second: Floats, is_of_union: bool) -> Floats:
    overlaps = np.zeros((len(first), len(second)))
    for row, a in enumerate(first):
        for column, b in enumerate(second):
            width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
            area_a, area_b = (a[2] - a[0]) * (a[3] - a[1]), (b[2] - b[0]) * (b[3] - b[1])
            if width > 0 and height > 0 and area_a > 0 and area_b > 0:
                whole = area_a + area_b - width * height if is_of_union else area_a
                overlaps[row, column] = width * height / whole
    return overlaps


@kernel
def _box_ious(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    from_above, by_volume = np.zeros((len(first), len(second))), np.zeros((len(first), len(second)))
    scratch = np.empty((2, 2 * _MAX_CORNERS, 2))
    for row in range(len(first)):
        a = first[row]
        for column in range(len(second)):
            b = second[column]
            reach = (a[3] + a[4] + b[3] + b[4]) / 2
            is_near = abs(a[0] - b[0]) <= reach and abs(a[1] - b[1]) <= reach
            if not is_near or min(a[3], a[4], b[3], b[4]) <= 0:
                continue
            area, area_a, area_b = _shared_area(a, b, scratch), a[3] * a[4], b[3] * b[4]
            from_above[row, column] = area / (area_a + area_b - area)
            height = min(a[2] + a[5] / 2, b[2] + b[5] / 2) - max(a[2] - a[5] / 2, b[2] - b[5] / 2)
            if height > 0:
                by_volume[row, column] = area * height / (area_a * a[5] + area_b * b[5] - area * height)
    return from_above, by_volume


@kernel
def _shared_area(a: Floats, b: Floats, scratch: Floats) -> float:
    """The footprint of `a`, in the axes of `b`, cut by each of that one's sides in turn."""
    corners, kept, count = scratch[0], scratch[1], 4
    cos, sin = math.cos(b[6]), math.sin(b[6])
    x, y = (a[0] - b[0]) * cos + (a[1] - b[1]) * sin, (a[1] - b[1]) * cos - (a[0] - b[0]) * sin
    cos, sin = math.cos(a[6] - b[6]), math.sin(a[6] - b[6])
    for index, (along, across) in enumerate(((0.5, 0.5), (-0.5, 0.5), (-0.5, -0.5), (0.5, -0.5))):
        corners[index, 0] = x + along * a[3] * cos - across * a[4] * sin
        corners[index, 1] = y + along * a[3] * sin + across * a[4] * cos
    for axis, sign in ((0, 1.0), (0, -1.0), (1, 1.0), (1, -1.0)):
        limit, size = b[3 + axis] / 2, 0
        for index in range(count):
            before = (index - 1) % count
            room, room_before = limit - sign * corners[index, axis], limit - sign * corners[before, axis]
            if (room >= 0) != (room_before >= 0):
                for part in range(2):
                    step = corners[before, part] - corners[index, part]
                    kept[size, part] = corners[index, part] + step * room / (room - room_before)
                size += 1
            if room >= 0:
                kept[size] = corners[index]
                size += 1
        corners, kept, count = kept, corners, size
    twice = 0.0
    for index in range(count):
        after = (index + 1) % count
        twice += corners[index, 0] * corners[after, 1] - corners[after, 0] * corners[index, 1]
    return abs(twice) / 2
