"""A stored sweep's result, with any point that was not measured against its own frames measured again."""

from pathlib import Path

from corruption_injector.errors import InputError
from corruption_injector.scenario.model import FaultSpec

from .claim import CELLS
from .costs import detector_result, fault_result
from .gate import requirements
from .pooling import Pooler, is_scheduled
from .results import DetectorResult, Point, SweepResult, read_sweep

RESCORED = (
    "This sweep's stored figures mix in frames that a fault did not touch, so they were worked out again "
    "from its cells. Run it again to renew sweep.json."
)


def read_rescored(folder: Path) -> SweepResult:
    """Return a sweep's result. Release 0.1.0 pooled whole recordings, and its points have no `clean_ap`."""
    result = read_sweep(folder)
    if all("clean_ap" in each.clean.model_fields_set for each in result.detectors):
        return result
    pooler = Pooler(folder / CELLS, result.plan)
    specs, changed = {spec.id: spec for spec in result.faults}, {}
    for index, detector in enumerate(result.detectors):
        faults, detector.clean.clean_ap = {}, detector.clean.ap
        for name, fault in detector.faults.items():
            points = []
            for point in sorted((*fault.points, *fault.refinements), key=lambda each: each.severity):
                covered = {cell.recording for cell in point.cells}
                if point.status != "done":
                    points.append(point)
                elif is_scheduled(specs[name]) or len(covered) < len(detector.clean.cells):
                    points.append(_measured(pooler, detector, specs[name], point))
                    changed[detector.producer.name, requirements.condition_name(name, point)] = points[-1]
                else:
                    points.append(point.model_copy(update={"clean_ap": detector.clean.ap}))
            faults[name] = fault_result(result.plan, detector.clean, points)
        result.detectors[index] = detector_result(detector.producer, detector.clean, faults, detector.metrics)
    result.verdicts = [
        requirements.judged_again(each, now) if (now := changed.get((each.detector, each.condition))) else each
        for each in result.verdicts
    ]
    result.warnings += [RESCORED] * bool(changed)
    return result


def _measured(pooler: Pooler, detector: DetectorResult, spec: FaultSpec, point: Point) -> Point:
    try:
        now = pooler.measure(detector.producer, point.severity, point.cells, detector.clean.cells, spec)
    except (InputError, OSError):
        cause = "its cells are needed to find the frames that the fault touched, and cannot be read"
        now = Point(severity=point.severity, status="failed", cause=cause)
    return now.model_copy(update={"strength": point.strength, "touched": point.touched})
