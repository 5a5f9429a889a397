"""The engine that both drivers run."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from threading import RLock
from typing import NamedTuple

from ..durations import SECOND
from ..messages.packet import Packet, Stream
from ..messages.topic_names import absolute_topic
from ..scenario.model import Scenario
from ..timeline import Timeline
from .delay_queue import DelayQueue, Waiting
from .fault_progress import FaultProgress
from .ledger import Outcome, Record
from .planning import Job, PlannedFault, Planner
from .stack import FaultStack, Rehearsal, StackResult
from .static_tf import StaticTf, lasting_steps
from .tally import Tally
from .waiting_room import WaitingRoom
from .world import World


class Output(NamedTuple):
    stream: Stream  # the input that it belongs to
    data: bytes
    time: int


@dataclass
class _Channel:
    stack: FaultStack
    last_stamp: int | None = None
    repeat: int = -1
    static_tf: StaticTf | None = None


class Engine:
    """`run` may be called from one worker thread per topic; everything else from the driver's own thread.

    Times are readings of the driver's clock in nanoseconds, or None while that clock has not started.
    """

    def __init__(self, scenario: Scenario, on_record: Callable[[Record], None]) -> None:
        self.tally = Tally()
        self._since_set = Tally()
        self.timeline = Timeline()
        self.delayed = DelayQueue()
        self._planner = Planner(scenario)
        self._on_record = on_record
        self._world = World()
        self._waiting = WaitingRoom(self._world)
        self._channels: dict[Stream, _Channel] = {}
        self._sequence = 0
        self._lock = RLock()

    @property
    def scenario(self) -> Scenario:
        return self._planner.scenario

    def learn_topics(self, topics: Collection[str]) -> None:
        """For a driver that finds the rig's topics as it goes. They tell which is the truth."""
        self._planner.learn_topics(topics)

    def process(self, stream: Stream, data: bytes, now: int | None) -> list[Output]:
        """For a driver with one thread that hears every topic: all that is due by `now`, then this message."""
        outputs = self.tick(now)
        self.observe(stream, data)
        self.admit(stream, data, now)
        return outputs + [output for job in self.ready_jobs() for output in self.run(job)]

    def drain(self) -> list[Output]:
        """At the end of a bag: whatever still waits, for boxes or for its release time."""
        return [output for job in self.ready_jobs(give_up=True) for output in self.run(job)] + self.release()

    def observe(self, stream: Stream, data: bytes) -> None:
        """Hear boxes, tf or CameraInfo, which faults on other topics may need."""
        if self._planner.needs_world or stream.is_static_tf:
            self._world.observe(Packet(stream, data))
            self._waiting.notice_news()

    def leaves_alone(self, stream: Stream) -> bool:
        """Whether no fault is aimed at a topic, so that a message may be sent on first and admitted after."""
        return not (self._planner.aimed_at(stream) or self._waiting.holds(stream))

    def admit(self, stream: Stream, data: bytes, now: int | None, *, was_sent: bool = False) -> None:
        """Choose the message's faults. It comes out of `ready_jobs`, at once unless they need something."""
        self._advance(now)
        channel, packet = self._channel(stream), Packet(stream, data)
        stamp = packet.stamp
        channel.repeat = channel.repeat + 1 if stamp == channel.last_stamp else 0
        channel.last_stamp = stamp
        steps = self._planner.steps(stream, stamp, channel.repeat, self.timeline.elapsed)
        if channel.static_tf:
            channel.static_tf.remember(data, steps, self.timeline.elapsed)
        if stream.is_lidar:
            self.observe(stream, data)  # its frame is where obstacles are placed
        if not was_sent:
            job = Job(packet, steps, channel.repeat, self._now, self.timeline.jumps)
            self._waiting.add(job, self.timeline.elapsed)

    def ready_jobs(self, *, give_up: bool = False) -> list[Job]:
        """In each topic's own order."""
        return self._waiting.take_ready(math.inf if give_up else self.timeline.elapsed)

    def is_worth_rehearsing(self, job: Job) -> bool:
        return self._channels[job.packet.stream].stack.is_worth_rehearsing(job.steps)

    def rehearse(self, job: Job) -> Rehearsal:
        """The slow part of `run`, with no effect on the engine. Any number may go on at once."""
        return self._channels[job.packet.stream].stack.rehearse(job.packet, job.steps, job.clock_jumps)

    def run(self, job: Job, rehearsal: Rehearsal | None = None) -> list[Output]:
        stream = job.packet.stream
        # A fault that was cleared while the message queued no longer applies.
        job = replace(job, steps=tuple(step for step in job.steps if self._planner.is_set(step.spec.id)))
        if not job.steps:
            return [Output(stream, job.packet.data, job.received)]
        stack = self._channels[stream].stack
        result = stack.accept(rehearsal, job.steps) if rehearsal else None
        return self._settle(job, result or stack.apply(job.packet, job.steps, job.clock_jumps))

    def shed(self, job: Job, cause: str) -> None:
        """Record a message that the driver had no time or room for."""
        entries = [step.entry("shed") for step in job.steps]
        self._record(
            job, StackResult(None, entries, f"a message on {job.packet.stream.topic} was shed: {cause}"), "shed"
        )

    def tick(self, now: int | None) -> list[Output]:
        """Delayed messages that are due, and static transforms whose faults have changed."""
        self._advance(now)
        outputs = self.release(self._now)
        for channel in self._channels.values():
            if static := channel.static_tf:
                steps = self._planner.steps(static.stream, self._now, 0, self.timeline.elapsed)
                if static.is_out_of_date(steps, self.timeline.elapsed):
                    outputs += self._resend(static, lasting_steps(steps))
        return outputs

    def release(self, until: float = math.inf) -> list[Output]:
        with self._lock:
            due = self.delayed.take(until)
        return [
            Output(each.packet.stream, each.packet.data, each.release)
            for each in due
            for _ in range(each.packet.copies)
        ]

    def stop(self) -> list[Output]:
        """Give up on waiting messages, and put static transforms right."""
        for job in self.ready_jobs(give_up=True):
            self.shed(job, "the injector stopped")
        self._abandon_delayed("shed", "the injector stopped")
        return self.restore_static_tf()

    def restore_static_tf(self) -> list[Output]:
        statics = [channel.static_tf for channel in self._channels.values() if channel.static_tf]
        return [output for static in statics for output in self._resend(static, ())]

    def replace_scenario(self, scenario: Scenario, restart: Collection[str] = ()) -> None:
        """New and changed faults count their schedules from now, and so do those in `restart`."""
        starting = {*restart, *(spec.id for spec in scenario.faults if spec not in self.scenario.faults)}
        with self._lock:
            self._planner.replace(scenario, self.timeline.elapsed, starting)
            for fault_id in starting:
                self._since_set.by_fault.pop(fault_id, None)
            for waiting in self.delayed.take_where(self._is_orphaned):
                self._amend(waiting.record, "dropped", "its faults were cleared")
        for stream, channel in self._channels.items():
            if full_scale := scenario.intensity_max.get(absolute_topic(stream.topic)):
                channel.stack.intensity.full_scale = full_scale

    def standings(self) -> list[FaultProgress]:
        with self._lock:
            return [
                FaultProgress(
                    spec,
                    self._planner.age(spec, self.timeline.elapsed) / SECOND,
                    self._since_set.counts(spec.id),
                )
                for spec in self.scenario.faults
            ]

    def never_applied(self) -> list[FaultProgress]:
        return [standing for standing in self.standings() if standing.never_applied]

    @property
    def _now(self) -> int:
        return self.timeline.clock or 0

    def _channel(self, stream: Stream) -> _Channel:
        if stream not in self._channels:
            stack = FaultStack(self.scenario.intensity_max.get(absolute_topic(stream.topic)))
            self._channels[stream] = _Channel(
                stack, static_tf=StaticTf(stream) if stream.is_static_tf else None
            )
        return self._channels[stream]

    def _advance(self, now: int | None) -> None:
        with self._lock:
            if self.timeline.advance(now):
                self._abandon_delayed("dropped", "the clock jumped back")
                self._waiting.settle(math.inf)
                self._world.restart()
                for channel in self._channels.values():
                    channel.repeat = -1

    def _settle(self, job: Job, result: StackResult) -> list[Output]:
        """Record what the faults did, and send the message on: now, later or never."""
        packet = result.packet
        with self._lock:
            if packet and packet.delay and not self.delayed.has_room_for(packet.data):
                self.shed(job, f"delayed messages fill the limit of {self.delayed.max_bytes >> 20} MiB")
                return []
            if result.entries:
                record = self._record(job, result, result.outcome)
            if packet is None:
                return []
            if not packet.delay:
                return [Output(packet.stream, packet.data, job.received)] * packet.copies
            waiting = Waiting(job.received + packet.delay, record.sequence, packet, record)
            if job.clock_jumps != self.timeline.jumps:
                self._amend(record, "dropped", "the clock jumped back")
            elif self._is_orphaned(waiting):
                self._amend(record, "dropped", "its faults were cleared")
            else:
                self.delayed.add(waiting)
            return []

    def _resend(self, static: StaticTf, steps: tuple[PlannedFault, ...]) -> list[Output]:
        static.mark_sent(steps, self.timeline.elapsed)
        if (packet := static.merged()) is None:
            return []
        job = Job(packet, steps, 0, self._now, self.timeline.jumps, is_resent=True)
        result = self._channels[static.stream].stack.apply(packet, steps, job.clock_jumps)
        if result.entries:
            return self._settle(job, result)
        if not static.is_faulted:
            return []
        self._record(job, result, "applied")  # no faults: the clean transforms are back
        return [Output(static.stream, packet.data, job.received)]

    def _record(self, job: Job, result: StackResult, outcome: Outcome) -> Record:
        stream, packet = job.packet.stream, result.packet
        channel = self._channels[stream]
        if channel.static_tf:
            channel.static_tf.is_faulted = bool(result.entries)
        return self._append(
            Record(
                topic=stream.topic,
                input_stamp=job.packet.stamp,
                output_stamp=packet.stamp if packet else None,
                repeat=job.repeat,
                received=job.received,
                released=job.received + packet.delay if packet else None,
                outcome=outcome,
                reason=result.reason,
                latched=stream.is_static_tf,
                loop=job.clock_jumps,
                fingerprint=None if job.is_resent else job.packet.fingerprint,
                intensity_max=channel.stack.intensity.full_scale,
                faults=result.entries,
            )
        )

    def _is_orphaned(self, waiting: Waiting) -> bool:
        return not any(self._planner.is_set(entry.id) for entry in waiting.record.faults)

    def _abandon_delayed(self, outcome: Outcome, cause: str) -> None:
        with self._lock:
            for waiting in self.delayed.take(math.inf):
                self._amend(waiting.record, outcome, cause)

    def _amend(self, record: Record, outcome: Outcome, cause: str) -> None:
        reason = f"a delayed message on {record.topic} was never released: {cause}"
        changes = {"outcome": outcome, "reason": reason, "released": None, "output_stamp": None}
        self._append(record.model_copy(update={**changes, "amends": record.sequence}))

    def _append(self, record: Record) -> Record:
        with self._lock:
            record.sequence, self._sequence = self._sequence, self._sequence + 1
            self.tally.add(record)
            self._since_set.add(record)
            self._on_record(record)
        return record
