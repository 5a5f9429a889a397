"""A fix against the ones before it."""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np

from corruption_injector.geometry.transform import Floats

from ..findings import Finding

LEAST_JUMP = 2.0  # metres
HARDEST_PUSH = 6.0  # m/s²
STAMP_JITTER = 0.1  # seconds
SIGMAS, STATED_SIGMAS = 5, 3
PLAIN_SIGMA = 2.0  # metres, of a receiver that states none
VELOCITY_SPAN, LONGEST_GAP, HOLD = 0.5, 3.0, 10.0
SURPRISES = range(8, 50)
# What a surprise has of white noise, at the most: it is a second difference.
_WHITE = math.sqrt(6)


class Jumps:
    """The check that each fix is where the last ones were heading, give or take the receiver's own scatter."""

    def __init__(self) -> None:
        self.sigma = PLAIN_SIGMA
        self._recent: deque[tuple[float, Floats]] = deque(maxlen=100)
        self._surprises: deque[float] = deque(maxlen=SURPRISES.stop)
        self._finding: Finding | None = None
        self._offset, self._held_until = np.zeros(2), -math.inf

    @property
    def scatter(self) -> float:
        """How far a fix usually lands from where it was expected, along each axis."""
        count = len(self._surprises)
        measured = math.sqrt(sum(each * each for each in self._surprises) / (2 * count)) if count else 0.0
        unproven = _WHITE * self.sigma * max(1 - count / SURPRISES.start, 0)
        return max(measured * (1 + 4 / max(count, 1)), unproven)

    def feed(self, time: float, place: Floats, sigma: float | None, factor: float) -> bool:
        """Return whether it has jumped. `sigma` is the accuracy that the fix states."""
        before, self.sigma = self.sigma, sigma or PLAIN_SIGMA
        if self._recent and time - self._recent[-1][0] > LONGEST_GAP:
            self._recent.clear()
        has_jumped = len(self._recent) > 1 and self._judge(time, place, max(before, self.sigma), factor)
        self._recent.append((time, place))
        return has_jumped

    def findings(self) -> Iterator[Finding]:
        if self._finding:
            yield self._finding

    def _judge(self, time: float, place: Floats, sigma: float, factor: float) -> bool:
        last_time, last = self._recent[-1]
        early_time, early = next(
            (each for each in reversed(self._recent) if last_time - each[0] >= VELOCITY_SPAN), self._recent[0]
        )
        step, velocity = time - last_time, (last - early) / (last_time - early_time)
        surprise = place - last - velocity * step
        manoeuvre = HARDEST_PUSH * step * (time - early_time) / 2 + STAMP_JITTER * math.hypot(*velocity)
        limit = LEAST_JUMP + manoeuvre + max(SIGMAS * self.scatter, STATED_SIGMAS * sigma)
        size, is_held = math.hypot(*surprise), time < self._held_until
        if size < limit * factor:
            self._surprises.append(size)
            self._finding = self._finding if is_held else Finding("jump", size / limit)
            return False
        # The track goes on from the new place, so that the jump is not taken for a speed.
        self._recent = deque(((at, each + surprise) for at, each in self._recent), self._recent.maxlen)
        self._offset = self._offset * is_held + surprise
        is_back = is_held and math.hypot(*self._offset) < limit * factor
        self._held_until = -math.inf if is_back else time + HOLD
        self._finding = Finding("jump", 0 if is_back else size / limit, f"its position jumped by {size:.0f} m")
        return True
