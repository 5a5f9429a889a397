"""Tests a box against the whole scan. A solid object stops the beams that meet it, and stands alone."""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from corruption_injector.geometry.transform import Floats
from corruption_injector.kernels import kernel

from .clusters import Indices

COLUMNS = 1440
COLUMN_ANGLE = 2 * math.pi / COLUMNS
COLUMNS_PER_BOX = 20
MARGIN = 0.18  # corners are rounded, and a box is never exact
SURROUNDINGS = 0.6
BODY_LOW, BODY_HIGH = 0.35, 0.85  # the heights at which cars have no windows and no gap underneath
BONNET = 1.5  # how far a beam at that height can skim into a car
STANDING = 0.3
OVERHEAD_LOW, OVERHEAD_HIGH = 2.1, 3.0

EVIDENCE = np.dtype(
    [
        (name, "f8")
        for name in (
            "stopped",  # beams at body height that end in the box
            "passed",  # those that go deep into it, or through
            "blocked",  # those that end before it
            "inside",  # standing points in the box
            "around",  # standing points just outside it
            "overhead",  # points above it
        )
    ]
)
Evidence = NDArray[np.void]


class BeamTable(NamedTuple):
    """A scan's beams, sorted into columns by azimuth. Column c holds the rows `starts[c]:starts[c + 1]`."""

    table: Floats  # distance over the ground, rise per metre, and the end's height above the ground
    starts: Indices


def sort_beams(xyz: Floats, heights: Floats) -> BeamTable:
    from_behind = cv2.phase(-xyz[:, 0], -xyz[:, 1]).ravel()  # several times faster than arctan2
    columns = np.minimum((from_behind / COLUMN_ANGLE).astype(np.int64), COLUMNS - 1)
    return BeamTable(*_sort_beams(xyz, heights, columns))


@kernel
def _sort_beams(xyz: Floats, heights: Floats, columns: Indices) -> tuple[Floats, Indices]:
    starts = np.zeros(COLUMNS + 1, np.int64)
    for column in columns:
        starts[column + 1] += 1
    starts = np.cumsum(starts)
    next_row, table = starts.copy(), np.empty((len(xyz), 3), np.float32)
    for point, column in enumerate(columns):
        row, distance = next_row[column], math.sqrt(xyz[point, 0] ** 2 + xyz[point, 1] ** 2)
        table[row, 0], table[row, 1], table[row, 2] = distance, xyz[point, 2] / distance, heights[point]
        next_row[column] += 1
    return table, starts


@kernel
def gather_evidence(table: Floats, starts: Indices, footprints: Floats) -> Any:
    """`footprints` are rows of x, y, the ground's z, length, width and yaw."""
    evidence = np.zeros(len(footprints), EVIDENCE)
    for number in range(len(footprints)):
        x, y, ground, length, width, yaw = footprints[number]
        cos, sin = math.cos(yaw), math.sin(yaw)
        sensor = (-x * cos - y * sin, x * sin - y * cos)
        first, last = _column_span(sensor, length / 2 + SURROUNDINGS, width / 2 + SURROUNDINGS, yaw)
        every = (last - first) // COLUMNS_PER_BOX + 1
        found = evidence[number]
        for column in range(first, last + 1, every):
            angle = (column + 0.5) * COLUMN_ANGLE - math.pi - yaw
            ray = (math.cos(angle), math.sin(angle))
            beams = table[starts[column % COLUMNS] : starts[column % COLUMNS + 1]]
            _add_column(found, beams, sensor, ray, length / 2, width / 2, ground, every)
    return evidence


@kernel
def _add_column(
    found: Any,
    beams: Floats,
    sensor: tuple[float, float],
    ray: tuple[float, float],
    half_length: float,
    half_width: float,
    ground: float,
    weight: int,
) -> None:
    wide_near, wide_far = _crossing(sensor, ray, half_length + SURROUNDINGS, half_width + SURROUNDINGS)
    near, far = _crossing(sensor, ray, half_length + MARGIN, half_width + MARGIN)
    core_near, core_far = _crossing(sensor, ray, half_length - MARGIN, half_width - MARGIN)
    if wide_near >= wide_far:
        return
    for beam in range(len(beams)):
        distance, rise, height = beams[beam, 0], beams[beam, 1], beams[beam, 2]
        is_inside = near <= distance <= far
        if height > STANDING and wide_near <= distance <= wide_far:
            if height < OVERHEAD_LOW:
                found.inside += weight * is_inside
                found.around += weight * (not is_inside)
            elif height < OVERHEAD_HIGH:
                found.overhead += weight * is_inside
        if core_near < core_far and BODY_LOW < rise * core_near - ground < BODY_HIGH:
            if distance < near:
                found.blocked += weight
            elif is_inside and height > STANDING / 2 and distance < core_near + BONNET:
                found.stopped += weight
            else:
                found.passed += weight


@kernel
def _crossing(
    start: tuple[float, float], ray: tuple[float, float], half_length: float, half_width: float
) -> tuple[float, float]:
    """Where a ray enters and leaves a rectangle about the origin. It misses if the first is the larger."""
    rear, front = (-half_length - start[0]) / ray[0], (half_length - start[0]) / ray[0]
    right, left = (-half_width - start[1]) / ray[1], (half_width - start[1]) / ray[1]
    return max(min(rear, front), min(right, left), 0.0), min(max(rear, front), max(right, left))


@kernel
def _column_span(
    sensor: tuple[float, float], half_length: float, half_width: float, yaw: float
) -> tuple[int, int]:
    bearing = math.atan2(-sensor[1], -sensor[0])
    least = most = 0.0
    for along in (-half_length, half_length):
        for across in (-half_width, half_width):
            turn = (math.atan2(across - sensor[1], along - sensor[0]) - bearing + math.pi) % (
                2 * math.pi
            ) - math.pi
            least, most = min(least, turn), max(most, turn)
    centre = bearing + yaw + math.pi
    return math.floor((centre + least) / COLUMN_ANGLE), math.floor((centre + most) / COLUMN_ANGLE)
