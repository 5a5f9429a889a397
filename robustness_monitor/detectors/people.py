"""Pedestrians and cyclists: outlines of a person's height, with nothing above or around them."""

import numpy as np
from scipy.special import expit

from .box_fit import Outlines
from .candidates import Candidates, Examine, distances, outside, share

LEAST_SIDE = 0.6
CYCLIST_LENGTH, MAX_LENGTH, MAX_WIDTH = 1.3, 2.2, 1.1
MIN_TOP, MAX_TOP = 1.0, 2.15


def find_people(outlines: Outlines, examine: Examine) -> Candidates:
    outlines = outlines[
        (outlines["length"] < MAX_LENGTH)
        & (outlines["width"] < MAX_WIDTH)
        & (outlines["top"] > MIN_TOP)
        & (outlines["top"] < MAX_TOP)
    ]
    sides = [np.maximum(outlines[side], LEAST_SIDE) for side in ("length", "width")]
    footprints = np.column_stack([outlines["x"], outlines["y"], *sides, outlines["yaw"]])
    evidence = examine(footprints)

    is_cyclist = outlines["length"] > CYCLIST_LENGTH
    log_odds = (
        1.0
        + 0.8 * np.log(np.minimum(outlines["points"], 120) / 40)
        - outside(outlines["top"], 1.55 - 0.006 * distances(outlines), 1.9, 0.08)
        - outside(outlines["bottom"], 0, 0.55, 0.2)
        - outside(outlines["length"], 0.42, np.inf, 0.06)
        - outside(outlines["width"], 0.2, 0.75, 0.08)
        - outside(outlines["high_span"], 0, np.where(is_cyclist, 0.9, 0.65), 0.12)
        - 1.0 * is_cyclist
        - 8 * share(evidence["around"], evidence["inside"])
        - 30 * share(evidence["overhead"], evidence["inside"])
    )
    spread = 0.08 + 0.5 / np.sqrt(outlines["points"])
    # A standing person's outline says nothing of where they face.
    sigmas = np.column_stack([spread, spread, spread, np.where(is_cyclist, 0.25, np.pi / np.sqrt(12))])
    classes = np.where(is_cyclist, "cyclist", "pedestrian")
    return Candidates(classes, footprints, outlines["top"], expit(log_odds), sigmas)
