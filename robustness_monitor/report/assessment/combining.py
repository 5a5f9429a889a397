"""From the evidence of some folders to one verdict."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from importlib.metadata import version
from typing import get_args

from corruption_injector.counting import counted

from ...experiments.gate.verdicts import NO_WORSE
from ..wording import distinct_names
from .model import (
    CALIBRATION,
    STATE_WORDS,
    UNRECORDED,
    Assessment,
    CoverageCell,
    Evidence,
    RequirementCheck,
    RequirementVerdict,
    State,
    TrialState,
    overall,
)
from .of_drive import ARRIVES
from .scope import conditions_of, severities_text, unjudged_misses

UNKNOWN_READERS = (
    "A --batch program is known to read a sensor only if a fault on that sensor alone changed its output, "
    "or if it names the sensor on an output's /inputs topic."
)
_WORST_FIRST = get_args(State).index


def assess(folders: Sequence[Evidence]) -> Assessment:
    for evidence, name in zip(folders, distinct_names([each.folder for each in folders]), strict=True):
        evidence.name = name
        for check in evidence.checks:
            check.folder = name
    if any(each.checks for each in folders if each.kind != "drive"):
        for each in (each for each in folders if each.kind == "drive" and not each.trials):
            # To arrive without a fault earns nothing towards a gate on faults.
            each.checks = [check for check in each.checks if check.state != "passed"]
    requirements, coverage = _requirements(folders), list(_coverage(folders))
    state, headline = _verdict(folders, requirements)
    misses = list(unjudged_misses(folders))
    if state == "passed":
        state, headline = _qualified(headline, folders, has_misses=bool(misses))
    sensors = {each.topic: each.kind for evidence in folders for each in evidence.sensors}
    others = sorted({each.sensor for each in coverage} - sensors.keys(), key=(UNRECORDED, CALIBRATION).count)
    return Assessment(
        written=datetime.now(timezone.utc).replace(microsecond=0),
        tool_version=version("sensor_faults"),
        state=state,
        headline=headline,
        cautions=[*_cautions(folders, requirements), *_caveats(folders), *misses],
        folders=list(folders),
        requirements=requirements,
        sensors=sensors | dict.fromkeys(others, ""),
        coverage=coverage,
    )


def _requirements(folders: Sequence[Evidence]) -> list[RequirementVerdict]:
    """One requirement is known by its id and text, or without them, by its limit. The worst come first."""
    groups = defaultdict[tuple[str | None, str | None, str], list[RequirementCheck]](list)
    for check in (check for evidence in folders for check in evidence.checks):
        if check.limit.endswith(NO_WORSE):
            groups[None, "No metric is worse than in the earlier sweep", ""].append(check)
        else:
            groups[check.id, check.text, "" if check.id or check.text else check.limit].append(check)
    verdicts = [
        RequirementVerdict(
            id=id,
            text=text,
            limits=[*dict.fromkeys(each.limit for each in checks)],
            outputs=[*dict.fromkeys(each.output for each in checks if each.output)],
            conditions=conditions_of(checks),
            state=overall(each.state for each in checks),
            checks=sorted(checks, key=lambda each: _WORST_FIRST(each.state)),
        )
        for (id, text, _), checks in groups.items()
    ]
    return sorted(verdicts, key=lambda each: _WORST_FIRST(each.state))


def _verdict(folders: Sequence[Evidence], requirements: Sequence[RequirementVerdict]) -> tuple[State, str]:
    states, whole = Counter(each.state for each in requirements), counted(len(requirements), "requirements")
    lacking = len(requirements) - states["passed"] - states["failed"]
    if [each.text for each in requirements] == [ARRIVES]:
        state, checks = requirements[0].state, requirements[0].checks
        arrived = f"{sum(each.state == 'passed' for each in checks)} of {counted(len(checks), 'episodes')}"
        return "unjudged" if state == "passed" else state, f"No gate was set. The car completed {arrived}"
    if states["failed"]:
        more = f", and {lacking} without a full result" * bool(lacking)
        return "failed", f"Gate failed: {states['failed']} of {whole} not met{more}"
    if not requirements:
        if any(each.problems for each in folders):
            return "inconclusive", "No gate was checked, and some trials have no result"
        return "unjudged", "No gate was set, so nothing has passed or failed"
    if lacking:
        return "inconclusive", f"Gate not passed: {lacking} of {whole} without a full result"
    if any(each.problems for each in folders):
        return "inconclusive", "Gate not passed: its checks passed, but some trials have no result"
    return "passed", f"Gate passed: {len(requirements)} of {whole} met"


def _qualified(headline: str, folders: Sequence[Evidence], *, has_misses: bool) -> tuple[State, str]:
    """Return a pass, with what it leaves open."""
    if has_misses:
        return "partial", f"{headline}, but results that were not judged miss a limit"
    if ungated := sum(not each.checks for each in folders):
        return "partial", f"{headline}, but nothing was judged in {counted(ungated, 'folders')}"
    if unread := dict.fromkeys(name for each in folders for name in _maybe_unread(each)):
        return "partial", f"{headline}, but it is not known whether the program reads {', '.join(unread)}"
    if any(each.kind == "search" for each in folders):
        headline += ", as far as the search looked"
    if any(trial.state == "unjudged" for each in folders for trial in each.trials):
        headline += ", with some trials not judged"
    return "passed", headline


def _maybe_unread(evidence: Evidence) -> list[str]:
    return [*dict.fromkeys(trial.sensor for trial in evidence.trials if trial.state == "unknown")]


def _caveats(folders: Sequence[Evidence]) -> Iterator[str]:
    names = defaultdict[str, list[str]](list)
    for evidence in folders:
        for text in (*evidence.caveats, *[UNKNOWN_READERS] * bool(_maybe_unread(evidence))):
            names[text].append(evidence.name)
    for text, own in names.items():
        yield f"{', '.join(own)}: " * (len(folders) > 1) + text


def _cautions(folders: Sequence[Evidence], requirements: Sequence[RequirementVerdict]) -> Iterator[str]:
    if len({each.stack_version for each in folders}) > 1:
        versions = "; ".join(f"{each.stack_version or 'not given'} in {each.name}" for each in folders)
        yield f"These results may not be of one version of the stack: {versions}."
    if requirements and (ungated := [each.name for each in folders if not each.checks]):
        yield f"No gate was set for {', '.join(ungated)}, so nothing there has passed or failed."
    for id, count in Counter(each.id for each in requirements if each.id).items():
        if count > 1:
            yield f"The id {id} has {count} different texts, which are listed apart."


def _coverage(folders: Sequence[Evidence]) -> Iterator[CoverageCell]:
    tried = defaultdict[tuple[str, str], list[tuple[str, TrialState]]](list)
    for evidence in folders:
        for trial in evidence.trials:
            tried[trial.type, trial.sensor].append((evidence.name if len(folders) > 1 else "", trial))
    suited = {(name, each.topic) for evidence in folders for each in evidence.sensors for name in each.suits}
    for fault, sensor in sorted({*tried, *suited}):
        trials = tried[fault, sensor]
        state = overall(trial.state for _, trial in trials)
        yield CoverageCell(fault=fault, sensor=sensor, state=state, details=list(_details(trials)))


def _details(trials: Sequence[tuple[str, TrialState]]) -> Iterator[str]:
    """Yield a line for each folder, fault and state, with the severities and strengths that had it."""
    groups = defaultdict[tuple[State, str, str, str], list[TrialState]](list)
    for folder, trial in sorted(trials, key=lambda each: (_WORST_FIRST(each[1].state), each[1].severity)):
        name = trial.fault if trial.fault.partition("@")[0] != trial.type else ""
        groups[trial.state, folder, name, trial.note].append(trial)
    for (state, folder, name, note), own in groups.items():
        levels = {trial.severity for trial in own}
        where = severities_text(levels)
        strengths = " to ".join(dict.fromkeys(filter(None, (own[0].strength, own[-1].strength))))
        count = f"{len(own)} trials " * (len(own) > len(levels))
        text = f"{name} {count}{STATE_WORDS[state]} at {where}".lstrip()
        yield (
            f"{folder}: " * bool(folder) + text + f" ({strengths})" * bool(strengths) + f", {note}" * bool(note)
        )
