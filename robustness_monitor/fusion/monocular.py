"""The last resort, when no 3D source is left: image boxes placed by the usual height of their class."""

import math

import numpy as np

from corruption_injector.geometry.pinhole import camera_centre

from .readings import PinholeView, Reading

USUAL_SIZES = {
    "car": (4.0, 1.7, 1.5),
    "van": (5.0, 1.9, 2.2),
    "truck": (8.0, 2.5, 3.2),
    "bus": (11.0, 2.6, 3.2),
    "pedestrian": (0.8, 0.6, 1.75),
    "cyclist": (1.8, 0.6, 1.75),
}
RANGE_ERROR, BEARING_ERROR = 0.15, 0.02  # standard deviations, as shares of the range


def lifted(reading: Reading, camera: PinholeView) -> Reading:
    """Objects of other classes are lost. Each is taken to face away, since an image box has no heading."""
    rows = [row for row, name in enumerate(reading.classes) if name in USUAL_SIZES]
    classes = [reading.classes[row] for row in rows]
    sizes = np.array([USUAL_SIZES[name] for name in classes]).reshape(-1, 3)
    left, top, right, bottom = reading.boxes[rows].T
    back = np.linalg.inv(camera.projection[:, :3]).T
    rays = np.column_stack([(left + right) / 2, (top + bottom) / 2, np.ones(len(rows))]) @ back
    faces = rays * (sizes[:, 2] / np.maximum(bottom - top, 1) / np.linalg.norm(back[1]))[:, None]
    ranges = np.linalg.norm(faces, axis=1)
    directions = faces / ranges[:, None]
    origin = camera_centre(camera.projection)
    centres = origin + faces + directions * sizes[:, :1] / 2

    along = directions[:, :, None] * directions[:, None]
    covariances = np.zeros((len(rows), 4, 4))
    covariances[:, :3, :3] = (RANGE_ERROR**2 * along + BEARING_ERROR**2 * np.eye(3)) * ranges[
        :, None, None
    ] ** 2
    covariances[:, 3, 3] = math.pi**2 / 3
    boxes = np.column_stack([centres, sizes, np.arctan2(directions[:, 1], directions[:, 0])])
    return Reading(
        reading.stamp, classes, reading.scores[rows], boxes, reading.fingerprint, None, covariances, origin
    )
