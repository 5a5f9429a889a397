"""Detectors, health and fusion in one process, wired as their nodes would be."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from pydantic import BaseModel

from corruption_injector.errors import InputError
from corruption_injector.messages import types
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.topic_names import absolute_topic, camera_info_topic
from corruption_injector.rig.rig import Rig

from ..detectors.base import Detector
from ..detectors.catalogue import make_detector
from ..detectors.sensors import DetectorInput, choose_sensors
from ..fusion.loop import FusionLoop
from ..fusion.settings import SOURCE_TYPES, FusionSettings
from ..health import watchdog
from ..topics import FUSED_TOPIC

FUSION = "fusion"
_BUILT_IN = {"lidar": (DetectorInput.CLOUD,), "stereo": (DetectorInput.CAMERA, DetectorInput.RIGHT_CAMERA)}


class Published(NamedTuple):
    topic: str
    msgtype: str
    data: bytes
    time: int


class DetectorChoice(BaseModel):
    name: str  # as `detect --detector` takes it
    topics: tuple[str, ...] = ()  # empty: the obvious ones


class Producer(BaseModel):
    """Of objects: a detector, a radar that lists its own, or fusion."""

    name: str
    topic: str
    msgtype: str
    sensors: tuple[str, ...]
    inputs: tuple[str, ...]  # the topics whose faults count against it


def built_in_detectors(streams: Sequence[Stream]) -> list[DetectorChoice]:
    """Those that have obvious topics."""
    choices = []
    for name, sensors in _BUILT_IN.items():
        with suppress(InputError):
            chosen = choose_sensors(sensors, streams, (), Rig())
            choices.append(
                DetectorChoice(name=name, topics=tuple(absolute_topic(each.topic) for each in chosen))
            )
    return choices


def radar_lists(streams: Sequence[Stream]) -> list[Producer]:
    rig = Rig()
    rig.announce(streams)
    topics = {
        each.topic: each.msgtype
        for each in streams
        if each.msgtype in SOURCE_TYPES and rig.kind(each).is_sensor
    }
    return [
        Producer(
            name=topic.strip("/").removesuffix("/objects"),
            topic=topic,
            msgtype=msgtype,
            sensors=(topic,),
            inputs=(topic,),
        )
        for topic, msgtype in sorted(topics.items())
    ]


def output_topic(name: str) -> str:
    return f"/{re.sub(r'[^A-Za-z0-9]+', '_', name).strip('_')}/detections"


class Perception:
    def __init__(
        self,
        streams: Sequence[Stream],
        choices: Sequence[DetectorChoice],
        health: watchdog.HealthSettings,
        *,
        fuses: bool,
        class_map: Mapping[str, str] | None = None,
        watches: bool = True,
    ) -> None:
        """Without `watches`, health runs only if there is fusion to hear it."""
        self.seconds: defaultdict[str, float] = defaultdict(float)  # spent in each part
        self.producers: list[Producer] = []
        self._detectors: list[tuple[Detector, Producer]] = []
        for choice in choices:
            self._add(choice, make_detector(choice.name, output=output_topic(choice.name)), streams)
        self.producers += radar_lists(streams) if fuses else []
        sensors = tuple(dict.fromkeys(topic for each in self.producers for topic in each.sensors))
        self._fusion = self._fusion_of(streams, sensors, class_map or {}) if fuses else None
        self.health = watchdog.Health(sensors, health) if watches or self._fusion else None
        for rig in (part.rig for part in (self.health, self._fusion) if part):
            rig.announce(streams)

    def wants(self, stream: Stream) -> bool:
        topic = stream.topic
        return (
            stream.is_tf
            or stream.msgtype == types.CAMERA_INFO
            or any(topic in each.inputs for each in self.producers)
        )

    def hear(self, stream: Stream, data: bytes, clock: int) -> Iterator[Published]:
        """Call `advance` first."""
        message = Message(stream, clock, data)
        if self.health:
            with self._timing("health"):
                self.health.feed(message)
        yield from self._fuse(message)
        for detector, _ in self._detectors:
            with self._timing("detectors"):
                answers = detector.feed(message)
            yield from self._passed_on(answers, clock)

    def advance(self, clock: int) -> Iterator[Published]:
        if self._fusion:
            with self._timing("fusion"):
                outputs = self._fusion.advance(clock)
            yield from _published(outputs, clock)
        if self.health:
            with self._timing("health"):
                reports = self.health.advance(clock, including_now=True)
            yield from self._passed_on(reports, clock)
        for detector, _ in self._detectors:
            yield from self._passed_on(detector.advance(clock), clock)

    def blocked_reasons(self) -> list[str]:
        """What kept the latest messages from being used."""
        stuck = [
            f"{each.name}: {why}" for detector, each in self._detectors if (why := detector.blocked_reason)
        ]
        return [*stuck, *(self._fusion.problems.values() if self._fusion else ())]

    def _passed_on(self, messages: Sequence[Message], clock: int) -> Iterator[Published]:
        for message in messages:
            yield from _published([message], clock)
            yield from self._fuse(message.at(clock))

    def _add(self, choice: DetectorChoice, detector: Detector, streams: Sequence[Stream]) -> None:
        inputs = detector.connect(streams, choice.topics)
        # A LiDAR alone reads tf only for its mount. Faults in the cameras' mounts must not count in its mean.
        has_camera = DetectorInput.CAMERA in detector.sensors
        names = tuple(stream.topic for stream in inputs if has_camera or not stream.is_tf)
        producer = Producer(
            name=choice.name,
            topic=output_topic(choice.name),
            msgtype=detector.output_type,
            sensors=names[: len(detector.sensors)],
            inputs=names,
        )
        self.producers.append(producer)
        self._detectors.append((detector, producer))

    def _fusion_of(
        self, streams: Sequence[Stream], sensors: tuple[str, ...], class_map: Mapping[str, str]
    ) -> FusionLoop | None:
        sources = list(self.producers)
        if len(sources) < 2:
            return None
        tf = (stream.topic for stream in streams if stream.is_tf)
        infos = (camera_info_topic(each.sensors[0]) for each in sources if each.msgtype == types.DETECTIONS_2D)
        inputs = dict.fromkeys([*(topic for each in sources for topic in each.inputs), *tf, *infos])
        self.producers.append(
            Producer(
                name=FUSION,
                topic=FUSED_TOPIC,
                msgtype=types.DETECTIONS_3D,
                sensors=sensors,
                inputs=tuple(inputs),
            )
        )
        topics, needs = (
            {each.name: each.topic for each in sources},
            {each.name: each.sensors for each in sources},
        )
        return FusionLoop(FusionSettings(topics, needs, class_map=class_map))

    def _fuse(self, message: Message) -> list[Published]:
        if self._fusion is None:
            return []
        with self._timing("fusion"):
            return _published(self._fusion.feed(message), message.time)

    @contextmanager
    def _timing(self, part: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[part] += time.perf_counter() - started


def _published(messages: Sequence[Message], clock: int) -> list[Published]:
    return [Published(each.topic, each.msgtype, each.data, clock) for each in messages]
