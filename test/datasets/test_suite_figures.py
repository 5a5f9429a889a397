"""The way from a data set to RCE gives the right figure, or none and the cause."""

import json
import os
import shutil

import numpy as np
import pytest
from nuscenes_fixture import write_nuscenes
from scipy.spatial.transform import Rotation
from waymo_fixture import write_segment

from corruption_injector.datasets.copies import faulting
from corruption_injector.datasets.copies.tree import CopyTree
from corruption_injector.datasets.kitti.layouts import open_kitti
from corruption_injector.engine.ledger import read_ledger
from corruption_injector.errors import InputError
from corruption_injector.rig.rig import Rig
from robustness_monitor.detectors.lidar import LidarDetector
from robustness_monitor.monitor import result_coverage
from robustness_monitor.stack import copy_results

CAR = "Car 0 0 0 5 5 30 60 1.5 1.6 4 2 1.7 10 0"
CAMERA_FROM_BODY = np.array([[0.0, -1, 0], [0, 0, -1], [1, 0, 0]])
KITTI_C = "--suite=kitti-c", "--jobs=1"


def turn(*degrees):
    return Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()


def write_kitti(root, lidar=(0, 0, 0), camera=(0, 0, 0), brightest=(1, 1)):
    """Frames of flat ground, without an IMU's line. The angles are each sensor's on the vehicle."""
    mount = np.column_stack([CAMERA_FROM_BODY @ turn(*camera).T @ turn(*lidar), np.zeros(3)])
    calibration = "P2: 60 0 32 0 0 60 24 0 0 0 1 0\nR0_rect: 1 0 0 0 1 0 0 0 1\n"
    calibration += f"Tr_velo_to_cam: {' '.join(map(str, mount.ravel()))}\n"
    for number, top in enumerate(brightest):
        scan = np.random.default_rng(number).uniform((-20, -20, -1.71, 0), (20, 20, -1.69, top), (600, 4))
        scan = np.column_stack([scan[:, :3] @ turn(*lidar), scan[:, 3].round()]).astype("<f4")
        files = {"velodyne/{}.bin": scan.tobytes(), "calib/{}.txt": calibration.encode()}
        for name, data in (files | {"label_2/{}.txt": CAR.encode()}).items():
            (path := root / name.format(f"{number:06}")).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
    return root


def change_in_place(path):
    """Keeps the size and the time, as an archive's tool may."""
    status, data = path.stat(), path.read_bytes()
    path.write_bytes(data.replace(b"1", b"2", 1))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("name", ["velodyne/000001.bin", "label_2/000001.txt", "calib/000001.txt"])
def test_no_copy_is_added_from_a_changed_kitti_file(cli, tmp_path, name):
    kitti = write_kitti(tmp_path / "kitti")
    command = "corrupt", kitti, tmp_path / "out", *KITTI_C, "--fault=cutout"
    cli(*command, "--severity=1").ok()
    (kitti / name).write_bytes((kitti / name).read_bytes())  # the same data, downloaded again
    (kitti / "notes.txt").write_text("Begun on Monday.")
    cli(*command, "--severity=2").ok()
    if "calib" in name:
        (kitti / name).write_text((kitti / name).read_text().replace("60", "61"))
    else:
        change_in_place(kitti / name)
    assert f"{name} differs" in cli(*command, "--severity=3").err
    assert not (tmp_path / "out/cutout/3").exists()


def test_a_run_goes_on_once_the_damaged_scan_that_stopped_it_is_replaced(cli, tmp_path):
    scan = write_kitti(tmp_path / "kitti") / "velodyne/000001.bin"
    command = "corrupt", tmp_path / "kitti", tmp_path / "out", *KITTI_C, "--fault=cutout", "--severity=1"
    whole = scan.read_bytes()
    scan.write_bytes(whole[:-3])
    assert "Download it again" in cli(*command).err
    scan.write_bytes(whole)
    cli(*command).ok()


@pytest.mark.parametrize("pattern", ["sweeps/LIDAR_TOP/*", "v1.0-mini/sample_annotation.json"])
def test_no_copy_is_added_from_a_changed_nuscenes_file(cli, tmp_path, pattern):
    source = write_nuscenes(tmp_path / "set", ["scene-0001"])
    command = "corrupt", source, tmp_path / "out", "--suite=nuscenes-c", "--jobs=1", "--fault=cutout"
    cli(*command, "--severity=1").ok()
    path = max(source.glob(pattern))
    path.write_bytes(path.read_bytes() + b" " * 20)
    assert f"{path.name} differs" in cli(*command, "--severity=2").err


