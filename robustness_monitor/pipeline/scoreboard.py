"""Scored frames, kept by condition: over the whole run, and over a rolling window."""

from collections import Counter, deque
from collections.abc import Iterable
from typing import NamedTuple

from ..scoring.matching import Matches
from ..scoring.precision_recall import MatchLog
from .report import Condition, Delivery, Figures, Phase


class Key(NamedTuple):
    phase: Phase
    faults: tuple[str, ...]

    @property
    def name(self) -> str:
        return {"clean": "clean", "faulted": "", "recovered": "after "}[self.phase] + " + ".join(self.faults)


class _Frame(NamedTuple):
    time: int
    key: Key
    delivery: Delivery
    matches: dict[str, Matches]


class _Totals:
    def __init__(self, frames: Iterable[_Frame] = ()) -> None:
        self._deliveries: Counter[Delivery] = Counter()
        self._log = MatchLog()
        for frame in frames:
            self.add(frame)

    def add(self, frame: _Frame) -> None:
        self._deliveries[frame.delivery] += 1
        self._log.add(frame.matches)

    def figures(self, min_score: float) -> Figures:
        frames = self._deliveries.total()
        causes: tuple[Delivery, ...] = ("injected", "late", "lost")
        return Figures(
            frames=frames,
            availability=self._deliveries["answered"] / frames,
            unanswered={cause: self._deliveries[cause] for cause in causes},
            **self._log.accuracy(min_score)._asdict(),
        )


class Scoreboard:
    def __init__(self, window: int, min_score: float) -> None:
        self._window, self._min_score = window, min_score
        self._recent: deque[_Frame] = deque()
        self._totals: dict[Key, _Totals] = {}
        self._last_faults: tuple[str, ...] = ()

    def add(self, time: int, faults: tuple[str, ...], delivery: Delivery, matches: dict[str, Matches]) -> None:
        self._last_faults = faults or self._last_faults
        phase: Phase = "faulted" if faults else "recovered" if self._last_faults else "clean"
        frame = _Frame(time, Key(phase, self._last_faults), delivery, matches)
        self._totals.setdefault(frame.key, _Totals()).add(frame)
        self._recent.append(frame)
        self.age(time)

    def age(self, now: int) -> None:
        while self._recent and self._recent[0].time <= now - self._window:
            self._recent.popleft()

    def clear_window(self) -> None:
        self._recent.clear()

    @property
    def current(self) -> str | None:
        return self._recent[-1].key.name if self._recent else None

    def window(self, key: Key | None = None) -> Figures | None:
        frames = [frame for frame in self._recent if key in (None, frame.key)]
        return _Totals(frames).figures(self._min_score) if frames else None

    def conditions(self) -> list[Condition]:
        """In the order in which they first came."""
        return [
            Condition(
                name=key.name, **key._asdict(), run=totals.figures(self._min_score), window=self.window(key)
            )
            for key, totals in self._totals.items()
        ]
