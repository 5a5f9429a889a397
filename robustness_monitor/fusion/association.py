"""Which sources' objects are the same object."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from corruption_injector.geometry.transform import Floats

from .readings import Indices
from .scene import FusionScene, Mask

NOBODY = -1
LEAST_LIKENESS = 0.02  # 2.8 standard deviations apart


def associate(scene: FusionScene, likeness: Floats, trusts: Floats, is_camera: Mask) -> Indices:
    """(objects, sources): each object's row in the scene, or NOBODY.

    Each source that has any trust, the most trusted first and cameras last, is assigned optimally to the
    objects so far. A 3D box that is left over starts a new one.
    """
    members = np.empty((0, len(scene.image_boxes)), np.int64)
    roots = np.sqrt(scene.scores + 1e-3)
    for source in sorted(np.flatnonzero(trusts).tolist(), key=lambda each: (is_camera[each], -trusts[each])):
        start, end = np.searchsorted(scene.sources, (source, source + 1))
        if not (len(members) or is_camera[source]):
            members = _alone(np.arange(start, end), source, len(trusts))
            continue
        filled = np.where(members == NOBODY, members.max(axis=1, keepdims=True), members).T
        alike = likeness[filled, start:end].max(axis=0)
        is_close = alike >= LEAST_LIKENESS
        # A detector's faint second box must not take the place of its first.
        gains = is_close * alike * roots[filled].max(axis=0)[:, None] * roots[start:end]
        objects, found = linear_sum_assignment(gains, maximize=True)
        is_pair = is_close[objects, found]
        members[objects[is_pair], source] = start + found[is_pair]
        if not is_camera[source]:
            left_over = np.flatnonzero(np.bincount(found[is_pair], minlength=end - start) == 0)
            members = np.concatenate([members, _alone(start + left_over, source, len(trusts))])
    return members


def _alone(rows: Indices, source: int, count: int) -> Indices:
    members = np.full((len(rows), count), NOBODY)
    members[:, source] = rows
    return members
