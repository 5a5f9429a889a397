"""Whether a probability means what it says, and whether an uncertainty foretells a mistake."""

import math

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel

BINS = 10
LEAST_PROBABILITY = 1e-9
_LEAST_SPREAD = 1e-12


class ScoreCalibration(BaseModel):
    """The figures that say how well scores and uncertainties predict mistakes."""

    count: int
    accuracy: float
    nll: float
    ece: float
    uncertainty_risk: float | None  # None: no uncertainty was given


class CalibrationLog:
    """An accumulator of score calibration. Keeps sums only, so it does not grow."""

    def __init__(self, bins: int = BINS) -> None:
        self._count, self._correct, self._surprise = 0, 0, 0.0
        self._gaps = np.zeros(bins)  # in each bin, outcomes minus probabilities
        self._moments = np.zeros((3, 3))  # of 1, the uncertainty and being wrong
        self._first_uncertainty: float | None = None

    def add(
        self, outcomes: ArrayLike, probabilities: ArrayLike, uncertainties: ArrayLike | None = None
    ) -> None:
        """An uncertainty that is NaN was not given."""
        is_yes, chance = np.asarray(outcomes, bool), np.asarray(probabilities, float)
        is_wrong = (chance >= 0.5) != is_yes
        self._count += len(chance)
        self._correct += len(chance) - int(is_wrong.sum())
        given_to_truth = np.where(is_yes, chance, 1 - chance).clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        self._surprise -= float(np.log(given_to_truth).sum())
        bins = len(self._gaps)
        self._gaps += np.bincount((chance * bins).astype(int).clip(0, bins - 1), is_yes - chance, bins)
        doubts = np.asarray(np.nan if uncertainties is None else uncertainties, float)
        if (is_given := np.isfinite(doubts)).any():
            if self._first_uncertainty is None:
                self._first_uncertainty = float(doubts[is_given][0])
            # Taken from the first, a constant uncertainty has no spread at all, whatever the rounding.
            rows = np.array(
                [is_given[is_given], doubts[is_given] - self._first_uncertainty, is_wrong[is_given]]
            )
            self._moments += rows @ rows.T

    def result(self) -> ScoreCalibration | None:
        if not self._count:
            return None
        return ScoreCalibration(
            count=self._count,
            accuracy=self._correct / self._count,
            nll=self._surprise / self._count,
            ece=float(np.abs(self._gaps).sum()) / self._count,
            uncertainty_risk=self._correlation() if self._moments[0, 0] else None,
        )

    def _correlation(self) -> float:
        sums = self._moments[0, 1:]
        (doubt, both), (_, wrong) = self._moments[1:, 1:] - np.outer(sums, sums) / self._moments[0, 0]
        return float(both / math.sqrt(doubt * wrong)) if min(doubt, wrong) > _LEAST_SPREAD else 0.0
