"""Which frame of the robot a trajectory follows, where its messages do not say."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import permutations

import numpy as np

from corruption_injector.geometry.tf_tree import NoTransformError, TfTree
from corruption_injector.geometry.transform import Floats
from corruption_injector.rig.rig import Rig

from ...scoring.trajectory import Alignment, Trajectory, TrajectoryScores, score_trajectory

# A figure stands if no other frame would change it by more than this share, or than its last digit that counts.
MOST_CHANGE, LEAST_CHANGE = 0.05, 1e-3
# A frame in which the clean run's error would be this many times as large is not the one that it follows.
RULED_OUT = 2.0
_POSES_COMPARED, _SAME_POSE = 10, 1e-4


def frame_in_tf(truth: Trajectory, tf: TfTree) -> str:
    """Return the frame whose poses in tf these are, as those of `convert`'s /pose are base_link's. Or ''."""
    if truth.stamps is None or not truth.world:
        return ""
    stamps, poses = (each[truth.is_usable][:_POSES_COMPARED] for each in (truth.stamps, truth.poses))
    moving = (each for each in tf.frames if not tf.is_rigid(each, truth.world))
    for frame in sorted(moving, key=lambda each: (len(tf.lineage(each)), each)):
        pairs = []
        for stamp, pose in zip(stamps.tolist(), poses, strict=True):
            with suppress(NoTransformError):
                pairs.append((tf.lookup(truth.world, frame, stamp, slack=0).matrix, pose))
        # Any two trajectories may start at their origin.
        has_left = any(np.abs(pose - np.eye(4)).max() > 100 * _SAME_POSE for _, pose in pairs)
        if has_left and all(np.abs(found - pose).max() < _SAME_POSE for found, pose in pairs):
            return frame
    return ""


def likely_frames(rig: Rig, tf: TfTree) -> list[str]:
    """Return the frames that a pose may be of: each sensor's, and those that it is mounted on."""
    sensors = {rig.frame_of(each.topic).lstrip("/") for each in rig.streams if rig.kind(each).is_sensor}
    sensors |= {each for each in tf.children if len(tf.lineage(each, only_static=True)) == 2}
    return sorted({frame for each in sensors & tf.frames for frame in tf.lineage(each, only_static=True)})


def frame_doubts(
    truth: Trajectory, estimate: Trajectory, frames: Sequence[str], tf: TfTree, align: Alignment
) -> dict[str, str]:
    """Return why each figure cannot be given that depends on which of `frames` an unnamed side follows."""

    def scored(of_truth: str, of_estimate: str, align: Alignment) -> TrajectoryScores:
        sides = replace(truth, frame=of_truth), replace(estimate, frame=of_estimate)
        return score_trajectory(*sides, align=align, tf=tf)

    if not (others := list(_other_frames(truth, estimate, frames, tf))):
        return {}
    fitted, assumed = (scored(others[0][0], others[0][0], each) for each in ("rigid", align))
    doubts: dict[str, str] = {}
    for pair in others:
        if _is_ruled_out(other := scored(*pair, "rigid"), fitted):
            continue
        other = other if align == "rigid" else scored(*pair, align)
        for name in ("ate", "rpe", "drift"):
            own, found = getattr(assumed, name), getattr(other, name)
            if None not in (own, found) and abs(found - own) > max(MOST_CHANGE * own, LEAST_CHANGE):
                doubts.setdefault(
                    name,
                    f"it is {own:.3g} if both follow one frame, and {found:.3g} if the truth follows "
                    f"'{pair[0]}' and the estimate '{pair[1]}'",
                )
    return doubts


def _other_frames(
    truth: Trajectory, estimate: Trajectory, frames: Sequence[str], tf: TfTree
) -> Iterator[tuple[str, str]]:
    """Yield the truth's and the estimate's frame, once for each way in which the two could be mounted."""
    seen: list[Floats] = [np.eye(4)]
    for pair in permutations(dict.fromkeys(filter(None, [truth.frame, estimate.frame, *frames])), 2):
        if truth.frame in ("", pair[0]) and estimate.frame in ("", pair[1]) and tf.is_rigid(*pair):
            mount = tf.lookup(*pair, 0).matrix
            if not any(np.allclose(mount, each, atol=_SAME_POSE) for each in seen):
                seen.append(mount)
                yield pair


def _is_ruled_out(other: TrajectoryScores, assumed: TrajectoryScores) -> bool:
    errors = ((getattr(other, name), getattr(assumed, name)) for name in ("ate", "rpe"))
    return any(None not in (found, own) and found > RULED_OUT * own for found, own in errors)
