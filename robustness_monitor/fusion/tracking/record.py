"""Each source's record: what it covers, how much it finds, and how much of that is borne out."""

import math

import numpy as np

from corruption_injector.geometry.transform import Floats

from ..readings import Indices
from ..scene import ANY_CLASS, Mask
from ..views import DIRECTIONS, MARGIN, MAX_CLASSES, SHRINK_TIME
from .existence import FOUND, SAY, SCORE
from .kalman import SURE_TRACK, Tracks
from .landmarks import SURE
from .levels import ScoreLevels
from .outlines import HABIT_COLUMNS, MOST_KINDS
from .scans import SourceScan

OBJECTS_REMEMBERED = 15.0  # a running share fades over so many sure objects
GHOST_SHARE = (0.25, 0.6)  # of unconfirmed objects, over which credit is lost
USUAL_MISFIT, MISFITS_REMEMBERED = 0.5, 5.0
MISFIT_SLACK, PEERS_WITHIN = 1.25, 0.5  # times the best misfit of the sources heard within so many seconds
USUAL_BEARING, WORST_BEARING, TRACK_SIGMA = 4.5, 9.0, 0.04  # misfits of image boxes; metres
VOUCHED = 0.9  # a score
MOVING = 0.8  # m/s


class SourceRecords:
    """What has been learnt of each source so far."""

    def __init__(self, count: int) -> None:
        self.heard = np.full(count, -np.inf)  # when each last had a scan
        self.empty_since = np.full(count, np.inf)  # when each one's run of scans without a box began
        self.is_camera, self.is_frozen = np.zeros(count, bool), np.zeros(count, bool)
        self.is_late = np.zeros(count, bool)  # it is then no measure of the others' scores and scatter
        self.reliabilities, self.recalls, self.confirmed = np.ones(count), np.full(count, 0.8), np.ones(count)
        self.misfits = np.full(count, USUAL_MISFIT)  # the running mean of `kalman.misfits`
        self.habits, self.levels = np.zeros((count, MOST_KINDS, HABIT_COLUMNS)), ScoreLevels(count)
        self._fingerprints = np.zeros(count, np.int64)
        self._origins, self._reaches = np.zeros((count, 2)), np.zeros((count, len(DIRECTIONS)))
        self._classes: list[frozenset[int]] = [frozenset()] * count

    def copy(self) -> "SourceRecords":
        twin = object.__new__(SourceRecords)
        vars(twin).update({name: value.copy() for name, value in vars(self).items()})
        return twin

    @property
    def credits(self) -> Floats:
        """From 0 to 1: how far to believe what only this source sees. Ghosts are judged against the best."""
        unconfirmed = self.confirmed[np.isfinite(self.heard)].max(initial=0) - self.confirmed
        return np.minimum(np.maximum((GHOST_SHARE[1] - unconfirmed) / (GHOST_SHARE[1] - GHOST_SHARE[0]), 0), 1)

    def hear(self, scan: SourceScan, time: float, tracks: Tracks) -> None:
        """A repeat alone is no freeze, as a simulated robot that stands still repeats itself too."""
        source, reading = scan.source, scan.reading
        if reading.fingerprint != self._fingerprints[source] or not len(reading.scores):
            self.is_frozen[source] = False
        elif not self.is_frozen[source]:
            sure = tracks[(tracks["score"] > SURE) & (tracks["hits"] > 1)]
            blur = 5 * np.sqrt(sure["noise"][:, 0] + sure["noise"][:, 2]) - 0.5
            self.is_frozen[source] = (np.hypot(*sure["passing"].T) > MOVING + np.maximum(blur, 0)).any()
        if not reading.camera and len(reading.scores):
            reach = self._reaches[source] * math.exp(-(time - self.heard[source]) / SHRINK_TIME)
            extents = DIRECTIONS @ (reading.boxes[:, :2] - reading.origin[:2]).T
            self._reaches[source] = np.maximum(reach, extents.max(axis=1))
        if len(self._classes[source]) < MAX_CLASSES:
            self._classes[source] = self._classes[source].union(scan.classes.tolist())
        self._origins[source] = reading.origin[:2]
        self.empty_since[source] = np.inf if len(reading.scores) else min(self.empty_since[source], time)
        self.heard[source], self._fingerprints[source] = time, reading.fingerprint
        self.is_camera[source], self.reliabilities[source] = bool(reading.camera), scan.reliability

    def has_ever_found(self, source: int) -> bool:
        return bool(self._classes[source])

    def covers(self, scan: SourceScan, tracks: Tracks) -> Mask:
        """By class, and for a 3D source by the hull of all that it has reported."""
        is_covered = self._knows(scan.source, tracks["kind"])
        return is_covered if scan.reading.camera else is_covered & self._is_near(scan.source, tracks["box"])

    def sees(self, source: int, boxes: Floats, classes: Indices) -> Mask:
        """Which boxes a 3D source covers."""
        return self._knows(source, classes) & self._is_near(source, boxes)

    def _knows(self, source: int, classes: Indices) -> Mask:
        known = self._classes[source]
        return np.array([ANY_CLASS in known or each in known for each in classes.tolist()], bool)

    def _is_near(self, source: int, boxes: Floats) -> Mask:
        extents = (boxes[:, :2] - self._origins[source]) @ DIRECTIONS.T
        return np.asarray((extents < self._reaches[source] + MARGIN).all(axis=1))

    def weigh_misses(self, source: int, tracks: Tracks, votes: Floats, in_view: Mask, found: Indices) -> float:
        """How far this scan's misses count: as far as it has found the sure tracks, now and lately.

        A track that another source keeps finding counts too, or else a blind source's misses keep all unsure.
        """
        is_vouched = (votes[:, :, SCORE] > VOUCHED * votes[:, :, SAY]) & ~self.is_camera & (self.credits > 0.9)
        is_vouched[:, source] = False
        is_expected = in_view & (
            (tracks["score"] > SURE_TRACK) | (is_vouched.any(axis=1) & (tracks["hits"] > 1))
        )
        expected, hits = np.count_nonzero(is_expected), np.count_nonzero(is_expected[found])
        usual = self.recalls[source]
        self.recalls[source] = (hits + OBJECTS_REMEMBERED * usual) / (expected + OBJECTS_REMEMBERED)
        return float((hits + usual) / (expected + 1)) ** 2

    def note_misfits(self, source: int, total: float, count: int) -> None:
        self.misfits[source] = (total + MISFITS_REMEMBERED * self.misfits[source]) / (
            count + MISFITS_REMEMBERED
        )

    def note_bearings(self, source: int, shifts: Floats, variances: Floats) -> None:
        """`shifts` would centre the sure tracks on a camera's boxes."""
        own = np.minimum((shifts**2).sum(axis=1) / (variances + TRACK_SIGMA**2), WORST_BEARING)
        self.note_misfits(source, float(own.sum()), len(own))

    def scatter(self, source: int, time: float) -> float:
        """What to multiply its variances by, for an error that no correction explains.

        The vehicle's own jolts scatter all 3D sources alike, so each is measured against the best of them.
        """
        usual, own = USUAL_BEARING, self.misfits[source]
        if not self.is_camera[source]:
            are_peers = ~(self.is_camera | self.is_frozen | self.is_late) & (self.heard > time - PEERS_WITHIN)
            usual = MISFIT_SLACK * (self.misfits[are_peers].min(initial=own) + USUAL_MISFIT / 2)
        return float(max(own / usual, 1) ** 2)

    def confirm(self, source: int, tracks: Tracks, votes: Floats) -> None:
        """A sure box is borne out by another source, or by lasting unless two others have missed it."""
        if tracks["hits"].max(initial=0) <= 2:  # nothing has had time to last
            return
        own = votes[:, source]
        is_sure = (own[:, SCORE] > SURE * own[:, SAY]) & (own[:, FOUND] > 0.99 * own[:, SAY])
        others = (votes.sum(axis=1) - own)[is_sure]
        is_borne_out = (others[:, FOUND] > 0.2) | ((tracks["hits"][is_sure] > 2) & (others[:, SAY] < 1.2))
        usual = OBJECTS_REMEMBERED * self.confirmed[source]
        self.confirmed[source] = (np.count_nonzero(is_borne_out) + usual) / (len(others) + OBJECTS_REMEMBERED)
