"""Sim time moves in steps that are as long as a detector takes, so latency needs the moments in between."""

from collections import deque

from corruption_injector.durations import MILLISECOND

TICKS_REMEMBERED = 25
LONGEST_STEP = 100 * MILLISECOND


class FineClock:
    """An estimate of sim time between two readings of /clock."""

    def __init__(self) -> None:
        self._ticks: deque[tuple[int, int]] = deque(maxlen=TICKS_REMEMBERED)  # system time, and the reading

    def see(self, reading: int | None, now: int) -> None:
        if reading is None or (self._ticks and reading == self._ticks[-1][1]):
            return
        if self._ticks and reading < self._ticks[-1][1]:
            self._ticks.clear()
        self._ticks.append((now, reading))

    def lag(self, moment: int) -> int:
        """How far the clock had run past its last reading at this system time. Negative if that was earlier."""
        if len(self._ticks) < 2 or self._ticks[-1][0] <= self._ticks[0][0]:
            return 0
        (first, first_reading), (last, reading) = self._ticks[0], self._ticks[-1]
        return min(round((moment - last) * (reading - first_reading) / (last - first)), LONGEST_STEP)
