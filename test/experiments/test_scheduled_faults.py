import json
import shutil
import sys

import numpy as np
import pytest
from monitoring import LABELS, car
from samples import LIDAR, MS, SECOND, scan_bytes, write_bag
from sweeping import prepare, result, write_scans

from corruption_injector.messages.message import Stream
from robustness_monitor.experiments.gate.verdicts import junit
from robustness_monitor.experiments.rescoring import read_rescored
from robustness_monitor.experiments.results import read_sweep

pytestmark = pytest.mark.usefixtures("in_threads")


@pytest.fixture
def sweep(cli, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "code")
    monkeypatch.delitem(sys.modules, "counting", raising=False)
    _, bag, *options = prepare(tmp_path)

    def run(fault, *more, bags=(bag,), out="out", requirement="least_ap: 0.7"):
        (tmp_path / "thin.yaml").write_text(f"faults: [{{id: f, {fault}}}]")
        (tmp_path / "gate.yaml").write_text(f"requirements: [{{{requirement}}}]")
        gate = "--require", tmp_path / "gate.yaml"
        said = cli(
            "sweep", *bags, *options, *gate, "--out", tmp_path / out, "--severity=5", "--refine=0", *more
        )
        (detector,) = read_sweep(tmp_path / out).detectors
        return said, detector, detector.faults["f"].points[0]

    return run


def hard_from(path, first, frames=20):
    """From frame `first` on, every other car is where the detector does not look."""
    scan, messages = np.random.default_rng(0).uniform(1, 9, (1000, 4)).astype("<f4"), []
    for index in range(frames):
        now, x = SECOND + index * 100 * MS, 30 if index >= first and index % 2 else 10
        messages += [(Stream.of(*LABELS), now, car(now, x)), (LIDAR, now, scan_bytes(scan, now))]
    return write_bag(path, messages)


@pytest.mark.parametrize(
    "schedule", ["start: 0.5s, duration: 0.3s", "duration: 0.1s, every: 0.6s", "probability: 0.3", "start: 1s"]
)
@pytest.mark.parametrize("is_labelled", [True, False])
def test_an_outage_scores_nothing_on_the_frames_that_it_took(sweep, cli, tmp_path, schedule, is_labelled):
    bag = write_scans(tmp_path / "own", is_labelled=is_labelled)
    said, detector, point = sweep(f"type: outage, {schedule}", "--seed=1,2", bags=[bag])
    assert (said.status, point.ap, point.clean_ap, point.rce, point.availability) == (1, 0, 1, 1, 0)
    assert (detector.rce, detector.mrr, detector.faults["f"].breaking_point.kind) == (1, 0, "found")
    cells = [cli("monitor", tmp_path / "out/cells" / each.folder, "--json").json() for each in point.cells]
    under = [each for cell in cells for each in cell["detectors"][0]["conditions"] if each["name"] == "f"]
    assert 0 < point.frames == sum(each["run"]["frames"] for each in under) < 24


def test_a_harmless_fault_on_a_hard_stretch_costs_nothing(sweep, cli, tmp_path):
    bags = hard_from(tmp_path / "hard", 12), write_scans(tmp_path / "over before it", frames=5)
    fault = "type: density_decrease, params: {fraction: 0.1}, start: 1.2s, ramp: 0.3s"
    said, detector, point = sweep(fault, bags=bags, requirement="most_rce: 0%")
    assert (said.status, point.rce, detector.rce, detector.mrr) == (0, 0, 0, 1)
    assert point.ap == detector.clean_ap < 0.8 * detector.clean.ap
    assert (detector.faults["f"].breaking_point.kind, "same frames clean" in said.out) == ("none", True)
    cli("report", tmp_path / "out", "--no-pictures").ok()
    _, row = json.loads((tmp_path / "out/report.json").read_text())["rows"]
    assert (row["against_clean"]["faulted"], row["against_clean"]["difference"]) == (pytest.approx(point.ap), 0)


def test_each_seed_is_paired_with_its_own_frames(sweep, cli, tmp_path):
    fault = "type: density_decrease, params: {fraction: 0.1}, probability: 0.5"
    _, _, point = sweep(fault, "--seed=1,2,3", bags=[hard_from(tmp_path / "hard", 0, 60)])
    cli("report", tmp_path / "out", "--no-pictures").ok()
    paired = json.loads((tmp_path / "out/report.json").read_text())["rows"][1]["against_clean"]
    assert (point.rce, paired["interval"], paired["clean"]) == (0, [0, 0], pytest.approx(point.clean_ap))


def test_a_sweep_that_pooled_whole_recordings_is_worked_out_again(sweep, cli, tmp_path):
    out = tmp_path / "out"
    sweep("type: outage, start: 1s, duration: 0.2s")
    right, stored = read_sweep(out), result(out)
    (detector,) = stored["detectors"]
    (point,) = detector["faults"]["f"]["points"]
    del detector["clean"]["clean_ap"], point["clean_ap"], point["threshold"]
    point.update(ap=0.81, rce=0.19, frames=12)
    detector["faults"]["f"].update(ap_cor=0.81, rce=0.19, breaking_point={"kind": "none", "holds_at": 5})
    stored["verdicts"][0].update(passed=True, finding="ap is 0.810")
    (out / "sweep.json").write_text(json.dumps(stored))
    again = read_rescored(out)
    assert (again.detectors, again.verdicts) == (right.detectors, right.verdicts)
    (out / "junit.xml").write_bytes(junit(read_sweep(out).verdicts, {}))
    cli("report", out, "--no-pictures").ok()
    assert (out / "junit.xml").read_bytes() == junit(right.verdicts, {}) != junit(read_sweep(out).verdicts, {})
    shutil.rmtree(out / "cells")
    cli("report", out, "--no-pictures").ok()
    report = json.loads((out / "report.json").read_text())
    assert (report["rows"][1]["ap"], report["verdicts"][0]["passed"]) == (None, False)


def test_sweeps_of_other_stretches_are_not_compared(sweep, cli, tmp_path):
    bags, fault = [hard_from(tmp_path / "hard", 12)], "type: density_decrease, params: {fraction: 0.1}"
    sweep(f"{fault}, duration: 0.5s", bags=bags, out="earlier")
    sweep(f"{fault}, start: 1.2s", bags=bags)
    cli("report", tmp_path / "out", tmp_path / "earlier", "--no-pictures").ok()
    changes = json.loads((tmp_path / "out/report.json").read_text())["comparison"]["changes"]
    assert [(each["outcome"], each["difference"]) for each in changes] == [("unmeasured", None), ("same", 0)]
