"""The record of what was injected, and when."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from types import TracebackType
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from ..faults.side_inputs import Anchorage
from ..geometry.transform import IDENTITY, Transform
from ..messages import types
from ..messages.cdr import decode_string
from ..messages.message import Message, Stream
from ..messages.objects import Objects
from ..messages.topic_names import LEDGER_TOPIC
from ..messages.versioned import VersionedJson, read_lines
from ..rig.sensor import Kind, Sensor
from .counted_lines import CountedLines
from .ledger_pack import record_lines

LEDGER_FILE = "ledger.jsonl"
LEDGER_STREAM = Stream(LEDGER_TOPIC, types.STRING, has_header=False)

Outcome = Literal["applied", "dropped", "skipped", "failed", "shed"]
Row = tuple[float, float, float, float]
Rows = tuple[Row, Row, Row]  # a rotation, and a translation beside it


class BoxesUsed(BaseModel):
    """What an object fault was given, in the frame of its message."""

    stamp: int
    ids: tuple[str, ...]
    boxes: list[list[float]]  # centre x, y, z, length, width, height, and a quaternion x, y, z, w

    @classmethod
    def of(cls, objects: Objects) -> "BoxesUsed":
        rows = np.hstack([objects.boxes.centers, objects.boxes.sizes, objects.boxes.quaternions])
        return cls(stamp=objects.header.stamp, ids=objects.ids, boxes=rows.round(4).tolist())


def _rows(transform: Transform) -> Rows | None:
    return None if transform is IDENTITY else transform.matrix[:3].tolist()


def _transform(rows: Rows | None) -> Transform:
    return IDENTITY if rows is None else Transform(np.array(rows)[:, :3].copy(), np.array(rows)[:, 3].copy())


class SensorUsed(BaseModel):
    """What the rig took the message's sensor to be, so that a rebuild needs no rig file."""

    model_config = ConfigDict(ser_json_inf_nan="strings")

    kind: Kind
    frame: str
    pose: Rows | None = None  # of its own axes, in the message's frame. None: the same
    level: Rows | None = None  # of its level frame
    no_return: float | None = None
    bit_depth: int | None = None
    binning: float = 1.0
    stated: dict[str, Any] = {}  # the rig file's keys for its place and lens

    @staticmethod
    @lru_cache(maxsize=256)
    def of(sensor: Sensor) -> "SensorUsed":
        scales = {
            name: getattr(sensor, name)
            for name in ("kind", "frame", "no_return", "bit_depth", "binning", "stated")
        }
        return SensorUsed(pose=_rows(sensor.pose), level=_rows(sensor.level), **scales)

    def sensor(self, record: "Record") -> Sensor:
        facts = {**dict(self), "pose": _transform(self.pose), "level": _transform(self.level)}
        return Sensor(record.topic, intensity_max=record.intensity_max, **facts)


class AnchorUsed(BaseModel):
    """Where an obstacle's frame was, from the sensor's level frame or a camera's own."""

    pose: Rows | None
    ground: float | None

    @classmethod
    def of(cls, anchorage: Anchorage) -> "AnchorUsed":
        return cls(pose=_rows(anchorage.to_sensor), ground=anchorage.ground)

    def anchorage(self) -> Anchorage:
        return Anchorage(_transform(self.pose), self.ground)


class FaultEntry(BaseModel):
    """What one fault did to one message."""

    id: str
    type: str
    origin: int = 0  # the schedule time at which the fault was set
    episode: int
    age: float = 0.0
    severity: float
    params: dict[str, Any]
    key: str
    episode_key: str
    outcome: Outcome
    spared: bool = False  # skipped by its own draw, as a lossy link lets some messages pass
    draw: dict[str, Any] = {}
    boxes: BoxesUsed | None = None
    anchor: AnchorUsed | None = None
    sensor_topic: str | None = None  # the raw image topic, whose draws this other transport of it shares

    @property
    def is_hit(self) -> bool:
        return self.outcome in ("applied", "dropped")

    @property
    def was_in_force(self) -> bool:
        return self.is_hit or self.spared


class Record(VersionedJson):
    """What happened to one message. Times are nanoseconds, `received` and `released` on the driver's clock."""

    sequence: int = 0
    topic: str
    input_stamp: int | None
    output_stamp: int | None
    repeat: int  # how many messages just before this one had the same stamp
    received: int
    released: int | None
    outcome: Outcome
    reason: str | None = None  # set when the message did not get what the scenario asked for
    latched: bool = False  # static tf: holds until the next such record
    amends: int | None = None  # the sequence number of a delayed message that was never released
    loop: int = 0  # how often the clock had jumped back
    fingerprint: str | None = None  # of the input; None for static tf that was sent again
    intensity_max: float | None = None
    sensor: SensorUsed | None = None  # None if no fault decoded the message
    faults: list[FaultEntry]

    @property
    def is_trouble(self) -> bool:
        """Whether the injector, not a fault, decided the message's fate."""
        return self.reason is not None and self.outcome != "dropped"

    def as_message(self) -> Message:
        return Message(LEDGER_STREAM, self.received, self.encode())

    def ahead_of(self, messages: Sequence[Message]) -> "Output":
        return self.received, self.model_dump_json().encode(), messages


# What a file gets for one message: when that was received, its record's JSON (empty if it has none), and the
# messages to write. A fast topic has one for each message, and a class would take five times as long to make.
Output = tuple[int, bytes, Sequence[Message]]


class LedgerFile:
    """The ledger on disk, made on the first record. Each line is flushed, so that it opens after a kill."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines = CountedLines(path)

    def open(self) -> None:
        self.lines.open()

    def append(self, record: Record) -> None:
        self.lines.write(record.model_dump_json())

    def append_message(self, message: Message) -> None:
        """Append a record as it travels on the ledger's topic."""
        self.lines.write(decode_string(message.data))

    def __enter__(self) -> "LedgerFile":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.lines.close()


def read_ledger(path: Path) -> Iterator[Record]:
    return read_lines(path, Record, "ledger", record_lines)


def is_ledger(path: Path) -> bool:
    return Record.is_in(path, as_lines=True)
