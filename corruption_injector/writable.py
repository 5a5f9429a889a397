"""Where caches and other unasked-for files go, on a machine whose home folder may be read-only."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from .errors import InputError
from .files import user_folder

_TEMPORARY_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")


def cache_folder(holding: str | None = None) -> Path:
    """A folder for what can be built again. A read-only one will do if `holding` is already in it."""
    return _usable_folder("XDG_CACHE_HOME", ".cache", holding)


def state_folder() -> Path:
    """A folder for records that the user gave no path for."""
    return _usable_folder("XDG_STATE_HOME", ".local/state")


def can_write(folder: Path) -> bool:
    """Whether files can be made in a folder, once any missing part of its path is."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
    return os.access(nearest, os.W_OK | os.X_OK) and nearest.is_dir()


def _usable_folder(variable: str, default: str, holding: str | None = None) -> Path:
    with suppress(OSError, RuntimeError):  # the second: a container's user may have no home at all
        usual = user_folder(variable, default)
        usual.mkdir(parents=True, exist_ok=True)
        if can_write(usual) or (holding and (usual / holding).exists()):
            return usual
    for parent in filter(None, (os.environ.get("TMPDIR"), *_TEMPORARY_FOLDERS)):
        spare = Path(parent, f"sensor_faults-{os.getuid()}")
        with suppress(OSError):
            spare.mkdir(mode=0o700, exist_ok=True)
            if _is_private(spare) and can_write(spare):
                return spare
    raise InputError(f"Neither the home folder nor /tmp can be written. Set {variable} to a folder that can.")


def _is_private(folder: Path) -> bool:
    """Compiled code is loaded from it, and anyone can make a folder of that name in /tmp."""
    status = folder.lstat()
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o022
