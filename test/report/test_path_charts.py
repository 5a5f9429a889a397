import re
from types import SimpleNamespace

import numpy as np
import pytest

from robustness_monitor.experiments.metrics.paths import StoredPaths
from robustness_monitor.experiments.results import CellName, Point
from robustness_monitor.report.path_charts import path_charts

EAST = [(float(x), 0.0) for x in range(101)]


@pytest.fixture
def charts(tmp_path):
    """Draws one fault, from a list of paths for each seed, and returns its chart."""

    def point(severity, name, *paths):
        cells = [CellName(folder=f"{name}{seed}", recording=0, seed=seed) for seed in range(len(paths))]
        for cell, each in zip(cells, paths, strict=True):
            (tmp_path / "cells" / cell.folder).mkdir(parents=True)
            (tmp_path / "cells" / cell.folder / "paths.json").write_text(each.model_dump_json())
        return Point(severity=severity, status="done", cells=cells)

    def call(*seeds, clean=EAST):
        output = SimpleNamespace(
            producer=SimpleNamespace(name="/out", is_trajectory=True),
            clean=point(0, "clean", StoredPaths(estimate=clean, seconds=list(range(len(clean))))),
            faults={
                "jump": SimpleNamespace(points=[point(5, "jump", *(StoredPaths(estimate=s) for s in seeds))])
            },
        )
        plan = SimpleNamespace(recordings=[SimpleNamespace(path=tmp_path)], seeds=seeds)
        source = SimpleNamespace(folder=tmp_path, result=SimpleNamespace(detectors=[output], plan=plan))
        (chart,) = path_charts(source, [])
        return chart

    return call


def strokes(view, style):
    (line,) = (each for each in view.lines if each.style == style)
    return [np.array(re.findall(r"([^ ,]+),([^ ,]+)", each), float) for each in line.strokes.split("M")[1:]]


def shifted(north, first=0):
    return [(x, y + north * (x >= first)) for x, y in EAST]


def test_a_metre_is_as_long_up_as_across_and_as_the_ruler_says(charts):
    (view,) = charts(shifted(30)).views  # a close-up would have no faulted run in it
    ((start, end),), ((beside, _),) = strokes(view, "clean"), strokes(view, "s5")
    per_metre = view.square / view.metres
    assert (end - start) / per_metre == pytest.approx((100, 0), abs=0.1)
    assert (beside - start) / per_metre == pytest.approx((0, -30), abs=0.1)  # an SVG's y points down


def test_an_error_too_small_to_see_gets_a_close_up_of_the_worst_seed(charts):
    chart = charts(shifted(0.05), shifted(0.1, first=70))
    assert (chart.trial, chart.distance, chart.moment.split()[0]) == ("seed 1", pytest.approx(0.1), "70.0")
    clean, faulted = (np.array(each.mark) for each in chart.views[1].lines)
    assert clean[1] - faulted[1] > 20


def test_a_hole_is_a_gap_and_a_run_that_diverges_leaves_the_view(charts):
    view = charts([*EAST[:40], *[None] * 10, *shifted(1e11, first=80)[50:]]).views[0]
    before, after = strokes(view, "s5")
    assert (after[0, 0] - before[-1, 0]) * view.metres / view.square == pytest.approx(11, abs=0.1)
    assert after[-1, 1] < 0
    assert np.ptp(strokes(view, "clean")[0][:, 0]) > 0.8 * view.width


@pytest.mark.parametrize(("faulted", "distance"), [([(2.0, 3.0)] * 5, 0), ([None] * 5, -1)])
def test_a_robot_that_stands_still_or_has_no_poses_is_drawn(charts, faulted, distance):
    chart = charts(faulted, clean=[(2.0, 3.0)] * 5)
    assert (chart.distance, len(chart.views)) == (distance, 1)
