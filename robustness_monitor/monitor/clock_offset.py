"""Tells whether a detector's sensor stamps by another clock than the labels.

Boxes are compared with the labels of 3 s to either side, which needs something that moves. Boxes that are only
old keep their score. Frames under stuck_frame or temporal_misalignment prove nothing. A clock that is ahead
also shows in messages that come before the time in their stamps, and that needs no motion.
"""

import math
from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from corruption_injector.durations import MILLISECOND, SECOND
from corruption_injector.geometry.transform import Floats

from .answers import LONGEST_WAIT
from .object_message import ObjectMessage

STEP = 50 * MILLISECOND  # offsets are told apart to this
MOST_BOXES, MOST_KEPT = 20, 1000
FIRST_SAMPLED, THEN_EVERY = 40, 10  # answers
# Another offset must fit this many more boxes, this share more, and this many standard deviations more.
LEAST_GAIN, LEAST_SHARE, LEAST_SIGMAS = 10, 0.2, 3
# A message is early if it comes this long before its stamp. A clock is ahead if this share of frames are, or
# all those of one second.
EARLY, EARLY_SHARE, FEWEST_EARLY = 75 * MILLISECOND, 0.9, 3
CLOSE = 0.25  # of a label's reach, to show that early boxes are of their own moment after all
# These put old data under a new stamp, which is just what another clock looks like.
_AGEING = frozenset(("stuck_frame", "temporal_misalignment"))


class Sighting(NamedTuple):
    """The centres of one message's boxes, in the detections' frame or image."""

    stamp: int
    heard: int
    centres: Floats
    reach: Floats | float = 0.0  # of labels: a centre this near is the same object
    is_withheld: bool = False  # of labels: a fault delayed or restamped their sensor's message
    faults: frozenset[str] = frozenset()  # of labels: the types of those on their sensor's message
    is_early: bool = False  # of labels: their sensor's message came before its stamp


def centres_of(objects: ObjectMessage, *, in_image: bool) -> Floats:
    if in_image or objects.boxes is None:
        edges = objects.sightings.image_boxes
        return (edges[:, :2] + edges[:, 2:]) / 2
    return objects.boxes.centers


