"""Sums a trajectory's errors by the faults that were on."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corruption_injector.durations import SECOND

from ...scoring.pose_errors import rms
from ...scoring.pose_pairs import Stamps
from ...scoring.pose_series import PoseSeries
from ...scoring.trajectory import LEAST_COVERAGE
from ..monitor_report import PoseFigures
from ..scoreboard import CLEAN, Key

Mask = NDArray[np.bool_]


class Stretch(NamedTuple):
    """A fault, or a cause for which the faults are unknown, between two stamps."""

    start: float
    end: float
    name: str
    is_known: bool = True
    may_hide: bool = False  # a fault may have been on, so what follows is not clean


class ConditionLine:
    """The condition at each stamp: a `Key`, or the cause for which it is unknown."""

    def __init__(self, stretches: Iterable[Stretch]) -> None:
        self.names: list[Key | str] = []
        self._states: list[Key | str] = [key := CLEAN]
        edges, active = list[float](), Counter[Stretch]()
        events = sorted(
            (when, step, each) for each in stretches for when, step in ((each.start, 1), (each.end + 1, -1))
        )
        for when, together in groupby(events, lambda event: event[0]):
            for _, step, each in together:
                active[each] += step
            active = +active
            faults = {
                each.name if each.is_known else "unknown" for each in active if each.is_known or each.may_hide
            }
            key = key.followed_by(tuple(sorted(faults)))
            edges.append(when)
            self._states.append(next((each.name for each in active if not each.is_known), key))
        self._edges = np.array(edges)

    def over(self, starts: Stamps, ends: Stamps) -> NDArray[np.intp]:
        """Return an index into `names` for each interval. It is under each fault that was on in any of it."""
        bounds = np.searchsorted(self._edges, np.stack([starts, ends], axis=1), side="right")
        kinds, inverse = np.unique(bounds, axis=0, return_inverse=True)
        indices = [self._index(self._joined(self._states[first : last + 1])) for first, last in kinds]
        return np.array(indices, np.intp)[inverse.ravel()]

    def _index(self, state: Key | str) -> int:
        if state not in self.names:
            self.names.append(state)
        return self.names.index(state)

    @staticmethod
    def _joined(states: Sequence[Key | str]) -> Key | str:
        keys = [each for each in states if isinstance(each, Key)]
        if len(keys) < len(states):
            return next(each for each in states if isinstance(each, str))
        faults = {fault for each in keys if each.phase == "faulted" for fault in each.faults}
        return Key("faulted", tuple(sorted(faults))) if faults else keys[-1]


def by_condition(series: PoseSeries, stretches: Iterable[Stretch]) -> dict[Key | str, PoseFigures]:
    """Return the figures of each condition, in the order in which they first came."""
    # Counted from the start, stamps are small enough to be exact as floats.
    zero = int(series.gap_ends[0])
    line = ConditionLine(each._replace(start=each.start - zero, end=each.end - zero) for each in stretches)
    gaps, pairs, own = (each - zero for each in (series.gap_ends, series.stamps, series.estimate_stamps))
    of_gaps, of_steps = line.over(gaps[:-1] + 1, gaps[1:]), line.over(pairs[:-1] + 1, pairs[1:])
    of_pairs, of_own = line.over(pairs, pairs), line.over(own, own)
    found = {
        line.names[index]: _figures(
            series, of_gaps == index, of_pairs == index, of_steps == index, of_own == index
        )
        for index in dict.fromkeys(of_gaps.tolist())
    }
    return {name: figures for name, figures in found.items() if figures}


def condition_at(stretches: Iterable[Stretch], stamp: float) -> Key | str:
    line = ConditionLine(each._replace(start=each.start - stamp, end=each.end - stamp) for each in stretches)
    (index,) = line.over(np.zeros(1, np.int64), np.zeros(1, np.int64))
    return line.names[int(index)]


def of_window(series: PoseSeries, since: float) -> PoseFigures | None:
    stamps = series.gap_ends[1:], series.stamps, series.stamps[1:], series.estimate_stamps
    gaps, pairs, steps, own = (each > since for each in stamps)
    return _figures(series, gaps, pairs, steps, own)


def _figures(series: PoseSeries, gaps: Mask, pairs: Mask, steps: Mask, own: Mask) -> PoseFigures | None:
    if not (due := series.due[gaps].sum()):
        return None
    coverage = min(series.covered[gaps].sum() / due, series.is_usable[own].mean() if own.any() else 1, 1)
    # Errors exist only where there are poses, so an estimate would gain by leaving out its worst.
    is_covered = min(coverage, due / np.diff(series.gap_ends)[gaps].sum()) >= LEAST_COVERAGE
    return PoseFigures(
        seconds=due / SECOND,
        coverage=coverage,
        position_error=rms(series.distances[pairs]) if is_covered and pairs.any() else None,
        rpe=rms(series.steps[steps]) if is_covered and steps.any() else None,
    )
