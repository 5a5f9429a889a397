"""The main path: the clean cells, the scan over severities, and the refinement of each breaking point."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path

from corruption_injector.bags.bag_rig import read_rig
from corruption_injector.bags.reader import open_bag
from corruption_injector.bags.targets import left_clean_in
from corruption_injector.errors import InputError
from corruption_injector.files import replace_bytes, replace_text
from corruption_injector.progress import Progress
from corruption_injector.scenario.model import FaultSpec, Scenario
from corruption_injector.scenario.reach import unreachable

from ..stack.description import Producer
from . import gate
from .breaking import next_severity
from .cell import Cell, Task
from .claim import CELLS, JUNIT_FILE, RESULT_FILE
from .costs import detector_result, fault_result
from .plan import SweepPlan, stated_rig
from .pooling import Pooler
from .results import CellName, DetectorResult, FaultResult, Point, SweepResult
from .store import cell_name, read_cell, write_cell
from .strength import at_severity, in_units
from .suites import SUITES
from .workers import Workers

SAVE_PERIOD = 5.0
_PARTS = ("faults", "detectors", "health", "fusion", "all")

Condition = tuple[str, float]  # a fault's id, and a severity


class Sweep:
    """A run of detectors over recordings under each fault and severity, which finds where they break."""

    def __init__(
        self,
        plan: SweepPlan,
        own: Scenario,
        folder: Path,
        workers: Workers,
        progress: Progress,
        note: Callable[[str], None],
    ) -> None:
        """`own` has the user's faults, beside the plan's suite."""
        self._plan, self._own, self._folder, self._workers = plan, own, folder, workers
        self._progress, self._note = progress, note
        self._code, self._pooler = plan.setup.fingerprint(), Pooler(folder / CELLS)
        self._faults: dict[str, FaultSpec] = {}
        self._cells: dict[str, Cell | None] = {}  # by folder
        self._clean: list[CellName] = []
        self._unreachable: list[str] = []
        self._conditions: dict[Condition, list[CellName]] = {}
        self._points: dict[tuple[str, Condition], Point] = {}
        self._producers: Sequence[Producer] = ()

    def run(self, requirements: Sequence[gate.Requirement]) -> SweepResult:
        self._run_clean()
        self._choose_faults()
        gate.check_names(
            requirements, [each.name for each in self._producers], list(self._faults), self._plan.severities
        )
        self._run(self._faulted(product(self._faults, self._plan.severities)))
        for _ in range(self._plan.refinements):
            self._run(self._faulted(self._midpoints()))
        result = self._result(is_finished=True)
        result.verdicts = gate.judge(requirements, result)
        self._save(result)
        if requirements:
            replace_bytes(self._folder / JUNIT_FILE, gate.junit(result))
        return result

    def _run_clean(self) -> None:
        """The faulted cells need what these learn."""
        tasks = {}
        for index, recording in enumerate(self._plan.recordings):
            task = Task(recording, self._plan.setup, self._code, Scenario(faults=[]), None)
            self._clean.append(CellName(folder=cell_name(task), recording=index, seed=None))
            tasks[self._clean[-1].folder] = task
        self._run(self._missing(tasks, "Clean"))
        for name, task in tasks.items():
            cell = self._cells[name]
            assert cell
            _check_clean(task, cell)
            self._producers = self._producers or cell.producers
            if [each.name for each in cell.producers] != [each.name for each in self._producers]:
                raise InputError(
                    f"'{task.recording.path}' has other radars than the first bag. Add --no-fusion."
                )

    def _choose_faults(self) -> None:
        suite = SUITES[self._plan.suite].specs(self._producers[0].sensors[0]) if self._plan.suite else []
        self._faults = {spec.id: spec for spec in (*suite, *self._own.faults)}
        for spec in (each for each in suite if self._faults[each.id] is not each):
            self._note(
                f"Your '{spec.id}' takes the place of the suite's. To sweep both, give yours another id."
            )
        scenario, setup = Scenario(faults=list(self._faults.values())), self._plan.setup
        for recording in self._plan.recordings:
            with open_bag(recording.path) as bag:
                if any(unreachable(topic.stream) for topic in bag.topics):
                    rig = read_rig(bag, stated_rig(setup.rig, setup.labels))
                    texts = left_clean_in(bag, scenario, rig)
                    self._unreachable += [f"In {recording.path}: {text}" for text in texts]

    def _faulted(self, conditions: Iterable[Condition]) -> dict[str, Task]:
        """Their cells that are still to run."""
        tasks = {}
        for fault, severity in conditions:
            spec, names = at_severity(self._faults[fault], severity), []
            for clean in self._clean:
                for seed in self._plan.seeds:
                    scenario = self._own.model_copy(update={"seed": seed, "faults": [spec]})
                    recording = self._plan.recordings[clean.recording]
                    task = Task(recording, self._plan.setup, self._code, scenario, self._cells[clean.folder])
                    names.append(CellName(folder=cell_name(task), recording=clean.recording, seed=seed))
                    tasks[names[-1].folder] = task
            self._conditions[fault, severity] = names
        return self._missing(tasks, "Faulted")

    def _missing(self, tasks: dict[str, Task], kind: str) -> dict[str, Task]:
        doubts = []
        for name in tasks:
            cell = read_cell(self._folder / CELLS / name)
            self._cells[name] = cell if cell and cell.is_reusable else None
            doubts += [cell.doubt] if cell and cell.doubt else []
        for doubt in dict.fromkeys(doubts):
            self._note(f"{kind} cells are not reused: {doubt}.")
        missing = {name: task for name, task in tasks.items() if self._cells[name] is None}
        if tasks:
            done = f", and {len(tasks) - len(missing)} already done" * (len(missing) < len(tasks))
            self._note(f"{kind} cells to run: {len(missing)}{done}.")
        return missing

    def _run(self, tasks: dict[str, Task]) -> None:
        saved = self._save_so_far()
        for name, outcome in self._progress(self._workers.run(tasks), len(tasks)):
            write_cell(self._folder / CELLS / name, tasks[name], outcome)
            self._cells[name] = outcome.cell
            if tasks[name].clean is None:
                _check_clean(tasks[name], outcome.cell)
            if time.monotonic() - saved > SAVE_PERIOD:
                saved = self._save_so_far()

    def _save_so_far(self) -> float:
        """There is no result until the clean cells are done. Returns the time."""
        if self._faults and all(self._cells[name.folder] for name in self._clean):
            self._save(self._result(is_finished=False))
        return time.monotonic()

    def _midpoints(self) -> list[Condition]:
        results = (
            each for detector in self._result(is_finished=False).detectors for each in detector.faults.items()
        )
        wanted = ((fault, next_severity(result.breaking_point)) for fault, result in results)
        return [
            *dict.fromkeys(
                (fault, level) for fault, level in wanted if level and (fault, level) not in self._conditions
            )
        ]

    def _result(self, *, is_finished: bool) -> SweepResult:
        cells = {name: cell for name, cell in self._cells.items() if cell}
        return SweepResult(
            finished=is_finished,
            plan=self._plan,
            faults=list(self._faults.values()),
            detectors=list(map(self._detector, self._producers)),
            failures={name: cell.cause or "" for name, cell in cells.items() if cell.status == "failed"},
            verdicts=[],
            seconds={part: sum(cell.seconds.get(part, 0) for cell in cells.values()) for part in _PARTS},
            warnings=[*dict.fromkeys([*self._unreachable, *self._warnings()])],
        )

    def _warnings(self) -> Iterator[str]:
        """A faulted cell's are given only where its recording does not have them when clean too."""
        known = [self._pooler.caveats(name.folder) for name in self._clean]
        for recording, caveats in zip(self._plan.recordings, known, strict=True):
            yield from (f"In {recording.path}: {text}" for text in caveats)
        for (fault, _), names in self._conditions.items():
            for name in (
                each for each in names if (cell := self._cells[each.folder]) and cell.status == "done"
            ):
                own = (text for text in self._pooler.caveats(name.folder) if text not in known[name.recording])
                yield from (f"Under {fault}: {text}" for text in own)

    def _detector(self, producer: Producer) -> DetectorResult:
        clean = self._pooler.point(
            producer, 0, [(name, self._cells[name.folder]) for name in self._clean], self._clean
        )
        faults = {fault: self._fault(producer, fault, clean) for fault in self._faults}
        return detector_result(producer, clean, faults)

    def _fault(self, producer: Producer, fault: str, clean: Point) -> FaultResult:
        levels = sorted(severity for name, severity in self._conditions if name == fault)
        tried = [self._point(producer, (fault, severity)) for severity in levels]
        return fault_result(self._plan, clean, tried)

    def _point(self, producer: Producer, condition: Condition) -> Point:
        key, (fault, severity) = (producer.topic, condition), condition
        if key not in self._points or self._points[key].status == "pending":
            cells = [(name, self._cells[name.folder]) for name in self._conditions[condition]]
            self._points[key] = self._pooler.point(producer, severity, cells, self._clean, self._faults[fault])
            self._points[key].strength = in_units(self._faults[fault], severity)
        return self._points[key]

    def _save(self, result: SweepResult) -> None:
        replace_text(self._folder / RESULT_FILE, result.model_dump_json(indent=1) + "\n")


def _check_clean(task: Task, cell: Cell) -> None:
    if cell.status != "done":
        raise InputError(f"'{task.recording.path}' fails even without a fault. {cell.cause}")
