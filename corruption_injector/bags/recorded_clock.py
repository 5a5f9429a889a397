"""Sim time by a bag's own /clock, which a simulator's stamps follow while log time is the wall's."""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate, chain, islice, pairwise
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
SAME_PACE, SAME_MEAN_PACE = 0.1, 0.01  # over so many readings, and over them all

SimTime = Callable[[int], int]


class _Reading(NamedTuple):
    logged: int
    clock: int


def sim_time_of(bag: Bag) -> SimTime:
    """A function from log time to sim time, for one pass: the log times that it is given must not go back.

    Without a recorded /clock, the two are the same.
    """
    if (topic := _clock_topic(bag)) is None:
        return int
    return _RecordedClock(_readings(bag, topic)).at


def at_sim_pace(bag: Bag) -> SimTime | None:
    """A function of any log time that runs as fast as the simulator did, and never jumps.

    None if the bag has no /clock, or if that keeps pace with the log time.
    """
    if (topic := _clock_topic(bag)) is None or len(readings := list(_readings(bag, topic))) < 2:
        return None
    steps = [0 if _is_jump(*pair) else pair[1].clock - pair[0].clock for pair in pairwise(readings)]
    starts = range(0, len(readings), READINGS_FOR_RATE)
    rates = (_rate_of(readings[start : start + READINGS_FOR_RATE]) for start in starts)
    logged, rate = [each.logged for each in readings], _rate_of(readings)
    if abs(rate - 1) < SAME_MEAN_PACE and all(abs(each - 1) < SAME_PACE for each in rates):
        return None
    steady = list(map(_Reading, logged, accumulate(steps, initial=logged[0])))

    def at(time: int) -> int:
        index = bisect_right(logged, time) - 1
        return _between(
            steady[max(index, 0)], steady[index + 1] if index + 1 < len(steady) else None, time, rate
        )

    return at


class SimDelays:
    """A converter of delays in sim time to log times, by a bag's /clock, read as far as needed."""

    def __init__(self, bag: Bag) -> None:
        topic = _clock_topic(bag)
        self._has_clock = topic is not None
        self._unread = _readings(bag, topic) if topic else iter(())
        self._logged, self._clock = array("q"), array("q")
        self._rate = 1.0

    def sim_time(self, logged: int) -> int:
        """Return the sim time at any log time."""
        index = self._index_at(logged)
        if (last := self._reading(max(index, 0))) is None:
            return logged
        return _between(last, self._reading(index + 1), logged, self._rate)

    def release_time(self, logged: int, delay: int) -> int | None:
        """Return the log time at which `delay` of sim time has passed. None if the clock jumps back before."""
        if not self._has_clock:
            return logged + (delay if delay > 0 else 1)
        last = _Reading(logged, self.sim_time(logged))
        due, index = last.clock + delay, self._index_at(logged) + 1
        while coming := self._reading(index):
            if coming.clock < last.clock:
                return None
            if coming.clock >= due:
                if _is_jump(last, coming):
                    return coming.logged
                ahead = (due - last.clock) * (coming.logged - last.logged) // (coming.clock - last.clock)
                return max(last.logged + ahead, logged + 1)
            last, index = coming, index + 1
        return last.logged + max(round((due - last.clock) / (self._rate or 1.0)), 1)

    def _index_at(self, logged: int) -> int:
        if not self._logged:
            opening = list(islice(self._unread, READINGS_FOR_RATE))
            self._rate, self._unread = _rate_of(opening), iter(chain(opening, self._unread) if opening else ())
        while (not self._logged or self._logged[-1] <= logged) and self._reading(len(self._logged)):
            pass
        return bisect_right(self._logged, logged) - 1

    def _reading(self, index: int) -> _Reading | None:
        if index == len(self._logged) and (reading := next(self._unread, None)):
            self._logged.append(reading.logged)
            self._clock.append(reading.clock)
        return _Reading(self._logged[index], self._clock[index]) if index < len(self._logged) else None


class _RecordedClock:
    """Runs evenly from each reading to the next, and at its opening rate where there is none to run to."""

    def __init__(self, readings: Iterator[_Reading]) -> None:
        opening = list(islice(readings, READINGS_FOR_RATE))
        self._rate = _rate_of(opening)
        self._readings = chain(opening[1:], readings)
        self._last, self._next = opening[0], next(self._readings, None)

    def at(self, time: int) -> int:
        while self._next and self._next.logged <= time:
            self._last, self._next = self._next, next(self._readings, None)
        return _between(self._last, self._next, time, self._rate)


def _between(last: _Reading, coming: _Reading | None, time: int, rate: float) -> int:
    since = time - last.logged
    if coming is None or since < 0:
        return max(last.clock + round(since * rate), 0)
    if _is_jump(last, coming):
        return last.clock
    return last.clock + (coming.clock - last.clock) * since // (coming.logged - last.logged)


def _rate_of(readings: list[_Reading]) -> float:
    steps = [(first, second) for first, second in pairwise(readings) if not _is_jump(first, second)]
    logged = sum(second.logged - first.logged for first, second in steps)
    return sum(second.clock - first.clock for first, second in steps) / logged if logged else 1.0


def _clock_topic(bag: Bag) -> Topic | None:
    topic = bag.get(CLOCK_TOPIC)
    return topic if topic and topic.msgtype == types.CLOCK and bag.count([topic]) else None


def _is_jump(first: _Reading, second: _Reading) -> bool:
    return not 0 <= second.clock - first.clock <= second.logged - first.logged + JUMP


def _readings(bag: Bag, topic: Topic) -> Iterator[_Reading]:
    for message in bag.messages([topic]):
        with message.naming_errors():
            clock = decode_clock(message.data)
        yield _Reading(message.time, clock)
