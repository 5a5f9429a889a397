"""Requirements on a sweep, their verdicts, and those as JUnit XML."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any
from xml.etree import ElementTree

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from corruption_injector.counting import counted
from corruption_injector.errors import InputError, suggest
from corruption_injector.faults.params import Seconds
from corruption_injector.files import read_text
from corruption_injector.yaml_document import MAX_BYTES, Document

from .results import DetectorResult, Point, RequirementResult, SweepResult

_EXAMPLE = "{version: 1, requirements: [{fault: fog, severity: 3, least_ap: 0.6}]}"
# Each limit: the figure of a point that it holds, and whether that must be at least the limit.
_LIMITS = {
    "least_ap": ("ap", True),
    "least_availability": ("availability", True),
    "most_rce": ("rce", False),
    "longest_time_to_notice": ("time_to_notice", False),
}
_ROUNDING = 1e-9
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def _share(value: Any) -> Any:
    return float(value.strip()[:-1]) / 100 if isinstance(value, str) and value.strip().endswith("%") else value


Share = Annotated[float, BeforeValidator(_share), Field(ge=0, le=1)]
_ONE_OR_MORE = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class Requirement(BaseModel):
    """One requirement of a release gate. If it names no detector, fault or severity, it holds for all."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, str_strip_whitespace=True)

    detector: Annotated[list[str], _ONE_OR_MORE] = []
    fault: Annotated[list[str], _ONE_OR_MORE] = []
    severity: Annotated[list[float], _ONE_OR_MORE] = []
    least_ap: Share | None = None
    least_availability: Share | None = None
    most_rce: Share | None = None
    longest_time_to_notice: Seconds | None = None

    @model_validator(mode="after")
    def _has_limit(self) -> "Requirement":
        if not self.limits():
            raise InputError(f"A requirement needs one of {', '.join(_LIMITS)}.")
        return self

    def limits(self) -> dict[str, float]:
        return {name: limit for name in _LIMITS if (limit := getattr(self, name)) is not None}


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Annotated[int, Field(ge=1, le=1)] = 1
    requirements: Annotated[list[Requirement], Field(min_length=1)]


def read_requirements(path: Path) -> list[Requirement]:
    document = Document(read_text(path, "requirements file", MAX_BYTES), str(path))
    return document.validated(_File, _EXAMPLE).requirements


def check_names(
    requirements: Sequence[Requirement],
    detectors: Sequence[str],
    faults: Sequence[str],
    severities: Sequence[float],
) -> None:
    """A requirement on something that is not swept would hold without ever being tested."""
    for each in requirements:
        for kind, named, swept in (
            ("detector", each.detector, detectors),
            ("fault", each.fault, faults),
            ("severity", [f"{level:g}" for level in each.severity], [f"{level:g}" for level in severities]),
        ):
            for name in named:
                if name not in swept:
                    raise InputError(
                        f"A requirement names the {kind} '{name}', which is not swept. {suggest(name, swept)}"
                    )


def judge(requirements: Sequence[Requirement], result: SweepResult) -> list[RequirementResult]:
    verdicts = []
    for requirement in requirements:
        detectors = [
            each
            for each in result.detectors
            if each.producer.name in (requirement.detector or [each.producer.name])
        ]
        for name, limit in requirement.limits().items():
            found = list(_verdicts(requirement, name, limit, detectors))
            tested = {each.detector for each in found}
            found += [_untested(name, limit, each) for each in requirement.detector if each not in tested]
            verdicts += found or [_untested(name, limit, "")]
    return verdicts


def _untested(name: str, limit: float, detector: str) -> RequirementResult:
    finding = "no fault reached it" if detector else "no fault reached any detector"
    return RequirementResult(
        requirement=f"{name} {limit:g}", detector=detector, condition="any", passed=False, finding=finding
    )


def _verdicts(
    requirement: Requirement, name: str, limit: float, detectors: Sequence[DetectorResult]
) -> Iterator[RequirementResult]:
    """A detector that a fault cannot reach is passed over, unless both are named."""
    for detector in detectors:
        for fault, result in detector.faults.items():
            for point in result.points if fault in (requirement.fault or [fault]) else ():
                is_chosen = point.severity in (requirement.severity or [point.severity])
                is_reached_elsewhere = any(
                    point.status != "unreached" for each in detectors for point in each.faults[fault].points
                )
                is_excused = point.status == "unreached" and (
                    not requirement.fault or (not requirement.detector and is_reached_elsewhere)
                )
                if is_chosen and not is_excused:
                    passed, finding = _holds(point, name, limit)
                    yield RequirementResult(
                        requirement=f"{name} {limit:g}",
                        detector=detector.producer.name,
                        condition=f"{fault} {point.severity:g}",
                        passed=passed,
                        finding=finding,
                    )


def _holds(point: Point, name: str, limit: float) -> tuple[bool, str]:
    figure, is_least = _LIMITS[name]
    if point.status != "done":
        return False, f"{point.status}: {point.cause or 'the fault changed nothing that it reads'}"
    if point.unknown:
        return False, f"the condition of {counted(point.unknown, 'frames')} is unknown"
    if (value := getattr(point, figure)) is None:
        return False, "health did not notice it" if figure == "time_to_notice" else f"there is no {figure}"
    return (value >= limit - _ROUNDING if is_least else value <= limit + _ROUNDING), f"{figure} is {value:.3f}"


def junit(result: SweepResult) -> bytes:
    """A failed cell is an error, whether or not a requirement met it."""
    failures = sum(not verdict.passed for verdict in result.verdicts)
    counts = {
        "tests": len(result.verdicts) + len(result.failures),
        "failures": failures,
        "errors": len(result.failures),
    }
    root = ElementTree.Element("testsuites")
    suite = _element(
        root, "testsuite", name="sensor_faults", **{key: str(count) for key, count in counts.items()}
    )
    for each in result.verdicts:
        case = _element(
            suite, "testcase", classname=each.detector, name=f"{each.condition}: {each.requirement}"
        )
        if not each.passed:
            _element(case, "failure", message=each.finding)
    for cell, cause in result.failures.items():
        _element(_element(suite, "testcase", classname="cells", name=cell), "error", message=cause)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _element(parent: ElementTree.Element, tag: str, **texts: str) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {key: _NOT_IN_XML.sub("?", text) for key, text in texts.items()})
