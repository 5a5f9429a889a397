import json

import numpy as np
import pytest
from nuscenes_fixture import POINTS_ON_A_BOX, RADAR_FIELDS, START, box_centres, ego_place, write_nuscenes
from samples import labelled_frames, payloads, read_bag, shared, tf_tree

from corruption_injector.datasets.nuscenes import splits
from corruption_injector.engine.ledger import read_ledger
from corruption_injector.messages.camera_info import CameraInfo
from corruption_injector.messages.cloud import Cloud
from corruption_injector.messages.cloud_points import read_points
from corruption_injector.messages.compressed_image import CompressedImage
from corruption_injector.messages.objects import Objects

CAMERA = "/camera/front/image_raw/compressed"


@pytest.fixture
def made_up(tmp_path):
    return write_nuscenes(tmp_path / "nuscenes")


@pytest.fixture
def scene(cli, made_up, tmp_path):
    cli("convert", made_up, tmp_path / "scene", "--scene", 1).ok()
    return tmp_path / "scene"


def topics(bag):
    return {topic for topic, _, _ in read_bag(bag)}


def seconds(stamp):
    return (stamp / 1000 - START) / 1e6


def test_the_points_in_each_real_box_are_its_num_lidar_pts(cli, tmp_path):
    source = shared("data/nuscenes")
    assert "1 scan, 6 images, no radar scans, 1 labelled" in cli("convert", source, tmp_path / "bag").ok().out
    ((labels, meta),) = labelled_frames(tmp_path / "bag")
    points = read_points(Cloud.decode(payloads(tmp_path / "bag", "/lidar/points")[0])).xyz
    expected = [
        row["num_lidar_pts"] for row in json.loads((source / "v1.0-mini/sample_annotation.json").read_text())
    ]
    assert (len(points), len(expected)) == (34_688, 68)
    assert labels.boxes.count_inside(points).tolist() == [entry.points for entry in meta.objects] == expected
    (jpeg,) = (source / "samples/CAM_FRONT").iterdir()
    assert CompressedImage.decode(payloads(tmp_path / "bag", CAMERA)[0]).data.tobytes() == jpeg.read_bytes()
    # Each camera is up to 43 ms from the scan that has the boxes.
    cli("corrupt", tmp_path / "bag", tmp_path / "out", "--fault", "shear").ok()


def test_a_download_without_lidar_keeps_its_labels_and_says_what_it_lacks(cli, tmp_path):
    said = cli("convert", shared("data/nuscenes_cameras_only"), tmp_path / "bag").ok()
    assert "lacks files that its tables list: 2 of 2 LIDAR_TOP" in said.err
    first, second = (labels for labels, _ in labelled_frames(tmp_path / "bag"))
    assert (len(first) + len(second), len({*first.ids, *second.ids})) == (53, 30)


def test_each_measurement_has_its_own_ego_pose(scene):
    tree = tf_tree(scene)
    for topic, frame in (
        (CAMERA, "camera_front"),
        ("/radar/front/points", "radar_front"),
        ("/lidar/points", "lidar"),
    ):
        for _, stamp, _ in read_bag(scene, topic):
            assert tree.lookup("map", "base_link", stamp, 0).translation == pytest.approx(
                ego_place(seconds(stamp))
            )
            assert tree.lookup("map", frame, stamp, 0)
    info = CameraInfo.decode(payloads(scene, "/camera/front/camera_info")[0])
    assert (info.width, info.height, info.intrinsics[0, 0]) == (320, 180, 200)


def test_radar_keeps_every_field_and_lands_on_its_targets(scene):
    tree, clouds = tf_tree(scene), list(map(Cloud.decode, payloads(scene, "/radar/front/points")))
    assert [cloud.width for cloud in clouds[:3]] == [2, 0, 2]
    assert [field.name for field in clouds[0].fields] == RADAR_FIELDS
    last = clouds[-1].header
    in_map = tree.lookup("map", last.frame_id, last.stamp).apply(read_points(clouds[-1]).xyz)
    assert in_map == pytest.approx(np.array(list(box_centres(seconds(last.stamp)).values())), abs=1e-4)


def test_labels_have_tracks_and_velocities_and_sweeps_have_none(scene):
    frames, scans = labelled_frames(scene), payloads(scene, "/lidar/points")
    assert (len(frames), len(scans)) == (3, 11)
    for labels, meta in frames:
        assert labels.ids == ("scene-0001-parked", "scene-0001-lead")
        assert labels.boxes.sizes[0] == pytest.approx([4.5, 1.8, 1.6])
        # This LiDAR's y points ahead.
        assert np.array([entry.velocity for entry in meta.objects]) == pytest.approx(
            np.array([(0, 0, 0), (0, 12, 0)]), abs=1e-6
        )
    lead = frames[0][1].objects[1]
    assert (lead.category, lead.attribute, lead.visibility, lead.radar_points) == (
        "vehicle.car",
        "vehicle.moving",
        4,
        1,
    )
    for boxes, scan in zip(map(Objects.decode, payloads(scene, "/interpolated/labels")), scans, strict=True):
        assert boxes.boxes.count_inside(read_points(Cloud.decode(scan)).xyz).tolist() == [POINTS_ON_A_BOX] * 2


