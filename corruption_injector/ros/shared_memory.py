"""Frees the shared memory that killed Fast DDS processes leave behind."""

import fcntl
import os
import re
from contextlib import suppress
from pathlib import Path

_SEGMENT = re.compile(r"fast(rtps|dds)_[0-9a-f]{16}")


def reclaim_segments(folder: Path = Path("/dev/shm")) -> None:
    """Remove this user's segments whose process has ended.

    A process locks `<segment>_el` before it makes the segment, and the kernel lets go only when it ends.
    Unlike a process id, that lock means the same in every container that shares the folder.
    """
    for segment in folder.glob("fast*"):
        lock = segment.with_name(f"{segment.name}_el")
        with suppress(OSError):  # the lock is held, or another node was quicker
            if _SEGMENT.fullmatch(segment.name) and lock.is_file() and lock.lstat().st_uid == os.getuid():
                with lock.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    segment.unlink()
                    lock.unlink()
