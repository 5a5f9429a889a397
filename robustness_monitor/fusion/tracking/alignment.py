"""Each source's delay and mount error.

Two sources give only the error between them. So one source is the anchor, and the others are measured
against it. It is the one that leaves the least to correct; the tracks' history and health break a tie.
"""

import math
from collections.abc import Sequence
from itertools import permutations

import numpy as np

from corruption_injector.geometry.transform import Floats

from .blame import ONSET, BlameOdds, Dispute
from .kalman import Tracks
from .landmarks import AHEAD, DELAY, Landmarks
from .registration import LONGEST_DELAY, NO_ERROR, Registration, size_of
from .scans import SourceScan

TOGETHER = 0.3  # seconds between two sources' newest scans, for them to be compared
SILENT_AFTER, SETTLED_HITS = 1.0, 3
PLAIN_ERROR = 0.3  # metres
# What speaks against an anchor. Each source that it puts plainly in the wrong costs 1, give or take BLAME.
BLAME, SILENCE, ILLNESS, DOUBT, SUSPICION, IMAGE_ONLY, CHANGE, ORDER = 0.9, 0.7, 0.9, 0.5, 0.3, 0.1, 0.05, 0.01
HIDDEN = 1.5  # for each such error between two other 3D sources that it leaves uncorrected
LEAST_EVIDENCE = 0.2  # against a rival for the anchor. With less, the choice between them is a guess
SUSPICION_RISES, SUSPICION_FADES = 1.0, 30.0  # seconds


