import json
import math
import os
import re
import shlex
import shutil
import sys
from importlib.util import find_spec

import pytest
from samples import ROOT
from sweeping import figures, result

from corruption_injector.bags.reader import open_bag
from corruption_injector.bags.writer import create_bag

pytestmark = pytest.mark.slow


def program(name):
    return f"--batch={shlex.join([sys.executable, str(ROOT / 'example' / name)])} {{bag}} {{out}}"


def test_kiss_icp_is_scored_in_its_lidars_frame_and_is_lost_after_an_outage(
    cli, in_threads, kitti_bag, tmp_path, monkeypatch
):
    if not (find_spec("kiss_icp") or os.environ.get("CI")):
        pytest.skip("needs the odometry extra")
    # Three seconds about the outage. benchmarks/odometry.py has the whole drive.
    with open_bag(kitti_bag("long")) as whole, create_bag(tmp_path / "bag") as short:
        for each in whole.messages():
            if each.stream.is_static_tf or 5e9 <= each.time - whole.start < 8e9:
                short.write(each.at(max(each.time, whole.start + 5 * 10**9)))
    scenario = (ROOT / "example/lidar_outage.yaml").read_text().replace("start: 6s", "start: 1s")
    (tmp_path / "outage.yaml").write_text(scenario)
    measures = "--trajectory=poses.tum", "--trajectory-frame=lidar", "--truth=/pose", "--break-at=ate>0.5"
    faults = "--scenario", tmp_path / "outage.yaml", "--vary=duration", "--severity=2", "--refine=0"
    out = tmp_path / "out"
    said = cli(
        "sweep", tmp_path / "bag", "--out", out, program("kiss_icp_odometry.py"), *measures, *faults
    ).ok()
    clean, faulted = figures(out, "/poses.tum", "ate")
    assert clean < 0.3  # what the truth itself is good to
    assert faulted == pytest.approx(
        2.3, rel=0.2
    )  # it misses the 4.6 m driven meanwhile, and the fit halves that
    assert "2 (duration 0.4 s)" in said.out


def test_the_filters_errors_are_what_its_sensors_faults_imply_and_are_drawn(cli, in_threads, tmp_path):
    drive, out = tmp_path / "drive", tmp_path / "out"
    cli("convert", "synthetic", drive, "--sensor=imu,gnss,wheels", "--seconds=4").ok()
    faults = [
        {"type": "gnss_jump", "params": {"distance": 20, "heading": 90}},
        {"type": "delay", "topic": "/gnss/fix", "params": {"latency": 1}},
        {"type": "wheel_slip"},
    ]
    (tmp_path / "faults.yaml").write_text(json.dumps({"faults": faults}))
    measures = "--trajectory=/odometry/filtered", "--truth=/ground_truth"
    chosen = "--scenario", tmp_path / "faults.yaml", "--severity=5"
    cli("sweep", drive, "--out", out, program("pose_filter.py"), *measures, *chosen).ok()
    (found,) = result(out)["detectors"]
    jump, late, slip = (found["faults"][each["type"]]["points"][0]["metrics"] for each in faults)
    assert found["clean"]["metrics"]["ate_unaligned"] < 1  # as the fixes are
    assert (jump["ate_unaligned"], jump["ate"]) == (pytest.approx(20, abs=1), pytest.approx(0, abs=0.1))
    assert late["ate_unaligned"] == pytest.approx(8 * math.sqrt(3 / 4), abs=0.7)  # 8 m behind, once fixes come
    assert 0.3 < slip["rpe"] < 0.8  # the wheels claim 0.8 m too much a step, and the fixes pull it back

    cli("report", out).ok()
    cards = (out / "report.html").read_text().split('<figure class="card paths">')[1:]
    (card,) = (each for each in cards if "<b>gnss_jump</b>" in each)
    assert (len(cards), set(re.findall(r'<path class="line (\w+)"', card))) == (3, {"clean", "truth", "s5"})
    assert "Up to 20 m from the clean run" in card

    for cell in (out / "cells").glob("wheel_slip-*"):
        (cell / "paths.json").write_text("{")
    assert "paths cannot be read: 1" in cli("report", out).ok().err
    shutil.rmtree(out / "cells")
    cli("report", out).ok()
    assert 'id="paths"' not in (out / "report.html").read_text()
