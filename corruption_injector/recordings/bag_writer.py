"""Writes bags that appear whole or not at all."""

import re
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Final

from rosbags.interfaces import Connection
from rosbags.rosbag2 import Writer

from ..engine.ledger import LEDGER_FILE
from ..errors import InputError
from ..files import check_output_folder, staged_folder
from ..messages import types
from ..scenario.model import SCENARIO_FILE
from .bag_reader import METADATA_FILE, Bag
from .sqlite_paths import URI_CHARACTERS, uri_safe
from .topic import Message, Topic

# Humble cannot read version 9, and reads MCAP only with a plugin. Both it and Jazzy read this.
METADATA_VERSION: Final = 8
_UNKNOWN_HASH = "RIHS01_" + "0" * 64


class BagWriter:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._connections: dict[tuple[str, str], Connection] = {}

    @property
    def folder(self) -> Path:
        """Files put here become part of the bag."""
        return self._writer.path

    def write(self, message: Message) -> None:
        self._writer.write(self.add(message.topic), message.time, message.data)

    def copy_notes(self, source: Bag) -> None:
        """Carry over a corrupted bag's scenario and ledger files."""
        for name in (SCENARIO_FILE, LEDGER_FILE):
            if (source.path / name).is_file():
                shutil.copyfile(source.path / name, self.folder / name)

    def add(self, topic: Topic) -> Connection:
        key = topic.name, topic.msgtype
        if key not in self._connections:
            is_standard = not topic.definition and topic.msgtype in types.typestore().fielddefs
            if not topic.definition and not is_standard:
                # An empty definition would make readers refuse the whole bag, so none is stored.
                self._writer.added_types.add(topic.msgtype)
            self._connections[key] = self._writer.add_connection(
                *key,
                typestore=types.typestore(),
                msgdef=None if is_standard else topic.definition,
                rihs01=topic.type_hash or _UNKNOWN_HASH,
                offered_qos_profiles=topic.qos,
            )
        return self._connections[key]


@contextmanager
def create_bag(path: Path, *, force: bool = False, inputs: Sequence[Path] = ()) -> Iterator[BagWriter]:
    check_output_folder(path, marker=METADATA_FILE, force=force, inputs=inputs)
    # The storage file is named after the folder that it is written in.
    name = re.sub(f"[{URI_CHARACTERS}]", "_", path.resolve().name)
    try:
        with (
            staged_folder(path, name) as folder,
            uri_safe(folder.parent) as stage,
            Writer(stage / name, version=METADATA_VERSION) as writer,
        ):
            yield BagWriter(writer)
    except sqlite3.Error as error:
        raise InputError(f"Cannot write '{path}': {error}. Nothing was kept.") from error