def test_only_labelled_scans_are_scored(cli, scene, tmp_path):
    cli("corrupt", scene, tmp_path / "foggy", "--fault", "fog").ok()
    assert {record.topic for record in read_ledger(tmp_path / "foggy/ledger.jsonl")} == {
        "/lidar/points",
        CAMERA,
    }
    cli("detect", tmp_path / "foggy", tmp_path / "detected").ok()
    (condition,) = cli("monitor", tmp_path / "detected", "--json").json()["detectors"][0]["conditions"]
    assert condition["run"]["frames"] == 3


def test_a_fault_on_an_image_allows_for_the_drive_between_it_and_the_boxes(cli, scene, tmp_path):
    (tmp_path / "s.yaml").write_text("faults: [{type: shear, params: {boxes: /interpolated/labels}}]")
    cli("corrupt", scene, tmp_path / "out", "--scenario", tmp_path / "s.yaml").ok()
    records = [record for record in read_ledger(tmp_path / "out/ledger.jsonl") if record.topic == CAMERA]
    assert len(records) == len(payloads(scene, CAMERA)) == 11
    for record in records:
        parked_ahead = 225 - ego_place(seconds(record.input_stamp))[1] - 1.7
        assert record.faults[0].boxes.boxes[0][2] == pytest.approx(parked_ahead, abs=1e-3)


def test_scenes_and_sensors_are_chosen(cli, made_up, tmp_path):
    assert "2 bags" in cli("convert", made_up, tmp_path / "all").ok().out
    assert json.loads((tmp_path / "all/bags.json").read_text())["bags"] == ["scene-0001", "scene-0002"]
    choice = "--scene=Scene-0002", "--sensor=cam_*,radar", "--keyframes-only"
    cli("convert", made_up / "v1.0-mini", tmp_path / "some", *choice).ok()
    assert topics(tmp_path / "all/scene-0002") - topics(tmp_path / "some") == {
        "/lidar/points",
        "/interpolated/labels",
    }
    assert payloads(tmp_path / "some", CAMERA) == payloads(tmp_path / "all/scene-0002", CAMERA)[::5]
    assert "Did you mean 'CAM_FRONT'?" in cli("convert", made_up, tmp_path / "x", "--sensor=cam_frnt").err
    assert "no scene '3'" in cli("convert", made_up, tmp_path / "x", "--scene=3").err


def test_the_test_set_has_unknown_labels_and_not_empty_ones(cli, made_up, tmp_path):
    (made_up / "v1.0-mini/sample_annotation.json").write_text("[]")
    cli("convert", made_up, tmp_path / "bag", "--scene=1").ok()
    assert not [topic for topic in topics(tmp_path / "bag") if "labels" in topic]


def test_tables_as_an_editor_saves_them_give_the_same_bag(cli, made_up, scene, tmp_path):
    for path in made_up.glob("v1.0-mini/*.json"):
        path.write_bytes(("\n" + path.read_text() + "\n\n").replace("\n", " \r\n").encode("utf-8-sig"))
    cli("convert", made_up, tmp_path / "saved", "--scene=1").ok()
    assert read_bag(tmp_path / "saved") == read_bag(scene)


@pytest.mark.parametrize(
    ("pattern", "change", "cause"),
    [
        ("*/ego_pose.json", lambda data: data[:500], "ego_pose.json: not valid JSON"),
        ("*/ego_pose.json", lambda data: b"[]", "ego_pose.json: it has no row"),
        ("*/scene.json", lambda data: b"{}", "is a JSON list"),
        (
            "*/scene.json",
            lambda data: data.replace(b'"name": "scene-0002', b'"name": "../up'),
            "scene.json, row 2",
        ),
        ("*/sample_data.json", lambda data: data.replace(b'"samples/', b'"../'), "outside the data set"),
        (
            "*/sample.json",
            lambda data: data.replace(b'"timestamp"', b'"time"'),
            "row 1: The key 'timestamp' is missing",
        ),
        ("samples/LIDAR_TOP/*", lambda data: data[:-3], "not a whole scan"),
        ("samples/RADAR_FRONT/*", lambda data: data[:-30], "not a whole binary PCD"),
        ("sweeps/CAM_FRONT/*", lambda data: data[:900], "not a whole JPEG"),
    ],
    ids=range(9),
)
def test_a_damaged_file_is_named_and_nothing_is_written(cli, made_up, tmp_path, pattern, change, cause):
    path = max(made_up.glob(pattern))
    path.write_bytes(change(path.read_bytes()))
    refusal = cli("convert", made_up, tmp_path / "bags")
    assert (refusal.status, list(tmp_path.iterdir())) == (2, [made_up])
    assert cause in refusal.err


