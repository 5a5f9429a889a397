"""Reading text as people save it, and writing outputs whole or not at all."""

import codecs
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

from .errors import InputError


def user_folder(variable: str, default: str) -> Path:
    """Our folder under one of the XDG base folders."""
    return Path(os.environ.get(variable) or Path.home() / default, "sensor_faults")


def require_path(path: Path, what: str) -> None:
    if not path.exists():
        siblings = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
        close = get_close_matches(path.name, siblings, n=1, cutoff=0.7)
        hint = f"Did you mean '{path.with_name(close[0])}'?" if close else "Check the path."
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


def check_output_folder(target: Path, *, marker: str, force: bool, inputs: Sequence[Path] = ()) -> None:
    """Refuse a target that touches an input, or that exists and is not ours to replace.

    `marker` is a file that every output of this kind holds.
    """
    for source in inputs:
        ours, theirs = target.resolve(), source.resolve()
        if ours.is_relative_to(theirs) or theirs.is_relative_to(ours):
            raise InputError(f"The output '{target}' overlaps the input '{source}'. Choose a path outside it.")
    if not os.path.lexists(target):
        return
    if not force:
        raise InputError(f"The output '{target}' already exists. Choose another path, or add --force.")
    if not target.is_dir() or (any(target.iterdir()) and not (target / marker).exists()):
        raise InputError(
            f"'{target}' is not an earlier output (it has no {marker}), so --force will not replace it. "
            "Choose another path."
        )


def replace_text(path: Path, text: str) -> None:
    """Readers see the old text or the new, never a part."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


@contextmanager
def staged_folder(target: Path, name: str) -> Iterator[Path]:
    """Yield a path called `name` to create beside `target`, and move it there only if the block succeeds."""
    target = target.resolve()
    existing_parent = next(parent for parent in target.parents if parent.exists())
    try:
        stage = Path(tempfile.mkdtemp(prefix=".partial-", dir=existing_parent))
    except OSError as error:
        raise InputError(f"Cannot write '{target}': {error.strerror}. Choose another path.") from error
    new, old = stage / name, stage / f"{name}.old"
    try:
        yield new
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists():
            target.rename(old)
        new.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(stage, ignore_errors=True)
