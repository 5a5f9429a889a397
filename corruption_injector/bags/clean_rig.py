"""The true tf and CameraInfo of a corrupted bag: its clean copies, or else with the ledger's draws undone."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from ..engine.ledger import FaultEntry, Record
from ..geometry.transform import Floats, Transform
from ..messages import types
from ..messages.camera_info import CameraInfo
from ..messages.cdr import DecodeError
from ..messages.message import Message
from ..messages.topic_names import CLEAN_PREFIX, FAULTED_PREFIX, absolute_topic, without_copy_prefix
from ..messages.transforms import Edge, Transforms
from .reader import Bag
from .recorded_ledger import RecordedLedger
from .topic import Topic

RIG_TYPES = (types.TF_MESSAGE, types.CAMERA_INFO)
_MOUNT_FAULTS = ("spatial_misalignment", "calibration_drift", "calibration_vibration")


class CleanRig:
    """A filter that turns a bag's faulted tf and CameraInfo back into what the drivers sent."""

    def __init__(self, bag: Bag, ledger: RecordedLedger) -> None:
        names = {each.name for each in bag.topics if each.msgtype in RIG_TYPES}
        self._kept = {name for name in names if CLEAN_PREFIX + name in names}
        self.copies: list[Topic] = [bag.find(CLEAN_PREFIX + name) for name in sorted(self._kept)]
        self.lost_tf: list[int] = []  # the stamps of moving transforms that cannot be had back, in order
        # A live injector leaves the clean topic alone, and publishes beside it.
        faulted = {name for name in (names & ledger.topics) - self._kept if FAULTED_PREFIX + name not in names}
        self._records: dict[tuple[str, int | None, int | None], list[Record]] = {}
        for record in ledger.records() if faulted else ():
            if (topic := absolute_topic(record.topic)) in faulted:
                self._records.setdefault((topic, record.released, record.output_stamp), []).append(record)
                is_moving = bag.find(topic).stream.is_tf and not record.latched
                if is_moving and any(each.type not in _MOUNT_FAULTS for each in _acted(record)):
                    self.lost_tf.append(record.input_stamp or record.received)
        self.lost_tf.sort()

    def mend(self, message: Message) -> Message | None:
        """Return the clean message under its own name, or None if this one must not be believed."""
        if message.msgtype not in RIG_TYPES:
            return message
        if (original := without_copy_prefix(message.topic)) != message.topic:
            is_kept = original in self._kept and message.topic.startswith(f"{CLEAN_PREFIX}/")
            return message._replace(stream=replace(message.stream, topic=original)) if is_kept else None
        if message.topic in self._kept:
            return None
        records = self._records.get((message.topic, message.time, message.stamp), ())
        if any(record.fingerprint == message.fingerprint and not _acted(record) for record in records):
            return message
        with suppress(DecodeError):
            for record in records:
                if (clean := _undone(message, record)) is not message:
                    return clean
        return message


def _acted(record: Record) -> list[FaultEntry]:
    return [each for each in record.faults if each.outcome in ("applied", "dropped")]


def _undone(message: Message, record: Record) -> Message | None:
    if record.fingerprint == message.fingerprint and not any(each.draw for each in record.faults):
        return message if record.input_stamp == record.output_stamp or not message.stream.is_tf else None
    for entry in reversed(_acted(record)):
        if entry.type in _MOUNT_FAULTS:
            message = _remounted(message, entry)
        elif entry.type == "wrong_intrinsics":
            message = _recalibrated(message, entry)
        elif message.stream.is_tf and entry.type != "delay":
            return None
    return message


def _remounted(message: Message, entry: FaultEntry) -> Message:
    edges = Transforms.decode(message.data).edges
    if not any(edge.child.lstrip("/") in entry.draw for edge in edges):
        return message

    def clean(edge: Edge) -> Edge:
        if not (edge.is_valid and (draw := entry.draw.get(edge.child.lstrip("/")))):
            return edge
        turn = Rotation.from_rotvec(draw["rotation_deg"], degrees=True)
        error = Transform.from_rotation(turn, draw["translation_m"])
        return Edge.of(edge.header, edge.child, edge.transform @ error.inverse())

    return message.with_data(Transforms(tuple(map(clean, edges))).encode())


def _recalibrated(message: Message, entry: FaultEntry) -> Message:
    def clean(matrix: Floats) -> Floats:
        result = matrix.copy()
        result[:2] /= 1 + entry.params["focal_error"]
        result[:2, 2] = matrix[:2, 2] - np.array(entry.draw["centre_shift_px"])
        return result if matrix.any() else matrix

    info = CameraInfo.decode(message.data)
    return message.with_data(
        replace(info, intrinsics=clean(info.intrinsics), projection=clean(info.projection)).encode()
    )
