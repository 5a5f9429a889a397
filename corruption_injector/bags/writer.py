"""Writes bags that appear whole or not at all.

A bag is written beside its target and renamed when complete, so a full disk or Ctrl-C leaves nothing. A `kill
-9` can leave a hidden `.partial-*` folder, which is safe to delete.
"""

import re
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

import yaml
from rosbags.interfaces import Connection
from rosbags.rosbag2 import StoragePlugin, Writer

from ..engine.ledger import LEDGER_FILE
from ..errors import InputError
from ..files import read_text, staged_folder
from ..messages import types
from ..messages.definitions import store_for
from ..messages.message import Message, Stream
from ..ownership import check_output_file, check_output_folder, head, output_folder
from ..scenario.model import SCENARIO_FILE
from .reader import Bag
from .sqlite_paths import URI_CHARACTERS, uri_safe
from .storage.files import METADATA_FILE
from .topic import Topic
from .write_behind import written_behind

# Humble cannot read version 9, and reads MCAP only with a plugin. Both it and Jazzy read this.
METADATA_VERSION: Final = 8
_UNKNOWN_HASH = "RIHS01_" + "0" * 64
_PAGE_BYTES = 65536
_INSERT = "INSERT INTO messages (topic_id, timestamp, data) VALUES"
_INSERT_ROWS, _INSERT_BYTES = 300, 1 << 18  # an old SQLite takes 999 values in a statement
# Keys in a bag's custom data. A single file has no manifest, so it carries one of them.
_SCENARIO_KEY, _OUTPUT_KEY = "sensor_faults_scenario", "sensor_faults_output"
_MCAP_FOOTER_BYTES, _MOST_METADATA_BYTES = 28, 4 << 20


@dataclass(frozen=True)
class Destination:
    """The path and storage format of a bag that is to be written.

    A path that ends in .mcap gets a single file. Any other gets a folder.
    """

    path: Path
    force: bool = False
    storage: str | None = None  # None: by the path

    @property
    def is_single_file(self) -> bool:
        return self.path.suffix.lower() == ".mcap"

    @property
    def is_mcap(self) -> bool:
        return self.storage == "mcap" or self.is_single_file

    def check(self, inputs: Sequence[Path]) -> None:
        if not self.is_single_file:
            check_output_folder(self.path, force=self.force, inputs=inputs, proof=_corrupted_bags_files)
        elif self.storage == "sqlite3":
            raise InputError(f"'{self.path}' names an MCAP file, but --storage is sqlite3. Drop one of them.")
        else:
            check_output_file(self.path, "output", force=self.force, is_ours=_is_our_mcap, inputs=inputs)