def perfect_results(scenes=("scene-0001",), keyframes=range(3), **changes):
    return {
        f"{scene}-{index}": [
            {
                "translation": centre.tolist(),
                "size": [1.8, 4.5, 1.6],
                "rotation": [0.5**0.5, 0, 0, 0.5**0.5],
                "velocity": [0, 12 * (track == "lead")],
                "detection_name": "car",
                "detection_score": 0.9,
                "attribute_name": "vehicle.moving" if track == "lead" else "vehicle.parked",
                **changes,
            }
            for track, centre in box_centres(index / 2).items()
        ]
        for scene in scenes
        for index in keyframes
    }


def scored(cli, root, results, *options):
    (root.parent / "results.json").write_text(json.dumps({"meta": {}, "results": results}))
    return cli("score", "--labels", root, "--detections", root.parent / "results.json", "--json", *options)


def test_a_velocity_of_nan_is_passed_over_as_in_the_devkit(cli, made_up):
    said = scored(cli, made_up, perfect_results(velocity=[np.nan] * 2), "--protocol=nuscenes", "--scene=1")
    assert said.json()["classes"]["car"]["errors"]["vel_err"] == 1


def test_a_result_file_is_scored_and_its_silences_count_as_misses(cli, made_up):
    car = scored(cli, made_up, perfect_results(), "--protocol=nuscenes", "--scene=1").json()["classes"]["car"]
    assert (car["labels"], car["ap"]["0.5"]) == (6, 1)
    assert list(car["errors"].values()) == pytest.approx([0] * 5, abs=1e-9)
    said = scored(cli, made_up, perfect_results(keyframes=[0, 1]), "--protocol=waymo", "--scene=1,2")
    assert said.json()["classes"]["vehicle"]["all"]["level_1"] == pytest.approx({"ap": 1 / 3, "aph": 1 / 3})
    assert "4 samples of the scored scenes have no result" in said.err


def test_a_result_file_that_lacks_a_scene_is_refused_unless_it_is_a_whole_split(cli, made_up):
    results = perfect_results()
    said = scored(cli, made_up, results, "--protocol=nuscenes")
    assert (said.status, said.out, "--scene" in said.err) == (2, "", True)
    table = made_up / "v1.0-mini/scene.json"
    rows = json.loads(table.read_text())
    for row in rows:
        row["name"] = "scene-0003" if row["name"] == "scene-0001" else row["name"]
    table.write_text(json.dumps(rows))
    said = scored(cli, made_up, results, "--protocol=nuscenes")
    assert (said.json()["classes"]["car"]["labels"], "scenes" in said.err) == (6, False)


@pytest.mark.parametrize(
    ("numbers", "is_whole"), [((103, 916), True), ((103,), False), ((61, 103, 916), False), ((61, 553), True)]
)
def test_the_splits_are_the_devkits(numbers, is_whole):
    present = {f"scene-{number:04d}" for number in (61, 103, 553, 916)}
    assert splits.is_whole_split({f"scene-{number:04d}" for number in numbers}, present) == is_whole
    assert len(splits.VALIDATION) == 150


def test_a_bicycle_in_a_rack_is_neither_a_label_nor_a_detection(cli, made_up):
    tables = {
        name: json.loads((made_up / f"v1.0-mini/{name}.json").read_text()) for name in ("category", "instance")
    }
    tables["category"].append({"token": "rack", "name": "static_object.bicycle_rack"})
    tables["category"][0]["name"], tables["instance"][0]["category_token"] = "vehicle.bicycle", "rack"
    for name, rows in tables.items():
        (made_up / f"v1.0-mini/{name}.json").write_text(json.dumps(rows))
    said = scored(cli, made_up, perfect_results(detection_name="bicycle"), "--protocol=nuscenes", "--scene=1")
    assert said.json()["classes"]["bicycle"]["ap"]["0.5"] == 1


@pytest.mark.parametrize(
    ("results", "cause"),
    [
        ({"unknown": []}, "has no sample 'unknown'"),
        ({}, "it has no sample under 'results'"),
        (perfect_results(detection_name="cra"), "Did you mean 'car'?"),
        (perfect_results(detection_score=7), "detection_score is 7"),
        ({"scene-0001-0": perfect_results()["scene-0001-0"] * 251}, "the benchmark allows 500"),
    ],
    ids=range(5),
)
def test_a_bad_result_file_is_refused(cli, made_up, results, cause):
    refusal = scored(cli, made_up, results, "--protocol=nuscenes")
    assert (refusal.status, refusal.out, cause in refusal.err) == (2, "", True), refusal.err
