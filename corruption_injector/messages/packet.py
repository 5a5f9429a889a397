"""A message of any type, still serialised."""

from __future__ import annotations

import struct
import zlib
from dataclasses import dataclass, replace

from ..durations import SECOND
from . import types
from .cloud import Cloud
from .transforms import Transforms

_ENCAPSULATION_BYTES = 4
_MAX_FRAME_BYTES = 256
_FINGERPRINT_BYTES = 4096


@dataclass(frozen=True)
class Stream:
    """A topic and what it carries."""

    topic: str
    msgtype: str
    has_header: bool

    @classmethod
    def of(cls, topic: str, msgtype: str) -> Stream:
        """For a standard type, whose definition is known."""
        return cls(topic, msgtype, types.starts_with_header(msgtype))

    @property
    def is_tf(self) -> bool:
        return self.msgtype == types.TF_MESSAGE

    @property
    def is_other_sensor(self) -> bool:
        """Whether its name says that its clouds or images are not a LiDAR's or an ordinary camera's."""
        name = self.topic.lower()
        return "radar" in name or "semantic" in name or name.endswith("/events")

    @property
    def is_lidar(self) -> bool:
        return self.msgtype in types.LIDAR_TYPES and not self.is_other_sensor

    @property
    def is_static_tf(self) -> bool:
        return self.is_tf and self.topic.endswith("tf_static")


@dataclass(frozen=True)
class Packet:
    stream: Stream
    data: bytes
    delay: int = 0  # nanoseconds to hold it back
    copies: int = 1

    @property
    def stamp(self) -> int | None:
        """The header's stamp (for tf, the first edge's), read without decoding. None if it has none."""
        offset = _ENCAPSULATION_BYTES + (4 if self.stream.is_tf else 0)
        if not (self.stream.has_header or self.stream.is_tf) or len(self.data) < offset + 8:
            return None
        seconds, nanoseconds = struct.unpack_from(self._stamp_format, self.data, offset)
        return int(seconds * SECOND + nanoseconds)

    @property
    def frame_id(self) -> str | None:
        start = _ENCAPSULATION_BYTES + 12
        if not self.stream.has_header or len(self.data) < start:
            return None
        (length,) = struct.unpack_from(f"{self._stamp_format[0]}I", self.data, start - 4)
        return self.data[start : start + min(length, _MAX_FRAME_BYTES)].rstrip(b"\0").decode(errors="replace")

    @property
    def fingerprint(self) -> str:
        """A checksum of the message's end, which costs next to nothing and is blind to DDS padding."""
        padded_length = len(self.data) + -len(self.data) % 4
        tail = self.data[max(padded_length - _FINGERPRINT_BYTES, _ENCAPSULATION_BYTES) :]
        return zlib.crc32(tail.rstrip(b"\0")).to_bytes(4, "big").hex()

    def restamped(self, stamp: int) -> Packet:
        """Every absolute time that we know of moves with the stamp: tf's other edges, and a cloud's points."""
        shift = stamp - (self.stamp or 0)
        if self.stream.is_tf:
            return replace(self, data=Transforms.decode(self.data).shifted(shift).encode())
        if self.stream.msgtype == types.POINT_CLOUD:
            cloud = Cloud.decode(self.data)
            if (shifted := cloud.with_times_shifted(shift)) is not cloud:
                return replace(self, data=replace(shifted, header=replace(cloud.header, stamp=stamp)).encode())
        packed = struct.pack(self._stamp_format, *divmod(stamp, SECOND))
        rest = memoryview(self.data)[_ENCAPSULATION_BYTES + len(packed) :]
        return replace(self, data=b"".join([self.data[:_ENCAPSULATION_BYTES], packed, rest]))

    @property
    def _stamp_format(self) -> str:
        return "<iI" if self.data[1] & 1 else ">iI"
