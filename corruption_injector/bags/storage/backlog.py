"""Messages that have been read and wait for their turn, as when delays make many chunks overlap in time."""

import os
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from tempfile import TemporaryFile
from typing import IO

from .base import NOT_YET, Channel, Entry

HELD_BYTES = 16 << 20
_FILE_BYTES = 64 << 20
_ENTRY_BYTES = 150  # what Python needs for each, beside its payload
_HEAD = struct.Struct("<QII")  # log time, channel, length


class Backlog(AbstractContextManager["Backlog"]):
    """The open chunks of one reading. Past `HELD_BYTES` they wait in temporary files, which go once read."""

    def __init__(self, channels: Sequence[Channel]) -> None:
        self._channels, self._numbers = channels, {channel: number for number, channel in enumerate(channels)}
        self._held = 0
        self._readers: Counter[IO[bytes]] = Counter()  # by file, oldest first

    def hold(self, entries: list[Entry]) -> Iterator[Entry]:
        """Returns the same entries, as a piece for `in_time_order`."""
        size = sum(len(data) for _, _, data in entries) + _ENTRY_BYTES * len(entries)
        if not self._held or self._held + size <= HELD_BYTES:
            self._held += size
            return self._from_memory(entries, size)
        file = next(reversed(self._readers), None)
        if file is None or file.tell() > _FILE_BYTES:
            file = TemporaryFile()  # noqa: SIM115 - closed by its last reader
        self._readers[file] += 1
        start = file.tell()
        for time, channel, data in entries:
            file.writelines((_HEAD.pack(time, self._numbers[channel], len(data)), data))
        file.flush()
        return self._from_file(file, start, file.tell())

    def __exit__(self, *error: object) -> None:
        for file in self._readers:
            file.close()

    def _from_memory(self, entries: list[Entry], size: int) -> Iterator[Entry]:
        yield from entries
        self._held -= size

    def _from_file(self, file: IO[bytes], offset: int, end: int) -> Iterator[Entry]:
        while offset < end:
            time, number, length = _HEAD.unpack(os.pread(file.fileno(), _HEAD.size, offset))
            yield time, NOT_YET, b""
            yield time, self._channels[number], os.pread(file.fileno(), length, offset + _HEAD.size)
            offset += _HEAD.size + length
        self._readers[file] -= 1
        if not self._readers[file]:
            del self._readers[file]
            file.close()
