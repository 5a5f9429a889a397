"""Files whose messages lie in chunks: MCAP and ROS 1."""

import bz2
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from io import BytesIO
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import IO, NamedTuple

import lz4.frame
import zstandard

from .backlog import Backlog
from .base import MAX_MESSAGE_BYTES, Channel, Entry, Storage, TooLargeError, in_time_order

# Messages that lie in no chunk are read in runs of about this size.
RUN_BYTES = 4 << 20


class Piece(NamedTuple):
    """A chunk's place in its file, with its time span and channels."""

    offset: int
    length: int
    start: int
    end: int
    channels: frozenset[Channel] | None  # None: unknown


class ChunkedStorage(Storage):
    """The base of readers for files that keep their messages in chunks."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.pieces: list[Piece] = []

    def parse(self, data: memoryview) -> Iterator[Entry]:
        """The whole messages in a stretch of the file."""
        raise NotImplementedError

    def entries(self, channels: Collection[Channel], since: int = 0) -> Iterator[Entry]:
        wanted = frozenset(channels)
        with self.path.open("rb") as file, Backlog(list(wanted)) as backlog:

            def read(piece: Piece) -> Iterator[Entry]:
                return backlog.hold(self._read(file, piece, wanted))

            pieces = (piece for piece in self._holding(wanted) if piece.end >= since)
            yield from in_time_order((piece.start, partial(read, piece)) for piece in pieces)

    def last_time(self, channel: Channel) -> int:
        latest = 0
        with self.path.open("rb") as file:
            for piece in sorted(self._holding({channel}), key=attrgetter("end"), reverse=True):
                if piece.end <= latest:
                    break
                latest = max([latest, *(time for time, _, _ in self._read(file, piece, {channel}))])
        return latest

    def index(self, stretches: Iterable[tuple[int, int]]) -> None:
        """For a file with no index of its own: read all that can be read. Stretches are (offset, length)."""
        with self.path.open("rb") as file:
            for offset, length in _joined(stretches):
                found: list[tuple[int, Channel]] = []
                try:
                    found.extend(entry[:2] for entry in self.parse(self._load(file, offset, length)))
                except DamageError as error:
                    self.damage = self.damage or str(error)
                for _, channel in found:
                    self.counts[channel] += 1
                if times := [time for time, _ in found]:
                    channels = frozenset(channel for _, channel in found)
                    self.pieces.append(Piece(offset, length, min(times), max(times), channels))
        self.start = min((piece.start for piece in self.pieces), default=0)
        self.end = max((piece.end for piece in self.pieces), default=0)

    def _holding(self, wanted: Collection[Channel]) -> list[Piece]:
        return [
            piece for piece in self.pieces if piece.channels is None or not piece.channels.isdisjoint(wanted)
        ]

    def _read(self, file: IO[bytes], piece: Piece, wanted: Collection[Channel]) -> list[Entry]:
        found: list[Entry] = []
        try:
            for entry in self.parse(self._load(file, piece.offset, piece.length)):
                if entry[1] in wanted:
                    found.append(entry)
        except DamageError:
            if self.damage is None:  # otherwise it was found, and reported, when the file was opened
                raise
        return sorted(found, key=itemgetter(0))

    def _load(self, file: IO[bytes], offset: int, length: int) -> memoryview:
        if length > MAX_MESSAGE_BYTES + RUN_BYTES:
            raise TooLargeError(self.path, length)
        file.seek(offset)
        return memoryview(file.read(length))


class DamageError(Exception):
    """The error for a damaged bag file. Its text completes "The file is ..."."""


def unpacked(path: Path, compression: str, data: bytes | memoryview) -> bytes | memoryview:
    """As much as can be had, if the data is cut short."""
    limit = MAX_MESSAGE_BYTES + RUN_BYTES
    try:
        if compression in ("", "none"):
            return data
        if compression == "zstd":
            result = _read_up_to(zstandard.ZstdDecompressor().stream_reader(BytesIO(data)), limit + 1)
        elif compression == "lz4":
            result = lz4.frame.LZ4FrameDecompressor().decompress(data, limit + 1)
        elif compression == "bz2":
            result = bz2.BZ2Decompressor().decompress(data, limit + 1)
        else:
            raise DamageError(f"compressed with '{compression}', which is not supported")
    except (zstandard.ZstdError, RuntimeError, OSError) as error:
        raise DamageError(f"damaged inside its {compression} data") from error
    if len(result) > limit:
        raise TooLargeError(path, len(result))
    return result


def _read_up_to(stream: IO[bytes], limit: int) -> bytes:
    parts, size = [], 0
    while size < limit and (part := stream.read(RUN_BYTES)):
        parts.append(part)
        size += len(part)
    return b"".join(parts)


def _joined(stretches: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Small neighbours as one, so that there is not a piece for each loose message."""
    first = total = 0
    for offset, length in stretches:
        if total and (offset != first + total or total + length > RUN_BYTES // 4):
            yield first, total
            total = 0
        first, total = first if total else offset, total + length
    if total:
        yield first, total
