"""Which of the injector's topics each detector reads, as far as that is known."""

from collections.abc import Collection

from corruption_injector.engine.ledger import Record
from corruption_injector.engine.watermark import SENSOR_TYPES
from corruption_injector.messages import types
from corruption_injector.messages.topic_names import (
    FAULTED_PREFIX,
    TF_TOPICS,
    absolute_topic,
    base_image_topic,
    without_copy_prefix,
)
from corruption_injector.rig.rig import Rig
from corruption_injector.rig.sensor import Kind

from .mounts import moves
from .provenance import Mount, Provenance
from .settings import MonitorSettings

_FAULTED = f"{FAULTED_PREFIX}/"


def ledger_names(sensor: str) -> set[str]:
    """Return the names that the ledger may have for a sensor. A reader of /faulted/imu gets /imu's faults."""
    return {sensor, sensor.removeprefix(FAULTED_PREFIX)} if sensor.startswith(_FAULTED) else {sensor}


def named_sensors(settings: MonitorSettings) -> frozenset[str]:
    """Return the ledger's names for --sensor."""
    return frozenset(name for sensor in settings.sensors for name in ledger_names(sensor))


class Lineage:
    """The record of which topics each detector reads.

    Takes a detector's inputs from `--sensor`, or from its provenance. Failing both, it has only signs.
    """

    def __init__(self, settings: MonitorSettings, rig: Rig) -> None:
        self.sensor_frames: dict[str, str] = {}  # from watermarks
        self.keeps_stamps: set[str] = set()  # detections that are known to carry a sensor's stamps
        self._settings, self._rig = settings, rig
        self._inputs: dict[str, frozenset[str]] = {}
        self._mounts: dict[str, Mount | None] = {}
        radars = (
            each for each in rig.streams if each.msgtype in types.OBJECT_TYPES and rig.kind(each) is Kind.RADAR
        )
        for stream in radars:
            self.state(stream.topic, Provenance(inputs=()))
        for topic in settings.detections if settings.sensors else ():
            self._set(topic, named_sensors(settings))

    def state(self, topic: str, provenance: Provenance) -> None:
        if provenance.keeps_stamps:
            self.keeps_stamps.add(topic)
        if not self._settings.sensors:
            self._set(topic, provenance.inputs)
            self._mounts[topic] = provenance.mount

    def is_spared(self, topic: str, record: Record) -> bool:
        """Whether a record is of tf that a detector reads only for its sensor's mount, and left that alone."""
        mount = self._mounts.get(topic)
        if not (mount and absolute_topic(record.topic).endswith(TF_TOPICS)):
            return False
        has_tf = any(each.is_tf and self._rig.has_heard(each.topic) for each in self._rig.streams)
        return has_tf and not moves(record, mount, self._rig)

    def inputs(self, topic: str) -> frozenset[str] | None:
        """Return the topics whose faults reach a detector's score, or None if they are not known."""
        return self._inputs.get(topic)

    def is_surely_reached(self, topic: str, frame: str, faulted: Collection[str]) -> bool:
        """Whether a fault on these topics reaches detections in `frame` whose inputs are not known.

        It does if it is on tf, on the sensor whose frame they are in, or on every sensor that there is.
        """
        rig, frame = self._rig, frame.lstrip("/")
        if any(name in self._own(topic) or name.endswith(TF_TOPICS) for name in faulted):
            return True
        if frame and any(
            frame == (self.sensor_frames.get(name) or rig.frame_of(name)).lstrip("/") for name in faulted
        ):
            return True
        sensors = (
            each.topic
            for each in rig.streams
            if each.msgtype in SENSOR_TYPES and rig.kind(each) in (Kind.LIDAR, Kind.CAMERA, Kind.DEPTH)
        )
        spared = {base_image_topic(without_copy_prefix(name)) for name in (*sensors, *self.sensor_frames)}
        return spared <= set(map(base_image_topic, faulted))

    def _set(self, topic: str, inputs: Collection[str]) -> None:
        self._inputs[topic] = frozenset((*inputs, *self._own(topic)))

    def _own(self, topic: str) -> set[str]:
        """Return the ledger's names for the detections and the labels, a fault on which always shows."""
        names = topic, self._settings.reference
        return {*names, *(name.removeprefix(FAULTED_PREFIX) for name in names if name.startswith(_FAULTED))}
