"""The main path: the clean cells, then the trials that the search asks for, then its files."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from corruption_injector.errors import InputError
from corruption_injector.files import replace_bytes, replace_text
from corruption_injector.progress import Progress
from corruption_injector.scenario.model import FaultSpec, Scenario

from ..choosing import usable_together
from ..claim import JUNIT_FILE, MINIMAL_FILE, MINIMAL_HEAD, SEARCH_FILE
from ..gate.requirements import Requirement, check_fault_types, check_names
from ..gate.verdicts import junit
from ..plan import SweepPlan, length_of
from ..results import RequirementResult
from ..runner import CellRunner
from ..strategies import CLEAN
from ..tallying import NOT_REPEATABLE
from ..workers import Workers
from . import judging
from .results import SearchOutcome, SearchResult, SearchSettings, SearchTrial
from .space import Space, covers, describe
from .strategy import OneScenario, WorstCase, condition_of


class Search:
    """A run of a system over recordings under combinations of faults, to find the mildest that breaks it."""

    def __init__(
        self,
        plan: SweepPlan,
        settings: SearchSettings,
        own: Scenario,
        folder: Path,
        workers: Workers,
        progress: Progress,
        note: Callable[[str], None],
    ) -> None:
        """`own` has the user's faults, beside the plan's suite."""
        self._plan, self._settings, self._own, self._folder, self._note = plan, settings, own, folder, note
        self._runner = CellRunner(plan, own, folder, workers, progress, note, self._save_so_far)
        self._faults: list[FaultSpec] = own.faults
        self._trials: list[SearchTrial] = []
        self._caps: dict[str, float] = {}

    def run(self, requirements: Sequence[Requirement], replay: Sequence[str]) -> SearchResult:
        """`replay` is the command that will replay minimal.yaml."""
        judge = self._begin([each.model_copy(update={"severity": []}) for each in requirements], requirements)
        if self._trials[0].outcome == "broken":
            return self._finish(self._result("broken_clean"), self._trials[0], replay)
        self._faults = usable_together(self._plan, self._own, self._runner.tally.faults, self._note)
        length = min(length_of(each.path) for each in self._plan.recordings)
        space = Space(self._faults, judge.of_faults, self._settings, length)
        if not space.regions:
            raise InputError("No requirement speaks of these faults at these severities, so none could break.")
        for region in space.regions:
            self._caps |= {name: max(*levels, self._caps.get(name, 0)) for name, levels in region.items()}
        strategy = WorstCase(space, self._settings, self._plan.seeds, judge.assess, self._note, self._trials)
        self._runner.follow(strategy)

        named = [spec.id for spec in self._own.faults]
        searched = [name for name in space.levels if any(name in region for region in space.regions)]
        if spared := [name for name in space.levels if name not in searched]:
            self._note(f"Left out, as no requirement speaks of them: {', '.join(spared)}.")
        result, minimal = self._result("held"), strategy.minimal
        result.gaps = [*judging.gaps(self._trials, searched, named), *judge.untested(self._trials)]
        result.warnings += judging.cautions(self._trials, named)
        if minimal and (minimal.is_confirmed or self._trials[minimal.again].outcome == "broken"):
            result.outcome, result.minimal, result.shrunk = "found", minimal, strategy.shrunk
            return self._finish(result, self._trials[minimal.trial], replay)
        if minimal:
            found = describe(self._trials[minimal.trial].faults)
            result.gaps.insert(
                0, f"{found} broke a requirement, but not when run again, nor on most new seeds."
            )
        return self._finish(result)

    def replay(self, requirements: Sequence[Requirement]) -> SearchResult:
        """Judge the user's scenario as it is written. The requirements on other faults are passed over."""
        faults = self._own.faults
        check_fault_types(requirements, faults)
        judge = self._begin(
            [each.model_copy(update={"fault": [], "severity": []}) for each in requirements], requirements
        )
        if self._trials[0].outcome == "broken":
            return self._finish(self._result("broken_clean"), self._trials[0])
        if faults:
            usable_together(self._plan, self._own, self._runner.tally.faults, self._note)
            if not any(covers(each, faults) for each in judge.of_faults):
                raise InputError(f"No requirement speaks of {describe(faults)}, so none could break.")
            self._runner.follow(OneScenario(condition := condition_of(faults, self._plan.seeds)))
            self._trials.append(judge.assess(condition, "replay"))
        trial = self._trials[-1]
        if trial.outcome == "broken":
            return self._finish(self._result("found"), trial)
        result = self._result("held")
        result.gaps = [*judging.gaps(self._trials, [], [spec.id for spec in faults])]
        result.gaps += ["The scenario reached nothing that a requirement is about."] * (
            trial.outcome == "unreached"
        )
        return self._finish(result)

    def _begin(self, named: Sequence[Requirement], requirements: Sequence[Requirement]) -> judging.TrialJudge:
        """Run and judge the clean recordings. All that `named` names must be there."""
        self._runner.begin()
        clean = self._runner.tally.result()
        check_names(named, clean)
        judge = judging.TrialJudge(requirements, self._runner.tally, clean)
        self._trials.append(judge.assess(CLEAN, "clean"))
        return judge

    def _finish(
        self, result: SearchResult, broken: SearchTrial | None = None, replay: Sequence[str] = ()
    ) -> SearchResult:
        result.finished, result.replay = True, list(replay)
        if result.gaps and not broken:
            result.outcome = "inconclusive"
        result.verdicts = list(_verdicts(result, broken))
        if broken and replay:
            replace_text(self._folder / MINIMAL_FILE, self._minimal_text(broken, replay))
        replace_bytes(self._folder / JUNIT_FILE, junit(result.verdicts, result.failures))
        self._save(result)
        cells, ran = len(self._runner.tally.cells), len(self._runner.ran)
        self._note(f"Cells run: {ran}" + f", and {cells - ran} already done" * (ran < cells) + ".")
        return result

    def _minimal_text(self, broken: SearchTrial, replay: Sequence[str]) -> str:
        findings = (
            f"{each.detector}: {each.finding}, against {each.requirement}."
            for each in broken.checks
            if each.is_broken
        )
        comments = "\n".join([*findings, f"To replay it, run this in {Path.cwd()}:", f"  {shlex.join(replay)}"])
        scenario = self._own.model_copy(update={"seed": self._plan.seeds[0], "faults": broken.faults})
        return "\n".join([MINIMAL_HEAD, *(f"# {line}" for line in comments.splitlines()), scenario.to_yaml()])

    def _result(self, outcome: SearchOutcome) -> SearchResult:
        tally = self._runner.tally
        so_far = tally.result()
        caveats = (
            text for trial in self._trials[1:] for name in trial.cells for text in tally.own_caveats(name)
        )
        warnings = [text for text in so_far.warnings if text != NOT_REPEATABLE]
        warnings += [f"Under some faults: {text}" for text in dict.fromkeys(caveats)]
        if so_far.is_repeatable is False:
            warnings.append("The system does not give the same output each time, so a replay may differ.")
        return SearchResult(
            finished=False,
            outcome=outcome,
            plan=self._plan,
            settings=self._settings,
            faults=self._faults,
            trials=self._trials,
            caps=self._caps,
            failures=so_far.failures,
            seconds=so_far.seconds,
            warnings=warnings,
            is_repeatable=so_far.is_repeatable,
            sensors=so_far.sensors,
            known_read=so_far.known_read,
        )

    def _save_so_far(self) -> None:
        self._save(self._result("pending"))

    def _save(self, result: SearchResult) -> None:
        replace_text(self._folder / SEARCH_FILE, result.model_dump_json(indent=1) + "\n")


def _verdicts(result: SearchResult, broken: SearchTrial | None) -> Iterator[RequirementResult]:
    """Yield the checks of the trial that broke, or else each check where it came nearest, and each gap."""
    scored = [
        each
        for trial in ([broken] if broken else result.trials)
        for each in trial.checks
        if each.margin is not None
    ]
    scored.sort(key=lambda each: -(each.margin or 0))
    yield from {(each.number, each.requirement, each.detector): each for each in scored}.values()
    for text in () if broken else result.gaps:
        yield RequirementResult(
            requirement="tested", detector="search", condition="any", passed=False, finding=text
        )