class _Tally:
    """By offset: how many boxes fitted the labels there and their own, and in how many answers."""

    def __init__(self) -> None:
        self._counts: defaultdict[int, list[int]] = defaultdict(lambda: [0, 0, 0])

    def add(self, offset: int, there: int, own: int) -> None:
        counts = self._counts[offset]
        counts[0] += there
        counts[1] += own
        counts[2] += 1

    def refutes(self, offset: int) -> bool:
        there, own, _ = self._counts.get(offset, (0, 0, 0))
        return own - there >= LEAST_GAIN

    def refutes_all(self, least: int, most: int) -> bool:
        offsets = [each for each in self._counts if least <= each <= most]
        return bool(offsets) and all(map(self.refutes, offsets))

    def best(self, sigmas: float = LEAST_SIGMAS) -> int | None:
        """Of the offsets that plainly fit better than none, the middle one of those that fit best."""
        gains = {
            offset: (there - own) / answers
            for offset, (there, own, answers) in self._counts.items()
            if there - own >= max(LEAST_GAIN, LEAST_SHARE * there, sigmas * math.sqrt(there + own))
        }
        best = sorted(offset for offset, gain in gains.items() if gain >= 0.9 * max(gains.values()))
        return best[len(best) // 2] if best else None


class ClockOffset:
    """Sets one detector's boxes against the labels of the seconds around their stamp.

    Boxes that fit earlier labels may just be old, which deserves its score. The stamps are proven wrong only
    if the boxes were also heard with those labels, or if they show the future.
    """

    def __init__(self, deadline: int) -> None:
        self._deadline, self._answered = deadline, 0
        self._labels: deque[Sighting] = deque(maxlen=MOST_KEPT)
        self._answers: deque[Sighting] = deque(maxlen=MOST_KEPT)
        self._seen, self._proven, self._unfaulted = _Tally(), _Tally(), _Tally()
        self._has_faults = False
        self._ages: dict[int, int] = {}  # of recent answers, by stamp
        self._timed = self._early = self._earliness = self._lateness = self._longest_early = 0
        self._early_since: int | None = None
        self._while_early = _Tally()

    @property
    def earliness(self) -> int | None:
        """How long before their stamps the sensor's messages come, if they do and the labels do not."""
        is_lasting = self._early >= EARLY_SHARE * self._timed or self._longest_early >= SECOND
        if self._early < FEWEST_EARLY or not is_lasting:
            return None
        mean = self._earliness // self._early
        # The receiver's own clock may be behind, and the labels as late.
        return None if self._while_early.refutes_all(mean - STEP, mean + self._deadline) else mean

    @property
    def proven(self) -> int | None:
        """How far the sensor's clock is ahead of the labels'."""
        if (offset := self._proven.best()) is None:
            return self._explaining_lateness()
        # A clock is off in every frame. Boxes that fit their own labels until a fault comes are only old.
        return None if self._unfaulted.refutes(offset) else self._seen.best()

    @property
    def lag(self) -> int | None:
        """How much older than their stamps the boxes are, where no fault can be the cause."""
        best = None if self._has_faults else self._seen.best()
        return best if best and best > 0 else None

    def add_answer(self, objects: ObjectMessage, heard: int) -> None:
        self._ages[objects.header.stamp] = heard - objects.header.stamp
        if len(self._ages) > MOST_KEPT:
            del self._ages[next(iter(self._ages))]
        self._answered += bool(len(objects.sightings))
        if len(objects.sightings) and (self._answered <= FIRST_SAMPLED or not self._answered % THEN_EVERY):
            best = np.argsort(-objects.sightings.scores)[:MOST_BOXES]
            centres = centres_of(objects, in_image=False)[best]
            self._answers.append(Sighting(objects.header.stamp, heard, centres))

    def answers_age(self, stamp: int) -> int | None:
        return self._ages.get(stamp)

    def add_ages(self, stamp: int, labels: int, sensor: int) -> bool:
        """Take how old a frame's labels and its sensor's clean message were when they came. Says if early."""
        if not -STEP <= labels <= LONGEST_WAIT:
            return False
        self._timed, self._lateness = self._timed + 1, self._lateness + sensor - labels
        if sensor >= min(labels, 0) - EARLY:
            self._early_since = None
            return False
        self._early, self._earliness = self._early + 1, self._earliness - sensor
        self._early_since = min(self._early_since or stamp, stamp)
        self._longest_early = max(self._longest_early, stamp - self._early_since)
        return True

    def add_labels(self, labels: Sighting, *, has_faults: bool) -> None:
        self._has_faults |= has_faults
        if self._labels and labels.stamp <= self._labels[-1].stamp:
            self.finish()
        self._labels.append(labels._replace(reach=np.full(len(labels.centres), labels.reach)))
        while self._answers and self._answers[0].stamp + LONGEST_WAIT < labels.stamp:
            self._examine(self._answers.popleft())
        while self._labels[0].stamp < labels.stamp - 2 * LONGEST_WAIT - SECOND:
            self._labels.popleft()

    def finish(self) -> None:
        while self._answers:
            self._examine(self._answers.popleft())
        self._labels.clear()

    def _explaining_lateness(self) -> int | None:
        """Less proof will do for a clock that is behind by just as much as its sensor seems to be late."""
        lateness, offset = self._lateness // max(self._timed, 1), self._proven.best(sigmas=0)
        is_explained = offset and offset < 0 and -2 * STEP <= lateness + offset <= self._deadline
        return offset if is_explained and lateness > self._deadline else None

    def _examine(self, answer: Sighting) -> None:
        around = [each for each in self._labels if each.centres.shape[1] == answer.centres.shape[1]]
        own = min(around, key=lambda each: abs(each.stamp - answer.stamp), default=None)
        if own is None or abs(own.stamp - answer.stamp) > STEP or own.faults & _AGEING:
            return
        by_offset = {round((answer.stamp - each.stamp) / STEP) * STEP: each for each in around}
        others = {
            offset: each
            for offset, each in by_offset.items()
            if STEP < abs(answer.stamp - each.stamp) <= LONGEST_WAIT
        }
        fitting, *elsewhere = _fitting(answer, [own, *others.values()])
        for (offset, labels), there in zip(others.items(), elsewhere, strict=True):
            self._seen.add(offset, there, fitting)
            if not own.faults:
                self._unfaulted.add(offset, there, fitting)
            if self._would_prove(answer, labels, own):
                self._proven.add(offset, there, fitting)
        if own.is_early:
            fitting, *elsewhere = _fitting(answer, [own, *others.values()], CLOSE)
            for offset, there in zip(others, elsewhere, strict=True):
                self._while_early.add(offset, there, fitting)

    def _would_prove(self, answer: Sighting, labels: Sighting, own: Sighting) -> bool:
        apart = abs(answer.heard - labels.heard)
        is_together = apart <= self._deadline and apart < abs(answer.heard - own.heard)
        if not self._has_faults:
            return is_together or labels.stamp > answer.stamp
        is_explained = labels.is_withheld or own.is_withheld
        return is_together and not is_explained and abs(answer.stamp - labels.stamp) > self._deadline


def _fitting(answer: Sighting, frames: list[Sighting], share: float = 1.0) -> list[int]:
    """Count, for each frame, the labels that have a box within this share of their reach."""
    centres, reach = (np.concatenate([getattr(each, name) for each in frames]) for name in ("centres", "reach"))
    is_fitted = (cdist(answer.centres, centres, "sqeuclidean") < (share * reach) ** 2).any(axis=0)
    owners = np.arange(len(frames)).repeat([len(each.centres) for each in frames])
    return list(np.bincount(owners[is_fitted], minlength=len(frames)).tolist())
