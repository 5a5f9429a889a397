"""A trajectory, and its scores against a reference: ATE, RPE and KITTI's drift."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from corruption_injector.errors import InputError
from corruption_injector.geometry.tf_tree import TfTree
from corruption_injector.geometry.transform import Floats
from corruption_injector.messages.versioned import VersionedJson

from . import pose_errors
from .pose_errors import DRIFT_LENGTHS, between, centred, positions, rms, step_errors, travelled
from .pose_mounts import mount_signs
from .pose_pairs import (
    Coverage,
    PairedBy,
    PosePairs,
    Stamps,
    TimedPoses,
    UnpairedError,
    pair_in_time,
    time_covered,
)

Alignment = Literal["none", "origin", "rigid", "scale"]

FIGURES = ("ate", "ate_angle", "rpe", "rpe_angle", "drift", "drift_angle")
_OF_ORIENTATIONS = FIGURES[1:]
_LEAST_PAIRS = 3
# Errors are measured only where there are poses, so an estimate would gain by leaving out its worst.
# A slow start is usual, so the end is held to more than the whole.
LEAST_COVERAGE, _MOST_AFTER_END = 0.8, 0.05
_FARTHEST = 1e12  # metres. An estimate that has diverged further would overflow
_NAME_FRAMES = "Name their frames with --frame and --labels-frame: two that a bag's static tf ties, or one"


@dataclass(frozen=True, eq=False)
class Trajectory:
    """The poses of one frame of a robot, as they were given. A pose with a NaN is one that was lost."""

    stamps: Stamps | None  # nanoseconds. None: poses pair by their order
    poses: Floats  # (N, 4, 4)
    positions_only: bool = False
    frame: str = ""  # whose poses they are, such as base_link. Empty: not stated
    world: str = ""  # what they are measured in, such as odom
    earth_from_world: Floats | None = None  # for satellite fixes: from their east, north and up to ECEF
    has_heights: bool = True

    def __len__(self) -> int:
        return len(self.poses)

    @property
    def is_usable(self) -> NDArray[np.bool_]:
        """Which poses are finite."""
        return np.asarray((np.abs(self.poses) < _FARTHEST).all(axis=(1, 2)))

    def between(self, since: float, until: float) -> "Trajectory":
        """Return the part with these stamps. One without stamps stays whole."""
        if self.stamps is None:
            return self
        is_kept = (since <= self.stamps) & (self.stamps <= until)
        return replace(self, stamps=self.stamps[is_kept], poses=self.poses[is_kept])


@dataclass(frozen=True)
class RpeStep:
    """The stretch of a trajectory over which each relative error is measured."""

    size: float = 1
    unit: Literal["frames", "m"] = "frames"
    all_pairs: bool = False  # start at every pose, not only where the last step ended
    along_reference: bool = False  # measure metres along the reference, not the estimate

    def __post_init__(self) -> None:
        if not 0 < self.size < np.inf or (self.unit == "frames" and self.size % 1):
            raise InputError(f"A step of {self.size:g} {self.unit} is no step. Write 10 for frames, or 2.5m.")


class ErrorStatistics(BaseModel):
    """The distribution of one kind of error."""

    count: int
    rmse: float
    mean: float
    median: float
    std: float
    min: float
    max: float
    sse: float

    @classmethod
    def of(cls, errors: Floats) -> "ErrorStatistics":
        usual = {name: getattr(np, name)(errors) for name in ("mean", "median", "std", "min", "max")}
        return cls(count=len(errors), rmse=rms(errors), sse=float(errors @ errors), **usual)


class SegmentDrift(BaseModel):
    """The mean drift over the segments of one length."""

    segments: int
    drift: float
    drift_angle: float


class TrajectoryScores(VersionedJson):
    """How far an estimated trajectory lies from its reference. `withheld` says why a figure is None."""

    ate: float | None = None  # RMSE in metres
    rpe: float | None = None
    drift: float | None = None  # percent
    ate_angle: float | None = None  # RMSE in degrees
    rpe_angle: float | None = None
    drift_angle: float | None = None  # degrees per metre
    withheld: dict[str, str] = Field(default_factory=dict)
    pairs: int = 0
    paired_by: PairedBy | None = None
    coverage: float = 0.0  # the share of the reference's time that the estimate has poses for
    lost_poses: int = 0  # the estimate's that are NaN or have no fix
    statistics: dict[str, ErrorStatistics] = Field(default_factory=dict)  # of ATE and RPE, by name
    segments: int = 0
    drift_by_length: dict[int, SegmentDrift] = Field(default_factory=dict)

    def withhold(self, names: tuple[str, ...], cause: str) -> None:
        """Note why these figures are not given. The first cause holds."""
        self.withheld = dict.fromkeys(names, cause) | self.withheld

    def record(self, name: str, errors: Floats) -> None:
        """Give a figure from its errors, unless it is withheld."""
        if name not in self.withheld:
            self.statistics[name] = ErrorStatistics.of(errors)
            setattr(self, name, self.statistics[name].rmse)


def score_trajectory(
    reference: Trajectory,
    estimate: Trajectory,
    *,
    align: Alignment = "rigid",
    step: RpeStep | None = None,
    max_diff: int | None = None,
    tf: TfTree | None = None,
    partial: bool = False,
) -> TrajectoryScores:
    """Return an estimate's errors. A figure that would be wrong is withheld, with its cause.

    `max_diff`, in nanoseconds, pairs by the nearest stamp alone. `tf` ties the two trajectories' frames.
    `partial` scores an estimate that stops early or has large holes, on the part that it covers.
    """
    scores = TrajectoryScores(lost_poses=int((~estimate.is_usable).sum()))
    reference, estimate = in_common_frames(reference, estimate, tf or TfTree())
    try:
        pairs, coverage = _pair(reference, estimate, max_diff, scores)
        if not partial:
            _check_coverage(coverage)
    except UnpairedError as error:
        scores.withhold(FIGURES, str(error))
        return scores
    _check_worlds(reference, estimate, align, scores)
    _check_frames(reference, estimate, pairs, align, scores)
    if not (reference.has_heights and estimate.has_heights):
        pairs = _flattened(pairs, scores)
    pairs = _aligned(pairs, align, scores)
    for name, errors in zip(("ate", "ate_angle"), _absolute_errors(pairs), strict=True):
        scores.record(name, errors)
    _score_steps(pairs, step or RpeStep(), scores)
    _score_drift(pairs, scores)
    return scores


def with_trajectory_options(cause: str) -> str:
    """Return a cause for `monitor` or `sweep`, which name the frames with other options than `score`."""
    return cause.replace("--frame and --labels-frame", "--trajectory-frame and --truth-frame")


def in_common_frames(reference: Trajectory, estimate: Trajectory, tf: TfTree) -> tuple[Trajectory, Trajectory]:
    def are_tied(first: str, second: str) -> bool:
        return bool(first and second) and first != second and tf.is_rigid(first, second)

    def following(trajectory: Trajectory, frame: str) -> Trajectory:
        if trajectory.positions_only or not are_tied(trajectory.frame, frame):
            return trajectory
        return replace(
            trajectory, poses=trajectory.poses @ tf.lookup(trajectory.frame, frame, 0).matrix, frame=frame
        )

    reference, estimate = (
        replace(each, poses=np.where(each.is_usable[:, None, None], each.poses, np.nan))
        for each in (reference, estimate)
    )
    reference = following(reference, estimate.frame)
    estimate = following(estimate, reference.frame)
    if reference.earth_from_world is not None and estimate.earth_from_world is not None:
        move = np.linalg.inv(reference.earth_from_world) @ estimate.earth_from_world
        estimate = replace(estimate, poses=move @ estimate.poses)
    elif are_tied(reference.world, estimate.world):
        move = tf.lookup(reference.world, estimate.world, 0).matrix
        estimate = replace(estimate, poses=move @ estimate.poses, world=reference.world)
    return reference, estimate


def _pair(
    reference: Trajectory, estimate: Trajectory, max_diff: int | None, scores: TrajectoryScores
) -> tuple[PosePairs, Coverage]:
    for name, each in (("reference", reference), ("estimate", estimate)):
        if not each.is_usable.any():
            raise UnpairedError(f"the {name} has no poses" + " but NaNs, or with no fix" * bool(len(each)))
    if reference.stamps is None or estimate.stamps is None:
        pairs, coverage = _pair_in_order(reference, estimate, scores)
    else:
        timed = timed_poses(reference, "reference"), timed_poses(estimate, "estimate")
        pairs = pair_in_time(*timed, max_diff)
        coverage = time_covered(*timed)
        # Single lost poses leave no hole in time.
        is_due = (timed[0].stamps[0] <= estimate.stamps) & (estimate.stamps <= timed[0].stamps[-1])
        if is_due.any():
            coverage = coverage._replace(covered=min(coverage.covered, estimate.is_usable[is_due].mean()))
    scores.coverage = float(coverage.covered)
    scores.pairs, scores.paired_by = len(pairs.reference), pairs.paired_by
    if scores.pairs < _LEAST_PAIRS:
        raise UnpairedError(f"{_LEAST_PAIRS} poses must have a partner, and the count is {scores.pairs}")
    return pairs, coverage


def _check_coverage(coverage: Coverage) -> None:
    advice = "and its errors in the rest are unknown. --partial scores the part that it has"
    if coverage.after_end > _MOST_AFTER_END:
        raise UnpairedError(
            f"the estimate stops with {coverage.after_end:.1%} of the reference to go, {advice}"
        )
    if coverage.covered < LEAST_COVERAGE:
        raise UnpairedError(f"the estimate covers only {coverage.covered:.1%} of the reference, {advice}")


def _pair_in_order(
    reference: Trajectory, estimate: Trajectory, scores: TrajectoryScores
) -> tuple[PosePairs, Coverage]:
    if len(reference) != len(estimate):
        scores.coverage = min(int(estimate.is_usable.sum()) / len(reference), 1.0)
        raise UnpairedError(
            f"poses without stamps pair by their order, but the reference has {len(reference)} and the "
            f"estimate {len(estimate)}. Give both with stamps, or write a row of NaNs for each lost pose"
        )
    reference, estimate = (
        each if each.stamps is None else replace(each, poses=each.poses[np.argsort(each.stamps, kind="stable")])
        for each in (reference, estimate)
    )
    is_paired = reference.is_usable & estimate.is_usable
    answered = is_paired[reference.is_usable]
    coverage = Coverage(answered.mean(), answered[::-1].argmax() / len(answered))
    return PosePairs(reference.poses[is_paired], estimate.poses[is_paired], "order"), coverage


def timed_poses(trajectory: Trajectory, name: str) -> TimedPoses:
    assert trajectory.stamps is not None
    stamps, poses = trajectory.stamps[trajectory.is_usable], trajectory.poses[trajectory.is_usable]
    timed = TimedPoses.sorting(stamps, poses)
    overruled = (timed.poses[np.searchsorted(timed.stamps, stamps)] != poses).any(axis=(1, 2)).sum()
    if 2 * overruled > len(poses):
        raise UnpairedError(
            f"{overruled} of the {name}'s {len(poses)} poses share their stamp with another pose. "
            "Are its stamps set, and written with all their digits?"
        )
    return timed


def _check_worlds(
    reference: Trajectory, estimate: Trajectory, align: Alignment, scores: TrajectoryScores
) -> None:
    fixes = sum(each.earth_from_world is not None for each in (reference, estimate))
    advice = "so the paths must be fitted to each other. Use --align rigid"
    if align == "origin" and fixes < 2 and (reference.positions_only or estimate.positions_only):
        scores.withhold(("ate", "ate_angle"), f"a first pose has no orientation, {advice}")
    elif align == "none" and fixes == 1:
        scores.withhold(("ate", "ate_angle"), f"only one trajectory is tied to the Earth, {advice}")
    elif align == "none" and reference.world and estimate.world and reference.world != estimate.world:
        cause = f"no static tf ties '{reference.world}' to '{estimate.world}', {advice}"
        scores.withhold(("ate", "ate_angle"), cause)


def _check_frames(
    reference: Trajectory, estimate: Trajectory, pairs: PosePairs, align: Alignment, scores: TrajectoryScores
) -> None:
    """Poses of two frames of a robot differ by more than their errors, which no alignment takes out."""
    of_axes = FIGURES if align == "origin" else _OF_ORIENTATIONS
    is_oriented = not (reference.positions_only or estimate.positions_only)
    if reference.frame and estimate.frame and reference.frame != estimate.frame:
        cause = f"the reference follows '{reference.frame}' and the estimate '{estimate.frame}'. {_NAME_FRAMES}"
        scores.withhold(FIGURES, cause)
    for name, each, own, other in (
        ("reference", reference, pairs.reference, pairs.estimate),
        ("estimate", estimate, pairs.estimate, pairs.reference),
    ):
        if each.positions_only:
            scores.withhold(_OF_ORIENTATIONS, f"the {name} has positions only")
        elif _is_unset(own, other):
            scores.withhold(of_axes, f"the {name} moves, but its orientation is never set")
            is_oriented = False
    if is_oriented and not (reference.frame and reference.frame == estimate.frame):
        signs = mount_signs(pairs.reference, pairs.estimate)
        if signs.is_shifted:
            scores.withhold(FIGURES, f"the two move like different points of the robot. {_NAME_FRAMES}")
        if signs.is_turned:
            cause = f"the two have different axes, as a camera and a body do. {_NAME_FRAMES}"
            scores.withhold(of_axes, cause)


def _is_unset(own: Floats, other: Floats) -> bool:
    """A message's default orientation is valid, so it shows only beside a trajectory that turns."""
    if (own[:, :3, :3] != np.eye(3)).any() or not centred(own).any():
        return False
    return bool(pose_errors.sizes(between(other[:1], other))[1].max() > 5)


