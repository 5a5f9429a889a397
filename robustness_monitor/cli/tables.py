"""The monitor's reports, for a terminal."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from corruption_injector.cli.terminal import err, note, out, say, warn
from corruption_injector.counting import counted

from .figures import figure_table, interval_text, number

if TYPE_CHECKING:
    from ..monitor.monitor_report import Details, DetectorReport, Report, TrajectoryReport

BAR_WIDTH = 10
EPISODES_SHOWN = 20
_STYLES = {"clean": "green", "faulted": "red", "recovered": "green"}


@contextmanager
def live_table() -> Iterator[Callable[[Report], None]]:
    """Yields a function that shows a report: as a table in a terminal, or else as a line each second."""
    if err.is_terminal:
        with Live(console=err, transient=True, auto_refresh=False) as live:
            yield lambda report: live.update(_live_view(report), refresh=True)
        return
    shown: tuple[int, list[str]] | None = None

    def print_line(report: Report) -> None:
        nonlocal shown
        if shown != (state := (math.floor(report.elapsed), report.warnings)):
            shown = state
            # What was left out is named only while it is why there is no score.
            note(
                " ".join(
                    [
                        _status(report),
                        *(report.warnings if report.current not in (None, "unknown") else report.caveats()),
                    ]
                )
            )

    yield print_line


def print_report(report: Report) -> None:
    for detector in report.detectors:
        out.print(_conditions(report, detector))
        if detector.unreached:
            say(f"Not tested, as these faults do not reach it: {', '.join(detector.unreached)}.")
        if detector.run:
            for table in (_comparison(report, detector), _parts(detector, detector.run), _episodes(detector)):
                if table.row_count:
                    out.print(table)
            _print_whole_run(report, detector, detector.run)
    if report.trajectory:
        _print_trajectory(report.trajectory)
    if report.sync:
        say(_pairs(report))
    print_caveats(report)


def print_caveats(report: Report) -> None:
    for text in _caveats(report):
        warn(text)
    if not report.finished:
        warn("This run has not finished. It is still going, or it was killed.")


def _live_view(report: Report) -> Group:
    """With several detectors, whole tables would not fit on a screen."""
    tables = [_conditions(report, detector) for detector in report.detectors[:1]]
    tables += [_pose_conditions(report.trajectory)] if report.trajectory else []
    caveats = [Text(text, style="yellow") for text in _caveats(report)]
    return Group(*tables, Text(_status(report), style="bold"), *caveats)


def _conditions(report: Report, detector: DetectorReport) -> Table:
    against = "" if report.reference == "labels" else ", against the clean detections"
    title = f"{detector.topic} ({', '.join(report.classes)}){against}"
    synchronised = ["synced"] if report.sync else []
    table = figure_table(title, "condition", "frames", "answered", *synchronised, "precision", "recall", "AP")
    table.add_column("", width=BAR_WIDTH)
    for condition in detector.conditions:
        run = condition.run
        bar = Text(
            ("#" if out.options.ascii_only else "█") * round((run.ap or 0) * BAR_WIDTH),
            style=_STYLES[condition.phase],
        )
        shares = (
            number(share, ".0%") for share in (run.availability, run.synchronised)[: 1 + len(synchronised)]
        )
        table.add_row(
            Text(condition.name),
            str(run.frames),
            *shares,
            *map(number, (run.precision, run.recall, run.ap)),
            bar,
        )
    if unknown := sum(detector.unknown.values()):
        table.add_row(Text("unknown", style="yellow"), str(unknown), *"-" * (4 + len(synchronised)))
    return table


def _comparison(report: Report, detector: DetectorReport) -> Table:
    if report.reference == "clean":
        table = figure_table(
            "Against the clean detections", "condition", "objects", "lost", "phantoms", "displacement"
        )
        for condition in detector.conditions:
            run = condition.run
            figures = (*map(str, (run.labels, run.lost, run.phantoms)), number(run.displacement))
            table.add_row(Text(condition.name), *("----" if condition.no_cost else figures))
        return table
    table = figure_table(
        "AP on the same frames", "condition", "clean", "faulted", "change", "95% interval", "RCE"
    )
    for condition in detector.conditions:
        if paired := condition.run.against_clean:
            aps = map(number, (paired.clean, paired.faulted, paired.difference))
            table.add_row(Text(condition.name), *aps, interval_text(paired), number(paired.rce, ".0%"))
    return table


def _parts(detector: DetectorReport, run: Details) -> Table:
    table = figure_table("The whole run", "part", "objects", "precision", "recall", "AP")
    for parts in (run.classes, {f"{band} m": each for band, each in run.ranges.items()}, detector.scenes):
        for name, each in parts.items() if len(parts) > 1 else ():
            table.add_row(Text(name), str(each.labels), *map(number, (each.precision, each.recall, each.ap)))
    return table


def _episodes(detector: DetectorReport) -> Table:
    title = "Episodes" if len(detector.episodes) <= EPISODES_SHOWN else f"The last {EPISODES_SHOWN} episodes"
    table = figure_table(
        f"{title}, in seconds", "fault", "start", "end", "to degrade", "to recover", "to notice"
    )
    for each in detector.episodes[-EPISODES_SHOWN:]:
        times = each.start, each.end, each.time_to_degrade, each.time_to_recover, each.time_to_notice
        table.add_row(Text(each.fault), *(number(time, ".1f") for time in times))
    return table


def _print_whole_run(report: Report, detector: DetectorReport, run: Details) -> None:
    if run.latency_ms:
        say(
            f"Latency {run.latency_ms.median} ms (95% within {run.latency_ms.p95} ms). "
            f"AP {number(run.ap)}, or {number(run.streaming_ap)} with latency counted."
        )
    if each := run.calibration:
        say(
            f"Calibration: accuracy {each.accuracy:.2f}, NLL {each.nll:.2f}, ECE {each.ece:.2f}, "
            f"uncertainty-risk correlation {number(each.uncertainty_risk)}."
        )
    if cost := detector.robustness:
        say(f"AP_cor {cost.ap_cor:.2f}, RCE {number(cost.rce, '.0%')}, mRR {number(cost.mrr, '.0%')}.")
    elif detector.no_cost:
        say(f"AP_cor, RCE and mRR are withheld, as {detector.no_cost}.")
    elif any(each.phase == "faulted" for each in detector.conditions) and not run.against_clean:
        say(
            "No cost is given for the faults: that needs the same frames without them. "
            "Use --clean, --clean-run or a sweep."
        )
    if report.protocol and run.protocol is not None:
        from .score_tables import print_stored

        print_stored(report.protocol, run.protocol)


def _pose_conditions(trajectory: TrajectoryReport) -> Table:
    since = "" if trajectory.anchor == "world" else ", both from their first pose"
    title = f"{trajectory.topic} against {trajectory.truth}{since}"
    table = figure_table(title, "condition", "seconds", "covered", "position error (m)", "RPE (m)")
    for each in trajectory.conditions:
        errors = number(each.position_error, ".3f"), number(each.rpe, ".4f")
        table.add_row(Text(each.name), number(each.seconds, ".1f"), number(each.coverage, ".0%"), *errors)
    if unknown := sum(trajectory.unknown.values()):
        table.add_row(Text("unknown", style="yellow"), number(unknown, ".1f"), *"---")
    return table


def _print_trajectory(trajectory: TrajectoryReport) -> None:
    out.print(_pose_conditions(trajectory))
    if trajectory.unreached:
        say(f"Not tested, as these faults do not reach it: {', '.join(trajectory.unreached)}.")
    if run := trajectory.run:
        figures = ("ATE", run.ate, "m"), ("RPE", run.rpe, "m"), ("drift", run.drift, "%")
        parts = [f"{name} {value:.4f} {unit}" for name, value, unit in figures if value is not None]
        say(f"The whole run: {', '.join([*parts, f'{run.coverage:.0%} covered'])}.")


def _pairs(report: Report) -> str:
    assert report.sync
    heard = " and ".join(f"{count} messages on {topic}" for topic, count in report.sync.messages.items())
    return f"The synchroniser made {report.sync.pairs} sets, from {heard}."


def _status(report: Report) -> str:
    poses = report.trajectory and report.trajectory.window
    if not poses:
        return _detectors_status(report) if report.detectors else f"{report.elapsed:5.1f}s  no recent poses."
    start = _detectors_status(report) if report.detectors else f"{report.elapsed:5.1f}s  {report.current:<18}"
    errors = f"position error {number(poses.position_error, '.3f')} m  RPE {number(poses.rpe, '.4f')} m"
    return f"{start} {errors}  covered {poses.coverage:.0%}"


def _detectors_status(report: Report) -> str:
    windows = {
        detector.topic: window
        for detector in report.detectors
        if (
            window := next((each.window for each in detector.conditions if each.name == detector.current), None)
        )
    }
    if report.current == "unknown":
        return f"{report.elapsed:5.1f}s  unknown"
    if not windows:
        return f"{report.elapsed:5.1f}s  no recent frames. {_pairs(report) if report.sync else ''}".rstrip()
    start = f"{report.elapsed:5.1f}s  {report.current:<18} rolling AP"
    if len(report.detectors) > 1:
        spared = report.spared()
        aps = (
            f"{topic.removesuffix('/detections').lstrip('/')} {number(each.ap)}"
            + " (not reached)" * (topic in spared)
            for topic, each in windows.items()
        )
        return f"{start} {'  '.join(aps)}"
    (window,) = windows.values()
    return f"{start} {number(window.ap)}  recall {number(window.recall)}  answered {window.availability:.0%}"


def _caveats(report: Report) -> list[str]:
    caveats = report.caveats()
    for detector in report.detectors:
        own = f" on {detector.topic}" if len(report.detectors) > 1 else ""
        late, lost = (detector.run.unanswered[cause] if detector.run else 0 for cause in ("late", "lost"))
        if late:
            caveats.append(
                f"Detections{own} missed the deadline for {counted(late, 'frames')} "
                "that no fault held back for that long."
            )
        if lost:
            caveats.append(f"No detections came{own} for {counted(lost, 'frames')} that no fault held back.")
    return caveats
