"""`sweep --protocol tracking`, on a batch program whose ids are known."""

import shlex
import sys

import pytest
from samples import ROOT
from sweeping import THINNING, figures, result
from tracking import need_trackeval, write_drive

from robustness_monitor.experiments.gate.no_worse import StoredSweep, compare
from robustness_monitor.experiments.results import read_sweep

pytestmark = pytest.mark.slow
PROGRAM = shlex.join([sys.executable, str(ROOT / "test/support/batch_tracker.py")])
OUTAGE = "faults: [{type: outage, topic: /lidar/points, start: 0.4s, duration: 0.4s}]"


@pytest.fixture
def sweep(cli, in_threads, tmp_path):
    need_trackeval()
    bag = write_drive(tmp_path / "bag", 12)

    def call(behaviour, *more, scenario=THINNING, out="out"):
        (tmp_path / "faults.yaml").write_text(scenario)
        faults = "--scenario", tmp_path / "faults.yaml", "--refine=0", "--severity=5"
        program = "--batch", f"{PROGRAM} {{bag}} {{out}} {behaviour}", "--protocol=tracking"
        return cli("sweep", bag, *more, "--out", tmp_path / out, *program, *faults)

    return call


def faulted(folder):
    (fault,) = result(folder)["detectors"][0]["faults"].values()
    return fault["points"][0]


def test_each_recording_and_seed_is_a_sequence_of_its_own(sweep, tmp_path):
    sweep("fickle", write_drive(tmp_path / "short", 4), "--seed=0,1").ok()
    # Each of n frames has an id of its own, and so an AssA of 1/n. The frames weigh alike.
    expected = {"hota": 0.125**0.5, "deta": 1, "assa": 0.125, "loca": 1, "mota": 0.125, "idf1": 0.125, "ap": 1}
    for name, value in expected.items():
        assert figures(tmp_path / "out", "/tracks", name) == pytest.approx([1, value]), name
        assert faulted(tmp_path / "out")["clean_metrics"][name] == pytest.approx(1)
    assert figures(tmp_path / "out", "/tracks", "id_switches") == [0, 11 + 3]


def test_an_outage_is_misses_and_the_switch_after_it_fails_a_requirement(sweep, cli, tmp_path):
    out, gate = tmp_path / "out", tmp_path / "gate.yaml"
    gate.write_text("requirements: [{metric: id_switches, most: 0}]")
    said = sweep("steady", "--require", gate, scenario=OUTAGE)
    assert (said.status, "id_switches is 1" in (out / "junit.xml").read_text()) == (1, True)
    assert [figures(out, "/tracks", name) for name in ("hota", "loca")] == [[1, 0], [1, None]]
    cli("report", out).ok()
    assert "id_switches" in (out / "report.html").read_text()


def test_worse_ids_are_a_regression_though_the_ap_stays(sweep, cli, tmp_path):
    sweep("steady", out="before").ok()
    sweep("fickle").ok()
    assert cli("report", tmp_path / "out", "--no-worse-than", tmp_path / "before").status == 1
    sweeps = (StoredSweep.at(tmp_path / name, read_sweep(tmp_path / name)) for name in ("out", "before"))
    worse = {each.metric for each in compare(*sweeps) if each.outcome == "worse"}
    assert worse == {"hota", "assa", "mota", "idf1", "id_switches"}


def test_an_output_without_ids_meets_no_requirement_even_in_silence(sweep, tmp_path):
    (tmp_path / "gate.yaml").write_text("requirements: [{metric: id_switches, most: 99}]")
    silence = "faults: [{type: delay, topic: /lidar/points, params: {latency: 2s}}]"
    said = sweep("nameless", "--require", tmp_path / "gate.yaml", scenario=silence)
    assert (said.status, figures(tmp_path / "out", "/tracks", "hota")) == (1, [None, None])
    assert "a car track has no id" in faulted(tmp_path / "out")["withheld"]["hota"]
    assert "a car track has no id" in " ".join((said.out + said.err).split())