def _flattened(pairs: PosePairs, scores: TrajectoryScores) -> PosePairs:
    flat = pairs._replace(reference=pairs.reference.copy(), estimate=pairs.estimate.copy())
    for poses in (flat.reference, flat.estimate):
        if rms(centred(poses)[:, 2]) > max(0.3 * rms(centred(poses)), 1.0):
            scores.withhold(FIGURES, "the fixes have no altitude, and the other path is not level with z up")
        poses[:, 2, 3] = 0
    return flat


def _aligned(pairs: PosePairs, align: Alignment, scores: TrajectoryScores) -> PosePairs:
    reference, estimate = pairs.reference, pairs.estimate
    if align == "none":
        return pairs
    if align == "origin":
        return pairs._replace(estimate=reference[0] @ between(estimate[:1], estimate))
    fit, moved = pose_errors.fit_vectors(centred(reference), centred(estimate)), estimate.copy()
    scale = fit.scale if align == "scale" else 1.0
    if align == "scale" and not centred(reference).any():
        scores.withhold(FIGURES, "the reference stands still, so it gives no scale. Use --align rigid")
    moved[:, :3, :3] = fit.rotation @ estimate[:, :3, :3]
    moved[:, :3, 3] = scale * centred(estimate) @ fit.rotation.T + positions(reference).mean(axis=0)
    error = rms(positions(moved) - positions(reference))
    if fit.breadth * (scale**0.5) <= max(3 * error, 1e-4 * rms(centred(reference))):
        scores.withhold(("ate_angle",), "the path is too straight, for its error, to align the axes by")
    return pairs._replace(estimate=moved)


