"""One topic: learnt during its warm-up, and judged against that from then on."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from corruption_injector.durations import MILLISECOND
from corruption_injector.errors import InputError
from corruption_injector.messages import motion
from corruption_injector.messages.codecs import content_of
from corruption_injector.messages.content import UnsupportedContentError
from corruption_injector.messages.message import Message
from corruption_injector.messages.picture import Picture
from corruption_injector.rig.rig import Rig
from corruption_injector.rig.sensor import Kind, Sensor

from .alignment import Alignment
from .baseline import SensorBaseline
from .content import Content, opaque_content, read_content
from .coverage import Sectors, coverage_findings, learn_grid
from .depth import SuddenLoss
from .findings import Alarms, Finding, Vote
from .frozen import Repeats
from .gauge import Gauge
from .health_report import SensorHealth, State
from .laser import Blockage, learn_filled
from .levels import learn_ranges, level_findings
from .limits import MOTION_CHECKS, TIMING_CHECKS, TopicLimits
from .readings import MotionReading, read_motion
from .scan_measures import SECTORS
from .timing import Timing
from .unfit import doubted_gaps, doubted_levels, sick_states

# Of a faster stream, only some messages are looked into.
LOOK_PERIOD = 70 * MILLISECOND
LEAST_LESSONS, MAX_LESSONS = 4, 2000
_BETWEEN_SENSORS = ("alignment", *MOTION_CHECKS)


class WatchedSensor:
    """The baseline, the checks and the alarms of one topic."""

    def __init__(
        self, topic: str, rig: Rig, usual: SensorBaseline | None, warm_up: int, limits: TopicLimits, now: int
    ) -> None:
        self.topic, self.rig, self.limits = topic, rig, limits
        self.usual: SensorBaseline | None = None
        self.timing = Timing(usual.timing if usual else None, now)
        self.alignment = Alignment(rig, usual.alignment if usual else None)
        self.reading: MotionReading | None = None  # the latest message, if it is a motion sensor's
        self._gauge, self._warm_up, self._is_vouched_for = Gauge(rig), warm_up, usual is not None
        self._alarms, self._vote = Alarms(), Vote()
        self._repeats, self._blockage, self._loss = Repeats(topic, rig), Blockage(), SuddenLoss()
        self._first_heard: int | None = None
        self._looked_at = self._lesson_at = -math.inf
        self._lessons: list[Content] = []
        self._lesson_period = max(warm_up // MAX_LESSONS, 1)
        self._ever_seen: Sectors = np.zeros(SECTORS, bool)
        self._doubted_levels: list[str] = []
        self._doubted_gaps: list[str] | None = None
        if usual:
            self._adopt(usual)

    def feed(self, message: Message, now: int) -> Content | None:
        """Returns the content, if it was looked into."""
        if self.timing.heard_at is None and self.rig.kind(message.stream) is Kind.POSE:
            self.limits.switch_off_unless_set(*TIMING_CHECKS)  # a localiser speaks only when the robot moves
        if self.usual is None and any(self._silence(now)):  # that was no clean warm-up
            self._start_again()
            self.timing.forget_lessons()
        self.timing.feed(message.stamp, message.time, now)
        self._alarms.update("silence", (), now)
        self.reading = None
        is_due = now - self._looked_at >= LOOK_PERIOD
        if is_due:
            self._looked_at = now
            self.judge("timing", self.timing.findings(), now)
        try:
            self._check_header(message)
            if message.msgtype in motion.MOTION_NAMES:
                self._take_reading(read_motion(message), is_due, now)
            return self._look_into(message, now) if is_due else None
        except InputError as error:
            if is_due:
                self.judge("content", self._vote.cast([Finding("unreadable", math.inf, str(error))]), now)
            return None

    def judge(self, source: str, findings: Iterable[Finding], now: int) -> None:
        """Take one source's findings, which stand until its next."""
        self._alarms.update(source, self.limits.applied(findings), now)

    def judge_alignment(self, now: int) -> None:
        self.judge("alignment", self.alignment.findings(), now)

    @property
    def is_sound(self) -> bool:
        """Whether it has no alarm of its own. A sick sensor must not put a healthy one in the wrong."""
        return all(each.check in _BETWEEN_SENSORS for each in self._alarms.raised)

    @property
    def is_fit_to_compare(self) -> bool:
        return not self._repeats.count and self.is_sound

    def health(self, now: int) -> SensorHealth:
        silence = list(self._silence(now))
        self._alarms.update("silence", silence, now)
        alarms = silence or self._alarms.raised  # the rest is out of date
        judged_by = self._alarms.checks_of("content", "reading", "alignment", "motion")
        judged_by = [check for check in judged_by if check != "unreadable"]
        doubts = [*self._doubted_levels, *(self._doubted_gaps or ())]
        if self.usual and not self._is_vouched_for and self.limits.is_on("frozen"):
            doubts += self._repeats.doubts(self.usual)
        return SensorHealth(
            topic=self.topic,
            state="alarm" if alarms else self._calm_state(bool(doubts), bool(judged_by)),
            reliability=round(self._alarms.reliability, 3),
            reasons=[each.reason for each in alarms],
            checks=[each.check for each in alarms],
            judged_by=judged_by,
            doubts=doubts,
        )

    def _calm_state(self, is_doubted: bool, is_looked_at: bool) -> State:
        if self.usual is None or self.timing.heard_at is None:
            return "learning"
        return "doubtful" if is_doubted else "ok" if is_looked_at else "timing_only"

    def _silence(self, now: int) -> Iterator[Finding]:
        return self.timing.silence(now, self.limits.factor("silence"))

    def _check_header(self, message: Message) -> None:
        if self.usual and message.msgtype != self.usual.type:
            raise InputError(f"it is a {message.msgtype}, but its baseline is for a {self.usual.type}")
        if message.stream.has_header and message.frame_id is None:
            raise InputError(f"the message is cut short ({len(message.data)} bytes)")

    def _take_reading(self, reading: MotionReading, is_due: bool, now: int) -> None:
        """One NaN spoils a filter, so every message counts. A ranger's is only a reading that failed."""
        self.reading = reading
        if reading.fields.__msgtype__ != motion.RANGE and (is_due or not reading.is_usable):
            self.judge("reading", reading.findings, now)

    def _look_into(self, message: Message, now: int) -> Content:
        if self.usual is None and self._gauge.follow_rig(message) and self._lessons:
            self._start_again()
        sensor, stamp = self._gauge.sensor_of(message), message.stamp or 0
        content, side = self._read(message, sensor), partial(self._gauge.side, sensor, stamp)
        outright = [*sick_states(content.levels), *content.findings]
        if self.reading and message.msgtype == motion.RANGE:
            outright += self.reading.findings
        self._repeats.feed(content.fingerprint, self.reading, stamp, now)
        if self.usual:
            self.judge("frozen", self._repeats.findings(self.usual, sensor.frame, stamp, now), now)
        elif not any(each.excess >= 1 for each in self.limits.applied(outright)):
            self._learn(content, message.msgtype, now)
        self.judge("content", self._vote.cast([*self._departures(content, stamp, side), *outright]), now)
        self._look_for_gaps(content, side)
        return content

    def _read(self, message: Message, sensor: Sensor) -> Content:
        kind, is_image = self.rig.kind(message.stream), content_of(message.stream) is Picture
        is_dense = self.rig.may_hold_depth(message.stream) if is_image else kind in (Kind.LIDAR, Kind.DEPTH)
        try:
            if sensor.kind is Kind.LIDAR:
                sensor.require("origin")
            return read_content(message, sensor, is_dense=is_dense)
        except UnsupportedContentError:
            if self.usual and self.usual.levels:
                raise
            return opaque_content(message)  # such as an encoding that has no codec

    def _departures(self, content: Content, stamp: int, side: Callable[[float], str]) -> Iterator[Finding]:
        if content.coverage and content.levels["points"]:
            filled = self.usual.filled if self.usual else None
            yield from self._blockage.findings(
                content.coverage, stamp, filled, self.limits.factor("sector"), side
            )
        if readings := content.levels.get("readings"):
            yield from self._loss.findings(readings, stamp, self.limits.factor("holes"))
        if self.usual:
            yield from level_findings(content.levels, self.usual.levels)
            if content.grid is not None:
                yield from coverage_findings(content.grid, self._grid, self.usual.levels, side)

    def _look_for_gaps(self, content: Content, side: Callable[[float], str]) -> None:
        """Without a baseline, a sector that never had a return may be the mount's doing, or mud's."""
        if self._is_vouched_for or self._doubted_gaps == []:
            return
        if content.coverage:
            self._ever_seen |= content.coverage.seen & ~content.coverage.near
        elif content.grid is not None:
            self._ever_seen |= content.grid.any(axis=1)
        if self.usual:
            swept = content.coverage.swept if content.coverage else None
            self._doubted_gaps = list(doubted_gaps(self._ever_seen, swept, self.limits.factor("sector"), side))

    def _start_again(self) -> None:
        self._first_heard, self._lessons = None, []
        self._ever_seen[:] = False

    def _learn(self, content: Content, msgtype: str, now: int) -> None:
        if self._first_heard is None:
            self._first_heard = now
        if now - self._lesson_at >= self._lesson_period:
            self._lesson_at = now
            self._lessons.append(Content(None, content.levels, content.grid, coverage=content.coverage))
        if now - self._first_heard < self._warm_up or len(self._lessons) < LEAST_LESSONS:
            return
        grids = [lesson.grid for lesson in self._lessons if lesson.grid is not None]
        scans = [lesson.coverage for lesson in self._lessons if lesson.coverage]
        usual = SensorBaseline(
            type=msgtype,
            timing=self.timing.learn(),
            repeats=self._repeats.has_repeated,
            levels=learn_ranges([lesson.levels for lesson in self._lessons]),
            grid=learn_grid(grids) if grids else None,
            filled=learn_filled(scans) if scans else None,
            alignment=self.alignment.learn(),
            axes=self._gauge.axes,
            bit_depth=self._gauge.bit_depth,
        )
        self._adopt(usual)
        self._doubted_levels = list(doubted_levels(usual.levels, self.limits.factor))
        self._lessons.clear()

    def _adopt(self, usual: SensorBaseline) -> None:
        self.usual, self._grid = usual, None if usual.grid is None else np.array(usual.grid)
        self._gauge.adopt(usual)
