"""Fusion of KITTI result folders."""

import json

import numpy as np
import pytest
from samples import ROOT, shared

from robustness_monitor.fusion.names import OUR_RULE

CALIBRATION = """\
P2: 700 0 600 0 0 700 180 0 0 0 1 0
P3: 700 0 600 -380 0 700 180 0 0 0 1 0
R0_rect: 1 0 0 0 1 0 0 0 1
Tr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 0
"""
SOLID = "Car -1 -1 -10 0 0 1 1 1.5 2 4 5 1.5 21 -6.2832 2.1972\n"
FLAT = "Car -1 -1 -10 695.45 180 845 232.5 -1 -1 -1 -1000 -1000 -1000 -10 0.9\n"
COMMAND = "fuse --source lidar=lidar --source camera=camera --calib calib --out out"


@pytest.fixture
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "lidar/000003.txt": SOLID,
        "lidar/000007.txt": SOLID.replace("Car", "Cyclist"),
        "camera/000003.txt": FLAT,
    }
    for name, text in {**files, "calib/000003.txt": CALIBRATION, "calib/000007.txt": CALIBRATION}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


def test_rows_have_image_boxes_alpha_and_probabilities(cli, folders):
    assert "'camera' has no file for 1 of 2 frames" in cli(*COMMAND.split()).ok().err
    name, *numbers = (folders / "out/000003.txt").read_text().split()
    alpha, score = -np.arctan2(5, 21), 1 / (1 + 9 / 81 ** np.sqrt(2))
    expected = [-1, -1, alpha, 695.45, 180, 845, 232.5, 1.5, 2, 4, 5, 1.5, 21, 0, score]
    assert (name, list(map(float, numbers))) == ("Car", pytest.approx(expected, abs=0.005))
    name, *_, score = (folders / "out/000007.txt").read_text().split()
    assert (name, float(score)) == ("Cyclist", pytest.approx(0.9, abs=1e-4))  # no class of the camera's
    lines = (folders / "out/weights.jsonl").read_text().splitlines()
    assert [json.loads(line)["objects"] for line in lines] == [[[0.5, 0.5]], [[1, 0]]]


def test_only_force_replaces_an_output(cli, folders):
    cli(*COMMAND.split()).ok()
    assert "--force" in cli(*COMMAND.split()).err
    cli(*COMMAND.replace("--calib calib", "--calib calib/000003.txt --force").split()).ok()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("--out out", "--out lidar --force", "overlaps the input"),
        ("--out out", "", "need both"),
        ("--calib calib --out out", "", "'lidar' is a folder of results"),
        ("--calib calib", "--calib camera", "'R0_rect' is missing"),
        ("--calib calib", "--calib .", "overlaps the input"),
        ("=camera", "=camra", "Did you mean 'camera'"),
        ("--out out", "--out out --deadline 1s", "--deadline is for topics"),
    ],
)
def test_a_mistake_gets_one_line_and_no_output(cli, folders, old, new, cause):
    before = sorted(folders.rglob("*"))
    result = cli(*COMMAND.replace(old, new).split())
    assert (result.status, result.err.count("\n"), sorted(folders.rglob("*"))) == (2, 1, before)
    assert cause in result.err


def test_a_frame_without_calibration_is_named(cli, folders):
    (folders / "calib/000007.txt").unlink()
    assert "has no 000007.txt" in cli(*COMMAND.split()).err
    assert not (folders / "out").exists()


@pytest.mark.slow
def test_real_detections_give_the_baselines_figures_and_fusion_beats_them(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from fusion import Drive, average_precisions

    folder = shared("data/detections")
    drives = [Drive.read(folder / name) for name in ("0001", "0013", "0014", "0015")]
    golden = json.loads((folder / "expected.json").read_text())["kitti"]["all"]["lidar_rescored"]
    rescored = [(each, each.rescored()) for each in drives]
    expected = [golden[name]["3d"]["R40"][1] for name in ("Car", "Pedestrian")]
    assert average_precisions(rescored) == pytest.approx(expected, abs=0.001)
    fused = average_precisions((each, each.fused(OUR_RULE)) for each in drives[2:])
    assert (fused > average_precisions(rescored[2:]) + 1).all()
