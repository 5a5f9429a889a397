"""How one topic's messages have been flowing lately."""

import time
from collections import deque

import numpy as np

from ...durations import MILLISECOND

WINDOW = 200  # messages


class Meter:
    def __init__(self) -> None:
        self.received = 0
        self.stamp_offset: int | None = None  # how far the latest stamp was ahead of the clock
        self._arrivals: deque[float] = deque(maxlen=WINDOW)
        self._latencies: deque[int] = deque(maxlen=WINDOW)

    def count_arrival(self, stamp: int | None, now: int | None) -> None:
        self.received += 1
        self._arrivals.append(time.monotonic())
        self.stamp_offset = stamp - now if stamp and now else None

    def count_latency(self, nanoseconds: int) -> None:
        self._latencies.append(nanoseconds)

    @property
    def period(self) -> float | None:
        """Wall-clock seconds between messages, leaving out the longest twentieth, such as pauses."""
        gaps = np.sort(np.diff(self._arrivals))
        return float(gaps[: len(gaps) - (len(gaps) + 10) // 20].mean()) if len(gaps) > 1 else None

    def latency_ms(self) -> tuple[float, float] | tuple[None, None]:
        """The median and the 99th percentile."""
        if not (latencies := self._latencies.copy()):
            return None, None
        median, worst = np.percentile(latencies, (50, 99)) / MILLISECOND
        return float(median), float(worst)
