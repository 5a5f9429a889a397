"""Puts the 3D sources' scores on one scale.

One detector's surest score is 0.96 and another's 0.9998. Left so, all tracks sink while the second is away.
"""

import numpy as np
from scipy.special import expit, logit

from corruption_injector.geometry.transform import Floats

from ..scene import Mask
from ..weighting import SUREST
from .existence import FOUND, MISSED_ODDS, ODDS, SAY

MOST_GAIN, OBJECTS_REMEMBERED, LEAST_SAY = 2.5, 500.0, 0.05
FIRST_SUM = 3.0
LEAST_ODDS = 0.3  # in a vote, for a score of about 1/3. A sick source's faint boxes must not lift its junk


class ScoreLevels:
    """The gain on each source's log-odds that lifts it to the surest source, on objects that both found."""

    def __init__(self, count: int) -> None:
        self._sums = np.full((count, count), FIRST_SUM)  # of the row's log-odds, on what the column found too
        self._gains = np.ones(count)

    def copy(self) -> "ScoreLevels":
        """`compare` replaces what it changes, so the parts can be shared."""
        twin = object.__new__(ScoreLevels)
        vars(twin).update(vars(self))
        return twin

    def raised(self, source: int, scores: Floats) -> Floats:
        odds = logit(np.clip(scores, 1 - SUREST, SUREST), dtype=float) - MISSED_ODDS
        return np.asarray(expit(MISSED_ODDS + np.maximum(odds * self._gains[source], odds)))

    def compare(self, votes: Floats, is_left_out: Mask) -> None:
        says = votes[:, :, SAY]
        odds = votes[:, :, ODDS] / (np.maximum(says, LEAST_SAY) * self._gains)
        is_found = (votes[:, :, FOUND] > 0.99 * says) & (says > LEAST_SAY) & ~is_left_out
        sure = (is_found & (odds > LEAST_ODDS)).astype(float)
        kept = np.exp(-sure.T @ sure / OBJECTS_REMEMBERED)
        self._sums = FIRST_SUM + (self._sums - FIRST_SUM) * kept + (sure * odds).T @ sure
        self._gains = np.minimum((self._sums.T / self._sums).max(axis=1), MOST_GAIN)
