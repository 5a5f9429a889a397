"""The folder of copies. Each is built out of sight, and moves into place when it is whole."""

import fcntl
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ...counting import counted
from ...errors import InputError
from ...files import PARTIAL_PREFIX, replace_text
from ...messages.versioned import VersionedJson
from ...stop_signals import uninterrupted

CLEAN = "clean"
SUITE_FILE = "suite.json"
_UNFINISHED = f"{PARTIAL_PREFIX}copies"


class SuiteSettings(VersionedJson):
    """All that the copies in one folder must have in common."""

    suite: str
    seed: int
    release: str
    rig: str
    frames: str  # a checksum of their names
    data: str  # a checksum of the first recording's opening
    intensity_max: float | None = None  # of its first LiDAR. The chosen frames alone may not show it


@dataclass(frozen=True)
class CopyTree:
    """The paths in a folder of copies. A copy's name is `clean` or FAULT/SEVERITY."""

    path: Path
    inner: Path = Path()

    def has(self, copy: str) -> bool:
        return (self.path / copy).is_dir()

    def finished(self) -> list[str]:
        faults = (each for each in self.path.glob("[!.]*") if each.name != CLEAN)
        copies = sorted(f"{fault.name}/{each.name}" for fault in faults for each in fault.glob("[!.]*"))
        return list(filter(self.has, [CLEAN, *copies]))

    def unfinished(self) -> list[str]:
        """The copies that a command has begun, and none has finished."""
        return CopyTree(self.path / _UNFINISHED / "copies").finished()

    def require_whole(self) -> None:
        """Refuse what a stopped command left, which would pass for a smaller benchmark."""
        if names := self.unfinished():
            raise InputError(
                f"'{self.path}' has {counted(len(names), 'unfinished copies')}, such as {names[-1]}. "
                f"Run the same `corrupt --suite` again, or delete '{self.path / _UNFINISHED}' to do without."
            )

    def staged(self, copy: str) -> Path:
        """Where a copy's data set is built."""
        return self.path / _UNFINISHED / "copies" / copy / self.inner

    @property
    def clean(self) -> Path:
        """What unchanged files are linked to. A link to the user's own would let a later write reach it."""
        return self.path / CLEAN / self.inner if self.has(CLEAN) else self.staged(CLEAN)

    def journal(self, part: str) -> Path:
        return self.path / _UNFINISHED / "journals" / f"{part}.jsonl"

    def publish(self, copy: str) -> None:
        (self.path / copy).parent.mkdir(exist_ok=True)
        (self.path / _UNFINISHED / "copies" / copy).rename(self.path / copy)

    def tidy(self) -> None:
        """The journals stay for as long as any copy is unfinished."""
        if not self.unfinished():
            with uninterrupted():
                shutil.rmtree(self.path / _UNFINISHED, ignore_errors=True)

    def check(self, settings: SuiteSettings) -> None:
        """Refuse a folder that holds anything but copies with these settings."""
        if (self.path / SUITE_FILE).is_file():
            earlier = SuiteSettings.from_file(self.path / SUITE_FILE, "description of a suite")
            if changed := [name for name, value in settings if getattr(earlier, name) != value]:
                raise InputError(
                    f"The copies in '{self.path}' differ from these in their {' and '.join(changed)}. "
                    "Choose another path, or delete them yourself."
                )
        elif os.path.lexists(self.path) and (not self.path.is_dir() or any(self.path.iterdir())):
            raise InputError(
                f"'{self.path}' exists, and is no folder of a suite's copies. Choose another path."
            )

    @contextmanager
    def claimed(self, settings: SuiteSettings) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        folder = os.open(self.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise InputError(f"Another command is writing '{self.path}'. Wait for it to end.") from error
            except OSError:  # some network file systems have no locks
                pass
            self.check(settings)
            replace_text(self.path / SUITE_FILE, settings.model_dump_json(indent=1) + "\n")
            yield
        finally:
            os.close(folder)


def tree_around(path: Path) -> CopyTree | None:
    """The folder of copies that a path lies in, if any."""
    places = (
        place for whole in (Path(os.path.normpath(path.absolute())), path.resolve()) for place in whole.parents
    )
    return next((CopyTree(place) for place in places if SuiteSettings.is_in(place / SUITE_FILE)), None)


def is_copy_tree(path: Path) -> bool:
    return (path / SUITE_FILE).is_file()


def write_new(path: Path, data: bytes, *, is_shared: bool = False) -> None:
    """Never writes through a link. A shared file is read-only, as a change would show in every copy."""
    with _vacated(path).open("xb") as file:
        file.write(data)
    if is_shared:
        _protect(path)


def copy_new(source: Path, path: Path, *, is_shared: bool = False) -> None:
    shutil.copyfile(source, _vacated(path))
    if is_shared:
        _protect(path)


def link_new(source: Path, path: Path) -> None:
    """A hard link, so that any copy can be moved or deleted. Where the file system has none, a copy."""
    try:
        os.link(source, path)
    except OSError:
        try:
            os.link(source, _vacated(path))
        except OSError:
            shutil.copyfile(source, path)


def _vacated(path: Path) -> Path:
    try:
        path.unlink()
    except FileNotFoundError:
        path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _protect(path: Path) -> None:
    path.chmod(path.stat().st_mode & ~(stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH))
