"""The three kinds of motion sensor, each with its recent readings and its place on the robot."""

import math
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

from corruption_injector.durations import SECOND
from corruption_injector.geometry.tf_tree import NoTransformError
from corruption_injector.geometry.transform import Floats, Transform
from corruption_injector.messages import motion
from corruption_injector.messages.message import Message
from corruption_injector.rig import frames
from corruption_injector.rig.sensor import UnknownFactError

from ..sensor import WatchedSensor
from ..timing import OWN_CLOCK_AGE, RESTART_STEP
from .earth import metres_between
from .jumps import Jumps
from .series import Series

# In seconds, as every time here is.
SAME_CLOCK = 2.0
LAG, OTHER_CLOCK_LAG = 0.25, 0.75
MOUNT_SETTLES, MOUNT_TURN = 2.0, 0.003
GRAVITY, GRAVITY_SPAN = 9.81, 5.0
UNKNOWN_LEVER = 1.5  # metres from the axis of a turn
UNMEASURED_VARIANCE = 1e4
MOVED, TURNED = 0.05, 0.02  # metres, and a quaternion's change
REPEATED_FIX = 1.1
_UP = np.array([0.0, 0.0, 1.0])


class MotionSource:
    """A motion sensor's readings by their stamps, and its mount."""

    WIDTH = 0

    def __init__(self, sensor: WatchedSensor) -> None:
        self.sensor, self.topic = sensor, sensor.topic
        self.series = Series(self.WIDTH)
        self.frame = ""
        self.body: str | None = None  # None: tf does not put it on a robot
        self.mount: Transform | None = None
        self._ages: deque[float] = deque(maxlen=20)
        self._latest = self._turned_at = -math.inf

    def feed(self, message: Message, fields: Any) -> None:
        time = (message.stamp or message.time) / SECOND
        if time < self._latest - RESTART_STEP:
            self.restart()
        if time > self._latest:
            self._latest, self.frame = time, (message.frame_id or "").lstrip("/")
            self._ages.append(message.time / SECOND - time)
            self._take(time, fields)

    def restart(self) -> None:
        self.series.clear()
        self._ages.clear()
        self._latest = self._turned_at = -math.inf

    def lead_over(self, other: "MotionSource") -> float:
        """Return what to add to the other's times to get its own. Arrivals tell only if the clocks differ."""
        own, others = min(self._ages, default=0.0), min(other._ages, default=0.0)
        is_same = abs(own - others) < SAME_CLOCK or max(abs(own), abs(others)) < OWN_CLOCK_AGE
        return 0.0 if is_same else others - own

    def lag_from(self, other: "MotionSource") -> float:
        """Return how far out of step their readings may be. Filters lag, whatever their stamps say."""
        return OTHER_CLOCK_LAG if self.lead_over(other) else LAG

    def locate(self) -> None:
        """Ask tf for the mount, which need not be static."""
        rig, before = self.sensor.rig, self.mount
        self.body = self.mount = None
        if not math.isfinite(self._latest):
            return
        with suppress(NoTransformError, UnknownFactError):
            tree = rig.tf(self.topic, self.frame)
            if self.frame in tree.frames and not rig.is_world(self.frame, self.topic):
                body = rig.body_frame(self.frame, self.topic)
                if frames.is_named_body(body) or body == rig.stated.base_frame or tree.root(body) != body:
                    self.mount = tree.lookup(body, self.frame, round(self._latest * SECOND), math.inf)
                    self.body = body
        if before and self.mount and np.abs(before.rotation - self.mount.rotation).max() > MOUNT_TURN:
            self._turned_at = self._latest

    @property
    def is_fixed(self) -> bool:
        """Whether it turns with the robot, as one on a gimbal or an arm does not."""
        return self._latest - self._turned_at > MOUNT_SETTLES

    @property
    def lever(self) -> float:
        """Its distance from the robot's vertical axis."""
        return math.hypot(*self.mount.translation[:2]) if self.mount else UNKNOWN_LEVER

    def _take(self, time: float, fields: Any) -> None:
        raise NotImplementedError


