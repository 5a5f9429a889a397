"""One detector's scored frames: over the whole run and a rolling window, by condition, scene and episode."""

from collections import Counter, defaultdict, deque
from collections.abc import Collection
from typing import NamedTuple

from ..scoring.precision_recall import MatchLog
from .attribution import Blame
from .episodes import Episodes, HeardAlarm, Quality
from .monitor_report import (
    UNKNOWN,
    Condition,
    Details,
    DetectorReport,
    Episode,
    Figures,
    Phase,
    is_nearly_all,
    robustness_of,
    under,
)
from .omissions import Omissions
from .pairing import PairedFrame
from .settings import MonitorSettings
from .totals import DetailedTotals, Scored, Totals

MAX_SCENES, MAX_CHANGES = 200, 1000
OTHER_SCENES = "others"
_PERFECT = Quality(1, 1)  # the clean detections, against themselves
_NOTHING = MatchLog()


class Key(NamedTuple):
    """The condition that a frame is filed under: its phase and its faults."""

    phase: Phase
    faults: tuple[str, ...]

    @property
    def name(self) -> str:
        return {"clean": "clean", "faulted": "", "recovered": "after "}[self.phase] + " + ".join(self.faults)

    def followed_by(self, faults: tuple[str, ...]) -> "Key":
        return Key("faulted", faults) if faults else Key("recovered" if self.faults else "clean", self.faults)


CLEAN = Key("clean", ())


