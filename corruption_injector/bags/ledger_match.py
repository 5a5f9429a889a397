"""Finds the message of a clean bag that each ledger record is about."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ..engine.ledger import Record
from ..messages import types
from ..messages.message import Stream
from .ledger_store import Brief, LedgerStore
from .playlist import LOOP_GAP, RUN_OUT
from .reader import Bag
from .topic import Topic

# Other types have alignment padding at their end, which a publisher may fill with anything.
_EXACTLY_KNOWN = (types.POINT_CLOUD, types.IMAGE, types.COMPRESSED_IMAGE)
# A lap is one time through the bag, and a place is a message's number on its topic.
_TABLES = """
CREATE TABLE messages (topic, stamp, fingerprint, time, place);
CREATE INDEX by_content ON messages (topic, stamp, fingerprint, time, place);
CREATE TABLE matches (lap, topic, place, sequence, received, time, PRIMARY KEY (lap, topic, place));
CREATE INDEX by_arrival ON matches (received);
CREATE TABLE resends (lap, time, topic, sequence);
"""


class Resend(NamedTuple):
    """Static tf that was sent again."""

    time: int  # log time
    topic: Topic
    record: Record


class _Candidate(NamedTuple):
    place: int
    time: int


_BEFORE_ALL = _Candidate(-1, -(2**63))


class Matcher:
    """A matcher of ledger records to a bag's messages, for each lap of a run that looped.

    The pairs are kept on disk.
    """

    def __init__(self, bag: Bag, ledger: LedgerStore) -> None:
        self._bag, self._ledger, self._execute = bag, ledger, ledger.scratch.execute
        self._topics = {name: topic for name in sorted(ledger.topics()) if (topic := bag.get(name))}
        self.topics = list(self._topics.values())  # those that the ledger is about
        self._last: dict[str, tuple[int, _Candidate]] = {}  # the lap and message of each topic's latest match
        ledger.scratch.executescript(_TABLES)
        ledger.scratch.executemany("INSERT INTO messages VALUES (?, ?, ?, ?, ?)", self._message_rows())

    def match_all(self) -> Iterator[str]:
        """Places every record, and yields the cause for each that has no place."""
        for record in self._ledger.briefs():
            if record.topic not in self._topics:
                yield f"it has no topic {record.topic}"
            elif cause := self._place_resend(record) if record.is_resend else self._match(record):
                yield cause

    def laps(self) -> list[int]:
        """Returns those in which a fault acted, in order."""
        return [
            lap for (lap,) in self._execute("SELECT lap FROM matches UNION SELECT lap FROM resends ORDER BY 1")
        ] or [0]

    def record_of(self, lap: int, stream: Stream, place: int) -> Record | None:
        topic = self._topics.get(stream.topic)
        sequence = self._sequence_at(lap, stream.topic, place) if topic and topic.stream == stream else None
        return None if sequence is None else self._ledger.record(sequence)

    def resends(self, lap: int) -> Iterator[Resend]:
        query = "SELECT time, topic, sequence FROM resends WHERE lap = ? ORDER BY time, rowid"
        for time, topic, sequence in self._execute(query, (lap,)):
            yield Resend(time, self._topics[topic], self._ledger.record(sequence))

    def _message_rows(self) -> Iterator[tuple[object, ...]]:
        places: Counter[str] = Counter()
        for message in self._bag.messages(self.topics):
            yield message.topic, message.stamp, message.fingerprint, message.time, places[message.topic]
            places[message.topic] += 1

    def _match(self, record: Brief) -> str | None:
        topic, wanted = self._topics[record.topic], record
        if not (candidates := self._candidates(wanted, limit=2)):
            wanted = record._replace(fingerprint=None)
            candidates = self._candidates(wanted, limit=2)
            if not candidates or record.input_stamp is None or topic.msgtype in _EXACTLY_KNOWN:
                difference = "has other content" if candidates else "is missing"
                return f"the message of record {record.sequence} on {record.topic} {difference}"
        lap, last = self._last.get(record.topic, (0, _BEFORE_ALL))
        found = candidates[0]
        if self._is_on_bags_clock(record):
            if len(candidates) > 1:
                unused = self._neighbours(wanted, _BEFORE_ALL if record.loop > lap else last)
                nearest = unused or self._neighbours(wanted, _BEFORE_ALL)
                found = min(nearest, key=lambda each: abs(each.time - record.received))
            # At a loop, a message and the clock's jump can overtake each other.
            laps = round((record.received - found.time) / (self._bag.end - self._bag.start + LOOP_GAP))
            lap = max(lap, record.loop + laps * (self._bag.end > self._bag.start))
        elif len(candidates) > 1:
            found = next(iter(self._candidates(wanted, after=last)), found)
        if self._sequence_at(lap, record.topic, found.place) is not None or (
            found.place <= last.place and lap == self._last[record.topic][0] and not topic.is_latched
        ):
            lap += 1
        row = lap, record.topic, found.place, record.sequence, record.received, found.time
        self._execute("REPLACE INTO matches VALUES (?, ?, ?, ?, ?, ?)", row)
        self._last[record.topic] = lap, found
        return None

    def _candidates(
        self, record: Brief, *, after: _Candidate = _BEFORE_ALL, limit: int = 1
    ) -> list[_Candidate]:
        """The earliest messages with the record's stamp and, if it has one, its fingerprint."""
        query = f"SELECT place, time {_alike(record)} AND time >= ? AND place > ? ORDER BY time, place LIMIT ?"
        return list(
            map(_Candidate._make, self._execute(query, (*_key(record), after.time, after.place, limit)))
        )

    def _neighbours(self, record: Brief, after: _Candidate) -> list[_Candidate]:
        """The candidates on either side of the time at which it was received."""
        query = (
            f"SELECT time {_alike(record)} AND time >= ? AND time < ? AND place > ? ORDER BY time DESC LIMIT 1"
        )
        earlier = self._execute(query, (*_key(record), after.time, record.received, after.place)).fetchone()
        times = *(earlier or ()), max(record.received, after.time)
        return [each for time in times for each in self._candidates(record, after=after._replace(time=time))]

    def _sequence_at(self, lap: int, topic: str, place: int) -> int | None:
        query = "SELECT sequence FROM matches WHERE lap = ? AND topic = ? AND place = ?"
        return next((int(sequence) for (sequence,) in self._execute(query, (lap, topic, place))), None)

    def _place_resend(self, record: Brief) -> str | None:
        time, lap = record.received, record.loop
        if record.received and not self._is_on_bags_clock(record):
            query = "SELECT received, time, lap FROM matches WHERE received {} ? ORDER BY received {} LIMIT 1"
            sides = (query.format("<", "DESC"), query.format(">=", "ASC"))
            if not (nearest := [row for side in sides for row in self._execute(side, (record.received,))]):
                return f"nothing tells when in it record {record.sequence} sent {record.topic}"
            received, time, lap = min(nearest, key=lambda row: abs(row[0] - record.received))
            time += record.received - received
        row = lap, max(time, self._bag.start), record.topic, record.sequence
        self._execute("INSERT INTO resends VALUES (?, ?, ?, ?)", row)
        return None

    def _is_on_bags_clock(self, record: Brief) -> bool:
        return self._bag.start - RUN_OUT <= record.received <= self._bag.end + RUN_OUT


def _alike(record: Brief) -> str:
    return "FROM messages WHERE topic = ? AND stamp IS ?" + " AND fingerprint = ?" * bool(record.fingerprint)


def _key(record: Brief) -> tuple[object, ...]:
    return record.topic, record.input_stamp, *filter(None, [record.fingerprint])
