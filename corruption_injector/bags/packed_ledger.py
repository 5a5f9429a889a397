"""A bag's ledger in packs, wherever one message for each record would outweigh the recording."""

from collections.abc import Iterable, Iterator

from ..engine.ledger import LEDGER_STREAM, LedgerFile, Output
from ..engine.ledger_pack import MAX_BYTES, PACK_LEAD, PACK_SPAN, Pack
from ..messages.cdr import encode_string
from ..messages.message import Message

# A span's records are packed if those of the span before were this many, and added this share to the bag.
FEWEST_RECORDS, LEAST_SHARE = 50, 0.1
_PACK_RECORDS = 100  # more would hardly compress better
_HELD_BYTES, _LARGEST_PACKED = 32 << 20, MAX_BYTES // _PACK_RECORDS


class LedgerPacker:
    """The writer of a new bag's ledger file, which also orders what is written to the bag.

    A record is always written before its message, so that a bag which is cut short has no faulted message
    that would pass for clean.
    """

    def __init__(self, file: LedgerFile) -> None:
        self.records = self.end = 0
        self.has_latched = False
        self._file = file
        self._is_packing = False
        self._lines: list[bytes] = []  # the records that wait for their pack
        self._times: list[int] = []
        self._held: list[Message] = []  # the messages that wait for those records
        self._count = self._bytes = self._other_bytes = self._first = self._last = 0  # of the span

    def packed(self, outputs: Iterable[Output]) -> Iterator[Message]:
        """Yield what to write to the bag."""
        lines = self._lines
        for time, line, messages in outputs:
            if line:
                if not self._last - PACK_SPAN < time < self._first + PACK_SPAN:
                    yield from self.flush()
                    self._begin_span(time)
                if time > self._last:
                    self._last = time
                elif time < self._first:
                    self._first = time
                self._count += 1
                self._bytes += (size := len(line))
                is_packed = self._is_packing and size < _LARGEST_PACKED and time >= PACK_LEAD
                if not is_packed or len(lines) == _PACK_RECORDS:
                    yield from self.flush()
                if is_packed:
                    lines.append(line)
                    self._times.append(time)
                else:
                    yield self._stored(time, line.decode(), [time], line)
            for message in messages:
                self._other_bytes += len(message.data)
            if not lines:
                yield from messages
                continue
            self._held += messages
            if self._other_bytes > _HELD_BYTES:
                yield from self.flush()

    def flush(self) -> list[Message]:
        """Close the pack of the records that wait, if any do. Returns it, and the messages held for it."""
        if not self._lines:
            return []
        text, times = Pack.of(self._lines).model_dump_json(), self._times
        written = [self._stored(min(times) - PACK_LEAD, text, times, b"".join(self._lines)), *self._held]
        self._lines.clear()
        self._times, self._held = [], []
        return written

    def _begin_span(self, time: int) -> None:
        self._is_packing = self._count >= FEWEST_RECORDS and self._bytes > LEAST_SHARE * self._other_bytes
        self._count = self._bytes = self._other_bytes = 0
        self._first = self._last = time

    def _stored(self, time: int, text: str, received: list[int], records: bytes) -> Message:
        """Write a record or a pack to the file, and return it as a message."""
        self.records += len(received)
        self.end = max(self.end, *received)
        self.has_latched |= b'"latched":true' in records
        self._file.lines.write(text, len(received))
        return Message(LEDGER_STREAM, time, encode_string(text))
