import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import psutil
import pytest
from monitoring import DETECTIONS, LABELS, car
from samples import MS, ROOT, SECOND, write_bag
from sweeping import DETECTOR, held, prepare, result, thinning, wait_for, write_scans

from corruption_injector.bags.bag_rig import read_rig
from corruption_injector.bags.reader import open_bag
from corruption_injector.engine.ledger import read_ledger
from corruption_injector.faults.registry import CONTENT_NAMES, all_faults
from corruption_injector.messages.message import Stream
from corruption_injector.rig.sensor import Kind
from corruption_injector.scenario.loading import parse_scenario
from corruption_injector.scenario.model import FaultSpec, Scenario
from robustness_monitor.cli.sweep import SUITE_NAMES
from robustness_monitor.experiments import cell, fingerprints, workers
from robustness_monitor.experiments.applicable import candidates, why_not
from robustness_monitor.experiments.breaking import breaking_point
from robustness_monitor.experiments.gate.requirements import Requirement, judge, read_requirements
from robustness_monitor.experiments.metrics.decode_cache import LEAST_BYTES_EACH, CachingDecoder, Memory
from robustness_monitor.experiments.results import Point, read_sweep
from robustness_monitor.experiments.strength import at_severity, in_units
from robustness_monitor.experiments.suites import SUITES
from robustness_monitor.monitor.settings import MonitorSettings


@pytest.fixture
def arguments(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "code")
    monkeypatch.delitem(sys.modules, "counting", raising=False)
    return *prepare(tmp_path), "--out", tmp_path / "out"


@pytest.fixture
def sweep(cli, arguments, in_threads):
    return lambda *more: cli(*arguments, *more)


def test_the_breaking_point_is_bracketed_and_given_in_the_faults_units(sweep, tmp_path):
    """Half the points go at severity 5 / 0.9 / 2, which is 2.78."""
    said = sweep("--seed=1,2").ok()
    thin = thinning(tmp_path / "out")
    assert [(point["ap"], point["rce"], point["frames"]) for point in thin["points"]] == [(1, 0, 24)] * 2 + [
        (0, 1, 24)
    ] * 3
    assert [point["severity"] for point in thin["refinements"]] == [2.5, 2.75, 2.875]
    expected = {
        "kind": "found",
        "threshold": 0.8,
        "holds_at": 2.75,
        "breaks_at": 2.875,
        "strength": "fraction 0.517",
    }
    assert (thin["breaking_point"], thin["ap_cor"], thin["rce"]) == (expected, 0.4, 0.6)
    assert "<thin>" in said.out


@pytest.mark.parametrize(
    ("aps", "kind", "bracket"),
    [
        ((0.9, 0.9, 0.8), "none", (3, None)),
        ((0.1, 0.1, 0.1), "found", (0, 1)),
        ((0.9, 0.1, 0.9), "not_monotone", (1, 2)),
        ((0.9, None, 0.1), "unknown", (1, None)),
        ((0.9, 0.1, None), "found", (1, 2)),
    ],
)
def test_none_not_monotone_and_unknown_are_answers_too(aps, kind, bracket):
    def broken(clean, threshold, **more):
        figures = {"clean_ap": clean, "threshold": threshold, **more}
        return breaking_point(
            Point(severity=0, status="done", ap=clean),
            [
                Point(severity=n, status="failed" if ap is None else "done", ap=ap, **figures)
                for n, ap in enumerate(aps, 1)
            ],
            threshold,
        )

    found = broken(1, 0.8)
    assert (found.kind, (found.holds_at, found.breaks_at)) == (kind, bracket)
    assert broken(1, 1.1).kind == broken(0, 0).kind == "unknown"
    assert broken(1, 0.8, unknown=1).kind == ("found" if aps[0] < 0.8 else "unknown")


def test_a_cell_is_what_corrupt_detect_and_monitor_give(cli, arguments, in_threads, tmp_path):
    cli(
        *arguments[:3], *arguments[5:], "--fault=drop@/lidar/points", "--severity=3", "--refine=0", "--seed=5"
    ).ok()
    (folder,) = (tmp_path / "out/cells").glob("drop-3-seed5-*")
    cli("corrupt", tmp_path / "bag", tmp_path / "faulted", "--scenario", folder / "scenario.yaml").ok()
    cli("detect", tmp_path / "faulted", tmp_path / "detected", arguments[2]).ok()
    ours, theirs = (
        cli("monitor", path, "--json").json()["detectors"][0]["run"] for path in (folder, tmp_path / "detected")
    )
    assert (ours, 0 < ours["availability"] < 1) == (theirs, True)
    assert list(read_ledger(folder / "ledger.jsonl")) == list(read_ledger(tmp_path / "faulted/ledger.jsonl"))


