"""When each fault was on, and when the ledger cannot tell. Times are the monitor's."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from corruption_injector.durations import SECOND
from corruption_injector.engine.ledger import Record
from corruption_injector.engine.odometers import is_aftermath
from corruption_injector.messages.topic_names import absolute_topic

from ..sensor_arrivals import SAME_CLOCK

LONGEST_LAG = 30 * SECOND  # of the reference


class Instant(NamedTuple):
    """When a message passed the injector, and its stamp."""

    time: float
    stamp: int | None = None
    is_fresh: bool = False  # the stamp agrees with the injector's clock

    def as_stamp(self, stamp_at: Callable[[float], float]) -> float:
        """Return it on the reference's clock. A sensor that has a clock of its own is placed by its arrival."""
        guess = stamp_at(self.time)
        most = LONGEST_LAG if self.is_fresh else SAME_CLOCK
        return self.stamp if self.stamp and -SAME_CLOCK <= self.stamp - guess <= most else guess


@dataclass
class FaultSpan:
    """One episode of a fault on one topic."""

    fault: str
    topic: str
    first: Instant
    last: Instant
    messages: int = 0
    delay: int = 0  # the longest for which a message was held back

    def stamps(self, stamp_at: Callable[[float], float]) -> tuple[float, float]:
        """Return its start and end. Its last message is the sensor's latest for one more period."""
        start, end = sorted(each.as_stamp(stamp_at) for each in (self.first, self.last))
        period = (end - start) // (self.messages - 1) - 1 if self.messages > 1 and end > start else 0
        return start, end + period + self.delay


@dataclass
class Blindness:
    """A stretch for which the faults are not known."""

    since: float
    until: float
    cause: str
    topic: str | None = None  # None: any


class FaultSpans:
    """The ledger as episodes. An estimator remembers, so a fault is on between its messages too."""

    def __init__(self) -> None:
        self.blind: list[Blindness] = []
        self._spans: dict[Hashable, FaultSpan] = {}
        self._latched: dict[str, list[FaultSpan]] = {}

    def __iter__(self) -> Iterator[FaultSpan]:
        return iter(self._spans.values())

    def add(self, record: Record, time: int, run: Hashable) -> None:
        """`run` tells one injector's episodes from those of the next."""
        topic, stamp = absolute_topic(record.topic), None if record.latched else record.input_stamp
        instant = Instant(time, stamp, abs(record.received - (stamp or 0)) <= SAME_CLOCK)
        if record.amends is not None:
            return
        if record.is_trouble:
            self.add_blindness(Blindness(time, time, f"a fault was {record.outcome} on {topic}", topic))
        for span in self._latched.pop(topic, ()) if record.latched else ():
            span.last = instant
        for entry in (each for each in record.faults if each.was_in_force):
            key = entry.id, topic, run, record.loop, entry.origin, entry.episode
            span = self._spans.setdefault(key, FaultSpan(entry.id, topic, instant, instant))
            if record.latched:
                span.last = Instant(math.inf)
                self._latched.setdefault(topic, []).append(span)
            elif not (entry.draw and is_aftermath(entry)):
                span.first, _, span.last = sorted((span.first, instant, span.last), key=lambda each: each.time)
                span.messages += 1
                span.delay = max(span.delay, (record.released or 0) - record.received)

    def add_blindness(self, new: Blindness) -> None:
        for last in self.blind[-8:]:  # a few causes may take turns
            if (last.cause, last.topic) == (new.cause, new.topic) and new.since - last.until <= SAME_CLOCK:
                last.since, last.until = min(last.since, new.since), max(last.until, new.until)
                return
        self.blind.append(new)

    def forget_before(self, time: int) -> None:
        self.blind = [each for each in self.blind if each.until >= time]
        self._spans = {key: each for key, each in self._spans.items() if each.last.time >= time}
