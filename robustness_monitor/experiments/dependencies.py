"""What a user's detector reads as it runs. A cell is reused only while all of that is unchanged."""

import os
import re
import stat
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, wraps
from importlib.util import find_spec
from pathlib import Path
from types import FrameType
from typing import Any
from urllib.parse import quote, unquote_to_bytes

from corruption_injector.errors import InputError

from . import fingerprints

# Ours, and what we load. Their compiled code opens no file for a caller, but for those in _UNSEEN_READS.
_KNOWN_PACKAGES = (
    *("corruption_injector", "robustness_monitor", "numpy", "scipy", "numba", "llvmlite", "cv2", "rosbags"),
    *("yaml", "ruamel", "pydantic", "pydantic_core", "zstandard", "lz4", "apsw", "mcap", "charset_normalizer"),
)
_UNSEEN_READS = re.compile(
    rb"\b(cv2|ctypes|ctypeslib|cffi|llvmlite|mmread|mminfo|apsw|AnyReader|rosbag2|dbm|shelve"
    rb"|environb?|getenvb?|expandvars|multiprocessing)\b"
)
_CLOCK_READS = re.compile(
    rb"\btime\.(?!sleep\b)[a-z_]+\(|\bfrom time import (?!sleep\s*$)|\btime as\b|\.(now|utcnow|today)\(",
    re.MULTILINE,
)
_UNSEEN_EVENTS = {
    **dict.fromkeys(("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork"), "starts a process"),
    **dict.fromkeys(("socket.connect", "socket.sendto"), "uses the network"),
    "sqlite3.connect": "opens a database",
}
_READ_EVENTS = ("open", "os.listdir", "os.scandir")
_STATUS_CALLS = ("stat", "lstat", "access", "readlink")  # which raise no audit event
# The library functions that take from a status only what kind of thing a path is.
_ASKING_THE_KIND = re.compile(r"l?exists|is_?(file|dir|link|symlink)|_?(join)?realpath|resolve|makedirs|mkdir")
_KIND, _STATUS = "kind:", "status:"  # in front of a path that was only asked about
_HERE = str(Path(__file__).parent) + os.sep


@dataclass
class Reads:
    """The files and modules that a detector has read.

    Kept from cell to cell, as the libraries stay loaded and may hold what they read long ago.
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

    def add_question(self, path: Path, about: str) -> None:
        key = about + quote(os.fsencode(path.absolute()))
        if self.files.setdefault(key, answer := _checksum(key)) != answer:
            self.files[key] = "it changed as the detector ran"


_by_modules: dict[tuple[str, ...], Reads] = {}
_active: list[Reads] = []


def are_unchanged(files: Mapping[str, str]) -> bool:
    return all(_checksum(key) == checksum for key, checksum in files.items())


def _checksum(key: str) -> str:
    if not key.startswith((_KIND, _STATUS)):
        return fingerprints.of_path(_path(key))
    path = _path(key.partition(":")[2])
    try:
        status = path.stat()
    except (OSError, ValueError):
        return _target(path)
    if key.startswith(_KIND):
        return f"{stat.S_IFMT(status.st_mode)}{_target(path)}"
    return f"{status.st_mode} {status.st_size} {status.st_mtime_ns}{_target(path)}"


def _target(path: Path) -> str:
    """Where a link points, which is an answer in itself. Empty for anything else."""
    try:
        return " -> " + quote(os.fsencode(path.readlink()))
    except (OSError, ValueError):
        return ""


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
        if not isinstance(file, str) or is_known(file):
            continue
        reads.add(path := Path(file))
        if path.suffix != ".py" or not path.is_file():
            reads.doubt = f"the detector uses {name}, compiled code whose reads cannot be seen"
        elif found := _UNSEEN_READS.search(path.read_bytes()):
            reads.doubt = reads.doubt or f"{name} uses {found[0].decode()}, whose reads cannot be seen"
        elif _CLOCK_READS.search(path.read_bytes()):
            reads.doubt = reads.doubt or f"{name} reads the clock"


@cache
def _install_hook() -> None:
    is_known(__file__)  # the imports that this takes must not happen inside the hook
    sys.addaudithook(_audit)
    for name in _STATUS_CALLS:
        setattr(os, name, watched := _watched(plain := getattr(os, name)))
        for able in (
            os.supports_fd,
            os.supports_dir_fd,
            os.supports_follow_symlinks,
            os.supports_effective_ids,
        ):
            if plain in able:
                able.add(watched)
    if sys.version_info < (3, 11):  # its pathlib holds on to the plain function
        Path.stat = _watched(Path.stat)  # type: ignore[method-assign]
        Path.readlink = _watched(Path.readlink)  # type: ignore[method-assign]


def _watched(call: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(call)
    def watched(path: Any, *arguments: Any, **options: Any) -> Any:
        if _active and isinstance(path, str | bytes | os.PathLike) and options.get("dir_fd") is None:
            _note_question(Path(os.fsdecode(path)), sys._getframe().f_back)
        return call(path, *arguments, **options)

    return watched


def _note_question(path: Path, frame: FrameType | None) -> None:
    if all(map(is_known, _callers(frame))) or _is_volatile(path):
        return
    about = _STATUS
    while frame and is_known(frame.f_code.co_filename):
        about = _KIND if _ASKING_THE_KIND.fullmatch(frame.f_code.co_name) else about
        frame = frame.f_back
    for reads in _active[-1:]:
        reads.add_question(path, about)


def _is_volatile(path: Path) -> bool:
    return "__pycache__" in path.parts or str(path).startswith(("/proc/", "/sys/"))


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not _active or not (event in _READ_EVENTS or event in _UNSEEN_EVENTS):
        return
    reads, callers = _active[-1], list(_callers(sys._getframe().f_back))
    is_import = [name.startswith("<frozen importlib") for name in callers]
    if all(map(is_known, callers)) or is_import[0]:
        return
    if event in _UNSEEN_EVENTS:
        reads.doubt = f"the detector {_UNSEEN_EVENTS[event]}"
        return
    is_write = event == "open" and arguments[2] & os.O_ACCMODE == os.O_WRONLY
    if is_write or isinstance(arguments[0], int):
        return
    path = Path(os.fsdecode(arguments[0] or "."))
    if not _is_volatile(path):
        key = reads.add(path)
        if any(is_import) and path.is_file() and (event != "open" or not arguments[2] & os.O_RDWR):
            reads.on_import.add(key)


def _callers(frame: FrameType | None) -> Iterator[str]:
    """The file of each, from the innermost out to the sweep's own code."""
    while frame and not frame.f_code.co_filename.startswith(_HERE):
        yield frame.f_code.co_filename
        frame = frame.f_back


@cache
def is_known(file: str) -> bool:
    """Whether it is Python's, ours, or of a library that we load."""
    is_standard = file.startswith(sysconfig.get_path("stdlib") + os.sep) and "-packages" not in file
    return is_standard or file.startswith(("<", *_known_folders()))


@cache
def _known_folders() -> tuple[str, ...]:
    specs = filter(None, map(find_spec, _KNOWN_PACKAGES))
    return tuple(folder + os.sep for spec in specs for folder in spec.submodule_search_locations or ())
