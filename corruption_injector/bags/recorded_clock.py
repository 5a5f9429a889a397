"""Sim time by a bag's own /clock, which a simulator's stamps follow while log time is the wall's."""

from collections.abc import Callable, Iterator
from itertools import chain, islice, pairwise
from typing import NamedTuple

from ..durations import SECOND
from ..messages import types
from ..messages.cdr import decode_clock
from .reader import Bag
from .topic import Topic

CLOCK_TOPIC = "/clock"
# A step is a jump, not time passing, if it is this much longer than it took to record.
JUMP = SECOND
READINGS_FOR_RATE = 200

SimTime = Callable[[int], int]


class _Reading(NamedTuple):
    logged: int
    clock: int


def sim_time_of(bag: Bag) -> SimTime:
    """A function from log time to sim time, for one pass: the log times that it is given must not go back.

    Without a recorded /clock, the two are the same.
    """
    topic = bag.get(CLOCK_TOPIC)
    if topic is None or topic.msgtype != types.CLOCK or not bag.count([topic]):
        return lambda time: time
    return _RecordedClock(_readings(bag, topic)).at


class _RecordedClock:
    """Runs evenly from each reading to the next, and at its opening rate where there is none to run to."""

    def __init__(self, readings: Iterator[_Reading]) -> None:
        opening = list(islice(readings, READINGS_FOR_RATE))
        steps = [(first, second) for first, second in pairwise(opening) if not _is_jump(first, second)]
        logged = sum(second.logged - first.logged for first, second in steps)
        self._rate = sum(second.clock - first.clock for first, second in steps) / logged if logged else 1.0
        self._readings = chain(opening[1:], readings)
        self._last, self._next = opening[0], next(self._readings, None)

    def at(self, time: int) -> int:
        while self._next and self._next.logged <= time:
            self._last, self._next = self._next, next(self._readings, None)
        last, coming, since = self._last, self._next, time - self._last.logged
        if coming is None or since < 0:
            return max(last.clock + round(since * self._rate), 0)
        if _is_jump(last, coming):
            return last.clock
        return last.clock + (coming.clock - last.clock) * since // (coming.logged - last.logged)


def _is_jump(first: _Reading, second: _Reading) -> bool:
    return not 0 <= second.clock - first.clock <= second.logged - first.logged + JUMP


def _readings(bag: Bag, topic: Topic) -> Iterator[_Reading]:
    for message in bag.messages([topic]):
        with message.naming_errors():
            clock = decode_clock(message.data)
        yield _Reading(message.time, clock)
