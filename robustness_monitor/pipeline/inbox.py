"""Recent messages, looked up by stamp and by when they arrived. A looped bag repeats its stamps."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")

# Holds memory flat if the clock stops while messages keep coming.
MAX_ARRIVALS = 5000


@dataclass(frozen=True, eq=False)
class Arrival(Generic[Value]):
    time: int  # schedule time, which never jumps
    clock_jumps: int
    stamp: int
    value: Value


class Inbox(Generic[Value]):
    def __init__(self, tolerance: int, deadline: int) -> None:
        self._tolerance, self._deadline = tolerance, deadline
        self._arrivals: deque[Arrival[Value]] = deque(maxlen=MAX_ARRIVALS)

    def add(self, arrival: Arrival[Value]) -> None:
        self._arrivals.append(arrival)

    def remove(self, arrival: Arrival[Value]) -> None:
        self._arrivals.remove(arrival)

    def forget_before(self, time: int) -> None:
        while self._arrivals and self._arrivals[0].time < time:
            self._arrivals.popleft()

    def belonging_to(self, frame: Arrival[Any]) -> list[Arrival[Value]]:
        """Best first: by stamp, then by arrival."""
        return sorted(
            self._candidates(frame),
            key=lambda arrival: (abs(arrival.stamp - frame.stamp), abs(arrival.time - frame.time)),
        )

    def _candidates(self, frame: Arrival[Any]) -> Iterator[Arrival[Value]]:
        for arrival in self._arrivals:
            lag = arrival.time - frame.time
            is_same_pass = abs(lag) <= self._deadline or (lag > 0 and arrival.clock_jumps == frame.clock_jumps)
            if is_same_pass and abs(arrival.stamp - frame.stamp) <= self._tolerance:
                yield arrival
