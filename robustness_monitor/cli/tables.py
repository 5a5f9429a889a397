"""The monitor's reports, for a terminal."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import box
from rich.console import Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from corruption_injector.cli.terminal import err, note, out, warn

if TYPE_CHECKING:
    from corruption_injector.engine.tally import Tally
    from corruption_injector.scenario.model import Scenario

    from ..pipeline.report import Report

BAR_WIDTH = 10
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
            note(" ".join([_status(report), *report.warnings]))

    yield print_line


def print_report(report: Report) -> None:
    out.print(_conditions(report))
    for text in _caveats(report):
        warn(text)


def print_fault_summary(report: Report, scenario: Scenario, tally: Tally) -> None:
    figures = {(condition.phase, condition.faults): condition.run for condition in report.conditions}
    table = figure_table(
        f"AP per fault ({', '.join(report.classes)})", "fault", "clean", "faulted", "recovered", "answered"
    )
    table.add_column("messages", overflow="fold")
    for spec in scenario.faults:
        faulted = figures.get(("faulted", (spec.id,)))
        aps = (figures.get(("clean", ())), faulted, figures.get(("recovered", (spec.id,))))
        cells = [_number(entry.ap if entry else None) for entry in aps]
        table.add_row(
            Text(spec.id), *cells, f"{faulted.availability:.0%}" if faulted else "-", tally.describe(spec.id)
        )
    out.print(table)


def _live_view(report: Report) -> Group:
    caveats = [Text(text, style="yellow") for text in _caveats(report)]
    return Group(_conditions(report), Text(_status(report), style="bold"), *caveats)


def _conditions(report: Report) -> Table:
    table = figure_table(
        f"Scores ({', '.join(report.classes)})", "condition", "frames", "answered", "precision", "recall", "AP"
    )
    table.add_column("", width=BAR_WIDTH)
    for condition in report.conditions:
        run = condition.run
        bar = Text(
            ("#" if out.options.ascii_only else "█") * round((run.ap or 0) * BAR_WIDTH),
            style=_STYLES[condition.phase],
        )
        numbers = map(_number, (run.precision, run.recall, run.ap))
        table.add_row(Text(condition.name), str(run.frames), f"{run.availability:.0%}", *numbers, bar)
    return table


def figure_table(title: str, first: str, *numeric: str) -> Table:
    table = Table(
        title=Text(title, style="bold"),
        title_justify="left",
        box=box.SIMPLE_HEAD,
        padding=(0, 1, 0, 0),
        pad_edge=False,
    )
    table.add_column(first, overflow="fold")
    for name in numeric:
        table.add_column(name, justify="right", no_wrap=True)
    return table


def _status(report: Report) -> str:
    window = next((entry.window for entry in report.conditions if entry.name == report.current), None)
    if window is None:
        return f"{report.elapsed:5.1f}s  no recent frames."
    return (
        f"{report.elapsed:5.1f}s  {report.current:<18} rolling AP {_number(window.ap)}  "
        f"recall {_number(window.recall)}  answered {window.availability:.0%}"
    )


def _caveats(report: Report) -> list[str]:
    caveats = [
        *report.warnings,
        *(f"{count} frames were not scored: {cause}." for cause, count in report.left_out.items()),
    ]
    if report.ledger_gaps:
        caveats.append(
            f"{report.ledger_gaps} ledger records never arrived, so faulted frames may count as clean."
        )
    late, lost = (
        sum(condition.run.unanswered[cause] for condition in report.conditions) for cause in ("late", "lost")
    )
    if late or lost:
        caveats.append(
            f"Apart from those that faults withheld, {late} frames were answered late and {lost} never."
        )
    return caveats


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"