class InertialSource(MotionSource):
    """An IMU. Its columns are the angular velocity, the acceleration and the orientation."""

    WIDTH, RATES, PUSH, ORIENTATION = 10, slice(0, 3), slice(3, 6), slice(6, 10)

    def __init__(self, sensor: WatchedSensor) -> None:
        super().__init__(sensor)
        # Drivers leave what they do not measure at a constant, and seldom say so.
        self.has_gyro = self.has_accelerometer = self.has_orientation = False
        self._first: tuple[float, ...] | None = None
        self._gravity, self._weighed = [0.0, 0.0, 0.0], 0.0

    @property
    def up(self) -> Floats | None:
        """The robot's vertical in the IMU's axes: by tf, or else by gravity."""
        if self.mount:
            return self.mount.rotation[2]
        if abs((size := math.hypot(*self._gravity)) - GRAVITY) < GRAVITY / 4:
            return np.array(self._gravity) / size
        return _UP if frames.is_named_body(self.frame) else None

    def _take(self, time: float, fields: Any) -> None:
        vectors, turn = motion.vectors_of(fields), fields.orientation
        rates, push = (
            (each.x, each.y, each.z) if (each := vectors.get(name)) else (0, 0, 0)
            for name in ("angular", "linear")
        )
        quaternion = turn.x, turn.y, turn.z, turn.w
        if fields.orientation_covariance[0] == motion.ABSENT or not 0.9 < math.hypot(*quaternion) < 1.1:
            quaternion, self.has_orientation = (0, 0, 0, 1), False
        elif self._first:
            self.has_orientation |= quaternion != self._first[3:]
        self._first = self._first or (*push, *quaternion)
        self.has_gyro |= any(rates)
        self.has_accelerometer |= push != self._first[:3]
        step = min(time - self.series.end, GRAVITY_SPAN) if self._weighed else 1e-3
        self._weighed = min(self._weighed + step, GRAVITY_SPAN)
        self._gravity = [
            old + (new - old) * step / self._weighed for old, new in zip(self._gravity, push, strict=True)
        ]
        self.series.add(time, (*rates, *push, *quaternion))


class WheelSource(MotionSource):
    """An Odometry or a twist. Its columns are the angular and the linear velocity.

    The pose is not compared, since a filter's may jump.
    """

    WIDTH, RATES, VELOCITY = 6, slice(0, 3), slice(3, 6)

    def __init__(self, sensor: WatchedSensor) -> None:
        super().__init__(sensor)
        self.has_turn_rate = self.has_speed = False
        self.slipped_at = -math.inf
        self.stands = False  # its whole twist is zero
        self.is_dead = False  # it was shown to be wrong while it stood, and has read nothing since
        self._has_turned = self._has_driven = False
        self._first_pose: tuple[float, ...] | None = None

    @property
    def axes(self) -> Floats | None:
        """The rotation from its frame to the robot's."""
        if self.mount:
            return self.mount.rotation
        return None if frames.is_named_optical(self.frame) else np.eye(3)

    def restart(self) -> None:
        super().restart()
        self.slipped_at, self.is_dead = -math.inf, False

    def _take(self, time: float, fields: Any) -> None:
        self.frame = getattr(fields, "child_frame_id", self.frame).lstrip("/")
        rates, velocity = ((each.x, each.y, each.z) for each in motion.vectors_of(fields).values())
        self._has_turned |= any(rates)
        self._has_driven |= any(velocity)
        self.stands = not any((*rates, *velocity))
        self.is_dead &= self.stands
        # Zero is a reading only beside a pose that stays too. A scan matcher leaves its whole twist at zero.
        stays = keeps_heading = False
        if pose := motion.pose_of(fields):
            place, turn = pose.position, pose.orientation
            numbers = place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w
            first = self._first_pose = self._first_pose or numbers
            stays = math.dist(numbers[:3], first[:3]) < MOVED
            keeps_heading = math.dist(numbers[3:], first[3:]) < TURNED and (stays != self._has_driven)
        variances = getattr(fields.twist, "covariance", (0.0,) * 36)
        self.has_speed = (self._has_driven or stays) and 0 <= variances[0] < UNMEASURED_VARIANCE
        self.has_turn_rate = (self._has_turned or keeps_heading) and 0 <= variances[35] < UNMEASURED_VARIANCE
        self.series.add(time, (*rates, *velocity))


class FixSource(MotionSource):
    """A GNSS receiver. Its columns are metres east and north."""

    WIDTH = 2

    def __init__(self, sensor: WatchedSensor) -> None:
        super().__init__(sensor)
        self.jumps = Jumps()
        self._last: Any = None
        self._last_time, self._place = -math.inf, np.zeros(2)

    def restart(self) -> None:
        super().restart()
        self.jumps, self._last = Jumps(), None

    def _take(self, time: float, fields: Any) -> None:
        step = metres_between(self._last, fields) if self._last else (0.0, 0.0)
        if self._last and not any(step) and time - self._last_time < REPEATED_FIX:
            return  # some drivers repeat a fix until the next
        self._last, self._last_time, self._place = fields, time, self._place + step
        variance = max(fields.position_covariance[0], fields.position_covariance[4])
        is_stated = fields.position_covariance_type != motion.UNKNOWN_COVARIANCE and 0 < variance < math.inf
        sigma = math.sqrt(variance) if is_stated else None
        if self.jumps.feed(time, self._place, sigma, self.sensor.limits.factor("jump")):
            self.series.clear()
        self.series.add(time, self._place.tolist())
