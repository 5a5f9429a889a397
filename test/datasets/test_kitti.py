import shutil

import cv2
import numpy as np
import pytest
from samples import SECOND, STORE, kitti_scan, labelled_frames, payloads, read_bag, read_cloud, shared, tf_tree
from scipy.spatial.transform import Rotation

from corruption_injector.datasets.kitti.difficulty import as_seen
from corruption_injector.geometry.pinhole import project
from corruption_injector.geometry.transform import Transform
from corruption_injector.messages.camera_info import CameraInfo
from corruption_injector.messages.image import Image
from corruption_injector.messages.label_meta import ObjectMeta

# A made-up rig with round numbers: the camera is 0.3 m ahead of the LiDAR, and both look along x.
CALIBRATION = """\
P2: 700 0 600 0 0 700 180 0 0 0 1 0
P3: 700 0 600 -350 0 700 180 0 0 0 1 0
R0_rect: 1 0 0 0 1 0 0 0 1
Tr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 -0.3
"""
LABELS = """\
Car 0.00 1 0.1 500 150 700 250 1.5 1.6 4.0 2.0 1.7 10.0 0.0
DontCare -1 -1 -10 10 20 30 40 -1 -1 -1 -1000 -1000 -1000 -10
"""


@pytest.fixture
def made_up_set(tmp_path):
    for folder, text in (("calib", CALIBRATION), ("label_2", LABELS), ("velodyne", None)):
        (tmp_path / "set" / folder).mkdir(parents=True)
        if text:
            (tmp_path / "set" / folder / "000004.txt").write_text(text)
    np.float32([[10.3, -3.5, -1, 0.5], [12, -2, -1, 0.5]]).tofile(tmp_path / "set/velodyne/000004.bin")
    return tmp_path / "set"


def test_a_label_becomes_a_centred_box_in_the_lidar_frame(cli, made_up_set, tmp_path):
    assert "no left images" in cli("convert", made_up_set, tmp_path / "bag").ok().out
    ((labels, meta),) = labelled_frames(tmp_path / "bag")
    assert (labels.classes, labels.header.frame_id) == (("car",), "lidar")
    assert labels.boxes.centers[0] == pytest.approx([10.3, -2, -0.95])
    assert labels.boxes.sizes[0] == pytest.approx([4, 1.6, 1.5])
    assert labels.boxes.yaws[0] == pytest.approx(-np.pi / 2)
    assert (meta.source_frame, meta.dont_care) == ("000004", ((10, 20, 30, 40),))
    assert (meta.objects[0].points, meta.objects[0].occlusion) == (1, 1)
    right = tf_tree(tmp_path / "bag").lookup("lidar", "camera_right", labels.header.stamp)
    assert right.translation == pytest.approx([0.3, -0.5, 0])


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "  \r\n\r\n").encode(),
        lambda text: text.replace(" ", "\t").upper().encode(),
    ],
    ids=["bom", "utf16", "crlf", "tabs-and-capitals"],
)
def test_files_as_people_save_them_give_the_same_bag(cli, made_up_set, tmp_path, save):
    cli("convert", made_up_set, tmp_path / "clean").ok()
    for path in made_up_set.glob("*/*.txt"):
        path.write_bytes(save(path.read_text()))
    cli("convert", made_up_set, tmp_path / "saved").ok()
    assert read_bag(tmp_path / "saved") == read_bag(tmp_path / "clean")


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("label_2/000004.txt", LABELS.replace("1.5", "1,5"), "line 1: '1,5' is not a number. Use a point"),
        ("label_2/000004.txt", LABELS + "Car 1 2\n", "line 3: expected 15 values"),
        ("calib/000004.txt", CALIBRATION.replace("R0_rect", "R1"), "'R0_rect' is missing"),
        ("calib/000004.txt", CALIBRATION.replace("0 -1 0 0 0", "0 1 0 0 0"), "not a rotation"),
        ("velodyne/000004.bin", "cut", "not a whole scan"),
        ("image_2/000004.png", "junk", "not a readable image"),
    ],
    ids=range(6),
)
def test_a_damaged_file_is_named_and_nothing_is_written(cli, made_up_set, tmp_path, file, content, cause):
    (made_up_set / file).parent.mkdir(exist_ok=True)
    (made_up_set / file).write_text(content)
    result = cli("convert", made_up_set, tmp_path / "bag")
    assert result.status == 2
    assert file in result.err
    assert cause in result.err
    assert list(tmp_path.iterdir()) == [made_up_set]


