"""A search's verdicts, by requirement and by sensor."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from corruption_injector.counting import counted
from corruption_injector.scenario.model import FaultSpec

from ...experiments.search.results import CheckedFigure, SearchResult, SearchTrial
from ...experiments.search.space import timing
from ..terms import combination_text
from .common import check_of, columns, crash_text, may_be_unread, misleading_ids, new_evidence, unchecked
from .model import CALIBRATION, UNRECORDED, Evidence, RequirementCheck, State, TrialState, TriedFault
from .scope import faults_text


def search_evidence(folder: Path, result: SearchResult) -> Evidence:
    plan = result.plan
    evidence = new_evidence("search", folder, plan.setup, plan.recordings, finished=result.finished)
    evidence.problems += [*result.gaps, *(crash_text(*each) for each in result.failures.items())]
    evidence.warnings, evidence.sensors = result.warnings, result.sensors
    evidence.caveats += misleading_ids(spec for trial in result.trials for spec in trial.faults)
    evidence.checks = list(_checks(result))
    evidence.checks += list(unchecked(folder, evidence.checks, "no trial gave a figure for it"))
    evidence.limits = [*dict.fromkeys(each.requirement for trial in result.trials for each in trial.checks)]
    if result.outcome == "held":
        trials = [each for each in result.trials if each.faults and each.outcome == "held"]
        tried = "; ".join(faults_text(each for trial in trials for each in _faults(trial))) or "no fault"
        evidence.caveats.insert(
            0,
            f"The search found no failure in {counted(len(trials), 'trials')}, which is no proof that there "
            f"is none. It tried {tried}.",
        )
    evidence.trials = [
        each for place, trial in enumerate(result.trials) for each in _trials(result, place, trial)
    ]
    return evidence


def _checks(result: SearchResult) -> Iterator[RequirementCheck]:
    """Yield each limit on each output once: at its mildest failure, or where it came nearest to one."""
    scored = defaultdict[tuple[int, str, str], list[tuple[SearchTrial, CheckedFigure]]](list)
    for trial in result.trials:
        for check in (each for each in trial.checks if each.margin is not None):
            scored[check.number, check.requirement, check.detector].append((trial, check))
    minimal = result.trials[result.minimal.trial] if result.minimal else None
    for _, pairs in sorted(scored.items(), key=lambda item: item[0][0]):
        state: State
        if broken := [each for each in pairs if each[1].is_broken]:
            trial, check = min(broken, key=lambda each: (each[0] is not minimal, _harshness(each[0])))
            state, more = _of_failure(result)
        else:
            trial, check = min(pairs, key=lambda each: each[1].margin or 0)
            state, more = _of_no_failure(result)
            more = f", the nearest to the limit in {counted(len(pairs), 'trials')}{more}"
        found = check_of(check, state, combination_text(trial))
        found.finding += more
        found.faults = [each for one, _ in pairs for each in _faults(one)]
        yield found


def _faults(trial: SearchTrial) -> list[TriedFault]:
    applied = (spec for spec in trial.faults if spec.id in trial.applied)
    return [TriedFault(spec.id, spec.severity, trial.strengths.get(spec.id, "")) for spec in applied]


def _of_failure(result: SearchResult) -> tuple[State, str]:
    if result.outcome == "inconclusive":
        return "inconclusive", ", but not when it was run again"
    return "failed", ""


def _of_no_failure(result: SearchResult) -> tuple[State, str]:
    if result.outcome == "held":
        return "passed", ""
    if result.outcome in ("found", "broken_clean"):
        return "unjudged", ", but the search turned to another limit's failure"
    return "inconclusive", ", but the search is incomplete"


def _harshness(trial: SearchTrial) -> tuple[float, int]:
    return sum(spec.severity for spec in trial.faults), len(trial.faults)


def _trials(result: SearchResult, place: int, trial: SearchTrial) -> Iterator[TrialState]:
    for spec in trial.faults:
        # The topics that several faults touched together cannot be told apart, except by their targets.
        for sensor in columns(result.sensors, spec.id, trial.touched if len(trial.faults) == 1 else ()):
            state, note = _state(result, place, spec, sensor)
            yield TrialState(
                type=spec.type,
                fault=spec.id,
                sensor=sensor,
                severity=spec.severity,
                strength=trial.strengths.get(spec.id, ""),
                state=state,
                note=note,
            )


def _state(result: SearchResult, place: int, spec: FaultSpec, sensor: str) -> tuple[State, str]:
    trial = result.trials[place]
    if trial.outcome == "crashed":
        return "inconclusive", "crashed"
    is_elsewhere = sensor in (CALIBRATION, UNRECORDED)
    if spec.id not in trial.applied or not (is_elsewhere or sensor in trial.touched):
        return "unreached", ""
    readers = next((each.read_by for each in result.sensors if each.topic == sensor), None)
    any_reader = {name for each in result.sensors if each.topic in trial.touched for name in each.read_by}
    checks = [
        each
        for each in trial.checks
        if readers is None or each.detector in readers or each.detector not in any_reader
    ]
    if any(each.is_broken for each in checks):
        return _of_broken(result, trial, spec)
    if any(each.margin is None for each in checks):
        return "inconclusive", "no figure"
    if not checks:
        return "unreached" if readers == [] else "unjudged", ""
    if not result.finished:
        return "inconclusive", "unfinished"
    if may_be_unread(sensor, trial.touched, result.known_read):
        return "unknown", ""
    return "passed", "on for part of the time" * bool(timing(spec))


def _of_broken(result: SearchResult, trial: SearchTrial, spec: FaultSpec) -> tuple[State, str]:
    """A fault is blamed if a failure cannot do without it. One that was merely present is not cleared."""
    if result.outcome == "inconclusive":
        return "inconclusive", "a failure that did not repeat"
    places = [*result.shrunk, *([result.minimal.trial] if result.minimal else [])]
    causes = [[each.id for each in result.trials[place].faults] for place in places]
    own = [each.id for each in trial.faults]
    within = [each for each in causes if set(each) <= set(own)] or [own]
    if cause := next((each for each in within if spec.id in each), None):
        others = [name for name in cause if name != spec.id]
        return "failed", f"with {' and '.join(others)}" * bool(others)
    return "unjudged", "other faults broke these trials"
