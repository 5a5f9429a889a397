"""One recording under one fault, through the detectors and into the monitor. This is what a worker runs."""

import time
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Literal, NamedTuple

from pydantic import ConfigDict, Field

from corruption_injector.bags.bag_rig import read_rig
from corruption_injector.bags.playlist import ticks
from corruption_injector.bags.reader import Bag, open_bag
from corruption_injector.bags.recorded_clock import sim_time_of
from corruption_injector.bags.targets import check_targets
from corruption_injector.bags.topic import Topic
from corruption_injector.durations import SECOND
from corruption_injector.engine.ledger import Record
from corruption_injector.errors import InputError
from corruption_injector.messages import types
from corruption_injector.messages.topic_names import CLEAN_PREFIX, absolute_topic, camera_info_topic
from corruption_injector.messages.versioned import VersionedJson
from corruption_injector.rig.rig import Rig
from corruption_injector.rig.rig_file import RigFile
from corruption_injector.scenario.model import Scenario

from ..health import watchdog
from ..health.baseline import Baseline
from ..monitor.monitor_report import FrameRecord, Report
from ..monitor.settings import MonitorSettings
from ..scoring.matching import Rules
from ..stack.chain import Chain, Step
from ..stack.perception import Perception, Producer, Published
from ..topics import HEALTH_TOPIC
from . import dependencies, fingerprints
from .plan import Setup, SweptBag, extent_of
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
    touched: tuple[str, ...] = ()  # the topics that the fault changed
    seconds: dict[str, float] = Field(default_factory=dict)
    # Of a clean cell, for the faulted ones: what health learnt, and without labels, every output.
    baseline: Baseline | None = None
    outputs: tuple[Published, ...] = ()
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
    is_head_start: bool = False  # a clean one that stops once it has what the faulted ones need


class Outcome(NamedTuple):
    """The result of running one sweep cell, with its report and records."""

    cell: Cell
    settings: MonitorSettings | None = None
    report: Report | None = None
    records: tuple[FrameRecord | Record, ...] = ()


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
            outcome = _head_start(task) if task.is_head_start else _score(task)
        except _UnappliedError as error:
            outcome = Outcome(Cell(status="unapplied", cause=str(error)))
    files, doubt = (task.clean.files, task.clean.doubt) if task.clean else ({}, None)
    outcome.cell.files = files | reads.files
    outcome.cell.doubt = fingerprints.doubt(detectors, task.scenario.faults) or reads.doubt or doubt
    return outcome


