"""What a detector's scores are: probabilities, logits or percentages."""

from enum import IntEnum

from scipy.special import expit

from corruption_injector.geometry.transform import Floats

LARGEST_LOGIT = 30  # a little past this, all round to a probability of 1, and lose their order


class ScoreScale(IntEnum):
    """A scale of scores. A few of a later one's may pass for an earlier one's, so the latest seen holds."""

    PROBABILITIES = 0
    LOGITS = 1
    PERCENTAGES = 2

    @classmethod
    def of(cls, scores: Floats) -> "ScoreScale":
        """Return the scale that these scores show."""
        if not ((scores < 0) | (scores > 1)).any():
            return cls.PROBABILITIES
        return cls.PERCENTAGES if scores.min() >= 0 and LARGEST_LOGIT < scores.max() <= 100 else cls.LOGITS

    def probabilities(self, scores: Floats) -> Floats:
        """Return the scores from 0 to 1."""
        if self is ScoreScale.PROBABILITIES:
            return scores
        return expit(scores) if self is ScoreScale.LOGITS else (scores / 100).clip(0, 1)
