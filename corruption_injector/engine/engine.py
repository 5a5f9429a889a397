"""The engine that every driver runs."""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterable
from dataclasses import dataclass, field, replace
from threading import RLock

from ..durations import SECOND
from ..faults.params import KERNEL_CONTENTS
from ..forks import Pending
from ..messages.message import Message, Stream
from ..rig.rig import Rig
from ..scenario.model import FaultSpec, Scenario
from ..timeline import Timeline
from .delay_queue import DelayQueue, Waiting
from .fault_progress import FaultProgress
from .ledger import Outcome, Output, Record, SensorUsed
from .odometers import Odometers
from .onset import Onsets
from .planning import Job, PlannedFault, Planner
from .stack import FaultStack, StackResult
from .static_tf import StaticTf, lasting_steps
from .steady import SteadyFault
from .tally import Tally
from .waiting_room import WaitingRoom
from .watermark import Watermark, Watermarker
from .workers import NO_WORKERS, Workers


@dataclass
class _Channel:
    stack: FaultStack = field(default_factory=FaultStack)
    last_stamp: int | None = None
    repeat: int = -1
    intensity_max: float | None = None
    steady: SteadyFault | None = None


class Engine:
    """The core of the injector, which applies a scenario to messages and keeps the ledger.

    It calls nothing back: a driver takes each step.

    The steps are `advance`, `observe`, `admit`, `ready_jobs`, `apply`, `settle` and `take_records`. The last
    three may run on a thread for each topic. All else belongs to the driver's own thread. With `workers`,
    slow jobs are applied in several processes at once.
    """

    def __init__(
        self,
        scenario: Scenario,
        rig: Rig | None = None,
        first_sequence: int = 0,
        release_time: Callable[[int, int], int | None] = operator.add,
        workers: Workers = NO_WORKERS,
    ) -> None:
        """`release_time` gives a delay's end from its start and length, or None if the clock jumps back."""
        self._release_time, self._workers = release_time, workers
        self.rig = rig or Rig()
        self.tally = Tally()
        self.timeline = Timeline()
        self.next_sequence = first_sequence
        self.compiling: Collection[str] = ()  # types of fault, whose messages are passed on untouched for now
        self._since_set, self._onsets = Tally(), Onsets()
        self._delayed = DelayQueue()
        self._planner = Planner(scenario, self.rig)
        self._waiting = WaitingRoom(self.rig)
        self._odometers = Odometers(self.rig)
        self._channels: defaultdict[Stream, _Channel] = defaultdict(_Channel)
        self._statics: dict[Stream, StaticTf] = {}
        self._records: list[Record] = []
        self._marker: Watermarker | None = None
        self._lock = RLock()

    @property
    def scenario(self) -> Scenario:
        return self._planner.scenario

    @property
    def now(self) -> int:
        return self.timeline.clock or 0

    @property
    def next_release(self) -> int | None:
        """When the next delayed message is due."""
        return self._delayed.next_release

    def advance(self, now: int | None, passed: int | None = None) -> None:
        """Take a reading of the clock, or None while it has not started. Static tf may become a ready job.

        `passed` is the schedule time since the last reading, where schedules follow another clock than `now`.
        """
        if self.timeline.advance(now, passed):
            with self._lock:
                # A simulator may reset before its first data, and schedules then count from the reset.
                if all(stream.is_static_tf for stream in self._channels):
                    self.timeline.elapsed = self.timeline.jumps = 0
                    self._planner.replace(self.scenario, 0, [spec.id for spec in self.scenario.faults])
                self._abandon_delayed("dropped", "the clock jumped back")
                self._waiting.restart()
                self._odometers.keep_only(())
                for channel in self._channels.values():
                    channel.repeat = -1
        for static in self._statics.values():
            steps = self._planner.steps(static.stream, self.now, 0, self.timeline.elapsed)
            if static.is_out_of_date(steps, self.timeline.elapsed) and (job := self._resend(static, steps)):
                self._waiting.add(job, self.timeline.elapsed)

    def observe(self, message: Message) -> None:
        """Learn from a clean message: what its sensor is, or the boxes, tf and lens that other topics need."""
        stream = message.stream
        if self._planner.needs_tf or not stream.is_tf or stream.is_static_tf:
            self._waiting.observe(message)

    def leaves_alone(self, stream: Stream) -> bool:
        """Whether no fault is aimed at a topic, so that a message may be sent on first and admitted after."""
        is_kind_known = self.rig.has_heard(stream.topic) or stream.is_tf or not self.scenario.faults
        return is_kind_known and not (self._planner.aimed_at(stream) or self._waiting.holds(stream))

    def admit(self, message: Message, *, was_sent: bool = False, arrived: int = 0) -> None:
        """Choose the message's faults. It comes out of `ready_jobs`, at once unless they need something."""
        stream, stamp, elapsed = message.stream, message.stamp, self.timeline.elapsed
        channel = self._channels[stream]
        channel.repeat = channel.repeat + 1 if stamp == channel.last_stamp else 0
        channel.last_stamp = stamp
        steps = self._planner.steps(stream, stamp, channel.repeat, elapsed)
        if steps:
            steps = self._odometers.carry(message, steps)
        if stream.is_static_tf:
            self._statics.setdefault(stream, StaticTf(stream, self.rig)).remember(message.data, steps, elapsed)
        if self._marker:
            self._marker.hear(message.at(self.now), self.now)
        if not was_sent:
            job = Job(
                message.at(self.now),
                steps,
                channel.repeat,
                self.timeline.jumps,
                arrived=arrived,
                uncompiled=self._uncompiled(steps) if self.compiling else None,
            )
            if self._marker and steps:
                self._marker.begin(job.message, elapsed)
            self._waiting.add(job, elapsed)

    def ready_jobs(self, *, give_up: bool = False) -> list[Job]:
        """Return the jobs that can be applied, in each topic's own order."""
        return self._waiting.take_ready(math.inf if give_up else self.timeline.elapsed)

    def begin(self, job: Job) -> Pending[Job, StackResult] | None:
        """For a driver that reads ahead: hand a slow job to the workers now, and pass this on to `apply`."""
        return self._workers.submit(job) if job.is_worth_sharing else None

    def apply(self, job: Job, begun: Pending[Job, StackResult] | None = None) -> StackResult:
        """Run the job's faults. This is the slow step, and it leaves the ledger alone."""
        if begun:
            return self._workers.answer(begun)
        if not job.steps:
            return StackResult(job.message, [])
        # A fault that was cleared while the message queued no longer applies.
        steps = tuple(step for step in job.steps if self._planner.is_set(step.spec.id))
        job = job if len(steps) == len(job.steps) else replace(job, steps=steps)
        if job.is_worth_sharing:
            return self._workers.run(job)
        return self._channels[job.message.stream].stack.apply(job)

    def settle(self, job: Job, result: StackResult) -> list[Message]:
        """Record what the faults did, and return what to send now. A delayed message waits for `release`."""
        messages = self._settle(job, result)
        if self._marker:
            self._marker.end(job.message)
        return messages

    def _settle(self, job: Job, result: StackResult) -> list[Message]:
        message = result.message
        if not result.entries:
            return self._settle_clean(job, result)
        with self._lock:
            if message is None or message.time == job.message.time:
                self._record(job, result, result.outcome)
                return [message] * result.copies if message else []
            if not self._delayed.has_room_for(message.data):
                self.shed(job, f"delayed messages fill the limit of {self._delayed.max_bytes >> 20} MiB")
                return []
            release = self._release_time(job.message.time, message.time - job.message.time)
            if release is not None and release != message.time:
                result = replace(result, message=(message := message.at(release)))
            record = self._record(job, result, result.outcome)
            waiting = Waiting(message.time, record.sequence, message, result.copies, record)
            if release is None or job.clock_jumps != self.timeline.jumps:
                self._amend(record, "dropped", "the clock jumped back")
            elif self._is_orphaned(waiting):
                self._amend(record, "dropped", "its faults were cleared")
            else:
                self._delayed.add(waiting)
            return []

    def release(self, until: float = math.inf) -> list[Message]:
        """Return the delayed messages that are due by `until`."""
        with self._lock:
            return [each.message for each in self._delayed.take(until) for _ in range(each.copies)]

    def take_records(self) -> list[Record]:
        """Return the ledger's new records."""
        with self._lock:
            records, self._records = self._records, []
        return records

    def shed(self, job: Job, cause: str) -> None:
        """Record a message that the driver had no time or room for."""
        entries = [step.entry("shed", job.sensor) for step in job.steps]
        self._record(
            job, StackResult(None, entries, f"a message on {job.message.topic} was shed: {cause}"), "shed"
        )
        if self._marker:
            self._marker.end(job.message)

    def offer_short_way(self, job: Job, record: Record) -> None:
        """Let the messages that follow a settled job use `take_short_way`, if they can."""
        stream = job.message.stream
        is_alone = len(job.steps) == len(record.faults) == len(self._planner.aimed_at(stream)) == 1
        may_gain_faults = stream.is_tf and any(spec.reckons for spec in self.scenario.faults)
        is_steady = is_alone and not (may_gain_faults or self._marker) and SteadyFault.suits(job, record)
        channel = self._channels[stream]
        channel.steady = None
        if is_steady:
            memory, tallies = channel.stack.memory(job.steps[0], job.clock_jumps), (self.tally, self._since_set)
            channel.steady = SteadyFault(job, record, self.scenario.seed, memory, tallies, self._release_time)

    def take_short_way(self, messages: Iterable[Message]) -> Generator[Output, None, Message | None]:
        """Do every step from `observe` on at once, until a message needs the steps. Return that one.

        It is for a driver that has no job in hand, and that advances the clock as each message is taken.
        """
        timeline, is_empty, stream = self.timeline, self._waiting.is_empty, None
        for message in messages:
            if message.stream is not stream:
                channel = self._channels.get(stream := message.stream)
            if not (channel and channel.steady and is_empty()) or timeline.jumps:
                return message
            if (stamp := message.stamp) is None:
                return message
            repeat = channel.repeat + 1 if stamp == channel.last_stamp else 0
            output = channel.steady.apply(message, stamp, repeat, timeline.elapsed, self.next_sequence)
            if output is None:
                return message
            if self._planner.reads_content:
                self.observe(message)
            channel.repeat, channel.last_stamp = repeat, stamp
            self.next_sequence += 1
            yield output
        return None

    def watermark(self) -> Watermark:
        """Return how far the ledger is complete. Take one before any message, and then keep on."""
        self._marker = self._marker or Watermarker()
        return self._marker.issue(self.now, self.timeline.elapsed, self.timeline.jumps)

    def restore_static_tf(self) -> list[Message]:
        """Return the clean transforms of each static tf topic that was last sent with a fault."""
        jobs = filter(None, (self._resend(static, ()) for static in self._statics.values()))
        return [message for job in jobs for message in self.settle(job, self.apply(job))]

    def stop(self) -> None:
        """Give up on the messages that still wait."""
        for job in self.ready_jobs(give_up=True):
            self.shed(job, "the injector stopped")
        self._abandon_delayed("shed", "the injector stopped")

    def replace_scenario(self, scenario: Scenario, restart: Collection[str] = ()) -> None:
        """New and changed faults count their schedules from now, and so do those in `restart`."""
        starting = {*restart, *(spec.id for spec in scenario.faults if spec not in self.scenario.faults)}
        with self._lock:
            self._planner.replace(scenario, self.timeline.elapsed, starting)
            self._odometers.keep_only([spec.id for spec in scenario.faults])
            for channel in self._channels.values():
                channel.steady = None
            for fault_id in starting:
                self._since_set.by_fault.pop(fault_id, None)
                self._onsets.forget(fault_id)
            for waiting in self._delayed.take_where(self._is_orphaned):
                self._amend(waiting.record, "dropped", "its faults were cleared")

    def fault_progress(self) -> list[FaultProgress]:
        with self._lock:
            return list(map(self._progress, self.scenario.faults))

    def never_applied(self) -> list[FaultProgress]:
        return [progress for progress in self.fault_progress() if progress.never_applied]

    def _uncompiled(self, steps: tuple[PlannedFault, ...]) -> PlannedFault | None:
        unready = (step for step in steps if step.spec.type in self.compiling)
        return next((step for step in unready if step.content in KERNEL_CONTENTS), None)

    def _progress(self, spec: FaultSpec) -> FaultProgress:
        age = self._planner.age(spec, self.timeline.elapsed)
        origin = self.timeline.elapsed - age
        onset = self._onsets.of(spec.id, origin, spec.latest_episode(age))
        return FaultProgress(spec, age / SECOND, self._since_set.counts(spec.id), onset, origin)

    def _resend(self, static: StaticTf, steps: tuple[PlannedFault, ...]) -> Job | None:
        static.mark_sent(steps, self.timeline.elapsed)
        message = static.merged(self.now)
        return message and Job(message, lasting_steps(steps), 0, self.timeline.jumps, is_resent=True)

    def _settle_clean(self, job: Job, result: StackResult) -> list[Message]:
        if not job.is_resent:
            return [job.message]
        if not self._statics[job.message.stream].is_faulted:
            return []
        self._record(job, result, "applied")  # no faults: the clean transforms are back
        return [job.message]

    def _record(self, job: Job, result: StackResult, outcome: Outcome) -> Record:
        clean, faulted = job.message, result.message
        if static := self._statics.get(clean.stream):
            static.is_faulted = bool(result.entries)
        channel = self._channels[clean.stream]
        channel.intensity_max = job.sensor.intensity_max if job.sensor else channel.intensity_max
        return self._append(
            Record(
                topic=clean.topic,
                input_stamp=clean.stamp,
                output_stamp=faulted.stamp if faulted else None,
                repeat=job.repeat,
                received=clean.time,
                released=faulted.time if faulted else None,
                outcome=outcome,
                reason=result.reason,
                latched=clean.stream.is_static_tf,
                loop=job.clock_jumps,
                fingerprint=None if job.is_resent else clean.fingerprint,
                intensity_max=channel.intensity_max,
                sensor=SensorUsed.of(job.sensor) if job.sensor else None,
                faults=result.entries,
            )
        )

    def _is_orphaned(self, waiting: Waiting) -> bool:
        return not any(self._planner.is_set(entry.id) for entry in waiting.record.faults)

    def _abandon_delayed(self, outcome: Outcome, cause: str) -> None:
        with self._lock:
            for waiting in self._delayed.take(math.inf):
                self._amend(waiting.record, outcome, cause)

    def _amend(self, record: Record, outcome: Outcome, cause: str) -> None:
        reason = f"a delayed message on {record.topic} was never released: {cause}"
        changes = {"outcome": outcome, "reason": reason, "released": None, "output_stamp": None}
        self._append(record.model_copy(update={**changes, "amends": record.sequence}))

    def _append(self, record: Record) -> Record:
        with self._lock:
            record.sequence, self.next_sequence = self.next_sequence, self.next_sequence + 1
            self.tally.add(record)
            self._since_set.add(record)
            self._onsets.add(record)
            self._records.append(record)
            if self._marker:
                self._marker.count(record)
        return record
