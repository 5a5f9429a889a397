"""What a LaserScan says about its scanner.

No beam of a level scanner is sure to hit anything, so how much it sees says little. What counts is how
smooth its smoothest surfaces are, and a wide sector that empties or is covered from one scan to the next.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corruption_injector.durations import MILLISECOND
from corruption_injector.geometry.transform import Floats
from corruption_injector.messages.codecs import decode, read_fields
from corruption_injector.messages.message import Message
from corruption_injector.messages.points import Indices
from corruption_injector.rig.sensor import Sensor

from .coverage import SECTOR_DEGREES, Sectors, describe_gap, gaps_in
from .findings import Finding
from .scan_measures import BEND_PER_SIGMA, SECTORS

WINDOW = 0.05  # metres. Nearer returns are from a cover or dirt
# Metres. A bag or a hand returns from just beyond range_min, within these bounds.
COVER_MARGIN, COVER_RANGES = 0.1, (0.2, 0.3)
COVERED_DEGREES = 75  # more than a passing leg or a door's frame takes
PATCH, LEAST_PATCHES = 24, 3
# A triangulating scanner's noise grows with range, so it is counted in full only up to here.
NOISE_RANGE = 4.0
SURFACE_STEP = 0.03  # of the range, between the two neighbours of a beam that should have hit too
# Returns beyond this share of range_max come and go with the least change of distance.
SURE_REACH = 0.7
LOST_DEGREES, FAR_LOST_DEGREES, STEADY_SCANS = 30, 60, 2
LONGEST_STEP = 450 * MILLISECOND
SAME_PLACE = 0.9


class LaserView(NamedTuple):
    """Which sectors of a scan have beams, any return, and mostly returns that are well within reach."""

    swept: Sectors
    seen: Sectors
    filled: Sectors
    near: Sectors  # it has returns, and all are as near as a cover
    clear: Sectors  # it has none within twice that


def measure_laser(message: Message, sensor: Sensor) -> tuple[dict[str, float], LaserView]:
    points, wire = decode(message, sensor.conventions).content, read_fields(message)
    ranges = np.full(len(wire.ranges), np.nan)
    ranges[points.source] = wire.ranges[points.source]
    ranges[ranges < WINDOW] = np.nan
    is_return = ~np.isnan(ranges)
    angles = np.nan_to_num(wire.angle_min + wire.angle_increment * np.arange(len(ranges)), posinf=0, neginf=0)
    sectors = (np.degrees(angles) // SECTOR_DEGREES % SECTORS).astype(np.intp)
    is_sure = ranges < (SURE_REACH * wire.range_max if wire.range_max > 0 else np.inf)
    beams, returns, sure = (np.bincount(sectors, each, SECTORS) for each in (None, is_return, is_sure))
    cover = np.clip(np.nan_to_num(wire.range_min) + COVER_MARGIN, *COVER_RANGES)
    beyond, close = (np.bincount(sectors, each, SECTORS) for each in (ranges > cover, ranges < 2 * cover))
    levels = {"points": float(is_return.sum()), **_noise(ranges), **_holes(ranges)}
    near = (returns > 0) & (beyond == 0)
    return levels, LaserView(beams > 0, returns > 0, 2 * sure > beams, near, close == 0)


def wholly_covered(scan: LaserView) -> Iterator[Finding]:
    if scan.near.any() and not (scan.seen & ~scan.near).any():
        yield Finding("count", math.inf, "covered: every return is from right at the scanner")


def _noise(ranges: Floats) -> dict[str, float]:
    """From the smoother patches, since foliage and chair legs are rough too."""
    bends = np.abs(np.diff(ranges, 2))
    bends, ranges = bends[~np.isnan(bends)], ranges[1:-1][~np.isnan(bends)]
    if len(bends) < LEAST_PATCHES * PATCH:
        return {}
    scales = {"laser_noise": np.maximum(np.sqrt(ranges / NOISE_RANGE), 1), "relative_laser_noise": ranges}
    medians = {name: np.sort(np.median(_patches(bends / scale), axis=1)) for name, scale in scales.items()}
    return {name: float(each[len(each) // 6]) / BEND_PER_SIGMA for name, each in medians.items()}


def _holes(ranges: Floats) -> dict[str, float]:
    """The share of beams that miss a surface which both their neighbours hit, in the median patch."""
    on_surface = np.abs(ranges[2:] - ranges[:-2]) < SURFACE_STEP * ranges[2:]
    patches = _patches(np.isnan(ranges[1:-1])[on_surface])
    return {"laser_holes": float(np.median(patches.mean(axis=1)))} if len(patches) >= LEAST_PATCHES else {}


def _patches(values: NDArray[np.generic]) -> Floats:
    return values[: len(values) // PATCH * PATCH].reshape(-1, PATCH).astype(np.float64)


def learn_filled(scans: Sequence[LaserView]) -> list[bool]:
    """Return which sectors were always filled."""
    return [bool(each) for each in np.all([scan.filled for scan in scans], axis=0)]


class Cover:
    """The check that nothing has come right up to a wide sector at once. A wall comes nearer by degrees."""

    def __init__(self) -> None:
        self._clear: deque[Sectors] = deque(maxlen=STEADY_SCANS)
        self._covered = np.zeros(SECTORS, bool)

    def forget_scans(self) -> None:
        self._clear.clear()

    def finding(self, scan: LaserView, factor: float, side: Callable[[float], str]) -> Finding:
        covered = scan.near & np.any([self._covered, *self._clear], axis=0)
        self._clear.append(scan.clear)
        widest = max(gaps_in(covered, ends=scan.swept & ~scan.near), key=len, default=())
        excess = len(widest) * SECTOR_DEGREES / COVERED_DEGREES
        self._covered = covered & (excess >= factor)
        return Finding("sector", excess, describe_gap(np.asarray(widest), side, "covered") if excess else "")


class Blockage:
    """The check that no wide sector of a LaserScan has emptied at once. A scene changes a little at a time."""

    def __init__(self) -> None:
        self._recent: deque[LaserView] = deque(maxlen=STEADY_SCANS)
        self._lost, self._cover = np.zeros(SECTORS, bool), Cover()
        self._stamp: int | None = None
        self._step = 0

    def findings(
        self,
        scan: LaserView,
        stamp: int,
        usual: Sequence[bool] | None,
        factor: float,
        side: Callable[[float], str],
    ) -> Iterator[Finding]:
        """`usual` are the baseline's filled sectors, which stand for the scan before the first."""
        step = -1 if self._stamp is None else stamp - self._stamp
        if not 0 <= step <= max(LONGEST_STEP, 2.5 * self._step):
            self._recent.clear()
            self._cover.forget_scans()
        self._stamp, self._step = stamp, step
        gaps = gaps_in(~scan.seen & scan.swept, ends=scan.seen)
        newly, gained = self._emptied(scan, np.array(usual) if usual and step < 0 else None)
        newly |= self._emptied_far(scan, gaps, factor)
        self._recent.append(scan)

        self._lost &= ~scan.seen
        degrees, reason = 0, ""
        for gap in gaps:
            # As the robot turns, an empty view moves on, and as much fills on its other side.
            lost = (
                max(int(self._lost[gap].sum()), int((self._lost | newly)[gap].sum()) - gained) * SECTOR_DEGREES
            )
            is_blocked = lost >= LOST_DEGREES * factor
            self._lost[gap] = (self._lost | newly)[gap] & is_blocked
            if lost > degrees:
                degrees, reason = lost, describe_gap(gap[self._lost[gap]], side) if is_blocked else ""
        yield Finding("sector", degrees / LOST_DEGREES, reason)
        yield self._cover.finding(scan, factor, side)

    def _emptied_far(self, scan: LaserView, gaps: Sequence[Indices], factor: float) -> Sectors:
        """The sectors lost at any range, if they are more than a wall loses as it slips out of reach."""
        lost = np.zeros(SECTORS, bool)
        if len(self._recent) == STEADY_SCANS:
            steady = np.all([each.seen for each in self._recent], axis=0)
            gained = (scan.seen & ~self._recent[-1].seen).sum()
            for gap in gaps:
                if (steady[gap].sum() - gained) * SECTOR_DEGREES >= FAR_LOST_DEGREES * factor:
                    lost[gap] = steady[gap]
        return lost

    def _emptied(self, scan: LaserView, usual: Sectors | None) -> tuple[Sectors, int]:
        """The sectors that were filled and are now empty, and how many went the other way."""
        if len(self._recent) == STEADY_SCANS:
            steady = np.all([each.filled for each in self._recent], axis=0)
            return steady & ~scan.seen, int((scan.filled & ~self._recent[-1].seen).sum())
        if usual is not None and scan.seen.any():
            lost = usual & ~scan.seen
            is_one_gap = len(gaps_in(lost, ends=scan.seen)) == 1
            if is_one_gap and usual[scan.filled].sum() >= math.floor(SAME_PLACE * scan.filled.sum()):
                return lost, 0
        return np.zeros(SECTORS, bool), 0
