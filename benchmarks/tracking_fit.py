"""Fits the weights of the tracker's probability of existence, and prints them.

Usage: python benchmarks/tracking_fit.py BAG CACHE SEQUENCE...

BAG and CACHE are as for benchmarks/tracking_drive.py, and sequences as for benchmarks/fusion.py. Several sets
of sources are fitted together, so that a score means the same whichever are there. The weights steer
association a little, so paste them in and fit once more.
"""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from fusion import Drive
from recorded_trials import RecordedTrials
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from tracking_drive import judged_outputs, tracking_loop
from tracking_truth import Judged, calibration, judged_frames

from corruption_injector.geometry.transform import Floats
from corruption_injector.scenario.model import FaultSpec
from robustness_monitor.fusion.tracking.existence import CLUES, clues, presence
from robustness_monitor.fusion.tracking.tracker import Tracker

MIXES = (
    ("lidar", "lidar_b", "camera"),
    ("lidar", "camera"),
    ("lidar_b", "camera"),
    ("lidar", "lidar_b"),
    ("lidar",),
)
TRIALS = {"clean": None} | {
    f"{name}-3": FaultSpec(id=name, type=name, topic=topic, severity=3)
    for name, topic in (
        ("delay", "/lidar/points"),
        ("snow", None),
        ("fog", None),
        ("gaussian_noise_lidar", None),
    )
}
SYNTHETIC_SAY = 0.1  # real detectors matter more
LEAST_ODDS_WEIGHT = 2.5  # among real objects, log-odds rank the good boxes first
RIDGE, LEAST_WEIGHT = 5.0, 0.4
# More evidence for an object must never lower its score, whatever these sequences happen to show.
AGAINST = ("youth", "unseen", "camera looked", "camera long looked")


def samples(name: str, runs: Iterable[tuple[Tracker, Iterable[tuple[int, Judged]]]]) -> tuple[Floats, Floats]:
    tables, frames = [], []
    for tracker, outputs in runs:
        for stamp, judged in outputs:
            state = tracker.state_at(stamp)
            scores = state.tracks["score"] * presence(state.tracks)
            order = np.argsort(-scores, kind="stable")
            if np.array_equal(scores[order], judged.fusion.scores):  # else a later scan has changed it since
                table = clues(state.tracks, state.votes, state.records.is_camera, state.records.credits)
                tables.append(table[order[judged.rows]])
                frames.append(judged)
    print("{}: coverage {:.1%}, ECE {:.3f}".format(name, *calibration(frames)), flush=True)
    return np.vstack(tables), np.concatenate([each.is_real for each in frames]).astype(float)


def all_samples(drives: list[Drive], trials: RecordedTrials) -> Iterator[tuple[Floats, Floats]]:
    for mix in MIXES:
        chosen = [each._replace(sources={name: each.sources[name] for name in mix}) for each in drives]
        yield samples(", ".join(mix), ((own := Tracker(len(mix)), judged_frames(each, own)) for each in chosen))
    for name, fault in TRIALS.items():
        loop = tracking_loop(trial := trials.trial(name, fault))
        yield samples(name, [(loop.fuser.tracker, judged_outputs(trial, loop))])


def fitted(parts: list[tuple[Floats, Floats]]) -> Floats:
    table, is_real = (np.concatenate(each) for each in zip(*parts, strict=True))
    says = np.repeat([1.0] * len(MIXES) + [SYNTHETIC_SAY] * len(TRIALS), [len(each) for each, _ in parts])

    def loss(weights: Floats) -> tuple[float, Floats]:
        odds = table @ weights
        value = RIDGE * weights @ weights - says @ log_expit(odds * (2 * is_real - 1))
        return value, 2 * RIDGE * weights + says * (expit(odds) - is_real) @ table

    bounds = [(None, -LEAST_WEIGHT) if name in (CLUES[0], *AGAINST) else (LEAST_WEIGHT, None) for name in CLUES]
    bounds[CLUES.index("log-odds")] = LEAST_ODDS_WEIGHT, None
    return minimize(loss, np.zeros(len(CLUES)), jac=True, bounds=bounds).x


def main() -> None:
    if not (drives := [Drive.read(Path(each)) for each in sys.argv[3:]]):
        raise SystemExit(__doc__)
    parts = list(all_samples(drives, RecordedTrials(*map(Path, sys.argv[1:3]))))
    print("WEIGHTS =", fitted(parts).round(2).tolist())


if __name__ == "__main__":
    main()