@pytest.mark.slow
def test_finished_cells_are_reused_until_any_input_changes(sweep, tmp_path):
    def cells_run(*more):
        lines = sweep("--severity=1,5", "--refine=0", *more).ok().err.splitlines()
        return [int(line.split(": ")[1].split(",")[0].rstrip(".")) for line in lines if "cells to run" in line]

    assert [cells_run(), cells_run(), cells_run("--severity=3"), cells_run("--force")] == [
        [1, 2],
        [0, 0],
        [0, 1],
        [1, 2],
    ]
    assert [cells_run("--seed=1"), cells_run("--max-range=30"), cells_run("--break-at=0.5")] == [
        [0, 2],
        [1, 2],
        [0, 0],
    ]
    (tmp_path / "thin.yaml").write_text((tmp_path / "thin.yaml").read_text().replace("0.9", "0.8"))
    assert cells_run() == [0, 2]
    for changed in ("helper.py", "weights.pt"):
        (tmp_path / "code" / changed).write_text("1")
        assert cells_run() == [1, 2]
    shutil.rmtree(tmp_path / "bag")
    write_scans(tmp_path / "bag", frames=11)
    assert cells_run() == [1, 2]


WEIGHTED = """
import numpy as np
{load}

def detect(points):
    return ([[{x}, 0, 0, 4, 2, 1.5, 0]], ["car"], [0.9])
"""


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_change_in_a_file_that_the_detector_opens_is_noticed(sweep, tmp_path, is_lazy):
    weights, gate = tmp_path / "weights.npy", tmp_path / "gate.yaml"
    read = f"np.load({str(weights)!r})[0]"
    code = WEIGHTED.format(load="", x=read) if is_lazy else WEIGHTED.format(load=f"X = {read}", x="X")
    (tmp_path / "code/counting.py").write_text(code)
    gate.write_text("requirements: [{least_ap: 0.5}]")

    def sweep_with(x):
        sys.modules.pop("counting", None)  # as in a new worker
        np.save(weights, [x])
        said = sweep("--severity=1", "--refine=0", "--require", gate)
        return said.status, thinning(tmp_path / "out")["points"][0]["ap"], said.err.count("already done")

    assert [sweep_with(10.0), sweep_with(10.0), sweep_with(30.0)] == [(0, 1, 0), (0, 1, 2), (1, 0, 0)]


@pytest.mark.parametrize(
    "asks",
    ["os.path.exists({})", "pathlib.Path({}).is_file()", "os.access({}, os.R_OK)", "os.path.getsize({} + '2')"],
)
def test_a_file_that_the_detector_only_asks_about_is_noticed(sweep, tmp_path, asks):
    flag, sized = tmp_path / "flag", tmp_path / "flag2"
    place = f"30 if {asks.format(repr(str(flag)))} else 10"
    (tmp_path / "code/counting.py").write_text(WEIGHTED.format(load="import os, pathlib", x=place))
    sized.touch()

    def swept():
        sys.modules.pop("counting", None)  # as in a new worker
        said = sweep("--severity=1", "--refine=0").ok()
        return thinning(tmp_path / "out")["points"][0]["ap"], said.err.count("already done")

    assert [swept(), swept()] == [(1, 0), (1, 2)]
    flag.touch()
    sized.write_text("1")
    assert swept() == (0, 0)


@pytest.mark.parametrize(
    "asks", ["os.readlink({})", "os.path.realpath({})", "pathlib.Path({}, 'weights').resolve().parent"]
)
def test_a_link_that_the_detector_resolves_is_noticed(sweep, tmp_path, asks):
    link = tmp_path / "current"
    place = f"10 if str({asks.format(repr(str(link)))}).endswith('good') else 30"
    (tmp_path / "code/counting.py").write_text(WEIGHTED.format(load="import os, pathlib", x=place))

    def swept(target):
        sys.modules.pop("counting", None)  # as in a new worker
        (tmp_path / target).mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(target)
        said = sweep("--severity=1", "--refine=0").ok()
        return thinning(tmp_path / "out")["points"][0]["ap"], said.err.count("already done")

    assert [swept("good"), swept("good"), swept("bad")] == [(1, 0), (1, 2), (0, 0)]


