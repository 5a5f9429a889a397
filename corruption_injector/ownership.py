"""Telling our outputs from other files, so that --force replaces nothing else."""

import json
import os
import re
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError
from .files import staged_folder

MANIFEST_FILE = ".sensor_faults.json"
_HEAD_BYTES = 1 << 16

# For a folder without a manifest: the files in it that are provably ours, or None if it is not an output.
Proof = Callable[[Path], Collection[str] | None]


def head(path: Path) -> bytes:
    """A file's start. Empty, if it is no readable file."""
    try:
        if path.is_file():
            with path.open("rb") as file:
                return file.read(_HEAD_BYTES)
    except OSError:
        pass
    return b""


def starts_like(path: Path, pattern: bytes) -> bool:
    return re.match(pattern, head(path), re.DOTALL) is not None


def is_blank(path: Path) -> bool:
    """Whether writing there loses nothing: it is missing, empty or a device."""
    return not path.is_dir() and not (path.is_file() and path.stat().st_size)


def not_ours(target: Path, cause: str) -> InputError:
    return InputError(
        f"'{target}' {cause}, so it will not be replaced, even with --force. "
        "Choose another path, or move or delete it yourself."
    )


def check_apart(target: Path, inputs: Sequence[Path]) -> None:
    for source in inputs:
        ours, theirs = target.resolve(), source.resolve()
        if ours.is_relative_to(theirs) or theirs.is_relative_to(ours):
            raise InputError(f"The output '{target}' overlaps the input '{source}'. Choose a path outside it.")


def check_free(target: Path, *, force: bool, inputs: Sequence[Path] = ()) -> None:
    check_apart(target, inputs)
    if os.path.lexists(target) and not force:
        raise InputError(f"The output '{target}' already exists. Choose another path, or add --force.")
    if os.path.lexists(target) and not target.is_dir():
        raise not_ours(target, "is not a folder")


def check_output_folder(
    target: Path, *, force: bool, inputs: Sequence[Path] = (), proof: Proof | None = None
) -> None:
    """Refuse a target that touches an input, or that holds anything but what we wrote there."""
    check_free(target, force=force, inputs=inputs)
    if not (target.is_dir() and (present := sorted(_entries(target)))):
        return
    marks = _read_manifest(target)
    ours = proof(target) if marks is None and proof else marks
    if ours is None:
        raise not_ours(target, f"is not an earlier output that can be proven ours (it has no {MANIFEST_FILE})")
    known = {*ours, *(f"{parent}/" for name in ours for parent in Path(name).parents)}
    for name in present:
        if name not in known or (target / name).is_symlink():
            raise not_ours(target, f"holds '{name}', which sensor-faults did not write")
        if marks and name in marks and marks[name] != _mark(target / name):
            raise not_ours(target, f"holds '{name}', which has changed since it was written")


def check_output_file(
    target: Path, what: str, *, force: bool, is_ours: Callable[[Path], bool], inputs: Sequence[Path] = ()
) -> None:
    """Find out before the work, not after it."""
    if target.is_dir() or any(target.resolve().is_relative_to(source.resolve()) for source in inputs):
        raise InputError(f"The {what} '{target}' is a folder, or part of an input. Name a new file.")
    if target.exists() and not force:
        raise InputError(f"The {what} '{target}' already exists. Choose another path, or add --force.")
    if not (is_blank(target) or is_ours(target)):
        raise not_ours(target, f"is not an earlier {what} that can be proven ours")
    nearest = next(path for path in (target, *target.resolve().parents) if path.exists())
    if not os.access(nearest, os.W_OK) or (nearest != target and not nearest.is_dir()):
        raise InputError(f"Cannot write the {what} '{target}'. Choose another path.")


@contextmanager
def output_folder(target: Path, name: str, *, force: bool, proof: Proof | None = None) -> Iterator[Path]:
    """A `staged_folder` with a manifest. The target is checked at the end, as files may have come meanwhile."""
    with staged_folder(target, name) as folder:
        yield folder
        marks = {entry: _mark(folder / entry) for entry in sorted(_entries(folder))}
        (folder / MANIFEST_FILE).write_text(json.dumps({"version": 1, "files": marks}, indent=1) + "\n")
        check_output_folder(target, force=force, proof=proof)


def _entries(folder: Path, prefix: str = "") -> Iterator[str]:
    """A folder's name ends in a slash. Links are not followed."""
    for entry in folder.iterdir():
        if entry.is_dir() and not entry.is_symlink():
            yield f"{prefix}{entry.name}/"
            yield from _entries(entry, f"{prefix}{entry.name}/")
        elif prefix or entry.name != MANIFEST_FILE:
            yield prefix + entry.name


def _mark(path: Path) -> str:
    """The size, and a checksum of the start: reading all of a data set again would take minutes."""
    return f"{path.stat().st_size}:{zlib.crc32(head(path)):08x}" if path.is_file() else ""


def _read_manifest(folder: Path) -> dict[str, str] | None:
    try:
        return dict(json.loads((folder / MANIFEST_FILE).read_bytes())["files"])
    except (OSError, ValueError, KeyError, TypeError):
        return None
