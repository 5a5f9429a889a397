"""Copies of this process that share its work, where that takes the interpreter lock too often for threads.

A fork starts at once, with all that is imported. Items and answers pass through shared memory, and this
process is one of the workers.
"""

import mmap
import multiprocessing
import os
import pickle
import select
import signal
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import cycle
from multiprocessing.connection import Connection
from threading import Lock
from typing import Any, Generic, TypeVar

from .parallel import CAN_FORK, follow_parent, starting_processes, thread_count

Item = TypeVar("Item")
Answer = TypeVar("Answer")

# Enough that a fork stays busy while this process does an item of its own, and reads and writes.
SLOTS = 4
SLOT_BYTES = 128 << 20  # of address space: only what an item fills takes memory
PATIENCE = 2.0  # seconds. A fork that takes twice this over an item of `run` is taken to hang
_DONE, _FAILED = b"1", b"0"


@dataclass
class Pending(Generic[Item, Answer]):
    """An item that was handed in."""

    item: Item
    fork: "_Fork | None" = None  # while one has it
    answer: Answer | None = None


class _Fork:
    """One forked process. It answers in order, each time in the slot that held the item."""

    def __init__(self, work: Callable[[Any], Any], niceness: int, resources: ExitStack) -> None:
        slots = [resources.enter_context(mmap.mmap(-1, SLOT_BYTES)) for _ in range(SLOTS)]
        self._slots, self._turn = slots, 0
        self.held: deque[Pending[Any, Any]] = deque()
        self.is_alive = True
        self.is_taken = Lock()  # by a thread that waits for its answer
        self._pipe, theirs = multiprocessing.Pipe()
        resources.enter_context(self._pipe)
        self._answers = select.poll()  # the pipe's own `poll` builds a selector each time
        self._answers.register(self._pipe, select.POLLIN)
        self._process = process = multiprocessing.get_context("fork").Process(
            target=_serve, args=(work, niceness, slots, theirs)
        )
        with starting_processes(), theirs:
            process.start()
            resources.callback(process.join)
            resources.callback(process.kill)

    def take(self) -> bool:
        return self.is_alive and self.is_taken.acquire(blocking=False)

    def offer(self, pending: Pending[Any, Any]) -> None:
        if _put(pending.item, self._slots[(self._turn + len(self.held)) % SLOTS]):
            pending.fork = self
            self.held.append(pending)
            try:
                self._pipe.send_bytes(_DONE)
            except OSError:
                self._give_up()

    def collect(self, *, wait: bool = False) -> None:
        """Take the answers that are there. With `wait`, at least one."""
        try:
            while self.held and (wait or self._answers.poll(0)):
                has_answer, wait = self._pipe.recv_bytes() == _DONE, False
                pending, slot = self.held.popleft(), self._slots[self._turn % SLOTS]
                pending.fork, pending.answer = None, pickle.loads(slot) if has_answer else None
                self._turn += 1
        except (EOFError, OSError):
            self._give_up()

    def collect_or_end(self) -> None:
        """The second look is for a pause of this process too, as by Ctrl-Z, which uses up the first."""
        if self.held and not (self._pipe.poll(PATIENCE) or self._pipe.poll(PATIENCE)):
            self._process.kill()
        self.collect(wait=True)

    def _give_up(self) -> None:
        self.is_alive = False
        while self.held:
            self.held.pop().fork = None


class Forks(Generic[Item, Answer]):
    """The workers of one function. What a fork cannot take or answer, or dies on, is done in this process.

    A caller that can read ahead uses `submit` and `answer`, from one thread. Others use `run`, from any.
    """

    def __init__(self, work: Callable[[Item], Answer], forks: list[_Fork] | None = None) -> None:
        self._work, self._forks, self._is_busy = work, forks or [], Lock()

    @property
    def lost(self) -> int:
        """How many forks have died or hung."""
        return sum(not each.is_alive for each in self._forks)

    def run(self, item: Item) -> Answer:
        """Do an item here, which costs no copy. While another is done here, the first idle fork takes it."""
        if self._is_busy.acquire(blocking=False):
            with _released(self._is_busy):
                return self._work(item)
        pending = Pending[Item, Answer](item)
        if fork := next((each for each in self._forks if each.take()), None):
            with _released(fork.is_taken):
                fork.offer(pending)
                fork.collect_or_end()
        return self.answer(pending)

    def submit(self, item: Item) -> Pending[Item, Answer]:
        """Give an item to the least busy fork. If all are full, do it now."""
        pending = Pending[Item, Answer](item)
        for fork in self._forks:
            fork.collect()
        if free := [fork for fork in self._forks if fork.is_alive and len(fork.held) < SLOTS]:
            min(free, key=lambda fork: len(fork.held)).offer(pending)
        if pending.fork is None:
            pending.answer = self._work(item)
        return pending

    def answer(self, pending: Pending[Item, Answer]) -> Answer:
        while pending.fork is not None:
            pending.fork.collect(wait=True)
        return self._work(pending.item) if pending.answer is None else pending.answer


@contextmanager
def forked(
    work: Callable[[Item], Answer], jobs: int | None, niceness: int = 0
) -> Iterator[Forks[Item, Answer]]:
    """`jobs` counts this process. Enter it before any thread starts that uses what `work` does."""
    can_fork = CAN_FORK and not multiprocessing.current_process().daemon
    with ExitStack() as resources:
        count = thread_count(jobs) - 1 if can_fork else 0
        yield Forks(work, [_Fork(work, niceness, resources) for _ in range(count)])


@contextmanager
def _released(lock: Lock) -> Iterator[None]:
    try:
        yield
    finally:
        lock.release()


def _put(value: object, slot: mmap.mmap) -> bool:
    try:
        slot.seek(0)
        pickle.dump(value, slot, pickle.HIGHEST_PROTOCOL)
    except (ValueError, TypeError, AttributeError, BufferError, pickle.PicklingError):  # too large, or unfit
        return False
    return True


def _serve(work: Callable[[Any], Any], niceness: int, slots: list[mmap.mmap], pipe: Connection) -> None:
    follow_parent()
    os.nice(niceness)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # stopping is the parent's to handle
    for slot in cycle(slots):
        try:
            pipe.recv_bytes()
            pipe.send_bytes(_DONE if _put(work(pickle.loads(slot)), slot) else _FAILED)
        except Exception:  # the parent does the item again, and reports what goes wrong
            return
