"""A serialised message of any type, and the stream that it travels on."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from ..durations import SECOND
from ..errors import InputError, LocatedError
from . import types
from .cloud import Cloud
from .livox import LivoxScan
from .topic_names import absolute_topic
from .transforms import Transforms

_ENCAPSULATION_BYTES = 4
_STAMP_END = _ENCAPSULATION_BYTES + 8
_FRAME_START = _STAMP_END + 4
_MAX_FRAME_BYTES = 256
_FINGERPRINT_BYTES = 4096
_WORTH_A_VIEW = 4096  # bytes: fewer are quicker to copy
_STAMPS = struct.Struct(">iI"), struct.Struct("<iI")  # by the byte order in the encapsulation
_HOLDING_TIMES = frozenset((types.TF_MESSAGE, types.POINT_CLOUD, *types.LIVOX_TYPES))


@dataclass(frozen=True)
class Stream:
    """A topic and the type that it carries. The topic's name is always absolute."""

    topic: str
    msgtype: str
    has_header: bool
    definition: str = field(default="", compare=False, repr=False)  # as a bag stores it. Empty: a standard type
    # Stored, as they are asked several times for each message.
    is_tf: bool = field(init=False, compare=False, repr=False)
    is_static_tf: bool = field(init=False, compare=False, repr=False)
    stamp_offset: int | None = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "topic", absolute_topic(self.topic))
        object.__setattr__(self, "is_tf", self.msgtype == types.TF_MESSAGE)
        object.__setattr__(self, "is_static_tf", self.is_tf and self.topic.endswith("tf_static"))
        offset = _ENCAPSULATION_BYTES + 4 * self.is_tf  # tf begins with its number of edges
        object.__setattr__(self, "stamp_offset", offset if self.has_header or self.is_tf else None)

    def __hash__(self) -> int:
        return hash(self.topic)

    @classmethod
    def of(cls, topic: str, msgtype: str) -> Stream:
        """Return the stream of a standard type, whose definition is known."""
        return cls(topic, msgtype, types.starts_with_header(msgtype))


class Message(NamedTuple):
    """One serialised message on a stream, and when it is delivered."""

    stream: Stream
    time: int  # nanoseconds on the driver's clock: a bag's log time, or the arrival at a node
    data: bytes

    @property
    def topic(self) -> str:
        return self.stream.topic

    @property
    def msgtype(self) -> str:
        return self.stream.msgtype

    @property
    def stamp(self) -> int | None:
        """The header's stamp (for tf, the first edge's), read without decoding. None if it has none."""
        offset, data = self.stream.stamp_offset, self.data
        if offset is None:
            return None
        try:
            seconds, nanoseconds = _STAMPS[data[1] & 1].unpack_from(data, offset)
        except (IndexError, struct.error):
            return None
        stamp: int = seconds * SECOND + nanoseconds
        return stamp

    @property
    def frame_id(self) -> str | None:
        """The header's frame, read without decoding. None if it has none."""
        if not self.stream.has_header or len(self.data) < _FRAME_START:
            return None
        return self.data[_FRAME_START : self._frame_end].rstrip(b"\0").decode(errors="replace")

    @property
    def body(self) -> bytes:
        """All that follows the header, less the copies of its stamp that objects carry, and DDS's padding."""
        if self.frame_id is None:
            return self.data[_ENCAPSULATION_BYTES:].rstrip(b"\0")
        body, stamp = self.data[self._frame_end :], self.data[_ENCAPSULATION_BYTES:_STAMP_END]
        return (body.replace(stamp, b"") if self.stamp else body).rstrip(b"\0")

    @property
    def fingerprint(self) -> str:
        """A checksum of the message's end, which costs next to nothing and is blind to DDS padding."""
        data = self.data
        start = _ENCAPSULATION_BYTES
        if len(data) > _FINGERPRINT_BYTES:
            start = (len(data) + 3 & -4) - _FINGERPRINT_BYTES  # from the end of the padded message
        return zlib.crc32(data[start:].rstrip(b"\0")).to_bytes(4, "big").hex()

    def with_data(self, data: bytes) -> Message:
        return Message(self.stream, self.time, data)

    def at(self, time: int) -> Message:
        """Return the same message, delivered at another time."""
        return new_message((self.stream, time, self.data))

    def restamped(self, stamp: int) -> Message:
        """Return it with a new stamp. tf's other edges and a cloud's absolute point times move with it."""
        stream, time, data = self
        if stream.msgtype in _HOLDING_TIMES:
            shift = stamp - (self.stamp or 0)
            if stream.is_tf:
                return self.with_data(Transforms.decode(data).shifted(shift).encode())
            if stream.msgtype in types.LIVOX_TYPES:
                return self.with_data(LivoxScan.decode(data).restamped(stamp).encode())
            cloud = Cloud.decode(data)
            if (shifted := cloud.with_times_shifted(shift)) is not cloud:
                return self.with_data(replace(shifted, header=replace(cloud.header, stamp=stamp)).encode())
        packed = _STAMPS[data[1] & 1].pack(stamp // SECOND, stamp % SECOND)
        rest = (memoryview(data) if len(data) > _WORTH_A_VIEW else data)[_STAMP_END:]
        return new_message((stream, time, data[:_ENCAPSULATION_BYTES] + packed + rest))

    def blamed_for(self, error: InputError) -> InputError:
        """Return the error with this message's topic and time in front, unless it names a message already."""
        if isinstance(error, LocatedError):
            return error
        return LocatedError(f"{self.topic}, at log time {self.time / SECOND:.3f}: {str(error).rstrip('.')}.")

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Say which message it was that could not be used."""
        try:
            yield
        except InputError as error:
            raise self.blamed_for(error) from error

    @property
    def _frame_end(self) -> int:
        length = self.data[_FRAME_START - 4 : _FRAME_START]
        return _FRAME_START + min(
            int.from_bytes(length, "little" if self.data[1] & 1 else "big"), _MAX_FRAME_BYTES
        )


# `Message(*fields)` in half the time, for the loops that every message of a bag goes through.
new_message: Callable[[tuple[Stream, int, bytes]], Message] = partial(tuple.__new__, Message)
