"""Fusion of real detections, clean and with one source sick. Exits with 1 if the default rule misses a target.

Usage: python benchmarks/fusion.py [--episodes] SEQUENCE...

Each sequence is a folder with label.txt, calib.txt, the result folders lidar and lidar_b, and rrc_car.txt and
yolox_pedestrian.txt, whose rows are: frame,left,top,right,bottom,score. Figures are 3D AP at moderate
difficulty and 40 recall steps, as cars / pedestrians. With --episodes, a fault is off and on for 3 s in turn.
"""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from fusion_faults import FAULTS, Frames
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

from corruption_injector.geometry.transform import Floats
from robustness_monitor.fusion.folders import ResultSource, cameras, fuse_frames
from robustness_monitor.fusion.names import RULE_NAMES
from robustness_monitor.scoring.files.kitti import read_sightings
from robustness_monitor.scoring.kitti import KittiEvaluation
from robustness_monitor.scoring.object_table import NOTHING_SEEN, ObjectTable
from robustness_monitor.scoring.overlap import image_ious

LIDARS = ("lidar", "lidar_b")
CAMERA_FILES = {"car": "rrc_car.txt", "pedestrian": "yolox_pedestrian.txt"}
MOST_LOSS, EPISODE_FRAMES = 2.0, 30


class Drive(NamedTuple):
    labels: Frames
    sources: Mapping[str, ResultSource]
    calibration: Path

    @classmethod
    def read(cls, folder: Path) -> "Drive":
        labels = read_sightings(folder / "label.txt", "labels", has_scores=False)
        found = {name: read_sightings(folder / name, "detections", has_scores=True) for name in LIDARS}
        tables = [
            np.loadtxt(folder / file, delimiter=",", ndmin=2).reshape(-1, 6) for file in CAMERA_FILES.values()
        ]
        classes, rows = np.repeat(list(CAMERA_FILES), list(map(len, tables))), np.vstack(tables)
        seen = ObjectTable.of(classes, scores=rows[:, 5], image_boxes=rows[:, 1:5])
        found["camera"] = {number: seen[rows[:, 0] == number] for number in range(max(labels) + 1)}
        return cls(labels, {name: ResultSource.of(each) for name, each in found.items()}, folder / "calib.txt")

    def without(self, name: str) -> "Drive":
        return self._replace(sources={other: each for other, each in self.sources.items() if other != name})

    def faulted(self, name: str, fault: str, *, in_episodes: bool = False) -> "Drive":
        source = self.sources[name]
        frames = FAULTS[fault](source, cameras(self.calibration, self.sources)(0))
        if in_episodes:
            frames = {number: found for number, found in frames.items() if number // EPISODE_FRAMES % 2} | {
                number: found for number, found in source.frames.items() if not number // EPISODE_FRAMES % 2
            }
        return self._replace(sources={**self.sources, name: ResultSource.of(frames)})

    def fused(self, rule: str) -> Frames:
        return {number: found for number, found, _ in fuse_frames(self.sources, self.calibration, rule)}

    def rescored(self) -> Frames:
        """The plain baseline: each `lidar` box gets the mean of its score and that of its camera box."""
        frames = {}
        for number, found in self.sources["lidar"].frames.items():
            seen = self.sources["camera"].frames.get(number, NOTHING_SEEN)
            ious = image_ious(found.image_boxes, seen.image_boxes) * (found.classes[:, None] == seen.classes)
            rows, columns = linear_sum_assignment(ious * (ious >= 0.5), maximize=True)
            scores = expit(found.scores)
            scores[rows] += seen.scores[columns] * (ious[rows, columns] >= 0.5)
            frames[number] = replace(found, scores=scores / 2)
        return frames


def average_precisions(runs: Iterable[tuple[Drive, Mapping[int, ObjectTable]]]) -> Floats:
    evaluation = KittiEvaluation()
    for drive, frames in runs:
        for number in range(max(*drive.labels, *frames) + 1):
            evaluation.add(drive.labels.get(number, NOTHING_SEEN), frames.get(number, NOTHING_SEEN))
    result = evaluation.result()
    return np.array([result[name]["3d"]["R40"][1] for name in ("Car", "Pedestrian")])


def by_rule(drives: list[Drive]) -> Floats:
    return np.array([average_precisions((each, each.fused(rule)) for each in drives) for rule in RULE_NAMES])


def show(name: str, figures: Floats, style: str = ".2f") -> None:
    cells = (f"{cars:{style}} / {people:{style}}" for cars, people in figures.reshape(-1, 2))
    print("|", " | ".join([name, *cells]), "|", flush=True)


def main() -> int:
    in_episodes = "--episodes" in sys.argv
    if not (drives := [Drive.read(Path(each)) for each in sys.argv[1:] if each != "--episodes"]):
        raise SystemExit(__doc__)
    rivals = {name: average_precisions((each, each.sources[name].frames) for each in drives) for name in LIDARS}
    rivals["plain baseline"] = average_precisions((each, each.rescored()) for each in drives)
    for name, figures in rivals.items():
        show(name, figures, ".4f")
    print("\n| |", " | ".join(RULE_NAMES), "|")
    show("all three", clean := by_rule(drives))
    worst = 0.0
    for name in drives[0].sources:
        show(f"without {name}", healthy := by_rule([each.without(name) for each in drives]))
        for fault in FAULTS:
            change = by_rule([each.faulted(name, fault, in_episodes=in_episodes) for each in drives]) - healthy
            show(f"{name} {fault}", change, "+.1f")
            worst = max(worst, -change[0].min())
    lead = (clean[0] - np.max(list(rivals.values()), axis=0)).min()
    print(f"\nThe default leads by at least {lead:.2f} when clean, and loses at most {worst:.2f} to a fault.")
    return bool(lead <= 0 or worst > MOST_LOSS)


if __name__ == "__main__":
    sys.exit(main())