HOLDING = """
import {helper} as kept

def detect(points):
    if len(points) >= 500:
        kept.last = [[10, 0, 0, 4, 2, 1.5, 0]], ["car"], [0.9]
    return getattr(kept, "last", ([], [], []))
"""


@pytest.mark.parametrize("helper", ["counting", "held_boxes", "held_space.boxes"])
def test_a_functions_globals_do_not_reach_the_next_cell_and_libraries_stay_loaded(
    sweep, monkeypatch, tmp_path, helper
):
    libraries, library = tmp_path / "site-packages", "heavy_" + helper.replace(".", "_")
    for folder in (libraries, tmp_path / "code/held_space"):
        folder.mkdir()
    (libraries / f"{library}.py").write_text("imports = []")
    (tmp_path / "code/held_boxes.py").touch()
    (tmp_path / "code/held_space/boxes.py").touch()
    code = f"import {library}\n{library}.imports.append(1)" + HOLDING.format(helper=helper)
    (tmp_path / "code/counting.py").write_text(code)
    monkeypatch.syspath_prepend(libraries)
    sweep("--severity=5", "--refine=0").ok()
    (detector,) = result(tmp_path / "out")["detectors"]
    assert (detector["clean"]["ap"], thinning(tmp_path / "out")["points"][0]["ap"]) == (1, 0)
    assert len(sys.modules[library].imports) == 2


@pytest.mark.slow
def test_code_that_cannot_be_imported_twice_gets_a_new_process(cli, arguments, tmp_path):
    once = "import sys\nassert not hasattr(sys, 'is_registered')\nsys.is_registered = True"
    (tmp_path / "code/counting.py").write_text(once + HOLDING.format(helper="counting"))
    cli(*arguments, "--severity=5", "--refine=0", "--jobs=1").ok()
    point = thinning(tmp_path / "out")["points"][0]
    assert (point["status"], point["clean_ap"], point["ap"]) == ("done", 1, 0)


@pytest.mark.parametrize(
    "load",
    [
        "from scipy.io import mmread",
        "from numpy.ctypeslib import load_library",
        "import cv2",
        "import os; os.getenv('X')",
        "import sqlite3; sqlite3.connect(':memory:').close()",
        "import time; time.time()",
        "from time import sleep, monotonic as tick",
        "from datetime import date; date.today()",
    ],
)
def test_a_detector_whose_reads_cannot_be_seen_is_run_again(sweep, tmp_path, load):
    (tmp_path / "code/counting.py").write_text(WEIGHTED.format(load=load, x=10))
    sweep("--severity=1", "--refine=0").ok()
    said = sweep("--severity=1", "--refine=0").ok().err
    assert ("already done" in said, "are not reused" in said) == (False, True)


