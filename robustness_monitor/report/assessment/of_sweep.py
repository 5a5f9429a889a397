"""A sweep's verdicts, by requirement and by sensor."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from corruption_injector.scenario.model import FaultSpec

from ...experiments.claim import CELLS
from ...experiments.gate.requirements import condition_name
from ...experiments.gate.verdicts import NO_WORSE
from ...experiments.metrics.catalogue import output_text
from ...experiments.results import DetectorResult, Point, RequirementResult, SweepResult
from ...experiments.sensor_list import ListedSensor
from ...experiments.store import cell_stem, read_cell
from .common import check_of, columns, crash_text, may_be_unread, misleading_ids, new_evidence, unchecked
from .model import CALIBRATION, UNRECORDED, Evidence, RequirementCheck, State, TrialState, TriedFault, overall

_WITHOUT_FIGURE = ("there is no ", "no fault reached ")


def sweep_evidence(folder: Path, result: SweepResult) -> Evidence:
    plan = result.plan
    evidence = new_evidence("sweep", folder, plan.setup, plan.recordings, finished=result.finished)
    evidence.problems += [crash_text(*each) for each in result.failures.items()]
    evidence.warnings, evidence.sensors = result.warnings, result.sensors or _sensors_read(result)
    judge = _Judge(folder, result, evidence.sensors)
    evidence.problems += judge.unscored()
    evidence.checks = list(map(judge.check, result.verdicts))
    evidence.sweep = result
    evidence.caveats += misleading_ids(result.faults)
    evidence.limits = [each.requirement for each in result.verdicts if not each.requirement.endswith(NO_WORSE)]
    evidence.checks += list(unchecked(folder, evidence.checks, "the sweep did not get as far as checking it"))
    evidence.trials = [trial for spec in result.faults for trial in judge.trials(spec)]
    return evidence


class _Judge:
    def __init__(self, folder: Path, result: SweepResult, sensors: Sequence[ListedSensor]) -> None:
        self._folder, self._result, self._sensors = folder, result, sensors
        self._points = {
            (each.producer.name, condition_name(fault, point) if fault else "clean"): (fault, point)
            for each in result.detectors
            for fault, point in each.planned_points()
        }
        self._verdicts = defaultdict[tuple[str, str], list[RequirementResult]](list)
        for verdict in result.verdicts:
            self._verdicts[verdict.detector, verdict.condition].append(verdict)

    def unscored(self) -> list[str]:
        """Return the points that have no figures although their cells ran."""
        return [
            f"{name} has no figures under {condition}: {point.cause}"
            for (name, condition), (_, point) in self._points.items()
            if point.status == "failed" and point.cause not in self._result.failures.values()
        ]

    def state(self, verdict: RequirementResult) -> State:
        fault, point = self._points.get((verdict.detector, verdict.condition), ("", None))
        if point and not _has_figures(point):
            return "inconclusive"
        if verdict.passed:
            return "inconclusive" if point and self._has_crash(fault, point.severity) else "passed"
        return "inconclusive" if verdict.finding.startswith(_WITHOUT_FIGURE) else "failed"

    def check(self, verdict: RequirementResult) -> RequirementCheck:
        fault, point = self._points.get((verdict.detector, verdict.condition), ("", None))
        strength = f" ({point.strength})" if point and point.strength else ""
        check = check_of(verdict, self.state(verdict), verdict.condition + strength)
        check.faults = [TriedFault(fault, point.severity, point.strength)] if fault and point else []
        return check

    def trials(self, spec: FaultSpec) -> Iterator[TrialState]:
        """Yield the planned severities, and any step of bisection that crashed."""
        by_severity = defaultdict[float, list[tuple[DetectorResult, Point]]](list)
        for each in (each for each in self._result.detectors if spec.id in each.faults):
            fault = each.faults[spec.id]
            for point in (*fault.points, *(one for one in fault.refinements if one.status == "failed")):
                by_severity[point.severity].append((each, point))
        for severity in sorted({*by_severity, *self._result.plan.severities}):
            points = by_severity[severity]
            touched = {topic for _, point in points for topic in self._touched(point)}
            hit = columns(self._sensors, spec.id, touched)
            if not (self._result.sensors or touched):
                hit = [spec.exact_topic or UNRECORDED]
            for sensor in hit:
                state, note = self._on_sensor(spec.id, severity, sensor, touched, points)
                yield TrialState(
                    type=spec.type,
                    fault=spec.id,
                    sensor=sensor,
                    severity=severity,
                    strength=points[0][1].strength if points else "",
                    state=state,
                    note=note,
                )

    def _on_sensor(
        self,
        fault: str,
        severity: float,
        sensor: str,
        touched: set[str],
        points: Sequence[tuple[DetectorResult, Point]],
    ) -> tuple[State, str]:
        if self._has_crash(fault, severity):
            return "inconclusive", "crashed"
        if not self._result.finished or not points:
            return "inconclusive", "unfinished"
        if any(point.status == "failed" for _, point in points) and not touched:
            return "inconclusive", "no figures"
        if sensor not in (*touched, CALIBRATION, UNRECORDED):
            return "unreached", ""
        readers = {name for each in self._sensors if each.topic in touched for name in each.read_by}
        own = next((each.read_by for each in self._sensors if each.topic == sensor), [])
        # An output that moved although it reads no touched sensor counts against each of them.
        reached = [
            (each.producer.name, point)
            for each, point in points
            if point.status in ("done", "failed")
            and (each.producer.name in own or each.producer.name not in readers)
        ]
        if not reached:
            return "unreached", ""
        states = {name: self._of_output(name, fault, point) for name, point in reached}
        judged = {name: each for name, each in states.items() if each != "unjudged"}
        state = overall(judged.values()) if judged else "unjudged"
        if state == "passed" and may_be_unread(sensor, touched, self._result.known_read):
            return "unknown", ""
        names = " and ".join(output_text(name) for name, each in judged.items() if each == state)
        return state, f"judged on {names}" * bool(names)

    def _of_output(self, name: str, fault: str, point: Point) -> State:
        """To be no worse than before is not to meet a requirement, so such a check can only fail here."""
        if not _has_figures(point):
            return "inconclusive"
        verdicts = self._verdicts[name, condition_name(fault, point)]
        states = [self.state(each) for each in verdicts if not (each.passed and NO_WORSE in each.requirement)]
        return overall(states) if states else "unjudged"

    def _has_crash(self, fault: str, severity: float) -> bool:
        """Whether any of its cells failed, be it only a repeat."""
        stems = tuple(f"{cell_stem(fault, severity, seed)}-" for seed in self._result.plan.seeds)
        return any(name.startswith(stems) for name in self._result.failures)

    def _touched(self, point: Point) -> list[str]:
        """Release 0.1.0 kept that only in its cells."""
        if self._result.sensors:
            return point.touched
        cells = (read_cell(self._folder / CELLS / name.folder) for name in point.cells)
        return [topic for cell in cells if cell for topic in cell.touched]


def _has_figures(point: Point) -> bool:
    return point.status == "done" and not (point.unknown or point.cause)


def _sensors_read(result: SweepResult) -> list[ListedSensor]:
    """Return the sensors of a sweep that lists none, as far as its outputs name them."""
    producers = [each.producer for each in result.detectors]
    return [
        ListedSensor(
            topic=topic,
            kind="",
            suits=[],
            targeted_by=[],
            read_by=[each.name for each in producers if topic in (*each.inputs, *each.sensors)],
        )
        for topic in dict.fromkeys(topic for each in producers for topic in each.sensors)
    ]
