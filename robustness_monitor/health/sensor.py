"""One topic: learnt during its warm-up, and judged against that from then on."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from corruption_injector.durations import MILLISECOND
from corruption_injector.errors import InputError
from corruption_injector.messages.content import UnsupportedContentError
from corruption_injector.messages.message import Message
from corruption_injector.rig.rig import Rig
from corruption_injector.rig.sensor import Sensor, UnknownFactError

from .alignment import Alignment
from .baseline import SensorBaseline
from .content import Content, opaque_content, read_content
from .coverage import blindness, coverage_findings, learn_grid
from .findings import Alarms, Finding, Vote
from .gauge import Gauge
from .health_report import SensorHealth
from .levels import learn_ranges, level_findings
from .motion import is_moving
from .timing import Timing

# Of a faster stream, only some messages are looked into.
LOOK_PERIOD = 70 * MILLISECOND
LEAST_LESSONS, MAX_LESSONS = 4, 2000
FROZEN_REPEATS = 2
NOISELESS = 1e-3  # metres, or the share of white


class WatchedSensor:
    """The baseline, the checks and the alarms of one topic."""

    def __init__(self, topic: str, rig: Rig, usual: SensorBaseline | None, warm_up: int, now: int) -> None:
        self.topic = topic
        self.usual: SensorBaseline | None = None
        self.timing = Timing(usual.timing if usual else None, now)
        self.alignment = Alignment(rig, usual.alignment if usual else None)
        self._rig, self._gauge, self._warm_up = rig, Gauge(rig), warm_up
        self._alarms, self._vote = Alarms(), Vote()
        self._first_heard: int | None = None
        self._looked_at = -math.inf
        self._lessons: list[Content] = []
        self._lesson_period = max(warm_up // MAX_LESSONS, 1)
        self._lesson_at = -math.inf
        self._fingerprint: int | None = None
        self._repeats, self._has_repeated = 0, False
        if usual:
            self._adopt(usual)

    def feed(self, message: Message, now: int) -> Content | None:
        """Returns the content, if it was looked into."""
        if self.usual is None and any(self.timing.silence(now)):  # that was no clean warm-up
            self._first_heard, self._lessons = None, []
            self.timing.forget_lessons()
        self.timing.feed(message.stamp, message.time, now)
        self._alarms.update("silence", (), now)
        if now - self._looked_at < LOOK_PERIOD:
            return None
        self._looked_at = now
        self._alarms.update("timing", self.timing.findings(), now)
        if self.usual is None and self._gauge.follow_rig(message) and self._lessons:
            self._first_heard, self._lessons = None, []
        sensor, stamp = self._gauge.sensor_of(message), message.stamp or 0
        try:
            content = self._read(message, sensor)
        except InputError as error:
            self._alarms.update("content", self._vote.cast([Finding("unreadable", math.inf, str(error))]), now)
            return None
        is_repeat = content.fingerprint is not None and content.fingerprint == self._fingerprint
        self._fingerprint, self._repeats = content.fingerprint, self._repeats + 1 if is_repeat else 0
        self._alarms.update("content", self._vote.cast(self._content_findings(content, sensor, stamp)), now)
        self._alarms.update("frozen", self._frozen(sensor.frame, stamp), now)
        if self.usual is None:
            self._learn(content, message.stream.msgtype, now)
        return content

    def judge_alignment(self, now: int) -> None:
        self._alarms.update("alignment", self.alignment.findings(), now)

    @property
    def is_fit_to_compare(self) -> bool:
        """A sick sensor must not make the healthy one beside it look misaligned."""
        return not self._repeats and all(each.check == "alignment" for each in self._alarms.raised)

    def health(self, now: int) -> SensorHealth:
        silence = list(self.timing.silence(now))
        self._alarms.update("silence", silence, now)
        alarms = silence or self._alarms.raised  # the rest is out of date
        is_judged = self.usual is not None and self.timing.heard_at is not None
        return SensorHealth(
            topic=self.topic,
            state="alarm" if alarms else "ok" if is_judged else "learning",
            reliability=round(self._alarms.reliability, 3),
            reasons=[each.reason for each in alarms],
            checks=[each.check for each in alarms],
        )

    def _read(self, message: Message, sensor: Sensor) -> Content:
        if self.usual and message.stream.msgtype != self.usual.type:
            raise InputError(f"it is a {message.stream.msgtype}, but its baseline is for a {self.usual.type}")
        if message.stream.has_header and message.frame_id is None:
            raise InputError(f"the message is cut short ({len(message.data)} bytes)")
        try:
            sensor.require("origin")
            return read_content(message, sensor)
        except UnsupportedContentError:
            if self.usual and self.usual.levels:
                raise
            return opaque_content(message)  # such as an encoding that has no codec

    def _content_findings(self, content: Content, sensor: Sensor, stamp: int) -> Iterator[Finding]:
        if self.usual:
            yield from level_findings(content.levels, self.usual.levels)
            yield from blindness(content.levels.get("points", 1), self.usual.levels)
            if content.grid is not None:
                heading = partial(self._gauge.heading, sensor, stamp)
                yield from coverage_findings(content.grid, self._grid, self.usual.levels, heading)

    def _frozen(self, frame: str, stamp: int) -> Iterator[Finding]:
        """Noise makes a real sensor's messages differ. A simulated one may repeat itself while it stands."""
        if self._repeats < FROZEN_REPEATS or self.usual is None:
            return
        noises = [
            self.usual.levels[name][0] for name in ("range_noise", "pixel_noise") if name in self.usual.levels
        ]
        moves = None
        with suppress(UnknownFactError):
            moves = is_moving(self._rig.tf(self.topic, frame), frame, stamp)
        if self.usual.repeats:
            is_frozen = bool(moves and self.usual.levels)
        else:
            is_frozen = moves is not False or max(noises, default=0) > NOISELESS
        if is_frozen:
            yield Finding("frozen", math.inf, "frozen: its content does not change")

    def _learn(self, content: Content, msgtype: str, now: int) -> None:
        if self._first_heard is None:
            self._first_heard = now
        self._has_repeated |= self._repeats >= FROZEN_REPEATS
        if now - self._lesson_at >= self._lesson_period:
            self._lesson_at = now
            self._lessons.append(Content(None, content.levels, content.grid))
        if now - self._first_heard < self._warm_up or len(self._lessons) < LEAST_LESSONS:
            return
        grids = [lesson.grid for lesson in self._lessons if lesson.grid is not None]
        self._adopt(
            SensorBaseline(
                type=msgtype,
                timing=self.timing.learn(),
                repeats=self._has_repeated,
                levels=learn_ranges([lesson.levels for lesson in self._lessons]),
                grid=learn_grid(grids) if grids else None,
                alignment=self.alignment.learn(),
                axes=self._gauge.axes,
                bit_depth=self._gauge.bit_depth,
            )
        )
        self._lessons.clear()

    def _adopt(self, usual: SensorBaseline) -> None:
        self.usual, self._grid = usual, None if usual.grid is None else np.array(usual.grid)
        self._gauge.adopt(usual)
