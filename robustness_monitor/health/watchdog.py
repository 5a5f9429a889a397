"""The health of every watched sensor, driven message by message."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from os.path import commonpath

import numpy as np

from corruption_injector.durations import MILLISECOND, SECOND
from corruption_injector.messages import types
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.topic_names import CLEAN_PREFIX, FAULTED_PREFIX, without_copy_prefix
from corruption_injector.rig.rig import Rig
from corruption_injector.runtime.component import Component

from ..topics import HEALTH_TOPIC
from .alignment import Outline
from .baseline import Baseline
from .cross_checks.referee import Referee
from .health_report import HealthReport
from .limits import CheckLimit, TopicLimits
from .sensor import WatchedSensor

REPORT_PERIOD = SECOND // 10
# A smaller step back is two readings out of order.
CLOCK_JUMP = 50 * MILLISECOND
KEPT_OUTLINES = 3
# A bag's log times can lie years apart, and after this long every sensor has been reported silent.
LONGEST_REPORTED_GAP = 60 * SECOND
REPORTS = Stream.of(HEALTH_TOPIC, types.STRING)


@dataclass(frozen=True)
class HealthSettings:
    """Where each sensor's baseline comes from, and how far it may depart from that."""

    warm_up: int = 2 * SECOND  # from each topic's first message
    baseline: Baseline | None = None  # its topics need no warm-up
    limits: tuple[CheckLimit, ...] = ()


