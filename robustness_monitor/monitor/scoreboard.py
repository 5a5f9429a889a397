"""One detector's scored frames: over the whole run and a rolling window, by condition, scene and episode."""

from collections import Counter, deque
from collections.abc import Collection
from typing import NamedTuple

from ..scoring.precision_recall import MatchLog
from ..scoring.robustness import Robustness, summarise
from .episodes import Episodes, HeardAlarm, Quality
from .monitor_report import UNKNOWN, Condition, DetectorReport, Figures, Phase
from .pairing import PairedFrame
from .settings import MonitorSettings
from .totals import DetailedTotals, Scored, Totals

MAX_SCENES = 200
OTHER_SCENES = "others"
_PERFECT = Quality(1, 1)  # the clean detections, against themselves


class Key(NamedTuple):
    """The condition that a frame is filed under: its phase and its faults."""

    phase: Phase
    faults: tuple[str, ...]

    @property
    def name(self) -> str:
        return {"clean": "clean", "faulted": "", "recovered": "after "}[self.phase] + " + ".join(self.faults)

    def followed_by(self, faults: tuple[str, ...]) -> "Key":
        return Key("faulted", faults) if faults else Key("recovered" if self.faults else "clean", self.faults)


class Scoreboard:
    """One detector's totals, over the run and a rolling window, by condition and scene."""

    def __init__(self, topic: str, settings: MonitorSettings) -> None:
        self.left_out: Counter[str] = Counter()
        self.unknown: Counter[str] = Counter()
        self.condition, self.is_known = Key("clean", ()), True  # of the latest frame
        self._topic, self._settings = topic, settings
        self._run, self._episodes = DetailedTotals(), Episodes()
        self._conditions: dict[Key, DetailedTotals] = {}
        self._scenes: dict[str, Totals] = {}
        self._last_scene = ""
        self._recent: deque[tuple[int, Key, Scored]] = deque()

    def add(self, frame: PairedFrame, scored: Scored, alarms: Collection[HeardAlarm]) -> None:
        if (key := self.condition) not in self._conditions:
            self._conditions[key] = DetailedTotals()
        self._run.add(scored)
        self._conditions[key].add(scored)
        if frame.scene:
            self._scene(frame.scene).add(scored)
        clean = _quality(scored.clean) if scored.clean else None if self._settings.labels else _PERFECT
        self._episodes.add(frame.time, frame.blames[self._topic].hits, _quality(scored.log), clean, alarms)
        self._recent.append((frame.time, key, scored))
        self.age(frame.time)

    def age(self, now: int) -> None:
        while self._recent and self._recent[0][0] <= now - self._settings.window:
            self._recent.popleft()

    def clear_window(self) -> None:
        self._recent.clear()

    def report(self, abandoned: Counter[str], *, is_final: bool) -> DetectorReport:
        """Conditions are in the order in which they first came."""
        return DetectorReport(
            topic=self._topic,
            run=self._run.details(is_final=is_final) if self._run.frames else None,
            window=self._window(),
            conditions=[
                Condition(
                    name=key.name,
                    **key._asdict(),
                    run=totals.details(is_final=is_final),
                    window=self._window(key),
                )
                for key, totals in self._conditions.items()
            ],
            scenes={name: totals.figures() for name, totals in self._scenes.items()},
            episodes=self._episodes.report(),
            robustness=self._robustness(),
            left_out=self.left_out + abandoned,
            unknown=self.unknown,
            current=UNKNOWN if not self.is_known else self.condition.name if self._recent else None,
        )

    def _scene(self, name: str) -> Totals:
        name = name if name in self._scenes or len(self._scenes) < MAX_SCENES else OTHER_SCENES
        if self._last_scene and self._last_scene != name:
            self._scenes[self._last_scene].shelve()
        if name not in self._scenes:
            self._scenes[name] = Totals()
        self._last_scene = name
        return self._scenes[name]

    def _window(self, key: Key | None = None) -> Figures | None:
        frames = [scored for _, own, scored in self._recent if key in (None, own)]
        return Totals(frames).figures() if frames else None

    def _robustness(self) -> Robustness | None:
        """Each faulted condition is one corruption, at one severity."""
        aps = {key: ap for key, totals in self._conditions.items() if (ap := totals.figures().ap) is not None}
        faulted = {key.name: {"": ap} for key, ap in aps.items() if key.phase == "faulted"}
        clean = self._run.clean.ap() if self._settings.clean else aps.get(Key("clean", ()))
        clean = clean if self._settings.labels else 1.0
        return summarise(clean, faulted) if faulted and clean is not None else None


def _quality(log: MatchLog) -> Quality:
    labels, confident, found, _ = log.counts().tolist()
    return Quality(2 * found, labels + confident)
