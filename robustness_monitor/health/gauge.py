"""The axes and the scale that one sensor is measured in."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from corruption_injector.geometry.tf_tree import NoTransformError
from corruption_injector.geometry.transform import IDENTITY, Transform
from corruption_injector.messages.codecs import content_of
from corruption_injector.messages.message import Message
from corruption_injector.messages.picture import Picture
from corruption_injector.messages.points import Points
from corruption_injector.rig.rig import Rig
from corruption_injector.rig.sensor import Kind, Sensor, UnknownFactError

from .baseline import SensorBaseline

_SIDES = ("front", "front left", "left", "rear left", "rear", "rear right", "right", "front right")


class Gauge:
    """A measurer of one sensor's messages.

    Describes a sensor as its baseline measured it, so that news on tf is not taken for a sick sensor.
    """

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self.axes: list[float] | None = None
        self.bit_depth: int | None = None
        self._is_measured = False
        self._evidence: object = None

    def follow_rig(self, message: Message) -> bool:
        """Take the rig's word during the warm-up. Returns whether earlier measures no longer compare."""
        sensor = self._rig.scales_of(message)
        if content_of(message.stream) is Points and sensor.kind is Kind.LIDAR:
            sensor = self._rig.sensor_of(message)
        # By the evidence and not the angles, which never settle on a gimbal.
        evidence = sensor.kind, sensor.frame, sensor.why.get("up"), sensor.bit_depth
        is_placed = "origin" not in sensor.unknown
        if evidence == self._evidence or (self._is_measured and not is_placed):
            return False
        before = self.axes, self.bit_depth, self._is_measured
        self._evidence, self._is_measured = evidence, is_placed and sensor.kind in (Kind.LIDAR, Kind.CAMERA)
        self.axes = None if sensor.level is IDENTITY else sensor.mount.rotation.clip(-1, 1).ravel().tolist()
        self.bit_depth = None if sensor.bit_depth in (8, 16) else sensor.bit_depth
        return before != (self.axes, self.bit_depth, self._is_measured)

    def adopt(self, usual: SensorBaseline) -> None:
        self.axes, self.bit_depth = usual.axes, usual.bit_depth
        self._is_measured = bool(usual.levels) and "readings" not in usual.levels

    def sensor_of(self, message: Message) -> Sensor:
        """Return the sensor to measure a message by."""
        sensor = self._rig.scales_of(message) if self.axes is None else self._rig.sensor_of(message)
        if self._is_measured:
            kind = Kind.CAMERA if content_of(message.stream) is Picture else Kind.LIDAR
        else:
            kind = Kind.OTHER if sensor.kind in (Kind.LIDAR, Kind.CAMERA) else sensor.kind
        sensor = replace(sensor, kind=kind, bit_depth=self.bit_depth)
        if self.axes is None:
            return sensor
        mount = Transform(np.reshape(self.axes, (3, 3)), sensor.mount.translation)
        return replace(sensor, level=sensor.level @ sensor.mount.inverse() @ mount, mount=mount)

    def side(self, sensor: Sensor, stamp: int, degrees: float) -> str:
        """Name a direction in the axes that scans are measured in, as the vehicle's if tf gives the mount."""
        direction = np.array([math.cos(math.radians(degrees)), math.sin(math.radians(degrees)), 0])
        with suppress(NoTransformError, UnknownFactError):
            level = self._rig.level_frame(sensor.frame, stamp, sensor.topic).rotation
            direction = sensor.mount.rotation @ direction @ level
        return _SIDES[round(math.degrees(math.atan2(direction[1], direction[0])) / 45) % len(_SIDES)]
