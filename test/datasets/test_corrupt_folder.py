import shutil

import cv2
import numpy as np
import pytest
from nuscenes_fixture import POINTS_ON_A_BOX, write_nuscenes
from samples import contents, payloads, shared

from corruption_injector.datasets.nuscenes.sensor_files import read_radar
from corruption_injector.engine.ledger import read_ledger
from corruption_injector.messages.cloud import Cloud
from corruption_injector.messages.image import Image

OURS = {".sensor_faults.json", "ledger.jsonl", "scenario.yaml"}


@pytest.fixture
def kitti(tmp_path):
    """Two real frames, with the files that MMDetection3D and OpenPCDet add."""
    root = tmp_path / "kitti"
    for path in shared("data/kitti_object/training").glob("*/00000[18].*"):
        (root / "training" / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, root / "training" / path.parent.name / path.name)
    shutil.copytree(root / "training/velodyne", root / "training/velodyne_reduced")
    (tmp_path / "ImageSets").mkdir()
    (tmp_path / "ImageSets/val.txt").write_text("000001\n000008\n")
    (root / "ImageSets").symlink_to(tmp_path / "ImageSets")
    (root / "kitti_infos_val.pkl").write_bytes(b"theirs")
    return root


def changed(before, after):
    return {name for name in before if name in after and before[name] != after[name]}


def test_a_kitti_folder_keeps_its_layout_and_holds_what_the_bag_would(cli, kitti, tmp_path):
    before, out, faults = contents(kitti), tmp_path / "out", ("--fault=fog:5", "--fault=shear", "--seed=3")
    assert "fog: 4 applied" in cli("corrupt", kitti, out, *faults).ok().out
    after = contents(out)
    assert (contents(kitti), after.keys() - OURS) == (
        before,
        {*before, "ImageSets/val.txt"} - {"kitti_infos_val.pkl"},
    )
    assert {name.split("/")[1] for name in changed(before, after)} == {
        "velodyne",
        "velodyne_reduced",
        "image_2",
    }

    cli("convert", kitti, tmp_path / "clean").ok()
    cli("corrupt", tmp_path / "clean", tmp_path / "bag", *faults).ok()
    scan = Cloud.decode(payloads(tmp_path / "bag", "/lidar/points")[1]).data.tobytes()
    assert (out / "training/velodyne/000008.bin").read_bytes() == scan
    image = Image.decode(payloads(tmp_path / "bag", "/camera/left/image_raw")[1]).channels()
    np.testing.assert_array_equal(cv2.imread(str(out / "training/image_2/000008.png"))[..., ::-1], image)

    whole, reduced = (
        np.fromfile(out / f"training/{name}/000008.bin", "<f4").reshape(-1, 4)
        for name in ("velodyne", "velodyne_reduced")
    )
    assert {row.tobytes() for row in reduced} < {row.tobytes() for row in whole}
    assert 0.1 < len(reduced) / len(whole) < 0.25
    assert np.degrees(np.abs(np.arctan2(reduced[:, 1], reduced[:, 0]))).max() < 45


def test_the_testing_split_is_corrupted_or_left_out_but_never_clean(cli, kitti, tmp_path):
    shutil.copytree(kitti / "training", kitti / "testing", ignore=shutil.ignore_patterns("label_2", "image_2"))
    (kitti / "left_by_another_converter.bag").touch()
    cli("corrupt", kitti, tmp_path / "thin", "--fault=density_decrease").ok()
    assert "testing/velodyne/000001.bin" in changed(contents(kitti), contents(tmp_path / "thin"))
    assert (
        "testing split is left out" in cli("corrupt", kitti, tmp_path / "cut", "--fault=local_cutout").ok().err
    )
    assert not (tmp_path / "cut/testing").exists()


def test_with_no_fault_every_file_is_the_same(cli, kitti, tmp_path):
    cli("corrupt", kitti, tmp_path / "out", "--fault=fog:0").ok()
    assert contents(kitti).items() <= contents(tmp_path / "out").items()
    assert (
        "already holds injected faults"
        in cli("corrupt", tmp_path / "out", tmp_path / "again", "--fault=fog").err
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--fault=drop", "no way to hold"),
        ("--fault=stuck_frame", "no way to hold"),
        ("--fault=spatial_misalignment", "apply_to: data"),
        ("--fault=fog@/lidar/pionts", "Did you mean '/lidar/points'?"),
        ("--fault=insert_obstacle", "use ghost_obstacle"),
        ("--fault=fog --keep-clean", "convert it to a bag first"),
        ("--fault=fog --scene=1", "is for nuScenes"),
    ],
)
def test_what_a_folder_cannot_hold_is_refused(cli, kitti, tmp_path, arguments, cause):
    refusal = cli("corrupt", kitti, tmp_path / "out", *arguments.split())
    assert (refusal.status, sorted(path.name for path in tmp_path.iterdir())) == (2, ["ImageSets", "kitti"])
    assert cause in refusal.err


def test_other_kitti_layouts_are_sent_to_convert(cli, tmp_path):
    assert (
        "only the object set" in cli("corrupt", shared("data/kitti_raw"), tmp_path / "out", "--fault=fog").err
    )


def test_nuscenes_sweeps_are_corrupted_too_with_boxes_of_their_own_time(cli, tmp_path):
    source, out = write_nuscenes(tmp_path / "nuscenes"), tmp_path / "out"
    cli("corrupt", source, out, "--fault=hide_object:5@/lidar/points", "--fault=defocus").ok()
    before, after = contents(source), contents(out)
    assert after.keys() - OURS == before.keys()
    assert changed(before, after) == {name for name in before if "LIDAR" in name or "CAM" in name}
    for path in out.glob("*/LIDAR_TOP/*"):
        clean, kept = (
            np.fromfile(each, "<f4").reshape(-1, 5) for each in (source / path.relative_to(out), path)
        )
        is_kept = [(kept == point).all(axis=1).any() for point in clean]
        assert is_kept == [False] * 2 * POINTS_ON_A_BOX + [True] * 400
    assert cv2.imread(str(next(out.glob("sweeps/CAM_FRONT/*")))).shape == (180, 320, 3)
    assert [record.sequence for record in read_ledger(out / "ledger.jsonl")] == list(range(44))


def test_scenes_that_were_not_chosen_are_left_out_rather_than_left_clean(cli, tmp_path):
    source, out = write_nuscenes(tmp_path / "nuscenes"), tmp_path / "out"
    cli(
        "corrupt", source, out, "--scene=2", "--fault=temporal_misalignment:1", "--fault=fov_lost@/radar/*"
    ).ok()
    scans = sorted(out.glob("*/LIDAR_TOP/*"), key=lambda path: path.name)
    assert len(scans) == 11
    assert scans[5].read_bytes() == (source / scans[3].relative_to(out)).read_bytes()


def test_radar_is_written_back_when_a_fault_names_it(cli, tmp_path):
    source, out = write_nuscenes(tmp_path / "nuscenes", ["scene-0001"]), tmp_path / "out"
    (tmp_path / "s.yaml").write_text(
        "faults: [{type: fov_lost, topic: /radar/*, params: {forward: 12, half_angle: 5}}]"
    )
    cli("corrupt", source, out, "--scenario", tmp_path / "s.yaml").ok()
    first, *_, last = (read_radar(path) for path in sorted(out.glob("samples/RADAR_FRONT/*")))
    assert (first["y"].tolist(), first["rcs"].tolist(), len(last)) == ([4], [7.5], 0)
