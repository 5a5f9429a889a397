"""What a user's detector reads as it runs. A cell is reused only while all of that is unchanged."""

import os
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import FrameType
from typing import Any
from urllib.parse import quote, unquote_to_bytes

from corruption_injector.errors import InputError

from . import fingerprints

# Ours, and what we load. Their compiled code opens no file for a caller, OpenCV's aside.
_KNOWN_PACKAGES = (
    *("corruption_injector", "robustness_monitor", "numpy", "scipy", "numba", "llvmlite", "cv2", "rosbags"),
    *("yaml", "ruamel", "pydantic", "pydantic_core", "zstandard", "lz4", "apsw", "mcap", "charset_normalizer"),
)
_UNSEEN_READS = re.compile(rb"\b(cv2|ctypes|cffi|apsw|environb?|getenvb?|multiprocessing)\b")
_UNSEEN_EVENTS = {
    **dict.fromkeys(("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork"), "starts a process"),
    **dict.fromkeys(("socket.connect", "socket.sendto"), "uses the network"),
    "sqlite3.connect": "opens a database",
}
_READ_EVENTS = ("open", "os.listdir", "os.scandir")
_HERE = str(Path(__file__).parent) + os.sep


@dataclass
class Reads:
    """The files and modules that a detector has read.

    Kept for as long as the process keeps the detector's module, which may hold what it read long ago.
    """

    files: dict[str, str] = field(default_factory=dict)  # the checksum when first read, by quoted path
    on_import: set[str] = field(default_factory=set)
    modules: set[str] = field(default_factory=set)  # those that need no further look
    doubt: str | None = None  # why it may depend on more

    def add(self, path: Path) -> str:
        if path.exists() and not (path.is_file() or path.is_dir()):
            self.doubt = f"the detector reads {path.name!r}, which is not a plain file"
        if (key := quote(os.fsencode(path.absolute()))) not in self.files:
            self.files[key] = fingerprints.of_path(path)
        return key


_by_modules: dict[tuple[str, ...], Reads] = {}
_active: list[Reads] = []


def are_unchanged(files: Mapping[str, str]) -> bool:
    return all(fingerprints.of_path(_path(key)) == checksum for key, checksum in files.items())


@contextmanager
def watching(modules: Sequence[str]) -> Iterator[Reads]:
    """`modules` are those of the user's detectors."""
    if not modules:
        yield Reads()
        return
    _install_hook()
    key, is_loaded = tuple(modules), any(name in sys.modules for name in modules)
    if not is_loaded or key not in _by_modules:
        doubt = "the detector was loaded before its reads could be watched" if is_loaded else None
        _by_modules[key] = Reads(modules=set(sys.modules), doubt=doubt)
    reads = _by_modules[key]
    for name in reads.on_import:
        if not are_unchanged({name: reads.files[name]}):
            raise InputError(f"{str(_path(name))!r} has changed since the worker loaded it. Restart the worker")
    _active.append(reads)
    try:
        yield reads
    finally:
        _active.remove(reads)
        _add_modules(reads)


def _path(key: str) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(key)))


def _add_modules(reads: Reads) -> None:
    for name in sorted(set(sys.modules) - reads.modules):
        reads.modules.add(name)
        file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
        if not isinstance(file, str) or _is_known(file):
            continue
        reads.add(path := Path(file))
        if path.suffix != ".py" or not path.is_file():
            reads.doubt = f"the detector uses {name}, compiled code whose reads cannot be seen"
        elif found := _UNSEEN_READS.search(path.read_bytes()):
            reads.doubt = reads.doubt or f"{name} uses {found[0].decode()}, whose reads cannot be seen"


@cache
def _install_hook() -> None:
    _is_known(__file__)  # the imports that this takes must not happen inside the hook
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not _active or not (event in _READ_EVENTS or event in _UNSEEN_EVENTS):
        return
    reads, callers = _active[-1], list(_callers(sys._getframe().f_back))
    is_import = [name.startswith("<frozen importlib") for name in callers]
    if all(map(_is_known, callers)) or is_import[0]:
        return
    if event in _UNSEEN_EVENTS:
        reads.doubt = f"the detector {_UNSEEN_EVENTS[event]}"
        return
    is_write = event == "open" and arguments[2] & os.O_ACCMODE == os.O_WRONLY
    if is_write or isinstance(arguments[0], int):
        return
    path = Path(os.fsdecode(arguments[0] or "."))
    if not ("__pycache__" in path.parts or str(path).startswith(("/proc/", "/sys/"))):
        key = reads.add(path)
        if any(is_import) and path.is_file() and (event != "open" or not arguments[2] & os.O_RDWR):
            reads.on_import.add(key)


def _callers(frame: FrameType | None) -> Iterator[str]:
    """The file of each, from the innermost out to the sweep's own code."""
    while frame and not frame.f_code.co_filename.startswith(_HERE):
        yield frame.f_code.co_filename
        frame = frame.f_back


@cache
def _is_known(file: str) -> bool:
    is_standard = file.startswith(sysconfig.get_path("stdlib") + os.sep) and "-packages" not in file
    return is_standard or file.startswith(("<", *_known_folders()))


@cache
def _known_folders() -> tuple[str, ...]:
    specs = filter(None, map(find_spec, _KNOWN_PACKAGES))
    return tuple(folder + os.sep for spec in specs for folder in spec.submodule_search_locations or ())
