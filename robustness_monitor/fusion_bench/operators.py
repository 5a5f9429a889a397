"""The five ways to damage readings. Each also raises the uncertainty, so none of them is a silent fault."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from random import Random
from typing import ClassVar

from pydantic import BaseModel, ConfigDict, Field

from .samples import MOST_SAMPLES, Samples, clip, clip_uncertainty

ALL_SENSORS = "all"
JITTER_CHANCE = 0.4

# One sensor's score and uncertainty, in and out.
Damage = Callable[[float, float], tuple[float, float]]


class Section(BaseModel):
    """A part of a config. Unknown keys are kept, so that they can be warned of."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False, coerce_numbers_to_str=True)


class Operation(Section):
    """The base of the operations that damage a sensor's readings."""

    type: ClassVar[str]
    target: str = ALL_SENSORS

    def start(self, rng: Random) -> Damage:
        """Called once for each sensor."""
        raise NotImplementedError


class GaussianScoreNoise(Operation):
    """An operation that adds Gaussian noise to scores."""

    type = "gaussian_noise"
    std: float = Field(default=0.05, ge=0, le=1e6)

    def start(self, rng: Random) -> Damage:
        return lambda score, doubt: (
            clip(score + rng.gauss(0, self.std)),
            clip_uncertainty(doubt + abs(rng.gauss(0, self.std / 2))),
        )


class Dropout(Operation):
    """An operation that drops readings at random."""

    type = "dropout"
    probability: float = Field(default=0.1, ge=0, le=1)

    def start(self, rng: Random) -> Damage:
        return lambda score, doubt: (
            (0.5, min(1, doubt + 0.45)) if rng.random() < self.probability else (score, doubt)
        )


class BiasDrift(Operation):
    """An operation that adds an offset to scores."""

    type = "bias_drift"
    offset: float = 0.1

    def start(self, rng: Random) -> Damage:
        return lambda score, doubt: (clip(score + self.offset), clip_uncertainty(doubt + abs(self.offset) / 4))


class UncertaintyInflation(Operation):
    """An operation that multiplies the reported uncertainty."""

    type = "uncertainty_inflation"
    factor: float = Field(default=1.5, ge=0)

    def start(self, rng: Random) -> Damage:
        return lambda score, doubt: (score, clip_uncertainty(doubt * self.factor))


class TemporalJitter(Operation):
    """An operation that mixes each reading with earlier ones."""

    type = "temporal_jitter"
    window: int = Field(default=3, le=MOST_SAMPLES)

    def start(self, rng: Random) -> Damage:
        recent: deque[float] = deque(maxlen=max(self.window, 1))

        def blend(score: float, doubt: float) -> tuple[float, float]:
            recent.append(score)
            if len(recent) > 1 and rng.random() < JITTER_CHANCE:
                return clip((score + recent[0]) / 2), clip_uncertainty(doubt + 0.1)
            return score, doubt

        return blend


OPERATIONS = {each.type: each for each in Operation.__subclasses__()}


def perturbed(samples: Samples, operations: Sequence[Operation], rng: Random) -> Samples:
    """The reference's figures depend on the order of the draws: by operation, then sample, then sensor."""
    scores, doubts = samples.scores.copy(), samples.uncertainties.copy()
    for operation in operations:
        damages = {
            column: operation.start(rng)
            for column, sensor in enumerate(samples.sensors)
            if operation.target in (sensor, ALL_SENSORS)
        }
        for row in range(len(scores)):
            for column, damage in damages.items():
                score, doubt = scores.item(row, column), doubts.item(row, column)
                if not math.isnan(score + doubt):
                    scores[row, column], doubts[row, column] = damage(score, doubt)
    return samples._replace(scores=scores, uncertainties=doubts)
