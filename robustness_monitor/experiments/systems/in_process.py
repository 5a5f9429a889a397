"""Our detectors, health and fusion, and the user's Python detectors, as components in this process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, takewhile

from corruption_injector.bags.reader import Bag
from corruption_injector.bags.recorded_clock import sim_time_of
from corruption_injector.durations import SECOND
from corruption_injector.messages.message import Message
from corruption_injector.rig.rig import Rig
from corruption_injector.runtime.loop import Source, run
from corruption_injector.scenario.model import Scenario

from ...health.baseline import Baseline
from ...health.health_report import HealthReport
from ...health.history import Alarm, HealthHistory
from ...health.watchdog import Health, HealthSettings
from ...stack.assembly import Assembly
from ...stack.bag_source import bag_source
from ...stack.description import describe_stack, detector_source
from ...stack.trial import Trial
from ...topics import HEALTH_TOPIC
from ..metrics.catalogue import with_own_row
from ..metrics.distances import BULK_TYPES
from ..outcome import Cell
from ..plan import Setup
from .system import ArrivalLog, SystemRun, Tap, check_applied, topics_to_read

LEAD_IN = SECOND // 5


class InProcess:
    """The system of components. They take no time, so only a fault makes a frame late."""

    def __init__(self, setup: Setup, clean: Cell | None) -> None:
        self._setup, self._clean = setup, clean

    def assemble(self, bag: Bag, rig: Rig, scenario: Scenario) -> tuple[Source, Assembly]:
        """Return the components, and the clean messages that they and the monitor need."""
        return self._assemble(bag, rig, scenario, self._clean.baseline if self._clean else None)

    def _assemble(
        self, bag: Bag, rig: Rig, scenario: Scenario, baseline: Baseline | None
    ) -> tuple[Source, Assembly]:
        setup = self._setup
        first, last = map(sim_time_of(bag), (bag.start, bag.end))
        described = describe_stack(
            rig,
            [*map(detector_source, setup.detectors)],
            rig_text=setup.rig,
            fuses=setup.fuses,
            watches=setup.watches,
            warm_up=min(HealthSettings.warm_up, (last - first) * 9 // 10),
            class_map=setup.class_map,
        )
        stack = Assembly(described, rig, baseline)
        read = {topic for each in stack.producers for topic in each.inputs}
        inputs = [
            stream
            for stream in rig.streams
            if stream.topic in read or any(each.wants(stream) for each in stack.detectors.values())
        ]
        topics = topics_to_read(bag, scenario, rig, inputs, setup.labels)
        if stack.health and baseline:
            _lead_in(stack.health, bag_source(bag, topics), first + LEAD_IN)
        return bag_source(bag, topics), stack

    @contextmanager
    def run(self, bag: Bag, rig: Rig, scenario: Scenario) -> Iterator[SystemRun]:
        source, stack = self.assemble(bag, rig, scenario)
        arrivals, producers = ArrivalLog(), stack.producers
        tap = Tap(lambda stream: stream.msgtype not in BULK_TYPES)
        trial = Trial(scenario, rig, stack, tap)
        answers: dict[str, list[Message]] = {}
        if self._setup.measures.functions:
            answers = {each.topic: [] for each in producers}
            inputs, sensors = (
                [*dict.fromkeys(topic for each in producers for topic in getattr(each, name))]
                for name in ("inputs", "sensors")
            )
            producers = with_own_row(producers, inputs, sensors)

        unfaulted = self._clean.health_alarms if self._clean else ()

        def messages() -> Iterator[Message]:
            for _ in chain(run(arrivals.watching(source), trial), [None]):
                for message in (each for each in tap.heard if each.topic in answers):
                    answers[message.topic].append(message)
                yield from (_without(each, unfaulted) for each in tap.heard)
                tap.heard.clear()
            check_applied(scenario, trial.engine)
            cell.touched, cell.seconds = tuple(trial.moved_sensors), trial.seconds
            cell.baseline = stack.health.baseline() if stack.health and not self._clean else None
            if cell.baseline:
                cell.health_alarms = _alarms_of(*self._assemble(bag, rig, scenario, cell.baseline))
            result.obstacles = stack.blocked_reasons()

        cell = Cell(status="done", producers=tuple(producers))
        yield (result := SystemRun(cell, messages(), arrivals, answers, ages=arrivals.ages))


def _alarms_of(source: Source, stack: Assembly) -> tuple[Alarm, ...]:
    assert stack.health
    history = HealthHistory()
    for report in run(source, stack.health):
        history.add(HealthReport.decode(report.data))
    return tuple(history.alarms)


def _without(message: Message, unfaulted: Sequence[Alarm]) -> Message:
    """An alarm that the clean recording raises too must not count as noticing a fault."""
    if not unfaulted or message.topic != HEALTH_TOPIC:
        return message
    report = HealthReport.decode(message.data)
    for sensor in report.sensors:
        known = {
            check for each in unfaulted if each.covers(sensor.topic, report.time) for check in each.reasons
        }
        if sensor.state == "alarm" and known.issuperset(sensor.checks):
            sensor.state = "doubtful"
    return message.with_data(report.encode())


def _lead_in(health: Health, source: Source, end: int) -> None:
    """A sensor that was never heard is given time to start, so health first hears a little clean data."""
    for _, clock, message in takewhile(lambda each: each.clock < end, source):
        if message:
            health.feed(message.at(clock))
    health.report(end)