def test_scans_and_images_are_the_files_own(kitti_bag):
    bag = kitti_bag("object")
    assert read_cloud(payloads(bag, "/lidar/points")[1])[1].tobytes() == kitti_scan("000001").tobytes()
    png = cv2.imread(str(shared("data/kitti_object/training/image_2/000000.png")))
    np.testing.assert_array_equal(
        Image.decode(payloads(bag, "/camera/left/image_raw")[0]).channels(), png[..., ::-1]
    )
    info = CameraInfo.decode(payloads(bag, "/camera/left/camera_info")[0])
    assert (info.height, info.width, info.distortion.any()) == (*png.shape[:2], False)


@pytest.mark.parametrize("layout", ["object", "tracking"])
def test_cars_project_onto_their_image_boxes_through_the_bags_own_tf(kitti_bag, layout):
    bag = kitti_bag(layout)
    tree, errors = tf_tree(bag), []
    infos = map(CameraInfo.decode, payloads(bag, "/camera/left/camera_info"))
    for (labels, meta), info in zip(labelled_frames(bag), infos, strict=True):
        to_camera = tree.lookup(info.header.frame_id, labels.header.frame_id, labels.header.stamp)
        pixels = project(info.projection, labels.boxes.transformed(to_camera).corners())
        np.testing.assert_allclose(
            pixels, project(np.array(meta.view.projection), labels.boxes.corners()), atol=1e-3
        )
        for corners, name, entry in zip(pixels, labels.classes, meta.objects, strict=True):
            if name == "car" and entry.truncation == 0:
                inside = corners.clip(0, (info.width - 1, info.height - 1))
                errors.append(np.abs(np.r_[inside.min(axis=0), inside.max(axis=0)] - entry.image_box).max())
    assert len(errors) > 15
    assert max(errors) < 3


def test_a_raw_drive_has_utc_stamps_stereo_and_tracklets_on_their_points(kitti_bag):
    bag = kitti_bag("raw")
    frames = labelled_frames(bag)
    first, meta = frames[0]
    assert (len(frames), first.header.stamp) == (5, 1317042145 * SECOND + 951199337)
    assert sorted(first.classes) == ["car"] * 4 + ["tram"]
    assert meta.objects[0].points > 300
    assert len(payloads(bag, "/camera/right/image_raw")) == 5
    baseline = tf_tree(bag).lookup("camera_left", "camera_right", 0).translation
    assert baseline == pytest.approx([0.533, 0, 0], abs=0.005)


def test_the_pose_keeps_a_parked_car_still(kitti_bag):
    bag = kitti_bag("raw")
    tree, frames = tf_tree(bag), [labels for labels, _ in labelled_frames(bag)][1:]
    in_map = [
        tree.lookup("map", "lidar", labels.header.stamp).apply(labels.boxes.centers[0]) for labels in frames
    ]
    assert np.linalg.norm(frames[-1].boxes.centers[0] - frames[0].boxes.centers[0]) > 4
    assert np.linalg.norm(in_map[-1] - in_map[0]) < 0.3


def test_a_blank_timestamp_line_is_a_lost_frame_only_where_the_file_is_missing(cli, kitti_bag, tmp_path):
    copy = shutil.copytree(shared("data/kitti_raw"), tmp_path / "raw", copy_function=shutil.copyfile)
    (scans,) = copy.glob("*/*/velodyne_points")
    (scans / "data").chmod(0o755)
    (scans / "data/0000000002.bin").unlink()
    lines = (scans / "timestamps.txt").read_text().splitlines()
    (scans / "timestamps.txt").write_text("\n".join(["", *lines[:2], "", *lines[3:]]))
    cli("convert", copy, tmp_path / "bag").ok()
    whole = read_bag(kitti_bag("raw"), "/lidar/points")
    assert read_bag(tmp_path / "bag", "/lidar/points") == whole[:2] + whole[3:]


def test_several_sequences_need_a_choice(cli, made_up_set, tmp_path):
    for name in ("0001", "0002"):
        (tmp_path / "tracking/velodyne" / name).mkdir(parents=True)
    shutil.copy(made_up_set / "velodyne/000004.bin", tmp_path / "tracking/velodyne/0002")
    shutil.copytree(made_up_set / "calib", tmp_path / "tracking/calib")
    (tmp_path / "tracking/calib/000004.txt").rename(tmp_path / "tracking/calib/0002.txt")
    assert (
        "--sequence NAME. Choose from: 0001, 0002"
        in cli("convert", tmp_path / "tracking", tmp_path / "bag").err
    )
    assert (
        "no labelled frames"
        in cli("convert", tmp_path / "tracking", tmp_path / "bag", "--sequence", 2).ok().out
    )


