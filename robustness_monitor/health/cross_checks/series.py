"""The last few seconds of a sensor's readings."""

import math
from collections.abc import Sequence

import numpy as np

from corruption_injector.geometry.transform import Floats

KEPT_SECONDS, MOST_ROWS = 16.0, 1 << 16


class Series:
    """Rows of numbers at rising times, in seconds. Between two rows, each number is taken to change evenly."""

    def __init__(self, width: int) -> None:
        self._rows, self._count = np.empty((256, 1 + width)), 0

    @property
    def end(self) -> float:
        return float(self._rows[self._count - 1, 0]) if self._count else -math.inf

    def clear(self) -> None:
        self._count = 0

    def add(self, time: float, values: Sequence[float]) -> None:
        """`time` must be after `end`."""
        if self._count == len(self._rows):
            kept = self._rows[self._rows[:, 0] > time - KEPT_SECONDS][-MOST_ROWS:]
            self._rows, self._count = (
                np.concatenate([kept, np.empty((len(kept) + 256, kept.shape[1]))]),
                len(kept),
            )
        self._rows[self._count] = time, *values
        self._count += 1

    def span(self, start: float, end: float, longest_gap: float) -> "Span | None":
        """Return the rows around a stretch of time. None unless they cover it without a longer gap."""
        times = self._rows[: self._count, 0]
        first = int(np.searchsorted(times, start + 1e-6, "right")) - 1
        last = int(np.searchsorted(times, end - 1e-6))
        if first < 0 or not first < last < self._count:
            return None
        span = Span(self._rows[first : last + 1])
        return span if span.gap <= longest_gap else None


class Span:
    """An unbroken part of a series."""

    def __init__(self, rows: Floats) -> None:
        self.times, self.values = rows[:, 0], rows[:, 1:]
        self._steps = np.diff(self.times)
        self.gap = float(self._steps.max())

    def at(self, times: Floats, values: Floats | None = None) -> Floats:
        """Return a row for each time: of its own values, or of others that were made from them."""
        values = self.values if values is None else values
        return np.stack([np.interp(times, self.times, column) for column in values.T], axis=-1)

    def integral(self, values: Floats) -> Floats:
        """Return the integral of columns made from its values, from its first row to each."""
        areas = (values[1:] + values[:-1]) * (self._steps[:, None] / 2)
        return np.concatenate([np.zeros((1, values.shape[1])), areas.cumsum(axis=0)])

    def means(self, values: Floats, ends: Floats, width: float) -> Floats:
        """Return the mean of the columns over the `width` before each of the `ends`."""
        before, after = self.at(np.array([ends - width, ends]), self.integral(values))
        return (after - before) / width

    def noise_of_mean(self, column: Floats, width: float) -> float:
        """Return the standard deviation that white noise in a column gives its mean over `width`."""
        if len(column) < 4:
            return 0.0
        bends = np.abs(np.diff(column, 2))
        sigma = float(np.sort(bends)[len(bends) * 2 // 3]) / (0.967 * math.sqrt(6))
        return sigma * math.sqrt(min(float(self._steps.mean()) / width, 1))
