"""A stack's trajectory against the truth, or without one, against its clean run's."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from corruption_injector.errors import InputError
from corruption_injector.messages.message import Message, Stream
from corruption_injector.rig.rig import Rig

from ...scoring.files.trajectory import FramePair, read_trajectory, split_source, trajectory_of
from ...scoring.trajectory import Trajectory, score_trajectory
from .observation import Observation
from .part import GOOD_SHARE, Part, error_in

POSE_FILE = "a pose file"  # in place of a message type
_UNITS = {"ate": "m", "rpe": "m", "drift": "%"}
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
    """The measure of ATE, RPE and drift."""

    def __init__(
        self, topic: str, edge: FramePair | None, truth: str | None, truth_file: Path | None, rig: Rig
    ) -> None:
        self._topic, self._edge, self._truth, self._truth_file, self._rig = topic, edge, truth, truth_file, rig

    def measure(self, trial: Observation) -> dict[str, Part]:
        estimate, clean = (self._estimate(each[self._topic], trial) for each in (trial.outputs, trial.clean))
        truth = self._read_truth(trial)
        reference, tf = clean if truth is None else truth, self._rig.tf(self._topic, clean.frame)
        when_clean = score_trajectory(reference, clean, tf=tf)
        causes = {name: cause.partition(". Name")[0] for name, cause in when_clean.withheld.items()}
        if when_clean.ate is None:
            raise InputError(f"The trajectory cannot be scored: {causes['ate']}")
        # The clean run has shown that both follow one point of the robot. A fault's errors may look as if not.
        if not (reference.frame and estimate.frame):
            reference, estimate = replace(reference, frame=_ONE_FRAME), replace(estimate, frame=_ONE_FRAME)
        scores = score_trajectory(reference, estimate, tf=tf)
        causes = scores.withheld | causes
        parts = {
            name: Part.of_run(
                error_in(unit), "mean", None if name in causes else getattr(scores, name), causes.get(name, "")
            )
            for name, unit in _UNITS.items()
        }
        if truth is None or (truth.world and truth.world == clean.world):  # a fit would hide a steady offset
            plain = score_trajectory(reference, estimate, align="none", tf=tf)
            parts["ate_unaligned"] = Part.of_run(
                error_in("m"), "mean", plain.ate, plain.withheld.get("ate", "")
            )
        return parts | {"coverage": Part.of_run(GOOD_SHARE, "mean", scores.coverage)}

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
        if self._truth_file:
            return read_trajectory(self._truth_file)
        if not self._truth:
            return None
        name, edge = split_source(self._truth)
        topics = [trial.bag.find(name), *filter(None, [edge and trial.bag.get(f"{name}_static")])]
        return trajectory_of(trial.bag.messages(topics), edge)
