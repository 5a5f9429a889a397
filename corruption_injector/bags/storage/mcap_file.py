"""MCAP files of the ros2 or ros1 profile, with or without their summary."""

import struct
import zlib
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.summary import Summary

from .base import Channel, Entry
from .chunked import ChunkedStorage, DamageError, Piece, unpacked
from .recorded_qos import read_qos

MAGIC = b"\x89MCAP0\r\n"
_RECORD = struct.Struct("<BQ")  # opcode, length
_MESSAGE = struct.Struct("<HIQQ")  # channel, sequence, log time, publish time
_CHUNK = struct.Struct("<QQQII")  # start, end, size, checksum, the length of the compression's name
_MESSAGE_OPCODE = Opcode.MESSAGE.value  # an enum is slow to look up for each message
_WITH_CONTENT = (Opcode.SCHEMA, Opcode.CHANNEL, Opcode.MESSAGE, Opcode.CHUNK)
_DEFINITION_ENCODINGS = ("ros2msg", "ros2idl", "ros1msg")


class McapFile(ChunkedStorage):
    """A reader of one MCAP file."""

    kind = "MCAP"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._schemas: dict[int, records.Schema] = {}
        self._channels: dict[int, Channel] = {}
        summary = self._summary()
        if (
            summary
            and summary.chunk_indexes
            and summary.statistics
            and summary.statistics.channel_message_counts
        ):
            self._take(summary, summary.statistics)
        else:
            self.index(self._stretches())

    def parse(self, data: memoryview) -> Iterator[Entry]:
        position, size = 0, len(data)
        while position < size:
            start = position + _RECORD.size
            if start > size:
                raise DamageError("cut short")
            opcode, length = _RECORD.unpack_from(data, position)
            position = start + length
            if opcode == _MESSAGE_OPCODE and position <= size:
                number, _, time, _ = _MESSAGE.unpack_from(data, start)
                if number not in self._channels:
                    raise DamageError("damaged: a message belongs to no channel")
                yield time, self._channels[number], data[start + _MESSAGE.size : position].tobytes()
                continue
            body = data[start:position]
            if opcode == Opcode.CHUNK:
                yield from self._parse_chunk(body, is_whole=position <= size)
            elif position > size:
                raise DamageError("cut short")
            elif opcode == Opcode.SCHEMA:
                schema = records.Schema.read(ReadDataStream(BytesIO(body)))
                self._schemas[schema.id] = schema
            elif opcode == Opcode.CHANNEL:
                self._add(records.Channel.read(ReadDataStream(BytesIO(body))))

    def _parse_chunk(self, body: memoryview, *, is_whole: bool) -> Iterator[Entry]:
        if len(body) < _CHUNK.size:
            raise DamageError("cut short")
        _, _, size, checksum, name_length = _CHUNK.unpack_from(body)
        name_end = _CHUNK.size + name_length
        content = unpacked(
            self.path, str(body[_CHUNK.size : name_end], "ascii", "replace"), body[name_end + 8 :]
        )
        if is_whole and (len(content) != size or (checksum and checksum != zlib.crc32(content))):
            raise DamageError("damaged: a chunk fails its checksum")
        yield from self.parse(memoryview(content))

    def _summary(self) -> Summary | None:
        with self.path.open("rb") as file:
            file.seek(max(self.path.stat().st_size - len(MAGIC), 1))
            if file.read() != MAGIC:
                self.damage = "cut short"
                return None
            file.seek(0)
            return SeekingReader(file).get_summary()

    def _take(self, summary: Summary, statistics: records.Statistics) -> None:
        self._schemas = summary.schemas
        for record in summary.channels.values():
            self._add(record)
        for number, channel in self._channels.items():
            self.counts[channel] = statistics.channel_message_counts.get(number, 0)
        shared: dict[Any, frozenset[Channel] | None] = {(): None}
        for chunk in summary.chunk_indexes:
            numbers = tuple(chunk.message_index_offsets)
            if numbers not in shared:
                shared[numbers] = frozenset(self._channels[number] for number in numbers)
            times = chunk.message_start_time, chunk.message_end_time
            self.pieces.append(Piece(chunk.chunk_start_offset, chunk.chunk_length, *times, shared[numbers]))
        self.start, self.end = statistics.message_start_time, statistics.message_end_time

    def _stretches(self) -> Iterator[tuple[int, int]]:
        size, offset = self.path.stat().st_size, len(MAGIC)
        with self.path.open("rb") as file:
            while offset + _RECORD.size <= size:
                file.seek(offset)
                opcode, length = _RECORD.unpack(file.read(_RECORD.size))
                if opcode in (0, Opcode.DATA_END):  # a power loss can leave zeros
                    return
                if opcode in _WITH_CONTENT:
                    yield offset, min(_RECORD.size + length, size - offset)
                offset += _RECORD.size + length

    def _add(self, record: records.Channel) -> None:
        if record.id in self._channels:
            return
        schema = self._schemas.get(record.schema_id)
        is_defined = schema is not None and schema.encoding in _DEFINITION_ENCODINGS
        channel = Channel(
            record.topic,
            schema.name if schema else "",
            record.message_encoding,
            schema.data.decode(errors="replace") if schema and is_defined else "",
            record.metadata.get("topic_type_hash", ""),
            read_qos(record.metadata.get("offered_qos_profiles", "")),
            record.metadata.get("latching", "").lower() in ("1", "true"),
        )
        self._channels[record.id], self.counts[channel] = channel, 0
