"""Requirements on a sweep, and their verdicts."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from corruption_injector.counting import counted
from corruption_injector.errors import InputError, suggest
from corruption_injector.faults.params import Seconds
from corruption_injector.faults.registry import fault_named
from corruption_injector.files import read_text
from corruption_injector.scenario.model import FaultSpec
from corruption_injector.yaml_document import MAX_BYTES, Document

from ..amounts import Amount, parse_amount
from ..metrics.part import INFINITIES, NEVER
from ..results import DetectorResult, Point, RequirementResult, SweepResult

_EXAMPLE = "{version: 1, requirements: [{fault: fog, severity: 3, least_ap: 0.6}]}"
# Each short form: the metric that it holds, and whether that must be at least the limit.
_LIMITS = {
    "least_ap": ("ap", True),
    "least_availability": ("availability", True),
    "most_rce": ("rce", False),
    "longest_time_to_notice": ("time_to_notice", False),
}
_ROUNDING = 1e-9
CLEAN = "clean"


def _share(value: Any) -> Any:
    return float(value.strip()[:-1]) / 100 if isinstance(value, str) and value.strip().endswith("%") else value


Share = Annotated[float, BeforeValidator(_share), Field(ge=0, le=1)]
_ONE_OR_MORE = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
_AMOUNT = BeforeValidator(lambda value: None if value is None else parse_amount(str(value)))


class Check(NamedTuple):
    """One limit on one metric."""

    metric: str
    is_least: bool
    amount: Amount
    name: str


class Requirement(BaseModel):
    """One requirement of a release gate. If it names no detector, fault or severity, it holds for all."""

    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, str_strip_whitespace=True, coerce_numbers_to_str=True
    )

    id: str | None = None
    text: str | None = None
    detector: Annotated[list[str], _ONE_OR_MORE] = []
    fault: Annotated[list[str], _ONE_OR_MORE] = []
    severity: Annotated[list[float], _ONE_OR_MORE] = []
    metric: str | None = None
    least: Annotated[Amount | None, _AMOUNT] = None
    most: Annotated[Amount | None, _AMOUNT] = None
    least_ap: Share | None = None
    least_availability: Share | None = None
    most_rce: Share | None = None
    longest_time_to_notice: Seconds | None = None

    @model_validator(mode="after")
    def _has_limit(self) -> "Requirement":
        if bool(self.metric) != bool(self.least or self.most):
            raise InputError("`metric` goes with `least` or `most`, as in {metric: ate, most: 0.5}.")
        if not self.checks():
            raise InputError(
                f"A requirement needs one of {', '.join(_LIMITS)}, or a metric with least or most."
            )
        return self

    def checks(self) -> list[Check]:
        short = (_short_check(name, limit) for name in _LIMITS if (limit := getattr(self, name)) is not None)
        sides = (("least", self.least), ("most", self.most))
        own = (
            Check(self.metric or "", side == "least", amount, f"{self.metric} at {side} {amount}")
            for side, amount in sides
            if amount
        )
        return [*short, *own]


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Annotated[int, Field(ge=1, le=1)] = 1
    requirements: Annotated[list[Requirement], Field(min_length=1)]


def read_requirements(path: Path) -> list[Requirement]:
    document = Document(read_text(path, "requirements file", MAX_BYTES), str(path))
    return document.validated(_File, _EXAMPLE).requirements


def check_names(requirements: Sequence[Requirement], result: SweepResult) -> None:
    """A limit on something that is not swept would hold without ever being tested."""
    plan, metrics = result.plan, [*dict.fromkeys(name for each in result.detectors for name in each.metrics)]
    _check_among("--break-at", "metric", [each.metric for each in plan.limits], metrics)
    check_fault_types(requirements, result.faults)
    for each in requirements:
        for kind, named, swept in (
            ("detector", each.detector, [one.producer.name for one in result.detectors]),
            ("fault", each.fault, [*(spec.id for spec in result.faults), CLEAN]),
            (
                "severity",
                [f"{level:g}" for level in each.severity],
                [f"{level:g}" for level in plan.severities],
            ),
            ("metric", [check.metric for check in each.checks()], metrics),
        ):
            _check_among("A requirement", kind, named, swept)
        for check in each.checks():
            for detector in chosen_detectors(each, result):
                if each.detector:
                    _check_among(
                        f"A requirement on {detector.producer.name}",
                        "metric",
                        [check.metric],
                        [*detector.metrics],
                    )
                if meaning := detector.metrics.get(check.metric):
                    check.amount.of(check.metric, meaning)
    _check_among("--higher or --lower", "metric", plan.better, metrics)


def check_fault_types(requirements: Sequence[Requirement], faults: Iterable[FaultSpec]) -> None:
    """A requirement on snow must not be met by a fog that has the id `snow`."""
    for spec in faults:
        if (other := mistaken_for(spec)) and any(spec.id in each.fault for each in requirements):
            raise InputError(
                f"A requirement names the fault '{spec.id}', but that is the id of a fault of the type "
                f"{spec.type}, so {other} would never be tried. Change that fault's id or its type."
            )


def mistaken_for(spec: FaultSpec) -> str | None:
    """Return the other type of fault that its id reads as, as `snow` and `snow@/points` do."""
    named = fault_named(spec.id.partition("@")[0].partition("#")[0])
    return named.name if named and named.name != spec.type else None


def _check_among(who: str, kind: str, named: Iterable[str], swept: Sequence[str]) -> None:
    for name in named:
        if name not in swept:
            verb = "measured" if kind == "metric" else "swept"
            raise InputError(f"{who} names the {kind} '{name}', which is not {verb}. {suggest(name, swept)}")


def judge(requirements: Sequence[Requirement], result: SweepResult) -> list[RequirementResult]:
    verdicts = []
    for requirement in requirements:
        for check in requirement.checks():
            detectors = [each for each in chosen_detectors(requirement, result) if check.metric in each.metrics]
            found = [
                _verdict(requirement, check, detector.producer.name, condition, *holds(point, check, detector))
                for detector, condition, point in _points(requirement, check, detectors)
            ]
            tested = {each.detector for each in found}
            untested = [each for each in requirement.detector if each not in tested]
            found += [
                _verdict(requirement, check, each, "any", False, "no fault reached it") for each in untested
            ]
            verdicts += found or [
                _verdict(requirement, check, "", "any", False, "no fault reached any detector")
            ]
    return verdicts


def condition_name(fault: str, point: Point) -> str:
    return f"{fault} {point.severity:g}"


def judged_again(verdict: RequirementResult, point: Point) -> RequirementResult:
    """Return a stored verdict's check, made on a point's new figures."""
    name, limit = verdict.requirement.split()
    passed, finding = holds(point, _short_check(name, float(limit)))
    return verdict.model_copy(update={"passed": passed, "finding": finding})


def holds(point: Point, check: Check, detector: DetectorResult | None = None) -> tuple[bool, str]:
    """Return whether a point meets a limit, and the finding."""
    if point.status != "done":
        return False, f"{point.status}: {point.cause or 'the fault changed nothing that it reads'}"
    if point.unknown:
        return False, f"the condition of {counted(point.unknown, 'frames')} is unknown"
    if point.cause:
        return False, point.cause
    values = [each.get(check.metric) for each in (point.metrics, *point.repeats)]
    if infinity := _infinity_past(point, check):
        return False, f"{check.metric} is {infinity}"
    if None in values:
        if check.metric == "time_to_notice" and point.labels is not None:
            return False, "health did not notice it"
        cause = point.withheld.get(check.metric)
        return False, f"there is no {check.metric}" + f": {cause}" * bool(cause)
    limit = check.amount.of(check.metric, detector.metrics[check.metric]) if detector else check.amount.value
    value = (min if check.is_least else max)(each for each in values if each is not None)
    text = f"{value:.3f}" if not value or abs(value) >= 0.01 else f"{value:.3g}"
    text += f" in the worst of {len(values)} runs" * (len(set(values)) > 1)
    return is_within(value, limit, check), f"{check.metric} is {text}"


def worst_figure(point: Point, check: Check) -> float | None:
    """Return the figure that `holds` judges, or None if it fails for lack of one. "Never" is infinite."""
    if point.status != "done" or point.unknown or point.cause:
        return None
    if point.withheld.get(check.metric) == NEVER:
        return math.inf
    if infinity := _infinity_past(point, check):
        return infinity
    values = [
        value for each in (point.metrics, *point.repeats) if (value := each.get(check.metric)) is not None
    ]
    return (min if check.is_least else max)(values) if len(values) > len(point.repeats) else None


def _infinity_past(point: Point, check: Check) -> float | None:
    """One on the limit's good side proves nothing, and stays without a figure."""
    value = INFINITIES.get(point.withheld.get(check.metric, ""))
    return value if value and not is_within(value, 0, check) else None