class Health(Component):
    """The component that judges sensors by their own data, and reports ten times a second."""

    def __init__(
        self, topics: Iterable[str] = (), settings: HealthSettings | None = None, rig: Rig | None = None
    ) -> None:
        """With no topics, it watches those of the baseline, and every sensor that it is fed."""
        self._settings = settings or HealthSettings()
        self._saved = self._settings.baseline.sensors if self._settings.baseline else {}
        self.rig = rig or Rig()
        self._sensors: dict[str, WatchedSensor] = {}
        self._referee = Referee()
        self._outlines: dict[str, deque[Outline]] = {}
        self._nearest_lidars: dict[str, str] = {}  # by camera. Empty until there is one
        self._clock: int | None = None
        self._due: int | None = None
        self._now = 0
        named = list(topics)
        self._is_open = not named
        # A rig takes a copy of a topic for its original, so each set of copies needs its own.
        self._rigs = {"": self.rig, CLEAN_PREFIX: Rig(self.rig.stated), FAULTED_PREFIX: Rig(self.rig.stated)}
        if set(map(_prefix_of, named)) == {FAULTED_PREFIX}:
            self._rigs[FAULTED_PREFIX] = self.rig
        self._watched_prefixes: set[str] = set()
        for topic in named or self._saved:
            self.add_sensor(topic)

    @property
    def outputs(self) -> list[Stream]:
        return [REPORTS]

    @property
    def topics(self) -> list[str]:
        return sorted(self._sensors)

    def add_sensor(self, topic: str) -> None:
        if topic not in self._sensors:
            usual, rig = self._saved.get(topic), self._rigs[_prefix_of(topic)]
            self._watched_prefixes.add(_prefix_of(topic))
            limits = TopicLimits(topic, self._settings.limits)
            self._sensors[topic] = WatchedSensor(topic, rig, usual, self._settings.warm_up, limits, self._now)

    def wants(self, stream: Stream) -> bool:
        return stream.topic in self._sensors or _is_calibration(stream) or self._is_new_sensor(stream)

    @np.errstate(all="ignore")  # junk may hold any number
    def feed(self, message: Message) -> list[Message]:
        """Take a message. If its time is before the clock, it waited in our own queue, and was not late."""
        clock = message.time if self._clock is None else max(message.time, self._clock)
        self._set_clock(clock)
        self._feed_rigs(message)
        if self._is_new_sensor(message.stream):
            self.add_sensor(message.topic)
        sensor = self._sensors.get(message.topic)
        content = sensor and sensor.feed(message, self._now - (clock - message.time))
        if sensor and sensor.reading:
            self._referee.take(sensor, message, sensor.reading, self._now)
        elif sensor and content and content.outline:
            self._take_outline(sensor, content.outline)
        elif sensor and content and content.view:
            sensor.alignment.offer(content.view if sensor.is_fit_to_compare else None)
            if sensor.topic not in self._nearest_lidars:
                self._choose_lidar(sensor.topic, self._outlines)
            self._align(sensor)
        return []

    def advance(self, now: int) -> list[Message]:
        """Return the reports that fell due before `now`. One due at `now` waits for that instant's messages."""
        if self._due is None or (self._clock is not None and now < self._clock - CLOCK_JUMP):
            self._due = now
        reports, end = [], min(now, self._due + LONGEST_REPORTED_GAP)
        while self._due < end:
            time = max(self._due, self._clock or self._due)  # a live driver may have fed past it
            reports.append(Message(REPORTS, time, self.report(time).encode()))
            self._due += ((time - self._due) // REPORT_PERIOD + 1) * REPORT_PERIOD
        self._due += max(-((self._due - now) // REPORT_PERIOD), 0) * REPORT_PERIOD
        self._set_clock(now)
        return reports

    def finish(self) -> list[Message]:
        return [] if self._clock is None else [Message(REPORTS, self._clock, self.report(self._clock).encode())]

    def report(self, clock: int) -> HealthReport:
        """Return how each sensor stands at this time."""
        self._set_clock(clock)
        return HealthReport(time=clock, sensors=[self._sensors[name].health(self._now) for name in self.topics])

    def baseline(self) -> Baseline:
        """Return the baseline of the sensors that have one by now."""
        return Baseline(sensors={name: each.usual for name, each in self._sensors.items() if each.usual})

    def _is_new_sensor(self, stream: Stream) -> bool:
        return self._is_open and stream.topic not in self._sensors and self.rig.kind(stream).is_watched

    def _feed_rigs(self, message: Message) -> None:
        stream, prefix = message.stream, _prefix_of(message.topic)
        self._rigs[prefix].feed(message)
        if prefix == FAULTED_PREFIX and stream.is_tf:  # tf alone may have been relayed
            self.rig.feed(message)
        if not prefix and _is_calibration(stream):
            # A topic that no fault was aimed at has no copy. Static tf may come before any sensor does.
            for other in self._rigs if stream.is_static_tf else self._watched_prefixes:
                if not self._rigs[other].has_heard(other + message.topic):
                    self._rigs[other].feed(message)

    def _set_clock(self, clock: int) -> None:
        step = 0 if self._clock is None else clock - self._clock
        if step < -CLOCK_JUMP:
            for rig in self._rigs.values():
                rig.restart()
            for outlines in self._outlines.values():
                outlines.clear()
            for sensor in self._sensors.values():
                sensor.timing.restart()
            self._referee.restart()
        elif step < 0:
            return
        self._clock, self._now = clock, self._now + max(step, 0)

    def _take_outline(self, lidar: WatchedSensor, outline: Outline) -> None:
        if lidar.topic not in self._outlines:
            self._outlines[lidar.topic] = deque(maxlen=KEPT_OUTLINES)
            for camera, nearest in self._nearest_lidars.items():
                self._choose_lidar(camera, filter(None, (nearest, lidar.topic)))
        if lidar.is_fit_to_compare:
            self._outlines[lidar.topic].append(outline)
        for sensor in map(self._sensors.__getitem__, self._nearest_lidars):
            if self._lidar_of(sensor) == lidar.topic:
                self._align(sensor)

    def _choose_lidar(self, camera: str, lidars: Iterable[str]) -> None:
        self._nearest_lidars[camera] = max(sorted(lidars), key=partial(_kinship, camera), default="")

    def _lidar_of(self, camera: WatchedSensor) -> str:
        """The one that it learnt with. Until then, the one whose name is most like its own."""
        if usual := camera.alignment.usual:
            return usual.lidar
        return "" if camera.usual else self._nearest_lidars[camera.topic]

    def _align(self, camera: WatchedSensor) -> None:
        if any(map(camera.alignment.pair, reversed(self._outlines.get(self._lidar_of(camera), ())))):
            camera.judge_alignment(self._now)


def _prefix_of(topic: str) -> str:
    return topic.removesuffix(without_copy_prefix(topic))


def _is_calibration(stream: Stream) -> bool:
    return stream.is_tf or stream.msgtype == types.CAMERA_INFO


def _kinship(camera: str, lidar: str) -> tuple[int, int]:
    return len(commonpath([f"/{camera}", f"/{lidar}"])), -len(lidar)
