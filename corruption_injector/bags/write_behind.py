"""Sends a large bag to the disk while it is still being written."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread

PERIOD = 0.1
LEAST_BYTES = 512 << 20  # a smaller bag stays in the page cache, for the command that reads it next


@contextmanager
def written_behind(path: Path) -> Iterator[None]:
    """Left alone, the kernel fills fresh memory with gigabytes of it, and the last sync waits for them all."""
    is_done = Event()

    def flush(file: int) -> None:
        with suppress(OSError, AttributeError):  # it is only advice, and macOS takes none
            while not is_done.wait(PERIOD):
                if os.fstat(file).st_size > LEAST_BYTES:
                    os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)

    with path.open("rb") as file:
        (thread := Thread(target=flush, args=(file.fileno(),), name="write-behind", daemon=True)).start()
        try:
            yield
        finally:
            is_done.set()
            thread.join()
