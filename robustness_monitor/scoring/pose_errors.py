"""The errors between two paired arrays of poses, each of shape (N, 4, 4)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from corruption_injector.geometry.transform import Floats

Indices = NDArray[np.intp]
Steps = tuple[Indices, Indices]  # the first and the last pose of each

DRIFT_LENGTHS = tuple(range(100, 900, 100))
_DRIFT_STRIDE = 10
_STEP_TOLERANCE = 0.1  # of a step in metres that starts at every pose


class PointFit(NamedTuple):
    """The turn and the scale that bring one set of vectors nearest to another."""

    rotation: Floats
    scale: float
    breadth: float  # their common spread across their main direction, which is what pins the turn about it


def fit_vectors(target: Floats, source: Floats) -> PointFit:
    """Return Umeyama's fit about the origin. On a line many turns fit, and all leave the same residual."""
    left, spreads, right = np.linalg.svd(target.T @ source / len(source))
    signs = np.array([1, 1, np.sign(np.linalg.det(left @ right))])
    power = rms(source) ** 2
    return PointFit(left * signs @ right, float(spreads @ signs / power) if power else 1.0, spreads[1] ** 0.5)


def rms(vectors: Floats) -> float:
    """Return the root of the mean squared length."""
    return float(np.linalg.norm(vectors) / len(vectors) ** 0.5)


def positions(poses: Floats) -> Floats:
    return poses[:, :3, 3]


def centred(poses: Floats) -> Floats:
    """Return the positions from their mean, which are exactly zero if there is no motion."""
    from_first = positions(poses) - positions(poses)[0]
    return np.asarray(from_first - from_first.mean(axis=0))


def between(first: Floats, second: Floats) -> Floats:
    """Return each of the second poses as seen from the first."""
    shifted = second.copy()
    shifted[:, :3, 3] -= positions(first)
    shifted[:, :3] = first[:, :3, :3].transpose(0, 2, 1) @ shifted[:, :3]
    return shifted


def turns(poses: Floats) -> Floats:
    """Return the rotation vectors. The arccosine of the trace would magnify a file's rounding."""
    return np.asarray(Rotation.from_matrix(poses[:, :3, :3]).as_rotvec())


def sizes(errors: Floats) -> tuple[Floats, Floats]:
    """Return each pose's distance in metres, and its angle in degrees."""
    return np.linalg.norm(positions(errors), axis=1), np.degrees(np.linalg.norm(turns(errors), axis=1))


def step_errors(reference: Floats, estimate: Floats, steps: Steps) -> tuple[Floats, Floats]:
    """Return by how many metres and degrees the two motions over each step differ."""
    starts, ends = steps
    return sizes(between(*(between(poses[starts], poses[ends]) for poses in (reference, estimate))))


def travelled(poses: Floats) -> Floats:
    """Return the length of the path up to each pose."""
    return np.append(0.0, np.linalg.norm(np.diff(positions(poses), axis=0), axis=1).cumsum())


def steps_of_frames(count: int, frames: int, *, all_pairs: bool) -> Steps:
    frames = min(frames, count)
    starts = np.arange(0, count - frames, 1 if all_pairs else frames)
    return starts, starts + frames


def steps_of_metres(path: Floats, metres: float, *, all_pairs: bool) -> Steps:
    """Return steps along a `travelled` path: end to end from the first pose, or the nearest from each pose."""
    beyond = np.maximum(np.searchsorted(path, path + metres), np.arange(len(path)) + 1)
    if not all_pairs:
        marks = [0]
        while beyond[marks[-1]] < len(path):
            marks.append(beyond[marks[-1]])
        return np.array(marks[:-1], np.intp), np.array(marks[1:], np.intp)
    # Of the poses of a standstill, the first ends the step.
    candidates = np.searchsorted(path, path[np.minimum([beyond - 1, beyond], len(path) - 1)])
    misses = np.abs(path[candidates] - path - metres)
    starts = np.flatnonzero(misses.min(axis=0) <= _STEP_TOLERANCE * metres)
    return starts, candidates[misses.argmin(axis=0)[starts], starts]


def drift_steps(path: Floats, metres: float) -> Steps:
    """Return the KITTI odometry benchmark's segments of one length, along the reference's path."""
    starts = np.arange(0, len(path), _DRIFT_STRIDE)
    ends = np.searchsorted(path, path[starts] + metres, side="right")
    return starts[ends < len(path)], ends[ends < len(path)]
