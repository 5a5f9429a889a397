"""Which faults a detector's frame was under: from the frame to its sensors' messages, and on to the ledger."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

from corruption_injector.durations import MILLISECOND, SECOND
from corruption_injector.engine.ledger import Record
from corruption_injector.engine.watermark import Watermark
from corruption_injector.messages.topic_names import absolute_topic
from corruption_injector.rig.rig import Rig

from ..inbox import MAX_ARRIVALS
from .completeness import Completeness
from .copies import are_alike, copies_among, possible_sources
from .laps import Laps
from .lineage import Lineage
from .settings import MonitorSettings
from .topic_history import Hit, Passage, TopicHistory

# How far from a frame's stamp its sensor's message may be: if all messages are known, or only faulted ones.
REACH, BLIND_REACH = SECOND, 50 * MILLISECOND
# Their messages may have one stamp and yet be no copies.
_SHARING_STAMPS = ("/tf", "/camera_info")


class Occasion(NamedTuple):
    """When a frame was taken, and the span in which the ledger can tell of it rather than of another pass."""

    stamp: int
    taken: int
    heard: int  # its labels
    opens: float = -math.inf
    closes: float = math.inf
    answered: int | None = None  # when the detector's answer came


class Blame(NamedTuple):
    """What the ledger says of one detector's frame."""

    hits: tuple[Hit, ...] = ()
    trouble: str | None = None  # why the frame cannot be scored
    unknown: str | None = None  # why its condition cannot be told
    withheld: int | None = None  # the stamp of a message that a fault kept from arriving in time under it
    has_copies: bool = False  # a message came twice, so the time of the answer matters
    is_absent: bool = False  # the withheld message did not come in time under any stamp

    @property
    def faults(self) -> tuple[str, ...]:
        return tuple(sorted({hit.fault for hit in self.hits}))


