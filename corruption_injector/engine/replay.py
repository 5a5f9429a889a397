"""Does again what a ledger says was done. No scenario is involved, so changes by hand are included."""

import math
from collections import defaultdict, deque
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic import ValidationError

from ..errors import InputError
from ..faults.reckoning import Reckoning
from ..faults.registry import find_fault
from ..faults.side_inputs import SideInputs
from ..messages.message import Message, Stream
from ..rig.rig import Rig
from ..rig.rig_file import SensorEntry
from ..rig.sensor import Sensor
from ..scenario.model import FaultSpec
from ..validation import explain
from .ledger import FaultEntry, Record
from .old_records import assumed_sensor, with_assumed_lens, with_assumed_place
from .planning import Job, PlannedFault
from .stack import FaultStack
from .static_tf import StaticTf
from .waiting_room import WaitingRoom


class Redone(NamedTuple):
    """The result of replaying one message, with the replay's times."""

    messages: list[Message]
    record: Record | None = None
    difference: str | None = None  # how it came out differently from the record


class Replay:
    """A rerun of a ledger.

    Applies each record's faults to its clean message, with the sensor that the record describes.
    """

    def __init__(self, rig: Rig) -> None:
        self._rig, self._waiting = rig, WaitingRoom(rig)
        self._records: defaultdict[Stream, deque[Record | None]] = defaultdict(deque)
        self._stacks: defaultdict[Stream, FaultStack] = defaultdict(FaultStack)
        self._statics: dict[Stream, StaticTf] = {}
        self._stated: dict[str, dict[str, Any]] = {}

    def feed(self, message: Message, record: Record | None) -> list[Redone]:
        """Take a message of the clean bag, with the record of it if there is one."""
        self._waiting.observe(message)
        if (stream := message.stream).is_static_tf:
            self._statics.setdefault(stream, StaticTf(stream, self._rig)).remember(message.data, (), 0)
        return self._admit(message, record)

    def resend(self, stream: Stream, now: int, record: Record) -> list[Redone]:
        """Send static tf again, as when a fault on it came, changed or went."""
        if message := stream in self._statics and self._statics[stream].merged(now):
            return self._admit(message, record)
        return [Redone([], None, f"record {record.sequence} sends {stream.topic} again before the bag has any")]

    def end_pass(self) -> list[Redone]:
        redone = self._redo_ready(math.inf)
        self._waiting.restart()
        return redone

    def _admit(self, message: Message, record: Record | None) -> list[Redone]:
        job = Job(message, (), 0, record.loop if record else 0)
        if record is not None and not (record.is_trouble and record.amends is None):
            steps = tuple(self._step(entry, record, message.stream) for entry in record.faults)
            sensor = self._sensor(record, message) if any(step.decodes for step in steps) else None
            job = replace(job, steps=steps, sensor=sensor)
        self._records[message.stream].append(record)
        self._waiting.add(job, message.time)
        return self._redo_ready(message.time)

    def _redo_ready(self, now: float) -> list[Redone]:
        jobs = [(job, self._records[job.message.stream].popleft()) for job in self._waiting.take_ready(now)]
        return [self._redo(job, record) if record else Redone([job.message]) for job, record in jobs]

    def _redo(self, job: Job, record: Record) -> Redone:
        job = job if record.sensor else with_assumed_lens(job, self._rig)
        result, difference = self._stacks[job.message.stream].apply(job), None
        if job.steps and [each.outcome for each in result.entries] != [each.outcome for each in record.faults]:
            cause = result.reason or f"on {record.topic} it came out {result.outcome}"
            difference = f"record {record.sequence} was {record.outcome}, but {cause}"
            changes = {"outcome": result.outcome, "reason": result.reason, "faults": result.entries}
            record = record.model_copy(update=changes)
        message = None if record.released is None else result.message
        if message and record.released and message.time != job.message.time:
            message = message.at(job.message.time + record.released - record.received)
        times = {"received": job.message.time, "released": message.time if message else None, "amends": None}
        return Redone([message] * result.copies if message else [], record.model_copy(update=times), difference)

    def _sensor(self, record: Record, message: Message) -> Sensor:
        if record.sensor:
            if record.sensor.stated != self._stated.get(message.topic, {}):
                self._state(message.topic, record.sensor.stated)
            return record.sensor.sensor(record)
        return assumed_sensor(record, message, self._rig)

    def _state(self, topic: str, facts: dict[str, Any]) -> None:
        """The lens and the boxes are looked up again, and must be found as they were then."""
        own = {name: value for name, value in facts.items() if name != "base_frame"}
        try:
            entry = SensorEntry.model_validate(own)
        except ValidationError as error:
            raise InputError(
                f"The ledger's sensor on {topic} cannot be used: {explain(error.errors()[0])}"
            ) from error
        self._rig.state(topic, **{name: getattr(entry, name) for name in own})
        if base_frame := facts.get("base_frame"):
            self._rig.state_base_frame(str(base_frame))
        self._stated[topic] = facts

    def _step(self, entry: FaultEntry, record: Record, stream: Stream) -> PlannedFault:
        if entry.type == "reorder":  # which messages it held depends on all before them, and on the release
            # Any delay will do, as the record's own times place the message.
            delay = {"latency": min(entry.draw.get("delay_s", 0.0), 1.0), "jitter": 0.0}
            entry = entry.model_copy(update={"type": "delay", "params": delay})
        fault = find_fault(entry.type)
        content = fault.content_for(stream)
        values = (
            entry.params
            if record.sensor
            else with_assumed_place(entry.params, content, stream.topic, self._rig)
        )
        try:
            params = fault.params.model_validate(values)
        except ValidationError as error:
            raise InputError(
                f"The ledger's '{entry.id}' cannot be used: {explain(error.errors()[0])}"
            ) from error
        spec, when = FaultSpec(id=entry.id, type=entry.type), (entry.origin, entry.episode)
        step = PlannedFault(
            spec, content, *when, entry.severity, params, entry.key, entry.episode_key, entry.age
        )
        if content is None:
            return step
        # What the rig settled is taken from the record, as it may have been settled by a rig file.
        needs = params.needs(content)
        known = SideInputs(
            anchorage=entry.anchor.anchorage() if entry.anchor else None,
            mounts=frozenset(entry.draw),
            rate=entry.draw.get("rate_hz"),
            odometry_errors=entry.draw if isinstance(params, Reckoning) else {},
        )
        needs = replace(needs, mounts=False, rate=False, anchor=None if entry.anchor else needs.anchor)
        return replace(step, needs=needs, side_inputs=known, sensor_topic=entry.sensor_topic)
