"""Finds the files that make up a bag, and opens each by what it holds rather than by its name."""

import os
import re
import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml
import zstandard

from ...errors import InputError
from ...files import PARTIAL_PREFIX, read_text
from . import mcap_file, ros1_file, sqlite_file
from .base import Storage

METADATA_FILE = "metadata.yaml"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_STORAGE_NAME = re.compile(r"[^.].*\.(db3|mcap|bag)(\.zstd|\.active)?", re.IGNORECASE)
_FAST_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # a sweep opens its bag for every cell
_READERS = {
    mcap_file.MAGIC: mcap_file.McapFile,
    ros1_file.MAGIC: ros1_file.Ros1File,
    sqlite_file.MAGIC: sqlite_file.SqliteFile,
}


@dataclass
class BagFiles:
    """The files that make up a bag, with the QoS that its metadata records."""

    files: list[Path]
    qos: dict[str, Any] = field(default_factory=dict)  # by topic; the oldest files do not store it themselves
    notes: list[str] = field(default_factory=list)


def looks_like_bag(path: Path) -> bool:
    return path.is_file() or (path / METADATA_FILE).exists() or bool(_storage_files(path))


def is_recording(path: Path) -> bool:
    """Where a file might as well be text, its name decides."""
    return (
        bool(_STORAGE_NAME.fullmatch(path.name)) if path.is_file() else path.is_dir() and looks_like_bag(path)
    )


def list_files(path: Path) -> BagFiles:
    """metadata.yaml is used where it is sound. All that matters is in the files too."""
    if any(part.startswith(PARTIAL_PREFIX) for part in path.resolve().parts):
        raise InputError(f"'{path}' is what an interrupted command left. Delete it, and run that again.")
    if path.is_file():
        return BagFiles([path])
    found = _storage_files(path)
    if not (path / METADATA_FILE).exists():
        if not found:
            raise InputError(
                f"'{path}' is not a bag: it has no {METADATA_FILE}, and no .db3, .mcap or .bag file. "
                "If it is a data set, turn it into a bag with `sensor-faults convert`."
            )
        return BagFiles(
            found, notes=[f"There is no {METADATA_FILE}, so its {len(found)} files are read as one bag."]
        )
    try:
        content = yaml.load(read_text(path / METADATA_FILE, "bag metadata"), _FAST_LOADER)[
            "rosbag2_bagfile_information"
        ]
        # Old versions put the folder's name in front.
        names = [PureWindowsPath(name).name for name in content["relative_file_paths"]]
        topics = [each["topic_metadata"] for each in content.get("topics_with_message_count") or []]
        qos = {topic["name"]: topic.get("offered_qos_profiles", "") for topic in topics}
    except (yaml.YAMLError, KeyError, TypeError):
        return _from_found(path, found, f"{METADATA_FILE} is damaged")
    # A file may have been unpacked by hand, and a recorder that was killed may not have packed its last.
    present = {file.name.removesuffix(".zstd"): file for file in found} | {file.name: file for file in found}
    files = {name: present.get(name) or present.get(name.removesuffix(".zstd")) for name in names}
    if not any(files.values()):
        return _from_found(path, found, f"{METADATA_FILE} names files that are not there")
    notes = [
        f"The file {name} is missing, and so are its messages." for name, file in files.items() if not file
    ]
    return BagFiles([file for file in files.values() if file], qos, notes)


def open_storage(path: Path, resources: ExitStack) -> Storage:
    with path.open("rb") as file:
        start = file.read(16)
    if start.startswith(ZSTD_MAGIC):
        unpacked = _scratch_file(path.stem, resources)
        with path.open("rb") as packed, unpacked.open("wb") as plain:
            zstandard.ZstdDecompressor().copy_stream(packed, plain)
        return open_storage(unpacked, resources)
    if start.startswith(sqlite_file.MAGIC) and (length := sqlite_file.whole_pages(path)) < path.stat().st_size:
        path = Path(shutil.copyfile(path, _scratch_file(path.name, resources)))
        os.truncate(path, length)
    for magic, reader in _READERS.items():
        if start.startswith(magic):
            return reader(path)
    if start.startswith(b"version https://"):
        raise InputError(f"Cannot read the bag '{path}': it is a Git LFS pointer. Run `git lfs pull`.")
    cause = "it is not an sqlite3, MCAP or ROS 1 (version 2) file" if start else "it is empty"
    raise InputError(f"Cannot read the bag '{path}': {cause}.")


def _scratch_file(name: str, resources: ExitStack) -> Path:
    return Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="sensor-faults-")), name)


def _from_found(path: Path, found: list[Path], cause: str) -> BagFiles:
    if not found:
        raise InputError(f"Cannot read the bag '{path}': {cause}, and it has no .db3 or .mcap file.")
    return BagFiles(found, notes=[f"{cause}, so the {len(found)} files beside it are read as one bag."])


def _storage_files(folder: Path) -> list[Path]:
    def numbers_in_order(path: Path) -> list[Any]:
        return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", path.name))]

    files = [path for path in folder.iterdir() if _STORAGE_NAME.fullmatch(path.name) and path.is_file()]
    names = {path.name for path in files}
    return sorted(
        (path for path in files if path.suffix != ".zstd" or path.stem not in names), key=numbers_in_order
    )
