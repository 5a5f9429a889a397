"""The health of every watched sensor, driven message by message."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial
from os.path import commonpath

import numpy as np

from corruption_injector.durations import MILLISECOND, SECOND
from corruption_injector.messages import types
from corruption_injector.messages.message import Message, Stream

from .alignment import Outline
from .baseline import Baseline
from .health_report import HealthReport
from .rig import RIG_TYPES, Rig
from .sensor import WatchedSensor

REPORT_PERIOD = SECOND // 10
# A smaller step back is two readings out of order.
CLOCK_JUMP = 50 * MILLISECOND
KEPT_OUTLINES = 3
SENSOR_TYPES = (
    *types.LIDAR_TYPES,
    types.IMAGE,
    types.COMPRESSED_IMAGE,
    *(f"sensor_msgs/msg/{name}" for name in ("Imu", "NavSatFix", "Range")),
)

_stream = cache(Stream.of)


def is_sensor(topic: str, msgtype: str) -> bool:
    """Whether a topic is watched without being named. Of object lists, only a radar's is a sensor's."""
    is_list = msgtype in (types.DETECTIONS_2D, types.DETECTIONS_3D) or msgtype.startswith("radar_msgs/")
    return msgtype in SENSOR_TYPES or (is_list and "radar" in topic.lower())


@dataclass(frozen=True)
class HealthSettings:
    warm_up: int = 2 * SECOND  # from each topic's first message
    baseline: Baseline | None = None  # its topics need no warm-up


class Health:
    """Feed it tf and CameraInfo too. Clocks are nanoseconds, and may jump back as a bag loops."""

    def __init__(self, topics: Iterable[str] = (), settings: HealthSettings | None = None) -> None:
        """With no topics, it watches those of the baseline, and every sensor that it is fed."""
        self._settings = settings or HealthSettings()
        self._saved = self._settings.baseline.sensors if self._settings.baseline else {}
        self._rig = Rig()
        self._sensors: dict[str, WatchedSensor] = {}
        self._outlines: dict[str, deque[Outline]] = {}
        self._clock: int | None = None
        self._now = 0
        named = list(topics)
        self._is_open = not named
        for topic in named or self._saved:
            self.watch(topic)

    @property
    def topics(self) -> list[str]:
        return sorted(self._sensors)

    def watch(self, topic: str) -> None:
        if topic not in self._sensors:
            usual = self._saved.get(topic)
            self._sensors[topic] = WatchedSensor(topic, self._rig, usual, self._settings.warm_up, self._now)

    def feed(self, topic: str, msgtype: str, data: bytes, clock: int) -> None:
        self.hear(_stream(topic, msgtype), data, clock)

    @np.errstate(all="ignore")  # junk may hold any number
    def hear(self, stream: Stream, data: bytes, clock: int, waited: int = 0) -> None:
        """As `feed`, for types that are not standard too. Time `waited` in our own queue is not lateness."""
        self._advance(clock)
        if stream.msgtype in RIG_TYPES:
            self._rig.hear(stream, data)
        elif self._is_open and is_sensor(stream.topic, stream.msgtype):
            self.watch(stream.topic)
        sensor = self._sensors.get(stream.topic)
        content = sensor and sensor.hear(Message(stream, 0, data), clock - waited, self._now - waited)
        if sensor and content and content.outline:
            outlines = self._outlines.setdefault(sensor.topic, deque(maxlen=KEPT_OUTLINES))
            if sensor.is_fit_to_compare:
                outlines.append(content.outline)
            for camera in self._sensors.values():
                self._align(camera)
        elif sensor and content and content.view:
            sensor.alignment.offer(content.view if sensor.is_fit_to_compare else None)
            self._align(sensor)

    def report(self, clock: int) -> HealthReport:
        self._advance(clock)
        return HealthReport(time=clock, sensors=[self._sensors[name].health(self._now) for name in self.topics])

    def baseline(self) -> Baseline:
        """Of the sensors that have one by now."""
        return Baseline(sensors={name: each.usual for name, each in self._sensors.items() if each.usual})

    def _advance(self, clock: int) -> None:
        step = 0 if self._clock is None else clock - self._clock
        if step < -CLOCK_JUMP:
            self._rig.forget_motion()
            self._outlines.clear()
            for sensor in self._sensors.values():
                sensor.timing.restart()
        elif step < 0:
            return
        self._clock, self._now = clock, self._now + max(step, 0)

    def _align(self, camera: WatchedSensor) -> None:
        """With the LiDAR that it learnt with. Until then, with the one whose name is most like its own."""
        if usual := camera.alignment.usual:
            lidar = usual.lidar
        elif camera.usual is None and self._outlines:
            lidar = max(sorted(self._outlines), key=partial(_kinship, camera.topic))
        else:
            return
        if any(map(camera.alignment.pair, reversed(self._outlines.get(lidar, ())))):
            camera.judge_alignment(self._now)


def _kinship(camera: str, lidar: str) -> tuple[int, int]:
    return len(commonpath([f"/{camera}", f"/{lidar}"])), -len(lidar)
