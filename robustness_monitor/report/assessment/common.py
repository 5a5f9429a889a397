"""What the evidence of sweeps, searches and drives has in common."""

import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from corruption_injector.scenario.model import FaultSpec

from ...experiments.claim import read_failure
from ...experiments.gate.requirements import mistaken_for
from ...experiments.metrics.catalogue import output_text
from ...experiments.origin import read_origin
from ...experiments.plan import Setup, SweptBag
from ...experiments.results import RequirementResult
from ...experiments.routes import is_route
from ...experiments.sensor_list import ListedSensor
from ..terms import finding_text, limit_text
from ..wording import path_text
from .model import CALIBRATION, UNRECORDED, Evidence, FolderKind, RecordingUsed, RequirementCheck, State


def new_evidence(
    kind: FolderKind, folder: Path, setup: Setup, recordings: Sequence[SweptBag], *, finished: bool
) -> Evidence:
    """Return the facts that were recorded when the folder was made."""
    evidence = Evidence(
        kind=kind,
        folder=path_text(folder),
        finished=finished,
        stack_version=(setup.command and setup.command.version) or None,
        system=_system(setup),
        recordings=[
            RecordingUsed(path=str(each.path), checksum=None, is_route=True)
            if is_route(each.path)
            else RecordingUsed(path=path_text(str(each.path)), checksum=each.fingerprint)
            for each in recordings
        ],
    )
    if origin := read_origin(folder):
        facts = origin.model_dump(include=set(Evidence.model_fields))
        evidence = evidence.model_copy(update=facts)
    if cause := read_failure(folder):
        evidence.problems.append(f"The {kind} ended early: {path_text(cause)}")
    elif not finished:
        evidence.problems.append(f"The {kind} is unfinished: it was stopped, or is still running.")
    return evidence


def check_of(verdict: RequirementResult, state: State, condition: str) -> RequirementCheck:
    return RequirementCheck(
        id=verdict.id,
        text=verdict.text,
        limit=limit_text(verdict.requirement),
        output=output_text(verdict.detector),
        condition=condition,
        state=state,
        finding=finding_text(verdict.finding),
    )


def unchecked(folder: Path, checks: Sequence[RequirementCheck], why: str) -> Iterator[RequirementCheck]:
    """Yield a check without a result for each stated limit that has none."""
    origin, made = read_origin(folder), {(each.id, each.text, each.limit) for each in checks}
    for each in origin.requirements if origin else ():
        for limit in map(limit_text, each.limits):
            if (each.id, each.text, limit) not in made:
                yield RequirementCheck(
                    id=each.id, text=each.text, limit=limit, state="inconclusive", finding=why
                )


def columns(sensors: Sequence[ListedSensor], fault: str, touched: Collection[str]) -> list[str]:
    """Return the sensors that a fault changed or was aimed at."""
    hit = [each.topic for each in sensors if each.topic in touched or fault in each.targeted_by]
    return hit or [CALIBRATION if sensors else UNRECORDED]


def misleading_ids(faults: Iterable[FaultSpec]) -> list[str]:
    """Return a caveat for each fault whose id reads as another type."""
    return [
        *dict.fromkeys(
            f"The fault with the id '{spec.id}' is of the type {spec.type}, so it shows nothing about {other}."
            for spec in faults
            if (other := mistaken_for(spec))
        )
    ]


def may_be_unread(sensor: str, touched: Collection[str], known_read: Collection[str] | None) -> bool:
    """Whether a batch program may have passed a trial only because it ignores a column's topics."""
    topics = touched if sensor in (CALIBRATION, UNRECORDED) else [sensor]
    return known_read is not None and not any(each in known_read for each in topics)


def crash_text(cell: str, cause: str) -> str:
    return f"The trial {cell} crashed: {cause}"


def _system(setup: Setup) -> str:
    if setup.command:
        return path_text(shlex.join(setup.command.words))
    if setup.driving:
        return f"the driver {setup.driving.describe()}"
    return ", ".join(each.name for each in setup.detectors)
