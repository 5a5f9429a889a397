"""The injector looks at itself: do the faults arrive, and does it add any of its own?"""

import math
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...durations import SECOND
from ...engine.engine import Engine
from ...engine.fault_progress import FaultProgress
from ...engine.workers import Workers
from ...messages.message import Stream
from ...messages.topic_names import without_copy_prefix
from ...scenario.reach import left_clean
from ..inputs import DISCOVERY_TIME
from ..node import PolledNode
from ..status import ClockStatus, FaultStatus, Level, Problem, TopicStatus
from .graph_checks import GraphChecks, full_name
from .incidents import Incidents
from .relay import Relay
from .relay_table import RelayTable

NOT_APPLIED_AFTER = 5.0
PAUSED_AFTER = 0.5
STARVED_AFTER, STARVED_PERIODS = 2.0, 5
OTHER_EPOCH = 3600 * SECOND
# For a topic that comes in bursts, as tf does, the mean period is no fair limit.
LEAST_SLOW_MS = 20.0
_LOST_WORKERS = "{} of the worker processes died or hung, so faults run on fewer cores. Restart the injector."
_STILL_COMPILING = "'{}' is still compiling, as it does once after installing. Until then, it has no effect."


class Diagnosis(NamedTuple):
    """The result of one self-diagnosis: the state of the clock, faults and topics, and any problems."""

    clock: ClockStatus
    faults: list[FaultStatus]
    topics: list[TopicStatus]
    problems: list[Problem]


