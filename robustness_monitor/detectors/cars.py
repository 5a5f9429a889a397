"""Cars. A scan shows only their near faces, so each outline is grown to a car's size and then tested."""

import numpy as np
from scipy.special import expit, logit

from corruption_injector.geometry.transform import Floats

from .box_fit import Outlines
from .candidates import MIN_SCORE, Candidates, Examine, distances, outside, share
from .rays import Evidence

LENGTH, WIDTH, HEIGHT = 4.0, 1.68, 1.45
MAX_LENGTH, MAX_WIDTH = 6.2, 2.7
SIDE_VIEW_LENGTH = 3.0
MIN_TOP, MIN_SPAN = 0.6, 0.6
# Whether the outline's longer side is the car's width, and whether the car extends away from the sensor
# (1) or towards it (-1), as it may behind something else: lengthways, then sideways.
PLACEMENTS = np.array([(0, 1, 1), (0, -1, 1), (1, 1, 1), (1, 1, -1), (1, -1, 1)])


def find_cars(outlines: Outlines, examine: Examine, crosswise_cost: float = 0.8) -> Candidates:
    outlines = outlines[
        (outlines["length"] > MIN_SPAN)
        & (outlines["length"] < MAX_LENGTH)
        & (outlines["width"] < MAX_WIDTH)
        & (outlines["top"] > MIN_TOP)
        & (outlines["bottom"] < 1.3)
    ]
    source, placement = np.divmod(np.arange(len(outlines) * len(PLACEMENTS)), len(PLACEMENTS))
    is_possible = (PLACEMENTS[placement, 0] == 0) | (outlines["length"][source] < MAX_WIDTH)
    source, placements = source[is_possible], PLACEMENTS[placement[is_possible]]
    outlines = outlines[source]

    is_end_on = placements[:, 0] == 1
    seen = np.column_stack([outlines["length"], outlines["width"]])
    seen[is_end_on] = seen[is_end_on, ::-1]
    footprints = _grown(outlines, seen, outlines["yaw"] + is_end_on * np.pi / 2, placements[:, 1:])
    log_odds = _shape_odds(outlines, seen) + _placement_odds(footprints, placements, crosswise_cost)
    hopeful = np.flatnonzero(log_odds > logit(MIN_SCORE))  # the beams can only lower the odds
    log_odds[hopeful] += _beam_odds(examine(footprints[hopeful]))

    heights = np.maximum(outlines["top"], HEIGHT)
    sigmas = _sigmas(outlines, unseen=footprints[:, 2:4] - seen)
    cars = Candidates(np.full(len(outlines), "car"), footprints, heights, expit(log_odds), sigmas)
    best_first = np.argsort(-log_odds, kind="stable")
    return cars.select(best_first[np.unique(source[best_first], return_index=True)[1]])


def _grown(outlines: Outlines, seen: Floats, yaw: Floats, directions: Floats) -> Floats:
    size = np.maximum(seen, (LENGTH, WIDTH))
    centre = np.column_stack([outlines["x"], outlines["y"]])
    for axis, unit in enumerate(
        (np.column_stack([np.cos(yaw), np.sin(yaw)]), np.column_stack([-np.sin(yaw), np.cos(yaw)]))
    ):
        away = np.sign((centre * unit).sum(axis=1))
        centre = centre + unit * (away * directions[:, axis] * (size - seen)[:, axis] / 2)[:, None]
    return np.column_stack([centre, size, yaw])


def _shape_odds(outlines: Outlines, seen: Floats) -> Floats:
    # The farther away, the wider apart the beams, and the more of the roof they can miss.
    least_top = 1.3 - 0.01 * distances(outlines)
    # Seen from the side, a car shows little of its width. What tells it from a fence is its short roof.
    is_side_view = seen[:, 0] > SIDE_VIEW_LENGTH
    roof_share = outlines["high_span"] / outlines["length"]
    least_width = np.where(is_side_view & (roof_share < 0.75), 0.3, 1.2)
    return (
        1.0
        + 0.8 * np.log(np.minimum(outlines["points"], 250) / 40)
        - outside(outlines["top"], least_top, 1.85, 0.12)
        - outside(outlines["bottom"], 0, 0.6, 0.3)
        - outside(seen[:, 0], 0, 5.0, 0.3)
        - is_side_view * outside(roof_share, 0, 0.85, 0.1)
        - outside(seen[:, 1], least_width, 2.0, 0.3)
        - outside(outlines["length"], 1.4, np.inf, 0.3)
        - outside(outlines["low_inset"], 0, 0.2, 0.1)
        + np.clip(outlines["high_inset"] - outlines["low_inset"], -0.1, 0.25) / 0.15
        + 3 * (np.minimum(outlines["darkness"], 0.6) - 0.3)
    )


def _beam_odds(evidence: Evidence) -> Floats:
    return (
        -8 * share(evidence["passed"], evidence["stopped"])
        - 1 * share(evidence["blocked"], evidence["stopped"])
        - 8 * share(evidence["around"], evidence["inside"])
        - 15 * share(evidence["overhead"], evidence["inside"])
    )


def _placement_odds(footprints: Floats, placements: Floats, crosswise_cost: float) -> Floats:
    """Most cars point along the street, as the sensor does, and show their near corner."""
    return -crosswise_cost * np.sin(footprints[:, 4]) ** 2 - 0.6 * (placements[:, 1:] < 0).any(axis=1)


def _sigmas(outlines: Outlines, unseen: Floats) -> Floats:
    """They grow with the part of the car that had to be assumed, and as the points thin out."""
    sparseness = 1 / np.sqrt(outlines["points"])
    return np.column_stack(
        [
            0.15 + 0.07 * unseen[:, 0] + 1.2 * sparseness,
            0.08 + 0.07 * unseen[:, 1] + 0.8 * sparseness,
            0.07 + 0.4 * sparseness,
            0.03 + 0.02 * unseen[:, 0] + 0.5 * sparseness,
        ]
    )
