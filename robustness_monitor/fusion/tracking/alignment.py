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
ONSET = 0.35  # seconds: an error may have begun this long before it is found
# What each part of an error does to an object, in metres: at 8 m/s, and at a range of 20 m.
METRES = np.array([8.0, 20.0, 1.0, 1.0, 1.0])
PLAIN_ERROR = 0.3  # metres
# What speaks against an anchor. Each other source that it puts plainly in the wrong costs 1.
FORESIGHT = 0.9  # another would tell of the future
TESTIMONY = np.array([0.5, 0.3])  # the tracks as the error began, and third sources, side with the other
MOST_TESTIMONY = 8.0  # log-odds
SILENCE, ILLNESS, DOUBT, CHANGE, ORDER = 0.7, 0.9, 0.5, 0.05, 0.01


class SourceAlignment:
    """The running estimate of every source's error."""

    def __init__(self, count: int) -> None:
        self.anchor: int | None = None
        self.errors = np.zeros((count, 5))
        self.are_clear = np.ones(count, bool)
        self._recent: list[list[Landmarks]] = [[] for _ in range(count)]
        self._expected: list[tuple[Tracks, float]] = []  # the tracks as predicted for recent steps
        self._pairs: dict[tuple[int, int], Registration] = {}
        self._sides: dict[tuple[int, int], tuple[float, float]] = {}  # testimony for the first of a pair

    def copy(self) -> "SourceAlignment":
        """`update` replaces what it changes, so the parts can be shared."""
        twin = object.__new__(SourceAlignment)
        vars(twin).update(vars(self), _recent=self._recent.copy(), _pairs=self._pairs.copy())
        twin._sides = self._sides.copy()
        return twin

    def update(self, time: float, scans: Sequence[SourceScan], tracks: Tracks, doubts: Floats) -> None:
        """`tracks` are predicted to `time`. `doubts` are what else speaks against each source as the anchor."""
        if len(self._recent) < 2:
            return
        self._expected = [*(each for each in self._expected if each[1] > time - ONSET), (tracks.copy(), time)]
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
                self._register(first, second, time)
        costs = {
            source: self._cost(source, heard, time) + doubts[source]
            for source, newest in heard.items()
            if not newest.camera
        }
        if costs:
            anchor = self.anchor = min(costs, key=costs.__getitem__)
            found = [self._between(anchor, source) for source in range(len(self._recent))]
            self.errors, self.are_clear = (np.array(each) for each in zip(*found, strict=True))

    def forget(self, source: int) -> None:
        """What was measured against a source that turns out frozen must not outlive it."""
        self._recent[source] = []
        self._pairs = {pair: known for pair, known in self._pairs.items() if source not in pair}
        self._sides = {pair: sides for pair, sides in self._sides.items() if source not in pair}
        if source == self.anchor:
            self.anchor, self.errors = None, np.zeros_like(self.errors)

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

    def _register(self, first: int, second: int, time: float) -> None:
        """Update the error between two sources, and the testimony on which of them is right."""
        before = self._pairs.get((first, second), Registration())
        after = self._pairs[first, second] = before.updated(self._recent[first], self._recent[second], time)
        if not after.error.any():
            self._sides.pop((first, second), None)
        elif not self._recent[second][-1].camera:
            by_tracks, by_others = self._sides.get((first, second), (0.0, 0.0))
            if not before.error.any():  # later, the tracks only echo the anchor
                by_tracks = sum(
                    self._testimony([foreseen(*each)], first, second, each[1]) for each in self._expected
                )
            for source, recent in enumerate(self._recent):
                if source not in (first, second) and recent and time - recent[-1].time <= TOGETHER:
                    by_others += self._testimony(recent, first, second, time)
            self._sides[first, second] = by_tracks, min(max(by_others, -MOST_TESTIMONY), MOST_TESTIMONY)

    def _testimony(self, witness: list[Landmarks], first: int, second: int, until: float) -> float:
        """The log-odds that the first of two 3D sources is right, by which the witness fits as it is."""
        error, odds = self._pairs[first, second].error, 0.0
        for source, sign in ((first, 1), (second, -1)):
            if own := [each for each in self._recent[source] if each.time <= until]:
                as_seen, as_moved = fits(own, witness, np.array([NO_ERROR, sign * error]))
                odds += sign * float(as_seen - as_moved) / 2
        return odds

    def _cost(self, anchor: int, heard: dict[int, Landmarks], time: float) -> float:
        is_silent = time - heard[anchor].time > SILENT_AFTER
        cost = ORDER * anchor + CHANGE * (anchor != self.anchor) + SILENCE * is_silent
        for source in heard:
            error, is_clear = self._between(anchor, source)
            if error.any():
                theirs, ours = (self._sides.get(pair, (0, 0)) for pair in ((source, anchor), (anchor, source)))
                blame = float(np.tanh(np.subtract(theirs, ours) / 3) @ TESTIMONY)
                blame += FORESIGHT * (error[DELAY] < 0) * (1 if is_clear else 0.2)
                cost += min(float(np.abs(error) @ METRES) / PLAIN_ERROR, 1) * (1 + blame)
        return cost
