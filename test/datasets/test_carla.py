import numpy as np
import pytest
from carla_fixture import ACTORS, BEHIND_A_WALL, BEYOND_LIDAR, FRAMES, ON_LIDAR, PREFIX, START, write_carla
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores
from samples import MS, SECOND, labelled_frames, payloads, read_bag

from corruption_injector.engine.ledger import read_ledger


def converted(cli, tmp_path, **recording):
    said = cli("convert", write_carla(tmp_path / "carla", **recording), tmp_path / "bag").ok()
    return said, tmp_path / "bag"


def ids(bag):
    (seen,) = {tuple(map(int, labels.ids)) for labels, _ in labelled_frames(bag)}
    return seen


@pytest.mark.parametrize("distribution", [Stores.ROS2_FOXY, Stores.ROS2_HUMBLE])
def test_objects_become_centred_boxes_in_the_lidars_frame(cli, tmp_path, distribution):
    said, bag = converted(cli, tmp_path, distribution=distribution)
    assert (f"{FRAMES} frames labelled" in said.out, said.err) == (True, "")
    labels, meta = labelled_frames(bag)[0]
    assert (labels.header.frame_id, labels.header.stamp) == ("ego_vehicle/lidar", START)
    assert labels.classes == ("car", "pedestrian", "car")
    assert labels.boxes.centers[:2] == pytest.approx(np.array([(15, 0, 0.75 - 2.4), (10, 3, 0.9 - 2.4)]))
    assert labels.boxes.yaws == pytest.approx([0, 0, 0])
    assert [entry.points for entry in meta.objects] == [20, 20, 0]
    assert meta.objects[0].velocity == pytest.approx((3, 0, 0))
    assert [row for row in read_bag(bag) if not row[0].startswith("/labels")] == read_bag(tmp_path / "carla")
    with AnyReader([bag]) as reader:
        connection, _, data = next(
            reader.messages([each for each in reader.connections if "objects" in each.topic])
        )
        assert len(reader.deserialize(data, connection.msgtype).objects) == 5


@pytest.mark.parametrize(
    ("recording", "expected"),
    [
        ({}, (*ON_LIDAR, BEYOND_LIDAR)),
        ({"objects_topic": "/carla/objects"}, (*ON_LIDAR, BEYOND_LIDAR)),
        ({"without": ["depth"]}, ON_LIDAR),
        ({"without": ["lidar"]}, (*ON_LIDAR, BEYOND_LIDAR)),
    ],
    ids=["all sensors", "the ego is listed", "lidar alone", "cameras"],
)
def test_only_what_the_clean_sensors_see_is_labelled(cli, tmp_path, recording, expected):
    assert ids(converted(cli, tmp_path, **recording)[1]) == expected


def test_a_camera_that_knows_no_walls_gets_labels_only_on_request(cli, tmp_path):
    said, bag = converted(cli, tmp_path, without=["lidar", "depth"])
    assert "--label-hidden" in said.err
    assert read_bag(bag) == read_bag(tmp_path / "carla")
    cli("convert", tmp_path / "carla", tmp_path / "asked", "--label-hidden").ok()
    assert ids(tmp_path / "asked") == (*ON_LIDAR, BEHIND_A_WALL, BEYOND_LIDAR)


def classes_of_the_vehicle_ahead(bag):
    return {labels.classes[0] for labels, _ in labelled_frames(bag)}


@pytest.mark.parametrize(
    ("blueprint", "expected"),
    [
        ("vehicle.gazelle.omafiets", "bicycle"),
        ("vehicle.tesla.cybertruck", "truck"),
        ("vehicle.tesla.model3", "car"),
    ],
)
def test_the_actor_list_names_a_vehicle_even_in_frames_before_it(cli, tmp_path, blueprint, expected):
    _, bag = converted(cli, tmp_path, blueprints={2: blueprint, 3: "walker.pedestrian.0001"})
    assert classes_of_the_vehicle_ahead(bag) == {expected}


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ((1.84, 0.66, 1.78), "bicycle"),
        ((1.82, 0.87, 1.59), "motorcycle"),
        ((2.21, 1.48, 1.38), "car"),
        ((5.57, 2.15, 2.05), "car"),
        ((5.92, 1.99, 2.56), "van"),
        ((5.2, 2.63, 2.47), "truck"),
        ((10.27, 3.94, 4.25), "bus"),
    ],
)
def test_without_an_actor_list_its_size_does(cli, tmp_path, monkeypatch, size, expected):
    monkeypatch.setitem(ACTORS, 2, ((6, size), 15, 0))
    assert classes_of_the_vehicle_ahead(converted(cli, tmp_path)[1]) == {expected}


def test_a_camera_does_not_see_through_another_object():
    from carla_fixture import INTRINSICS

    from corruption_injector.datasets.carla.sight import seen_by_camera
    from corruption_injector.geometry.boxes import Boxes
    from corruption_injector.geometry.pinhole import BODY_FROM_OPTICAL
    from corruption_injector.messages.camera_info import CameraInfo
    from corruption_injector.messages.cdr import Header

    rows = [
        (10, 0, 0, 8, 3, 3, 0),
        (30, 0, 0, 4, 2, 1.5, 0),
        (30, 12, 0, 4, 2, 1.5, 0),
        (-9, 0, 0, 4, 2, 1.5, 0),
    ]
    boxes = Boxes.upright(rows).transformed(BODY_FROM_OPTICAL.inverse())
    info = CameraInfo.rectified(Header(0, ""), 120, 160, INTRINSICS)
    assert seen_by_camera(boxes, info, None).tolist() == [True, False, True, False]


@pytest.mark.parametrize(
    ("recording", "warning"),
    [
        ({"is_partial": True}, "set the LiDAR's rotation_frequency"),
        ({"without": ["/tf"]}, f"{FRAMES} frames have no labels, as tf has no transform"),
        ({"without": ["objects"]}, "It gets no labels"),
    ],
)
def test_what_keeps_a_recording_from_being_labelled_well_is_said(cli, tmp_path, recording, warning):
    assert warning in converted(cli, tmp_path, **recording)[0].err


def test_a_recording_on_system_time_is_put_on_the_simulations(cli, tmp_path):
    said, bag = converted(cli, tmp_path, log_offset=1_700_000_000 * SECOND)
    assert "recorded on system time" in said.err
    assert {time for _, time, _ in read_bag(bag)} == {START + step * 50 * MS for step in range(FRAMES)}


@pytest.mark.slow
def test_every_other_verb_works_on_it_and_weather_spares_radar_and_ground_truth(cli, tmp_path):
    _, bag = converted(cli, tmp_path)
    cli("corrupt", bag, tmp_path / "foggy", "--fault=fog:5", f"--fault=local_cutout@{PREFIX}/lidar").ok()
    hit = {record.topic for record in read_ledger(tmp_path / "foggy/ledger.jsonl")}
    assert hit == {f"{PREFIX}/lidar", f"{PREFIX}/rgb_front/image"}
    cli("detect", tmp_path / "foggy", tmp_path / "detected").ok()
    assert len(payloads(tmp_path / "detected", "/detector/detections")) == FRAMES
    (condition,) = cli("monitor", tmp_path / "detected", "--json").json()["detectors"][0]["conditions"]
    assert (condition["run"]["frames"], condition["run"]["labels"]) == (FRAMES, FRAMES)
    cli("preview", bag, tmp_path / "sheet.png", "--fault=fog").ok()
