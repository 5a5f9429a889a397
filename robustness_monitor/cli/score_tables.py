"""Each protocol's figures, for a terminal."""

from collections.abc import Iterable
from statistics import fmean
from typing import Any

from rich.text import Text

from corruption_injector.cli.terminal import out, say

from ..monitor.result_tree import RobustnessResult
from ..scoring.driving import DrivingComparison, DrivingResult, Scores, pairs_in
from ..scoring.kitti import KittiResult
from ..scoring.nuscenes import NuScenesResult
from ..scoring.waymo import WaymoResult
from .figures import figure_table, interval_text, number

_ERROR_NAMES = {
    "trans_err": "ATE",
    "scale_err": "ASE",
    "orient_err": "AOE",
    "vel_err": "AVE",
    "attr_err": "AAE",
}


def print_result(result: KittiResult | NuScenesResult | WaymoResult | DrivingResult | RobustnessResult) -> None:
    if isinstance(result, RobustnessResult):
        _print_robustness(result)
    elif isinstance(result, NuScenesResult):
        _print_nuscenes(result)
    elif isinstance(result, WaymoResult):
        _print_waymo(result)
    elif isinstance(result, DrivingResult):
        _print_driving(result)
    else:
        _print_kitti(result)


def print_stored(protocol: str, figures: dict[str, Any]) -> None:
    """From a report, which holds them as plain JSON."""
    models: dict[str, Any] = {"nuscenes": NuScenesResult, "waymo": WaymoResult}
    print_result(models[protocol](**figures) if protocol in models else figures)


def _print_kitti(result: KittiResult) -> None:
    table = figure_table("KITTI, percent", "", "R40 easy", "moderate", "hard", "R11 easy", "moderate", "hard")
    for name, metrics in result.items():
        for metric, figures in metrics.items():
            table.add_row(f"{name} {metric}", *_cells([*figures["R40"], *figures["R11"]], 2))
    out.print(table)


def _print_nuscenes(result: NuScenesResult) -> None:
    table = figure_table("nuScenes", "class", "labels", "AP", *(_ERROR_NAMES[name] for name in result.errors))
    for name, each in result.classes.items():
        table.add_row(name, str(each.labels), *_cells([fmean(each.ap.values()), *each.errors.values()], 3))
    table.add_row("mean", "", *_cells([result.mean_ap, *result.errors.values()], 3), style="bold")
    out.print(table)
    say("NDS needs velocities and attributes." if result.nd_score is None else f"NDS {result.nd_score:.4f}")


def _print_waymo(result: WaymoResult) -> None:
    table = figure_table("Waymo", "class, metres", "labels", "level 1 AP", "APH", "level 2 AP", "APH")
    for name, bands in result.classes.items():
        for band, each in bands.items():
            figures = [
                getattr(level, part, None) for level in (each.level_1, each.level_2) for part in ("ap", "aph")
            ]
            table.add_row(f"{name} {band}", str(each.labels), *_cells(figures, 3))
    out.print(table)


def _print_robustness(result: RobustnessResult) -> None:
    table = figure_table(
        f"{result.measure}, in percent", "condition", "AP", "change", "95% interval", "RCE", "RR", "CE"
    )
    table.add_row("clean", *_percents([result.clean]))
    for fault, levels in result.conditions.items():
        table.add_section()
        for level, each in levels.items():
            cells = (
                *_percents([each.faulted, each.difference]),
                interval_text(each, 100),
                *_percents([each.rce]),
            )
            table.add_row(Text(f"{fault} {level}"), *cells)
        cost = result.faults[fault]
        table.add_row(
            Text(fault),
            *_percents([cost.ap_cor]),
            "",
            "",
            *_percents([cost.rce, cost.mrr, cost.mce]),
            style="bold",
        )
    out.print(table)
    figures = {"AP_cor": result.ap_cor, "RCE": result.rce, "mRR": result.mrr, "mCE": result.mce}
    say(", ".join(f"{name} {100 * value:.2f}%" for name, value in figures.items() if value is not None))


def _percents(values: Iterable[float | None]) -> list[str]:
    return _cells((None if value is None else 100 * value for value in values), 2)


def _print_driving(result: DrivingResult) -> None:
    first, second = result.sides
    due = len(pairs_in(None))
    part = f" on {due - len(result.absent)} of the {due} pairs" if result.absent else ""
    table = figure_table(
        f"{first}, then {second}{part}, in percent", "", "drives", *(["DS", "SR", "HM"] * 2), "HM change"
    )
    for groups in ({"overall": result.overall}, result.categories, result.scenarios, result.pairs):
        for name, comparison in groups.items():
            table.add_row(name, "{}, {}".format(*comparison.drives), *_cells(_figures(comparison), 1))
        table.add_section()
    out.print(table)


def _figures(comparison: DrivingComparison) -> list[float | None]:
    nothing = Scores(DS=None, SR=None, HM=None)
    sides = [value for side in (comparison.before, comparison.after) for _, value in side or nothing]
    return [*sides, (comparison.change or nothing).HM]


def _cells(values: Iterable[float | None], decimals: int) -> list[str]:
    return [number(value, f".{decimals}f") for value in values]
