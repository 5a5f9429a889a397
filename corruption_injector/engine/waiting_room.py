"""Holds messages, in order and for a bounded time, until what their faults need has arrived."""

from collections import defaultdict, deque
from dataclasses import replace

from ..durations import to_nanoseconds
from ..messages.packet import Stream
from .planning import Job
from .world import World

# Bounds the wait while the clock stands still.
MAX_WAITING = 30


class WaitingRoom:
    def __init__(self, world: World) -> None:
        self._world = world
        self._queues: defaultdict[Stream, deque[tuple[int, Job]]] = defaultdict(deque)
        self._ready: list[Job] = []
        self._has_news = False

    def add(self, job: Job, elapsed: int) -> None:
        queue = self._queues[job.packet.stream]
        waits = [step.needs.max_wait for step in job.steps if step.needs]
        if queue or waits:
            queue.append((elapsed + to_nanoseconds(max(waits, default=0)), job))
            self._has_news = True
        else:
            self._ready.append(job)

    def holds(self, stream: Stream) -> bool:
        return bool(self._ready or self._queues.get(stream))

    def notice_news(self) -> None:
        self._has_news = True

    def take_ready(self, elapsed: float) -> list[Job]:
        self.settle(elapsed)
        ready, self._ready = self._ready, []
        return ready

    def settle(self, elapsed: float) -> None:
        """Give each job its snapshots if they are complete, or if it can wait no longer."""
        any_news, self._has_news = self._has_news, False
        for queue in self._queues.values():
            has_news = any_news
            while queue:
                deadline, job = queue[0]
                is_last_chance = elapsed >= deadline or len(queue) > MAX_WAITING
                if not (has_news or is_last_chance):
                    break
                job = self._with_snapshots(job, is_last_chance)
                if not is_last_chance and any(step.surroundings.missing for step in job.steps):
                    break
                queue.popleft()
                self._ready.append(job)
                has_news = True  # for the next in line

    def _with_snapshots(self, job: Job, is_last_chance: bool) -> Job:
        steps = tuple(
            replace(
                step,
                surroundings=self._world.snapshot(
                    job.packet, step.needs, step.episode_key, is_last_chance=is_last_chance
                ),
            )
            if step.needs
            else step
            for step in job.steps
        )
        return replace(job, steps=steps)
