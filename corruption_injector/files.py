"""Reading text as people save it, and writing outputs whole or not at all."""

import codecs
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError, did_you_mean

PARTIAL_PREFIX = ".partial-"


def user_folder(variable: str, default: str) -> Path:
    """Our folder under one of the XDG base folders."""
    return Path(os.environ.get(variable) or Path.home() / default, "sensor_faults")


def require_path(path: Path, what: str) -> None:
    if not path.exists():
        siblings = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
        hint = did_you_mean(path.name, siblings) or "Check the path."
        raise InputError(f"The {what} '{path}' does not exist. {hint}")


def read_text(path: Path, what: str, max_bytes: int = 256 << 20) -> str:
    """A file's text with Unix line ends, whichever editor saved it."""
    require_path(path, what)
    if path.is_dir():
        raise InputError(f"The {what} '{path}' is a folder. Name a file.")
    with path.open("rb") as file:
        raw = file.read(max_bytes + 1)
    if len(raw) > max_bytes:
        raise InputError(
            f"The {what} '{path}' is over the limit of {max_bytes >> 10} KiB. Is it the right file?"
        )
    is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = raw.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        text = raw.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\N{NO-BREAK SPACE}", " ").rstrip("\x1a")


def replace_bytes(path: Path, data: bytes) -> None:
    """Readers see the old content or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def replace_text(path: Path, text: str) -> None:
    replace_bytes(path, text.encode())


@contextmanager
def staged_folder(target: Path, name: str, only: str = "") -> Iterator[Path]:
    """Yield a path called `name` to create beside `target`. If the block succeeds, it moves there.

    With `only`, just that file in it does.
    """
    target = target.resolve()
    existing_parent = next(parent for parent in target.parents if parent.exists())
    try:
        stage = Path(tempfile.mkdtemp(prefix=PARTIAL_PREFIX, dir=existing_parent))
    except OSError as error:
        raise InputError(f"Cannot write '{target}': {error.strerror}. Choose another path.") from error
    new, old = stage / name, stage / f"{name}.old"
    try:
        yield new
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists():
            target.rename(old)
        (new / only).rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(stage, ignore_errors=True)
