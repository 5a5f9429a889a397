"""Trials of the reference stack, kept so that fusion can run again without the faults and detectors."""

import pickle
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

from corruption_injector.bags.bag_rig import read_rig
from corruption_injector.bags.reader import open_bag
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.topic_names import FAULTED_PREFIX
from corruption_injector.runtime.loop import run
from corruption_injector.scenario.model import FaultSpec, Scenario
from robustness_monitor.experiments.metrics.detections import monitor_settings
from robustness_monitor.experiments.metrics.distances import BULK_TYPES
from robustness_monitor.experiments.metrics.scorer import Scorer
from robustness_monitor.experiments.outcome import Cell
from robustness_monitor.experiments.plan import Setup
from robustness_monitor.experiments.systems.in_process import InProcess
from robustness_monitor.experiments.systems.system import Tap
from robustness_monitor.scoring.matching import Rules
from robustness_monitor.stack.description import built_in_detectors
from robustness_monitor.stack.trial import Trial


class RecordedTrial(NamedTuple):
    cell: Cell
    scored: list[Message]  # what the monitor heard
    fed: list[Message]  # what left the injector, and what the stack published


class _Viewer(Tap):
    def __init__(self, outputs: list[Stream]) -> None:
        super().__init__(outputs.__contains__)

    def feed(self, message: Message) -> list[Message]:
        if self.wants(message.stream):
            self.heard.append(message)
        elif message.topic.startswith(FAULTED_PREFIX) and message.msgtype not in BULK_TYPES:
            plain = Stream.of(message.topic.removeprefix(FAULTED_PREFIX), message.msgtype)
            self.heard.append(message._replace(stream=plain))
        return []


class RecordedTrials:
    def __init__(self, path: Path, cache: Path) -> None:
        self._path, self._cache = path, cache
        cache.mkdir(parents=True, exist_ok=True)
        with open_bag(path) as bag:
            self.rig = read_rig(bag)
        self._setup = Setup(
            detectors=built_in_detectors(self.rig),
            fuses=True,
            watches=True,
            labels="/labels",
            classes=Rules.classes,
            class_map={},
            max_range=Rules.max_range,
        )

    def has(self, name: str) -> bool:
        return (self._cache / f"{name}.pickle").exists()

    def trial(self, name: str, fault: FaultSpec | None = None) -> RecordedTrial:
        file = self._cache / f"{name}.pickle"
        if not file.exists():
            partial = file.with_suffix(".part")
            partial.write_bytes(pickle.dumps(self._record(fault)))
            partial.rename(file)
        return pickle.loads(file.read_bytes())

    def average_precisions(
        self, trial: RecordedTrial, messages: list[Message], topics: list[str]
    ) -> list[float]:
        """By the monitor, as in a sweep."""
        with open_bag(self._path) as bag:
            producers = [each for each in trial.cell.producers if each.topic in topics]
            settings = monitor_settings(bag, self._setup, self.rig, producers)
        scorer = Scorer(settings, lambda: deepcopy(self.rig), is_clean=False)
        for message in messages:
            if scorer.wants(message.stream):
                scorer.feed(message)
        scorer.finish()
        found = {each.topic: each.run for each in scorer.monitors[0].report(()).detectors}
        return [(found[topic] and found[topic].ap) or 0.0 for topic in topics]

    def _record(self, fault: FaultSpec | None) -> RecordedTrial:
        scenario = Scenario(faults=[fault] if fault else [])
        clean = self.trial("clean").cell if fault else None
        with open_bag(self._path) as bag:
            rig = deepcopy(self.rig)
            source, stack = InProcess(self._setup, clean).assemble(bag, rig, scenario)
            tap, viewer = Tap(lambda stream: stream.msgtype not in BULK_TYPES), _Viewer(stack.outputs)
            for _ in run(source, Trial(scenario, rig, stack, tap, viewer)):
                pass
        baseline = stack.health.baseline() if stack.health and not fault else None
        cell = Cell(status="done", producers=tuple(stack.producers), baseline=baseline)
        return RecordedTrial(cell, tap.heard, viewer.heard)
