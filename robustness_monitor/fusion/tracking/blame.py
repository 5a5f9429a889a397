"""Which of two sources that disagree is in the wrong. All figures are log-odds that the first is right.

A tie goes against the source that is later, that jumped away from the tracks, that a third source fits worse,
that had this very error before, that is unhealthy, or that was lately in the wrong. After that it goes against
a camera, and then against the source named last.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from corruption_injector.geometry.transform import Floats

from .kalman import Tracks
from .landmarks import DELAY, Landmarks, fits, foreseen
from .registration import NO_ERROR, Registration, size_of

ONSET = 0.35  # seconds: an error may have begun this long before it is found
MOST_JUMP, MOST_TESTIMONY, MOST_PRECEDENT = 6.0, 12.0, 4.0
FORESIGHT = 6.0  # against the later one, since the other would else tell of the future
CAMERA_ODDS = 2.5  # against a lone camera, all else being equal
# An image shows a small delay poorly. Only a lasting one of this many seconds is put down to the 3D source.
PLAIN_DELAY = 0.08

Recent = list[Landmarks]


class Dispute(NamedTuple):
    """Two sources' recent landmarks, and the error between them. The first is a 3D source."""

    first: Recent
    second: Recent
    found: Registration

    def testimony(self, witness: Recent, until: float) -> float:
        """By which of its 3D sources the witness fits as it is."""
        odds = 0.0
        for recent, sign in ((self.first, 1), (self.second, -1)):
            own = [each for each in recent if each.time <= until]
            if own and not own[-1].camera:
                as_seen, as_moved = fits(own, witness, np.array([NO_ERROR, sign * self.found.error]))
                odds += sign * float(as_seen - as_moved) / 2
        return odds

    def jump(self, earlier: Floats, expected: Sequence[tuple[Tracks, float]]) -> float:
        """By which has just left the tracks. Under an old error they only echo one side, which says nothing."""
        before = self.found.time - ONSET
        first, second = ([each for each in own if each.time <= before] for own in (self.first, self.second))
        if not (first and second):
            return 0.0
        as_before, as_now = fits(first, second, np.array([earlier, self.found.error]))
        frames = [self.testimony([foreseen(*each)], each[1]) for each in expected]
        # Before the onset, two 3D sources cancel. Beside a camera, only the 3D source's worst frame tells.
        odds = 2 * min(frames) if second[-1].camera else sum(frames)
        return float(np.clip(odds, -MOST_JUMP, MOST_JUMP) * np.clip(as_before - as_now, 0, 1))


class BlameOdds(NamedTuple):
    """What has come to light since a dispute began."""

    by_tracks: float = 0.0
    by_frames: float = 0.0  # of third sources, or of a camera that runs ahead
    is_with_camera: bool = False
    by_precedent: float = 0.0  # what the last dispute showed, if it was over the same error
    error: Floats = NO_ERROR

    def updated(
        self, dispute: Dispute, earlier: Floats, expected: Sequence[tuple[Tracks, float]], others: list[Recent]
    ) -> "BlameOdds":
        """`earlier` is the error a frame ago, and `expected` are the tracks as predicted for recent steps."""
        found, by_tracks, by_frames = dispute.found, self.by_tracks, self.by_frames
        by_precedent = self.by_precedent
        if size_of(found.error) > 2 * size_of(earlier):
            by_precedent = self._precedent_for(found.error)
            by_tracks, by_frames = dispute.jump(earlier, expected), 0.0
        if is_with_camera := bool(dispute.second[-1].camera):
            is_ahead = found.is_clear and found.error[DELAY] < -PLAIN_DELAY
            by_frames = min(by_frames + (-1 if is_ahead else 0.25), 0)
        else:
            by_frames += sum(dispute.testimony(witness, found.time) for witness in others)
        by_frames = min(max(by_frames, -MOST_TESTIMONY), MOST_TESTIMONY)
        return BlameOdds(by_tracks, by_frames, is_with_camera, by_precedent, found.error)

    def odds(self, found: Registration, *, is_lone_camera: bool) -> float:
        odds = self.by_tracks + self.by_frames + self.by_precedent
        if self.is_with_camera:
            return odds + CAMERA_ODDS * is_lone_camera + FORESIGHT * float(found.error[DELAY] > 0)
        return odds + FORESIGHT * float(np.sign(found.error[DELAY])) * (1 if found.is_clear else 0.1)

    def _precedent_for(self, error: Floats) -> float:
        """A loose mount or a busy computer fails the same way again."""
        is_same = size_of(error - self.error) < size_of(error) / 2
        odds = self.by_tracks + self.by_frames + self.by_precedent
        return min(max(odds, -MOST_PRECEDENT), MOST_PRECEDENT) if is_same else 0.0
