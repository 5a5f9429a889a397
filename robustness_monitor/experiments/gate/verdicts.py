"""A comparison's changes as checks, and all checks as JUnit XML."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from xml.etree import ElementTree

from ..results import MetricChange, RequirementResult

NO_WORSE, OWN_SUITE = "no worse", "sensor_faults"
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def as_verdicts(changes: Iterable[MetricChange]) -> Iterator[RequirementResult]:
    for each in changes:
        yield RequirementResult(
            requirement=f"{each.metric} {NO_WORSE}",
            detector=each.detector,
            condition=each.condition,
            passed=not each.is_regression,
            finding=_finding(each),
        )


def _finding(change: MetricChange) -> str:
    if change.now is None or change.outcome == "unmeasured":
        return f"{change.metric} was {change.earlier:.4g}, and cannot be compared now ({change.cause})"
    if change.now == change.earlier:
        return f"{change.metric} is still {change.now:.5g}"
    advice = f" (if that is no loss, say so with --higher or --lower {change.metric})" * (
        change.outcome == "changed"
    )
    return f"{change.metric} went from {change.earlier:.5g} to {change.now:.5g}{advice}"


def junit(
    verdicts: Sequence[RequirementResult],
    failed_cells: Mapping[str, str],
    later: Iterable[ElementTree.Element] = (),
) -> bytes:
    """`later` are the suites of the gates that reports have checked since."""
    root = ElementTree.Element("testsuites")
    root.extend([junit_suite(OWN_SUITE, verdicts, failed_cells), *later])
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def junit_suite(
    title: str, verdicts: Sequence[RequirementResult], failed_cells: Mapping[str, str]
) -> ElementTree.Element:
    """A failed cell is an error, whether or not a requirement met it."""
    failures = sum(not verdict.passed for verdict in verdicts)
    counts = {
        "tests": len(verdicts) + len(failed_cells),
        "failures": failures,
        "errors": len(failed_cells),
    }
    texts = {"name": _NOT_IN_XML.sub("?", title), **{key: str(count) for key, count in counts.items()}}
    suite = ElementTree.Element("testsuite", texts)
    for each in verdicts:
        name = ": ".join(filter(None, (each.id, each.condition, each.requirement)))
        case = _element(suite, "testcase", classname=each.detector, name=name)
        if each.text:
            _element(_element(case, "properties"), "property", name="text", value=each.text)
        if not each.passed:
            _element(case, "failure", message=each.finding)
    for cell, cause in failed_cells.items():
        _element(_element(suite, "testcase", classname="cells", name=cell), "error", message=cause)
    return suite


def _element(parent: ElementTree.Element, tag: str, **texts: str) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {key: _NOT_IN_XML.sub("?", text) for key, text in texts.items()})
