"""Proof of how far the ledger is complete. A clean message has no record, so silence alone proves nothing."""

import secrets
from collections import defaultdict
from threading import Lock

from pydantic import Field

from ..durations import MILLISECOND
from ..messages import types
from ..messages.message import Message
from ..messages.versioned import VersionedJson
from .ledger import Record

WATERMARK_PERIOD = 100 * MILLISECOND
SENSOR_TYPES = (*types.LIDAR_TYPES, types.IMAGE, types.COMPRESSED_IMAGE)


def watermark_topic(ledger_topic: str) -> str:
    return f"{ledger_topic}/watermark"


class Watermark(VersionedJson):
    """The message that says how far the ledger is complete.

    Says that each message which the injector had by `time` is clean, or has a record below `sequence`.
    """

    run: str  # another one is another injector
    number: int
    time: int  # on the injector's clock. 0: that has not started
    loop: int = 0
    sequence: int
    behind: dict[str, int] = Field(default_factory=dict)  # for these topics it holds only until so much earlier
    stamps: dict[str, list[int]] = Field(default_factory=dict)  # of all messages since the last watermark
    received: dict[str, dict[int, int]] = Field(default_factory=dict)  # of scans and images, by stamp
    sensors: dict[str, str] = Field(default_factory=dict)  # the frame of each LiDAR and camera
    latched: dict[str, int] = Field(default_factory=dict)  # the record that holds for each static tf topic
    doubt: str | None = None  # why it proves nothing since the last watermark
    is_final: bool = False  # no message comes after it


class Watermarker:
    """The issuer of watermarks, which follows messages from arrival to record on any thread."""

    def __init__(self) -> None:
        self._run, self._number, self._sequence = secrets.token_hex(4), 0, 0
        self._stamps: defaultdict[str, list[int]] = defaultdict(list)
        self._received: defaultdict[str, dict[int, int]] = defaultdict(dict)
        self._sensors: dict[str, str] = {}
        self._latched: dict[str, int] = {}
        self._unsettled: dict[int, tuple[Message, int]] = {}  # by identity, with the schedule time of arrival
        self._lock = Lock()

    def hear(self, message: Message, clock: int) -> None:
        if message.stream.is_static_tf:
            return
        with self._lock:
            self._stamps[message.topic].append(stamp := message.stamp or message.time)
            if message.msgtype in SENSOR_TYPES:
                self._received[message.topic].setdefault(stamp, clock)
                if message.topic not in self._sensors:
                    self._sensors[message.topic] = message.frame_id or ""

    def list_stamp(self, topic: str, stamp: int) -> None:
        """Note a message of which only the record is left."""
        with self._lock:
            self._stamps[topic].append(stamp)

    def begin(self, message: Message, elapsed: int) -> None:
        with self._lock:
            self._unsettled[id(message)] = message, elapsed

    def end(self, message: Message) -> None:
        """Call it once the message's record, if it gets one, has been counted."""
        with self._lock:
            self._unsettled.pop(id(message), None)

    def count(self, record: Record) -> None:
        with self._lock:
            self._sequence = max(self._sequence, record.sequence + 1)
            if record.latched:
                self._latched[record.topic] = record.sequence

    def issue(self, now: int, elapsed: int = 0, loop: int = 0) -> Watermark:
        with self._lock:
            stamps, self._stamps = self._stamps, defaultdict(list)
            received, self._received = self._received, defaultdict(dict)
            self._number += 1
            return Watermark(
                run=self._run,
                number=self._number,
                time=now,
                loop=loop,
                sequence=self._sequence,
                behind={each.topic: elapsed - since for each, since in reversed(self._unsettled.values())},
                stamps=stamps,
                received=received,
                sensors=self._sensors,
                latched=self._latched,
            )