class SourceAlignment:
    """The running estimate of every source's error."""

    def __init__(self, count: int) -> None:
        self.anchor: int | None = None
        self.errors = np.zeros((count, 5))
        self.are_clear = np.ones(count, bool)
        self.rivals: list[int] = []  # they disagree with the anchor, and may as well be right
        self.suspicions = np.zeros(count)  # from 0 to 1: whether it has been in the wrong lately
        self.mistimed = np.full(count, -math.inf)  # when each last had a delay, or what looks like one
        self._time = -math.inf
        self._recent: list[list[Landmarks]] = [[] for _ in range(count)]
        self._expected: list[tuple[Tracks, float]] = []  # the tracks as predicted for recent steps
        self._pairs: dict[tuple[int, int], Registration] = {}
        self._blames: dict[tuple[int, int], BlameOdds] = {}  # of each pair's present or last dispute

    def copy(self) -> "SourceAlignment":
        """`update` replaces what it changes, so the parts can be shared."""
        twin = object.__new__(SourceAlignment)
        vars(twin).update(vars(self), _recent=self._recent.copy(), _pairs=self._pairs.copy())
        twin._blames = self._blames.copy()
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
        # Scans of different stamps can be compared only once the tracks have velocities.
        together = TOGETHER if (tracks["hits"] > SETTLED_HITS).any() else 0.0
        for first, second in permutations(heard, 2):
            older, newer = sorted((heard[first].time, heard[second].time))
            is_ours = not heard[first].camera and (heard[second].camera or first < second)
            if is_ours and newer == time and newer - older <= together:
                self._register(first, second, time)
        solid = [source for source, newest in heard.items() if not newest.camera]
        live = [source for source in solid if time - heard[source].time <= SILENT_AFTER]
        # A camera sees too little to overrule two 3D sources.
        candidates = list(heard) if len(live) == 1 else solid
        costs = {source: self._cost(source, heard, time) + doubts[source] for source in candidates}
        if costs:
            anchor = self.anchor = min(costs, key=costs.__getitem__)
            found = [self._between(anchor, source) for source in range(len(self._recent))]
            self.errors, self.are_clear = (np.array(each) for each in zip(*found, strict=True))
            self.rivals = self._rivals(anchor, candidates, heard, doubts) if self.errors.any() else []
        self.mistimed = np.where(self.errors[:, [DELAY, AHEAD]].any(axis=1), time, self.mistimed)
        seconds, self._time = min(time - self._time, TOGETHER), time
        rise = np.minimum(size_of(self.errors) / PLAIN_ERROR, 1) ** 2 * seconds / SUSPICION_RISES
        self.suspicions = np.minimum(self.suspicions * math.exp(-seconds / SUSPICION_FADES) + rise, 1)

    def forget(self, source: int) -> None:
        """What was measured against a source that turns out frozen must not outlive it."""
        self._recent[source] = []
        self._pairs = {pair: known for pair, known in self._pairs.items() if source not in pair}
        self._blames = {pair: blame for pair, blame in self._blames.items() if source not in pair}
        if source == self.anchor:
            self.anchor, self.errors, self.rivals = None, np.zeros_like(self.errors), []

    def has_measured(self, source: int) -> bool:
        """Whether it has had objects in common with the anchor, or as the anchor, with any other."""
        pairs = (pair for pair, known in self._pairs.items() if known.is_plausible)
        return any(source in pair and self.anchor in pair for pair in pairs)

    def _between(self, anchor: int, source: int) -> tuple[Floats, bool]:
        """Two cameras are compared through the 3D source."""
        pairs = {pair: known for pair, known in self._pairs.items() if known.is_plausible}
        if known := pairs.get((anchor, source)):
            return known.error, known.is_clear
        if known := pairs.get((source, anchor)):
            return 0 - known.error, known.is_clear
        for (solid, camera), ours in pairs.items():
            if camera == anchor and self._recent[anchor][-1].camera and (known := pairs.get((solid, source))):
                error = known.error - ours.error
                return error * (size_of(error) > PLAIN_ERROR), known.is_clear and ours.is_clear
        return NO_ERROR, True

    def _register(self, first: int, second: int, time: float) -> None:
        """Update the error between two sources, and the testimony on which of them is right."""
        before = self._pairs.get((first, second), Registration())
        after = self._pairs[first, second] = before.updated(self._recent[first], self._recent[second], time)
        if not after.error.any():
            return
        others = [
            recent
            for source, recent in enumerate(self._recent)
            if source not in (first, second) and recent and time - recent[-1].time <= TOGETHER
        ]
        dispute, blame = (
            Dispute(self._recent[first], self._recent[second], after),
            self._blames.get((first, second), BlameOdds()),
        )
        self._blames[first, second] = blame.updated(dispute, before.error, self._expected, others)

    def _cost(self, anchor: int, heard: dict[int, Landmarks], time: float) -> float:
        is_silent = time - heard[anchor].time > SILENT_AFTER
        cost = ORDER * anchor + CHANGE * (anchor != self.anchor) + SILENCE * is_silent
        cost += SUSPICION * self.suspicions[anchor] + IMAGE_ONLY * bool(heard[anchor].camera)
        is_lone_camera = sum(bool(each.camera) for each in heard.values()) == 1
        return float(cost + self._evidence(anchor, heard, is_lone_camera=is_lone_camera))

    def _rivals(
        self, anchor: int, candidates: list[int], heard: dict[int, Landmarks], doubts: Floats
    ) -> list[int]:
        """Suspicion only echoes an earlier choice, and the odds against a camera are no evidence."""
        against = {each: self._evidence(each, heard) + doubts[each] for each in candidates}
        disagreeing = (each for each in candidates if self.errors[each].any())
        return [each for each in disagreeing if against[each] - against[anchor] < LEAST_EVIDENCE]

    def _evidence(self, anchor: int, heard: dict[int, Landmarks], *, is_lone_camera: bool = False) -> float:
        """Return what the errors between the sources say against an anchor."""
        cost = 0.0
        sizes = {source: float(size_of(self._between(anchor, source)[0])) for source in heard}
        # A source too coarse to see the error between two others would else win, and hide that error.
        for (first, second), known in self._pairs.items():
            is_hidden = known.is_lasting and not (sizes[first] or sizes[second])
            if is_hidden and not heard[second].camera:
                cost += HIDDEN * min(float(size_of(known.error)) / PLAIN_ERROR, 1)
        for source, size in sizes.items():
            if size:
                odds = sum(
                    sign * self._blames[pair].odds(self._pairs[pair], is_lone_camera=is_lone_camera)
                    for pair, sign in (((source, anchor), 1), ((anchor, source), -1))
                    if pair in self._blames
                )
                cost += min(size / PLAIN_ERROR, 1) * (1 + BLAME * math.tanh(odds / 4))
        return float(cost)
