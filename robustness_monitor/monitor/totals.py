"""The sums over a group of scored frames, in bounded memory, and the figures that follow from them."""

import math
from collections import Counter
from collections.abc import Iterable
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from corruption_injector.durations import MILLISECOND

from ..scoring.calibration import CalibrationLog
from ..scoring.matching import Matches
from ..scoring.precision_recall import MatchLog
from ..scoring.robustness import Blocks, Difference
from .monitor_report import Delivery, Details, Figures, Latency, is_nearly_all
from .protocols import Official

# The rows that a class keeps. With more detections than that, neighbours by score are merged.
ROWS, PROTOCOL_ROWS, BLOCK_ROWS, SHELVED_ROWS = 8192, 20_000, 1024, 100
# Working a protocol's figures out takes tens of milliseconds, so a running monitor waits for this much growth.
PROTOCOL_GROWTH = 1.05
CALIBRATION_BATCH = 50
_CAUSES: tuple[Delivery, ...] = ("injected", "late", "lost")


class Scored(NamedTuple):
    """One detector's matches and latency in one frame."""

    delivery: Delivery
    latency: int | None
    is_synchronised: bool | None
    matches: dict[str, Matches]
    log: MatchLog
    streaming: MatchLog
    clean: MatchLog | None  # None: there is no clean answer to this frame
    official: Official | None


class Totals:
    """The sums over a group of scored frames, from which their figures follow."""

    def __init__(self, frames: Iterable[Scored] = ()) -> None:
        self.frames, self.log, self._streaming = 0, MatchLog(ROWS), MatchLog(ROWS)
        self._deliveries: Counter[Delivery] = Counter()
        self._latencies: Counter[int] = Counter()  # by whole milliseconds
        self._synchronised: Counter[bool | None] = Counter()
        self._figures: Figures | None = None
        for frame in frames:
            self.add(frame)

    def add(self, frame: Scored) -> None:
        self.frames, self._figures = self.frames + 1, None
        self.log.absorb(frame.log)
        self._streaming.absorb(frame.streaming)
        self._deliveries[frame.delivery] += 1
        self._synchronised[frame.is_synchronised] += 1
        if frame.latency is not None:
            self._latencies[max(round(frame.latency / MILLISECOND), 0)] += 1

    def figures(self) -> Figures:
        self._figures = self._figures or Figures(
            frames=self.frames,
            availability=self._deliveries["answered"] / self.frames,
            unanswered={cause: self._deliveries[cause] for cause in _CAUSES},
            latency_ms=self._latency(),
            streaming_ap=self._streaming.ap(),
            synchronised=None if self._synchronised[None] else self._synchronised[True] / self.frames,
            **dict(self.log.accuracy()),
        )
        return self._figures

    def shelve(self) -> None:
        """Keep the figures as they are, and only a sketch of the rows, in case more frames come after all."""
        self.figures()
        for log in (self.log, self._streaming):
            for table in log.tables.values():
                table.shrink(SHELVED_ROWS)

    def _latency(self) -> Latency | None:
        if not self._latencies:
            return None
        values, counts = np.array(sorted(self._latencies.items())).T
        median, p95 = values[np.searchsorted(counts.cumsum(), np.array([0.5, 0.95]) * counts.sum())]
        return Latency(median=median, p95=p95, max=values[-1])


class RepeatedFrames:
    """Whether a group's frames include some twice, as when a bag loops. Those are no new evidence."""

    def __init__(self) -> None:
        self.are_there = False
        self._scene: str | None = None
        self._earlier = self._all = (math.inf, -math.inf)  # the stamps before the last step back, and so far
        self._last = -math.inf

    def see(self, scene: str | None, stamp: int) -> None:
        if scene != self._scene:
            self._scene, self._last = scene, -math.inf
            self._earlier = self._all = math.inf, -math.inf
        if stamp <= self._last:
            self._earlier = self._all
        self.are_there |= self._earlier[0] <= stamp <= self._earlier[1]
        self._all, self._last = (min(self._all[0], stamp), max(self._all[1], stamp)), stamp


class DetailedTotals(Totals):
    """The sums over a group of scored frames, with those that `Details` needs too."""

    def __init__(self) -> None:
        super().__init__()
        self.paired_frames, self.repeats = 0, RepeatedFrames()
        self._paired = MatchLog(ROWS), MatchLog(ROWS)  # clean and faulted, of the frames that have both
        self._calibration: CalibrationLog | None = CalibrationLog()
        self._uncalibrated: list[Matches] = []  # a batch costs little more than one frame
        self._blocks: tuple[Blocks[MatchLog], ...] = (Blocks(BLOCK_ROWS), Blocks(BLOCK_ROWS))
        self._official: Official | None = None
        self._protocol: tuple[int, dict[str, Any] | None] = (0, None)  # and the frames that it was from
        self._details: Details | None = None

    def add(self, frame: Scored) -> None:
        super().add(frame)
        self._details = None
        self._uncalibrated += frame.matches.values()
        if len(self._uncalibrated) >= CALIBRATION_BATCH:
            self._calibration, self._uncalibrated = self._calibration_so_far(), []
        if frame.clean:
            self.paired_frames += 1
            for whole, blocks, log in zip(self._paired, self._blocks, (frame.clean, frame.log), strict=True):
                whole.absorb(log)
                blocks.add(log)
        if frame.official:
            self._official = self._official or frame.official.pooling((), PROTOCOL_ROWS)
            self._official.absorb(frame.official)

    def details(self, *, is_final: bool) -> Details:
        if is_final or self._details is None:
            self._details = Details(
                **dict(self.figures()),
                classes=self.log.by_class(),
                ranges=self.log.by_range(),
                calibration=log.result() if (log := self._calibration_so_far()) else None,
                against_clean=self._difference(with_interval=is_final and not self.repeats.are_there),
                protocol=self._protocol_figures(is_final),
            )
        return self._details

    def _calibration_so_far(self) -> CalibrationLog | None:
        """None once a score has been no probability. A copy, so that asking does not change later sums."""
        log = deepcopy(self._calibration)
        if log and self._uncalibrated:
            parts = ((each.is_true, each.scores, each.uncertainties) for each in self._uncalibrated)
            is_true, scores, uncertainties = map(np.concatenate, zip(*parts, strict=True))
            if not 0 <= scores.min(initial=0) <= scores.max(initial=0) <= 1:
                return None
            log.add(is_true, scores, uncertainties)
        return log

    def _difference(self, *, with_interval: bool) -> Difference | None:
        clean, faulted = (log.ap() for log in self._paired)
        if (
            clean is None
            or faulted is None
            or not is_nearly_all(self.paired_frames, self.frames - self.paired_frames)
        ):
            return None
        before, after = (blocks.resampled(MatchLog.ap) if with_interval else None for blocks in self._blocks)
        return Difference.of(clean, faulted, None if before is None or after is None else after - before)

    def _protocol_figures(self, is_final: bool) -> dict[str, Any] | None:
        if self._official and (is_final or self.frames > self._protocol[0] * PROTOCOL_GROWTH):
            result = self._official.result()
            self._protocol = self.frames, result if isinstance(result, dict) else result.model_dump()
        return self._protocol[1]
