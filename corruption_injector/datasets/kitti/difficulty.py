"""What KITTI's benchmark needs to know of a label."""

import math

import numpy as np

from ...geometry.boxes import FACES
from ...geometry.pinhole import outline, project
from ...geometry.transform import Floats, Transform
from ...messages.label_meta import ObjectMeta

# A box's least height in pixels (exclusive), and its most occlusion and truncation.
LIMITS = {"easy": (40, 0, 0.15), "moderate": (25, 1, 0.30), "hard": (25, 2, 0.50)}


def difficulty(meta: ObjectMeta) -> str | None:
    """The easiest level that counts it. None: it is ignored at all three."""
    if meta.image_box is None or meta.occlusion is None or meta.truncation is None:
        return None
    height = meta.image_box[3] - meta.image_box[1]
    fitting = (
        level
        for level, (least_height, occlusion, truncation) in LIMITS.items()
        if height > least_height and meta.occlusion <= occlusion and meta.truncation <= truncation
    )
    return next(fitting, None)


def as_seen(
    meta: ObjectMeta, corners: Floats, pose: Transform, projection: Floats, size: tuple[int, int]
) -> ObjectMeta:
    """A tracklet has no image box, so it gets the outline of its 3D box. `pose` is in the camera's axes."""
    visible = np.vstack([outline(projection, corners[face], size) for face in FACES])
    if not len(visible):
        return meta
    low, high = visible.min(axis=0).clip(0), np.minimum(visible.max(axis=0), np.subtract(size, 1))
    whole = np.ptp(project(projection, corners), axis=0).prod()  # NaN if it reaches behind the camera
    heading = -math.atan2(pose.rotation[2, 0], pose.rotation[0, 0])
    alpha = math.remainder(heading - math.atan2(pose.translation[0], pose.translation[2]), math.tau)
    truncation = float(np.clip(1 - np.nan_to_num((high - low).prod() / whole), 0, 1))
    return meta.model_copy(
        update={"image_box": (*low.tolist(), *high.tolist()), "truncation": truncation, "alpha": alpha}
    )
