"""Tells labels that were sent twice from those of another pass of a loop."""

import math
from collections import deque

from ..inbox import MAX_ARRIVALS
from .answers import LONGEST_WAIT


class LabelCopies:
    """The recent stamps of the labels. In a loop they only repeat; among copies, new ones keep coming too."""

    def __init__(self) -> None:
        self._start(0)

    def _start(self, lap: int) -> None:
        self._lap, self._highest = lap, 0
        self._recent: deque[tuple[int, int]] = deque(maxlen=MAX_ARRIVALS)  # time and stamp
        self._repeated: float = -math.inf
        self._proven: float = -math.inf

    def hear(self, time: int, stamp: int, lap: int) -> bool:
        """Take a message, and return whether its stamp has just been heard in this pass."""
        if lap != self._lap:
            self._start(lap)
        while self._recent and self._recent[0][0] < time - LONGEST_WAIT:
            self._recent.popleft()
        if stamp > self._highest:
            self._highest = stamp
            if time - self._repeated <= LONGEST_WAIT:
                self._proven = time
        elif stamp and any(stamp == each for _, each in self._recent):
            self._repeated = time
            return True
        self._recent.append((time, stamp))
        return False

    def are_sent(self, time: int) -> bool:
        """Whether a new stamp has lately followed a repeated one, so that repeats are copies."""
        return time - self._proven <= LONGEST_WAIT
