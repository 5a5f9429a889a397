"""Whether content that repeats is stuck, or shows a world that stands still."""

import math
from collections.abc import Iterator
from contextlib import suppress

from corruption_injector.durations import SECOND
from corruption_injector.messages import motion
from corruption_injector.rig.rig import Rig
from corruption_injector.rig.sensor import UnknownFactError

from .baseline import SensorBaseline
from .cross_checks.earth import metres_between
from .findings import Finding
from .motion import MOVED_METRES, TURNED_RADIANS, has_moved
from .readings import MotionReading

REPEATS = 2
NOISELESS = 1e-3  # metres, or the share of white
# Drivers repeat a fix or a reading until the next, and round it.
SLOWEST_UPDATE = 3 * SECOND // 2
FIX_METRES, ROUNDED_METRES, ROUNDED_RADIANS = 1.0, 0.5, 0.5
# No vehicle stops from this speed between two fixes.
SUDDEN_STOP, HARDEST_BRAKING = 3.0, 10.0
_NOISES = ("range_noise", "pixel_noise", "laser_noise", "depth_noise")


class Repeats:
    """The check that one topic's content changes whenever it should."""

    def __init__(self, topic: str, rig: Rig) -> None:
        self._topic, self._rig = topic, rig
        self.count = 0
        self.has_repeated = self._has_changed = False
        self._fingerprint: int | None = None
        self._since, self._since_stamp = 0, 0  # of the first message with this content
        self._reading: MotionReading | None = None
        self._stopped_dead = self._is_frozen = False
        self._speed = 0.0

    def feed(self, fingerprint: int | None, reading: MotionReading | None, stamp: int, now: int) -> None:
        is_idle = fingerprint is None or (reading and (reading.is_idle or not reading.is_usable))
        if fingerprint == self._fingerprint and not is_idle:
            self.count += 1
            self.has_repeated |= self.count >= REPEATS
            return
        if reading and self._reading and reading.fields.__msgtype__ == motion.FIX:
            self._note_speed(self._reading, reading, (now - self._since) / SECOND)
        self._has_changed |= self._fingerprint not in (None, fingerprint)
        self._fingerprint, self._reading, self.count, self._is_frozen = fingerprint, reading, 0, False
        self._since, self._since_stamp = now, stamp

    def findings(self, usual: SensorBaseline, frame: str, stamp: int, now: int) -> Iterator[Finding]:
        if self.count >= REPEATS:
            # It stays so until the content changes, though the robot stops or tf forgets where it began.
            self._is_frozen = self._is_frozen or self._should_change(usual, frame, stamp, now - self._since)
        if self._is_frozen:
            yield Finding("frozen", math.inf, "frozen: its content does not change")

    def doubts(self, usual: SensorBaseline) -> Iterator[str]:
        """A scan, an image or an IMU that has only ever sent one thing is stuck, or is simulated and stands."""
        if self.count >= REPEATS and not self._has_changed and (usual.levels or usual.type == motion.IMU):
            yield "content that has never changed"

    def _should_change(self, usual: SensorBaseline, frame: str, stamp: int, held: int) -> bool:
        is_overdue = held > SLOWEST_UPDATE
        if usual.type == motion.FIX:
            moved = self._has_moved(frame, stamp, FIX_METRES, math.inf)
            return (self._stopped_dead if moved is None else moved) and (is_overdue or not usual.repeats)
        if usual.type in (motion.ODOMETRY, motion.JOINT_STATE):
            return bool(self._reading and self._reading.is_under_way) and (is_overdue or not usual.repeats)
        if usual.type in motion.WITH_TWIST:  # a steady speed reads the same
            return False
        if usual.type == motion.MAGNETIC_FIELD:
            return is_overdue and bool(self._has_moved(frame, stamp, math.inf, ROUNDED_RADIANS))
        if usual.type == motion.RANGE:  # along a wall or over a floor, it reads the same
            is_turned = self._has_moved(frame, stamp, math.inf, ROUNDED_RADIANS)
            return is_overdue and not usual.repeats and bool(is_turned)
        if usual.type in motion.WITH_POSE:
            body = self._body(frame)
            return is_overdue and bool(self._has_moved(body, stamp, ROUNDED_METRES, ROUNDED_RADIANS))
        # Noise makes a real sensor's messages differ. A simulated one may repeat itself while it stands.
        moved = self._has_moved(frame, stamp, MOVED_METRES, TURNED_RADIANS)
        if usual.repeats:
            return bool(moved and usual.levels)
        return moved is not False or any(usual.levels.get(name, (0,))[0] > NOISELESS for name in _NOISES)

    def _note_speed(self, before: MotionReading, fix: MotionReading, seconds: float) -> None:
        """Over two steps, so that one jump of a receiver that stands is no speed."""
        is_known = before.is_usable and fix.is_usable and seconds > 0
        speed = math.hypot(*metres_between(before.fields, fix.fields)) / seconds if is_known else 0.0
        # Noise has no direction, but at a high rate it looks like speed. The stated accuracy is taken off.
        speed -= 3 * math.sqrt(abs(fix.fields.position_covariance[0])) / seconds if is_known else 0.0
        self._stopped_dead = min(speed, self._speed) > SUDDEN_STOP + HARDEST_BRAKING * seconds
        self._speed = speed

    def _body(self, frame: str) -> str:
        with suppress(UnknownFactError, LookupError):
            return self._rig.body_frame(frame, self._topic)
        return frame

    def _has_moved(self, frame: str, stamp: int, metres: float, radians: float) -> bool | None:
        with suppress(UnknownFactError):
            return has_moved(self._rig.tf(self._topic, frame), frame, self._since_stamp, stamp, metres, radians)
        return None