def test_no_copy_is_added_from_a_changed_waymo_segment(cli, tmp_path):
    for name in "ab":
        write_segment(tmp_path / f"set/{name}.tfrecord", 1)
    command = "corrupt", tmp_path / "set", tmp_path / "out", "--suite=waymo-c", "--jobs=1", "--fault=cutout"
    cli(*command, "--severity=1").ok()
    write_segment(tmp_path / "two.tfrecord", 2)
    second = (tmp_path / "two.tfrecord").read_bytes()
    (tmp_path / "set/b.tfrecord").write_bytes(second[16 + int.from_bytes(second[:8], "little") :])
    assert "b.tfrecord differs" in cli(*command, "--severity=2").err


def write_results(root, *names, row=f"{CAR} 0.9"):
    for name in ("clean", *names):
        (root / name).mkdir(parents=True, exist_ok=True)
        for frame in ("000000", "000001"):
            (root / name / f"{frame}.txt").write_text(row)
    return root


def score(cli, labels, results, *more):
    return cli("score", "--protocol=kitti", "--robustness", "--labels", labels, "--detections", results, *more)


def test_a_stopped_suite_is_neither_detected_on_nor_scored(cli, tmp_path, monkeypatch):
    command = "corrupt", write_kitti(tmp_path / "kitti"), (out := tmp_path / "out"), *KITTI_C, "--fault=cutout"
    cli(*command, "--severity=1").ok()

    def stop(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(faulting, "_write", stop)
        assert cli(*command, "--severity=1,5").status == 130
    results, labels = write_results(tmp_path / "results", "cutout/1"), out / "clean/label_2"
    for refusal in (cli("detect", out, tmp_path / "found"), score(cli, labels, results)):
        assert "1 unfinished copy, such as cutout/5" in refusal.err
    cli(*command, "--severity=1,5").ok()
    assert "no results for cutout/5" in score(cli, labels, results).err
    score(cli, labels, write_results(results, "cutout/5.0")).ok()
    cli(*command[:-1], "--fault=gaussian_noise_lidar", "--severity=1").ok()
    assert "no results for gaussian_noise_lidar" in score(cli, labels, results).err
    score(cli, labels, write_results(results, "gaussian_noise_lidar/1")).ok()  # uneven, as the copies are


@pytest.mark.parametrize(
    ("names", "link", "cause"),
    [
        ("fog/1 fog/5 snow/1", None, "has fog/5 but no snow/5"),
        ("fog/1 snow/1", "snow/5", "snow/5' is a broken link"),
        ("fog/1", "snow", "snow' is a broken link"),
        ("fog/0 fog/1", None, "fog/0' stands for no fault"),
        ("fog/1 fog/5 snow/heavy", None, ""),
    ],
)
def test_results_with_a_hole_give_no_means(cli, tmp_path, names, link, cause):
    results = write_results(tmp_path / "results", *names.split())
    if link:
        (results / link).symlink_to(tmp_path / "nothing")
    outcome = score(cli, write_kitti(tmp_path / "kitti") / "label_2", results)
    assert (outcome.status, cause in outcome.err) == (2 if cause else 0, True)


def test_no_results_or_2d_ones_do_not_count_as_0_in_3d(cli, tmp_path):
    labels, ours = write_kitti(tmp_path / "kitti") / "label_2", write_results(tmp_path / "ours", "fog/1")
    flat = write_results(
        tmp_path / "flat", "fog/1", row="Car 0 0 0 5 5 30 60 -1 -1 -1 -1000 -1000 -1000 -10 0.9"
    )
    assert "only 2D boxes" in score(cli, labels, ours, "--baseline", flat).err
    shutil.copytree(flat / "fog", ours / "fog", dirs_exist_ok=True)
    assert "only 2D boxes" in score(cli, labels, ours).err
    shutil.rmtree(ours / "fog/1")
    (ours / "fog/1").mkdir()
    assert "fog/1' is empty" in score(cli, labels, ours).err


def test_the_intensity_scale_is_the_whole_sets_for_faults_and_detectors(cli, tmp_path, monkeypatch):
    kitti, out = write_kitti(tmp_path / "kitti", brightest=(100, 250)), tmp_path / "out"
    (tmp_path / "split.txt").write_text("0")
    cli("corrupt", kitti, out, *KITTI_C, "--fault=fog", "--severity=1", "--split", tmp_path / "split.txt").ok()
    assert [record.intensity_max for record in read_ledger(out / "fog/1/ledger.jsonl")] == [255]
    assert json.loads((out / "suite.json").read_text())["intensity_max"] == 255

    class Failing(LidarDetector):
        def detect(self, frame, slack):
            raise InputError(f"scale {self.true_scales.intensity_max:g}, height {self.true_scales.height:g}")

    monkeypatch.setattr(copy_results, "make_detector", lambda name, rig: Failing(rig=rig))
    said = cli("detect", out, tmp_path / "results").err
    assert "out/clean', frame 000000: " in said
    assert "scale 255, height 1.7" in said


@pytest.mark.parametrize(
    ("lidar", "camera", "is_mounted"),
    [
        ((180, 0, 0), (0, 0, 0), True),
        ((0, 15, 0), (0, 0, 0), True),
        ((0, 0, 90), (0, 0, 0), True),
        ((0, 0, 0), (0, 12, 0), False),
        ((0, 0, 0), (0.7, 0.9, 0.5), False),
    ],
)
@pytest.mark.parametrize("layout", ["object", "odometry"])
def test_without_an_imu_the_camera_and_the_ground_show_the_lidars_mount(
    tmp_path, lidar, camera, is_mounted, layout
):
    root, rig = write_kitti(tmp_path / "kitti", lidar, camera), Rig()
    if layout == "odometry":
        (root / "calib/000000.txt").rename(root / "calib.txt")
        shutil.rmtree(root / "calib")
    for message in open_kitti(root).frame(0):
        rig.feed(message)
    sensor = rig.sensor("/lidar/points")
    np.testing.assert_allclose(sensor.level.rotation, turn(*lidar).T, atol=1e-6)
    assert sensor.height == pytest.approx(1.7)
    assert ("base_link" in rig.tf().frames) == (is_mounted or layout == "odometry")


def test_cut_scans_alone_and_a_split_without_its_list_are_refused(cli, tmp_path):
    kitti = write_kitti(tmp_path / "kitti")
    command = "corrupt", kitti, tmp_path / "out", *KITTI_C
    assert "ImageSets/val.txt', which does not exist" in cli(*command, "--split=val").err
    (kitti / "velodyne").rename(kitti / "velodyne_reduced")
    (kitti / "image_2").mkdir()
    (kitti / "image_2/000000.png").touch()
    assert "a scan only in velodyne_reduced" in cli(*command).err


@pytest.mark.parametrize(
    ("scored", "missing"),
    [("fog cutout", ""), ("fog blur", ""), ("fog", "blur, cutout, mount"), ("fog cutout blur", "mount")],
)
def test_only_faults_on_a_sensor_that_is_not_read_may_lack_results(tmp_path, monkeypatch, scored, missing):
    changed = {"fog": {"lidar", "camera"}, "cutout": {"lidar"}, "blur": {"camera"}, "mount": {"tf"}}
    monkeypatch.setattr(result_coverage, "_sensors_changed", lambda copy: changed[copy.parent.name])
    made, results = ({name: {"1"} for name in names} for names in (changed, scored.split()))
    assert ", ".join(result_coverage._without_results(CopyTree(tmp_path), made, results)) == missing


@pytest.mark.parametrize("cut", ["ours/clean", "ours/fog/1", "theirs/fog/1"])
def test_a_run_that_stopped_early_is_not_taken_for_a_faults_cost(cli, tmp_path, cut):
    labels = write_kitti(tmp_path / "kitti") / "label_2"
    ours, theirs = (write_results(tmp_path / name, "fog/1") for name in ("ours", "theirs"))
    (tmp_path / cut / "000001.txt").unlink()
    said = score(cli, labels, ours, "--baseline", theirs)
    assert (said.status, f"no file in '{tmp_path / cut}', such as 000001.txt" in said.err) == (2, True)
    (tmp_path / "split.txt").write_text("0")
    score(cli, labels, ours, "--baseline", theirs, "--split", tmp_path / "split.txt").ok()
    (tmp_path / cut / "000001.txt").touch()
    score(cli, labels, ours, "--baseline", theirs).ok()


@pytest.mark.parametrize(("protocol", "cause"), [("kitti", "never detects Car"), ("nuscenes", "scores 0")])
def test_a_baseline_that_never_detects_the_class_gives_no_mce(cli, tmp_path, protocol, cause):
    labels, ours = write_kitti(tmp_path / "kitti") / "label_2", write_results(tmp_path / "ours", "fog/1")
    theirs = write_results(tmp_path / "theirs", "fog/1", row=f"{CAR} 0.9".replace("Car", "Cyclist"))
    options = "--baseline", theirs, f"--protocol={protocol}", "--json"
    said = score(cli, labels, ours, *options)
    assert (said.json()["mce"], said.json()["rce"], cause in said.err) == (None, 0, True)
    write_results(theirs)  # it does when clean, so the fog has blinded it
    result = score(cli, labels, ours, *options).json()
    assert result["mce"] == pytest.approx(1 - result["ap_cor"])
