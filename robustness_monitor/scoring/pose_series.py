"""An estimate's errors moment by moment, so that they can be summed over any stretch."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corruption_injector.geometry.tf_tree import TfTree
from corruption_injector.geometry.transform import Floats

from .pose_errors import positions, step_errors
from .pose_pairs import Stamps, UnpairedError, covered_gaps, pair_in_time
from .trajectory import Trajectory, in_common_frames, timed_poses


class PoseSeries(NamedTuple):
    """The errors of each paired pose and of the step to it, and the coverage of each gap in the reference."""

    stamps: Stamps  # of the pairs
    distances: Floats
    steps: Floats  # one fewer
    to_reference: Floats | None  # how the estimate was moved to start at the reference. None: it was not
    gap_ends: Stamps  # the reference's stamps
    covered: Floats
    due: Stamps
    estimate_stamps: Stamps
    is_usable: NDArray[np.bool_]  # of the estimate's poses


def share_a_world(reference: Trajectory, estimate: Trajectory) -> bool:
    if reference.earth_from_world is not None and estimate.earth_from_world is not None:
        return True
    return bool(reference.world) and reference.world == estimate.world


def pose_series(
    reference: Trajectory, estimate: Trajectory, tf: TfTree, to_reference: Floats | None = None
) -> PoseSeries | None:
    """Return None if the reference spans no time. Nothing is fitted, as that would spread a fault's error.

    Trajectories in two worlds are made to start at one pose, unless `to_reference` says how they were before.
    """
    reference, estimate = in_common_frames(reference, estimate, tf)
    if reference.stamps is None or estimate.stamps is None:
        return None
    try:
        truth, found = timed_poses(reference, "reference"), timed_poses(estimate, "estimate")
    except UnpairedError:
        return None
    if len(truth.stamps) < 2:
        return None
    stamps: Stamps = np.empty(0, np.int64)
    distances: Floats = np.empty(0)
    steps: Floats = np.empty(0)
    try:
        pairs = pair_in_time(truth, found, None) if len(found.stamps) else None
    except UnpairedError:
        pairs = None
    if pairs and pairs.stamps is not None:
        if to_reference is None and not share_a_world(reference, estimate):
            to_reference = pairs.reference[0] @ np.linalg.inv(pairs.estimate[0])
        moved = pairs.estimate if to_reference is None else to_reference @ pairs.estimate
        stamps, starts = pairs.stamps, np.arange(len(pairs.stamps) - 1)
        distances = np.linalg.norm(positions(moved) - positions(pairs.reference), axis=1)
        steps = step_errors(*pairs[:2], (starts, starts + 1))[0] if len(starts) else steps
    coverage = truth.stamps, *covered_gaps(truth, found)
    return PoseSeries(stamps, distances, steps, to_reference, *coverage, estimate.stamps, estimate.is_usable)
