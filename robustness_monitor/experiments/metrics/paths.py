"""The paths that a cell keeps for the report: seen from above, in the reference's world, at shared moments."""

import math

import numpy as np

from corruption_injector.durations import SECOND
from corruption_injector.geometry.tf_tree import TfTree
from corruption_injector.geometry.transform import Floats
from corruption_injector.messages.versioned import VersionedJson

from ...scoring.pose_errors import fit_vectors, positions
from ...scoring.pose_pairs import Stamps, TimedPoses, hole_after
from ...scoring.pose_series import share_a_world
from ...scoring.trajectory import Trajectory, in_common_frames

PATHS_FILE = "paths.json"
MOST_MOMENTS = 1000

Places = list[tuple[float, float] | None]  # None: it has no pose then


class StoredPaths(VersionedJson):
    """The content of a cell's paths.json. A recording's cells share their moments."""

    estimate: Places
    # Only the clean cell has the rest.
    seconds: list[float] | None = None  # from the first moment. None: poses pair by their order
    truth: Places | None = None
    axes: tuple[str, str] = ("x", "y")
    is_fitted: bool = False


def paths_from_above(
    truth: Trajectory | None, clean: Trajectory, faulted: Trajectory | None, tf: TfTree
) -> StoredPaths:
    """Where the worlds differ, the clean run is fitted to the truth, and a faulted run is moved as it was.

    A fit of its own would spread a fault's error over the whole path, and hide where it began.
    """
    reference = clean if truth is None else truth
    moments = None if reference.stamps is None or clean.stamps is None else _moments(clean)
    rows = _spread(len(clean))
    true, own = in_common_frames(reference, clean, tf)
    is_fitted = truth is not None and not share_a_world(true, own)
    true_poses, own_poses = (_sampled(each, moments, rows) for each in (true, own))
    move: Floats = np.eye(4)
    if is_fitted:
        move = _fit(true_poses, own_poses, has_axes=not (true.positions_only or own.positions_only))
    plane = [0, 2] if _is_in_camera_axes(true) else [0, 1]
    if faulted is not None:
        moved = in_common_frames(reference, faulted, tf)[1]
        return StoredPaths(estimate=_places(move @ _sampled(moved, moments, rows), plane))
    return StoredPaths(
        estimate=_places(move @ own_poses, plane),
        seconds=None if moments is None else ((moments - moments[0]) / SECOND).round(3).tolist(),
        truth=None if truth is None else _places(true_poses, plane),
        axes=("x", "xyz"[plane[1]]),
        is_fitted=is_fitted,
    )


def _is_in_camera_axes(trajectory: Trajectory) -> bool:
    """A pose file's world may have y down and z ahead, as KITTI's has. That of ROS or of fixes has z up."""
    if trajectory.world or trajectory.earth_from_world is not None:
        return False
    x, y, z = np.ptp(positions(trajectory.poses[trajectory.is_usable]), axis=0)
    return bool(z > max(x / 4, 3 * y, 1))


def _moments(clean: Trajectory) -> Stamps:
    assert clean.stamps is not None
    stamps = np.unique(clean.stamps[clean.is_usable])
    return stamps[_spread(len(stamps))]


def _spread(count: int) -> Stamps:
    return np.unique(np.linspace(0, count - 1, MOST_MOMENTS).round().astype(int))


def _sampled(trajectory: Trajectory, moments: Stamps | None, rows: Stamps) -> Floats:
    """Return its poses at the moments, or without stamps in these rows. They are NaN where it has none."""
    poses = np.full((len(rows if moments is None else moments), 4, 4), np.nan)
    if moments is None:
        poses[rows < len(trajectory)] = trajectory.poses[rows[rows < len(trajectory)]]
    elif trajectory.stamps is not None and (is_usable := trajectory.is_usable).any():
        timed = TimedPoses.sorting(trajectory.stamps[is_usable], trajectory.poses[is_usable])
        is_known = timed.brackets(moments, hole_after(timed.period))
        if is_known.any():
            poses[is_known] = timed.at(moments[is_known])
    return poses


def _fit(true: Floats, own: Floats, *, has_axes: bool) -> Floats:
    """ATE's rigid fit. A straight path leaves its roll open, so each pose's axes count too, as 1 m long."""
    is_paired, move = np.isfinite(true + own).all(axis=(1, 2)), np.eye(4)
    if not is_paired.any():
        return move
    sides = true[is_paired], own[is_paired]
    centres = [positions(each).mean(axis=0) for each in sides]
    vectors = [positions(each) - centre for each, centre in zip(sides, centres, strict=True)]
    for index, each in enumerate(sides):
        up = np.tile([0, 0, 1.0], (len(each), 1))
        axes = each[:, :3, :3].transpose(0, 2, 1).reshape(-1, 3) if has_axes else up
        vectors[index] = np.vstack([vectors[index], axes])
    move[:3, :3] = fit_vectors(*vectors).rotation
    move[:3, 3] = centres[0] - move[:3, :3] @ centres[1]
    return move


def _places(poses: Floats, plane: list[int]) -> Places:
    flat = positions(poses)[:, plane].round(3)
    return [(x, y) if math.isfinite(x + y) else None for x, y in flat.tolist()]
