"""Fusion, message by message, on a clock that is handed in. The node and bags both drive this."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from corruption_injector.durations import SECOND
from corruption_injector.geometry.boxes import Boxes
from corruption_injector.geometry.transform import Floats
from corruption_injector.messages import types
from corruption_injector.messages.camera_info import CameraInfo
from corruption_injector.messages.cdr import DecodeError, Header
from corruption_injector.messages.markers import Layer, encode_markers
from corruption_injector.messages.objects import ImageObjects, Objects
from corruption_injector.messages.topic_names import STATIC_TF, TF_TOPICS
from corruption_injector.messages.transforms import Transforms
from corruption_injector.timeline import Timeline

from ..health.health_report import HealthReport
from ..inbox import Arrival
from .fuser import Fuser, Fusion
from .pacing import Pacer
from .placing import XYZ_YAW, Placer, SourceMessage, UnplacedError
from .readings import Reading, are_logits, usable
from .settings import FusionSettings, check_source_type
from .weights import FusionReport, report_of

HEALTH_LASTS = SECOND
SILENCE_PERIOD = SECOND
# After a score outside 0 to 1, so many messages with objects are read as logits.
LOGITS_LAST = 50
SYNONYMS = {"person": "pedestrian", "unknown": ""}
COLOUR = (0.2, 0.8, 1.0)
TILT_SIGMA = 0.05  # radians: fused boxes are upright, as objects nearly are


class FusionOutput(NamedTuple):
    objects: Objects | None  # None while no source can be used. An empty list would claim a clear road
    report: FusionReport

    def markers(self) -> bytes:
        assert self.objects is not None
        objects = self.objects
        texts = [f"{name} {score:.2f}" for name, score in zip(objects.classes, objects.scores, strict=True)]
        return encode_markers(objects.header, [Layer("fused", objects.boxes, COLOUR, texts, objects.scores)])


class FusionLoop:
    """Call `feed` with each message that `settings.wants`, and `advance` as time passes."""

    def __init__(self, settings: FusionSettings) -> None:
        self.settings, self._names = settings, list(settings.sources)
        self.problems: dict[str, str] = {}  # the latest of each kind, for the driver to show and clear
        self._fuser, self._rig = Fuser(self._names, settings.rule), Placer(settings.frame)
        self._pacer: Pacer[SourceMessage] = Pacer(len(self._names), settings.deadline)
        self._timeline, self._reported = Timeline(), 0
        self._health: dict[str, tuple[int, float]] = {}  # by topic: when it was reported, and its reliability
        self._logits_left: Counter[int] = Counter()
        self._class_map = {**SYNONYMS, **settings.class_map}

    @property
    def due(self) -> int | None:
        """When `advance` will next have something to return, if no message comes before."""
        return self._pacer.due

    def feed(self, topic: str, msgtype: str, data: bytes, clock: int | None) -> list[FusionOutput]:
        """`clock` is None until it has started. An unreadable message is noted in `problems`, and skipped."""
        self._tick(clock)
        try:
            if topic in self.settings.sources.values():
                self._hear_source(topic, msgtype, data, clock)
                return self.advance(clock)
            self._hear_other(topic, msgtype, data)
        except DecodeError as error:
            self.problems[topic] = f"A message on {topic} was skipped: {error}."
        return []

    def advance(self, clock: int | None) -> list[FusionOutput]:
        self._tick(clock)
        if clock is None:
            return []
        outputs = []
        while (stamp := self._pacer.take(clock)) is not None:
            outputs.append(self._fuse(stamp, clock))
        if self._timeline.elapsed - self._reported >= SILENCE_PERIOD and self.due is None:
            outputs.append(self._fuse(None, clock))
        return outputs

    def finish(self) -> list[FusionOutput]:
        """Fuse what still waits, as at the end of a bag."""
        outputs = []
        while self.due is not None:
            outputs += self.advance(self.due)
        return outputs

    def _tick(self, clock: int | None) -> None:
        if self._timeline.advance(clock):
            self._pacer.restart()
            self._rig.tree.forget_motion()

    def _hear_source(self, topic: str, msgtype: str, data: bytes, clock: int | None) -> None:
        check_source_type(topic, msgtype)
        objects = Objects.decode(data) if msgtype == types.DETECTIONS_3D else ImageObjects.decode(data)
        source = list(self.settings.sources.values()).index(topic)
        left = self._logits_left[source] - bool(objects.classes)
        self._logits_left[source] = LOGITS_LAST if are_logits(objects.scores) else max(left, 0)
        boxes = objects.boxes
        numbers = np.hstack([boxes.centers, boxes.sizes]) if isinstance(boxes, Boxes) else boxes
        rows, scores = usable(objects.scores, numbers, is_logit=self._logits_left[source] > 0)
        names = (objects.classes[row].strip().lower() for row in rows.tolist())
        said = SourceMessage(objects, rows, [self._class_map.get(name, name) for name in names], scores)
        if clock is not None:
            self._pacer.add(source, Arrival(clock, objects.header.stamp or clock, said))

    def _hear_other(self, topic: str, msgtype: str, data: bytes) -> None:
        if topic in TF_TOPICS:
            Transforms.decode(data).add_to(self._rig.tree, is_static=topic == STATIC_TF)
        elif topic == self.settings.health:
            sensors = HealthReport.decode(data).sensors
            self._health = {each.topic: (self._timeline.elapsed, each.reliability) for each in sensors}
            for missing in {each for topics in self.settings.sensors.values() for each in topics} - set(
                self._health
            ):
                self.problems[missing] = f"{topic} says nothing of {missing}. Check --depends."
        elif msgtype == types.CAMERA_INFO:
            self._rig.add_camera(topic, CameraInfo.decode(data))

    def _fuse(self, stamp: int | None, clock: int) -> FusionOutput:
        readings, absences = self._readings(stamp, clock)
        fusion = self._fuser.fuse(self._timeline.elapsed, readings, self._reliabilities())
        self._reported = self._timeline.elapsed
        if stamp is None or not any(standing.trust for standing in fusion.standings):
            return FusionOutput(None, report_of(fusion, None, self.settings.rule, self._names, absences))
        objects = _as_objects(fusion, Header(stamp, self._rig.frame or ""))
        return FusionOutput(objects, report_of(fusion, stamp, self.settings.rule, self._names, absences))

    def _readings(self, stamp: int | None, clock: int) -> tuple[list[Reading | None], dict[str, str]]:
        """And why each source that has none is absent."""
        sources = range(len(self._names))
        arrivals = [None if stamp is None else self._pacer.message_for(each, stamp, clock) for each in sources]
        self._rig.choose_frame([arrival.value for arrival in arrivals if arrival])
        readings: list[Reading | None] = [None] * len(sources)
        absences = {}
        for source, name, arrival in zip(sources, self._names, arrivals, strict=True):
            if arrival is None or stamp is None:
                absences[name] = self._pacer.why_absent(source, stamp, clock)
                continue
            try:
                readings[source] = self._rig.reading(arrival.value, arrival.stamp, stamp)
            except UnplacedError as error:
                absences[name], self.problems[name] = "unplaced", f"'{name}' was left out: {error}."
        return readings, absences

    def _reliabilities(self) -> Floats:
        """A source is as reliable as the worst of its sensors and its own topic. Stale news is no news."""
        since = self._timeline.elapsed - HEALTH_LASTS
        fresh = {topic: value for topic, (time, value) in self._health.items() if time >= since and value < 1}
        worst = [
            min(fresh.get(each, 1.0) for each in (topic, *self.settings.sensors.get(name, ())))
            for name, topic in self.settings.sources.items()
        ]
        return np.maximum(worst, 0)


def _as_objects(fusion: Fusion, header: Header) -> Objects:
    count = len(fusion.scores)
    covariances = np.zeros((count, 6, 6))
    covariances[:, XYZ_YAW[:, None], XYZ_YAW] = fusion.covariances
    covariances[:, 3, 3] = covariances[:, 4, 4] = TILT_SIGMA**2
    return Objects(
        header, Boxes.upright(fusion.boxes), tuple(fusion.classes), fusion.scores, ("",) * count, covariances
    )
