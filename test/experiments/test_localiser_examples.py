import json
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest
from samples import ROOT
from sweeping import result

pytestmark = pytest.mark.slow


def test_kiss_icp_has_its_known_errors_on_the_clean_drive(cli, kitti_bag, tmp_path):
    """benchmarks/odometry.py sweeps it under faults."""
    if not (find_spec("kiss_icp") or os.environ.get("CI")):
        pytest.skip("needs the odometry extra")
    bag = kitti_bag("long")
    subprocess.run([sys.executable, ROOT / "example/kiss_icp_odometry.py", bag, tmp_path], check=True)
    sides = "--labels", bag, "--labels-topic=/tf@map:base_link", "--detections", tmp_path / "poses.tum"
    found = cli("score", "--protocol=trajectory", *sides, "--frame=lidar", "--json").json()
    assert (found["ate"], found["rpe"], found["pairs"]) == (
        pytest.approx(0.26, rel=0.1),
        pytest.approx(0.066, rel=0.1),
        144,
    )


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
    program = shlex.join([sys.executable, str(ROOT / "example/pose_filter.py")])
    chosen = "--scenario", tmp_path / "faults.yaml", "--severity=5"
    cli("sweep", drive, "--out", out, f"--batch={program} {{bag}} {{out}}", *measures, *chosen).ok()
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
    assert "Strays 20 m from clean" in card

    for cell in (out / "cells").glob("wheel_slip-*"):
        (cell / "paths.json").write_text("{")
    assert "paths cannot be read: 1" in cli("report", out).ok().err
    shutil.rmtree(out / "cells")
    cli("report", out).ok()
    assert 'id="paths"' not in (out / "report.html").read_text()
