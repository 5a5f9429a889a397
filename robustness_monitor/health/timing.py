"""Silence, rate, lateness and stamps, for a stream of any type."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

import numpy as np

from corruption_injector.durations import SECOND
from corruption_injector.geometry.transform import Floats

from .baseline import UsualTiming
from .findings import VOTES, Finding

# In seconds, as every float here is.
FIRST_SILENCE, LEAST_SILENCE = 2.0, 0.3
SILENT_PERIODS = 3.5
RATE_FACTOR = 1.3
RATE_SPAN, RATE_PERIODS, RATE_GAPS = 1.0, 10, range(3, 3000)
LEAST_LATENESS = 0.075
ORDER_MESSAGES, OUT_OF_ORDER = 10, 2
OWN_CLOCK_AGE, RESTART_STEP = 10.0, 1.0
CRYSTAL_DRIFT, DRIFT_MARGIN = 200e-6, 3
MAX_LESSONS = 100_000


class Timing:
    """The checks of one topic's rate, gaps and stamps.

    `now` never jumps back. `clock` may, and is what stamps are compared with.
    """

    def __init__(self, usual: UsualTiming | None, now: int) -> None:
        self.usual = usual
        self._watched_since = now
        self.heard_at: int | None = None
        self._lessons: deque[tuple[int, int | None, int]] = deque(maxlen=MAX_LESSONS)
        self._gaps: deque[float] = deque(maxlen=RATE_GAPS.stop)
        self._stamps: deque[int] = deque(maxlen=ORDER_MESSAGES + 1)
        self._ages: deque[float] = deque(maxlen=VOTES)
        self._own_clock = _OwnClock()

    def feed(self, stamp: int | None, clock: int, now: int) -> None:
        if self.heard_at is not None:
            self._gaps.append(max(now - self.heard_at, 0) / SECOND)
        self.heard_at = now
        if self.usual is None:
            self._lessons.append((now, stamp, clock))
        if stamp is not None:
            age = (clock - stamp) / SECOND
            if abs(age) > OWN_CLOCK_AGE and self._own_clock.has_restarted(stamp):
                self.restart()
            self._stamps.append(stamp)
            self._ages.append(age)
            if len(self._ages) == VOTES:
                drift = CRYSTAL_DRIFT + DRIFT_MARGIN * self.usual.drift if self.usual else math.inf
                self._own_clock.follow(self._ages, drift * (self._gaps[-1] + 1e-9), self._lateness_limit)

    def restart(self) -> None:
        """After either clock has jumped back."""
        self._own_clock.restart()
        self._stamps.clear()
        self._ages.clear()

    def forget_lessons(self) -> None:
        self._lessons.clear()

    def learn(self) -> UsualTiming:
        """By medians, so that a hiccup in the warm-up does not become the rule."""
        times = np.array([now for now, _, _ in self._lessons]) / SECOND
        gaps = np.diff(times)
        stamps = [stamp for _, stamp, _ in self._lessons if stamp is not None]
        ages = np.array([(clock - stamp) / SECOND for _, stamp, clock in self._lessons if stamp is not None])
        advances = sum(later > earlier for earlier, later in pairwise(stamps))
        has_stamps = advances >= 0.75 * len(gaps)
        age = float(np.median(ages)) if has_stamps else 0.0
        period = max(_slope(times), float(gaps.mean()) / 2, 1e-6)
        self.usual = UsualTiming(
            period=period,
            period_jitter=_sigma(gaps - gaps.mean()) if np.median(gaps) < gaps.mean() / 2 else _jitter(gaps),
            long_gap=float(np.sort(gaps)[-2]),
            has_stamps=has_stamps,
            age=age if abs(age) < OWN_CLOCK_AGE else None,
            age_jitter=_jitter(ages) if has_stamps else 0.0,
            drift=abs(_slope(ages)) / period if has_stamps else 0.0,
        )
        self.forget_lessons()
        return self.usual

    def silence(self, now: int, factor: float = 1.0) -> Iterator[Finding]:
        quiet = (now - (self._watched_since if self.heard_at is None else self.heard_at)) / SECOND
        if self.usual is None:
            limit = max(FIRST_SILENCE, SILENT_PERIODS * max(self._gaps, default=0))
        else:
            least = FIRST_SILENCE if self.heard_at is None else LEAST_SILENCE
            limit = max(least, SILENT_PERIODS * self.usual.period, 2 * self.usual.long_gap)
        if quiet > limit * factor:
            yield Finding(
                "silence", math.inf, "never heard" if self.heard_at is None else f"silent for {_span(quiet)}"
            )

    def findings(self) -> Iterator[Finding]:
        if self.usual:
            yield from self._rate(self.usual)
            if self.usual.has_stamps:
                yield from self._age(self.usual)
                wrong = sum(later <= earlier for earlier, later in pairwise(self._stamps))
                if wrong >= OUT_OF_ORDER:
                    yield Finding("skew", wrong / OUT_OF_ORDER, "stamps repeat or run backwards")

    def _rate(self, usual: UsualTiming) -> Iterator[Finding]:
        span = max(RATE_SPAN, RATE_PERIODS * usual.period)
        recent, longer = self._gaps_over(span), self._gaps_over(3 * span)
        if len(recent) < RATE_GAPS.start or sum(longer) <= min(span / 2, usual.period * RATE_PERIODS):
            return
        # The longest gap is left to the silence check, so that one outage does not count twice.
        period = (sum(recent) - max(recent)) / (len(recent) - 1)
        if period < usual.period:  # over longer, so that catching up after a hiccup is not too fast
            period = min(sum(longer) / len(longer), usual.period)
        limit = max(math.log(RATE_FACTOR), 4 * usual.period_jitter / usual.period / math.sqrt(len(recent)))
        reason = f"{1 / period:.3g} Hz, usually {1 / usual.period:.3g}"
        yield Finding("rate", abs(math.log(period / usual.period)) / limit, reason)

    def _gaps_over(self, seconds: float) -> list[float]:
        gaps: list[float] = []
        for gap in reversed(self._gaps):
            if seconds <= 0 and len(gaps) >= RATE_GAPS.start:
                break
            gaps.append(gap)
            seconds -= gap
        return gaps

    def _age(self, usual: UsualTiming) -> Iterator[Finding]:
        if len(self._ages) < VOTES:
            return
        late = self._own_clock.lateness if usual.age is None else median(self._ages) - usual.age
        excess = abs(late) / self._lateness_limit
        if usual.age is not None and abs(late) > OWN_CLOCK_AGE:
            yield Finding("skew", excess, f"stamps are {_span(abs(late))} off, as if from another clock")
        elif late > 0:
            yield Finding("lateness", excess, f"{_span(late)} late")
        else:
            yield Finding("skew", excess, f"stamps {_span(-late)} ahead")

    @property
    def _lateness_limit(self) -> float:
        return max(LEAST_LATENESS, 4 * self.usual.age_jitter if self.usual else 0)


class _OwnClock:
    """A sensor's own clock, whose epoch means nothing. It may drift, as a simulator's does, and start again."""

    def __init__(self) -> None:
        self.lateness = 0.0
        self._offset: float | None = None
        self._first: int | None = None
        self._last = 0

    def has_restarted(self, stamp: int) -> bool:
        """As at a power cycle, or when a bag loops on the system's time."""
        first, last = stamp if self._first is None else self._first, self._last
        self._first, self._last = min(first, stamp), stamp
        return last - stamp > RESTART_STEP * SECOND or stamp <= first < last

    def restart(self) -> None:
        self._offset, self.lateness = None, 0.0

    def follow(self, ages: Sequence[float], slack: float, limit: float) -> None:
        """`slack` is how far it may have drifted since the last message."""
        if self._offset is None:
            self._offset = min(ages)  # a message can be late, but not early
        age = median(ages)
        if abs(self.lateness) < limit:
            self._offset += min(max(age - self._offset, -slack), slack)
        self.lateness = age - self._offset


def _slope(values: Floats) -> float:
    """The usual change from one to the next."""
    span = max(len(values) // 4, 1)
    return float(np.median(values[span:] - values[:-span])) / span


def _jitter(values: Floats) -> float:
    """A standard deviation, from successive differences, which a single step does not disturb."""
    return _sigma(np.diff(values)) / math.sqrt(2)


def _sigma(errors: Floats) -> float:
    return float(np.median(np.abs(errors))) / 0.6745


def _span(seconds: float) -> str:
    return f"{seconds * 1e3:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
