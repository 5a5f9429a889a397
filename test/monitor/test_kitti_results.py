"""A batch program's KITTI result files, as messages for a bag's frames."""

import json

import numpy as np
import pytest
from monitoring import DETECTIONS
from samples import LIDAR, MS, SECOND, cloud_bytes, labelled_frames, recorded, shared, write_bag

from corruption_injector.bags.reader import open_bag
from corruption_injector.datasets.kitti.calibration import KittiCalibration, read_calibration
from corruption_injector.datasets.kitti.labels import FrameLabels, read_tracking_labels
from corruption_injector.datasets.kitti.recording import KittiFrame, KittiRecording
from corruption_injector.errors import InputError
from corruption_injector.geometry.pinhole import BODY_FROM_OPTICAL
from corruption_injector.geometry.tf_tree import TfTree
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.label_meta import CameraView
from corruption_injector.messages.objects import Objects
from robustness_monitor.monitor.kitti_camera import reference_camera
from robustness_monitor.monitor.kitti_results import is_kitti_results, results_as_messages

CAR = "Car -1 -1 0.1 100 100 200 180 1.5 1.6 4 2 1.75 10 0 0.9\n"
THREE = {"000000.txt": CAR, "000001.txt": "", "000002.txt": CAR * 2}


def calibration(focal=900.0, **offsets):
    lens = np.array([[focal, 0, 600], [0, focal, 180], [0, 0, 1]])
    projections = {side: lens @ np.column_stack([np.eye(3), (x, 0, 0)]) for side, x in offsets.items()}
    return KittiCalibration(BODY_FROM_OPTICAL.inverse(), None, projections)


ONE_CAMERA = calibration(left=0)


def bag_of(path, names="012", mounts=ONE_CAMERA, labels=None):
    frames = [
        KittiFrame(
            str(name), SECOND + n * 100 * MS, mounts, None, {}, labels[n] if labels else FrameLabels(), None
        )
        for n, name in enumerate(names)
    ]
    return write_bag(path / "bag", recorded(KittiRecording("KITTI tracking sequence 0014", frames, True, [])))


def folder_of(path, files):
    (folder := path / "out").mkdir()
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


def answers(folder, bag):
    with open_bag(bag) as opened:
        return results_as_messages(folder, opened, None, DETECTIONS[0])


@pytest.mark.parametrize(
    "files",
    [
        THREE,
        {f"data/{name}": text for name, text in THREE.items()},
        {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in THREE.items()},
        {"0014.txt": f"0 1 {CAR}2 1 {CAR}2 2 {CAR}", "0015.txt": f"1 1 {CAR}"},
    ],
    ids=["object", "in data", "windows", "tracking"],
)
def test_each_frame_is_answered_in_the_labels_frame(tmp_path, files):
    folder, bag = folder_of(tmp_path, files), bag_of(tmp_path)
    assert is_kitti_results(folder)
    found = [Objects.decode(each.data) for each in answers(folder, bag)]
    assert [each.header for each in found] == [labels.header for labels, _ in labelled_frames(bag)]
    assert [each.classes for each in found] == [("car",), (), ("car", "car")]
    assert found[0].scores.tolist() == [0.9]
    np.testing.assert_allclose(found[0].boxes.centers, [(10, -2, -1)], atol=1e-9)


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"metrics.json": "{}"},
        {"00.txt": "1 0 0 0 0 1 0 0 0 0 1 0\n"},
        {"log.txt": "done\n", "poses.txt": ""},
    ],
)
def test_other_outputs_are_not_kitti_results(tmp_path, files):
    assert not is_kitti_results(folder_of(tmp_path, files))
    assert not is_kitti_results(tmp_path / "missing")


@pytest.mark.parametrize(
    ("files", "bag", "cause"),
    [
        (THREE, {"names": "0123"}, "3 frames and the bag has 4: frame 3 has no file"),
        (THREE, {"names": "01"}, "3 frames and the bag has 2: frame 2 is not in the bag"),
        (THREE, {"names": "018"}, "frame 2 is not in the bag, and frame 8 has no file"),
        (THREE, {"names": "abc"}, "KITTI results go by number"),
        (THREE, {"names": "011"}, "two frames numbered 1"),
        (THREE | {"1.txt": CAR}, {}, "two files for one frame"),
        (THREE | {"000001.txt": "Car 1 2\n"}, {}, "000001.txt, line 1: expected 16"),
        (THREE | {"000001.txt": CAR.replace("1.5 1.6 4", "-1 -1 -1")}, {}, "without a 3D box"),
        ({"0014.txt": f"3 1 {CAR}"}, {}, "frame 3 is not in the bag"),
        ({"0015.txt": f"0 1 {CAR}"}, {}, "sequence 0014, but"),
        ({}, {}, "has no KITTI results"),
        (THREE, {"mounts": None}, "with its calibration"),
    ],
)
def test_a_mismatch_is_an_error(tmp_path, files, bag, cause):
    with pytest.raises(InputError, match=cause):
        answers(folder_of(tmp_path, files), bag_of(tmp_path, **bag))