def _absolute_errors(pairs: PosePairs) -> tuple[Floats, Floats]:
    distances = np.linalg.norm(positions(pairs.estimate) - positions(pairs.reference), axis=1)
    return distances, pose_errors.sizes(between(pairs.estimate, pairs.reference))[1]


def _score_steps(pairs: PosePairs, step: RpeStep, scores: TrajectoryScores) -> None:
    if step.unit == "frames":
        steps = pose_errors.steps_of_frames(scores.pairs, int(step.size), all_pairs=step.all_pairs)
    else:
        path = travelled(pairs.reference if step.along_reference else pairs.estimate)
        steps = pose_errors.steps_of_metres(path, step.size, all_pairs=step.all_pairs)
    if not len(steps[0]):
        scores.withhold(("rpe", "rpe_angle"), f"the paired poses hold no step of {step.size:g} {step.unit}")
        return
    for name, errors in zip(("rpe", "rpe_angle"), step_errors(*pairs[:2], steps), strict=True):
        scores.record(name, errors)


def _score_drift(pairs: PosePairs, scores: TrajectoryScores) -> None:
    path = travelled(pairs.reference)
    if path[-1] <= DRIFT_LENGTHS[0]:
        cause = f"it needs a path of over {DRIFT_LENGTHS[0]} m, and the paired one is {path[-1]:.1f} m"
        scores.withhold(("drift", "drift_angle"), cause)
    if "drift" in scores.withheld:
        return
    for length in (each for each in DRIFT_LENGTHS if each < path[-1]):
        metres, degrees = step_errors(*pairs[:2], pose_errors.drift_steps(path, length))
        scores.drift_by_length[length] = SegmentDrift(
            segments=len(metres), drift=100 * metres.mean() / length, drift_angle=degrees.mean() / length
        )
    parts = scores.drift_by_length.values()
    scores.segments = sum(each.segments for each in parts)
    scores.drift = sum(each.drift * each.segments for each in parts) / scores.segments
    scores.drift_angle = sum(each.drift_angle * each.segments for each in parts) / scores.segments
