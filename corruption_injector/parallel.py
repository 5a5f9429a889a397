"""Work on several cores whose result does not depend on how many there are."""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from contextlib import contextmanager
from typing import TypeVar

from .errors import InputError
from .stop_signals import uninterrupted

Item = TypeVar("Item")
Answer = TypeVar("Answer")

# Past this, reading and writing set the pace, and each thread's scratch memory only adds up.
MAX_THREADS = 8
CAN_FORK = sys.platform == "linux"  # macOS's own libraries do not survive it


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count(jobs: int | None) -> int:
    return jobs or min(core_count(), MAX_THREADS)


@contextmanager
def thread_pool(jobs: int | None) -> Iterator[ThreadPoolExecutor]:
    """Threads overlap only where kernels and codecs release the GIL. Leaving early cancels the rest."""
    pool = ThreadPoolExecutor(thread_count(jobs))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def ordered_map(work: Callable[[Item], Answer], items: Iterable[Item], jobs: int | None) -> Iterator[Answer]:
    """Never runs far ahead of its reader."""
    rest = iter(items)
    for first in rest:
        yield work(first)  # on this thread, where Ctrl-C can interrupt the kernels' first compilation
        break
    with thread_pool(jobs) as pool:
        pending: deque[Future[Answer]] = deque()
        for item in rest:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * thread_count(jobs):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


class Processes:
    """Worker processes, for work of many small NumPy calls. With no pool, this process does the work."""

    def __init__(self, count: int = 1, pool: ProcessPoolExecutor | None = None) -> None:
        self.count, self._pool = count, pool

    def each(self, work: Callable[[Item], Answer], items: Iterable[Item]) -> Iterator[Answer]:
        """In the order in which they finish. Items are taken only as they are needed."""
        if self._pool is None:
            yield from map(work, items)
            return
        running: set[Future[Answer]] = set()
        try:
            for item in items:
                running.add(self._pool.submit(work, item))
                if len(running) >= 2 * self.count:
                    done, running = wait(running, return_when=FIRST_COMPLETED)
                    yield from (future.result() for future in done)
            while running:
                done, running = wait(running, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in done)
        except BrokenExecutor as error:
            raise InputError(
                "A worker process died: it crashed, ran out of memory or was killed. Try fewer --jobs."
            ) from error


@contextmanager
def process_pool(jobs: int | None) -> Iterator[Processes]:
    """One for each core by default. Enter it with the work's modules imported, and no user's code loaded."""
    if (count := jobs or core_count()) == 1:
        yield Processes()
        return
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(
        count, multiprocessing.get_context("fork" if CAN_FORK else "spawn"), follow_parent
    )
    try:
        with starting_processes():  # each task starts a process
            for _ in range(count):
                pool.submit(int)
        yield Processes(count, pool)
    finally:
        for process in set(multiprocessing.active_children()) - others:
            process.kill()
        pool.shutdown(cancel_futures=True)


@contextmanager
def starting_processes() -> Iterator[None]:
    with uninterrupted(), warnings.catch_warnings():
        # A progress bar's thread may be running, and a fork uses nothing of it.
        warnings.filterwarnings("ignore", "This process .* is multi-threaded")
        yield


def follow_parent() -> None:
    """Ctrl-C is the parent's to handle, and a worker must not outlive a parent that was killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    leave = os._exit  # now, before it is replaced to catch a detector that calls it

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            leave(1)

    threading.Thread(target=watch, daemon=True).start()
