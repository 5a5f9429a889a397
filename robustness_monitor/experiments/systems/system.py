"""What every system has in common: it runs a scenario over a recording, and gives what there is to measure."""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from corruption_injector.bags.reader import Bag
from corruption_injector.bags.targets import check_targets
from corruption_injector.bags.topic import Topic
from corruption_injector.engine.engine import Engine
from corruption_injector.messages import types
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.topic_names import META_SUFFIX
from corruption_injector.rig.rig import Rig
from corruption_injector.runtime.component import Component
from corruption_injector.runtime.loop import Source, Tick
from corruption_injector.scenario.model import Scenario

from ...stack.description import Producer
from ..outcome import Cell


class UnappliedError(Exception):
    """The signal that a fault has nothing to change."""


@dataclass
class SystemRun:
    """One run of a system. Once `messages` is used up, `cell` has what the system adds to the stored result."""

    cell: Cell
    # In order of time: the ledger and its watermarks, the clean tf and CameraInfo, the labels and detections.
    messages: Iterator[Message]
    arrivals: dict[str, list[tuple[int, int | None]]]  # by topic, each clean input's time and stamp
    answers: dict[str, list[Message]]  # the outputs, by topic
    ages: Mapping[str, list[tuple[int, int]]]  # by topic, each clean input's stamp and age, in order of stamp
    obstacles: list[str] = field(default_factory=list)  # what kept inputs from being used
    folder: Path | None = None  # what a batch program left
    log: str = ""

    @property
    def producers(self) -> Sequence[Producer]:
        return self.cell.producers

    @property
    def taken(self) -> dict[str, dict[int | None, int]]:
        """For each output that keeps a sensor's stamps, when that sensor's clean messages came, by stamp."""
        return {
            topic: {stamp: time for sensor in sensors for time, stamp in reversed(self.arrivals[sensor])}
            for topic, sensors in self.cell.paced_by.items()
            if sensors
        }


class System(Protocol):
    """Something under test."""

    def run(self, bag: Bag, rig: Rig, scenario: Scenario) -> AbstractContextManager[SystemRun]:
        """`rig` is the clean one. Raises UnappliedError if the scenario changes nothing that is read."""


class Tap(Component):
    """Stands where a trial's monitor does, and keeps what that would have heard."""

    def __init__(self, wants: Callable[[Stream], bool]) -> None:
        self.heard: list[Message] = []
        self._wants = wants

    def wants(self, stream: Stream) -> bool:
        return self._wants(stream)

    def feed(self, message: Message) -> list[Message]:
        self.heard.append(message)
        return []


class ArrivalLog(defaultdict[str, list[tuple[int, int | None]]]):
    """A record of when a source's messages come."""

    def __init__(self) -> None:
        super().__init__(list)
        self.ages: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)

    def add(self, message: Message, time: int) -> None:
        self[message.topic].append((time, stamp := message.stamp))
        if stamp:
            insort(self.ages[message.topic], (stamp, time - stamp))

    def watching(self, source: Source) -> Iterator[Tick]:
        for tick in source:
            if tick.message:
                self.add(tick.message, tick.clock)
            yield tick


def topics_to_read(
    bag: Bag, scenario: Scenario, rig: Rig, inputs: Sequence[Stream], labels: str | None
) -> list[Topic]:
    """Return a system's inputs, with all that the faults and the monitor need beside them."""
    if scenario.faults and not any(scenario.targets(each, rig) for each in inputs):
        check_targets(bag, scenario, rig, keep_going=True)  # a misspelt name is an error all the same
        raise UnappliedError("it suits no topic that is read")
    check_targets(bag, scenario, rig)
    names = {each.topic for each in inputs} | ({labels} if labels else set())
    names |= {name + META_SUFFIX for name in names}
    names |= {name for spec in scenario.faults for each in inputs for name in spec.required_topics(each, rig)}
    return [
        each
        for each in bag.topics
        if each.name in names or each.msgtype in (types.TF_MESSAGE, types.CAMERA_INFO)
    ]


def check_applied(scenario: Scenario, engine: Engine) -> None:
    """Of several faults, one is enough: the run then shows what those that applied do."""
    if scenario.faults and not any(engine.tally.has_applied(spec.id) for spec in scenario.faults):
        raise UnappliedError(f"it never applied: {engine.tally.describe(scenario.faults[0].id)}")


def sensors_among(topics: Collection[str], rig: Rig) -> list[str]:
    return [each.topic for each in rig.streams if each.topic in topics and rig.kind(each).is_sensor]
