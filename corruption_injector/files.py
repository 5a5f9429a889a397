"""Reading text as people save it, and writing outputs whole or not at all."""

import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .errors import InputError, did_you_mean
from .stop_signals import uninterrupted

PARTIAL_PREFIX = ".partial-"
MAX_FILE_BYTES = 256 << 20
# Latin-1 decodes any bytes, so a comment in another code page does not stop a file from opening.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252", "latin_1"]
_PLAIN_CHARACTERS = {"\r\n": "\n", "\r": "\n", "\N{NO-BREAK SPACE}": " ", "\N{MINUS SIGN}": "-"}


def user_folder(variable: str, default: str) -> Path:
    """Our folder under one of the XDG base folders."""
    return Path(os.environ.get(variable) or Path.home() / default, "sensor_faults")


def require_path(path: Path, what: str) -> None:
    if not path.exists():
        siblings = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
        hint = did_you_mean(path.name, siblings) or "Check the path."
        raise InputError(f"The {what} '{path}' does not exist. {hint}")


def read_bytes(path: Path, what: str, max_bytes: int = MAX_FILE_BYTES) -> bytes:
    """A file's content, or an error that says why `what` cannot be read."""
    require_path(path, what)
    if path.is_dir():
        raise InputError(f"The {what} '{path}' is a folder. Name a file.")
    # Asking for the whole limit would cost more than reading a small file. A pipe has no size.
    expected = min(path.stat().st_size or max_bytes, max_bytes)
    with path.open("rb") as file:
        raw = file.read(expected + 1)
    if len(raw) > max_bytes:
        raise InputError(
            f"The {what} '{path}' is over the limit of {max_bytes >> 10} KiB. Is it the right file?"
        )
    return raw


def read_text(path: Path, what: str, max_bytes: int = MAX_FILE_BYTES) -> str:
    """The text of a file that people write or edit, with plain line ends, spaces and minus signs."""
    from charset_normalizer import from_bytes  # here, as commands that read no text should not wait for it

    raw = read_bytes(path, what, max_bytes)
    # With no sample to judge, the first encoding that fits wins. Judging garbles or refuses short texts.
    text = str(
        from_bytes(raw, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    )
    for typed, plain in _PLAIN_CHARACTERS.items():
        text = text.replace(typed, plain)
    return text.rstrip("\x1a")


def replace_bytes(path: Path, data: bytes) -> None:
    """Readers see the old content or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{threading.get_native_id()}")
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
    with ExitStack() as stack:
        with uninterrupted():
            try:
                stage = Path(tempfile.mkdtemp(prefix=PARTIAL_PREFIX, dir=existing_parent))
            except OSError as error:
                raise InputError(f"Cannot write '{target}': {error.strerror}. Choose another path.") from error
            new, old = stage / name, stage / f"{name}.old"
            stack.callback(_clear_stage, old, target)
        yield new
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists():
            target.rename(old)
        (new / only).rename(target)


def _clear_stage(old: Path, target: Path) -> None:
    with uninterrupted():
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(old.parent, ignore_errors=True)
