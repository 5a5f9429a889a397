"""One scenario on one stack, with detectors that take no time."""

import time
from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from corruption_injector.engine.engine import Engine
from corruption_injector.engine.ledger import LEDGER_STREAM, Record
from corruption_injector.engine.watermark import WATERMARK_PERIOD, watermark_topic
from corruption_injector.errors import InputError
from corruption_injector.messages import types
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.topic_names import FAULTED_PREFIX
from corruption_injector.rig.rig import Rig
from corruption_injector.runtime.component import Component
from corruption_injector.runtime.injector import Injector
from corruption_injector.scenario.model import Scenario

from ..monitor.mounts import moves_mount
from ..monitor.provenance import INPUTS_SUFFIX, Provenance
from .assembly import Assembly
from .outlet import OutsideStack

_TRUTH = (types.TF_MESSAGE, types.CAMERA_INFO)
_WATERMARKS = Stream.of(watermark_topic(LEDGER_STREAM.topic), types.STRING)


class Trial(Component):
    """The injector, a stack behind it, and a monitor. It takes clean messages, and gives what they all publish.

    The stack hears only what leaves the injector. The monitor hears the clean tf and CameraInfo, and the
    faulted labels, as an inserted obstacle is a label too.
    """

    def __init__(
        self,
        scenario: Scenario,
        rig: Rig,
        stack: Assembly | OutsideStack,
        monitor: Component,
        viewer: Component | None = None,
    ) -> None:
        """`rig` is the clean one. A `viewer` hears both sides of the injector, under their live names."""
        self.engine, self.stack = Engine(scenario, rig), stack
        self.moved_sensors: set[str] = set()  # those whose own mount a tf fault has hit
        self._injector, self._monitor, self._viewer = Injector(self.engine), monitor, viewer
        self._inputs = {each.topic: each.inputs for each in stack.producers}
        self._tf_topics = {each.topic for each in rig.streams if each.is_tf}
        self._first_watermark: bytes | None = self.engine.watermark().encode()
        self._marked, self._injecting = 0, 0.0

    @property
    def outputs(self) -> list[Stream]:
        return [LEDGER_STREAM, *self.stack.outputs]

    @property
    def seconds(self) -> dict[str, float]:
        """The time spent in the faults and in each part of the stack."""
        return {"faults": self._injecting, **self.stack.seconds}

    def advance(self, now: int) -> list[Message]:
        perceived = self._show(self.stack.advance(now))
        self._monitor.advance(now)
        if self._viewer:
            self._viewer.advance(now)
        if self._first_watermark:
            self._score([Message(_WATERMARKS, now, self._first_watermark)])
            self._score(self._provenance(topic, now) for topic in self._inputs)
            self._first_watermark = None
        started = time.perf_counter()
        released = self._injector.advance(now)
        self._injecting += time.perf_counter() - started
        perceived += self._pass_on(released, now)
        if self.engine.timeline.elapsed >= self._marked + WATERMARK_PERIOD:
            self._marked = self.engine.timeline.elapsed
            self._score([Message(_WATERMARKS, now, self.engine.watermark().encode())])
        return perceived

    def feed(self, message: Message) -> list[Message]:
        if message.msgtype in _TRUTH:
            self._score([message.at(self.engine.now)])
        if self._viewer:
            self._viewer.feed(message)
        started = time.perf_counter()
        faulted = self._injector.feed(message)
        self._injecting += time.perf_counter() - started
        return self._pass_on(faulted, self.engine.now)

    def finish(self) -> list[Message]:
        """What the injector still delays never arrives, as when a live run ends."""
        perceived = self._show(self.stack.finish())
        self._monitor.finish()
        return perceived

    def _pass_on(self, messages: Iterable[Message], now: int) -> list[Message]:
        published = []
        for message in (each.at(now) for each in messages):
            if message.msgtype not in _TRUTH:
                self._score([message])
            if message.stream is LEDGER_STREAM:
                self._trace_mounts(Record.decode(message.data), now)
                published.append(message)
                continue
            if self._viewer:
                self._viewer.feed(message._replace(stream=_faulted_copy(message.stream)))
            try:
                perceived = self.stack.feed(message)
            except InputError as error:
                raise message.blamed_for(error) from error
            published += self._show(perceived)
        return published

    def _trace_mounts(self, record: Record, now: int) -> None:
        """tf counts as an input of a LiDAR's detector only once a fault has hit that LiDAR's own mount."""
        for each in self.stack.producers if record.topic in self._tf_topics else ():
            detector = self.stack.detectors.get(each.name)
            if not (detector and detector.reads_only_its_mount) or record.topic in self._inputs[each.topic]:
                continue
            if moves_mount(record, each.sensors[0], self.engine.rig):
                self.moved_sensors.add(each.sensors[0])
                self._inputs[each.topic] += (record.topic,)
                self._score([self._provenance(each.topic, now)])

    def _provenance(self, topic: str, now: int) -> Message:
        stream = Stream.of(topic + INPUTS_SUFFIX, types.STRING)
        return Message(stream, now, Provenance(inputs=self._inputs[topic]).encode())

    def _show(self, perceived: list[Message]) -> list[Message]:
        self._score(perceived)
        if self._viewer:
            for message in perceived:
                self._viewer.feed(message)
        return perceived

    def _score(self, messages: Iterable[Message]) -> None:
        for message in messages:
            if self._monitor.wants(message.stream):
                self._monitor.advance(message.time)
                self._monitor.feed(message)


@cache
def _faulted_copy(stream: Stream) -> Stream:
    return replace(stream, topic=FAULTED_PREFIX + stream.topic)