class SelfDiagnosis:
    """The injector's check that its faults arrive, and that it adds no loss or delay of its own."""

    def __init__(
        self,
        sensors: PolledNode,
        engine: Engine,
        table: RelayTable,
        graph_checks: GraphChecks,
        incidents: Incidents,
        workers: Workers,
    ) -> None:
        self._sensors, self._engine, self._table = sensors, engine, table
        self._graph_checks, self._incidents, self._workers = graph_checks, incidents, workers
        self._reading: int | None = None
        self._moved_at = self._still_at = -math.inf

    def watch_clock(self) -> None:
        reading, now = self._sensors.reading(), time.monotonic()
        if reading != self._reading:
            self._reading, self._moved_at = reading, now
        elif now - self._moved_at > PAUSED_AFTER:
            self._still_at = now

    def findings(self) -> Diagnosis:
        progresses, streams = self._engine.fault_progress(), self._table.streams()
        faults = [
            FaultStatus.of(
                each, [stream.topic for stream in streams if each.spec.targets(stream, self._engine.rig)]
            )
            for each in progresses
        ]
        armed = [fault for fault, progress in zip(faults, progresses, strict=True) if progress.is_armed]
        topics, problems = [], [*self._clock_problems(), *_unapplied(progresses), *self._incidents.problems()]
        for name, relay in self._table.relays.items():
            consumers = self._graph_checks.consumers(relay)
            if relay.input.is_optional and not (relay.stream or relay.input.blocked_reason or consumers):
                continue
            topics.append(self._topic_status(relay, [full_name(each) for each in consumers]))
            is_targeted = any(name in fault.topics for fault in armed)
            problems += self._graph_checks.problems(relay, consumers, is_targeted=is_targeted)
            problems += self._flow_problems(relay, topics[-1])
        problems += self._graph_checks.strays(relay.outlet.topic for relay in self._table.relays.values())
        problems += (
            Problem(level="error", kind="compiling", topic=topic, text=_STILL_COMPILING.format(fault.id))
            for fault in armed
            if fault.type in self._engine.compiling
            for topic in fault.topics or (None,)
        )
        if lost := self._workers.lost:
            problems.append(Problem(level="warning", kind="workers", text=_LOST_WORKERS.format(lost)))
        problems += self._side_input_problems()
        problems += self._unreachable_sensors()
        problems.sort(key=lambda problem: problem.level != "error")
        return Diagnosis(self._clock_status(), faults, topics, problems)

    def _clock_status(self) -> ClockStatus:
        self.watch_clock()
        return ClockStatus(
            source="sim" if self._sensors.uses_sim_time else "system",
            state="silent" if not self._reading else "paused" if self._still_at > self._moved_at else "running",
            elapsed=self._engine.timeline.elapsed / SECOND,
            loops=self._engine.timeline.jumps,
        )

    def _clock_problems(self) -> Iterator[Problem]:
        clocks = self._sensors.count_publishers("/clock")
        if text := self._sensors.clock_warning():
            yield Problem(level="error", kind="clock", text=text)
        elif clocks and not self._sensors.uses_sim_time:
            text = "/clock is published, but schedules and delays run on system time. Add --use-sim-time."
            yield Problem(level="warning", kind="clock", text=text)
        elif clocks > 1:
            text = "/clock has several publishers. Whenever they disagree, it counts as a loop."
            yield Problem(level="warning", kind="clock", text=text)

    def _topic_status(self, relay: Relay, consumers: Sequence[str]) -> TopicStatus:
        median, worst = relay.meter.latency_ms()
        period = relay.meter.period
        return TopicStatus(
            input=relay.input.topic,
            output=relay.outlet.topic,
            type=relay.stream.msgtype if relay.stream else None,
            qos=str(relay.outlet.offer) if relay.outlet.offer else None,
            consumers=sorted(consumers),
            received=relay.meter.received,
            sent=relay.outlet.sent,
            shed=self._incidents.counts["shed", relay.input.topic],
            lost=relay.input.losses.total,
            restarts=relay.input.restarts,
            rate_hz=1 / period if period else None,
            latency_ms=median,
            latency_p99_ms=worst,
        )

    def _flow_problems(self, relay: Relay, flow: TopicStatus) -> Iterator[Problem]:
        def problem(level: Level, kind: str, text: str) -> Problem:
            return Problem(level=level, kind=kind, topic=flow.input, text=text)

        if relay.input.blocked_reason:
            yield problem("error", "type", relay.input.blocked_reason)
        elif text := self._starvation(relay):
            yield problem("error", "starved", text)
        if flow.lost:
            yield problem(
                "error" if relay.input.losses.is_recent else "warning", "lost", relay.input.loss_warning()
            )
        if relay.outlet.offer and relay.outlet.offer.is_latched:
            return
        if flow.rate_hz and (flow.latency_p99_ms or 0) > max(1000 / flow.rate_hz, LEAST_SLOW_MS):
            text = (
                f"The injector holds {flow.input} up by {flow.latency_p99_ms:.0f} ms (99th percentile), "
                f"which is more than the {1000 / flow.rate_hz:.0f} ms between its messages."
            )
            yield problem("warning", "slow", text)
        if abs(offset := relay.meter.stamp_offset or 0) > OTHER_EPOCH:
            side = "ahead of" if offset > 0 else "behind"
            text = (
                f"The stamps on {flow.input} are {abs(offset) / SECOND:.0f}s {side} "
                "the injector's clock. Schedules follow that clock, not the stamps."
            )
            yield problem("warning", "epoch", text)

    def _starvation(self, relay: Relay) -> str | None:
        source, now = relay.input, time.monotonic()
        if source.connected_at is None:
            is_overdue = now - source.created > DISCOVERY_TIME and not source.is_optional
            return self._table.inputs.missing_warning(source.topic) if is_overdue else None
        if source.request and source.request.is_latched and source.heard_at is not None:
            return None
        if not source.publishers:
            return f"The publisher of {source.topic} is gone."
        # While sim time stands still, so do the sensors.
        silence = now - max(source.heard_at or 0, source.connected_at, self._still_at)
        if silence < max(STARVED_AFTER, STARVED_PERIODS * (relay.meter.period or 0)):
            return None
        if source.heard_at is not None:
            return f"Nothing has come on {source.topic} for {silence:.0f}s."
        return None if source.is_optional else source.silence_warning()

    def _unreachable_sensors(self) -> Iterator[Problem]:
        published = self._table.inputs.published_topics().items()
        streams = [
            Stream(topic, msgtype, True) for topic, msgtype in published if without_copy_prefix(topic) == topic
        ]
        for text in left_clean(self._engine.scenario, self._engine.rig, streams):
            yield Problem(level="warning", kind="unreachable", text=text)

    def _side_input_problems(self) -> Iterator[Problem]:
        for name in self._table.needed:
            source = self._table.side_inputs[name]
            if source.connected_at is None and time.monotonic() - source.created > DISCOVERY_TIME:
                text = (
                    source.blocked_reason or f"A fault needs {name}. {self._table.inputs.missing_warning(name)}"
                )
                yield Problem(level="error", kind="starved", text=text)


def _unapplied(progresses: Sequence[FaultProgress]) -> Iterator[Problem]:
    for each in progresses:
        if each.never_applied and (each.state == "ended" or each.age >= each.spec.start + NOT_APPLIED_AFTER):
            yield Problem(level="error", kind="not_applied", text=f"So far, {each.why_not_applied}.")
