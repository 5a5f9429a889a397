"""A run folder, read into rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from ..experiments.results import RequirementResult
from ..monitor.monitor_report import Condition, FrameRecord, under
from ..monitor.run_folder import read_frames, read_summary
from ..monitor.scoreboard import Key as Phase
from ..scoring.robustness import Difference
from .assessment.model import Evidence, RecordingUsed
from .episode_times import TIMES, EpisodeTimes, longest, times_of
from .findings import COSTS, ConditionRow, DetectorSummary, Findings, Key
from .run_faults import RunFaults
from .samples import DetectorPass, frames_of
from .wording import LABEL_FREE, path_text, small_sample

_FIGURES = {"frames", "labels", "ap", "recall", "availability"}
# Settings that no condition's AP depends on.
_UNSCORING = ("detections", "window", "sync", "slop", "ledger", "protocol", "clean_run")


class RunSource:
    """A run folder, as the source of a report."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._summary = folder, read_summary(folder)
        self._faults = RunFaults(folder)
        self._episodes = {
            detector.topic: [
                EpisodeTimes(
                    each,
                    self._faults.strength(each.fault, each.severity),
                    times_of(each, detector, self._summary),
                )
                for each in detector.episodes
            ]
            for detector in self._summary.detectors
        }
        self._rows = [
            ConditionRow(
                detector=detector.topic,
                fault=each.name,
                is_faulted=each.phase == "faulted",
                cause=each.no_cost,
                **self._of_faults(detector.topic, each.faults) if each.phase == "faulted" else {},
                against_clean=each.run.against_clean,
                **_cost(each, is_labelled=self._summary.reference == "labels"),
                curves={name: own.curve for name, own in each.run.classes.items() if own.curve},
                **each.run.model_dump(include=_FIGURES),
            )
            for detector in self._summary.detectors
            for each in detector.conditions
        ]
        self._frames: defaultdict[tuple[str, str], list[FrameRecord]] = defaultdict(list)

    def _of_faults(self, topic: str, faults: Sequence[str]) -> dict[str, Any]:
        """Return a faulted condition's strength, and the longest times of its faults' episodes."""
        own = [each.times for each in self._episodes[topic] if each.episode.fault in faults]
        times = {name: longest([each[name] for each in own]) for name in TIMES} if own else {}
        return {
            "strength": self._strength(faults),
            "withheld": {name: each for name, each in times.items() if isinstance(each, str)},
            **{name: each for name, each in times.items() if not isinstance(each, str)},
        }

    def _strength(self, faults: Sequence[str]) -> str:
        return " + ".join(filter(None, map(self._faults.strength, faults)))

    def evidence(self, verdicts: Sequence[RequirementResult]) -> Evidence:
        """A run checks no requirements, so it has no `verdicts`."""
        summary = self._summary
        poses = [summary.trajectory.topic] if summary.trajectory else []
        return Evidence(
            kind="run",
            folder=path_text(self.folder),
            finished=summary.finished,
            started=summary.started,
            tool_version=summary.versions.get("sensor_faults"),
            system=", ".join([*(each.topic for each in summary.detectors), *poses]),
            recordings=[
                RecordingUsed(path=path, checksum=checksum)
                for path, checksum in zip_longest(summary.recordings, summary.checksums)
            ],
        )

    def samples(self, key: Key) -> list[DetectorPass]:
        """None unless they are the very frames that the summary counted."""
        if not self._frames:
            phase = Phase("clean", ())
            for frame in read_frames(self.folder):
                phase = phase.followed_by(tuple(sorted(frame.faults)))
                for topic, answer in frame.detectors.items():
                    self._frames[topic, answer.condition or phase.name].append(frame)
        sample = DetectorPass(self._frames[key[0], key[1]], key[0], "")
        return (
            [sample]
            if any(row.key == key and row.frames == len(frames_of([sample])) for row in self._rows)
            else []
        )

    def faults_of(self, key: Key) -> list[str]:
        conditions = (
            own for each in self._summary.detectors if each.topic == key[0] for own in each.conditions
        )
        return [fault for each in conditions if each.name == key[1] for fault in each.faults]

    def basis(self) -> dict[str, Any]:
        settings = {name: value for name, value in self._summary.settings.items() if name not in _UNSCORING}
        return {**settings, "seed": self._summary.seed}

    def parts(self) -> dict[str, Any]:
        episodes = (each for detector in self._summary.detectors for each in detector.episodes)
        ranked = sorted(episodes, key=lambda each: each.severity)
        terms: dict[str, Any] = {each.fault: f"{each.type} at {each.severity:g}" for each in ranked}
        return {f"the fault {name}": each for name, each in (terms | self._faults.terms()).items()}

    def findings(self) -> Findings:
        summary = self._summary
        return Findings(
            kind="run",
            folder=path_text(self.folder),
            finished=summary.finished,
            reference=summary.reference,
            setup={
                "Recordings": ", ".join(summary.recordings) or "live",
                "Length": f"{summary.elapsed:.1f} s",
                "Scored": ", ".join(summary.classes if summary.detectors else ["poses"]),
            },
            cautions=[*self._cautions(), *summary.caveats()],
            detectors=[
                DetectorSummary(
                    name=each.topic,
                    episodes=each.episodes,
                    episode_times=self._episodes[each.topic],
                    unreached=each.unreached,
                    no_cost=each.no_cost,
                    clean=each.robustness.clean
                    if each.robustness
                    else next((own.run.ap for own in each.conditions if own.phase == "clean"), None),
                    clean_ap=each.robustness.clean if each.robustness else None,
                    **each.robustness.model_dump(include=COSTS) if each.robustness else {},
                )
                for each in summary.detectors
            ],
            rows=[*self._rows, *self._pose_rows()],
            trajectory=summary.trajectory,
        )

    def _pose_rows(self) -> Iterator[ConditionRow]:
        poses = self._summary.trajectory
        for each in poses.conditions if poses else ():
            assert poses
            metrics = each.model_dump(include={"coverage", "position_error", "rpe"})
            strength = self._strength(each.faults) if each.phase == "faulted" else ""
            yield ConditionRow(detector=poses.topic, fault=each.name, strength=strength, metrics=metrics)

    def _cautions(self) -> Iterator[str]:
        summary = self._summary
        if not summary.finished:
            yield "Unfinished: this run was killed, or is still going. These are its figures so far."
        if summary.reference == "clean" and summary.detectors:
            yield LABEL_FREE
        if smallest := min(self._rows, key=lambda row: row.frames or 0, default=None):
            yield from small_sample(smallest.frames or 0, smallest.labels or 0, f" {under(smallest.fault)}")


def _cost(condition: Condition, *, is_labelled: bool) -> dict[str, Any]:
    pair = condition.paired(is_labelled=is_labelled)
    return {"clean_ap": pair.clean, "rce": Difference.of(*pair).rce} if pair else {}
