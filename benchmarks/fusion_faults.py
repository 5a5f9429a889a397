"""Silent faults in a detector's results, for benchmarks/fusion.py."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from robustness_monitor.fusion.folders import ResultSource
from robustness_monitor.fusion.readings import PinholeView
from robustness_monitor.fusion.scene import in_image
from robustness_monitor.scoring.object_table import ObjectTable

SHIFT, LATE_FRAMES, GHOSTS = 2.0, 5, 10
USUAL_HEIGHT = 1.6  # from which an image box's depth is guessed

Frames = dict[int, ObjectTable]


def silent(source: ResultSource, camera: PinholeView) -> Frames:
    return {}


def frozen(source: ResultSource, camera: PinholeView) -> Frames:
    return dict.fromkeys(source.frames, source.frames[min(source.frames)])


def late(source: ResultSource, camera: PinholeView) -> Frames:
    """Under fresh stamps, since a file has none but its name."""
    frames = source.frames
    return {
        number + LATE_FRAMES: found for number, found in frames.items() if number + LATE_FRAMES <= max(frames)
    }


def shifted(source: ResultSource, camera: PinholeView, forward: float, left: float) -> Frames:
    focal, centre = -camera.projection[0, 1], np.tile(camera.projection[:2, 0], 2)

    def shift(found: ObjectTable) -> ObjectTable:
        if not source.is_camera:
            return replace(found, boxes=found.boxes + np.array([forward, left, 0, 0, 0, 0, 0]))
        depths = focal * USUAL_HEIGHT / (found.image_boxes[:, 3:] - found.image_boxes[:, 1:2])
        moved = (found.image_boxes - centre) * depths - focal * left * np.array([1, 0, 1, 0])
        return replace(found, image_boxes=centre + moved / (depths + forward))

    return {number: shift(found) for number, found in source.frames.items()}


def ghosts(source: ResultSource, camera: PinholeView) -> Frames:
    """Cars and pedestrians on the road ahead, with the scores of the source's best twentieth."""
    rng = np.random.default_rng(0)
    scores = np.concatenate([found.scores for found in source.frames.values()])
    best = scores[scores >= np.quantile(scores, 0.95)]

    def flood(found: ObjectTable) -> ObjectTable:
        is_car, x = rng.random(GHOSTS) < 0.5, rng.uniform(6, 45, GHOSTS)
        sizes = np.where(is_car[:, None], (3.9, 1.6, 1.5), (0.8, 0.6, 1.75))
        y, yaw = x * rng.uniform(-0.6, 0.6, GHOSTS), rng.uniform(-np.pi, np.pi, GHOSTS)
        boxes = np.column_stack([x, y, sizes[:, 2] / 2 - 1.65, sizes, yaw])
        return ObjectTable.of(
            [*found.classes, *np.where(is_car, "car", "pedestrian")],
            scores=np.append(found.scores, rng.choice(best, GHOSTS)),
            boxes=np.vstack([found.boxes, boxes * (np.nan if source.is_camera else 1)]),
            image_boxes=np.vstack([found.image_boxes, in_image(boxes, camera, least_share=0)]),
        )

    return {number: flood(found) for number, found in source.frames.items()}


FAULTS: dict[str, Callable[[ResultSource, PinholeView], Frames]] = {
    "silent": silent,
    "frozen": frozen,
    "late": late,
    "shifted left": partial(shifted, forward=0, left=SHIFT),
    "shifted ahead": partial(shifted, forward=SHIFT, left=0),
    "ghosts": ghosts,
}
