"""A sweep's result, for a terminal."""

import shlex
from pathlib import Path

from rich.text import Text

from corruption_injector.cli.terminal import out, say, warn

from ..experiments.breaking import describe
from ..experiments.results import DetectorResult, FaultResult, Point, SweepResult
from .figures import figure_table, number

LINES_SHOWN = 20
_WITHOUT_FIGURE = {"failed": "failed", "unapplied": "n/a", "unreached": "n/a", "pending": "..."}


def print_sweep(result: SweepResult, folder: Path) -> None:
    for detector in result.detectors:
        _print_detector(detector, result)
    points = (
        (fault, point)
        for each in result.detectors
        for fault, one in each.faults.items()
        for point in one.points
    )
    unapplied = {f"{fault}: {point.cause}.": None for fault, point in points if point.status == "unapplied"}
    _warn_some([*result.warnings, *unapplied])
    _warn_some([f"The cell {name} failed: {cause}" for name, cause in result.failures.items()])
    if result.verdicts:
        missed = [each for each in result.verdicts if not each.passed]
        for each in missed[:LINES_SHOWN]:
            say(f"FAILED {each.detector} under {each.condition}: {each.finding}, against {each.requirement}.")
        say(f"{len(result.verdicts) - len(missed)} of {len(result.verdicts)} checks passed.")
    say(f"For the whole picture: sensor-faults report {shlex.quote(str(folder))}")


def _print_detector(detector: DetectorResult, result: SweepResult) -> None:
    severities = (f"{severity:g}" for severity in result.plan.severities)
    title = f"{detector.producer.name}: AP by severity, from {number(detector.clean.ap)} when clean"
    cleans = {name: _clean_aps(fault) for name, fault in detector.faults.items()}
    has_own_frames = any(text not in ("", number(detector.clean.ap)) for text in cleans.values())
    table = figure_table(title, "fault", *["same frames clean"] * has_own_frames, *severities, "RCE")
    table.columns[0].no_wrap = True
    table.add_column("breaks at", overflow="fold")
    for name, fault in detector.faults.items():
        if any(point.status not in ("unreached", "unapplied") for point in fault.points):
            cells = (*[Text(cleans[name] or number(None))] * has_own_frames, *map(_cell, fault.points))
            table.add_row(Text(name), *cells, number(fault.rce, ".0%"), Text(describe(fault.breaking_point)))
    if table.row_count:
        out.print(table)
        say(f"AP_cor {number(detector.ap_cor)}, RCE {number(detector.rce, '.0%')}")
    if unreached := [
        name
        for name, fault in detector.faults.items()
        if {each.status for each in fault.points} == {"unreached"}
    ]:
        say(f"Not tested, as they do not reach {detector.producer.name}: {', '.join(unreached)}.")
    if table.row_count or unreached:
        say("")


def _clean_aps(fault: FaultResult) -> str:
    """Return the clean AP of the frames that it touched: a range, if they differ by severity."""
    aps = sorted(point.clean_ap for point in fault.points if point.clean_ap is not None)
    return " to ".join(dict.fromkeys(map(number, aps[:1] + aps[-1:])))


def _cell(point: Point) -> Text:
    is_broken = point.status == "failed" or (point.ap is not None and point.ap < (point.threshold or 0))
    return Text(_WITHOUT_FIGURE.get(point.status) or number(point.ap), style="red" if is_broken else "")


def _warn_some(texts: list[str]) -> None:
    for text in texts[:LINES_SHOWN]:
        warn(text)
    if len(texts) > LINES_SHOWN:
        warn(f"There are {len(texts) - LINES_SHOWN} more like these in sweep.json.")
