"""Fits the weights of the tracker's probability of existence, and prints them.

Usage: python benchmarks/tracking_fit.py SEQUENCE...

Sequences are as for benchmarks/fusion.py. Several sets of sources are fitted together, so that a score means
the same whichever are there. The weights steer association a little, so paste them in and fit once more.
"""

import sys
from pathlib import Path

import numpy as np
from fusion import Drive
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from tracking_truth import calibration, judged_frames

from corruption_injector.geometry.transform import Floats
from robustness_monitor.fusion.tracking.existence import CLUES, clues, presence
from robustness_monitor.fusion.tracking.tracker import Tracker

MIXES = (
    ("lidar", "lidar_b", "camera"),
    ("lidar", "camera"),
    ("lidar_b", "camera"),
    ("lidar", "lidar_b"),
    ("lidar",),
)
RIDGE = 1.0
# More evidence for an object must never lower its score, whatever these sequences happen to show.
AGAINST = ("youth", "unseen", "camera looked", "camera long looked")


def samples(drives: list[Drive], mix: tuple[str, ...]) -> tuple[Floats, Floats]:
    tables, frames = [], []
    for drive in drives:
        tracker = Tracker(len(mix))
        for stamp, judged in judged_frames(
            drive._replace(sources={name: drive.sources[name] for name in mix}), tracker
        ):
            state = tracker.state_at(stamp)
            order = np.argsort(-state.tracks["score"] * presence(state.tracks), kind="stable")
            table = clues(state.tracks, state.votes, state.records.is_camera, state.records.credits)
            tables.append(table[order[judged.rows]])
            frames.append(judged)
    print("{}: coverage {:.1%}, ECE {:.3f}".format(", ".join(mix), *calibration(frames)), flush=True)
    return np.vstack(tables), np.concatenate([each.is_real for each in frames]).astype(float)


def fitted(table: Floats, is_real: Floats) -> Floats:
    def loss(weights: Floats) -> tuple[float, Floats]:
        odds = table @ weights
        value = RIDGE * weights @ weights - log_expit(odds * (2 * is_real - 1)).sum()
        return value, 2 * RIDGE * weights + (expit(odds) - is_real) @ table

    bounds = [(None, 0) if name in (CLUES[0], *AGAINST) else (0, None) for name in CLUES]
    return minimize(loss, np.zeros(len(CLUES)), jac=True, bounds=bounds).x


def main() -> None:
    if not (drives := [Drive.read(Path(each)) for each in sys.argv[1:]]):
        raise SystemExit(__doc__)
    tables, truths = zip(*(samples(drives, mix) for mix in MIXES), strict=True)
    print("WEIGHTS =", fitted(np.vstack(tables), np.concatenate(truths)).round(2).tolist())


if __name__ == "__main__":
    main()