def test_oxts_becomes_imu_fix_and_pose(kitti_bag):
    bag = kitti_bag("raw")
    row = np.loadtxt(next(shared("data/kitti_raw").glob("*/*/oxts/data/0000000004.txt")))
    imu, fix, pose = (
        STORE.deserialize_cdr(payloads(bag, topic)[4], msgtype)
        for topic, msgtype in {
            "/imu": "sensor_msgs/msg/Imu",
            "/gps/fix": "sensor_msgs/msg/NavSatFix",
            "/pose": "geometry_msgs/msg/PoseStamped",
        }.items()
    )
    assert (fix.latitude, fix.longitude, fix.altitude, fix.position_covariance[0]) == (*row[:3], row[23] ** 2)
    assert (imu.linear_acceleration.z, imu.angular_velocity.x, imu.header.frame_id) == (
        row[13],
        row[17],
        "base_link",
    )
    turn, place = imu.orientation, pose.pose.position
    assert Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_euler("xyz") == pytest.approx(row[3:6])
    # Four frames at the speed and in the direction that the row itself gives.
    assert (place.y, place.x) == pytest.approx(row[6:8] * 0.41, abs=0.15)


def test_difficulty_follows_the_benchmarks_limits(cli, made_up_set, tmp_path):
    rows = {"0.15 0 0 0 0 9 40.1": "easy", "0 0 0 0 0 9 40": "moderate", "0.31 0 0 0 0 9 99": "hard"}
    rows |= {"0 2 0 0 0 9 26": "hard", "0 3 0 0 0 9 99": None, "0 0 0 0 0 9 25": None}
    (made_up_set / "label_2/000004.txt").write_text("".join(f"Car {row} 1 1 1 0 0 9 0\n" for row in rows))
    cli("convert", made_up_set, tmp_path / "bag").ok()
    ((_, meta),) = labelled_frames(tmp_path / "bag")
    assert [entry.difficulty for entry in meta.objects] == list(rows.values())


def test_a_tracklet_gets_the_image_box_and_alpha_that_an_object_label_has(kitti_bag):
    """Checked on the object set, which has them."""
    bag, checked = kitti_bag("object"), 0
    tree = tf_tree(bag)
    for labels, meta in labelled_frames(bag):
        boxes, size = labels.boxes, (meta.view.width, meta.view.height)
        to_camera = tree.lookup("camera_left", "lidar", labels.header.stamp)
        for index, entry in enumerate(meta.objects):
            if labels.classes[index] == "car" and boxes.centers[index, 0] > 8:
                pose = to_camera @ Transform(boxes.rotations[index], boxes.centers[index])
                made = as_seen(
                    ObjectMeta(id=""), boxes.corners()[index], pose, np.array(meta.view.projection), size
                )
                assert made.image_box == pytest.approx(entry.image_box, abs=3)
                assert (made.alpha, made.truncation) == pytest.approx((entry.alpha, entry.truncation), abs=0.04)
                checked += 1
    assert checked > 15
    assert labelled_frames(kitti_bag("raw"))[0][1].objects[0].difficulty == "easy"


def test_a_partial_download_converts_what_is_there_and_says_what_is_not(cli, made_up_set, tmp_path):
    assert "Only 16 of its 144 frames" in cli("convert", shared("data/kitti_tracking"), tmp_path / "a").ok().err
    shutil.rmtree(made_up_set / "calib")
    assert "no sensor mounts or CameraInfo, nor labels" in cli("convert", made_up_set, tmp_path / "b").ok().err
    assert [topic for topic, _, _ in read_bag(tmp_path / "b")] == ["/lidar/points"]

    drive = tmp_path / "2011_09_26_drive_0001_sync"
    original = shared(f"data/kitti_raw/2011_09_26/{drive.name}")
    drive.mkdir()
    (drive / "image_00").symlink_to(original / "image_02")
    (drive / "tracklet_labels.xml").symlink_to(original / "tracklet_labels.xml")
    assert "calib_cam_to_cam.txt is not beside the drive" in cli("convert", drive, tmp_path / "c").ok().err
    assert Image.decode(payloads(tmp_path / "c", "/camera/left_grey/image_raw")[4]).encoding == "mono8"
    assert len(labelled_frames(tmp_path / "c")) == 5