@pytest.mark.parametrize(
    "mounts", [calibration(left=0.3), calibration(left=0.2, right=-0.2), calibration(721.5377, left=0.4)]
)
def test_results_are_in_camera_0s_axes_wherever_the_labelled_camera_is(tmp_path, mounts):
    first = answers(folder_of(tmp_path, THREE), bag_of(tmp_path, mounts=mounts))[0]
    np.testing.assert_allclose(Objects.decode(first.data).boxes.centers, [(10, -2, -1)], atol=1e-9)


def test_a_bag_that_does_not_store_camera_0_is_refused_unless_it_is_of_kittis_car():
    def camera_of(mounts):
        view = CameraView(projection=mounts.projection_from_lidar("left").tolist(), width=1200, height=360)
        return reference_camera(view, Header(SECOND, "lidar"), TfTree())

    with pytest.raises(InputError, match="Convert the data again"):
        camera_of(calibration(left=0.3))
    kitti = read_calibration(shared("data/detections/0014/calib.txt"))
    assert camera_of(kitti).matrix == pytest.approx(kitti.rectified_from_lidar.inverse().matrix, abs=1e-4)


@pytest.mark.parametrize("speed", [0, 3])
@pytest.mark.parametrize("is_renumbered", [True, False])
def test_a_tracking_file_that_counts_the_scans_it_got_is_refused(tmp_path, speed, is_renumbered):
    def rows(numbered):
        return "".join(f"{name} 1 {CAR.replace(' 10 ', f' {10 + speed * frame} ')}" for name, frame in numbered)

    (tmp_path / "labels.txt").write_text(rows((n, n) for n in range(8)).replace(" 0.9\n", "\n"))
    labels, got = read_tracking_labels(tmp_path / "labels.txt", ONE_CAMERA), (0, 1, 3, 4, 6, 7)
    with open_bag(bag_of(tmp_path, range(8), labels=labels)) as opened:
        scans = [(LIDAR, stamp, cloud_bytes(stamp=stamp)) for stamp in (SECOND + n * 100 * MS for n in got)]
        bag = write_bag(tmp_path / "lossy", sorted([*opened.messages(), *scans], key=lambda each: each[1]))
    # The second sees nothing in the last frames, so that its numbers could be a count too.
    numbered = enumerate(got) if is_renumbered else ((n, n) for n in got[:4])
    folder = folder_of(tmp_path, {"0014.txt": rows(numbered)})
    if is_renumbered:
        with pytest.raises(InputError, match="counts the messages on /lidar/points"):
            answers(folder, bag)
    else:
        assert [len(Objects.decode(each.data)) for each in answers(folder, bag)] == [1, 1, 0, 1, 1, 0, 0, 0]


def test_kittis_own_labels_land_on_the_bags(kitti_bag):
    """These frames are from three days, each with its own calibration."""
    bag = kitti_bag("object")
    found = answers(shared("data/kitti_object/training/label_2"), bag)
    assert len(found) == 6
    for message, (labels, _) in zip(found, labelled_frames(bag), strict=True):
        objects = Objects.decode(message.data)
        assert (objects.header, objects.classes) == (labels.header, labels.classes)
        np.testing.assert_allclose(objects.boxes.corners(), labels.boxes.corners(), atol=1e-4)


@pytest.mark.slow
def test_a_real_detector_gets_the_devkits_figures(cli, tmp_path):
    folder = shared("data/detections/0014")
    mounts = read_calibration(folder / "calib.txt")
    bag = bag_of(tmp_path, range(106), mounts, read_tracking_labels(folder / "label.txt", mounts))
    found = write_bag(tmp_path / "found", answers(folder / "lidar", bag))
    figures = cli("score", "--protocol=kitti", "--labels", bag, "--detections", found, "--json").json()
    golden = json.loads(shared("data/detections/expected.json").read_text())["kitti"]["0014"]["lidar"]
    for name in golden:
        for metric in ("bev", "3d"):
            assert figures[name][metric]["R40"] == pytest.approx(golden[name][metric]["R40"], abs=1e-3)


@pytest.mark.slow
def test_the_monitor_scores_a_real_drives_labels_as_perfect(cli, kitti_bag, tmp_path):
    bag, rows = kitti_bag("long"), shared("data/kitti_long/training/label_02/0003.txt").read_text()
    found = [
        (each.stream, each.time, each.data) for each in answers(folder_of(tmp_path, {"0003.txt": rows}), bag)
    ]
    with open_bag(bag) as opened:
        rest = [(each.stream, each.time, each.data) for each in opened.messages()]
    both = write_bag(tmp_path / "both", sorted([*rest, *found], key=lambda each: each[1]))
    assert len(found) == 144
    run = cli("monitor", both, "--json").json()["detectors"][0]["run"]
    assert (run["frames"], run["ap"], run["phantoms"]) == (144, 1, 0)
    assert run["displacement"] < 1e-6