def is_within(value: float, limit: float, check: Check) -> bool:
    slack = _ROUNDING * min(abs(limit), 1)
    return value >= limit - slack if check.is_least else value <= limit + slack


def check_named(name: str) -> Check:
    """Return the limit that a stored verdict names."""
    rest, _, amount = name.rpartition(" ")
    if rest in _LIMITS:
        return _short_check(rest, float(amount))
    metric, _, side = rest.rpartition(" at ")
    number = amount.rstrip("%s")
    return Check(metric, side == "least", Amount(float(number), amount[len(number) :]), name)


def _short_check(name: str, limit: float) -> Check:
    return Check(*_LIMITS[name], Amount(limit), f"{name} {limit:g}")


def chosen_detectors(requirement: Requirement, result: SweepResult) -> list[DetectorResult]:
    return [
        each
        for each in result.detectors
        if each.producer.name in (requirement.detector or [each.producer.name])
    ]


def _points(
    requirement: Requirement, check: Check, detectors: Sequence[DetectorResult]
) -> Iterator[tuple[DetectorResult, str, Point]]:
    """A detector that a fault cannot reach is passed over, unless both are named."""
    for detector in detectors:
        is_of_clean = detector.metrics[check.metric].is_of_clean
        if is_of_clean or (CLEAN in requirement.fault and CLEAN not in detector.faults):
            yield detector, CLEAN, detector.clean
        for fault, result in () if is_of_clean else detector.faults.items():
            for point in result.points if fault in (requirement.fault or [fault]) else ():
                is_chosen = point.severity in (requirement.severity or [point.severity])
                is_reached_elsewhere = any(
                    point.status != "unreached" for each in detectors for point in each.faults[fault].points
                )
                is_excused = point.status == "unreached" and (
                    not requirement.fault or (not requirement.detector and is_reached_elsewhere)
                )
                if is_chosen and not is_excused:
                    yield detector, condition_name(fault, point), point


def _verdict(
    requirement: Requirement, check: Check, detector: str, condition: str, passed: bool, finding: str
) -> RequirementResult:
    return RequirementResult(
        requirement=check.name,
        detector=detector,
        condition=condition,
        passed=passed,
        finding=finding,
        id=requirement.id,
        text=requirement.text,
    )
