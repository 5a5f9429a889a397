"""How the demo ends."""

from rich.text import Text

from corruption_injector.cli.terminal import out
from corruption_injector.engine.tally import Tally
from corruption_injector.scenario.model import Scenario

from ..pipeline.report import Report
from .figures import figure_table, number
from .tables import print_caveats


def print_summary(report: Report, scenario: Scenario, tally: Tally) -> None:
    figures = {
        (condition.phase, condition.faults): condition.run for condition in report.detectors[0].conditions
    }
    table = figure_table(
        f"AP per fault ({', '.join(report.classes)})", "fault", "clean", "faulted", "recovered", "answered"
    )
    table.add_column("messages", overflow="fold")
    for spec in scenario.faults:
        faulted = figures.get(("faulted", (spec.id,)))
        aps = (figures.get(("clean", ())), faulted, figures.get(("recovered", (spec.id,))))
        cells = [number(entry.ap if entry else None) for entry in aps]
        table.add_row(
            Text(spec.id), *cells, f"{faulted.availability:.0%}" if faulted else "-", tally.describe(spec.id)
        )
    out.print(table)
    print_caveats(report)
