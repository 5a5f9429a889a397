"""How soon a stack's own alarm notices a fault, and how often it sounds without one."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise

from corruption_injector.durations import SECOND
from corruption_injector.messages.alarms import Sounding, sounding
from corruption_injector.messages.message import Message

from .observation import Observation
from .part import GOOD_SHARE, NEVER, Meaning, Part, error_in

START_UP = SECOND  # a watchdog may be on until it has heard its sensor

States = list[tuple[int, frozenset[str]]]  # from each time on, the names that sound


class AlarmDelay:
    """The measure of a Bool or DiagnosticArray topic. `name` picks the statuses that have it in theirs."""

    def __init__(self, topic: str, name: str = "") -> None:
        self._topic, self._name = topic, name

    def measure(self, trial: Observation) -> dict[str, Part]:
        """The sensors fall silent when the recording ends, so what sounds after that counts for nothing."""
        start, end = trial.exposure.first, trial.exposure.last
        own, clean = (self._states(each[self._topic], end) for each in (trial.outputs, trial.clean))
        if not trial.is_faulted:
            never = Part.of_run(error_in("s"), "max", None, "there is no fault to notice")
            return {
                "time_to_notice": never,
                "noticed": never.model_copy(update={"meaning": GOOD_SHARE}),
                "false_alarms": Part.of_run(
                    Meaning(better="lower", is_of_clean=True), "sum", _false_alarms(own, start)
                ),
            }
        spans = pairwise([*trial.exposure.onsets, end + 1])
        delays = [_delay(own, clean, onset, until) for onset, until in spans]
        longest = None if None in delays else max(filter(None, delays), default=0.0)
        return {
            "time_to_notice": Part.of_run(error_in("s"), "max", longest, NEVER),
            "noticed": Part(meaning=GOOD_SHARE, pooling="mean", values=[each is not None for each in delays]),
        }

    def _states(self, messages: Sequence[Message], end: int) -> States:
        states: States = []
        levels: Sounding = {}
        for message in (each for each in messages if each.time <= end):
            levels |= sounding(message, self._name)
            states.append((message.time, frozenset(name for name, is_on in levels.items() if is_on)))
        return states


def _at(states: States, time: int) -> frozenset[str]:
    place = bisect_right(states, time, key=lambda each: each[0])
    return states[place - 1][1] if place else frozenset()


def _delay(own: States, clean: States, onset: int, until: int) -> float | None:
    """An alarm that sounds at the same time in the clean run has noticed nothing."""
    times = {onset, *(time for time, _ in (*own, *clean) if onset < time < until)}
    for time in sorted(times):
        if not all(_is_echo(own, clean, name, time) for name in _at(own, time) - _at(clean, time)):
            return (time - onset) / SECOND
    return None


def _is_echo(own: States, clean: States, name: str, time: int) -> bool:
    """Whether it is only the clean run's alarm, a moment early or late."""
    slack = SECOND // 10
    was_on = name in _at(clean, time - slack) and name not in _at(own, time + slack)
    return was_on or name in _at(clean, time + slack)


def _false_alarms(states: States, start: int) -> int:
    return sum(
        ended is None or ended > start + START_UP or not is_first for _, ended, is_first in _alarms(states)
    )


def _alarms(states: States) -> Iterator[tuple[int, int | None, bool]]:
    """Yield each alarm's start and end, and whether the topic began with it."""
    open_since: dict[str, tuple[int, bool]] = {}
    for place, (time, names) in enumerate(states):
        for name in open_since.keys() - names:
            began, is_first = open_since.pop(name)
            yield began, time, is_first
        open_since = {name: open_since.get(name, (time, not place)) for name in names}
    yield from ((began, None, is_first) for began, is_first in open_since.values())