def test_any_file_of_a_model_counts_and_the_hub_and_plugin_faults_are_doubted(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    checksums = set()
    for content in ("good", "spoilt"):
        (tmp_path / "pytorch_model.bin").write_text(content)
        checksums.add(fingerprints.of_detector("hf:~"))
    fog = FaultSpec(type="fog")
    assert (len(checksums), fingerprints.doubt(["hf:~", "lidar"], [fog])) == (2, None)
    assert "may have changed" in fingerprints.doubt(["hf:someone/model"], [])
    monkeypatch.setattr(next(iter(fog.fault.handlers.values())), "__module__", "their_faults")
    assert "is a plugin" in fingerprints.doubt(["lidar"], [fog])


@pytest.mark.slow
def test_faulted_cells_get_the_clean_baseline_on_any_number_of_workers(cli, monkeypatch, drive_bag, tmp_path):
    def sweep_with(slots, name, *more):
        @contextmanager
        def threads(count):
            with ThreadPoolExecutor(1) as pool:
                yield workers.Workers(slots, lambda: pool)

        monkeypatch.setattr(workers, "local_workers", threads)
        faults = "--fault=sector_blockage", "--severity=3", "--refine=0"
        return cli("sweep", drive_bag, "--detector=lidar", *faults, "--out", tmp_path / name, *more)

    tasks, run_cell = [], cell.run_cell
    monkeypatch.setattr(cell, "run_cell", lambda task: tasks.append(task) or run_cell(task))
    sweep_with(1, "one").ok()
    sweep_with(2, "two").ok()
    assert [task.clean is None for task in tasks] == [True, False, True, False]
    assert tasks[1].clean.baseline.sensors
    assert tasks[1].clean.baseline == tasks[3].clean.baseline
    assert result(tmp_path / "one")["detectors"] == result(tmp_path / "two")["detectors"]
    refusal = sweep_with(2, "bad", "--labels=/lidar/points")
    assert (refusal.status, "fails even without a fault" in refusal.err) == (2, True)


def test_a_failed_cell_is_neither_zero_nor_clean_and_is_tried_again(sweep, tmp_path):
    (tmp_path / "code/raise").touch()
    said, thin = sweep("--severity=1,5"), thinning(tmp_path / "out")
    assert (said.status, "too thin" in said.err, "failed" in said.out) == (1, True, True)
    assert [(point["status"], point["ap"]) for point in thin["points"]] == [("done", 1), ("failed", None)]
    assert (
        thin["breaking_point"]["kind"],
        thin["ap_cor"],
        result(tmp_path / "out")["detectors"][0]["rce"],
    ) == ("unknown", None, None)
    (failed,) = result(tmp_path / "out")["failures"]
    assert "severity: 5" in (tmp_path / "out/cells" / failed / "scenario.yaml").read_text()
    (tmp_path / "code/raise").unlink()
    assert sweep("--severity=1,5").status == 0


@pytest.mark.slow
def test_a_killed_sweep_leaves_no_worker_and_resumes_and_a_crash_costs_one_cell(cli, arguments, tmp_path):
    options = *arguments, "--severity=1,2,4,4.5", "--refine=0", "--jobs=1"
    (tmp_path / "code/hold").touch()
    command = [sys.executable, "-m", "robustness_monitor", *map(str, options)]
    with subprocess.Popen(command, env={**os.environ, "PYTHONPATH": str(tmp_path / "code")}) as process:
        try:
            wait_for(lambda: held(tmp_path) and len(list((tmp_path / "out/cells").glob("[!.]*"))) == 3)
            worker = psutil.Process(*held(tmp_path))
            assert "Another sweep is writing" in cli(*options).err
        finally:
            process.kill()
    wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    assert (result(tmp_path / "out")["finished"], thinning(tmp_path / "out")["points"][-1]["status"]) == (
        False,
        "pending",
    )

    (tmp_path / "code/hold").rename(tmp_path / "code/crash")
    said = cli(*arguments, "--severity=1,2,4", "--seed=0", "--refine=0", "--jobs=1")
    assert (said.status, "to run: 1, and 2 already done" in said.err, "worker process died" in said.err) == (
        1,
        True,
        True,
    )
    assert [point["ap"] for point in thinning(tmp_path / "out")["points"]] == [1, 1, None]


def test_without_labels_a_detector_is_scored_against_itself(cli, arguments, in_threads, tmp_path):
    bag = write_scans(tmp_path / "own", is_labelled=False)
    for _ in range(2):  # the second time, the clean output is read from the folder
        said = cli("sweep", bag, *arguments[2:], "--severity=2,3", "--refine=0").ok()
        assert [point["ap"] for point in thinning(tmp_path / "out")["points"]] == [1, 0]
        shutil.rmtree(next((tmp_path / "out/cells").glob("_thin_-2-*")))
    assert "against its own clean output" in said.err
    assert "Sweep it apart" in cli(*arguments, bag).err


def test_requirements_give_exit_1_and_junit(sweep, tmp_path):
    def gate(*requirements):
        (tmp_path / "gate.yaml").write_text(f"requirements: [{', '.join(requirements)}]")
        return sweep("--severity=1,5", "--refine=0", "--require", tmp_path / "gate.yaml")

    passing = "{fault: <thin>, severity: 1, least_ap: 1, most_rce: 0%}", "{least_availability: 100%}"
    assert "4 of 4 checks passed" in gate(*passing).ok().out
    assert gate(*passing, "{most_rce: 0.5}").status == 1
    suite = ElementTree.parse(tmp_path / "out/junit.xml").find("testsuite")
    (failed,) = suite.findall("testcase[failure]")
    assert (suite.get("tests"), suite.get("failures"), failed.get("name")) == (
        "6",
        "1",
        "<thin> 5: most_rce 0.5",
    )
    for requirement, cause in (
        ("{fault: thin, least_ap: 1}", "Did you mean '<thin>'?"),
        ("{severity: 3, least_ap: 1}", "the severity '3', which is not swept"),
        ("{detector: lidar, least_ap: 1}", "the detector 'lidar'"),
        ("{least_apx: 1}", "line 1: Unknown key 'least_apx'. Did you mean 'least_ap'?"),
        ("{least_ap: 60}", "less than or equal to 1"),
        ("{fault: <thin>}", "needs one of"),
    ):
        refusal = gate(requirement)
        assert (refusal.status, cause in refusal.err) == (2, True), refusal.err
    assert [(tmp_path / "out" / name).exists() for name in ("junit.xml", "sweep.json")] == [False, False]


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [("detector", "fails even without a fault"), ("usage", "--break-at"), ("interrupt", "interrupted")],
)
def test_an_earlier_pass_does_not_outlive_a_failed_sweep(cli, sweep, monkeypatch, tmp_path, trouble, cause):
    def interrupt(task):
        raise KeyboardInterrupt

    out, gate = tmp_path / "out", tmp_path / "gate.yaml"
    gate.write_text("requirements: [{least_ap: 1}]")
    options = "--severity=1", "--refine=0", "--require", gate
    sweep(*options).ok()
    cli("report", out, "--no-pictures").ok()
    code = tmp_path / "code/counting.py"
    with monkeypatch.context() as patch:
        if trouble == "detector":
            code.write_text("detect = lambda points: 1 / 0")
        elif trouble == "interrupt":
            patch.setattr(cell, "run_cell", interrupt)
        assert sweep(*options, "--break-at=80" if trouble == "usage" else "--force").status not in (0, 1)
    assert [path.name for path in out.glob("[!.]*")] == ["cells"]
    said = cli("report", out)
    assert (said.status, "failed" in said.err, cause in said.err) == (2, True, True), said.err
    code.write_text(DETECTOR)
    sweep(*options).ok()
    assert "failed" not in cli("report", out, "--no-pictures").ok().err


