"""How a sensor has moved through the world, by tf."""

import math
from contextlib import suppress

import numpy as np

from corruption_injector.durations import MILLISECOND
from corruption_injector.geometry.tf_tree import NoTransformError, TfTree
from corruption_injector.geometry.transform import IDENTITY, Transform

SAME_INSTANT = 5 * MILLISECOND
MOTION_SPAN, TF_SLACK = 300 * MILLISECOND, 200 * MILLISECOND
MOVED_METRES, TURNED_RADIANS = 0.03, 0.005


def has_moved(
    tree: TfTree,
    frame: str,
    start: int,
    end: int,
    metres: float = MOVED_METRES,
    radians: float = TURNED_RADIANS,
) -> bool | None:
    """Whether a frame moved between two stamps, or just before two equal ones. None if tf does not say."""
    if tree.root(frame) == tree.static_root(frame):
        return None
    try:
        step = tree.lookup_across_time(frame, end, frame, start if start < end else end - MOTION_SPAN, TF_SLACK)
    except NoTransformError:
        return None
    turn = np.linalg.norm(step.rotation - np.eye(3)) / math.sqrt(2)
    return bool(np.linalg.norm(step.translation) > metres or turn > radians)


def travel(tree: TfTree, frame: str, start: int, end: int) -> Transform:
    """Return the transform from a frame at one time to itself at another. Without odometry, it stands."""
    if abs(end - start) > SAME_INSTANT:
        with suppress(NoTransformError):
            return tree.lookup_across_time(frame, end, frame, start, TF_SLACK)
    return IDENTITY
