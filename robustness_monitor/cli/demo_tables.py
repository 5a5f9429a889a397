"""The table that the demo ends with."""

from collections.abc import Sequence

from rich.text import Text

from corruption_injector.cli.terminal import out, say
from corruption_injector.engine.tally import Tally

from ..monitor.monitor_report import Condition, DetectorReport, FrameRecord, Report
from ..monitor.same_frames import ConditionScores
from ..stack.demo_costs import compare_detectors
from ..stack.demo_script import DemoPlan
from .figures import figure_table, number
from .tables import print_caveats


def print_summary(
    report: Report, plan: DemoPlan, tally: Tally, faulted: Sequence[FrameRecord], clean: Sequence[FrameRecord]
) -> None:
    topics = [each.topic for each in report.detectors]
    scores, whole = compare_detectors(faulted, clean, topics), compare_detectors(clean, clean, topics)
    title = f"AP per fault ({', '.join(report.classes)}): the same frames clean {_arrow()} faulted"
    table = figure_table(title, "condition", *plan.stack.scored, "noticed in")
    table.add_row("clean drive", *(number(each["clean"].clean if each else None) for each in whole.values()))
    noticed = {each.fault: each.time_to_notice for one in report.detectors[::-1] for each in one.episodes}
    conditions = {each.name: each for one in report.detectors for each in one.conditions}
    for name in dict.fromkeys(name for each in scores.values() for name in each if name != "clean"):
        condition = conditions[name]
        cells = [_cell(each, condition, scores[each.topic].get(name)) for each in report.detectors]
        if condition.phase == "faulted":
            table.add_row(Text(name), *cells, "-" if (time := noticed.get(name)) is None else f"{time:.1f} s")
        else:
            table.add_row("  after", *cells, style="dim")
    out.print(table)
    for spec in plan.scenario.faults:
        say(f"Messages under {spec.id}: {tally.describe(spec.id)}.")
    print_caveats(report)


def _cell(detector: DetectorReport, condition: Condition, scores: ConditionScores | None) -> str:
    if set(condition.faults) <= set(detector.unreached):
        return "not reached" if condition.phase == "faulted" else ""
    return f"{number(scores.clean)} {_arrow()} {number(scores.faulted)}" if scores else "-"


def _arrow() -> str:
    return ">" if out.options.ascii_only else "→"
