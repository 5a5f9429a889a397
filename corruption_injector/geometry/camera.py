"""Pinhole projection."""

import numpy as np

from .transform import Floats, Transform

# An optical frame (x right, y down, z forward) seen from a body frame (x forward, y left, z up).
BODY_FROM_OPTICAL = Transform(np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]), np.zeros(3))


def project(projection: Floats, points: Floats) -> Floats:
    """Pixel coordinates through a 3x4 matrix; NaN for points that are not in front of the camera."""
    homogeneous = points @ projection[:, :3].T + projection[:, 3]
    depth = homogeneous[..., 2:]
    return homogeneous[..., :2] / np.where(depth > 1e-6, depth, np.nan)
