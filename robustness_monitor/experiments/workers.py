"""Runs cells in local processes or on a Dask cluster, through the same executors' interface.

The cells' code is imported late, so that the workers can load it at the same time as their parent.
"""

from __future__ import annotations

import multiprocessing
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ProcessPoolExecutor,
    wait,
)
from contextlib import contextmanager
from typing import TYPE_CHECKING

from corruption_injector.errors import InputError
from corruption_injector.long_lived import long_lived
from corruption_injector.parallel import follow_parent
from corruption_injector.stop_signals import uninterrupted

if TYPE_CHECKING:
    from .outcome import Outcome, Task

CONNECT_SECONDS = 10
# Cells that wait on a cluster hold their inputs in its scheduler's memory.
MOST_QUEUED = 256


class Workers:
    """A pool of local processes or Dask workers that runs sweep cells."""

    def __init__(self, slots: int, make_executor: Callable[[], Executor]) -> None:
        """Each slot runs one cell at a time, so that when a process dies, it is known which cell killed it."""
        self.slots, self._make_executor = slots, make_executor
        self._idle: list[Executor] = []

    def run(self, tasks: Mapping[str, Task]) -> Iterator[tuple[str, Outcome]]:
        """In the order in which they finish."""
        from .cell import run_cell

        waiting = deque(tasks)
        running: dict[Future[Outcome], tuple[str, Executor]] = {}
        finished: list[tuple[str, Outcome]] = []
        while waiting or running:
            while waiting and len(running) < self.slots:
                name, executor = waiting.popleft(), self._idle.pop() if self._idle else self._make_executor()
                running[executor.submit(run_cell, tasks[name])] = name, executor
            yield from finished  # only now, so that no worker waits while they are stored
            done = wait(running, return_when=FIRST_COMPLETED).done
            finished = []
            for future in done:
                name, executor = running.pop(future)
                if outcome := self._outcome(future, executor):
                    finished.append((name, outcome))
                else:
                    executor = self._make_executor()
                    running[executor.submit(run_cell, tasks[name])] = name, executor
        yield from finished

    def warm_up(self) -> None:
        """Start every process now, not one after another as the first cells come."""
        self._idle = [self._make_executor() for _ in range(self.slots)]

    def _outcome(self, future: Future[Outcome], executor: Executor) -> Outcome | None:
        """None, if the cell is to run again in a new process."""
        from .outcome import failure

        try:
            outcome = future.result()
        except BrokenExecutor:
            return failure("its worker process died: it crashed, ran out of memory or was killed")
        except CancelledError as error:
            raise InputError("The scheduler was lost. Run the same command again to go on.") from error
        except Exception as error:  # Dask gives up on a cell that has killed several workers
            outcome = failure(f"{type(error).__name__}: {' '.join(str(error).split())}")
        if outcome.needs_new_process and isinstance(executor, ProcessPoolExecutor):
            executor.shutdown(wait=False)
            return None
        self._idle.append(executor)
        return outcome


@contextmanager
def local_workers(count: int) -> Iterator[Workers]:
    """Processes, since the faults' many small NumPy calls would keep threads waiting on the GIL."""
    executors: list[Executor] = []

    def make_executor() -> Executor:
        executors.append(ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start_worker))
        with uninterrupted():  # the first task starts the process
            executors[-1].submit(int)
        return executors[-1]

    others = set(multiprocessing.active_children())
    try:
        workers = Workers(count, make_executor)
        workers.warm_up()
        yield workers
    finally:
        for process in set(multiprocessing.active_children()) - others:
            process.kill()
        for executor in executors:
            executor.shutdown(cancel_futures=True)


@contextmanager
def cluster_workers(address: str, warn: Callable[[str], None]) -> Iterator[Workers]:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError('--scheduler needs Dask. Install the extra: pip install ".[cluster]"') from error
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at '{address}': {error}.") from error
    with client:
        if not client.nthreads():
            warn(f"The scheduler at {address} has no workers yet. Waiting for some.")
        executor = client.get_executor(pure=False)
        yield Workers(MOST_QUEUED, lambda: executor)


def _start_worker() -> None:
    follow_parent()
    with long_lived():
        from corruption_injector.faults import catalogue  # noqa: F401
        from corruption_injector.kernels import start_numba

        from . import cell, fingerprints  # noqa: F401

        start_numba()  # while the parent reads the bags
    fingerprints.of_product()
