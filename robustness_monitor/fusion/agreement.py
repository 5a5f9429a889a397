"""Each source's recent agreement with the others, which shows a sick one without any word from outside.

In the tables here, row i and column j say how well source j bears out the objects that source i is sure of.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from corruption_injector.geometry.transform import Floats

from .association import LEAST_LIKENESS
from .scene import FusionScene, Mask, compare

# Evidence fades as new evidence comes, so an empty road changes no verdict. In seconds with one sure object.
MEMORY = 0.5
FULL_VIEW = 4  # sure objects: more than these do not make it fade faster
BENEFIT_OF_DOUBT = 0.5  # as if this many had just been confirmed
PROBATION = 2.0  # seconds for a verdict to wear off, so that a sick source does not flit in and out
LAGS = (0.3, 0.5, 0.8)  # seconds
MOMENTS_KEPT = 200
CONFIRMING = 0.1  # a likeness
# A verdict grows from 0 to 1 between each pair of figures.
LAG_EXPLAINS = (0.15, 0.35)  # a share of the disagreement
CLEAR_LEAD = (0.01, 0.05)  # in likeness
CONFLICT = (0.65, 0.45)  # likeness
GHOST_SHARE = (0.3, 0.6)


class Verdicts(NamedTuple):
    """The evidence for each kind of failure in each source, from 0 to 1."""

    late: Floats  # how surely it tells of the past
    displaced: Floats  # how surely it sees things where they are not
    haunted: Floats  # how surely it is flooded with ghosts
    disputed: Floats  # how surely it fits no other, whoever is to blame
    confirmed: Floats  # the share of its sure objects that another source has too
    recall: Floats  # the share of another's sure objects that it has too


class _Moment(NamedTuple):
    time: float
    scene: FusionScene
    has_objects: Mask  # by source
    likeness: Floats  # the table of this moment alone, with 0 where there was nothing to compare


class _RecentMean:
    def __init__(self, prior: float) -> None:
        self._prior, self._sums, self._weights = prior, np.zeros(()), np.zeros(())

    def add(self, sums: Floats, weights: Floats, seconds: float) -> Floats:
        """NaN until there is enough evidence."""
        kept = np.exp(np.minimum(weights, FULL_VIEW) * (-seconds / MEMORY))
        self._sums, self._weights = kept * self._sums + sums, kept * self._weights + weights
        mean = (self._sums + BENEFIT_OF_DOUBT * self._prior) / (self._weights + BENEFIT_OF_DOUBT)
        return np.where(self._weights > BENEFIT_OF_DOUBT, mean, np.nan)


class Agreement:
    """A running measure of how well each source's objects agree with the other sources'."""

    def __init__(self, count: int) -> None:
        self._likeness, self._found, self._confirmed = _RecentMean(1), _RecentMean(1), _RecentMean(1)
        self._gains, self._doubts = _RecentMean(0), np.zeros((3, count))
        self._past: deque[_Moment] = deque(maxlen=MOMENTS_KEPT)
        self._is_source = np.eye(count, dtype=bool)
        self._are_others = ~self._is_source[:, None, :] & ~self._is_source[:, :, None]

    def update(
        self,
        time: float,
        scene: FusionScene,
        best: Floats,
        in_view: Mask,
        at_edge: Mask,
        is_camera: Mask,
        trusts: Floats,
    ) -> Verdicts:
        """`best`, `in_view` and `at_edge` are (objects, sources). `trusts` are those of the moment before."""
        seconds = min(time - self._past[-1].time, MEMORY) if self._past else 0.0
        is_own = self._is_source[scene.sources]
        sureness = is_own.T * np.maximum(2 * scene.scores - 1, 0) ** 2  # (sources, objects)
        could_find = in_view & ~is_own & ~(is_camera[scene.sources, None] & is_camera)
        # Views are only estimates. Where two barely overlap, misses at their edges would be all the evidence.
        may_judge = could_find & ~(at_edge & (best < LEAST_LIKENESS))
        is_found = may_judge & (best >= CONFIRMING)
        sums, weights = sureness @ (best * may_judge), sureness @ may_judge
        now = _Moment(time, scene, np.asarray(is_own.any(axis=0)), sums / np.maximum(weights, 1e-12))
        is_witness = now.has_objects & (trusts > 0)

        likeness = self._likeness.add(sums, weights, seconds)
        found = self._found.add(sureness @ is_found, sureness @ could_find, seconds)
        confirmed = self._confirmed.add(
            sureness @ (is_found @ is_witness), sureness @ (may_judge @ is_witness), seconds
        )
        gains = self._gains.add(*self._gains_by_lag(now, sureness, may_judge), seconds)
        self._past.append(now)

        # Late against every other: against just one, it may be that one which is ahead.
        explained = np.fmax.reduce(gains, axis=0) / (1.1 - likeness)
        late = _ramp(np.fmin.reduce(explained, axis=1), *LAG_EXPLAINS)
        mutual = np.fmax(likeness, likeness.T)
        # One that is sure of objects, but never of any in another's view, is blind there and not displaced.
        looks_elsewhere = np.isnan(likeness) & (sureness.sum(axis=1, keepdims=True) - weights > 1)
        mutual[(looks_elsewhere | looks_elsewhere.T) & (mutual < CONFLICT[0])] = np.nan
        disputed = _ramp(np.fmax.reduce(mutual, axis=1), *CONFLICT)
        displaced, witnesses = self._blame(mutual, trusts)
        # A camera can only adjust what 3D sources found, so it goes if it fits none of them, and only then.
        displaced, witnesses = np.where(is_camera, disputed, displaced), np.maximum(witnesses, is_camera)
        blames = displaced, _ramp(1 - confirmed, *GHOST_SHARE) * witnesses
        # A verdict stands while its conflict lasts, even if the third source has nothing more to say.
        peace = 1 - (_ramp(mutual, *CONFLICT) * trusts).max(axis=1)
        self._doubts = np.maximum([late, *blames], self._doubts - peace * seconds / PROBATION)
        recall = np.fmax.reduce(found[trusts > 0], axis=0, initial=np.nan)
        return Verdicts(*np.fmin([*self._doubts, disputed, confirmed, recall], 1))

    def _gains_by_lag(self, now: _Moment, sureness: Floats, may_judge: Mask) -> tuple[Floats, Floats]:
        """How much better each source fits another's past than the two fit each other, now or then."""
        while self._past and self._past[0].time < now.time - 1.5 * LAGS[-1]:
            self._past.popleft()
        sums, weights = np.zeros((2, len(LAGS), *now.likeness.shape))
        for index, lag in enumerate(LAGS):
            then = min(self._past, key=lambda each: abs(now.time - lag - each.time), default=now)
            if abs(now.time - lag - then.time) < lag / 2:
                could_judge = may_judge & then.has_objects
                weights[index] = sureness @ could_judge
                fit = sureness @ (compare(now.scene, then.scene)[1] * could_judge)
                sums[index] = fit - weights[index] * np.maximum(now.likeness, then.likeness)
        return sums, weights

    def _blame(self, mutual: Floats, trusts: Floats) -> tuple[Floats, Floats]:
        """How surely each source is displaced, and how far it has two trusted others who agree.

        Of two in conflict, the displaced one is that which the third fits worse. Objects that nobody confirms
        may be ghosts, but they may as well be all that a single blind source has missed.
        """
        harmony = _ramp(mutual, *CONFLICT[::-1]) * self._are_others  # (suspect, other, third)
        leads = mutual[None] - np.where(np.isnan(mutual), CONFLICT[1], mutual)[:, None]
        displaced = _ramp(mutual, *CONFLICT)[:, :, None] * _ramp(leads, *CLEAR_LEAD) * harmony
        witnesses = (harmony * trusts * trusts[:, None]).max(axis=(1, 2))
        return displaced.max(axis=(1, 2)), witnesses


def _ramp(values: Floats, none: float, full: float) -> Floats:
    """0 for NaN."""
    return np.fmin(np.fmax((values - none) / (full - none), 0), 1)
