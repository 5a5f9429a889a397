"""Work on several cores whose result does not depend on how many there are."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")

# Past this, reading and writing set the pace, and each thread's scratch memory only adds up.
MAX_THREADS = 8


def thread_count(jobs: int | None) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return jobs or min(cores, MAX_THREADS)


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
