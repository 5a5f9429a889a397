"""ROS 1 bags. rosbags reads only those that were closed, and keeps an index of every message in memory."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from ...durations import SECOND
from .base import Channel, Entry
from .chunked import ChunkedStorage, DamageError, Piece, unpacked

MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _CHUNK, _CHUNK_INFO, _CONNECTION = (bytes([code]) for code in (2, 5, 6, 7))
_MAX_HEADER_BYTES = 1 << 20

Fields = dict[str, bytes]


class Ros1File(ChunkedStorage):
    """A reader of one ROS 1 bag file."""

    kind = "ROS 1"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._channels: dict[bytes, Channel] = {}
        with path.open("rb") as file:
            header = next(_headers(file, len(MAGIC)), (0, {}, 0))[1]
            if header.get("encryptor"):
                raise DamageError("encrypted. Run `rosbag decrypt` on it first")
            if not self._read_index(file, header):
                self.damage, self._channels, self.counts = "cut short", {}, {}
                kinds = (_MESSAGE, _CHUNK, _CONNECTION)
                records = _headers(file, len(MAGIC))
                self.index((offset, length) for offset, fields, length in records if fields["op"] in kinds)

    def parse(self, data: memoryview) -> Iterator[Entry]:
        position = 0
        while position < len(data):
            header, position = _part(data, position)
            body, position = _part(data, position)
            fields, is_whole = _fields(header), position <= len(data)
            if fields.get("op") == _CHUNK:
                yield from self.parse(memoryview(unpacked(self.path, fields["compression"].decode(), body)))
            elif not is_whole:
                raise DamageError("cut short")
            elif fields.get("op") == _MESSAGE:
                if fields["conn"] not in self._channels:
                    raise DamageError("damaged: a message belongs to no connection")
                yield _time(fields["time"]), self._channels[fields["conn"]], bytes(body)
            elif fields.get("op") == _CONNECTION:
                self._add(fields, body)

    def _read_index(self, file: IO[bytes], header: Fields) -> bool:
        """False if there is none, or only a part of it."""
        index_at, chunk_count = (
            int.from_bytes(header.get(key, b""), "little") for key in ("index_pos", "chunk_count")
        )
        if not 0 < index_at <= self.path.stat().st_size:
            return False
        file.seek(index_at)
        data, position, chunks = memoryview(file.read()), 0, []
        try:
            while position < len(data):
                fields, position = _part(data, position)
                body, position = _part(data, position)
                record = _fields(fields)
                if position > len(data):
                    return False
                if record.get("op") == _CONNECTION:
                    self._add(record, body)
                elif record.get("op") == _CHUNK_INFO:
                    chunks.append((record, dict(struct.iter_unpack("<4sI", body))))
        except DamageError:
            return False
        if len(chunks) != chunk_count:
            return False
        for record, counts in (chunk for chunk in chunks if chunk[1]):
            offset, _, length = next(_headers(file, int.from_bytes(record["chunk_pos"], "little")))
            times = _time(record["start_time"]), _time(record["end_time"])
            self.pieces.append(
                Piece(offset, length, *times, frozenset(map(self._channels.__getitem__, counts)))
            )
            for connection, number in counts.items():
                self.counts[self._channels[connection]] += number
        self.start = min((piece.start for piece in self.pieces), default=0)
        self.end = max((piece.end for piece in self.pieces), default=0)
        return True

    def _add(self, record: Fields, body: memoryview) -> None:
        if record["conn"] not in self._channels:
            details = {key: value.decode(errors="replace") for key, value in _fields(body).items()}
            channel = Channel(
                record["topic"].decode(errors="replace"),
                details["type"],
                "ros1",
                details["message_definition"],
                is_latching=details.get("latching") == "1",
            )
            self._channels[record["conn"]], self.counts[channel] = channel, 0


def _headers(file: IO[bytes], offset: int) -> Iterator[tuple[int, Fields, int]]:
    """Each record's offset, header and whole length, as far as the file holds headers."""
    size = file.seek(0, 2)
    while offset + 8 <= size:
        file.seek(offset)
        header_length = int.from_bytes(file.read(4), "little")
        if not 0 < header_length <= min(_MAX_HEADER_BYTES, size - offset - 8):
            return
        fields = _fields(memoryview(file.read(header_length)))
        body_length = int.from_bytes(file.read(4), "little")
        # The chunk that was being written still says that it is empty.
        if fields.get("op") == _CHUNK and not body_length and fields.get("compression") != b"none":
            return
        if "op" not in fields:
            return
        length = min(8 + header_length + body_length, size - offset)
        yield offset, fields, length
        offset += length


def _part(data: memoryview, position: int) -> tuple[memoryview, int]:
    """The bytes that follow a length, and where they should end."""
    if position + 4 > len(data):
        raise DamageError("cut short")
    end = position + 4 + int.from_bytes(data[position : position + 4], "little")
    return data[position + 4 : end], end


def _fields(header: memoryview) -> Fields:
    fields, position = {}, 0
    while position + 4 <= len(header):
        field, position = _part(header, position)
        name, _, value = bytes(field).partition(b"=")
        fields[name.decode(errors="replace")] = value
    return fields


def _time(field: bytes) -> int:
    seconds, nanoseconds = struct.unpack("<II", field)
    return int(seconds * SECOND + nanoseconds)