class Attribution:
    """The lookup of the faults that were in force for each frame.

    Keeps the recent ledger, and tells a frame's condition only where that ledger is proven complete.
    """

    def __init__(self, settings: MonitorSettings, rig: Rig) -> None:
        self.topics: set[str] = set()
        self._touched: defaultdict[str, dict[str, Record]] = defaultdict(dict)  # each fault's last, by topic
        self._settings, self._earlier_gaps, self._recordings = settings, 0, 0
        self.completeness = Completeness()
        self.restart(rig)

    def restart(self, rig: Rig) -> None:
        self._earlier_gaps, self._recordings = self.gaps, self._recordings + 1
        self._rig, self.laps, self._has_records = rig, Laps(), False
        self.completeness, self.lineage = Completeness(), Lineage(self._settings, rig)
        self._histories: defaultdict[str, TopicHistory] = defaultdict(TopicHistory)
        self._latched: defaultdict[str, deque[Passage]] = defaultdict(lambda: deque(maxlen=MAX_ARRIVALS))
        self._loop, self._loop_ends = 0, dict[int, int]()
        self._marked: float = -math.inf
        self._restamped: deque[tuple[int, int]] = deque(maxlen=MAX_ARRIVALS)

    @property
    def gaps(self) -> int:
        return self._earlier_gaps + self.completeness.missing

    def add(self, record: Record, now: int) -> None:
        if not record.sequence and self._has_records:
            self.laps.forget_injector()
        self._has_records = True
        made = self.laps.time_of(record.received, record.loop)
        self.completeness.add_record(record, made)
        self._see_loop(record.loop, now)
        self.topics.add(topic := absolute_topic(record.topic))
        if record.amends is not None:
            return
        if record.output_stamp and record.input_stamp and record.output_stamp != record.input_stamp:
            self._restamped.append((record.output_stamp, record.input_stamp))
        run = self._recordings, self.completeness.restarts
        hits = tuple(
            Hit(
                each.id, each.type, each.severity, (each.id, run, each.origin, each.episode), topic, each.params
            )
            for each in record.faults
            if each.was_in_force
        )
        for hit in hits:
            self._touched[hit.fault][topic] = record
        passage = Passage(made, record.input_stamp or record.received, record.loop, record, hits)
        if record.latched:
            self._latched[topic].append(passage)
        else:
            self._histories[topic].add(passage)

    def add_watermark(self, watermark: Watermark, now: int) -> None:
        restarts = self.completeness.restarts
        self.laps.learn(watermark)
        made = self.laps.time_of(watermark.time, watermark.loop)
        self.completeness.add_watermark(watermark, made)
        if self.completeness.restarts != restarts:
            self._loop, self._loop_ends = 0, {}
        self._see_loop(watermark.loop, now)
        self.lineage.sensor_frames |= watermark.sensors
        for topic, stamps in watermark.stamps.items():
            received = watermark.received.get(topic, {})
            for stamp in stamps:
                lead = watermark.time - (received.get(stamp) or watermark.time)
                lead = lead if 0 <= lead <= made - self._marked else 0  # or else the clock has jumped
                self._histories[topic].add(Passage(made, stamp, watermark.loop, since=self._marked, lead=lead))
        self._marked = made

    def unreached(self, detections: str) -> list[str]:
        """Return the faults that have touched only topics which a detector is known not to read."""
        if (inputs := self.lineage.inputs(detections)) is None:
            return []
        return [
            fault
            for fault, last in self._touched.items()
            if all(self.lineage.is_spared(detections, last[topic]) for topic in inputs & last.keys())
        ]

    def knows(self, topic: str) -> bool:
        """Whether a topic is known to exist, faulted or not."""
        return topic in self._histories or any(each.topic == topic for each in self._rig.streams)

    def is_sensors_stamp(self, stamp: int) -> bool:
        return any(stamp in self._histories[topic] for topic in self.lineage.sensor_frames)

    def sensor_stamps(self, detections: str) -> list[list[int]]:
        """Return the recent clean stamps of each sensor that a detector is known to read."""
        sensors = self.lineage.sensor_frames.keys() & (self.lineage.inputs(detections) or ())
        return [self._histories[topic].stamps for topic in sorted(sensors)]

    def possible_sensor_stamps(self, detections: str) -> list[list[int]]:
        """Return the same of each sensor that it may read."""
        if self.lineage.inputs(detections) is not None:
            return self.sensor_stamps(detections)
        return [self._histories[topic].stamps for topic in self.lineage.sensor_frames]

    def arrivals(self, occasion: Occasion, detections: str) -> dict[str, Passage]:
        """Return the message with this stamp of each sensor that a detector may read."""
        inputs, passages = self.lineage.inputs(detections), {}
        for topic in self.lineage.sensor_frames.keys() & self._histories.keys():
            found = self._nearest(topic, occasion) if inputs is None or topic in inputs else []
            if found and abs(found[0].stamp - occasion.stamp) <= self._settings.tolerance:
                recorded = (each for each in found if each.record)
                passages[topic] = max(recorded, key=lambda each: each.time, default=found[0])
        return passages

    def stamps_before_faults(self, stamp: int) -> list[int]:
        """Return the stamps of the recent messages that a fault gave this one."""
        return [before for after, before in self._restamped if after == stamp]

    def doubt(self, occasion: Occasion, detections: str) -> str | None:
        """Return why the ledger may still lack a record that is about a detector's frame."""
        until = occasion.taken + self._settings.deadline
        return self.completeness.doubt(
            occasion.taken, max(until, occasion.heard), self.lineage.inputs(detections)
        )

    def blame(self, occasion: Occasion, detections: str, frame: str) -> Blame:
        """`frame` is the one that the detections come in."""
        inputs, unknown = self.lineage.inputs(detections), self.doubt(occasion, detections)
        passages, has_copies = list(self._latched_at(occasion, inputs)), False
        for topic in sorted(self.topics & self._histories.keys()):
            if inputs is None or topic in inputs:
                found = self._nearest(topic, occasion)
                if not topic.endswith(_SHARING_STAMPS) and not are_alike(copies := copies_among(found)):
                    until = occasion.answered or max(occasion.taken, occasion.heard) + self._settings.deadline
                    found, has_copies = possible_sources(copies, until), True
                    if not are_alike(found):
                        unknown = unknown or f"{topic} had their stamp twice, under different faults"
                passages += found[:1] if found and found[0].record else ()
                if not found and self._is_on_another_clock(topic, occasion):
                    unknown = unknown or f"{topic} was faulted, and has no stamp near theirs"
        passages = [
            each for each in passages if not (each.record and self.lineage.is_spared(detections, each.record))
        ]
        if not passages:
            return Blame(unknown=unknown, has_copies=has_copies)
        passages.sort(key=lambda each: -each.record.sequence if each.record else 0)
        records = [each.record for each in passages if each.record]
        hits = tuple(hit for each in passages for hit in each.hits)
        troubles = [record for record in records if record.is_trouble]
        if inputs is None:
            unknown = unknown or self._unsure_reach(hits, detections, frame)
        withheld = (
            record.input_stamp or 0 for record in records if not record.latched and self._withholds(record)
        )
        return Blame(
            hits,
            f"{troubles[0].outcome} on {troubles[0].topic}" if troubles else None,
            unknown,
            next(withheld, None),
            has_copies,
            any(not record.latched and self._keeps_away(record) for record in records),
        )

    def forget_before(self, time: int) -> None:
        self.completeness.forget_before(time)
        for history in self._histories.values():
            history.forget_before(time)
        for latched in self._latched.values():
            while len(latched) > 1 and latched[1].time < time:
                latched.popleft()

    def _see_loop(self, loop: int, now: int) -> None:
        if loop > self._loop:
            self._loop_ends = {each: self._loop_ends.get(each, now) for each in range(max(loop - 100, 0), loop)}
            self._loop = loop

    def _nearest(self, topic: str, occasion: Occasion) -> list[Passage]:
        """Best first: faulted before clean, since a watermark lists the faulted ones too, and then by time."""

        def is_usable(passage: Passage) -> bool:
            ended = self._loop_ends.get(passage.loop, math.inf if passage.loop >= self._loop else -math.inf)
            return occasion.opens <= passage.time < occasion.closes and occasion.taken <= ended + REACH

        history, tolerance = self._histories[topic], self._settings.tolerance
        reach: float = REACH if history.lists_clean else max(BLIND_REACH - 1, tolerance)
        if topic.endswith("/camera_info") and history.lists_clean:
            reach = math.inf
        # tf has a message for each publisher, and a fault may touch only one of them.
        found = topic.endswith("/tf") and history.nearest(
            occasion.stamp, tolerance, lambda each: bool(each.hits) and is_usable(each)
        )
        found = found or history.nearest(occasion.stamp, reach, is_usable)
        return sorted(found, key=lambda each: (each.record is None, abs(each.time - occasion.taken)))

    def _is_on_another_clock(self, topic: str, occasion: Occasion) -> bool:
        history = self._histories[topic]
        if history.nearest(occasion.stamp, REACH, lambda _: True):
            return False
        return any(
            each.hits and abs(each.time - occasion.heard) <= self._settings.deadline
            for each in history.passages
        )

    def _latched_at(self, occasion: Occasion, inputs: frozenset[str] | None) -> Iterator[Passage]:
        for topic, history in self._latched.items():
            if inputs is None or topic in inputs:
                yield from [each for each in history if each.time <= occasion.heard][-1:]

    def _unsure_reach(self, hits: tuple[Hit, ...], detections: str, frame: str) -> str | None:
        for fault in dict.fromkeys(hit.fault for hit in hits):
            topics = [hit.topic for hit in hits if hit.fault == fault]
            if not self.lineage.is_surely_reached(detections, frame, topics):
                return f"it is not known whether the detector reads {topics[0]}. Name its inputs with --sensor"
        return None

    def _withholds(self, record: Record) -> bool:
        return self._keeps_away(record) or record.output_stamp != record.input_stamp

    def _keeps_away(self, record: Record) -> bool:
        return record.released is None or record.released - record.received > self._settings.deadline