@contextmanager
def playing(task: Task) -> Iterator[tuple[Chain, list[MonitorSettings], Iterator[Step]]]:
    """The chain, the settings of each monitor that scores it, and its steps."""
    setup, baseline = task.setup, task.clean.baseline if task.clean else None
    with open_bag(task.recording.path) as bag:
        if extent_of(bag) != task.recording.extent:
            raise InputError(f"'{bag.path}' is not the bag that the sweep was started with")
        first, last = map(sim_time_of(bag), (bag.start, bag.end))
        warm_up = min(watchdog.HealthSettings.warm_up, (last - first) * 9 // 10)
        perception = Perception(
            [topic.stream for topic in bag.topics],
            setup.detectors,
            watchdog.HealthSettings(warm_up, baseline),
            fuses=setup.fuses,
            watches=setup.watches,
            class_map=setup.class_map,
        )
        scenario, rig = (
            task.scenario,
            read_rig(bag, RigFile().with_labels(setup.labels) if setup.labels else None),
        )
        chain, settings = Chain(scenario, rig, perception), _monitor_settings(bag, setup, perception.producers)
        topics = _topics_read(bag, scenario, rig, perception, settings)
        if perception.health and baseline:
            # A sensor that was never heard is given time to start, so health first hears a little clean data.
            for cue in takewhile(lambda each: each.clock < first + LEAD_IN, ticks(bag, topics, loop=False)):
                if cue.message:
                    perception.health.feed(cue.message.at(cue.clock))
            perception.health.report(first + LEAD_IN)
        yield chain, settings, chain.run(ticks(bag, topics, loop=False))


def _head_start(task: Task) -> Outcome:
    """A baseline never changes once it is learnt, so this one is the whole clean cell's."""
    with playing(task) as (chain, _, steps):
        health = chain.perception.health
        while health and len(health.baseline().sensors) < len(health.topics) and next(steps, None):
            pass
    baseline = health.baseline() if health else None
    return Outcome(Cell(status="done", producers=tuple(chain.perception.producers), baseline=baseline))


def _score(task: Task) -> Outcome:
    started, ledger, outputs = time.perf_counter(), [], []
    references = deque(task.clean.outputs if task.clean else ())
    with playing(task) as (chain, settings, steps):
        scorer, scored = (
            Scorer(settings, chain.clean_rig, is_clean=task.clean is None),
            {producer.topic for producer in chain.perception.producers},
        )
        for step in steps:
            if not (
                step.cue.message or step.records or step.faulted or step.perceived or step.proofs or references
            ):
                continue  # as most ticks of the clock are
            _check_arrived(step)
            ledger += step.records
            heard = list(step.for_monitor())
            if task.setup.labels is None and task.clean is None:
                own = [each._replace(topic=CLEAN_PREFIX + each.topic) for each in heard if each.topic in scored]
                outputs += own
                references += own
            while references and references[0].time <= step.cue.clock:
                heard.append(references.popleft()._replace(time=step.cue.clock))
            scorer.hear(heard)
    for spec in task.scenario.faults:
        if not chain.engine.tally.has_applied(spec.id):
            raise _UnappliedError(f"it never applied: {chain.engine.tally.describe(spec.id)}")
    report = scorer.report(chain.perception.blocked_reasons())
    in_force = (record for record in ledger if any(each.was_in_force for each in record.faults))
    cell = Cell(
        status="done",
        producers=tuple(chain.perception.producers),
        touched=tuple(sorted({absolute_topic(record.topic) for record in in_force})),
        seconds={**chain.perception.seconds, "all": time.perf_counter() - started},
        baseline=health.baseline() if (health := chain.perception.health) and task.clean is None else None,
        outputs=tuple(outputs),
    )
    return Outcome(cell, settings[0], report, (*ledger, *scorer.frames))


def _check_code(task: Task) -> None:
    """Once for each process, as it keeps the code that it has loaded."""
    if task.code not in _CHECKED and task.setup.fingerprint() != task.code:
        raise InputError("the worker has other code, libraries or weights than the sweep was started with")
    _CHECKED.add(task.code)


def _monitor_settings(bag: Bag, setup: Setup, producers: list[Producer]) -> list[MonitorSettings]:
    rules, topics = Rules(setup.classes, max_range=setup.max_range), tuple(each.topic for each in producers)
    if setup.labels is None:
        return [
            MonitorSettings(None, (topic,), CLEAN_PREFIX + topic, class_map=setup.class_map, rules=rules)
            for topic in topics
        ]
    infos = (camera_info_topic(each.sensors[0]) for each in producers if each.msgtype == types.DETECTIONS_2D)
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
    bag: Bag, scenario: Scenario, rig: Rig, perception: Perception, settings: list[MonitorSettings]
) -> list[Topic]:
    made = {each.topic for each in perception.producers if each.topic not in each.sensors} | {HEALTH_TOPIC}
    inputs = [
        each.stream
        for each in bag.topics
        if any(absolute_topic(each.name) in one.inputs for one in perception.producers)
    ]
    if scenario.faults and not any(scenario.targets(each, rig) for each in inputs):
        check_targets(bag, scenario, rig, keep_going=True)  # a misspelt name is an error all the same
        raise _UnappliedError("it suits no topic that a detector reads")
    check_targets(bag, scenario, rig)
    names = {name for each in settings for name in each.sources()} - made
    names |= {
        name for spec in scenario.faults for stream in inputs for name in spec.required_topics(stream, rig)
    }
    return [each for each in bag.topics if perception.wants(each.stream) or absolute_topic(each.name) in names]


def _check_arrived(step: Step) -> None:
    for record in step.records:
        if record.is_trouble:
            raise InputError(f"{record.reason}, at log time {record.received / SECOND:.3f}")
