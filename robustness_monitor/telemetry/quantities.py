"""Which numbers each report gives. Topics, bags and Prometheus all take theirs from here."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from corruption_injector.messages.number import KNOWN

from ..fusion.weights import FusionReport
from ..health.health_report import HealthReport, SensorHealth
from ..monitor.monitor_report import DetectorReport, Report, TrajectoryReport

MONITOR, HEALTH, FUSION = "monitor", "health", "fusion"


@dataclass(frozen=True, eq=False)
class NumberGroup:
    """The quantities that a node gives for one kind of subject, such as a sensor."""

    node: str
    name: str
    label: str | None  # Prometheus's, for the subject. None: there is one subject, named after the group
    quantities: Mapping[str, str]  # what each means. The first decides `known`

    def row(self, subject: str = "", **values: float | None) -> "NumberRow":
        """Return a subject's numbers. One that is not given, or is not finite, is NaN."""
        numbers = dict.fromkeys(self.quantities, math.nan)
        numbers |= {
            name: float(value) for name, value in values.items() if value is not None and math.isfinite(value)
        }
        # PlotJuggler joins its line across NaN, and a Prometheus alert on NaN never fires.
        numbers[KNOWN] = float(not math.isnan(next(iter(numbers.values()))))
        return NumberRow(self, subject or self.name, numbers)

    def meaning(self, quantity: str) -> str:
        if quantity == KNOWN:
            return f"1 while {next(iter(self.quantities))} has a value, and 0 while it is unknown or stale."
        return self.quantities[quantity]


class NumberRow(NamedTuple):
    """One subject's numbers at one moment."""

    group: NumberGroup
    subject: str
    values: dict[str, float]

    def as_unknown(self) -> "NumberRow":
        return self.group.row(self.subject)


DETECTOR = NumberGroup(
    MONITOR,
    "detector",
    "detector",
    {
        "ap": "Average precision over the rolling window, from 0 to 1.",
        "precision": "Precision over the rolling window, from 0 to 1.",
        "recall": "Recall over the rolling window, from 0 to 1.",
        "availability": "The share of the window's frames that were answered in time.",
        "latency_p95_seconds": "The 95th percentile of the latency of the window's answers.",
        "faulted": "1 if a fault reached the detector's latest frame, and 0 if that frame was clean.",
    },
)
TRAJECTORY = NumberGroup(
    MONITOR,
    "trajectory",
    None,
    {
        "position_error_meters": "The RMS position error over the rolling window.",
        "rpe_meters": "The RMS relative pose error over the rolling window.",
        "coverage": "The share of the window for which the estimate has poses.",
        "faulted": "1 if a fault reached the estimator at its latest pose, and 0 if that pose was clean.",
    },
)
SENSOR = NumberGroup(
    HEALTH,
    "sensor",
    "sensor",
    {
        "reliability": "The sensor's reliability, from 0 to 1.",
        "alarm": "1 while the sensor has an alarm, and 0 while it is judged well.",
    },
)
WORST_SENSOR = NumberGroup(
    HEALTH,
    "worst_sensor",
    None,
    {
        "reliability": "The lowest reliability of any watched sensor.",
        "alarm": "1 while any sensor has an alarm, and 0 only while all are judged well.",
    },
)
SOURCE = NumberGroup(
    FUSION,
    "fusion",
    "source",
    {
        "trust": "How far fusion trusts the source, from 0 (left out) to 1.",
        "weight": "The source's mean share in the scores of the fused objects.",
    },
)
GROUPS = (DETECTOR, TRAJECTORY, SENSOR, WORST_SENSOR, SOURCE)


def rows_of(report: Report | HealthReport | FusionReport) -> list[NumberRow]:
    if isinstance(report, HealthReport):
        return [*map(_sensor, report.sensors), _worst_sensor(report.sensors)]
    if isinstance(report, FusionReport):
        return [
            SOURCE.row(each.name, trust=each.trust, weight=each.weight if report.objects else None)
            for each in report.sources
        ]
    detectors = [_detector(each, is_labelled=report.reference == "labels") for each in report.detectors]
    return [*detectors, _trajectory(report.trajectory)] if report.trajectory else detectors


def _detector(report: DetectorReport, *, is_labelled: bool) -> NumberRow:
    """Unless frames of the present condition are being scored, the window holds only those of an earlier."""
    condition = next((each for each in report.conditions if each.name == report.current), None)
    if not (condition and (window := report.window)):
        return DETECTOR.row(report.topic)
    values: dict[str, float | None] = {"faulted": condition.phase == "faulted"}
    # Without labels, a frame that the clean detector missed is not in the window at all.
    if condition.window and (is_labelled or not condition.no_cost):
        values |= window.model_dump(include={"ap", "precision", "recall", "availability"})
        values["latency_p95_seconds"] = window.latency_ms.p95 / 1000 if window.latency_ms else None
    return DETECTOR.row(report.topic, **values)


def _trajectory(report: TrajectoryReport) -> NumberRow:
    condition = next((each for each in report.conditions if each.name == report.current), None)
    if not (condition and (window := report.window)):
        return TRAJECTORY.row()
    return TRAJECTORY.row(
        position_error_meters=window.position_error,
        rpe_meters=window.rpe,
        coverage=window.coverage,
        faulted=condition.phase == "faulted",
    )


def _is_judged(sensor: SensorHealth) -> bool:
    """The others have a reliability of 1 only so that fusion goes on using them."""
    return sensor.state not in ("learning", "doubtful")


def _sensor(sensor: SensorHealth) -> NumberRow:
    if not _is_judged(sensor):
        return SENSOR.row(sensor.topic)
    return SENSOR.row(sensor.topic, reliability=sensor.reliability, alarm=sensor.state == "alarm")


def _worst_sensor(sensors: Sequence[SensorHealth]) -> NumberRow:
    has_alarm = any(each.state == "alarm" for each in sensors)
    if not (has_alarm or (sensors and all(map(_is_judged, sensors)))):
        return WORST_SENSOR.row()
    return WORST_SENSOR.row(reliability=min(each.reliability for each in sensors), alarm=has_alarm)
