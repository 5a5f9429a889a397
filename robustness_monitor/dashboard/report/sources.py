"""A sweep's folder or a run's, read into rows."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from corruption_injector.errors import InputError
from corruption_injector.files import require_path

from ...pipeline.report import FrameRecord
from ...pipeline.scoreboard import Key as Phase
from ...runs.folder import is_run, read_frames, read_summary
from ...scoring.robustness import LEAST_BLOCKS, SHORTEST_BLOCK
from ...sweep.results import CellName, DetectorResult, Point, read_sweep
from ...sweep.store import CELLS, RESULT_FILE
from .findings import DetectorSummary, FaultSummary, Findings, Key, Row
from .samples import Sample, curves, frames_of, paired

FEW_FRAMES, FEW_LABELS = SHORTEST_BLOCK * (LEAST_BLOCKS - 1), 200
CELLS_KEPT = 64
_FIGURES = {"frames", "labels", "ap", "recall", "availability"}
_COSTS = ("ap_cor", "rce", "mrr")
_UNSCORING = ("detections", "window", "sync", "slop", "ledger")  # settings that no condition's AP depends on
_LABEL_FREE = (
    "No labels: each detector is scored against its own output on clean data. "
    "AP here measures change, not error, and what a detector misses in clean data too costs nothing."
)


class SweepSource:
    def __init__(self, folder: Path) -> None:
        self.folder, self.result = folder, read_sweep(folder)
        self.points: dict[Key, tuple[DetectorResult, Point]] = {
            (each.producer.name, "", 0.0): (each, each.clean) for each in self.result.detectors
        }
        for spec in self.result.faults:  # fault by fault, so that each cell is read once
            for each in self.result.detectors:
                fault = each.faults.get(spec.id)
                for point in (*fault.points, *fault.refinements) if fault else ():
                    self.points[each.producer.name, spec.id, point.severity] = each, point
        self._unread: dict[str, str] = {}
        self._cell = lru_cache(CELLS_KEPT)(self._read_cell)

    def samples(self, key: Key) -> list[Sample]:
        """Of the cells that its figures are from, or none unless they can all be read."""
        detector, point = self.points[key]
        return self._samples(detector, point.cells)

    def clean_samples(self, key: Key) -> list[Sample]:
        """One for each of `samples`."""
        detector, point = self.points[key]
        clean = {name.recording: name for name in detector.clean.cells}
        return self._samples(detector, [clean[name.recording] for name in point.cells])

    def basis(self) -> dict[str, Any]:
        """What two sweeps must share for their figures to be comparable."""
        plan = self.result.plan
        return {
            "recordings": sorted(each.fingerprint[:12] for each in plan.recordings),
            "seeds": plan.seeds,
            **plan.setup.model_dump(mode="json", include={"labels", "classes", "class_map", "max_range"}),
        }

    def parts(self) -> dict[str, Any]:
        """What they must agree on where both have it."""
        return {
            **{f"the sensors of {each.producer.name}": each.producer.sensors for each in self.result.detectors},
            **{
                f"the fault {spec.id}": spec.model_dump(
                    mode="json", exclude={"id", "severity"}, exclude_defaults=True
                )
                for spec in self.result.faults
            },
        }

    def findings(self) -> Findings:
        result, plan = self.result, self.result.plan
        rows, threshold = list(map(self._row, self.points)), plan.threshold
        return Findings(
            kind="sweep",
            folder=path_text(self.folder),
            finished=result.finished,
            reference="labels" if plan.setup.labels else "clean",
            setup={
                "Recordings": ", ".join(path_text(each.path) for each in plan.recordings),
                "Suite": plan.suite or "none",
                "Severities": ", ".join(f"{each:g}" for each in plan.severities),
                "Seeds": ", ".join(map(str, plan.seeds)),
                "Scored": f"{', '.join(plan.setup.classes)} within {plan.setup.max_range:g} m",
                "Broken": f"below {100 * threshold.value:g}% of the clean AP"
                if threshold.is_share
                else f"below an AP of {threshold.value:g}",
            },
            cautions=[*self._cautions(), *result.warnings],
            detectors=[
                DetectorSummary(
                    name=each.producer.name,
                    clean=each.clean.ap,
                    faults={name: FaultSummary(**dict(fault)) for name, fault in each.faults.items()},
                    **each.model_dump(include=set(_COSTS)),
                )
                for each in result.detectors
            ],
            rows=rows,
            verdicts=result.verdicts,
            failures=result.failures,
        )

    def _row(self, key: Key) -> Row:
        (detector, fault, severity), point, samples = key, self.points[key][1], self.samples(key)
        return Row(
            detector=detector,
            fault=fault,
            is_refinement=bool(fault) and severity not in self.result.plan.severities,
            against_clean=paired(self.clean_samples(key), samples) if fault else None,
            curves=curves(samples),
            **point.model_dump(exclude={"cells"}),
        )

    def _cautions(self) -> Iterator[str]:
        if not self.result.finished:
            pending = {key[1:] for key, (_, point) in self.points.items() if point.status == "pending"}
            yield (
                f"Unfinished: this sweep was stopped, or is still running. Conditions still to run: {len(pending)}. "
                "Breaking points may move, and no requirement has been checked. Run it again to resume."
            )
        if self.result.failures:
            yield f"Cells that failed: {len(self.result.failures)}. They have no figures, and may hide a break."
        if not self.result.plan.setup.labels:
            yield _LABEL_FREE
        clean = [each.clean for each in self.result.detectors]
        yield from _small_sample(
            *(max((getattr(each, name) or 0 for each in clean), default=0) for name in ("frames", "labels"))
        )
        if self._unread:
            yield (
                f"Cells that cannot be read: {len(self._unread)}. Their conditions have no interval, curve or "
                f"picture. {next(iter(self._unread.values()))}"
            )

    def _samples(self, detector: DetectorResult, names: Sequence[CellName]) -> list[Sample]:
        cells = [self._cell(name.folder, name.recording) for name in names]
        return [cell[detector.producer.topic] for cell in cells] if all(cells) else []

    def _read_cell(self, name: str, recording: int) -> dict[str, Sample]:
        try:
            frames = list(read_frames(self.folder / CELLS / name))
        except (InputError, OSError) as error:
            self._unread[name] = path_text(str(error))
            return {}
        fingerprint = self.result.plan.recordings[recording].fingerprint
        topics = (each.producer.topic for each in self.result.detectors)
        return {topic: Sample(frames, topic, fingerprint) for topic in topics}


class RunSource:
    def __init__(self, folder: Path) -> None:
        self.folder, self._summary = folder, read_summary(folder)
        self._rows = [
            Row(
                detector=detector.topic,
                fault=each.name,
                against_clean=each.run.against_clean,
                rce=each.run.against_clean and each.run.against_clean.rce,
                curves={name: own.curve for name, own in each.run.classes.items() if own.curve},
                **each.run.model_dump(include=_FIGURES),
            )
            for detector in self._summary.detectors
            for each in detector.conditions
        ]
        self._frames: defaultdict[str, list[FrameRecord]] = defaultdict(list)

    def samples(self, key: Key) -> list[Sample]:
        """None unless they are the very frames that the summary counted."""
        if not self._frames:
            phase = Phase("clean", ())
            for frame in read_frames(self.folder):
                phase = phase.followed_by(tuple(sorted(frame.faults)))
                self._frames[phase.name].append(frame)
        sample = Sample(self._frames[key[1]], key[0], "")
        return (
            [sample]
            if any(row.key == key and row.frames == len(frames_of([sample])) for row in self._rows)
            else []
        )

    def basis(self) -> dict[str, Any]:
        settings = {name: value for name, value in self._summary.settings.items() if name not in _UNSCORING}
        return {**settings, "seed": self._summary.seed}

    def parts(self) -> dict[str, Any]:
        episodes = (each for detector in self._summary.detectors for each in detector.episodes)
        ranked = sorted(episodes, key=lambda each: each.severity)
        return {f"the fault {each.fault}": f"{each.type} at {each.severity:g}" for each in ranked}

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
                "Scored": ", ".join(summary.classes),
            },
            cautions=[*self._cautions(), *summary.warnings],
            detectors=[
                DetectorSummary(
                    name=each.topic,
                    episodes=each.episodes,
                    clean=each.robustness.clean
                    if each.robustness
                    else next((own.run.ap for own in each.conditions if own.phase == "clean"), None),
                    **{name: getattr(each.robustness, name, None) for name in _COSTS},
                )
                for each in summary.detectors
            ],
            rows=self._rows,
        )

    def _cautions(self) -> Iterator[str]:
        summary = self._summary
        if not summary.finished:
            yield "Unfinished: this run was killed, or is still going. These are its figures so far."
        if summary.reference == "clean":
            yield _LABEL_FREE
        elif not summary.settings.get("clean") and len({row.fault for row in self._rows}) > 1:
            yield "Conditions cover different stretches of road, so a difference between them is partly the road's."
        if smallest := min(self._rows, key=lambda row: row.frames or 0, default=None):
            yield from _small_sample(smallest.frames or 0, smallest.labels or 0, f" under {smallest.fault}")
        if summary.ledger_gaps:
            yield f"Ledger records that never arrived: {summary.ledger_gaps}."
        for each in summary.detectors:
            yield from (
                f"{each.topic}: {count} frames were left out: {cause}."
                for cause, count in each.left_out.items()
            )


Source = SweepSource | RunSource


def open_source(folder: Path) -> Source:
    require_path(folder, "folder")
    if (folder / RESULT_FILE).exists():
        return SweepSource(folder)
    if is_run(folder):
        return RunSource(folder)
    if (folder / CELLS).is_dir():
        raise InputError(
            f"The sweep in '{folder}' has saved no result yet. Wait for it, or run it again to resume."
        )
    raise InputError(
        f"'{folder}' is not a sweep's or a run's folder. Name the --out of sweep, monitor or demo."
    )


def path_text(path: Path | str) -> str:
    """A name that is not UTF-8 cannot go into JSON as it is."""
    return os.fsencode(path.resolve() if isinstance(path, Path) else path).decode(errors="replace")


def _small_sample(frames: int, labels: int, where: str = "") -> Iterator[str]:
    if frames <= FEW_FRAMES or labels < FEW_LABELS:
        intervals = f" An interval needs more than {FEW_FRAMES} frames." * (frames <= FEW_FRAMES)
        yield (
            f"Small sample: {frames} frames with {labels} objects{where}, counting an object once in each frame. "
            f"Take the figures as a hint, not as a measurement.{intervals}"
        )
