"""Holds messages, in order and for a bounded time, until what their faults need has arrived."""

from collections import defaultdict, deque

from ..durations import to_nanoseconds
from ..messages.message import Message, Stream
from ..rig.rig import Rig
from .planning import Job
from .side_input_cache import SideInputCache

# Bounds the wait while the clock stands still.
MAX_WAITING = 30


class WaitingRoom:
    """A queue that holds each job until its sensor and side inputs are known."""

    def __init__(self, rig: Rig) -> None:
        self._cache = SideInputCache(rig)
        self._queues: defaultdict[Stream, deque[tuple[int, Job]]] = defaultdict(deque)
        self._ready: list[Job] = []
        self._has_news = False

    def observe(self, message: Message) -> None:
        self._cache.feed(message)
        self._has_news = True

    def add(self, job: Job, elapsed: int) -> None:
        stream = job.message.stream
        waits = [step.needs.max_wait for step in job.steps if (step.needs or step.facts) and not job.uncompiled]
        if waits or stream in self._queues:
            self._queues[stream].append((elapsed + to_nanoseconds(max(waits, default=0)), job))
            self._has_news = True
        else:
            self._ready.append(self._cache.completed(job, is_last_chance=False) if job.steps else job)

    def is_empty(self) -> bool:
        return not (self._ready or self._queues)

    def holds(self, stream: Stream) -> bool:
        return bool(self._ready or (self._queues and stream in self._queues))

    def take_ready(self, elapsed: float) -> list[Job]:
        """Return the jobs that are complete or can wait no longer, in each topic's own order."""
        if self._queues:
            self._settle(elapsed)
        ready, self._ready = self._ready, []
        return ready

    def restart(self) -> None:
        """After the clock jumps back: what waits gets what there is, and that is then forgotten."""
        self._settle(float("inf"))
        self._cache.restart()

    def _settle(self, elapsed: float) -> None:
        any_news, self._has_news = self._has_news, False
        for stream, queue in list(self._queues.items()):
            has_news = any_news
            while queue:
                deadline, job = queue[0]
                is_last_chance = elapsed >= deadline or len(queue) > MAX_WAITING
                if not (has_news or is_last_chance):
                    break
                job = self._cache.completed(job, is_last_chance=is_last_chance)
                if not is_last_chance and any(step.side_inputs.missing for step in job.steps):
                    break
                queue.popleft()
                self._ready.append(job)
                has_news = True  # for the next in line
            if not queue:
                del self._queues[stream]
