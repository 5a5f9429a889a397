"""rosbag2's sqlite3 files, of any schema. rosbags passes over a write-ahead log, and refuses a cut-off file."""

import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from .base import MAX_MESSAGE_BYTES, Channel, Entry, Storage, TooLargeError
from .recorded_qos import read_qos

MAGIC = b"SQLite format 3\0"
# A lost page takes its rows with it, and a page holds fewer than this many.
_LONGEST_GAP = 5000


class SqliteFile(Storage):
    """A reader of one rosbag2 sqlite3 file."""

    kind = "sqlite3"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._last_times: dict[Channel, int] = {}
        self._salvaged: list[tuple[int, int, int]] | None = None  # log time, row, topic
        with closing(self._connect()) as database:
            self._channels = _read_channels(database)
            self.counts = dict.fromkeys(self._channels.values(), 0)
            summary = None
            if not self._is_cut_short():
                with suppress(sqlite3.DatabaseError):
                    summary = database.execute(
                        "SELECT topic_id, count(*), min(timestamp), max(timestamp), max(size) FROM "
                        # The limit keeps this a query of its own. Merged, it would sort the payloads.
                        "(SELECT topic_id, timestamp, length(data) AS size FROM messages LIMIT -1) "
                        "GROUP BY topic_id"
                    ).fetchall()
            self._take(self._salvage(database) if summary is None else summary)

    def entries(self, channels: Collection[Channel], since: int = 0) -> Iterator[Entry]:
        wanted = {number: channel for number, channel in self._channels.items() if channel in channels}
        with closing(self._connect()) as database:
            # No page of a payload is wanted twice, and a small cache stays in the CPU's own.
            database.execute("PRAGMA cache_size = -512")
            if self._salvaged is None:
                # The plus keeps SQLite on the time index, where it would otherwise sort the whole payload.
                rows = database.execute(
                    "SELECT timestamp, topic_id, data FROM messages "
                    f"WHERE +topic_id IN ({','.join(map(str, wanted))}) "
                    f"{f'AND timestamp >= {since:d} ' if since else ''}ORDER BY timestamp, id "
                    # Or else it would go through the rest of the bag after a sparse topic's last message.
                    f"LIMIT {sum(self.counts[channel] for channel in wanted.values())}"
                )
                for time, topic, data in rows:
                    yield time, wanted[topic], data
                return
            for time, row, topic in self._salvaged:
                if topic in wanted and (time >= since or not since):
                    (data,) = database.execute("SELECT data FROM messages WHERE id = ?", (row,)).fetchone()
                    yield time, wanted[topic], data

    def last_time(self, channel: Channel) -> int:
        return self._last_times[channel]

    def _connect(self) -> sqlite3.Connection:
        """Never writes, locks or makes a file. A log that a crash left is read through memory."""
        log = self.path.resolve().with_name(self.path.resolve().name + "-wal")
        has_log = log.exists() and log.stat().st_size > 0
        options = "mode=ro&vfs=unix-none" if has_log else "immutable=1"
        database = sqlite3.connect(
            f"{self.path.resolve().as_uri()}?{options}", uri=True, check_same_thread=False
        )
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
        database.execute("PRAGMA writable_schema = ON")  # only so that a wrong page count is no error
        return database

    def _is_cut_short(self) -> bool:
        page_size, pages = _declared_size(self.path)
        return self.path.stat().st_size < pages * page_size

    def _salvage(self, database: sqlite3.Connection) -> list[Any]:
        """Row by row, since neither the index nor the table's own tree may reach them all."""
        self.damage = "cut short" if self._is_cut_short() else "damaged"
        self._salvaged, row, misses = [], 0, 0
        while misses < _LONGEST_GAP:
            row, misses = row + 1, misses + 1
            with suppress(sqlite3.DatabaseError):
                query = (
                    "SELECT timestamp, topic_id, length(data), hex(substr(data, -1)) FROM messages WHERE id = ?"
                )
                for time, topic, size, _ in database.execute(query, (row,)).fetchall():
                    if size > MAX_MESSAGE_BYTES:
                        raise TooLargeError(self.path, size)
                    self._salvaged.append((time, row, topic))
                    misses = 0
        self._salvaged.sort()
        counts = Counter(topic for _, _, topic in self._salvaged)
        first = {topic: time for time, _, topic in reversed(self._salvaged)}
        last = {topic: time for time, _, topic in self._salvaged}
        return [(topic, counts[topic], first[topic], last[topic], 0) for topic in counts]

    def _take(self, summary: list[Any]) -> None:
        known = [row for row in summary if row[0] in self._channels]
        for topic, count, _, last, largest in known:
            if largest > MAX_MESSAGE_BYTES:
                raise TooLargeError(self.path, largest)
            self.counts[self._channels[topic]], self._last_times[self._channels[topic]] = count, last
        self.start = min((row[2] for row in known), default=0)
        self.end = max((row[3] for row in known), default=0)


def whole_pages(path: Path) -> int:
    """Their length. SQLite would read the missing end of a torn page as zeros, and pass those for data."""
    size = path.stat().st_size
    return size - size % _declared_size(path)[0]


def _declared_size(path: Path) -> tuple[int, int]:
    """Return the page size in bytes and the page count, from the SQLite header."""
    with path.open("rb") as file:
        header = file.read(32)
    page_size = int.from_bytes(header[16:18], "big")
    return page_size if page_size > 1 else 65536, int.from_bytes(header[28:32], "big")


def _read_channels(database: sqlite3.Connection) -> dict[int, Channel]:
    """By name, since each schema has added columns."""

    def table(name: str) -> list[dict[str, Any]]:
        rows = database.execute(f"SELECT * FROM {name}")
        return [dict(zip((column[0] for column in rows.description), row, strict=True)) for row in rows]

    definitions = {}
    with suppress(sqlite3.DatabaseError):  # Humble has no such table
        definitions = {
            row["topic_type"]: row["encoded_message_definition"]
            for row in table("message_definitions")
            if row["encoding"] in ("ros2msg", "ros2idl")
        }
    return {
        row["id"]: Channel(
            row["name"],
            row["type"],
            row["serialization_format"],
            definitions.get(row["type"], ""),
            row.get("type_description_hash", ""),
            read_qos(row.get("offered_qos_profiles", "")),
        )
        for row in table("topics")
    }
