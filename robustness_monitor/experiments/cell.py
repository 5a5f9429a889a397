"""One recording under one fault, through the detectors and into the monitor. This is what a worker runs."""

import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from itertools import takewhile
from typing import Literal, NamedTuple

from pydantic import ConfigDict, Field

from corruption_injector.bags.bag_rig import read_rig
from corruption_injector.bags.reader import Bag, open_bag
from corruption_injector.bags.recorded_clock import sim_time_of
from corruption_injector.bags.targets import check_targets
from corruption_injector.bags.topic import Topic
from corruption_injector.durations import SECOND
from corruption_injector.engine.ledger import LEDGER_STREAM, Record
from corruption_injector.errors import InputError
from corruption_injector.messages import types
from corruption_injector.messages.message import Message
from corruption_injector.messages.topic_names import CLEAN_PREFIX
from corruption_injector.messages.versioned import VersionedJson
from corruption_injector.rig.rig import Rig
from corruption_injector.runtime.bus import Bus
from corruption_injector.runtime.loop import Source, run
from corruption_injector.scenario.model import Scenario

from ..health.baseline import Baseline
from ..health.watchdog import Health, HealthSettings
from ..monitor.monitor_report import FrameRecord, Report
from ..monitor.settings import MonitorSettings
from ..scoring.matching import Rules
from ..stack.assembly import Assembly
from ..stack.bag_source import bag_source
from ..stack.description import Producer, describe_stack, detector_source
from ..stack.trial import Trial
from ..topics import HEALTH_TOPIC
from . import dependencies, fingerprints
from .plan import Setup, SweptBag, extent_of, stated_rig
from .reference import CleanOutputs, StoredMessage
from .scorer import Scorer

LEAD_IN = SECOND // 5
_CHECKED: set[str] = set()


class Cell(VersionedJson):
    """The stored result of one recording under one scenario.

    `unapplied`: the fault changed no message that anything reads.
    """

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    status: Literal["done", "unapplied", "failed"]
    cause: str | None = None
    producers: tuple[Producer, ...] = ()
    touched: tuple[str, ...] = ()  # the topics that the fault changed, and the LiDARs whose mounts it did
    seconds: dict[str, float] = Field(default_factory=dict)
    # Of a clean cell, for the faulted ones: what health learnt, and without labels, every output.
    baseline: Baseline | None = None
    outputs: tuple[StoredMessage, ...] = ()
    # What its name's checksum cannot cover: the files that were read, and why there may be more.
    files: dict[str, str] = Field(default_factory=dict)
    doubt: str | None = None

    @property
    def is_reusable(self) -> bool:
        """One that failed is tried again, as the cause may have been the machine's."""
        return self.status != "failed" and self.doubt is None and dependencies.are_unchanged(self.files)


class Task(NamedTuple):
    """The input of one sweep cell: a recording, a setup and a scenario."""

    recording: SweptBag
    setup: Setup
    code: str  # the setup's fingerprint
    scenario: Scenario
    clean: Cell | None  # None: this is the clean one


class Outcome(NamedTuple):
    """The result of running one sweep cell, with its report and records."""

    cell: Cell
    settings: MonitorSettings | None = None
    report: Report | None = None
    records: tuple[FrameRecord | Record, ...] = ()


class Parts(NamedTuple):
    """What a cell's trial is made of."""

    source: Source
    rig: Rig  # the clean one
    stack: Assembly
    settings: list[MonitorSettings]  # of each monitor
    reference: CleanOutputs


class _UnappliedError(Exception):
    """The fault has nothing to change."""


def failure(cause: str) -> Outcome:
    return Outcome(Cell(status="failed", cause=cause))


def run_cell(task: Task) -> Outcome:
    try:
        _check_code(task)
        return _watched(task)
    except (InputError, OSError) as error:
        return failure(str(error))
    except Exception as error:  # one cell's bug must not cost the others
        place = traceback.extract_tb(error.__traceback__)[-1]
        return failure(f"{type(error).__name__}: {error} ({place.filename}, line {place.lineno})")


def _watched(task: Task) -> Outcome:
    """A faulted cell also depends on all that its clean one does."""
    detectors = [each.name for each in task.setup.detectors]
    with dependencies.watching(fingerprints.own_modules(detectors)) as reads:
        try:
            outcome = _score(task)
        except _UnappliedError as error:
            outcome = Outcome(Cell(status="unapplied", cause=str(error)))
    files, doubt = (task.clean.files, task.clean.doubt) if task.clean else ({}, None)
    outcome.cell.files = files | reads.files
    outcome.cell.doubt = fingerprints.doubt(detectors, task.scenario.faults) or reads.doubt or doubt
    return outcome


