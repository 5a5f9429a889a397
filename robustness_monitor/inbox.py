"""Recent messages, looked up by stamp and by when they arrived, since a looped bag repeats its stamps."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

Value = TypeVar("Value")

# Holds memory flat if the clock stops while messages keep coming.
MAX_ARRIVALS = 5000


@dataclass(eq=False)
class Arrival(Generic[Value]):
    """A value in an inbox, with its stamp and arrival time."""

    time: int  # schedule time, which never jumps
    stamp: int
    value: Value
    is_taken: bool = False


class Slot(NamedTuple):
    """A frame's stamp, and the span of arrival times that can belong to it."""

    stamp: int
    time: int
    opens: int
    closes: float
    gaps: tuple[float, float] = (math.inf, math.inf)  # to the stamps of the frames before and after it
    reach: float = 1.0  # the share of those gaps within which an answer can be its own


class Inbox(Generic[Value]):
    """A buffer of recent messages, looked up by stamp and arrival time."""

    def __init__(self, tolerance: int, capacity: int = MAX_ARRIVALS) -> None:
        self._tolerance = tolerance
        self._arrivals: deque[Arrival[Value]] = deque(maxlen=capacity)

    def add(self, arrival: Arrival[Value]) -> None:
        self._arrivals.append(arrival)

    def __reversed__(self) -> Iterator[Arrival[Value]]:
        return reversed(self._arrivals)

    def take(self, slot: Slot, deadline: float) -> Arrival[Value] | None:
        """The best that came in time. It then belongs to no other frame."""
        for arrival in self.belonging_to(slot):
            if not arrival.is_taken and arrival.time - slot.time <= deadline:
                arrival.is_taken = True
                return arrival
        return None

    def forget_before(self, time: int) -> list[Arrival[Value]]:
        forgotten = []
        while self._arrivals and self._arrivals[0].time < time:
            forgotten.append(self._arrivals.popleft())
        return forgotten

    def belonging_to(self, slot: Slot) -> list[Arrival[Value]]:
        """Best first: by stamp, then by arrival."""
        candidates = (
            arrival
            for arrival in self._arrivals
            if slot.opens <= arrival.time < slot.closes and abs(arrival.stamp - slot.stamp) <= self._tolerance
        )
        return sorted(candidates, key=lambda one: (abs(one.stamp - slot.stamp), abs(one.time - slot.time)))
