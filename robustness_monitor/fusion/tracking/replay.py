"""Rewind and replay: a late scan is put in its place, and all after it is done again."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field

from corruption_injector.durations import SECOND

from .scans import SourceScan
from .state import TrackerState

WINDOW = SECOND  # how far back a scan may still be put


@dataclass
class _Step:
    scans: dict[int, SourceScan] = field(default_factory=dict)  # by source
    state: TrackerState | None = None  # after them, unless that is still to be worked out


class ScanHistory:
    """The recent scans in order of stamp, with the state after each stamp."""

    def __init__(self, count: int) -> None:
        self._settled = TrackerState(count)  # after all that has left the window
        self._settled_stamp: int | None = None
        self._epoch: int | None = None  # seconds since 1970 would round away the gaps between stamps
        self._stamps: list[int] = []
        self._steps: list[_Step] = []

    def seconds(self, stamp: int) -> float:
        if self._epoch is None:
            self._epoch = stamp - stamp % (10**5 * SECOND)
        return (stamp - self._epoch) / SECOND

    def add(self, scan: SourceScan) -> bool:
        """False if it is too late to be used. Of a source's scans with one stamp, the first counts."""
        stamp = scan.reading.stamp
        if self._settled_stamp is not None and stamp <= self._settled_stamp:
            return False
        index = bisect_left(self._stamps, stamp)
        if self._stamps[index : index + 1] != [stamp]:
            self._stamps.insert(index, stamp)
            self._steps.insert(index, _Step())
        if self._steps[index].scans.setdefault(scan.source, scan) is scan:
            for step in self._steps[index:]:
                step.state = None
        return True

    def state_at(self, stamp: int) -> TrackerState:
        """After every scan up to `stamp`, and none beyond it."""
        state, end = self._settled, bisect_right(self._stamps, stamp)
        for own, step in zip(self._stamps[:end], self._steps, strict=False):
            if step.state is None:
                step.state = state.stepped(self.seconds(own), [step.scans[each] for each in sorted(step.scans)])
            state = step.state
        if old := bisect_left(self._stamps, stamp - WINDOW):
            self._settled, self._settled_stamp = self._steps[old - 1].state or state, self._stamps[old - 1]
            del self._stamps[:old], self._steps[:old]
        return state
