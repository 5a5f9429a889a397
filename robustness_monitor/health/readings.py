"""One message of a motion sensor, as plain numbers, and whether they are of any use."""

import math
from typing import Any, NamedTuple

from corruption_injector.messages import motion
from corruption_injector.messages.codecs import read_fields
from corruption_injector.messages.message import Message

from .findings import Finding

# A speed, in metres or radians a second, at which a position cannot stay the same.
UNDER_WAY = 0.05
_VALID = (Finding("invalid", 0),)


class MotionReading(NamedTuple):
    """A motion sensor's message, and the checks that it takes by itself."""

    fields: Any
    findings: tuple[Finding, ...]
    is_under_way: bool = False  # it gives a position, and a speed that must change that
    is_idle: bool = False  # it gives what a healthy sensor may repeat for ever

    @property
    def is_usable(self) -> bool:
        return not any(each.excess for each in self.findings)


def read_motion(message: Message) -> MotionReading:
    """Take a message of one of `motion.MOTION_NAMES`."""
    fields = read_fields(message)
    if message.msgtype == motion.FIX:
        return _fix(fields)
    if message.msgtype == motion.RANGE:
        is_echo = fields.min_range < fields.range < fields.max_range
        return MotionReading(fields, _unless(not math.isnan(fields.range)), is_idle=not is_echo)
    if message.msgtype == motion.JOINT_STATE:
        # ros2_control sends NaN for whatever a joint does not measure.
        is_under_way = any(abs(each) > UNDER_WAY for each in fields.velocity) and any(fields.position)
        measured = [*fields.position, *fields.velocity] or [*fields.effort]
        return MotionReading(fields, _unless(not measured or any(map(math.isfinite, measured))), is_under_way)
    vectors = [value for each in motion.vectors_of(fields).values() for value in (each.x, each.y, each.z)]
    if message.msgtype == motion.MAGNETIC_FIELD:  # NaN is an axis that it lacks
        return MotionReading(
            fields, _unless(any(0 < abs(each) < math.inf for each in vectors), "it reads no field")
        )
    if (pose := motion.pose_of(fields)) is None:
        return MotionReading(fields, _unless(math.isfinite(sum(vectors))))
    turn = pose.orientation
    total = (
        sum(vectors) + pose.position.x + pose.position.y + pose.position.z + turn.x + turn.y + turn.z + turn.w
    )
    has_pose = any((pose.position.x, pose.position.y, turn.z))  # some fill in only the twist
    is_under_way = has_pose and max(map(abs, vectors), default=0) > UNDER_WAY
    return MotionReading(fields, _unless(math.isfinite(total)), is_under_way)


def _fix(fix: Any) -> MotionReading:
    if fix.status.status == motion.NO_FIX:
        return MotionReading(fix, (Finding("no_fix", math.inf, "no fix"),))
    is_on_earth = abs(fix.latitude) <= 90 and abs(fix.longitude) <= 360
    is_unset = not (fix.latitude or fix.longitude or abs(fix.altitude) > 0)
    findings = _unless(is_on_earth and not is_unset, "it claims a fix, and gives no position")
    return MotionReading(fix, (Finding("no_fix", 0), *findings))


def _unless(is_valid: bool, reason: str = "its readings are not numbers") -> tuple[Finding, ...]:
    return _VALID if is_valid else (Finding("invalid", math.inf, reason),)
