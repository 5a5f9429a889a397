"""The record of what was injected, and when."""

from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import Any, Literal, TextIO

import numpy as np
from pydantic import BaseModel

from ..messages.objects import Objects
from ..messages.versioned import VersionedJson, read_lines

LEDGER_FILE = "ledger.jsonl"

Outcome = Literal["applied", "dropped", "skipped", "failed", "shed"]


class BoxesUsed(BaseModel):
    """What an object fault was given, in the frame of its message."""

    stamp: int
    ids: tuple[str, ...]
    boxes: list[list[float]]  # centre x, y, z, length, width, height, and a quaternion x, y, z, w

    @classmethod
    def of(cls, objects: Objects) -> "BoxesUsed":
        rows = np.hstack([objects.boxes.centers, objects.boxes.sizes, objects.boxes.quaternions])
        return cls(stamp=objects.header.stamp, ids=objects.ids, boxes=rows.round(4).tolist())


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

    @property
    def was_in_force(self) -> bool:
        return self.outcome in ("applied", "dropped") or self.spared


class Record(VersionedJson):
    """Times are integer nanoseconds. `received` and `released` are on the driver's clock."""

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
    faults: list[FaultEntry]

    @property
    def is_trouble(self) -> bool:
        """Whether the injector, not a fault, decided the message's fate."""
        return self.reason is not None and self.outcome != "dropped"


class LedgerFile:
    """Append-only, and flushed line by line, so that it opens after a kill. Made on the first record."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file: TextIO | None = None

    def open(self) -> TextIO:
        if self._file is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("w", encoding="utf-8", buffering=1)
        return self._file

    def append(self, record: Record) -> None:
        self.open().write(record.model_dump_json() + "\n")

    def __enter__(self) -> "LedgerFile":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._file is not None:
            self._file.close()


def read_ledger(path: Path) -> Iterator[Record]:
    return read_lines(path, Record, "ledger")


def is_ledger(path: Path) -> bool:
    return Record.is_in(path, as_lines=True)
