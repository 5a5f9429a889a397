"""Livox's CustomMsg, whose points are read in place as a cloud."""

from __future__ import annotations

import struct
from dataclasses import dataclass, replace

import numpy as np

from ..durations import SECOND
from .cdr import DecodeError, Header
from .cloud import MAX_SCAN_TIME, Cloud, Field

_FIELDS = (
    Field("offset_time", 0, 6, 1),
    *(Field(axis, 4 + 4 * place, 7, 1) for place, axis in enumerate("xyz")),
    *(Field(name, 16 + place, 2, 1) for place, name in enumerate(("reflectivity", "tag", "line"))),
)
# CDR pads each point but the last.
_POINT_BYTES, _POINT_STEP = 19, 20
# timebase, point_num, lidar_id with three reserved bytes, and the length of points.
_COUNTS = "QI4sI"
_COUNTS_BYTES = struct.calcsize(f"<{_COUNTS}")
_ENCAPSULATION = b"\0\1\0\0"
_FRAME_START = 16
_DAMAGED = "the message is cut short or is not a Livox CustomMsg"


@dataclass(frozen=True, eq=False)
class LivoxScan:
    """One CustomMsg."""

    cloud: Cloud
    timebase: int  # the time that each point's offset_time counts from
    device: bytes  # lidar_id and the reserved bytes

    @classmethod
    def decode(cls, data: bytes) -> LivoxScan:
        order = "<" if data[1:2] == b"\1" else ">"
        header, end = _header(data, order, frame_terminator=1)
        start = end + -(end - len(_ENCAPSULATION)) % 8
        timebase, device, count, body = _counts(data, order, start)
        if not 0 <= len(body) - max(count * _POINT_STEP - 1, 0) < 4:
            raise DecodeError(f"{_DAMAGED} ({len(data)} bytes)")
        points = np.zeros(count * _POINT_STEP, np.uint8)
        points[: len(body)] = body[: len(points)]
        return cls(_cloud(header, points, is_bigendian=order == ">"), timebase, device)

    @classmethod
    def from_ros1(cls, data: bytes) -> LivoxScan:
        """ROS 1 has a sequence number where CDR names its byte order, and pads nothing."""
        header, end = _header(data, "<", frame_terminator=0)
        timebase, device, count, body = _counts(data, "<", end)
        if len(body) != count * _POINT_BYTES:
            raise DecodeError(f"{_DAMAGED} ({len(data)} bytes)")
        points = np.pad(body.reshape(count, _POINT_BYTES), ((0, 0), (0, _POINT_STEP - _POINT_BYTES)))
        return cls(_cloud(header, points.ravel(), is_bigendian=False), timebase, device)

    def encode(self) -> bytes:
        cloud, order = self.cloud, ">" if self.cloud.is_bigendian else "<"
        frame = cloud.header.frame_id.encode(errors="surrogateescape") + b"\0"
        header = struct.pack(f"{order}iII", *divmod(cloud.header.stamp, SECOND), len(frame)) + frame
        counts = struct.pack(order + _COUNTS, self.timebase, cloud.width, self.device, cloud.width)
        start = bytes(4) if cloud.is_bigendian else _ENCAPSULATION
        return b"".join([start, header, bytes(-len(header) % 8), counts, cloud.data[:-1].data])

    def restamped(self, stamp: int) -> LivoxScan:
        """Return it with a new stamp. The points' times move with it, if they are on the same clock."""
        header = self.cloud.header
        is_same_clock = self.timebase and abs(self.timebase - header.stamp) < MAX_SCAN_TIME
        timebase = max(self.timebase + stamp - header.stamp, 0) if is_same_clock else self.timebase
        return LivoxScan(replace(self.cloud, header=replace(header, stamp=stamp)), timebase, self.device)


def _header(data: bytes, order: str, frame_terminator: int) -> tuple[Header, int]:
    if len(data) < _FRAME_START:
        raise DecodeError(f"{_DAMAGED} ({len(data)} bytes)")
    seconds, nanoseconds, length = struct.unpack_from(f"{order}iII", data, len(_ENCAPSULATION))
    end = _FRAME_START + length
    frame = bytes(data[_FRAME_START : end - frame_terminator]).decode(errors="surrogateescape")
    return Header(seconds * SECOND + nanoseconds, frame), end


def _counts(data: bytes, order: str, start: int) -> tuple[int, bytes, int, np.ndarray]:
    if len(data) < start + _COUNTS_BYTES:
        raise DecodeError(f"{_DAMAGED} ({len(data)} bytes)")
    timebase, _, device, count = struct.unpack_from(order + _COUNTS, data, start)
    return timebase, device, count, np.frombuffer(data, np.uint8)[start + _COUNTS_BYTES :]


def _cloud(header: Header, points: np.ndarray, *, is_bigendian: bool) -> Cloud:
    count = len(points) // _POINT_STEP
    return Cloud(header, 1, count, _FIELDS, is_bigendian, _POINT_STEP, len(points), points, True)
