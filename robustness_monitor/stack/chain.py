"""Player, injector and perception in one loop, with detectors that take no time."""

import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from corruption_injector.bags.playlist import Tick
from corruption_injector.durations import SECOND
from corruption_injector.engine.engine import Engine, Output
from corruption_injector.engine.ledger import Record
from corruption_injector.errors import InputError
from corruption_injector.messages import types
from corruption_injector.messages.topic_names import LEDGER_TOPIC, absolute_topic
from corruption_injector.scenario.model import Scenario

from .perception import Perception, Published

_TRUTH = (types.TF_MESSAGE, types.CAMERA_INFO)


class Step(NamedTuple):
    """All that came of one message, or of one tick of the clock."""

    cue: Tick
    records: list[Record]
    faulted: list[Published]  # what left the injector, under the names that it came in by
    perceived: list[Published]

    def for_monitor(self) -> Iterator[Published]:
        """The truth of where things are is in the clean tf and CameraInfo. An inserted obstacle is a label."""
        message, clock = self.cue.message, self.cue.clock
        if message and message.topic.msgtype in _TRUTH:
            yield Published(absolute_topic(message.topic.name), message.topic.msgtype, message.data, clock)
        yield from (each for each in self.faulted if each.msgtype not in _TRUTH)
        yield from (Published(LEDGER_TOPIC, types.STRING, record.encode(), clock) for record in self.records)
        yield from self.perceived


class Chain:
    def __init__(self, scenario: Scenario, perception: Perception) -> None:
        self._records: list[Record] = []
        self.engine, self.perception = Engine(scenario, self._records.append), perception

    def run(self, cues: Iterable[Tick]) -> Iterator[Step]:
        for cue in cues:
            started, message = time.perf_counter(), cue.message
            if message is None:
                outputs = self.engine.tick(cue.clock)
            else:
                outputs = self.engine.process(message.topic.stream, message.data, cue.clock)
            self.perception.seconds["faults"] += time.perf_counter() - started
            yield self._step(cue, outputs)

    def _step(self, cue: Tick, outputs: list[Output]) -> Step:
        faulted, perceived = [], list(self.perception.advance(cue.clock))
        for stream, data, _ in outputs:
            faulted.append(Published(absolute_topic(stream.topic), stream.msgtype, data, cue.clock))
            if self.perception.wants(stream):
                try:
                    perceived += self.perception.hear(stream, data, cue.clock)
                except InputError as error:
                    raise InputError(
                        f"{stream.topic}, at log time {cue.clock / SECOND:.3f}: {error}."
                    ) from error
        records, self._records[:] = self._records[:], []
        return Step(cue, records, faulted, perceived)
