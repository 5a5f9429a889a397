"""A stack's trajectory against the truth, or without one, against its clean run's."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from corruption_injector.durations import SECOND
from corruption_injector.errors import InputError
from corruption_injector.geometry.tf_tree import TfTree
from corruption_injector.messages.message import Message, Stream
from corruption_injector.rig.rig import Rig

from ...scoring.files.trajectory import read_trajectory, split_source, trajectory_of
from ...scoring.trajectory import (
    LEAST_COVERAGE,
    Alignment,
    Trajectory,
    score_trajectory,
    with_trajectory_options,
)
from ..plan import Measures
from .observation import Observation
from .part import GOOD_SHARE, Part, error_in
from .paths import StoredPaths, paths_from_above
from .pose_frames import frame_doubts, frame_in_tf, likely_frames

POSE_FILE = "a pose file"  # in place of a message type
# Each one's alignment, its figure among the scores, and its unit.
_METRICS: dict[str, tuple[Alignment, str, str]] = {
    "ate": ("rigid", "ate", "m"),
    "rpe": ("rigid", "rpe", "m"),
    "drift": ("rigid", "drift", "%"),
    "ate_unaligned": ("none", "ate", "m"),
}
_PADDING, _ONE_FRAME = bytes(4), "the robot's"


def pose_file_message(path: Path, topic: str) -> Message:
    """Return a batch program's pose file as one message, so that it is kept and compared like any output."""
    found = read_trajectory(path)
    content = [
        None if found.stamps is None else found.stamps.tolist(),
        found.poses.tolist(),
        found.positions_only,
    ]
    return Message(Stream(topic, POSE_FILE, has_header=False), 0, _PADDING + json.dumps(content).encode())


class TrajectoryError:
    """The measure of ATE, RPE and drift. Once it has measured, it has the `paths` to draw, and its `notes`."""

    def __init__(self, topic: str, measures: Measures, rig: Rig) -> None:
        self._topic, self._measures, self._rig = topic, measures, rig
        self._edge = split_source(measures.trajectory)[1] if measures.trajectory else None
        self.paths: StoredPaths | None = None
        self.notes: list[str] = []

    def measure(self, trial: Observation) -> dict[str, Part]:
        estimate, clean = (self._estimate(each[self._topic], trial) for each in (trial.outputs, trial.clean))
        estimate, clean = (_following(each, self._measures.trajectory_frame) for each in (estimate, clean))
        tf = self._rig.tf(self._topic, clean.frame)
        if (truth := self._read_truth(trial)) is not None:
            truth = _following(truth, self._measures.truth_frame or truth.frame or frame_in_tf(truth, tf))
        reference = clean if truth is None else truth
        aligns: list[Alignment] = ["rigid"]
        if truth is None or (truth.world and truth.world == clean.world):  # a fit would hide a steady offset
            aligns.append("none")
        causes = self._withheld_when_clean(truth, clean, aligns, tf)
        if trial.is_faulted and (cause := _unseen(reference, trial, is_truth=truth is not None)):
            causes = dict.fromkeys((*_METRICS, "coverage"), cause)
        self.paths = paths_from_above(truth, clean, estimate if trial.is_faulted else None, tf)

        # The clean run has shown that both follow one point of the robot. A fault's errors may look as if not.
        if not (reference.frame and estimate.frame):
            reference, estimate = _following(reference, _ONE_FRAME), _following(estimate, _ONE_FRAME)
        scores = {align: score_trajectory(reference, estimate, align=align, tf=tf) for align in aligns}
        parts = {}
        for name, (align, figure, unit) in _METRICS.items():
            if found := scores.get(align):
                cause = causes.get(name) or with_trajectory_options(found.withheld.get(figure, ""))
                parts[name] = Part.of_run(
                    error_in(unit), "mean", None if cause else getattr(found, figure), cause
                )
        cause = causes.get("coverage", "")
        return parts | {
            "coverage": Part.of_run(GOOD_SHARE, "mean", None if cause else scores["rigid"].coverage, cause)
        }

    def _withheld_when_clean(
        self, truth: Trajectory | None, clean: Trajectory, aligns: Sequence[Alignment], tf: TfTree
    ) -> dict[str, str]:
        """Return why a metric has no figure in any trial. Raises if none has one."""
        sides = {"--trajectory-frame": clean, "--truth-frame": truth}
        unnamed = [flag for flag, each in sides.items() if truth is not None and not (each and each.frame)]
        advice = f"Name the {'frames' if unnamed[1:] else 'frame'} with {' and '.join(unnamed)}"
        if unnamed and len(clean) and (self._measures.trajectory_frame or self._measures.truth_frame):
            raise InputError(f"Only one of the trajectory and the truth says which frame it follows. {advice}.")
        withheld = score_trajectory(clean if truth is None else truth, clean, tf=tf).withheld
        causes = {name: with_trajectory_options(withheld[name]) for name in _METRICS if name in withheld}
        if "ate" in causes:
            raise InputError(f"The trajectory cannot be scored: {causes['ate']}")
        if truth is None or not unnamed:
            return causes
        self.notes.append(f"{self._topic} and the truth are taken to follow one frame of the robot. {advice}.")
        frames = likely_frames(self._rig, tf)
        doubts = {align: frame_doubts(truth, clean, frames, tf, align) for align in aligns}
        for name, (align, figure, _) in _METRICS.items():
            if doubt := doubts.get(align, {}).get(figure):
                causes[name] = f"when clean, {doubt}. {advice}"
        if "ate" in causes:
            raise InputError(f"The trajectory's ATE depends on its frame: {causes['ate']}.")
        return causes

    def _estimate(self, messages: Sequence[Message], trial: Observation) -> Trajectory:
        if messages and messages[0].msgtype == POSE_FILE:
            stamps, poses, positions_only = json.loads(messages[0].data[len(_PADDING) :])
            return Trajectory(
                None if stamps is None else np.array(stamps, np.int64),
                np.reshape(poses, (-1, 4, 4)),
                positions_only,
            )
        static = trial.bag.get(f"{self._topic}_static") if self._edge and messages else None
        return trajectory_of([*messages, *(trial.bag.messages([static]) if static else ())], self._edge)

    def _read_truth(self, trial: Observation) -> Trajectory | None:
        if self._measures.truth_file:
            return read_trajectory(self._measures.truth_file)
        if not self._measures.truth:
            return None
        name, edge = split_source(self._measures.truth)
        topics = [trial.bag.find(name), *filter(None, [edge and trial.bag.get(f"{name}_static")])]
        return trajectory_of(trial.bag.messages(topics), edge)


def _unseen(reference: Trajectory, trial: Observation, *, is_truth: bool) -> str | None:
    """Return why the reference cannot show the fault. A clean run may fall silent while the robot stands."""
    if reference.stamps is None or len(stamps := np.unique(reference.stamps[reference.is_usable])) < 2:
        return None
    hole = max(2.5 * np.median(np.diff(stamps)), SECOND) if is_truth else math.inf
    if (share := trial.exposure.share_seen(stamps, hole)) >= LEAST_COVERAGE:
        return None
    return f"the {'truth' if is_truth else 'clean run'} has poses for only {share:.0%} of the fault's time"


def _following(trajectory: Trajectory, frame: str | None) -> Trajectory:
    return replace(trajectory, frame=frame) if frame else trajectory
