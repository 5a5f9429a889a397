"""The rate at which each IMU samples, which turns a noise density into the noise of one message."""

from collections import defaultdict

import numpy as np

from ..durations import SECOND
from ..messages.message import Message
from ..messages.motion import IMU

STAMPS_USED = 65
# With fewer, one lost message could pass for a slower sensor.
FEWEST_STAMPS = 4
_JITTER, _ROUNDING = 0.3, 0.025


class SampleRates:
    """The nominal rate of each Imu topic. Only its first stamps count, so that a loss changes nothing."""

    def __init__(self) -> None:
        self._stamps: defaultdict[str, set[int]] = defaultdict(set)
        self._settled: dict[str, float] = {}

    def feed(self, message: Message) -> None:
        if message.msgtype == IMU and len(stamps := self._stamps[message.topic]) < STAMPS_USED:
            stamps.update(filter(None, [message.stamp]))

    def of(self, topic: str, fewest: int = FEWEST_STAMPS) -> float | None:
        """Return it in Hz, or None until `fewest` different stamps have come."""
        if topic in self._settled:
            return self._settled[topic]
        if len(stamps := self._stamps[topic]) < fewest:
            return None
        rate = _nominal_rate(sorted(stamps))
        if len(stamps) == STAMPS_USED:
            self._settled[topic] = rate
        return rate


def _nominal_rate(stamps: list[int]) -> float:
    gaps = np.sort(np.diff(stamps))
    periods = gaps / gaps[(len(gaps) - 1) // 2]
    # In a steady stream, a long gap is lost messages. A driver that stamps in bursts has many by nature.
    is_bursty = (np.abs(periods - 1) > _JITTER).sum() > max(len(gaps) / 20, 1)
    count = len(gaps) if is_bursty else np.maximum(periods.round(), 1).sum()
    rate = float(count * SECOND / gaps.sum())
    roundings = (float(f"{rate:.{digits}g}") for digits in (1, 2, 3))
    return next(each for each in roundings if abs(each / rate - 1) < _ROUNDING)
