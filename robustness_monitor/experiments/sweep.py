"""The main path: the clean cells, then the trials that each strategy asks for, then the gate."""

import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from corruption_injector.errors import InputError
from corruption_injector.files import replace_bytes, replace_text
from corruption_injector.keeper import LOG_FILE
from corruption_injector.progress import Progress
from corruption_injector.scenario.model import Scenario

from .attempts import Attempt
from .choosing import choose_faults
from .claim import CELLS, JUNIT_FILE, RESULT_FILE
from .gate import no_worse
from .gate.comparable import check_comparable
from .gate.requirements import Requirement, check_names, judge
from .gate.verdicts import as_verdicts, junit
from .outcome import Cell, Task
from .plan import SweepPlan
from .results import CellName, SweepResult
from .store import cell_name, is_whole, read_cell, write_cell
from .strategies import CLEAN, Bisection, CleanAgain, Confirmation, FaultedAgain, Grid, Strategy, SweepCondition
from .strength import at_severity
from .tallying import SweepTally
from .workers import Workers

SAVE_PERIOD = 5.0


class Sweep:
    """A run of a system over recordings under each fault and severity, which finds where it breaks."""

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
        self._code, self._attempt = plan.setup.fingerprint(), Attempt(folder, plan.setup)
        self._tally = SweepTally(plan, folder)

    def run(
        self, requirements: Sequence[Requirement], earlier: no_worse.StoredSweep | None = None
    ) -> SweepResult:
        self._run_clean()
        self._choose_faults()
        check_names(requirements, self._tally.result())
        if earlier:
            check_comparable(self._tally.result(), earlier.result)
        self._attempt.keep()
        self._follow(Grid())
        if self._plan.setup.command:
            self._follow(FaultedAgain())
        self._follow(Bisection())
        if earlier:
            self._follow(Confirmation(lambda so_far: self._suspects(so_far, earlier)))

        result = self._tally.result(is_finished=True)
        result.verdicts = judge(requirements, result)
        if earlier:
            result.verdicts += as_verdicts(no_worse.compare(self._stored(result), earlier))
            result.warnings += no_worse.cautions(self._stored(result), earlier)
        self._save(result)
        if requirements or earlier:
            replace_bytes(self._folder / JUNIT_FILE, junit(result))
        self._attempt.end()
        return result

    def _run_clean(self) -> None:
        """The faulted cells need what these learn."""
        self._run([CLEAN])
        names = [[each.name for each in cell.producers] for cell in self._clean_cells()]
        if odd := next((place for place, own in enumerate(names) if own != names[0]), None):
            what = (
                "gives other outputs than the first bag"
                if self._plan.setup.command
                else ("has other radars than the first bag. Add --no-fusion")
            )
            raise InputError(f"'{self._plan.recordings[odd].path}' {what}.")
        if not self._plan.setup.command:
            return
        self._follow(CleanAgain())
        is_repeatable = bool(self._tally.result().is_repeatable)
        for cell in self._clean_cells():
            cell.is_repeatable = is_repeatable
        if self._attempt.is_resumed and is_repeatable and not self._is_as_before():
            self._note("The command no longer gives what it did before the sweep was stopped. Starting afresh.")
            self._attempt.start_afresh()
            self._tally = SweepTally(self._plan, self._folder)
            self._run_clean()

    def _is_as_before(self) -> bool:
        """Run the clean recordings once more, as the code may have changed since the interruption."""
        self._run([CLEAN._replace(repeat=2)], may_reuse=False)
        return bool(self._tally.result().is_repeatable)

    def _clean_cells(self) -> list[Cell]:
        return [cell for name in self._tally.conditions[CLEAN] if (cell := self._tally.cells[name.folder])]

    def _choose_faults(self) -> None:
        sensors = (sensor for each in self._tally.producers for sensor in each.sensors)
        self._tally.faults = choose_faults(self._plan, self._own, next(sensors, None))
        for text in self._tally.faults.notes:
            self._note(text)

    def _follow(self, strategy: Strategy) -> None:
        while new := [
            each for each in strategy.ask(self._tally.result()) if each not in self._tally.conditions
        ]:
            self._run(dict.fromkeys(new))

    def _suspects(self, so_far: SweepResult, earlier: no_worse.StoredSweep) -> list[SweepCondition]:
        changes = no_worse.compare(self._stored(so_far), earlier)
        return [
            SweepCondition(each.fault, each.severity)
            for each in changes
            if each.is_suspect and each.severity is not None
        ]

    def _stored(self, result: SweepResult) -> no_worse.StoredSweep:
        return no_worse.StoredSweep(self._folder, result, self._tally.pooler)

    def _run(self, conditions: Iterable[SweepCondition], *, may_reuse: bool = True) -> None:
        tasks = {name: task for condition in conditions for name, task in self._tasks(condition).items()}
        tasks, saved = self._missing(tasks, may_reuse=may_reuse), self._save_so_far()
        for name, outcome in self._progress(self._workers.run(tasks), len(tasks)):
            outcome.cell.attempt = self._attempt.name
            write_cell(self._folder / CELLS / name, tasks[name], outcome)
            self._tally.cells[name] = outcome.cell
            if not tasks[name].scenario.faults and outcome.cell.status != "done":
                log = f"\nIts log is {self._folder / CELLS / name / LOG_FILE}" * bool(outcome.log)
                raise InputError(
                    f"'{tasks[name].recording.path}' fails even without a fault. {outcome.cell.cause}{log}"
                )
            if time.monotonic() - saved > SAVE_PERIOD:
                saved = self._save_so_far()

    def _tasks(self, condition: SweepCondition) -> dict[str, Task]:
        """Return a condition's cells: one for each recording and, under a fault, each seed."""
        scenarios: dict[int | None, Scenario] = {None: Scenario(faults=[])}
        if condition.fault:
            spec = at_severity(self._tally.faults.specs[condition.fault], condition.severity, self._plan.varied)
            scenarios = {
                seed: self._own.model_copy(update={"seed": seed, "faults": [spec]}) for seed in self._plan.seeds
            }
        cleans, names, tasks = [] if condition == CLEAN else self._clean_cells(), [], {}
        for index, recording in enumerate(self._plan.recordings):
            for seed, scenario in scenarios.items():
                task = Task(
                    recording,
                    self._plan.setup,
                    self._code,
                    scenario,
                    cleans[index] if cleans else None,
                    condition.repeat,
                )
                names.append(CellName(folder=cell_name(task), recording=index, seed=seed))
                tasks[names[-1].folder] = task
        self._tally.conditions[condition] = names
        return tasks

    def _missing(self, tasks: dict[str, Task], *, may_reuse: bool) -> dict[str, Task]:
        first, doubts = next(iter(tasks.values())), []
        kind = "Repeated" if first.repeat else "Faulted" if first.scenario.faults else "Clean"
        for name in tasks:
            cell = read_cell(self._folder / CELLS / name) if may_reuse else None
            is_done = cell and cell.is_reusable(self._attempt.name) and is_whole(self._folder / CELLS / name)
            self._tally.cells[name] = cell if is_done else None
            doubts += [cell.doubt] if cell and cell.doubt and not self._attempt.name else []
        for doubt in dict.fromkeys(doubts):
            self._note(f"{kind} cells are not reused: {doubt}.")
        missing = {name: task for name, task in tasks.items() if self._tally.cells[name] is None}
        done = f", and {len(tasks) - len(missing)} already done" * (len(missing) < len(tasks))
        self._note(f"{kind} cells to run: {len(missing)}{done}.")
        return missing

    def _save_so_far(self) -> float:
        """There is no result until the clean cells are done and the faults are chosen. Returns the time."""
        if self._tally.faults.specs:
            self._save(self._tally.result())
        return time.monotonic()

    def _save(self, result: SweepResult) -> None:
        replace_text(self._folder / RESULT_FILE, result.model_dump_json(indent=1) + "\n")
