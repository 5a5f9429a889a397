"""The cells of a running sweep, and the result that follows from those that are done."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ..stack.description import Producer
from .choosing import ChosenFaults
from .claim import CELLS
from .costs import detector_result, fault_result
from .outcome import Cell
from .plan import SweepPlan
from .pooling import Pooler, is_scheduled
from .results import CellName, DetectorResult, Point, SweepResult
from .sensor_list import ListedSensor
from .strategies import CLEAN, SweepCondition
from .strength import in_units

_PARTS = ("faults", "detectors", "health", "fusion", "all")
NOT_REPEATABLE = (
    "The system does not give the same output each time, so its figures vary from run to run. "
    "The points' `repeats` in sweep.json show how much."
)


class SweepTally:
    """The record of which cells each condition has, and of what became of them."""

    def __init__(self, plan: SweepPlan, folder: Path) -> None:
        self.pooler = Pooler(folder / CELLS, plan)
        self.cells: dict[str, Cell | None] = {}  # by folder. None: it has not run yet
        self.conditions: dict[SweepCondition, list[CellName]] = {}
        self.faults = ChosenFaults({}, set(), [], [])
        self.sensors: list[ListedSensor] = []
        self._plan, self._points = plan, dict[tuple[str, SweepCondition], Point]()

    @property
    def producers(self) -> Sequence[Producer]:
        first = self.cells[self.conditions[CLEAN][0].folder]
        return first.producers if first else ()

    def result(self, *, is_finished: bool = False) -> SweepResult:
        cells = {name: cell for name, cell in self.cells.items() if cell}
        detectors = list(map(self._detector, self.producers))
        is_repeatable = self._is_repeatable(detectors)
        warnings = [*self.faults.warnings, *self._warnings(), *[NOT_REPEATABLE] * (is_repeatable is False)]
        warnings += self._unscored(detectors)
        return SweepResult(
            finished=is_finished,
            plan=self._plan,
            faults=list(self.faults.specs.values()),
            detectors=detectors,
            failures={name: cell.cause or "" for name, cell in cells.items() if cell.status == "failed"},
            verdicts=[],
            seconds={part: sum(cell.seconds.get(part, 0) for cell in cells.values()) for part in _PARTS},
            warnings=[*dict.fromkeys(warnings)],
            is_repeatable=is_repeatable,
            sensors=self.sensors,
            known_read=self._known_read(),
        )

    def _known_read(self) -> list[str] | None:
        """Return the topics that a batch program names, or on which alone a fault changed a steady output."""
        if not ((command := self._plan.setup.command) and command.kind == "batch"):
            return None
        unsteady = {
            name for again, first in self._repeats() for name in _changed(again.contents, first.contents)
        }
        read = set[str]()
        for condition, names in self.conditions.items():
            for name in names:
                cell, clean = self.cells[name.folder], self.cells[self.conditions[CLEAN][name.recording].folder]
                if cell and clean and cell.status == "done":
                    is_shown = len(cell.touched) == 1 and _changed(cell.contents, clean.contents) - unsteady
                    read.update(cell.stated_inputs if condition == CLEAN else cell.touched if is_shown else ())
        return sorted(read)

    def _repeats(self) -> Iterator[tuple[Cell, Cell]]:
        """Yield each further run of a cell with its first, if both ran to their end."""
        for condition in (each for each in self.conditions if each.repeat):
            for names in zip(
                self.conditions[condition], self.conditions[condition._replace(repeat=0)], strict=True
            ):
                again, first = (self.cells[each.folder] for each in names)
                if again and first and again.status == first.status == "done":
                    yield again, first

    def _unscored(self, detectors: Sequence[DetectorResult]) -> Iterator[str]:
        """Yield why a point whose cells all ran has no figures, or passes no gate."""
        of_cells = {cell.cause for cell in self.cells.values() if cell}
        for detector in detectors:
            for fault, point in detector.planned_points():
                if point.status in ("done", "failed") and point.cause and point.cause not in of_cells:
                    verdict = "passes no gate" if point.status == "done" else "has no figures"
                    yield f"Under {fault}, {detector.producer.name} {verdict}: {point.cause}."

    def _is_repeatable(self, detectors: Sequence[DetectorResult]) -> bool | None:
        points = [point for each in detectors for _, point in each.planned_points() if point.repeats]
        if not points:
            return None
        if any(again.digests != first.digests for again, first in self._repeats()):
            return False
        return all(again == each.metrics for each in points for again in each.repeats)

    def _warnings(self) -> Iterator[str]:
        known = [self._caveats(name) for name in self.conditions[CLEAN]]
        for recording, caveats in zip(self._plan.recordings, known, strict=True):
            yield from (f"In {recording.path}: {text}" for text in caveats)
        for condition, names in self.conditions.items():
            for name in names if condition.fault and not condition.together else ():
                yield from (f"Under {condition.fault}: {text}" for text in self.own_caveats(name))

    def own_caveats(self, name: CellName) -> list[str]:
        """Return a faulted cell's warnings that its recording does not have when clean too."""
        known = self._caveats(self.conditions[CLEAN][name.recording])
        return [text for text in self._caveats(name) if text not in known]

    def _caveats(self, name: CellName) -> list[str]:
        if not ((cell := self.cells[name.folder]) and cell.status == "done"):
            return []
        is_scored = any(each.is_detector for each in cell.producers)
        return [*cell.notes, *(self.pooler.caveats(name.folder) if is_scored else ())]

    def _detector(self, producer: Producer) -> DetectorResult:
        clean, faults = self.repeated(producer, CLEAN), {}
        for fault in self.faults.specs:
            levels = sorted(
                {each.severity for each in self.conditions if each.fault == fault and not each.together}
            )
            tried = [self.repeated(producer, SweepCondition(fault, severity)) for severity in levels]
            faults[fault] = fault_result(self._plan, clean, tried)
        return detector_result(producer, clean, faults, self.pooler.meanings(producer))

    def repeated(self, producer: Producer, condition: SweepCondition) -> Point:
        """Return a condition's point, with the figures of its further runs."""
        repeats: list[Point] = []
        while (again := condition._replace(repeat=len(repeats) + 1)) in self.conditions:
            repeats.append(self._point(producer, again))
        metrics = [each.metrics for each in repeats if each.status == "done"]
        return self._point(producer, condition).model_copy(update={"repeats": metrics})

    def _point(self, producer: Producer, condition: SweepCondition) -> Point:
        key, spec = (producer.topic, condition), self.faults.specs.get(condition.fault)
        if key not in self._points or self._points[key].status == "pending":
            cells = [(name, self.cells[name.folder]) for name in self.conditions[condition]]
            # If any of several is scheduled, the frames that count are those that any of them touched.
            schedule = max(condition.together.faults, key=is_scheduled) if condition.together else spec
            point = self.pooler.point(producer, condition.severity, cells, self.conditions[CLEAN], schedule)
            if point.status == "unapplied" and condition.fault in self.faults.unasked:
                point = Point(severity=point.severity, status="unreached")
            point.strength = in_units(spec, condition.severity, self._plan.varied) if spec else ""
            point.touched = sorted({topic for _, cell in cells if cell for topic in cell.touched})
            self._points[key] = point
        return self._points[key]


def _changed(one: Mapping[str, str], other: Mapping[str, str]) -> set[str]:
    return {name for name, _ in one.items() ^ other.items()}