def test_a_cell_whose_frames_were_cut_is_not_compared_and_runs_again(cli, sweep, tmp_path):
    def reported():
        cli("report", tmp_path / "out", "--no-pictures").ok()
        report = json.loads((tmp_path / "out/report.json").read_text())
        return report["rows"][1]["against_clean"], any("cut short" in each for each in report["cautions"])

    sweep("--severity=5", "--refine=0").ok()
    (frames,) = (tmp_path / "out/cells").glob("*thin*/frames.jsonl")
    frames.write_text("".join(frames.read_text().splitlines(keepends=True)[:-1]))
    assert reported() == (None, True)
    assert "Faulted cells to run: 1" in sweep("--severity=5", "--refine=0").ok().err
    against_clean, is_cut = reported()
    assert (against_clean["difference"], is_cut) == (-1, False)


def test_frames_that_cannot_be_scored_are_pointed_out(cli, arguments, in_threads, tmp_path):
    with open_bag(tmp_path / "bag") as bag:
        stray = Stream.of(*LABELS), SECOND + 5 * MS, car(SECOND + 5 * MS, frame="map")
        mixed = write_bag(tmp_path / "mixed", sorted([*bag.messages(), stray], key=lambda each: each[1]))
    said = cli("sweep", mixed, *arguments[2:], "--severity=1").ok()
    assert f"In {mixed}: 1 frame was not scored: their labels are in 'map'" in said.err
    assert said.err.count("not scored") == 1


def test_a_replaced_fault_of_the_suite_and_what_goes_wrong_only_under_a_fault_are_said_once(sweep, tmp_path):
    (tmp_path / "thin.yaml").write_text("faults: [{id: delay, type: outage}]")
    said = sweep("--suite=quick", "--severity=5", "--seed=1,2", "--refine=0").ok()
    assert said.err.count("Your 'delay' takes the place of the suite's") == 1
    assert result(tmp_path / "out")["warnings"] == [
        "Under delay: Nothing was heard on /counting_detect/detections."
    ]


