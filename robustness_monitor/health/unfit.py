"""What needs no baseline: content that is sick in any scene, and a warm-up that may not have been healthy."""

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from .coverage import SECTOR_DEGREES, Sectors, describe_gap, gaps_in, middle_of
from .findings import Finding
from .levels import Ranges
from .scan_measures import SECTORS

BLACK, WHITE = 0.02, 0.98  # of white
LEAST_READINGS = 0.002
DOUBTED_CLUTTER, DOUBTED_FAR_ECHO = 0.05, 0.15
DOUBTED_CLOUD_DEGREES, DOUBTED_LASER_DEGREES = 30, 50
# Check, measure, its range in a healthy sensor, and words. Real recordings reach half as far.
_PLAUSIBLE = (
    ("range_noise", "range_noise", 0, 0.06, "range noise of {:.3f} m"),
    ("range_noise", "laser_noise", 0, 0.04, "range noise of {:.3f} m"),
    ("pixel_noise", "pixel_noise", 0, 0.07, "pixel noise of {:.0%} of white"),
    ("pixel_noise", "speckles", 0, 0.09, "speckles in {:.0%} of the pixels"),
    ("exposure", "brightness", 0.02, 0.95, "a brightness of {:.0%} of white"),
    ("count", "readings", 0.03, 1, "a depth in only {:.1%} of the pixels"),
)


def sick_states(levels: Mapping[str, float]) -> Iterator[Finding]:
    """Find content that is of no use, whatever the warm-up showed."""
    if levels.get("points") == 0:
        yield Finding("count", math.inf, "no points")
    if levels.get("readings", 1) < LEAST_READINGS:
        yield Finding("count", math.inf, "no valid depth")
    if levels.get("lightest", 1) <= BLACK:
        yield Finding("exposure", math.inf, "dark: the image is black")
    if levels.get("darkest", 0) >= WHITE:
        yield Finding("exposure", math.inf, "overexposed: the image is white")


def doubted_levels(usual: Ranges, factor: Callable[[str], float]) -> Iterator[str]:
    """Say what a warm-up showed that a healthy sensor seldom does. `factor` gives the user's for a check."""
    for check, measure, least, most, words in _PLAUSIBLE:
        if measure in usual:
            low, high = usual[measure]
            if high < least / factor(check) or low > most * factor(check):
                yield words.format((low + high) / 2)
    if {"clutter", "far_echo"} <= usual.keys():
        is_cluttered = usual["clutter"][0] > DOUBTED_CLUTTER * factor("clutter")
        if is_cluttered and usual["far_echo"][1] < DOUBTED_FAR_ECHO / factor("attenuation"):
            yield "near clutter and faint far echoes, as in fog"


def doubted_gaps(
    seen: Sectors, swept: Sectors | None, factor: float, side: Callable[[float], str]
) -> Iterator[str]:
    """Say where a scanner has never had a return. Only a LaserScan tells which sectors it has `swept`."""
    if swept is None and 2 * np.count_nonzero(seen) <= SECTORS + 2:
        return  # one that does not look all round
    least = factor * (DOUBTED_CLOUD_DEGREES if swept is None else DOUBTED_LASER_DEGREES)
    for gap in gaps_in(~seen if swept is None else ~seen & swept, ends=seen):
        # Most robots hide some of a 2D scanner's view, but not that ahead.
        if len(gap) * SECTOR_DEGREES >= least and (swept is None or side(middle_of(gap)) == "front"):
            yield describe_gap(gap, side)
