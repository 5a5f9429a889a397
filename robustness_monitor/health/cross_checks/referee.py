"""Pairs the motion sensors of each robot, and gives each disagreement to the sensor that is to blame."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from corruption_injector.durations import MILLISECOND
from corruption_injector.messages import motion
from corruption_injector.messages.message import Message
from corruption_injector.messages.topic_names import without_copy_prefix
from corruption_injector.rig.sensor import Kind

from ..findings import RELEASE, Finding
from ..readings import MotionReading
from ..sensor import WatchedSensor
from .sources import FixSource, InertialSource, MotionSource, WheelSource
from .travelling import Distances, Slip
from .turning import GyroDrift, TurnRates

PERIOD = 90 * MILLISECOND
Source = TypeVar("Source", bound=MotionSource)
Verdicts = Iterator[tuple[MotionSource, Finding]]


class _Dispute:
    """One comparison of two sensors, and who was found to be wrong for as long as they disagree."""

    def __init__(self, parties: tuple[MotionSource, MotionSource], comparison: TurnRates | Distances) -> None:
        self._parties, self._comparison = parties, comparison
        self._culprit: MotionSource | None = None
        self._last = 0.0

    def verdicts(self, find_culprit: Callable[[], MotionSource | None]) -> Verdicts:
        check = self._comparison.check
        # A user who switches it off for one of the two does not trust that one as a witness either.
        factor = max(each.sensor.limits.factor(check) for each in self._parties)
        if not all(each.sensor.limits.is_on(check) for each in self._parties) or not (
            found := self._comparison.compare()
        ):
            self._culprit, self._last = None, 0.0
            return
        excess, self._last = min(found[0] / factor, self._last), found[0] / factor  # twice running
        if self._last >= RELEASE:
            self._culprit = self._culprit or find_culprit()
            if isinstance(self._culprit, WheelSource):
                self._culprit.is_dead = self._culprit.stands
        elif self._last < RELEASE / 2:
            self._culprit = None
        for party, other in (self._parties, self._parties[::-1]):
            own = 0 if self._culprit is other else excess * party.sensor.limits.factor(check)
            verdict = (
                f"wrong against {other.topic}" if self._culprit else f"either it or {other.topic} is wrong"
            )
            yield party, Finding(check, own, f"{verdict}: {found[1]}")


class Referee:
    """The judge of motion sensors by one another."""

    def __init__(self) -> None:
        self._sources: dict[str, MotionSource] = {}
        self._drifts: dict[str, GyroDrift] = {}
        self._turns: dict[tuple[str, str], tuple[TurnRates, _Dispute, Slip]] = {}
        self._distances: dict[tuple[str, str], tuple[Distances, _Dispute]] = {}
        self._judged_at = -PERIOD

    def take(self, sensor: WatchedSensor, message: Message, reading: MotionReading, now: int) -> None:
        if sensor.topic not in self._sources:
            if (kind := _source_kind(sensor, message)) is None:
                return
            self._sources[sensor.topic] = kind(sensor)
        source = self._sources[sensor.topic]
        if reading.is_usable and type(source) is _source_kind(sensor, message):
            source.feed(message, reading.fields)
        if now - self._judged_at >= PERIOD:
            self._judged_at = now
            self._judge(now)

    def restart(self) -> None:
        """After the clock has jumped back."""
        for source in self._sources.values():
            source.restart()

    def _judge(self, now: int) -> None:
        for source in self._sources.values():
            if not source.sensor.is_sound:
                source.series.clear()
            source.locate()
        found: dict[str, list[Finding]] = defaultdict(list)
        for source, finding in self._verdicts():
            found[source.topic].append(finding)
        for topic, source in self._sources.items():
            source.sensor.judge("motion", found[topic], now)

    def _verdicts(self) -> Verdicts:
        for source in self._sources.values():
            if isinstance(source, InertialSource):
                drift = self._drifts.setdefault(source.topic, GyroDrift(source))
                yield from ((source, each) for each in drift.findings())
            elif isinstance(source, FixSource):
                yield from ((source, each) for each in source.jumps.findings())
        for wheels in self._sources.values():
            if isinstance(wheels, WheelSource) and wheels.is_fixed:
                imus, fixes = self._beside(wheels, InertialSource), self._beside(wheels, FixSource)
                for imu in imus:
                    yield from self._against_imu(wheels, imu, fixes)
                for fix in fixes:
                    yield from self._against_fix(wheels, fix, imus)

    def _against_imu(self, wheels: WheelSource, imu: InertialSource, fixes: Sequence[FixSource]) -> Verdicts:
        if (key := (wheels.topic, imu.topic)) not in self._turns:
            rates = TurnRates(imu, wheels, self._drifts[imu.topic])
            self._turns[key] = rates, _Dispute((imu, wheels), rates), Slip(imu, wheels)
        rates, dispute, slip = self._turns[key]
        yield from ((wheels, each) for each in slip.findings())
        yield from dispute.verdicts(partial(rates.culprit, fixes))

    def _against_fix(self, wheels: WheelSource, fix: FixSource, imus: Sequence[InertialSource]) -> Verdicts:
        if (key := (wheels.topic, fix.topic)) not in self._distances:
            distances = Distances(fix, wheels)
            self._distances[key] = distances, _Dispute((fix, wheels), distances)
        distances, dispute = self._distances[key]
        yield from dispute.verdicts(partial(distances.culprit, imus))

    def _beside(self, wheels: WheelSource, kind: type[Source]) -> list[Source]:
        return [
            each
            for each in self._sources.values()
            if isinstance(each, kind)
            and each.is_fixed
            and self._are_of_one_run(wheels, each)
            and self._are_on_one_robot(wheels, each)
        ]

    def _are_of_one_run(self, first: MotionSource, second: MotionSource) -> bool:
        """A topic that no fault was aimed at has no copy, and so belongs with the copies of the others."""
        plain, copy = sorted((first.topic, second.topic), key=lambda topic: len(_prefix(topic)))
        prefix = _prefix(copy)
        return _prefix(plain) == prefix or (not _prefix(plain) and prefix + plain not in self._sources)

    def _are_on_one_robot(self, first: MotionSource, second: MotionSource) -> bool:
        rig = first.sensor.rig
        if first.body and second.body:
            is_joined = first.body == second.body or rig.tf(first.topic, first.frame).is_rigid(
                first.body, second.body
            )
            return is_joined and not rig.why_apart(first.topic, second.topic, first.frame)
        by_frame = {each.frame.rpartition("/")[0] for each in (first, second)} - {""}
        by_topic = {self._robot_name(each.topic) for each in (first, second)} - {""}
        return len(by_frame) < 2 and len(by_topic) < 2

    def _robot_name(self, topic: str) -> str:
        """Without tf, a namespace is a robot's if the rest of the topic's name is also under another."""
        space, _, rest = without_copy_prefix(topic)[1:].partition("/")
        others = (without_copy_prefix(each)[1:].partition("/") for each in self._sources)
        return space if rest and any(its != space and same == rest for its, _, same in others) else ""


def _source_kind(sensor: WatchedSensor, message: Message) -> type[MotionSource] | None:
    """The truth and commands are no witnesses."""
    kind = sensor.rig.kind(message.stream)
    if kind in (Kind.ODOMETRY, Kind.TWIST) and message.msgtype in motion.WITH_TWIST:
        return WheelSource
    if kind is Kind.IMU and message.msgtype == motion.IMU:
        return InertialSource
    return FixSource if kind is Kind.GNSS and message.msgtype == motion.FIX else None


def _prefix(topic: str) -> str:
    return topic.removesuffix(without_copy_prefix(topic))
