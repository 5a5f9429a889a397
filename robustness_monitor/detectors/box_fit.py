"""Fits an oriented rectangle to each cluster, and describes how its points lie in it."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corruption_injector.geometry.transform import Floats
from corruption_injector.kernels import kernel

from .clusters import Indices

YAW_STEPS = 45
FIT_POINTS = 100
# Distances to an edge below this count alike, so that range noise cannot pick the heading.
EDGE_TOLERANCE = 0.07
WAIST = 0.95  # up to this height, a car's sides are upright
AXIS_PREFERENCE = 0.12  # for a heading along the sensor's own axes, as on a street

OUTLINE = np.dtype(
    [
        (name, "f8")
        for name in (
            "x",
            "y",
            "length",  # the longer side
            "width",
            "yaw",
            "bottom",  # heights above the ground
            "top",
            "points",
            "low_inset",  # mean distance from the faces towards the sensor, of the points below the waist
            "high_inset",  # the same, of those in the top third
            "high_span",  # the extent of those top points along the longer side
            "darkness",  # the share of returns that are dark for this scan
        )
    ]
)
Outlines = NDArray[np.void]


@kernel
def fit_outlines(
    xyz: Floats, heights: Floats, is_dark: NDArray[np.bool_], members: Indices, starts: Indices
) -> Any:
    outlines = np.zeros(len(starts) - 1, OUTLINE)
    for number in range(len(outlines)):
        cluster = members[starts[number] : starts[number + 1]]
        x, y, height = xyz[cluster, 0], xyz[cluster, 1], heights[cluster]
        every = len(cluster) // FIT_POINTS + 1
        yaw = _best_yaw(x[::every], y[::every], height[::every])
        along, across = _rotated(x, y, yaw)
        if np.ptp(across) > np.ptp(along):
            yaw += math.pi / 2
            along, across = _rotated(x, y, yaw)
        outline = outlines[number]
        _describe(outline, along, across, height, yaw)
        outline.darkness = is_dark[cluster].mean()
    return outlines


@kernel
def _rotated(x: Floats, y: Floats, yaw: float) -> tuple[Floats, Floats]:
    return x * math.cos(yaw) + y * math.sin(yaw), y * math.cos(yaw) - x * math.sin(yaw)


@kernel
def _best_yaw(x: Floats, y: Floats, height: Floats) -> float:
    """The heading that puts the points closest to the rectangle's visible faces."""
    best_yaw, best_closeness = 0.0, 0.0
    along, across = np.empty(len(x)), np.empty(len(x))
    for step in range(YAW_STEPS):
        yaw = step * math.pi / 2 / YAW_STEPS
        cos, sin = math.cos(yaw), math.sin(yaw)
        rear, front, right, left = math.inf, -math.inf, math.inf, -math.inf
        for point in range(len(x)):
            along[point], across[point] = x[point] * cos + y[point] * sin, y[point] * cos - x[point] * sin
            rear, front = min(rear, along[point]), max(front, along[point])
            right, left = min(right, across[point]), max(left, across[point])
        end, side = _near_face(rear, front), _near_face(right, left)
        closeness = 0.0
        for point in range(len(x)):
            inset = min(abs(along[point] - end), abs(across[point] - side))
            closeness += (1.0 if height[point] < WAIST else 0.4) / (inset + 2 * EDGE_TOLERANCE)
        closeness *= 1 + AXIS_PREFERENCE * math.cos(2 * yaw) ** 2
        if closeness > best_closeness:
            best_yaw, best_closeness = yaw, closeness
    return best_yaw


@kernel
def _top(height: Floats) -> float:
    """The highest point, apart from a stray 1%: an aerial, or a twig."""
    rank = len(height) - 1 - len(height) // 100
    return float(np.partition(height, rank)[rank])


@kernel
def _near_face(low: float, high: float) -> float:
    return low if abs(low) < abs(high) else high


@kernel
def _describe(outline: Any, along: Floats, across: Floats, height: Floats, yaw: float) -> None:
    rear, front, right, left = along.min(), along.max(), across.min(), across.max()
    middle, centre = (rear + front) / 2, (right + left) / 2
    outline.x = middle * math.cos(yaw) - centre * math.sin(yaw)
    outline.y = middle * math.sin(yaw) + centre * math.cos(yaw)
    outline.length, outline.width, outline.yaw = front - rear, left - right, yaw
    outline.bottom, outline.top, outline.points = height.min(), _top(height), len(height)

    end, side = _near_face(rear, front), _near_face(right, left)
    low_count, high_count, high_rear, high_front = 0, 0, front, rear
    for point in range(len(height)):
        inset = min(abs(along[point] - end), abs(across[point] - side))
        if height[point] < 0.55 * outline.top:
            low_count += 1
            outline.low_inset += inset
        elif height[point] > 0.75 * outline.top:
            high_count += 1
            outline.high_inset += inset
            high_rear, high_front = min(high_rear, along[point]), max(high_front, along[point])
    outline.low_inset /= max(low_count, 1)
    outline.high_inset /= max(high_count, 1)
    outline.high_span = high_front - high_rear
