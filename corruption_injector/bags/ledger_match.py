"""Finds the message of a clean bag that each ledger record is about."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..engine.ledger import Record
from ..messages import types
from ..messages.message import Stream
from ..messages.topic_names import absolute_topic
from .playlist import LOOP_GAP, RUN_OUT
from .reader import Bag
from .topic import Topic

# Other types have alignment padding at their end, which a publisher may fill with anything.
_EXACTLY_KNOWN = (types.POINT_CLOUD, types.IMAGE, types.COMPRESSED_IMAGE)


class Resend(NamedTuple):
    time: int  # log time
    topic: Topic
    record: Record


@dataclass
class Pass:
    """One time through the bag. A run that looped has several."""

    records: dict[tuple[Stream, int], Record] = field(default_factory=dict)  # by topic and place in it
    resends: list[Resend] = field(default_factory=list)


class _Candidate(NamedTuple):
    place: int
    time: int
    fingerprint: str


class Matcher:
    def __init__(self, bag: Bag, records: Iterable[Record]) -> None:
        self.unmatched: list[str] = []
        self.topics: list[Topic] = []  # those that the ledger is about
        self._bag = bag
        self._records = _with_amendments(records)
        self._passes: defaultdict[int, Pass] = defaultdict(Pass)
        self._last: dict[Topic, tuple[int, int]] = {}  # the pass and place of each topic's latest match
        self._offsets: list[tuple[int, int, int]] = []  # a match's clock reading, log time and pass
        self._by_stamp: defaultdict[tuple[Stream, int | None], list[_Candidate]] = defaultdict(list)

    def passes(self) -> list[Pass]:
        """Those in which a fault acted, in order."""
        names = {absolute_topic(record.topic) for record in self._records}
        topics = {name: topic for name in names if (topic := self._bag.get(name))}
        self.topics = sorted(topics.values(), key=lambda topic: topic.name)
        self._index(self.topics)
        # Static tf that was sent again is placed by its neighbours in time, so it comes last.
        for record in sorted(self._records, key=_is_resend):
            topic = topics.get(absolute_topic(record.topic))
            if topic is None:
                self.unmatched.append(f"it has no topic {record.topic}")
            elif _is_resend(record):
                self._place_resend(topic, record)
            else:
                self._match(topic, record)
        return [self._passes[number] for number in sorted(self._passes)] or [Pass()]

    def _index(self, topics: Sequence[Topic]) -> None:
        places: defaultdict[Stream, int] = defaultdict(int)
        for message in self._bag.messages(topics):
            candidate = _Candidate(places[message.stream], message.time, message.fingerprint)
            self._by_stamp[message.stream, message.stamp].append(candidate)
            places[message.stream] += 1

    def _match(self, topic: Topic, record: Record) -> None:
        stamped = self._by_stamp[topic.stream, record.input_stamp]
        alike = [each for each in stamped if record.fingerprint in (None, each.fingerprint)]
        is_stamp_enough = record.input_stamp is not None and topic.msgtype not in _EXACTLY_KNOWN
        if not (candidates := alike or (stamped if is_stamp_enough else [])):
            difference = "has other content" if stamped else "is missing"
            self.unmatched.append(f"the message of record {record.sequence} on {record.topic} {difference}")
            return
        number, last_place = self._last.get(topic, (0, -1))
        if self._is_on_bags_clock(record):
            unused = [each for each in candidates if each.place > last_place or record.loop > number]
            found = min(unused or candidates, key=lambda each: abs(each.time - record.received))
            # At a loop, a message and the clock's jump can overtake each other.
            laps = round((record.received - found.time) / (self._bag.end - self._bag.start + LOOP_GAP))
            number = max(number, record.loop + laps * (self._bag.end > self._bag.start))
        else:
            found = next((each for each in candidates if each.place > last_place), candidates[0])
        if (topic.stream, found.place) in self._passes[number].records or (
            found.place <= last_place and number == self._last[topic][0] and not topic.is_latched
        ):
            number += 1
        self._passes[number].records[topic.stream, found.place] = record
        self._last[topic] = number, found.place
        self._offsets.append((record.received, found.time, number))

    def _place_resend(self, topic: Topic, record: Record) -> None:
        if self._is_on_bags_clock(record) or not record.received:
            time, number = record.received, record.loop
        elif self._offsets:
            received, time, number = min(self._offsets, key=lambda each: abs(each[0] - record.received))
            time += record.received - received
        else:
            self.unmatched.append(f"nothing tells when in it record {record.sequence} sent {record.topic}")
            return
        self._passes[number].resends.append(Resend(max(time, self._bag.start), topic, record))

    def _is_on_bags_clock(self, record: Record) -> bool:
        return self._bag.start - RUN_OUT <= record.received <= self._bag.end + RUN_OUT


def _is_resend(record: Record) -> bool:
    return record.latched and record.fingerprint is None


def _with_amendments(records: Iterable[Record]) -> list[Record]:
    """One record for each message, in the order of arrival: a shed one is recorded ahead of its elders."""
    by_sequence: dict[int, Record] = {}
    for record in records:
        by_sequence[record.sequence if record.amends is None else record.amends] = record
    return sorted(by_sequence.values(), key=lambda record: (record.loop, record.received))
