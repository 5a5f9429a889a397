"""One topic's recent messages at the injector, faulted or clean, by stamp."""

import math
from bisect import bisect_left, insort
from collections import deque
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from corruption_injector.engine.ledger import Record

MAX_PASSAGES = 50_000


class Hit(NamedTuple):
    """One fault that was in force on one message."""

    fault: str
    type: str
    severity: float
    episode: Hashable  # the same for all hits of one episode
    topic: str
    params: dict[str, Any]


class Passage(NamedTuple):
    """One message's way through the injector."""

    time: int  # when it passed, in the monitor's time
    stamp: int
    loop: int
    record: Record | None = None  # None: only a watermark lists it
    hits: tuple[Hit, ...] = ()
    since: float = -math.inf  # a listed one passed between this and `time`
    lead: int = 0  # how long before `time` it did, if the watermark says


class TopicHistory:
    """One topic's recent messages through the injector, looked up by stamp."""

    def __init__(self) -> None:
        self.lists_clean = False  # whether watermarks tell of the messages that have no record
        self.passages: deque[Passage] = deque()
        self._stamps: list[int] = []
        self._by_stamp: dict[int, list[Passage]] = {}

    @property
    def stamps(self) -> list[int]:
        """In order, and each once."""
        return self._stamps

    def __contains__(self, stamp: int) -> bool:
        return stamp in self._by_stamp

    def add(self, passage: Passage) -> None:
        self.lists_clean |= passage.record is None
        self.passages.append(passage)
        if passage.stamp not in self._by_stamp:
            insort(self._stamps, passage.stamp)
        self._by_stamp.setdefault(passage.stamp, []).append(passage)

    def nearest(self, stamp: int, reach: float, is_usable: Callable[[Passage], bool]) -> list[Passage]:
        """Return the usable passages with the nearest stamp within `reach`. Of two as near, the earlier."""
        stamps, after = self._stamps, bisect_left(self._stamps, stamp)
        before = after - 1
        while before >= 0 or after < len(stamps):
            if after == len(stamps) or (before >= 0 and stamp - stamps[before] <= stamps[after] - stamp):
                found, before = stamps[before], before - 1
            else:
                found, after = stamps[after], after + 1
            if abs(found - stamp) > reach:
                break
            if usable := list(filter(is_usable, self._by_stamp[found])):
                return usable
        return []

    def forget_before(self, time: int) -> None:
        """The last message stays, with its record, since one CameraInfo may have to last."""
        while len(self.passages) > 2 and (self.passages[0].time < time or len(self.passages) > MAX_PASSAGES):
            stamp = self.passages.popleft().stamp
            del self._by_stamp[stamp][0]
            if not self._by_stamp[stamp]:
                del self._by_stamp[stamp], self._stamps[bisect_left(self._stamps, stamp)]
