"""What every way of scoring shares: sums that can be pooled, in memory that can be bounded."""

import copy
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from corruption_injector.errors import InputError, suggest
from corruption_injector.geometry.transform import Floats

SCORE, COUNT = 0, 1
Self = TypeVar("Self", bound="Evaluation")


class ScoreTable:
    """A table of detections by score.

    A row is a score, the number of detections that it stands for, and what they add to some sums.

    Past `limit` rows, neighbours by score are merged. `totals` are sums that no threshold affects.
    """

    def __init__(self, width: int, limit: int | None) -> None:
        self.totals: Any = 0
        self._parts: list[Floats] = [np.zeros((0, width))]
        self._size, self._limit = 0, limit

    def add(self, totals: Floats | Sequence[Any], *parts: Floats) -> None:
        """The parts are shared between tables, and never written to."""
        self.totals = self.totals + np.asarray(totals)
        for part in filter(len, parts):
            self._parts.append(part)
            self._size += len(part)
        if self._limit and self._size > self._limit:
            self.shrink(self._limit // 4)

    def shrink(self, rows: int) -> None:
        if len(ranked := self.ranked()) > rows:
            self._parts = [_merged(ranked[::-1], rows)]
            self._size = len(self._parts[0])

    def absorb(self, other: "ScoreTable") -> None:
        self.add(other.totals, *other._parts)

    def ranked(self) -> Floats:
        """Best first. Of equal scores the later comes first, as in the nuScenes devkit."""
        if len(self._parts) > 1:
            rows = np.concatenate(self._parts)
            self._parts = [rows.take(np.argsort(rows[:, SCORE], kind="stable"), axis=0)]
        return self._parts[0][::-1]


class Measure(NamedTuple):
    """One figure, from 0 to 1, that stands for an evaluation."""

    name: str
    of: Callable[[Any], float]
    why_unfit: Callable[[Any], str | None] = lambda other: None  # why another's results cannot give it
    undetected: Callable[[Any], set[str]] = lambda other: set()  # the classes that get no figure


class Evaluation:
    """The base of all scoring protocols' accumulators, which can be pooled in bounded memory."""

    WIDTH: ClassVar[int] = 2

    def __init__(self, limit: int | None = None) -> None:
        """With a `limit`, figures are exact until a class has that many detections."""
        self.tables: dict[Any, ScoreTable] = {}
        self._limit = limit

    def table(self, key: Hashable) -> ScoreTable:
        if key not in self.tables:
            self.tables[key] = ScoreTable(self.WIDTH, self._limit)
        return self.tables[key]

    def absorb(self, other: "Evaluation") -> None:
        for key, table in other.tables.items():
            self.table(key).absorb(table)

    def pooling(self: Self, parts: Iterable[Self], limit: int | None = None) -> Self:
        """A new one with this one's settings, and the frames of `parts`."""
        pooled = copy.copy(self)
        Evaluation.__init__(pooled, limit)
        for part in parts:
            pooled.absorb(part)
        return pooled


def chosen_classes(wanted: Sequence[str], scored: Sequence[str]) -> list[str]:
    """For a measure. With none wanted, all that can be scored."""
    by_name = {name.lower(): name for name in scored}
    if not scored:
        raise InputError("The clean results give no class a score, so there is nothing to compare with.")
    for name in wanted:
        if name not in by_name:
            raise InputError(f"The clean results give '{name}' no score. {suggest(name, by_name)}")
    return [by_name[name] for name in wanted or by_name]


def _merged(rows: Floats, groups: int) -> Floats:
    """Into groups of about equally many detections, each under their mean score."""
    counts = rows[:, COUNT]
    ranks = (counts.cumsum() - counts / 2) / counts.sum()
    starts = np.flatnonzero(np.diff((ranks * groups).astype(int), prepend=-1))
    merged = np.add.reduceat(rows, starts)
    means = np.add.reduceat(rows[:, SCORE] * counts, starts) / merged[:, COUNT]
    # Rounding must not part a group from others of the very same score.
    merged[:, SCORE] = means.clip(rows[starts, SCORE], rows[np.append(starts[1:], 0) - 1, SCORE])
    return merged
