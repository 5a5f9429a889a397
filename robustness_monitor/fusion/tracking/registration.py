"""The error of one source against another, by a running search over a grid of errors.

Each error on the grid keeps the evidence for it. None falls further behind the best than the price of a
sudden change, so that a clear fault is found in its first frame, and a faint one as its evidence adds up.
A detector repeats its error on an object that stands still, so such frames count only as a few.
"""

import math
from typing import NamedTuple

import numpy as np

from corruption_injector.geometry.transform import Floats

from .landmarks import AHEAD, BEST_FIT, DELAY, TURN, WEIGHT, Landmarks, fits

LONGEST_DELAY = 1.0  # seconds
# In log-likelihood: the price of a change, and that of each part of an error, once and in each frame.
CHANGE = 6.0
PRICES = np.array([2.0, 1.5, 3.0, 3.0, 3.0])
RENT, CAMERA_RENT = 0.005, 0.012  # as a share of the frame's best fit
MEMORY = 3.0  # seconds
PASSING_KEPT = 0.6  # the share that is kept, from frame to frame, of evidence that is not new
STILL_PRICE = 4.0  # more for a first error where nothing moves: one parked car proves no mount wrong
LEAST_FADING = 0.5  # of the usual rate, where nothing moves
CLEAR_LEAD, LEAD_MEMORY = 2.0, 0.5
LEAST_SHARE, SHARE_MEMORY = 0.2, 0.5  # of a perfect fit; seconds
LASTING, PERSISTENCE_MEMORY = 0.6, 1.0  # a share of the time; seconds


def _steps(step: float, most: float, least: float = 0.0) -> Floats:
    steps = step * np.arange(max(round(least / step), 1), round(most / step) + 1)
    return np.concatenate([-steps[::-1], steps])


_AXES = (
    _steps(0.025, LONGEST_DELAY),
    np.radians(_steps(0.25, 8, least=0.5)),  # sound mounts differ by less
    _steps(0.1, 3, least=0.2),
    _steps(0.1, 3, least=0.2),
    _steps(0.15, 1.5),
)
_LINES = np.vstack([np.outer(steps, np.eye(5)[axis]) for axis, steps in enumerate(_AXES)])
_DIAGONALS = np.array([(0, 0, ahead, left, 0) for ahead in _steps(0.5, 2.5) for left in _steps(0.5, 2.5)])
_FIXED = np.vstack([np.zeros(5), _LINES, _DIAGONALS])
_OFF_LINE = _LINES == 0
# A delay and a shift ahead look alike, so each is tried in place of the other.
_OFF_LINE[np.ix_(~_OFF_LINE[:, [DELAY, AHEAD]].all(axis=1), [DELAY, AHEAD])] = False
_FIXED_PRICES = (_FIXED != 0) @ PRICES
# On a bend, less delay and more turn look alike, and no line leads from one to the other.
_SLANTS = np.array(
    [(delay, turn, 0, 0, 0) for delay in _steps(0.025, 0.05) for turn in np.radians(_steps(0.25, 1))]
)
_ROWS = len(_FIXED) + len(_LINES)
NO_ERROR = np.zeros(5)
_METRES = np.array([8.0, 20.0, 1.0, 1.0, 1.0])


def size_of(errors: Floats) -> Floats:
    """What each error does to an object, in metres: at 8 m/s, and at a range of 20 m."""
    return np.asarray(np.abs(errors) @ _METRES)


class Registration(NamedTuple):
    """What is known of the error between two sources."""

    evidence: Floats = np.zeros(_ROWS + len(_SLANTS))
    passing: Floats = np.zeros(_ROWS + len(_SLANTS))  # the evidence of the last frames that was not new
    error: Floats = NO_ERROR
    lead: float = 0.0  # of a delay over any shift, or of a shift over any delay, in recent frames
    time: float = -math.inf
    share: float = 0.0  # how much of the shorter list of objects the error has lately explained
    persistence: float = 0.0  # the share of recent time in which there was an error

    @property
    def is_plausible(self) -> bool:
        """Some error on the grid always fits an object or two, even between unrelated lists."""
        return self.share >= LEAST_SHARE

    @property
    def is_lasting(self) -> bool:
        """Sound sources too disagree for a few frames now and then."""
        return self.is_plausible and self.persistence > LASTING

    @property
    def is_clear(self) -> bool:
        """Among parked cars at a steady speed, a delay and a shift explain the same."""
        return bool(self.lead > CLEAR_LEAD) or not self.error[[DELAY, AHEAD]].any()

    def updated(self, first: list[Landmarks], second: list[Landmarks], time: float) -> "Registration":
        """An error of several parts is reached by the lines through the best so far."""
        if not (len(first[-1].boxes) and len(second[-1].boxes)):
            return self
        errors = _candidates(self.error)
        prices = _FIXED_PRICES if errors is _FIXED else (errors != 0) @ PRICES
        fit, seconds = fits(first, second, errors), min(time - self.time, 0.2)
        kept_share = math.exp(-seconds / SHARE_MEMORY) if math.isfinite(self.time) else 0.0
        if not (best_fit := fit.max()):
            return self._replace(share=kept_share * self.share)
        novelty = first[-1].novelty(seconds) if math.isfinite(self.time) else 1.0
        rent = CAMERA_RENT if second[-1].camera else RENT
        gains = fit - best_fit - (rent * best_fit / PRICES[0]) * prices
        kept = math.exp(-seconds * max(novelty, LEAST_FADING) / MEMORY)
        sums = kept * self.evidence[: len(errors)] + novelty * gains
        recent = PASSING_KEPT * self.passing[: len(errors)] + (1 - novelty) * gains
        standings = sums + recent - prices
        standings[0] += STILL_PRICE * (1 - novelty) * (not self.error.any())
        best = int(standings.argmax())
        error = errors[best]
        evidence, passing = np.full((2, len(self.evidence)), -CHANGE)
        if (error != self.error).any():  # or else it would lose again as soon as passing evidence thins out
            sums[best] = sums.max()
        evidence[: len(errors)] = np.maximum(sums - sums.max(), -CHANGE)
        passing[: len(errors)] = np.maximum(recent - recent.max(), -CHANGE)
        if best >= _ROWS:  # the lines now run elsewhere, so what was known of them no longer holds
            is_same = np.isclose(_candidates(error), error).all(axis=1)
            evidence[:] = -CHANGE
            evidence[np.flatnonzero(is_same)] = 0
            passing = evidence.copy()
        elif (error != self.error).any():
            evidence[_ROWS:] = passing[_ROWS:] = -CHANGE
        lead = 0.0
        if error[DELAY] or error[AHEAD]:
            is_rival = errors[:, AHEAD if error[DELAY] else DELAY] != 0
            lead = max(math.exp(-seconds / LEAD_MEMORY) * self.lead + fit[best] - fit[is_rival].max(), 0)
        perfect = BEST_FIT * min(each[-1].table[:, WEIGHT].sum() for each in (first, second))
        share = kept_share * self.share + (1 - kept_share) * fit[best] / perfect
        persistence = error.any() + (self.persistence - error.any()) * math.exp(-seconds / PERSISTENCE_MEMORY)
        return Registration(evidence, passing, error, lead, time, share, persistence)


def _candidates(error: Floats) -> Floats:
    """The errors to try beside the best so far. The first rows always mean the same."""
    if not error.any():
        return _FIXED
    slants = (error + _SLANTS).round(12) if error[DELAY] and error[TURN] else np.zeros((0, 5))
    return np.vstack([_FIXED, _LINES + _OFF_LINE * error, slants])
