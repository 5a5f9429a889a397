"""Without labels: how far an output moves from the clean run's, and whether it still comes."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from corruption_injector.durations import SECOND
from corruption_injector.messages.message import Message

from ...monitor.settings import MonitorSettings
from .distances import Distance, distance_for
from .observation import Observation
from .part import BAD_SHARE, GOOD_SHARE, Meaning, Part

DEADLINE = MonitorSettings.deadline


class OutputChange:
    """The comparison of each clean message with the faulted one that a consumer had in its place."""

    def __init__(self, topic: str) -> None:
        self._topic = topic

    def measure(self, trial: Observation) -> dict[str, Part]:
        clean, faulted = trial.clean[self._topic], trial.outputs[self._topic]
        frames, touched = [each.time for each in clean], list(map(trial.exposure.touches, clean))

        def part(meaning: Meaning, pooling: str, values: Sequence[Any]) -> Part:
            return Part(meaning=meaning, pooling=pooling, values=list(values), frames=frames, touched=touched)

        answers = list(partners(clean, faulted))
        pairs = list(zip(clean, _in_hand(clean, faulted, answers), strict=True))
        parts = {}
        if clean and (distance := distance_for(clean[0])):
            for (name, meaning), values in zip(
                distance.meanings.items(), _distances(distance, pairs), strict=True
            ):
                parts[name] = part(meaning, "mean", [None if _is_lost(each) else each for each in values])
                if any(map(_is_lost, values)):
                    parts[
                        name
                    ].withheld = "some messages have NaN, or another size or frame than the clean ones"
            parts["max_change"] = parts["change"].model_copy(update={"pooling": "max"})
        parts["changed"] = part(BAD_SHARE, "mean", [_differs(*each) for each in pairs])
        parts["availability"] = part(GOOD_SHARE, "mean", [each is not None for each in answers])
        seconds = (trial.exposure.last - trial.exposure.first) / SECOND
        count = sum(trial.exposure.first < each.time <= trial.exposure.last for each in faulted)
        rate = count / seconds if seconds else None
        return parts | {"rate": Part.of_run(Meaning(unit="Hz", better="higher"), "mean", rate)}


def partners(clean: Sequence[Message], faulted: Sequence[Message]) -> Iterator[Message | None]:
    """Yield each clean message's answer: the one with its stamp, or else one that came at about its time."""
    stamps = {each.stamp for each in clean} - {None, 0}
    if len(stamps) < len(clean):  # they do not tell the messages apart
        stamps = set()
    by_stamp = {each.stamp: each for each in reversed(faulted) if each.stamp in stamps}
    others, place = [each for each in faulted if by_stamp.get(each.stamp) is not each], 0
    times = sorted({each.time for each in clean})
    for message in clean:
        if own := by_stamp.get(message.stamp):
            yield own if own.time - message.time <= DEADLINE else None
            continue
        at = bisect_right(times, message.time)
        before = (message.time - times[at - 2]) // 2 if at > 1 else DEADLINE
        after = (times[at] - message.time) // 2 if at < len(times) else DEADLINE
        while place < len(others) and (
            others[place].time < message.time - min(before, DEADLINE) or others[place].stamp in stamps
        ):
            place += 1
        is_there = place < len(others) and others[place].time <= message.time + min(max(after - 1, 0), DEADLINE)
        yield others[place] if is_there else None
        place += is_there


def _in_hand(
    clean: Sequence[Message], faulted: Sequence[Message], answers: Sequence[Message | None]
) -> list[list[Message]]:
    """Return what a consumer had in each clean message's place: its answer, and any message more.

    Where no answer came, it goes on with the last message.
    """
    times, held = [each.time for each in faulted], []
    for message, answer in zip(clean, answers, strict=True):
        place = bisect_right(times, message.time)
        held.append([answer] if answer else list(faulted[max(place - 1, 0) : place]))
    taken, clean_times = set(map(id, answers)), [each.time for each in clean]
    places = {each.stamp: place for place, each in enumerate(clean) if each.stamp}
    for extra in (each for each in faulted if clean and id(each) not in taken):
        own = places.get(extra.stamp or 0) if len(places) == len(clean) else None
        if own is None and clean_times[0] <= extra.time <= clean_times[-1] + DEADLINE:
            own = bisect_right(clean_times, extra.time) - 1
        if own is not None and held[own]:
            held[own].append(extra)
    return held


def _distances(distance: Distance, pairs: Sequence[tuple[Message, list[Message]]]) -> Iterator[Sequence[Any]]:
    """Of several messages in one's place, the furthest counts."""
    read, count = lru_cache(4)(distance.read), len(distance.meanings)

    def between(clean: Message, held: Message) -> Sequence[float]:
        if held.data == clean.data or held.frame_id != clean.frame_id:
            return [0.0 if held.data == clean.data else math.nan] * count
        with held.naming_errors():
            return distance.between(read(clean), read(held))

    rows = (
        np.max([between(clean, each) for each in held], axis=0).tolist() if held else [None] * count
        for clean, held in pairs
    )
    return zip(*rows, strict=True)


def _differs(clean: Message, held: Sequence[Message]) -> bool:
    return not held or any((each.frame_id, each.body) != (clean.frame_id, clean.body) for each in held)


def _is_lost(value: float | None) -> bool:
    return value is not None and not math.isfinite(value)