class Scoreboard:
    """One detector's totals, over the run and a rolling window, by condition and scene."""

    def __init__(self, topic: str, settings: MonitorSettings) -> None:
        self.left_out: Counter[str] = Counter()
        self.unknown: Counter[str] = Counter()
        self.condition, self.is_known = CLEAN, True  # of the latest frame
        self._topic, self._settings = topic, settings
        self._run, self._episodes = DetailedTotals(), Episodes()
        self._conditions: dict[Key, DetailedTotals] = {}
        self._omissions = Omissions(topic)
        # How every frame was delivered, scored or not: all that is known where too few could be scored.
        self._deliveries: defaultdict[Key | None, Totals] = defaultdict(Totals)
        self._scenes: dict[str, Totals] = {}
        self._last_scene = ""
        self._recent: deque[tuple[int, Key, Scored]] = deque()
        self._unpaired: Counter[Key] = Counter()  # frames that the clean detector did not answer
        self._changes: deque[tuple[int, Key]] = deque(maxlen=MAX_CHANGES)  # when each condition began

    def add(self, frame: PairedFrame, scored: Scored, alarms: Collection[HeardAlarm]) -> None:
        if (key := self.condition) not in self._conditions:
            self._conditions[key] = DetailedTotals()
        self._count(frame, None)
        for totals in (self._run, self._conditions[key]):
            totals.add(scored)
            totals.repeats.see(frame.scene, frame.labels.header.stamp)
        if self._settings.labels and self._settings.clean_source and not scored.clean:
            self._unpaired[key] += 1
        if not self._changes or self._changes[-1][1] != key:
            self._changes.append((frame.time, key))
        if frame.scene:
            self._scene(frame.scene).add(scored)
        clean = _quality(scored.clean) if scored.clean else None if self._settings.labels else _PERFECT
        self._episodes.add(frame.arrived, frame.blames[self._topic].hits, _quality(scored.log), clean, alarms)
        self._recent.append((frame.time, key, scored))
        self.age(frame.time)

    def leave_out(self, frame: PairedFrame, cause: str, alarms: Collection[HeardAlarm]) -> None:
        self.left_out[cause] += 1
        blame = frame.blames[self._topic]
        if not (blame.unknown or blame.trouble):
            self._count(frame, cause)
            if blame.hits:
                self._episodes.add(frame.arrived, blame.hits, Quality(0, 0), None, alarms)

    def warnings(self) -> list[str]:
        names = ", ".join(key.name for key in self._unscorable())
        text = (
            f"{self._topic} has no accuracy for the whole run, as too few frames under {names} could be scored."
        )
        return [text] if names else []

    def add_unpaired(self, time: int, blame: Blame) -> None:
        """Count an answer that is no frame, as there are no labels and it has no clean partner."""
        if blame.unknown:
            self.left_out[
                f"they have no clean partner, and their condition is unknown, as {blame.unknown}"
            ] += 1
            self.unknown[blame.unknown] += 1
            return
        earlier = (each for each in self._changes if each[0] <= time)
        _, before = max(earlier, key=lambda each: each[0], default=(0, CLEAN))
        self._unpaired[key := before.followed_by(blame.faults)] += 1
        if key != before:
            self._changes.append((time, key))

    def age(self, now: int) -> None:
        while self._recent and self._recent[0][0] <= now - self._settings.window:
            self._recent.popleft()

    def clear_window(self) -> None:
        self._recent.clear()

    def report(self, abandoned: Counter[str], unreached: Collection[str], *, is_final: bool) -> DetectorReport:
        """Conditions are in the order in which they first came."""
        causes = {key: cause for key in self._unpaired if (cause := self._why_no_cost(key))}
        causes |= (unscorable := self._unscorable())
        no_cost = next((cause for key, cause in causes.items() if key.phase == "faulted"), None)
        conditions = [
            Condition(
                name=key.name,
                **key._asdict(),
                run=self._without_accuracy(key)
                if key in unscorable
                else self._details(self._conditions[key], self._unpaired[key], is_final),
                window=None if key in unscorable else self._window(key),
                no_cost=causes.get(key),
            )
            for key in self._deliveries
            if key and (key in self._conditions or key in unscorable)
        ]
        met = {fault for each in conditions for fault in each.faults}
        run = self._details(self._run, self._unpaired.total(), is_final) if self._run.frames else None
        return DetectorReport(
            topic=self._topic,
            run=self._without_accuracy(None) if unscorable else run,
            window=self._window(),
            conditions=conditions,
            scenes={} if unscorable else {name: totals.figures() for name, totals in self._scenes.items()},
            episodes=[self._vouched(each, causes) for each in self._episodes.report() if run],
            robustness=None if no_cost else robustness_of(conditions, is_labelled=bool(self._settings.labels)),
            left_out=self.left_out + abandoned,
            unknown=self.unknown,
            current=UNKNOWN if not self.is_known else self.condition.name if self._recent else None,
            unreached=[fault for fault in unreached if fault not in met],
            clean_window_ap=self._clean_window_ap(),
            unpaired={key.name: count for key, count in self._unpaired.items()},
            no_cost=no_cost,
        )

    def withheld(self, abandoned: Counter[str], cause: str) -> DetectorReport:
        """Return a report without figures, for a cause that spoils every frame."""
        return DetectorReport(
            topic=self._topic,
            run=None,
            window=None,
            conditions=[],
            scenes={},
            episodes=[],
            robustness=None,
            left_out=Counter({cause: self._run.frames}) + self.left_out + abandoned,
            unknown=self.unknown,
        )

    def _count(self, frame: PairedFrame, left_out: str | None) -> None:
        self._omissions.add(frame, left_out)
        answer = frame.answers[self._topic]
        bare = Scored(
            answer.delivery, answer.latency, frame.is_synchronised, {}, _NOTHING, _NOTHING, None, None
        )
        for key in (self.condition, None):
            self._deliveries[key].add(bare)

    def _unscorable(self) -> dict[Key, str]:
        """Return the conditions that lack too many frames, unless no frame at all was scored."""
        causes = self._omissions.too_many() if self._run.frames else {}
        return {Key("faulted", faults): cause for faults, cause in causes.items()}

    def _without_accuracy(self, key: Key | None) -> Details:
        figures = dict(self._deliveries[key].figures())
        return Details(**figures, classes={}, ranges={}, calibration=None, against_clean=None, protocol=None)

    def _why_no_cost(self, key: Key) -> str | None:
        totals, unpaired = self._conditions.get(key), self._unpaired[key]
        paired = 0 if totals is None else totals.paired_frames if self._settings.labels else totals.frames
        if is_nearly_all(paired, unpaired):
            return None
        frames = f"{paired} of the {paired + unpaired} frames {under(key.name)}"
        doubt = ", so it may be of another recording" * bool(self._settings.clean_run and not paired)
        return f"{self._settings.clean_source} answered only {frames}{doubt}"

    def _details(self, totals: DetailedTotals, unpaired: int, is_final: bool) -> Details:
        """Without labels, accuracy is itself a cost."""
        details = totals.details(is_final=is_final)
        if self._settings.labels or is_nearly_all(totals.frames, unpaired):
            return details
        withheld = dict.fromkeys(("ap", "streaming_ap", "precision", "recall", "calibration"))
        return details.model_copy(update={**withheld, "classes": {}, "ranges": {}})

    def _vouched(self, episode: Episode, unpaired: Collection[Key]) -> Episode:
        """Return an episode without the times that rest on too few clean frames."""
        phases = {key.phase for key in unpaired if episode.fault in key.faults}
        if phases:
            episode.time_to_recover, episode.frames_compared_after = None, 0
        if "faulted" in phases:
            episode.time_to_degrade, episode.frames_compared = None, 0
            if not self._settings.labels:  # its first and last frames may be among those that are missing
                episode.end = episode.time_to_notice = None
        return episode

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

    def _clean_window_ap(self) -> float | None:
        logs = [scored.clean for _, _, scored in self._recent if scored.clean]
        return MatchLog().pooling(logs).ap() if len(logs) == len(self._recent) else None


def _quality(log: MatchLog) -> Quality:
    labels, confident, found, _ = log.counts().tolist()
    return Quality(2 * found, labels + confident)
