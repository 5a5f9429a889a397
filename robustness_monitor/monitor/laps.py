"""When, in the monitor's time, the injector's clock had a reading in one pass of a loop."""

from collections import Counter, deque

from corruption_injector.durations import MILLISECOND, SECOND
from corruption_injector.engine.watermark import Watermark
from corruption_injector.timeline import Timeline

# A reading that is further than this behind our clock is of another clock.
LONGEST_LAG = 30 * SECOND
# The injector may hear the clock this much sooner than we do.
LONGEST_LEAD = 250 * MILLISECOND
LAPS_KEPT, VOTES_KEPT, LEAST_SHARE = 1000, 1000, 0.2


class Laps:
    """Matches the injector's count of the clock's jumps with ours, which may have begun at another time.

    Each watermark votes as if it were under a pass old. Lateness only raises a vote, so the lowest wins
    that is more than a stray.
    """

    def __init__(self) -> None:
        self._offsets: dict[int, int] = {}  # by lap: our time, less the clock's reading
        self._votes: deque[int] = deque(maxlen=VOTES_KEPT)  # for our lap, less the injector's loop
        self._lap = self._now = self._shift = 0
        self._voted: int | None = None
        self._last: Watermark | None = None

    def follow(self, timeline: Timeline) -> None:
        self._lap, self._now = timeline.jumps, timeline.elapsed
        if timeline.clock is not None:
            self._offsets[self._lap] = timeline.elapsed - timeline.clock
            self._offsets.pop(self._lap - LAPS_KEPT, None)

    def learn(self, watermark: Watermark) -> None:
        last, self._last = self._last, watermark
        if last and (last.run != watermark.run or watermark.number < last.number):
            self.forget_injector()
        # A backlog, or a clock that stalls, brings many at one reading, and they must not outvote the rest.
        if watermark.time and self._lap in self._offsets and self._voted != self._now:
            self._voted = self._now
            self._votes.append(self._likeliest_lap(watermark.time) - watermark.loop)
            counts = Counter(self._votes)
            least = min(LEAST_SHARE * len(self._votes), max(counts.values()))
            self._shift = min(vote for vote, count in counts.items() if count >= least)

    def forget_injector(self) -> None:
        """Start afresh, for one that counts anew: it was restarted, or its recording is played again."""
        self._votes.clear()

    def time_of(self, reading: int, loop: int) -> int:
        """Return our time at a reading, or the present if that cannot be told."""
        if not reading or self._lap not in self._offsets:
            return self._now
        if self._votes and loop + self._shift > self._lap:  # the injector has heard a jump that we have not yet
            return self._now
        # A clock that has never jumped, such as a recording's log time, has no laps to tell apart.
        lap = loop + self._shift if self._votes and self._lap else self._likeliest_lap(reading)
        time = self._offsets[lap] + reading if lap in self._offsets else self._now
        return time if 0 < self._now - time < LONGEST_LAG else self._now

    def _likeliest_lap(self, reading: int) -> int:
        offset = self._offsets[self._lap]
        length = offset - self._offsets.get(self._lap - 1, offset)
        if length <= 0:
            return self._lap
        lag = self._now - offset - reading + min(LONGEST_LEAD, length // 2)
        return self._lap + (lag >= length) - (lag < 0)
