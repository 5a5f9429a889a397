"""Whether some processes have work left, as Linux's scheduler sees it."""

import os
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from ..dds import ports_of

REFRESH_PERIOD = 0.25
SAMPLES, SAMPLE_PERIOD = 20, 0.005
_AT_WORK = b"RDT"  # running or ready to, waiting for a disk, or stopped part-way
_CPU_CLOCK = 2  # the scheduler's own, in the low bits of a process's clock id


class Activity:
    """A view of some processes' threads. One that waits for a core counts as busy, so load cannot fool it."""

    def __init__(self, processes: Callable[[], Collection[int]], own_threads: Collection[int]) -> None:
        """`own_threads` are this process's DDS threads, through which an answer must still pass."""
        self._processes, self._own = processes, [(os.getpid(), each) for each in own_threads]
        self._pids: Collection[int] = ()
        self._files: dict[tuple[int, int], int] = {}
        self._spinners: dict[tuple[int, int], int] = {}  # with how often in a row each has been seen asleep
        self._suspect: tuple[int, int] | None = None
        self._is_restless, self._refresh_due = False, 0.0

    def is_quiet(self) -> bool:
        """Whether there was an instant at which every thread slept.

        Threads are read one by one, and work can pass from one to another meanwhile. CPU time shows that.
        """
        if self._suspect and self._is_busy(self._suspect):
            return False
        if time.monotonic() >= self._refresh_due:
            self._refresh()
        if self._is_restless:
            return self._all_sleep() and self._all_sleep()
        before = self._cpu_time()
        return self._all_sleep() and self._cpu_time() == before

    def excuse_spinners(self) -> None:
        """Stop waiting for the threads that never sleep, such as a node's own `while ok: spin_some()`."""
        self._spinners, self._is_restless = {}, True
        spinning = set(self._threads())
        for _ in range(SAMPLES):
            spinning = set(filter(self._is_busy, spinning))
            time.sleep(SAMPLE_PERIOD)
        self._spinners, self._suspect = dict.fromkeys(spinning, 0), None

    def close(self) -> None:
        while self._files:
            os.close(self._files.popitem()[1])

    def _refresh(self) -> None:
        self._pids, self._refresh_due = self._processes(), time.monotonic() + REFRESH_PERIOD
        for thread in self._files.keys() - set(self._threads()):
            os.close(self._files.pop(thread))

    def _all_sleep(self) -> bool:
        self._suspect = None
        for thread in self._threads():
            is_busy = self._is_busy(thread)
            if thread in self._spinners:
                self._spinners[thread] = 0 if is_busy else self._spinners[thread] + 1
                if self._spinners[thread] > SAMPLES:  # it had only a long start
                    del self._spinners[thread]
            elif is_busy:
                self._suspect = thread
                return False
        return True

    def _threads(self) -> Iterator[tuple[int, int]]:
        for pid in self._pids:
            yield from ((pid, each) for each in threads_of(pid))
        yield from self._own

    def _is_busy(self, thread: tuple[int, int]) -> bool:
        try:
            if thread not in self._files:
                self._files[thread] = os.open("/proc/{}/task/{}/stat".format(*thread), os.O_RDONLY)
            line = os.pread(self._files[thread], 64, 0)
        except (FileNotFoundError, ProcessLookupError):
            return False
        return line[line.rindex(b")") + 2] in _AT_WORK

    def _cpu_time(self) -> int:
        total = 0
        for pid in self._pids:
            with suppress(OSError):
                total += time.clock_gettime_ns(~pid << 3 | _CPU_CLOCK)
        return total


def threads_of(pid: int) -> list[int]:
    try:
        return list(map(int, os.listdir(f"/proc/{pid}/task")))  # noqa: PTH208
    except OSError:
        return []


class UdpSocket(NamedTuple):
    """One of this machine's sockets, and how many datagrams it had no room for."""

    inode: str
    drops: int


def domain_sockets(domain: int) -> list[UdpSocket]:
    rows = map(str.split, Path("/proc/net/udp").read_text().splitlines()[1:])
    ports = ports_of(domain)
    return [UdpSocket(row[9], int(row[-1])) for row in rows if int(row[1][-4:], 16) in ports]


class DomainMembers:
    """The other processes on this machine that take part in a DDS domain."""

    def __init__(self, domain: int) -> None:
        self._domain, self._sockets = domain, set[str]()
        self._pids, self._forks = list[int](), list[int]()

    def __call__(self) -> list[int]:
        sockets = {f"socket:[{each.inode}]" for each in domain_sockets(self._domain)}
        if sockets != self._sockets:
            self._sockets = sockets
            self._pids = [pid for pid in psutil.pids() if pid != os.getpid() and sockets & _open_files(pid)]
            self._forks = [
                *{fork for pid in self._pids for fork in _forks_of(pid)} - {*self._pids, os.getpid()}
            ]
        return self._pids

    def with_workers(self) -> list[int]:
        """A worker that was forked before DDS started has no socket, and its node sleeps while it works."""
        return [*self(), *self._forks]


def _forks_of(pid: int) -> Iterator[int]:
    with suppress(psutil.Error):
        command = (parent := psutil.Process(pid)).cmdline()
        for child in parent.children():
            with suppress(psutil.Error):
                if child.cmdline() == command:
                    yield child.pid


def _open_files(pid: int) -> set[str]:
    names = set()
    with suppress(OSError):  # another user's, or gone
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                names.add(str(link.readlink()))
    return names
