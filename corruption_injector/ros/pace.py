"""How fast a bag can be played without starving the nodes that read it."""

import os

import psutil

# Long enough to hold two frames of a 10 Hz sensor, so that each look sees the same work.
LOOK_PERIOD = 0.2
# The rest is for bursts: a frame wakes every node at once, and a fault starts without notice.
BUSY_TARGET = 0.7
MAX_SPEED_UP = 1.5


class Pace:
    """A controller that fits the playback rate to the CPU load.

    Starts at `min_rate`, as frames that an overload has cost cannot be had back.
    """

    def __init__(self, min_rate: float) -> None:
        self._min_rate = self._rate = min_rate
        self._looked_at = 0.0

    def rate(self, wanted: float) -> float:
        return min(self._rate, wanted)

    def is_due(self, position: float) -> bool:
        """`position` is in seconds of the bag."""
        return position - self._looked_at >= LOOK_PERIOD

    def adjust(self, position: float, wanted: float, busy: float) -> None:
        factor = BUSY_TARGET / max(busy, BUSY_TARGET / MAX_SPEED_UP)
        self._rate, self._looked_at = max(self.rate(wanted) * factor, self._min_rate), position


def busy_share() -> float:
    """Of the cores that this process may use, since the last call."""
    percents = psutil.cpu_percent(percpu=True)
    if hasattr(os, "sched_getaffinity"):
        allowed = os.sched_getaffinity(0)
        percents = [each for core, each in enumerate(percents) if core in allowed] or percents
    return float(sum(percents)) / len(percents) / 100