@contextmanager
def opened(task: Task) -> Iterator[Parts]:
    """Open a cell's bag, and build its stack."""
    setup, baseline = task.setup, task.clean.baseline if task.clean else None
    with open_bag(task.recording.path) as bag:
        if extent_of(bag) != task.recording.extent:
            raise InputError(f"'{bag.path}' is not the bag that the sweep was started with")
        first, last = map(sim_time_of(bag), (bag.start, bag.end))
        rig = read_rig(bag, stated_rig(setup.rig, setup.labels))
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
        settings = _monitor_settings(bag, setup, rig, stack.producers)
        topics = _topics_read(bag, task.scenario, rig, stack, settings)
        if stack.health and baseline:
            _lead_in(stack.health, bag_source(bag, topics), first + LEAD_IN)
        copied = () if task.clean or setup.labels else described.scored.values()
        reference = CleanOutputs(task.clean.outputs if task.clean else (), copied)
        yield Parts(bag_source(bag, topics), rig, stack, settings, reference)


def _lead_in(health: Health, source: Source, end: int) -> None:
    """A sensor that was never heard is given time to start, so health first hears a little clean data."""
    for _, clock, message in takewhile(lambda each: each.clock < end, source):
        if message:
            health.feed(message.at(clock))
    health.report(end)


def _score(task: Task) -> Outcome:
    started = time.perf_counter()
    with opened(task) as (source, rig, stack, settings, reference):
        scorer = Scorer(settings, lambda: deepcopy(rig), is_clean=task.clean is None)
        trial = Trial(task.scenario, rig, stack, Bus([("reference", reference), ("monitor", scorer)]))
        ledger = [_checked(each) for each in run(source, trial) if each.stream is LEDGER_STREAM]
    for spec in task.scenario.faults:
        if not trial.engine.tally.has_applied(spec.id):
            raise _UnappliedError(f"it never applied: {trial.engine.tally.describe(spec.id)}")
    report = scorer.report(stack.blocked_reasons())
    in_force = (record for record in ledger if any(each.was_in_force for each in record.faults))
    cell = Cell(
        status="done",
        producers=tuple(stack.producers),
        touched=tuple(sorted({record.topic for record in in_force} | trial.moved_sensors)),
        seconds={**trial.seconds, "all": time.perf_counter() - started},
        baseline=stack.health.baseline() if stack.health and task.clean is None else None,
        outputs=tuple(reference.kept),
    )
    return Outcome(cell, settings[0], report, (*ledger, *scorer.frames))


def _check_code(task: Task) -> None:
    """Once for each process, as it keeps the code that it has loaded."""
    if task.code not in _CHECKED and task.setup.fingerprint() != task.code:
        raise InputError("the worker has other code, libraries or weights than the sweep was started with")
    _CHECKED.add(task.code)


def _monitor_settings(bag: Bag, setup: Setup, rig: Rig, producers: list[Producer]) -> list[MonitorSettings]:
    rules, topics = Rules(setup.classes, max_range=setup.max_range), tuple(each.topic for each in producers)
    if setup.labels is None:
        return [
            MonitorSettings(None, (topic,), CLEAN_PREFIX + topic, class_map=setup.class_map, rules=rules)
            for topic in topics
        ]
    infos = (
        rig.camera_info_topic(each.sensors[0]) for each in producers if each.msgtype == types.DETECTIONS_2D
    )
    return [
        MonitorSettings(
            setup.labels,
            topics,
            camera_infos=tuple(filter(bag.get, infos)),
            class_map=setup.class_map,
            rules=rules,
        )
    ]


def _topics_read(
    bag: Bag, scenario: Scenario, rig: Rig, stack: Assembly, settings: list[MonitorSettings]
) -> list[Topic]:
    made = {each.topic for each in stack.producers if each.topic not in each.sensors} | {HEALTH_TOPIC}
    read = {topic for each in stack.producers for topic in each.inputs}
    inputs = [
        stream
        for stream in rig.streams
        if stream.topic in read or any(each.wants(stream) for each in stack.detectors.values())
    ]
    if scenario.faults and not any(scenario.targets(each, rig) for each in inputs):
        check_targets(bag, scenario, rig, keep_going=True)  # a misspelt name is an error all the same
        raise _UnappliedError("it suits no topic that a detector reads")
    check_targets(bag, scenario, rig)
    names = {name for each in settings for name in each.sources()} - made
    names |= {
        name for spec in scenario.faults for stream in inputs for name in spec.required_topics(stream, rig)
    }
    names |= {each.topic for each in inputs}
    return [
        each
        for each in bag.topics
        if each.name in names or each.msgtype in (types.TF_MESSAGE, types.CAMERA_INFO)
    ]


def _checked(message: Message) -> Record:
    if (record := Record.decode(message.data)).is_trouble:
        raise InputError(f"{record.reason}, at log time {record.received / SECOND:.3f}")
    return record
