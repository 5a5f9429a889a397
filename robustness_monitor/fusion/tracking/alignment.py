"""Each source's delay and mount error.

Two sources give only the error between them. So one 3D source is the anchor, and the others are measured
against it. It is the one that leaves the least to correct; the tracks' history and health break a tie.
"""

import math
from collections.abc import Sequence
from itertools import permutations

import numpy as np

from corruption_injector.geometry.transform import Floats

from .kalman import Tracks
from .landmarks import DELAY, Landmarks, fits, foreseen
from .registration import LONGEST_DELAY, NO_ERROR, Registration
from .scans import SourceScan

TOGETHER = 0.3  # seconds between two sources' newest scans, for them to be compared
SILENT_AFTER = 1.0
# What each part of an error does to an object, in metres: at 8 m/s, and at a range of 20 m.
METRES = np.array([8.0, 20.0, 1.0, 1.0, 1.0])
PLAIN_ERROR = 0.3  # metres
# What speaks against an anchor. Each other source that it puts plainly in the wrong costs 1.
FORESIGHT = 0.6  # another would tell of the future
JUMP = 0.25  # the tracks side with the other
SILENCE, ILLNESS, DOUBT, CHANGE, ORDER = 0.7, 0.9, 0.5, 0.05, 0.01


class Alignment:
    """The running estimate of every source's error."""

    def __init__(self, count: int) -> None:
        self.anchor: int | None = None
        self.errors = np.zeros((count, 5))
        self.are_clear = np.ones(count, bool)
        self._recent: list[list[Landmarks]] = [[] for _ in range(count)]
        self._pairs: dict[tuple[int, int], Registration] = {}

    def copy(self) -> "Alignment":
        """`update` replaces what it changes, so the parts can be shared."""
        twin = object.__new__(Alignment)
        vars(twin).update(vars(self), _recent=self._recent.copy(), _pairs=self._pairs.copy())
        return twin

    def update(self, time: float, scans: Sequence[SourceScan], tracks: Tracks, doubts: Floats) -> None:
        """`tracks` are predicted to `time`. `doubts` are what else speaks against each source as the anchor."""
        if len(self._recent) < 2:
            return
        for scan in scans:
            own = Landmarks.of_scan(scan, time, tracks, self.errors[scan.source, DELAY])
            kept = [
                each
                for each in self._recent[scan.source]
                if each.time > time - LONGEST_DELAY - 0.05 and bool(each.camera) == bool(own.camera)
            ]
            self._recent[scan.source] = [*kept, own]
        heard = {source: recent[-1] for source, recent in enumerate(self._recent) if recent}
        for first, second in permutations(heard, 2):
            older, newer = sorted((heard[first].time, heard[second].time))
            is_ours = not heard[first].camera and (heard[second].camera or first < second)
            if is_ours and newer == time and newer - older <= TOGETHER:
                known = self._pairs.get((first, second), Registration())
                self._pairs[first, second] = known.updated(self._recent[first], self._recent[second], time)
        costs = {
            source: self._cost(source, heard, tracks, time) + doubts[source]
            for source, newest in heard.items()
            if not newest.camera
        }
        if costs:
            anchor = self.anchor = min(costs, key=costs.__getitem__)
            found = [self._between(anchor, source) for source in range(len(self._recent))]
            self.errors, self.are_clear = (np.array(each) for each in zip(*found, strict=True))

    def has_measured(self, source: int) -> bool:
        """Whether it has had objects in common with the anchor, or as the anchor, with any other."""
        pairs = (pair for pair, known in self._pairs.items() if math.isfinite(known.time))
        return any(source in pair and self.anchor in pair for pair in pairs)

    def _between(self, anchor: int, source: int) -> tuple[Floats, bool]:
        if known := self._pairs.get((anchor, source)):
            return known.error, known.is_clear
        if known := self._pairs.get((source, anchor)):
            return 0 - known.error, known.is_clear
        return NO_ERROR, True

    def _cost(self, anchor: int, heard: dict[int, Landmarks], tracks: Tracks, time: float) -> float:
        own = heard[anchor]
        cost = ORDER * anchor + CHANGE * (anchor != self.anchor) + SILENCE * (time - own.time > SILENT_AFTER)
        for source, other in heard.items():
            error = self._between(anchor, source)[0]
            if not error.any():
                continue
            size = min(float(np.abs(error) @ METRES) / PLAIN_ERROR, 1)
            cost += size * (1 + FORESIGHT * (error[DELAY] < 0))
            if not (other.camera or error[DELAY]) and time - min(own.time, other.time) <= TOGETHER:
                expected = [foreseen(tracks, time)]
                ours = np.diff(fits(expected, [own], np.array([NO_ERROR, -error])))[0]
                theirs = np.diff(fits(expected, [other], np.array([NO_ERROR, error])))[0]
                cost += size * JUMP * math.tanh((ours - theirs) / 2)
        return cost