def test_what_is_remembered_is_bounded_and_is_what_decoding_would_give():
    memory = Memory(2 * max(len(car(SECOND)), LEAST_BYTES_EACH))

    def decode(now, topic=LABELS, *, is_clean=False, **settings):
        return CachingDecoder(MonitorSettings(**settings), memory, is_clean=is_clean).decode(*topic, car(now))

    assert decode(SECOND, DETECTIONS) is not decode(SECOND, DETECTIONS)
    first, renamed = decode(SECOND), decode(SECOND, class_map={"car": "van"})
    assert [each.sightings.classes.tolist() for each in (first, renamed)] == [["car"], ["van"]]
    assert [decode(now).header.stamp for now in (2 * SECOND, 3 * SECOND)] == [2 * SECOND, 3 * SECOND]
    assert (decode(SECOND) is first, len(memory.known)) == (True, 2)


def test_the_shipped_requirements_load():
    assert read_requirements(ROOT / "config/requirements.yaml")[1].most_rce == 0.1


def test_a_fault_that_never_applied_fails_any_gate(sweep, tmp_path):
    (tmp_path / "thin.yaml").write_text("faults: [{type: darkness}, {type: fog, start: 1min}]")
    (tmp_path / "gate.yaml").write_text("requirements: [{least_ap: 0}]")
    assert "darkness: it suits no topic" in sweep("--severity=3").ok().err
    said = sweep("--severity=3", "--require", tmp_path / "gate.yaml")
    assert (said.status, "0 of 2 checks passed" in said.out) == (1, True)


@pytest.mark.slow
def test_health_and_fusion_are_swept_with_the_detectors(cli, in_threads, drive_bag, tmp_path):
    """The radar carries fusion through. Health is not credited with the silence at a recording's end."""
    (tmp_path / "gate.yaml").write_text("requirements: [{detector: lidar, longest_time_to_notice: 1s}]")
    faults = "--fault=outage@/lidar/points", "--fault=local_impulse_noise", "--severity=1", "--refine=0"
    said = cli(
        "sweep",
        drive_bag,
        "--detector=lidar",
        *faults,
        "--out",
        tmp_path / "out",
        "--require",
        tmp_path / "gate.yaml",
    )
    found = read_sweep(tmp_path / "out")
    ungated = cli("sweep", drive_bag, "--detector=lidar", *faults, "--out", tmp_path / "out").ok()
    assert "Faulted cells to run: 0, and 2 already done" in ungated.err
    lidar, radar, fusion = (each.faults["outage"].points[0] for each in found.detectors)
    assert (lidar.ap, lidar.availability, radar.status, fusion.availability) == (0, 0, "unreached", 1)
    assert 0.1 < fusion.ap < found.detectors[2].clean.ap
    assert (said.status, [verdict.passed for verdict in found.verdicts]) == (1, [True, False])
    verdicts = judge([Requirement(detector=["lidar", "radar"], least_ap=0)], found)
    assert [(each.detector, each.passed) for each in verdicts] == [("lidar", True)] * 2 + [("radar", False)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--severity=6"], "--severity: 6.0 is not in the range"),
        (["--break-at=80"], "--break-at"),
        (["--detector=nowhere:detect"], "there is no module 'nowhere'"),
        (["--detector=counting:detect"], "given twice"),
        (["--labels=/lables"], "Did you mean '/labels'?"),
        (["--jobs=1", "--scheduler=x"], "--jobs is for local"),
    ],
)
def test_bad_usage_is_refused(sweep, options, cause):
    refusal = sweep(*options)
    assert (refusal.status, cause in refusal.err) == (2, True), refusal.err


def test_a_folder_of_other_things_is_not_swept_into(sweep, tmp_path):
    assert "is not a sweep's folder" in sweep("--out", tmp_path / "code", "--force").err


def test_force_keeps_what_was_added_to_a_sweeps_folder(sweep, tmp_path):
    quick = "--severity=1", "--refine=0", "--force"
    sweep(*quick).ok()
    for added in (next((tmp_path / "out/cells").iterdir()) / "notes.txt", tmp_path / "out/junit.xml"):
        added.write_text("mine")
        assert ("will not be replaced" in sweep(*quick).err, added.read_text()) == (True, "mine")
        added.unlink()


