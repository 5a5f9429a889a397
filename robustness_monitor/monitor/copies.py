"""Which of several messages with one stamp a frame was made from."""

from collections.abc import Sequence

from corruption_injector.durations import MILLISECOND

from .topic_history import Passage

# The injector may read the clock this much later than we do, for the same moment.
CLOCK_SLACK = 50 * MILLISECOND


def copies_among(passages: Sequence[Passage]) -> list[Passage]:
    """Return one passage for each message, earliest first. A watermark also lists those that have a record."""
    recorded = sorted((each for each in passages if each.record), key=lambda each: each.time)
    listed = sorted((each for each in passages if not each.record), key=lambda each: each.time)
    for each in recorded[: len(listed)]:
        listed.remove(next((entry for entry in listed if entry.time >= each.time), listed[-1]))
    return sorted([*recorded, *listed], key=_earliest)


def possible_sources(copies: Sequence[Passage], answered: int) -> list[Passage]:
    """Return those that had come by the time of an answer, or else the first."""
    return [each for each in copies if _earliest(each) <= answered + CLOCK_SLACK] or list(copies[:1])


def are_alike(copies: Sequence[Passage]) -> bool:
    """Whether they met the same faults."""
    return len({frozenset(hit.fault for hit in each.hits) for each in copies}) < 2


def _earliest(passage: Passage) -> float:
    return passage.time if passage.record else passage.since
