"""The three weighting rules of fusionbench, for many objects at once."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from corruption_injector.errors import InputError, suggest

LOWEST_UNCERTAINTY = 0.01
LOWEST_PRIOR = 1e-3
LOWEST_EVIDENCE = 1e-9
LOGIT_MARGIN = 1e-6


class FusedScore(NamedTuple):
    """The output of a weighting rule: each object's score and uncertainty, and the sources' weights."""

    score: np.ndarray  # p, (objects,)
    uncertainty: np.ndarray  # U, (objects,)
    weights: np.ndarray  # (objects, sensors): 0 where there is no reading


class Rule(ABC):
    """The base of the rules that weigh several sources' scores into one."""

    def fuse(self, scores: ArrayLike, uncertainties: ArrayLike, sensors: Sequence[str]) -> FusedScore:
        """Fuses (objects, sensors) arrays. NaN in either is no reading; an object with none gets 0.5 and 1."""
        score, uncertainty = np.asarray(scores, float), np.asarray(uncertainties, float)
        read = ~(np.isnan(score) | np.isnan(uncertainty))
        fused = self._weigh(np.where(read, score, 0.5), np.where(read, uncertainty, 1.0), read, sensors)
        has_any = read.any(axis=1)
        return FusedScore(
            np.where(has_any, fused.score, 0.5),
            np.where(has_any, np.clip(fused.uncertainty, LOWEST_UNCERTAINTY, 1), 1.0),
            fused.weights,
        )

    @abstractmethod
    def _weigh(
        self, scores: np.ndarray, uncertainties: np.ndarray, read: np.ndarray, sensors: Sequence[str]
    ) -> FusedScore:
        """The rule itself. Where `read` is false the inputs are fillers, and the weight must be 0."""


@dataclass(frozen=True)
class InverseVariance(Rule):
    """The rule that weighs each source by the inverse of its variance."""

    minimum_uncertainty: float = 0.001

    def _weigh(
        self, scores: np.ndarray, uncertainties: np.ndarray, read: np.ndarray, sensors: Sequence[str]
    ) -> FusedScore:
        precisions = read / np.maximum(self.minimum_uncertainty**2, uncertainties**2)
        weights = shares(precisions)
        variance = _ratio(1.0, precisions.sum(axis=1))
        return FusedScore(np.clip(_mean(scores, weights), 0, 1), np.sqrt(variance), weights)


@dataclass(frozen=True)
class AdaptiveReliability(Rule):
    """The rule that weighs a source down for uncertainty and for disagreement with the others."""

    uncertainty_power: float = 1.7
    disagreement_power: float = 1.3
    disagreement_gain: float = 2.0
    temperature_gain: float = 2.8
    modality_priors: Mapping[str, float] = field(
        default_factory=lambda: {"camera": 1.0, "lidar": 1.15, "radar": 0.95}
    )

    def _weigh(
        self, scores: np.ndarray, uncertainties: np.ndarray, read: np.ndarray, sensors: Sequence[str]
    ) -> FusedScore:
        evidence = read * _evidence(uncertainties, self.uncertainty_power, self.modality_priors, sensors)
        dissent = np.abs(scores - _mean(scores, shares(evidence))[:, None])
        weights = shares(evidence / (1 + self.disagreement_gain * dissent**self.disagreement_power))
        raw = _mean(scores, weights)
        spread = np.clip(1.5 * _mean(np.abs(scores - raw[:, None]), weights), 0, 1)
        uncertainty = np.clip(0.55 * _mean(uncertainties, weights) + 0.45 * spread, LOWEST_UNCERTAINTY, 1)
        return FusedScore(expit(logit(raw) / (1 + self.temperature_gain * uncertainty)), uncertainty, weights)


@dataclass(frozen=True)
class CounterfactualConsensus(Rule):
    """The rule that weighs each source by its evidence and its fit with the others' consensus."""

    evidence_power: float = 1.5
    agreement_gamma: float = 2.0
    counterfactual_beta: float = 6.0
    modality_priors: Mapping[str, float] = field(
        default_factory=lambda: {"camera": 1.0, "lidar": 1.15, "radar": 1.0}
    )

    def _weigh(
        self, scores: np.ndarray, uncertainties: np.ndarray, read: np.ndarray, sensors: Sequence[str]
    ) -> FusedScore:
        logits = logit(scores)
        evidence = read * _evidence(uncertainties, self.evidence_power, self.modality_priors, sensors)
        peers = shares(evidence[:, None, :] * (1 - np.eye(len(sensors))))  # (objects, sensor, its peers)
        closeness = np.exp(-self.agreement_gamma * np.abs(logits[:, :, None] - logits[:, None, :]))
        support = np.where(peers.any(axis=2), _mean(closeness, peers), 1.0)
        opinion, opinion_without = (
            expit(_mean(logits, shares(evidence))),
            expit(_mean(logits[:, None, :], peers)),
        )
        stability = np.exp(-self.counterfactual_beta * np.abs(opinion[:, None] - opinion_without))
        weights = shares(evidence * (support + stability) / 2)
        score = expit(_mean(logits, weights))
        spread = np.abs(expit(logits) - score[:, None])
        doubts = 0.45 * np.clip(uncertainties, 0, 1) + 0.35 * spread + 0.20 * (1 - stability)
        return FusedScore(score, _mean(doubts, weights), weights)


RULES: dict[str, type[Rule]] = {
    "inverse_variance": InverseVariance,
    "adaptive_reliability": AdaptiveReliability,
    "counterfactual_consensus": CounterfactualConsensus,
}


def rule_type(method: str) -> type[Rule]:
    """The rule of that name, whatever its case. It is a dataclass whose fields are its parameters."""
    name = method.strip().lower()
    if name not in RULES:
        raise InputError(f"There is no fusion method {method!r}. {suggest(name, RULES)}")
    return RULES[name]


def logit(probabilities: np.ndarray) -> np.ndarray:
    limited = np.clip(probabilities, LOGIT_MARGIN, 1 - LOGIT_MARGIN)
    return np.log(limited / (1 - limited))


def shares(amounts: np.ndarray) -> np.ndarray:
    """The amounts scaled to sum to 1 along the last axis, or left at 0."""
    return _ratio(amounts, amounts.sum(axis=-1, keepdims=True))


def _ratio(top: np.ndarray | float, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.inf)


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (values * weights).sum(axis=-1)


def _evidence(
    uncertainties: np.ndarray, power: float, priors: Mapping[str, float], sensors: Sequence[str]
) -> np.ndarray:
    prior = np.array([max(LOWEST_PRIOR, priors.get(sensor, 1.0)) for sensor in sensors])
    return np.maximum(LOWEST_EVIDENCE, prior * (1 - np.clip(uncertainties, 0, 1)) ** power)
