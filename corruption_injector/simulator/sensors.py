"""The synthetic vehicle's LiDAR and stereo cameras."""

import math

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ..geometry.transform import Transform
from ..render.shading import look
from ..render.solids import Material, Solids

LIDAR_MOUNT = Transform.from_yaw(0, (0.8, 0, 1.75))
BASELINE = 0.54
CAMERA_MOUNTS = {
    "left": Transform.from_yaw(0, (1.1, BASELINE / 2, 1.65)),
    "right": Transform.from_yaw(0, (1.1, -BASELINE / 2, 1.65)),
}

RINGS, FIRINGS = 64, 1440
MAX_RANGE, RANGE_SIGMA = 100.0, 0.015
LIDAR_POINT = np.dtype([("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("intensity", "<f4"), ("ring", "<u2")])
_LIDAR_AZIMUTHS = np.linspace(-math.pi, math.pi, FIRINGS, endpoint=False)
_LIDAR_SLOPES = np.tile(np.tan(np.radians(np.linspace(-24.8, 2.0, RINGS))), (FIRINGS, 1))

WIDTH, HEIGHT, FOCAL_LENGTH = 768, 256, 480.0
INTRINSICS = np.array([[FOCAL_LENGTH, 0, (WIDTH - 1) / 2], [0, FOCAL_LENGTH, (HEIGHT - 1) / 2], [0, 0, 1]])
_CAMERA_AZIMUTHS = np.arctan((INTRINSICS[0, 2] - np.arange(WIDTH)) / FOCAL_LENGTH)
_CAMERA_SLOPES = np.outer(np.cos(_CAMERA_AZIMUTHS), (INTRINSICS[1, 2] - np.arange(HEIGHT)) / FOCAL_LENGTH)


def scan(solids: Solids, pose: Transform, rng: Generator) -> tuple[NDArray[np.void], NDArray[np.int32]]:
    """The returns in firing order, and the solid that each came from. Ring 0 is the lowest."""
    view = look(solids, pose.translation, _LIDAR_AZIMUTHS + _yaw(pose), _LIDAR_SLOPES, 2 * math.pi / FIRINGS)
    # Glass mostly reflects the beam away, and any surface loses one now and then.
    is_lost = rng.random(view.echo.shape) < np.where(view.is_glass, 0.7, 0.01)
    firing, ring = np.nonzero((view.distance < MAX_RANGE) & ~is_lost)
    source = view.solid[firing, ring]

    depth_in_leaves = rng.exponential(0.15, len(source)) * (solids["material"] == Material.FOLIAGE)[source]
    distance = view.distance[firing, ring] + rng.normal(0, RANGE_SIGMA, len(source)) + depth_in_leaves
    points = np.empty(len(source), LIDAR_POINT)
    points["x"], points["y"] = (
        distance * np.cos(_LIDAR_AZIMUTHS)[firing],
        distance * np.sin(_LIDAR_AZIMUTHS)[firing],
    )
    points["z"], points["ring"] = distance * _LIDAR_SLOPES[0, ring], ring
    points["intensity"] = np.clip(view.echo[firing, ring] + rng.normal(0, 0.015, len(source)), 0.01, 1)
    return points, source


def photograph(solids: Solids, pose: Transform) -> NDArray[np.uint8]:
    view = look(solids, pose.translation, _CAMERA_AZIMUTHS + _yaw(pose), _CAMERA_SLOPES, 1 / FOCAL_LENGTH)
    # A lens's softness, which also hides the steps of one ray per pixel.
    return np.asarray(cv2.GaussianBlur(cv2.transpose(view.colour), (3, 3), 0.55), dtype=np.uint8)


def _yaw(pose: Transform) -> float:
    return math.atan2(pose.rotation[1, 0], pose.rotation[0, 0])
