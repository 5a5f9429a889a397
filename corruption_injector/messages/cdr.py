"""Serialised ROS 2 messages in and out, through rosbags."""

import io
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rosbags.serde import SerdeError
from rosbags.typesys.store import Typestore

from ..durations import SECOND
from ..errors import InputError
from . import types

NO_BYTES = np.zeros(0, dtype=np.uint8)
STRING_START = 8  # of the text in a std_msgs/String


class DecodeError(InputError):
    """Bytes that are not a valid message of their type."""


@dataclass(frozen=True)
class Header:
    """A std_msgs/Header, with its stamp in nanoseconds."""

    stamp: int  # nanoseconds
    frame_id: str

    @classmethod
    def from_wire(cls, header: Any) -> "Header":
        return cls(header.stamp.sec * SECOND + header.stamp.nanosec, header.frame_id)

    def to_wire(self) -> Any:
        return build(types.HEADER, _time(self.stamp), self.frame_id)


def build(msgtype: str, *fields: Any, **named_fields: Any) -> Any:
    return types.typestore().types[msgtype](*fields, **named_fields)


def deserialize(data: bytes, msgtype: str, store: Typestore | None = None) -> Any:
    """Numeric arrays in the result are views of `data`, unless a big-endian machine serialised it."""
    try:
        return (store or types.typestore()).deserialize_cdr(memoryview(data), msgtype)
    except (SerdeError, AssertionError, IndexError) as error:
        raise DecodeError(f"the message is cut short or is not a {msgtype} ({len(data)} bytes)") from error


def serialize(message: Any) -> bytes:
    return bytes(types.typestore().serialize_cdr(message, message.__msgtype__, little_endian=True))


def serialize_with_payload(message: Any, payload: NDArray[np.uint8], bytes_after: int = 0) -> bytes:
    """Serialise with `payload` in place of the message's empty `data`, copying it once instead of twice."""
    shell = serialize(message)
    end = len(shell) - bytes_after
    return b"".join([shell[: end - 4], struct.pack("<I", payload.size), payload.ravel().data, shell[end:]])


def with_end_edited(
    serialise: Callable[[], bytes], size: int, edit: Callable[[NDArray[np.uint8]], None]
) -> bytes:
    """Return new bytes after `edit` has changed their last `size`. BytesIO lends them out without a copy."""
    buffer = io.BytesIO(serialise())
    edit(np.frombuffer(buffer.getbuffer(), np.uint8)[-size:])
    return buffer.getvalue()


def encode_string(text: str) -> bytes:
    utf8 = text.encode()  # written by hand, as the ledger has one for every faulted message
    return b"\0\1\0\0%s%s\0" % ((len(utf8) + 1).to_bytes(4, "little"), utf8)


def decode_string(data: bytes) -> str:
    return str(deserialize(data, types.STRING).data)


def encode_clock(nanoseconds: int) -> bytes:
    return serialize(build(types.CLOCK, _time(nanoseconds)))


def decode_clock(data: bytes) -> int:
    clock = deserialize(data, types.CLOCK).clock
    return int(clock.sec * SECOND + clock.nanosec)


def _time(nanoseconds: int) -> Any:
    return build("builtin_interfaces/msg/Time", *divmod(nanoseconds, SECOND))
