"""A bag's ledger in packs, wherever one message for each record would outweigh the recording."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from ..engine.ledger import LEDGER_STREAM, LedgerFile
from ..engine.ledger_pack import MAX_BYTES, PACK_LEAD, PACK_SPAN, Pack
from ..messages.cdr import STRING_START, encode_string
from ..messages.message import Message

# A span's records are packed if those of the span before were this many, and added this share to the bag.
FEWEST_RECORDS, LEAST_SHARE = 50, 0.1
_PACK_RECORDS = 100  # more would hardly compress better
_HELD_BYTES, _LARGEST_PACKED = 32 << 20, MAX_BYTES // _PACK_RECORDS
_TIME = attrgetter("time")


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
        self._pending: list[Message] = []
        self._held: list[Message] = []  # other messages, until the pending records are written
        self._count = self._bytes = self._other_bytes = self._first = self._last = 0  # of the span

    def packed(self, messages: Iterable[Message]) -> Iterator[Message]:
        """Take messages, and records as `Record.as_message` gives them. Yield what to write to the bag."""
        for message in messages:
            stream, time, data = message
            if stream is not LEDGER_STREAM:
                self._other_bytes += len(data)
                if not self._pending:
                    yield message
                    continue
                self._held.append(message)
                if self._other_bytes > _HELD_BYTES:
                    yield from self.flush()
                continue
            if not self._last - PACK_SPAN < time < self._first + PACK_SPAN:
                yield from self.flush()
                self._begin_span(time)
            if time > self._last:
                self._last = time
            elif time < self._first:
                self._first = time
            self._count += 1
            self._bytes += len(data)
            if not self._is_packing or len(data) >= _LARGEST_PACKED or time < PACK_LEAD:
                yield from self.flush()
                self._note([message], data)
                self._file.append_message(message)
                yield message
                continue
            if len(self._pending) == _PACK_RECORDS:
                yield from self.flush()
            self._pending.append(message)

    def flush(self) -> list[Message]:
        """Close the pack of the records that wait, if any do. Returns it, and the messages held for it."""
        records, held, self._pending, self._held = self._pending, self._held, [], []
        if not records:
            return []
        lines = [each.data[STRING_START:-1] for each in records]
        self._note(records, b"".join(lines))
        text = Pack.of(lines).model_dump_json()
        self._file.lines.write(text, len(records))
        return [Message(LEDGER_STREAM, min(map(_TIME, records)) - PACK_LEAD, encode_string(text)), *held]

    def _begin_span(self, time: int) -> None:
        self._is_packing = self._count >= FEWEST_RECORDS and self._bytes > LEAST_SHARE * self._other_bytes
        self._count = self._bytes = self._other_bytes = 0
        self._first = self._last = time

    def _note(self, records: list[Message], text: bytes) -> None:
        self.records += len(records)
        self.end = max(self.end, *map(_TIME, records))
        self.has_latched |= b'"latched":true' in text
