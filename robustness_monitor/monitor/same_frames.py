"""A faulted run's frames beside the same frames of a clean run."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..scoring.matching import Matches, Rules
from ..scoring.precision_recall import MatchLog
from ..scoring.robustness import Difference
from .monitor_report import AnswerRecord, FrameRecord

Place = tuple[int, int]  # a frame's stamp, and how often that stamp came before


class ConditionScores(NamedTuple):
    """One detector's AP under one condition, and on the same frames of a clean run."""

    frames: int
    faulted: float | None  # None: those frames have no labels
    clean: float | None  # None too if the clean run scored none of them

    @property
    def rce(self) -> float | None:
        if self.clean is None or self.faulted is None:
            return None
        return Difference.of(self.clean, self.faulted).rce


def compare_conditions(
    faulted: Iterable[FrameRecord], clean: Iterable[FrameRecord], topic: str, clean_topic: str | None = None
) -> dict[str, ConditionScores]:
    """Return each condition's scores on the frames that both runs scored, in the order in which they came.

    The faulted run may loop over a drive that the clean one played once. Unknown frames are in no score,
    and a frame that a fault reached in the clean run is no clean one.
    """
    twins: defaultdict[tuple[str | None, int], list[AnswerRecord]] = defaultdict(list)
    for (stamp, _), frame, answer in scored_answers(clean, clean_topic or topic):
        if not is_touched(frame, answer):
            twins[frame.scene, stamp].append(answer)
    groups: defaultdict[str, list[tuple[AnswerRecord, AnswerRecord | None]]] = defaultdict(list)
    for (stamp, repeat), frame, answer in scored_answers(faulted, topic):
        same = twins.get((frame.scene, stamp))
        name = answer.condition or " + ".join(sorted(frame.faults)) or "clean"
        groups[name].append((answer, same[repeat % len(same)] if same else None))
    scores = {}
    for name, group in groups.items():
        answers, before = beside_clean(group)
        scores[name] = ConditionScores(len(answers), log_of(answers).ap(), log_of(before).ap())
    return scores


def beside_clean(
    pairs: Sequence[tuple[AnswerRecord, AnswerRecord | None]],
) -> tuple[list[AnswerRecord], list[AnswerRecord]]:
    """Return the answers that have a clean twin, and the twins. If none has, all answers and no twins."""
    twins = [twin for _, twin in pairs if twin]
    return [answer for answer, twin in pairs if twin or not twins], twins


def scored_answers(
    records: Iterable[FrameRecord], topic: str
) -> Iterator[tuple[Place, FrameRecord, AnswerRecord]]:
    """Yield one detector's answers that count, each with its place in the recording."""
    repeats = Counter[int]()
    for frame in records:
        if answer := frame.detectors.get(topic):
            if not answer.left_out:
                yield (frame.stamp, repeats[frame.stamp]), frame, answer
            repeats[frame.stamp] += 1


def is_touched(frame: FrameRecord, answer: AnswerRecord) -> bool:
    """Whether a fault reached the answer. Release 0.1.0 kept faults only for the frame as a whole."""
    return bool(frame.faults if answer.condition is None else answer.faults)


def log_of(answers: Sequence[AnswerRecord], min_score: float = Rules.min_score) -> MatchLog:
    """Return the answers pooled. Records keep no ranges or displacements."""
    log = MatchLog()
    for name in dict.fromkeys(name for answer in answers for name in answer.classes):
        records = [answer.classes[name] for answer in answers if name in answer.classes]
        scores = np.array([score for each in records for score in each.scores], float)
        is_true = np.array([true for each in records for true in each.true], bool)
        unknown, labels = np.full(len(scores), np.nan), np.full(sum(each.labels for each in records), np.nan)
        log.add({name: Matches(labels, scores, is_true, unknown, np.zeros(len(scores)), unknown)}, min_score)
    return log
