"""A bag's ledger, given out as a live injector's would be: each record on time, and with watermarks."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from ..durations import SECOND
from ..engine.ledger import Record
from ..engine.watermark import WATERMARK_PERIOD, Watermark, Watermarker, watermark_topic
from ..messages import types
from ..messages.message import Message, Stream
from ..messages.topic_names import CLEAN_PREFIX, FAULTED_PREFIX, LEDGER_TOPIC, META_SUFFIX, absolute_topic
from .reader import Bag
from .recorded_clock import SimTime
from .seal import read_seal

CUT = "the bag's ledger lacks records"


class _Line(NamedTuple):
    time: int  # when its message was received
    sequence: int
    data: bytes


class RecordedLedger:
    """The ledger of a recorded bag, with watermarks added for playback.

    Reads a bag's whole ledger ahead, so it knows each gap before the frames in it come.
    """

    def __init__(self, bag: Bag, topic: str = LEDGER_TOPIC) -> None:
        self.topics: set[str] = set()  # those that it has records of
        self.first_inputs: dict[str, tuple[int, int]] = {}  # of each, the log time and stamp before any fault
        self.streams = Stream(topic, types.STRING, False), Stream(watermark_topic(topic), types.STRING, False)
        self._bag, self._seal, self._marker = bag, read_seal(bag), Watermarker()
        self._lines: list[_Line] = []
        self._length = 0
        self._outputs: set[tuple[str, int | None, int | None]] = set()
        self._doubled: set[tuple[str, int | None]] = set()  # by topic and stamp
        self._last_heard: dict[str, tuple[int, int | None]] = {}
        own, marks = bag.get(topic), bag.get(watermark_topic(topic))
        self.has_watermarks = bool(marks and bag.count([marks]))
        for message in bag.messages([own]) if own else ():
            with message.naming_errors():
                self._read(message)
        is_unrecorded = own is None and any(each.name.startswith(f"{FAULTED_PREFIX}/") for each in bag.topics)
        self._doubts = [(-math.inf, math.inf)] if is_unrecorded else self._gaps()
        self._lines.sort()
        self._next, self._lap, self._is_new = 0, 0, True
        self._marked: float = -math.inf

    @property
    def needs_watermarks(self) -> bool:
        """Whether faults were injected, and the bag has no watermarks of the injector's own."""
        return bool(self._lines or self._doubts) and not self.has_watermarks

    @property
    def earlier(self) -> set[str]:
        """The object lists that were made before the faults, and so show none but their own."""
        return {name for name in self._seal.earlier if not name.startswith(f"{CLEAN_PREFIX}/")}

    @property
    def earlier_poses(self) -> set[str]:
        """The same, of the topics that hold poses."""
        return set(self._seal.earlier_poses)

    @property
    def faulted_sensors(self) -> set[str]:
        """The faulted topics that a detector may have read: all but the object lists."""
        lists = {each.name for each in self._bag.topics if each.msgtype in types.OBJECT_TYPES}
        return {name for name in self.topics if name.removesuffix(META_SUFFIX) not in lists}

    def records(self) -> Iterator[Record]:
        return (Record.decode(line.data) for line in self._lines)

    def merged(self, messages: Iterable[Message]) -> Iterator[Message]:
        """Yield one pass over `messages`, which should include `topics`, with the ledger among them."""
        if not self.needs_watermarks:
            yield from messages
            return
        for message in messages:
            if message.topic != self.streams[0].topic:
                yield from self.due(message.time, message.time)
                self.hear(message, message.time)
                yield message
        yield from self._records_until(math.inf, self._bag.end)
        yield self._watermark(self._bag.end, self._bag.end, is_final=True)

    def paced(self, messages: Iterable[Message], pace: SimTime) -> Iterator[Message]:
        """Yield messages at a slow or fast simulator's pace, as delays and deadlines are in its time."""
        records, watermarks = (each.topic for each in self.streams)
        for message in messages:
            if message.topic == records:
                record = Record.decode(message.data)
                if self._bag.start <= record.received <= self._bag.end:
                    record.received = pace(record.received)
                    record.released = record.released and pace(record.released)
                message = message.with_data(record.encode())
            elif message.topic == watermarks:
                mark = Watermark.decode(message.data)
                mark.time = mark.time and pace(mark.time)
                for times in mark.received.values():
                    times.update({stamp: pace(time) for stamp, time in times.items()})
                message = message.with_data(mark.encode())
            yield message.at(pace(message.time))

    def hear(self, message: Message, clock: int) -> None:
        """Note a message of the bag. Watermarks list what reached the injector, so not what a fault made."""
        if (topic := message.topic) not in self.topics:
            return
        last, self._last_heard[topic] = self._last_heard.get(topic), (message.time, message.stamp)
        is_double = last == self._last_heard[topic] and (topic, message.stamp) in self._doubled
        if not is_double and (topic, message.time, message.stamp) not in self._outputs:
            self._marker.hear(message, clock)

    def due(self, logged: int, clock: int, lap: int = 0) -> list[Message]:
        """Return the records and any watermark that are due at a log time, in pass `lap` over the bag."""
        messages = []
        if self._is_new:  # nothing can have been missed before the bag began
            self._is_new = False
            messages.append(Message(self.streams[1], clock, self._marker.issue(0).encode()))
        if lap != self._lap:
            messages += self._records_until(math.inf, clock)
            self._next, self._lap, self._marked = 0, lap, -math.inf
        messages += self._records_until(logged, clock)
        if logged >= self._marked + WATERMARK_PERIOD:
            messages.append(self._watermark(logged, clock))
        return messages

    def _read(self, message: Message) -> None:
        record = Record.decode(message.data)
        is_on_log_time = self._bag.start - SECOND <= record.received <= self._bag.end + SECOND
        is_first_pass = is_on_log_time and not record.loop
        self._lines.append(
            _Line(record.received if is_first_pass else message.time, record.sequence, message.data)
        )
        self.topics.add(topic := absolute_topic(record.topic))
        if is_first_pass and record.input_stamp:
            self.first_inputs.setdefault(topic, (record.received, record.input_stamp))
        self._seal.has_latched |= record.latched
        if record.output_stamp not in (None, record.input_stamp):
            self._outputs.add((topic, record.released, record.output_stamp))
        if any(each.type == "duplicate" and each.is_hit for each in record.faults):
            self._doubled.add((topic, record.output_stamp))

    def _gaps(self) -> list[tuple[float, float]]:
        """Return the spans of log time in which a missing record may have been."""
        times: dict[int, float] = {line.sequence: line.time for line in self._lines}
        self._length = max(self._seal.records, max(times, default=-1) + 1)
        times |= {-1: -math.inf, self._length: math.inf}
        around = ((times[low], times[high]) for low, high in pairwise(sorted(times)) if high > low + 1)
        return [(min(ends), math.inf if self._seal.has_latched else max(ends)) for ends in around]

    def _records_until(self, logged: float, clock: int) -> list[Message]:
        first, self._next = self._next, max(self._next, bisect_left(self._lines, (logged + 1,)))
        messages = []
        for line in self._lines[first : self._next]:
            record, data = Record.decode(line.data), line.data
            if self._lap:  # one ledger for the whole run, in which each pass has episodes of its own
                record.sequence += self._lap * self._length
                record.loop += self._lap
                for entry in record.faults:
                    entry.origin += self._lap * (self._bag.end - self._bag.start)
                data = record.encode()
            self._marker.count(record)
            is_gone = record.released is None or record.output_stamp != record.input_stamp
            if is_gone and record.input_stamp and not record.latched and record.amends is None:
                self._marker.list_stamp(absolute_topic(record.topic), record.input_stamp)
            messages.append(Message(self.streams[0], clock, data))
        return messages

    def _watermark(self, logged: int, clock: int, *, is_final: bool = False) -> Message:
        watermark = self._marker.issue(clock, loop=self._lap)
        if any(since <= logged and self._marked < until for since, until in self._doubts):
            watermark.doubt = CUT
        watermark.is_final, self._marked = is_final, logged
        return Message(self.streams[1], clock, watermark.encode())