def test_the_suites_are_the_published_sets_with_a_draw_for_each_frame():
    kitti, nuscenes = (
        {spec.id: spec for spec in SUITES[name].specs("/points")} for name in ("kitti-c", "nuscenes-c")
    )
    assert (tuple(SUITES), len(kitti), len(nuscenes)) == (SUITE_NAMES, 24, 27)
    assert nuscenes.keys() - kitti.keys() == {"fov_lost", "motion_compensation", "temporal_misalignment"}
    assert all(
        kitti[name].params == {"redraw": True} for name in ("shear", "spatial_misalignment", "strong_sunlight")
    )
    assert at_severity(kitti["fog"], 2).at_full_strength.alpha == 0.01


def test_a_given_strength_is_that_at_severity_5_and_any_fault_can_be_told_in_units():
    def at(severity, **params):
        return at_severity(
            FaultSpec(type="fog" if "visibility_m" in params else "spatial_misalignment", params=params),
            severity,
        )

    assert in_units(at(5, visibility_m=20), 2.5).startswith("LiDAR visibility 40 m")
    assert in_units(at(5, yaw=10, frame="camera"), 1) == "yaw 2 deg"
    assert at(1, yaw=10, frame="camera").params == {
        "frame": "camera",
        "yaw": 2,
        "translation_sigma": 0,
        "rotation_sigma": 0,
    }
    assert "visibility_m" not in at(1, visibility_m=20).params
    for fault in all_faults():
        spec = FaultSpec(id="f", type=fault.name)
        scenario = Scenario(faults=[at_severity(spec, 2.5)])
        assert (bool(in_units(spec, 2.5)), parse_scenario(scenario.to_yaml())) == (True, scenario)


def test_severities_that_differ_in_effect_differ_in_their_units():
    assert in_units(FaultSpec(type="darkness"), 0.5) == "gain 0.6, depth 0.5"
    for fault in all_faults():
        spec = FaultSpec(id="f", type=fault.name)
        for pair in pairwise((0.25, 0.5, 1, 3, 5)):
            weak, strong = (at_severity(spec, each).at_full_strength for each in pair)
            assert (weak == strong) == (in_units(spec, pair[0]) == in_units(spec, pair[1])), (fault.name, pair)


def test_version_1_opens_whole():
    stored = ROOT / "test/stored/sweep_v1"
    assert read_sweep(stored).model_dump(mode="json", exclude_unset=True) == result(stored)


@pytest.mark.slow
def test_the_open_suites_take_every_fault_that_applies_to_their_sensors(drive_bag, tmp_path):
    with open_bag(drive_bag) as bag:
        rig = read_rig(bag)
        lidar, camera, everything = (
            {spec.id: spec for spec in candidates(SUITES[name].kinds, bag, rig) if not why_not(spec, bag, rig)}
            for name in ("lidar", "camera", "all")
        )
        for specs, kind in ((lidar, Kind.LIDAR), (camera, Kind.CAMERA)):
            hit = {rig.kind(each) for spec in specs.values() for each in rig.streams if spec.targets(each, rig)}
            assert {each for each in hit if each.is_sensor} == {kind}
    types_of = [{spec.type for spec in each.values()} for each in (lidar, camera, everything)]
    outdoors = [each for each in all_faults() if each.applies_to not in (["depth"], ["scan"])]
    assert types_of[2] == {each.name for each in outdoors if each.handlers.keys() <= CONTENT_NAMES.keys()}
    assert (types_of[0] | types_of[1] < types_of[2], camera["fog"].topic) == (True, "/camera/*t/image_raw")
    assert lidar["spatial_misalignment"].params == {"apply_to": "data"}
    with open_bag(write_scans(tmp_path / "bare", is_labelled=False)) as bag:
        assert "needs /labels" in why_not(lidar["local_cutout"], bag, read_rig(bag))


def test_severity_can_scale_a_faults_duration_in_place_of_its_strength(sweep, tmp_path):
    given = "--severity=1,5", "--refine=0"
    assert "'<thin>' has none" in sweep(*given, "--vary=duration").err
    (tmp_path / "thin.yaml").write_text(
        "faults: [{id: '<thin>', type: density_decrease, params: {fraction: 0.9}, start: 100ms, duration: 1s}]"
    )
    sweep(*given, "--vary=duration").ok()
    points = [(each["strength"], each["frames"], each["ap"]) for each in thinning(tmp_path / "out")["points"]]
    assert points == [("duration 0.2 s", 2, 0), ("duration 1 s", 10, 0)]
    said = sweep(*given, "--out", tmp_path / "next", "--no-worse-than", tmp_path / "out")
    assert "They differ in what severity varies" in said.err
