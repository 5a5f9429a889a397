"""How the demo ends."""

from rich.text import Text

from corruption_injector.cli.terminal import out
from corruption_injector.engine.tally import Tally

from ..monitor.monitor_report import DetectorReport, Report
from ..stack.demo_script import DemoPlan
from .figures import figure_table, number
from .tables import print_caveats


def print_summary(report: Report, plan: DemoPlan, tally: Tally) -> None:
    names = plan.stack.scored
    table = figure_table(f"AP per fault ({', '.join(report.classes)})", "condition", *names, "noticed in")
    table.add_column("messages", overflow="fold")
    noticed = {each.fault: each.time_to_notice for one in report.detectors[::-1] for each in one.episodes}
    table.add_row("clean", *(_ap(detector, "clean") for detector in report.detectors))
    for spec in plan.scenario.faults:
        aps = (_ap(detector, spec.id) for detector in report.detectors)
        time = "-" if (seconds := noticed.get(spec.id)) is None else f"{seconds:.1f} s"
        table.add_row(Text(spec.id), *aps, time, tally.describe(spec.id))
        table.add_row(
            "  after", *(_ap(detector, f"after {spec.id}") for detector in report.detectors), style="dim"
        )
    out.print(table)
    print_caveats(report)


def _ap(detector: DetectorReport, condition: str) -> str:
    return number(next((each.run.ap for each in detector.conditions if each.name == condition), None))
