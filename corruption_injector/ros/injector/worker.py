"""One ordered worker with a bounded queue, so that a slow fault holds up only its own topic."""

import time
from collections import deque
from collections.abc import Callable
from threading import Condition, Thread
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Worker(Generic[Item]):
    """A thread with a queue of `length` items, or of all that came within `seconds` if that is more."""

    def __init__(self, name: str, work: Callable[[Item], None], length: int, seconds: float = 0.0) -> None:
        self.failure: Exception | None = None
        self._work, self._length, self._seconds = work, length, seconds
        self._queue: deque[tuple[float, Item]] = deque()
        self._changed = Condition()
        self._is_working = self._is_closed = False
        self._thread = Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    @property
    def is_idle(self) -> bool:
        with self._changed:
            return not (self._queue or self._is_working)

    def submit(self, item: Item) -> Item | None:
        """If the queue is full, its oldest item makes way and is returned."""
        with self._changed:
            self._queue.append((now := time.monotonic(), item))
            self._changed.notify()
            is_full = len(self._queue) > self._length and now - self._queue[0][0] >= self._seconds
            return self._queue.popleft()[1] if is_full else None

    def close(self) -> list[Item]:
        """Finish the item in hand, and return those not begun."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._thread.join()
        return [item for _, item in self._queue]

    def _run(self) -> None:
        while True:
            with self._changed:
                self._is_working = False
                self._changed.wait_for(lambda: self._queue or self._is_closed)
                if self._is_closed:
                    return
                item, self._is_working = self._queue.popleft()[1], True
            try:
                self._work(item)
            except Exception as error:  # the owner raises it on its own thread
                self.failure = error
                return
