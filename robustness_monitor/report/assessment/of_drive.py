"""A drive's verdicts. It takes no requirements, so each episode is judged by whether the car arrived."""

from collections.abc import Iterator
from pathlib import Path

from ...experiments.drive import DriveResult, EpisodeSummary, RoutePair
from ...experiments.routes import PREFIX
from ...experiments.strength import strength_of
from .common import columns, misleading_ids, new_evidence
from .model import (
    CALIBRATION,
    UNRECORDED,
    Evidence,
    RecordingUsed,
    RequirementCheck,
    State,
    TrialState,
    TriedFault,
)

ARRIVES = "The car completes every route"


def drive_evidence(folder: Path, result: DriveResult) -> Evidence:
    evidence = new_evidence("drive", folder, result.setup, [], finished=True)
    evidence.recordings = [
        RecordingUsed(path=PREFIX + each.route, checksum=None, is_route=True) for each in result.pairs
    ]
    evidence.warnings, evidence.sensors = result.warnings, result.sensors
    faults = " + ".join(spec.id for spec in result.scenario.faults)
    tried = [
        TriedFault(spec.id, spec.severity, strength_of(spec.at_full_strength))
        for spec in result.scenario.faults
    ]
    evidence.caveats += misleading_ids(result.scenario.faults)
    if not tried:
        evidence.caveats.append("The drive had no faults, so it shows nothing about them.")
    for pair in result.pairs:
        evidence.checks.append(_check(pair, pair.clean, "clean"))
        if pair.faulted:
            evidence.checks.append(_check(pair, pair.faulted, faults))
            evidence.checks[-1].faults = [each for each in tried if each.fault in pair.faulted.applied]
            evidence.trials += _trials(result, pair, pair.faulted)
            if not pair.faulted.scores:
                evidence.problems.append(f"{pair.route} has no faulted result: {pair.faulted.outcome}")
    return evidence


def _check(pair: RoutePair, episode: EpisodeSummary, condition: str) -> RequirementCheck:
    state: State = "passed" if episode.ending == "arrived" else "failed"
    if episode.ending is None or (state == "failed" and not pair.is_solvable):
        state = "inconclusive"
    return RequirementCheck(
        text=ARRIVES,
        limit="the goal is reached, which every drive checks",
        output=pair.route,
        condition=condition,
        state=state,
        finding=episode.outcome + ", and the expert fails this route too" * (not pair.is_solvable),
    )


def _trials(result: DriveResult, pair: RoutePair, episode: EpisodeSummary) -> Iterator[TrialState]:
    for spec in result.scenario.faults:
        others = " and ".join(each for each in episode.applied if each != spec.id)
        for sensor in columns(result.sensors, spec.id, ()):
            is_reached = spec.id in episode.applied and sensor in (*episode.touched, CALIBRATION, UNRECORDED)
            state: State
            if episode.status == "failed":
                state, note = "inconclusive", "crashed"
            elif not is_reached:
                state, note = "unreached", ""
            elif episode.ending == "arrived":
                state, note = "passed", ""
            elif pair.is_blamed:
                state, note = "failed", f"on {pair.route}" + f", with {others}" * bool(others)
            else:
                state, note = "inconclusive", "the route is also failed without faults"
            yield TrialState(
                type=spec.type,
                fault=spec.id,
                sensor=sensor,
                severity=spec.severity,
                strength=strength_of(spec.at_full_strength),
                state=state,
                note=note,
            )
