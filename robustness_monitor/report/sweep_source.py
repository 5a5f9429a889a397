"""A sweep's folder, read into rows."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from corruption_injector.errors import InputError

from ..experiments.claim import CELLS, read_failure
from ..experiments.results import CellName, DetectorResult, Point, read_sweep
from ..monitor.run_folder import read_frames
from .findings import COSTS, ConditionRow, DetectorSummary, FaultSummary, Findings, Key
from .samples import DetectorPass, curves, paired
from .wording import LABEL_FREE, path_text, small_sample

CELLS_KEPT = 64


class SweepSource:
    """A sweep's folder, as the source of a report."""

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

    def samples(self, key: Key) -> list[DetectorPass]:
        """Of the cells that its figures are from, or none unless they can all be read."""
        detector, point = self.points[key]
        return self._samples(detector, point.cells)

    def clean_samples(self, key: Key) -> list[DetectorPass]:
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
                    **each.model_dump(include=COSTS),
                )
                for each in result.detectors
            ],
            rows=rows,
            verdicts=result.verdicts,
            failures=result.failures,
        )

    def _row(self, key: Key) -> ConditionRow:
        (detector, fault, severity), point, samples = key, self.points[key][1], self.samples(key)
        return ConditionRow(
            detector=detector,
            fault=fault,
            is_refinement=bool(fault) and severity not in self.result.plan.severities,
            against_clean=paired(self.clean_samples(key), samples) if fault else None,
            curves=curves(samples),
            **point.model_dump(exclude={"cells"}),
        )

    def _cautions(self) -> Iterator[str]:
        if cause := read_failure(self.folder):
            yield f"This sweep failed. Cause: {path_text(cause)}"
        if not self.result.finished:
            pending = {key[1:] for key, (_, point) in self.points.items() if point.status == "pending"}
            yield (
                f"Unfinished: this sweep was stopped, or is still running. Conditions left: {len(pending)}. "
                "Breaking points may move, and no requirement has been checked. Run it again to resume."
            )
        if self.result.failures:
            yield f"Cells that failed: {len(self.result.failures)}. They have no figures, and may hide a break."
        if not self.result.plan.setup.labels:
            yield LABEL_FREE
        clean = [(each.clean.frames or 0, each.clean.labels or 0) for each in self.result.detectors]
        yield from small_sample(*max(clean, default=(0, 0)))
        if self._unread:
            yield (
                f"Cells that cannot be read: {len(self._unread)}. Their conditions have no interval, curve or "
                f"picture. {next(iter(self._unread.values()))}"
            )

    def _samples(self, detector: DetectorResult, names: Sequence[CellName]) -> list[DetectorPass]:
        cells = [self._cell(name.folder, name.recording) for name in names]
        return [cell[detector.producer.topic] for cell in cells] if all(cells) else []

    def _read_cell(self, name: str, recording: int) -> dict[str, DetectorPass]:
        try:
            frames = list(read_frames(self.folder / CELLS / name))
        except (InputError, OSError) as error:
            self._unread[name] = path_text(str(error))
            return {}
        fingerprint = self.result.plan.recordings[recording].fingerprint
        topics = (each.producer.topic for each in self.result.detectors)
        return {topic: DetectorPass(frames, topic, fingerprint) for topic in topics}
