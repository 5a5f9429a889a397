"""Does again what a ledger says was done. No scenario is involved, so changes by hand are included."""

import math
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import replace

from pydantic import ValidationError

from ..errors import InputError
from ..faults.registry import find_fault
from ..messages.packet import Packet, Stream
from ..scenario.model import FaultSpec
from ..validation import explain
from .engine import Output
from .ledger import FaultEntry, Record
from .planning import Job, PlannedFault
from .stack import FaultStack
from .static_tf import StaticTf
from .waiting_room import WaitingRoom
from .world import World


class Replay:
    """Records are handed on with the replay's times. Those that came out differently go to `on_difference`."""

    def __init__(self, on_record: Callable[[Record], None], on_difference: Callable[[str], None]) -> None:
        self._on_record, self._on_difference = on_record, on_difference
        self._world = World()
        self._waiting = WaitingRoom(self._world)
        self._records: defaultdict[Stream, deque[Record | None]] = defaultdict(deque)
        self._stacks: defaultdict[Stream, FaultStack] = defaultdict(lambda: FaultStack(None))
        self._statics: dict[Stream, StaticTf] = {}

    def process(self, packet: Packet, now: int, record: Record | None) -> list[Output]:
        """A message of the clean bag, with the record of it if there is one."""
        self._world.observe(packet)
        self._waiting.notice_news()
        if packet.stream.is_static_tf:
            self._statics.setdefault(packet.stream, StaticTf(packet.stream)).remember(packet.data, (), 0)
        return self._admit(packet, now, record)

    def resend(self, stream: Stream, now: int, record: Record) -> list[Output]:
        """Static tf, as it was sent again when a fault on it came, changed or went."""
        if packet := stream in self._statics and self._statics[stream].merged():
            return self._admit(packet, now, record)
        self._on_difference(f"record {record.sequence} sends {stream.topic} again before the bag has any")
        return []

    def end_pass(self) -> list[Output]:
        outputs = self._finish_ready(math.inf)
        self._world.restart()
        return outputs

    def _admit(self, packet: Packet, now: int, record: Record | None) -> list[Output]:
        was_run = record is not None and not (record.is_trouble and record.amends is None)
        steps = tuple(_step(entry, packet.stream) for entry in record.faults) if record and was_run else ()
        self._records[packet.stream].append(record)
        self._waiting.add(Job(packet, steps, 0, now, record.loop if record else 0), now)
        return self._finish_ready(now)

    def _finish_ready(self, now: float) -> list[Output]:
        outputs = []
        for job in self._waiting.take_ready(now):
            record = self._records[job.packet.stream].popleft()
            if packet := self._redo(job, record) if record else job.packet:
                outputs += [Output(packet.stream, packet.data, job.received + packet.delay)] * packet.copies
        return outputs

    def _redo(self, job: Job, record: Record) -> Packet | None:
        packet: Packet | None = job.packet
        if job.steps:
            stack = self._stacks[job.packet.stream]
            stack.intensity.full_scale = record.intensity_max or stack.intensity.full_scale
            result = stack.apply(job.packet, job.steps, job.clock_jumps)
            packet = result.packet
            if [entry.outcome for entry in result.entries] != [entry.outcome for entry in record.faults]:
                cause = result.reason or f"on {record.topic} it came out {result.outcome}"
                self._on_difference(f"record {record.sequence} was {record.outcome}, but {cause}")
                changes = {"outcome": result.outcome, "reason": result.reason, "faults": result.entries}
                record = record.model_copy(update=changes)
        if record.released is None:
            packet = None
        released = job.received + packet.delay if packet else None
        self._on_record(
            record.model_copy(update={"received": job.received, "released": released, "amends": None})
        )
        return packet


def _step(entry: FaultEntry, stream: Stream) -> PlannedFault:
    fault = find_fault(entry.type)
    try:
        params = fault.params.model_validate(entry.params)
    except ValidationError as error:
        raise InputError(f"The ledger's '{entry.id}' cannot be used: {explain(error.errors()[0])}") from error
    kind = fault.kind_for(stream)
    spec = FaultSpec(id=entry.id, type=entry.type)
    step = PlannedFault(
        spec, kind, entry.origin, entry.episode, entry.severity, params, entry.key, entry.episode_key, entry.age
    )
    return replace(step, needs=params.needs(kind)) if kind else step
