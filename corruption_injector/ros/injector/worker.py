"""One ordered worker with a bounded queue, so that a slow fault holds up only its own topic."""

from collections import deque
from collections.abc import Callable
from threading import Condition, Thread
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Worker(Generic[Item]):
    def __init__(self, name: str, work: Callable[[Item], None], length: int) -> None:
        self.failure: Exception | None = None
        self._work, self._length = work, length
        self._queue: deque[Item] = deque()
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
            self._queue.append(item)
            self._changed.notify()
            return self._queue.popleft() if len(self._queue) > self._length else None

    def close(self) -> list[Item]:
        """Finish the item in hand, and return those not begun."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._thread.join()
        return list(self._queue)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._is_working = False
                self._changed.wait_for(lambda: self._queue or self._is_closed)
                if self._is_closed:
                    return
                item, self._is_working = self._queue.popleft(), True
            try:
                self._work(item)
            except Exception as error:  # the owner raises it on its own thread
                self.failure = error
                return
