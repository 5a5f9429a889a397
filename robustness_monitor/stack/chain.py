"""Player, injector and perception in one loop, with detectors that take no time."""

import time
from collections.abc import Iterable, Iterator
from copy import deepcopy
from functools import cache
from typing import NamedTuple

from corruption_injector.durations import SECOND
from corruption_injector.engine.engine import Engine
from corruption_injector.engine.ledger import LEDGER_STREAM, Record
from corruption_injector.engine.watermark import WATERMARK_PERIOD, watermark_topic
from corruption_injector.errors import InputError
from corruption_injector.messages import types
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.topic_names import LEDGER_TOPIC
from corruption_injector.rig.rig import Rig
from corruption_injector.runtime.injector import Injector
from corruption_injector.runtime.loop import Tick
from corruption_injector.scenario.model import Scenario

from ..monitor.monitor import Monitor
from ..monitor.provenance import INPUTS_SUFFIX, Provenance
from .perception import Perception, Published

_TRUTH = (types.TF_MESSAGE, types.CAMERA_INFO)


_stream = cache(Stream.of)


def show(monitor: Monitor, published: Iterable[Published]) -> None:
    """Feed a monitor what it wants of a chain's messages."""
    for topic, msgtype, data, clock in published:
        if monitor.wants(stream := _stream(topic, msgtype)):
            monitor.advance(clock)
            monitor.feed(Message(stream, clock, data))


class Step(NamedTuple):
    """All that came of one message, or of one tick of the clock."""

    cue: Tick
    records: list[Record]
    faulted: list[Published]  # what left the injector, under the names that it came in by
    perceived: list[Published]
    proofs: list[Published]  # watermarks, and at first what each detector reads

    def for_monitor(self) -> Iterator[Published]:
        """The truth of where things are is in the clean tf and CameraInfo. An inserted obstacle is a label."""
        message, clock = self.cue.message, self.cue.clock
        if message and message.msgtype in _TRUTH:
            yield Published(message.topic, message.msgtype, message.data, clock)
        yield from (each for each in self.faulted if each.msgtype not in _TRUTH)
        yield from (Published(LEDGER_TOPIC, types.STRING, record.encode(), clock) for record in self.records)
        yield from self.proofs
        yield from self.perceived


class Chain:
    def __init__(self, scenario: Scenario, rig: Rig, perception: Perception) -> None:
        self._clean_rig = deepcopy(rig)
        self.engine, self.perception = Engine(scenario, rig), perception
        self._injector, self._marked = Injector(self.engine), 0
        self._proofs = [
            (watermark_topic(LEDGER_TOPIC), self.engine.watermark().encode()),
            *(
                (each.topic + INPUTS_SUFFIX, Provenance(inputs=each.inputs).encode())
                for each in perception.producers
            ),
        ]

    def clean_rig(self) -> Rig:
        """Return a rig for one monitor, as it was before the first message."""
        return deepcopy(self._clean_rig)

    def run(self, cues: Iterable[Tick]) -> Iterator[Step]:
        for cue in cues:
            started, message = time.perf_counter(), cue.message
            outputs = self._injector.advance(cue.clock) + (self._injector.feed(message) if message else [])
            self.perception.seconds["faults"] += time.perf_counter() - started
            yield self._step(cue, outputs)

    def _step(self, cue: Tick, outputs: list[Message]) -> Step:
        faulted, perceived = [], list(self.perception.advance(cue.clock))
        for stream, _, data in (each for each in outputs if each.stream is not LEDGER_STREAM):
            faulted.append(Published(stream.topic, stream.msgtype, data, cue.clock))
            if self.perception.wants(stream):
                try:
                    perceived += self.perception.hear(stream, data, cue.clock)
                except InputError as error:
                    raise InputError(
                        f"{stream.topic}, at log time {cue.clock / SECOND:.3f}: {error}."
                    ) from error
        records = [Record.decode(each.data) for each in outputs if each.stream is LEDGER_STREAM]
        if cue.elapsed >= self._marked + WATERMARK_PERIOD:
            self._marked = cue.elapsed
            self._proofs.append((watermark_topic(LEDGER_TOPIC), self.engine.watermark().encode()))
        proofs, self._proofs = (
            [Published(topic, types.STRING, data, cue.clock) for topic, data in self._proofs],
            [],
        )
        return Step(cue, records, faulted, perceived, proofs)
