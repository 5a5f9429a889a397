"""Without labels: how far an output moves from the clean run's, and whether it still comes."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from corruption_injector.durations import SECOND
from corruption_injector.messages.message import Message

from ...monitor.settings import MonitorSettings
from .distances import Distance, distance_for
from .observation import Exposure, Observation
from .part import BAD_SHARE, GOOD_SHARE, Meaning, Part

DEADLINE = MonitorSettings.deadline


class _Moment(NamedTuple):
    """What a consumer had at one time: in the clean run, and in its place under the fault."""

    time: int
    is_touched: bool
    clean: Message
    held: list[Message]

    @property
    def differs(self) -> bool:
        return not self.held or any(_content(each) != _content(self.clean) for each in self.held)


class OutputChange:
    """The comparison of each clean message with the faulted one that a consumer had in its place."""

    def __init__(self, topic: str, deadline: int = DEADLINE) -> None:
        self._topic, self._deadline = topic, deadline

    def measure(self, trial: Observation) -> dict[str, Part]:
        clean, faulted, exposure = trial.clean[self._topic], trial.outputs[self._topic], trial.exposure
        answers, taken = list(partners(clean, faulted, self._deadline)), trial.taken.get(self._topic, {})
        moments = sorted(_moments(clean, faulted, answers, exposure), key=lambda each: each.time)
        shown = Part(
            meaning=BAD_SHARE,
            pooling="mean",
            values=[each.differs for each in moments],
            frames=[each.time for each in moments],
            touched=[each.is_touched for each in moments],
        )
        parts = {}
        if distance := distance_for(clean[0]):
            for (name, meaning), values in zip(
                distance.meanings.items(), _distances(distance, moments), strict=True
            ):
                finite = [None if _is_lost(each) else each for each in values]
                parts[name] = shown.model_copy(update={"meaning": meaning, "values": finite})
                if any(map(_is_lost, values)):
                    parts[
                        name
                    ].withheld = "some messages have NaN, or another size or frame than the clean ones"
            # The worst of a fault may show only once it has ended.
            since = [each.time >= min(exposure.onsets, default=0) for each in moments]
            parts["max_change"] = parts["change"].model_copy(update={"pooling": "max", "touched": since})
        parts["changed"] = shown
        parts["availability"] = Part(
            meaning=GOOD_SHARE,
            pooling="mean",
            values=[
                each is not None and each.time - taken.get(each.stamp, each.time) <= self._deadline
                for each in answers
            ],
            frames=[each.time for each in clean],
            touched=list(map(exposure.touches, clean)),
        )
        seconds = (exposure.last - exposure.first) / SECOND
        count = sum(exposure.first < each.time <= exposure.last for each in faulted)
        rate = count / seconds if seconds else None
        return parts | {"rate": Part.of_run(Meaning(unit="Hz", better="higher"), "mean", rate)}


def partners(
    clean: Sequence[Message], faulted: Sequence[Message], deadline: int = DEADLINE
) -> Iterator[Message | None]:
    """Yield each clean message's answer: the one with its stamp, or else the nearest in time."""
    stamps = {each.stamp for each in clean} - {None, 0}
    if len(stamps) < len(clean):  # they do not tell the messages apart
        stamps = set()
    by_stamp = {each.stamp: each for each in reversed(faulted) if each.stamp in stamps}
    others, first = [each for each in faulted if each.stamp not in stamps], 0
    times, other_times = sorted({each.time for each in clean}), [each.time for each in others]
    for message in clean:
        if own := by_stamp.get(message.stamp):
            yield own if own.time - message.time <= deadline else None
            continue
        at = bisect_right(times, message.time)
        before = (message.time - times[at - 2]) // 2 if at > 1 else deadline
        after = max((times[at] - message.time) // 2 - 1, 0) if at < len(times) else deadline
        first = max(first, bisect_left(other_times, message.time - min(before, deadline)))
        places = range(first, bisect_right(other_times, message.time + min(after, deadline)))
        nearest = min(places, key=lambda place: abs(other_times[place] - message.time), default=None)
        yield None if nearest is None else others[nearest]
        first = first if nearest is None else nearest + 1


def _moments(
    clean: Sequence[Message], faulted: Sequence[Message], answers: Sequence[Message | None], exposure: Exposure
) -> list[_Moment]:
    """Return one for each clean message, and for each message more that says something else.

    Where no answer came, a consumer goes on with the last message.
    """
    moments = [
        _Moment(each.time, exposure.touches(each), each, [answer] if answer else _last(faulted, each.time))
        for each, answer in zip(clean, answers, strict=True)
    ]
    by_stamp, taken = {each.clean.stamp: each for each in moments if each.clean.stamp}, set(map(id, answers))
    for extra in (each for each in faulted if id(each) not in taken and each.time <= exposure.last + DEADLINE):
        if len(by_stamp) == len(clean) and (own := by_stamp.get(extra.stamp or 0)):
            own.held.extend([extra] * bool(own.held))
        elif (before := _last(clean, extra.time)) and _content(extra) != _content(before[0]):
            moments.append(_Moment(extra.time, exposure.touches(extra), before[0], [extra]))
    if not any(each.is_touched for each in moments):  # it is published only when it changes
        for onset in exposure.onsets:
            moments += [_Moment(onset, True, each, _last(faulted, onset)) for each in _last(clean, onset)]
    return moments


def _last(messages: Sequence[Message], time: int) -> list[Message]:
    place = bisect_right(messages, time, key=lambda each: each.time)
    return list(messages[max(place - 1, 0) : place])


def _content(message: Message) -> tuple[str | None, bytes]:
    return message.frame_id, message.body


def _distances(distance: Distance, moments: Sequence[_Moment]) -> Iterator[Sequence[Any]]:
    """Of several messages in one's place, the furthest counts."""
    read, count = lru_cache(4)(distance.read), len(distance.meanings)

    def between(clean: Message, held: Message) -> Sequence[float]:
        if held.data == clean.data or held.frame_id != clean.frame_id:
            return [0.0 if held.data == clean.data else math.nan] * count
        with held.naming_errors():
            return distance.between(read(clean), read(held))

    rows = (
        np.max([between(clean, each) for each in held], axis=0).tolist() if held else [None] * count
        for _, _, clean, held in moments
    )
    return zip(*rows, strict=True)


def _is_lost(value: float | None) -> bool:
    return value is not None and not math.isfinite(value)