class BagWriter:
    """A writer of topics and messages into a new bag."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._connections: dict[Stream, Connection] = {}
        self._rows: list[int | bytes] = []  # topic, time and data of each message that waits to be inserted

    @property
    def folder(self) -> Path:
        """Files put here become part of the bag, unless it is a single file."""
        return self._writer.path

    def write(self, message: Message) -> None:
        """A stream that was not added is offered reliably."""
        self._insert_rows()
        self._writer.write(self._connection(message.stream), message.time, message.data)

    def write_all(self, messages: Iterable[Message]) -> None:
        """With small messages, rosbags' checks on each would take most of the time."""
        writer: Any = self._writer
        is_mcap, counts, last_stream = writer.storage_plugin == StoragePlugin.MCAP, writer.counts, None
        rows, size = self._rows, 0
        for stream, time, data in messages:
            if stream is not last_stream:
                last_stream, connection = stream, self._connection(stream)
            if time > writer.max_timestamp:
                writer.max_timestamp = time
            if time < writer.min_timestamp:
                writer.min_timestamp = time
            counts[connection.id] += 1
            if is_mcap:
                writer.storage.write(connection, time, data)
                continue
            rows += connection.id, time, data
            size += len(data)
            if size > _INSERT_BYTES or len(rows) == 3 * _INSERT_ROWS:
                self._insert_rows()
                size = 0
        self._insert_rows()

    def _insert_rows(self) -> None:
        """One statement for many small messages takes half the time of one for each."""
        if self._rows:
            values = ",".join(["(?,?,?)"] * (len(self._rows) // 3))
            storage: Any = self._writer.storage
            storage.conn.execute(f"{_INSERT} {values}", self._rows)
            self._rows.clear()

    def keep_scenario(self, text: str) -> None:
        (self.folder / SCENARIO_FILE).write_text(text, encoding="utf-8")
        self._writer.set_custom_data(_SCENARIO_KEY, text)

    def copy_notes(self, source: Bag) -> None:
        """Carry over a corrupted bag's scenario and ledger files."""
        if (source.path / SCENARIO_FILE).is_file():
            self.keep_scenario(read_text(source.path / SCENARIO_FILE, "scenario file"))
        if (source.path / LEDGER_FILE).is_file():
            shutil.copyfile(source.path / LEDGER_FILE, self.folder / LEDGER_FILE)

    def add(self, topic: Topic) -> Connection:
        key, name = topic.stream, topic.recorded_name or topic.name
        if key not in self._connections:
            definition, type_hash = _definition(topic)
            if not definition and self._writer.storage_plugin == StoragePlugin.SQLITE3:
                # An empty definition would make readers refuse the whole bag, so none is stored.
                self._writer.added_types.add(topic.msgtype)
            self._connections[key] = self._writer.add_connection(
                name, topic.msgtype, msgdef=definition, rihs01=type_hash, offered_qos_profiles=topic.qos
            )
        return self._connections[key]

    def _connection(self, stream: Stream) -> Connection:
        return self._connections.get(stream) or self.add(Topic.offering(stream, is_latched=False))


@contextmanager
def create_bag(target: Destination | Path, inputs: Sequence[Path] = ()) -> Iterator[BagWriter]:
    target = Destination(target) if isinstance(target, Path) else target
    target.check(inputs)
    # The storage file is named after the folder that it is written in.
    name = "bag" if target.is_single_file else re.sub(f"[{URI_CHARACTERS}]", "_", target.path.resolve().name)
    plugin = StoragePlugin.MCAP if target.is_mcap else StoragePlugin.SQLITE3
    staged = (
        staged_folder(target.path, name, only="bag.mcap")
        if target.is_single_file
        else output_folder(target.path, name, force=target.force, proof=_corrupted_bags_files)
    )
    try:
        with (
            staged as folder,
            uri_safe(folder.parent) as stage,
            Writer(stage / name, version=METADATA_VERSION, storage_plugin=plugin) as writer,
            written_behind(stage / name / f"{name}.{'mcap' if target.is_mcap else 'db3'}"),
        ):
            if not target.is_mcap:
                _tune(writer.storage)
            yield BagWriter(writer)
            if target.is_single_file:
                target.check(inputs)
                if _SCENARIO_KEY not in writer.custom_data:
                    writer.set_custom_data(_OUTPUT_KEY, "1")
    except sqlite3.Error as error:
        raise InputError(f"Cannot write '{target.path}': {error}. Nothing was kept.") from error


def _corrupted_bags_files(folder: Path) -> list[str] | None:
    """Without a manifest, only the scenario in its metadata shows that a bag was not recorded."""
    try:
        about = yaml.safe_load((folder / METADATA_FILE).read_bytes())["rosbag2_bagfile_information"]
        scenario, names = about["custom_data"][_SCENARIO_KEY], about["relative_file_paths"]
        is_unedited = (folder / SCENARIO_FILE).read_bytes() == scenario.encode()
    except (OSError, yaml.YAMLError, KeyError, TypeError, AttributeError):
        return None
    return [METADATA_FILE, LEDGER_FILE, *names[:1], *[SCENARIO_FILE] * is_unedited]


def _is_our_mcap(path: Path) -> bool:
    """rosbags names itself in the header, and puts the bag's metadata just before the summary."""
    if b"rosbags-" not in head(path)[:64] or (size := path.stat().st_size) < _MCAP_FOOTER_BYTES:
        return False
    with path.open("rb") as file:
        file.seek(size - _MCAP_FOOTER_BYTES)
        summary = min(int.from_bytes(file.read(8), "little"), size)
        start = file.seek(max(summary - _MOST_METADATA_BYTES, 0))
        _, found, metadata = file.read(summary - start).rpartition(b"serialized_metadata")
    return bool(found) and any(f"{key}:".encode() in metadata for key in (_SCENARIO_KEY, _OUTPUT_KEY))


def _tune(storage: Any) -> None:
    """Large pages suit scans and images. No journal is needed for a file that is thrown away on failure."""
    storage.conn.executescript(f"PRAGMA journal_mode = MEMORY; PRAGMA page_size = {_PAGE_BYTES}; VACUUM;")


def _definition(topic: Topic) -> tuple[str, str]:
    """With its hash. Empty, if there is none that readers could parse."""
    standard = types.typestore()
    if not topic.definition and topic.msgtype in standard.fielddefs:
        return standard.generate_msgdef(topic.msgtype, ros_version=2)[0], standard.hash_rihs01(topic.msgtype)
    if topic.definition and topic.type_hash and "/msg/" in topic.msgtype:
        return topic.definition, topic.type_hash
    store = store_for(topic.msgtype, topic.definition) if topic.definition else None
    if store is None:
        return "", topic.type_hash or _UNKNOWN_HASH
    return topic.definition, store.hash_rihs01(topic.msgtype)
