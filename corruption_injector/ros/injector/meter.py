"""How one topic's messages have been flowing lately."""

from collections import deque

import numpy as np

from ...durations import MILLISECOND, SECOND

WINDOW = 200  # messages
RATE_WINDOW, RATE_STEP = 2 * SECOND, SECOND // 10
LEAST_MARKS, MARKS_KEPT = 3, 10  # a slow topic's window is longer


class Meter:
    """One topic's count, rate and latency."""

    def __init__(self) -> None:
        self.received = 0
        self.stamp_offset: int | None = None  # how far the latest stamp was ahead of the clock
        self._marks: deque[tuple[int, int]] = deque()  # a time and the count then, one for each step
        self._latencies: deque[int] = deque(maxlen=WINDOW)

    def count_arrival(self, stamp: int | None, now: int | None, sent: int) -> None:
        """`sent` is the publisher's system time, which a backlog on our side does not bunch up."""
        self.received += 1
        marks = self._marks
        if marks and sent < marks[-1][0] - SECOND:  # the system clock was set back
            marks.clear()
        if len(marks) > 1 and sent // RATE_STEP <= marks[-1][0] // RATE_STEP:
            sent = max(sent, marks.pop()[0])  # so each mark is the end of a burst
        marks.append((sent, self.received))
        while len(marks) > MARKS_KEPT and sent - marks[1][0] > RATE_WINDOW:
            marks.popleft()
        self.stamp_offset = stamp - now if stamp and now else None

    def count_latency(self, nanoseconds: int) -> None:
        self._latencies.append(nanoseconds)

    @property
    def period(self) -> float | None:
        """Wall-clock seconds between messages, lately. None while there has only been one burst."""
        if len(self._marks) < LEAST_MARKS:
            return None
        (start, before), (end, count) = self._marks[0], self._marks[-1]
        return (end - start) / SECOND / (count - before) if end - start >= RATE_STEP else None

    def latency_ms(self) -> tuple[float, float] | tuple[None, None]:
        """The median and the 99th percentile."""
        if not (latencies := self._latencies.copy()):
            return None, None
        median, worst = np.percentile(latencies, (50, 99)) / MILLISECOND
        return float(median), float(worst)
