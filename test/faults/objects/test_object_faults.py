"""Faults that take boxes from a topic, or put things in the scene."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from samples import (
    CAMERA,
    LABELS,
    LASER,
    LIDAR,
    MS,
    SECOND,
    STORE,
    TF,
    boxes_bytes,
    cloud_bytes,
    engine_for,
    laser_bytes,
    payloads,
    point_dtype,
    read_bag,
    read_cloud,
    scan_bytes,
    tf_bytes,
    through,
)

from corruption_injector import corrupt
from corruption_injector.geometry.boxes import Boxes
from corruption_injector.geometry.pinhole import BODY_FROM_OPTICAL, project
from corruption_injector.messages import types
from corruption_injector.messages.cloud import Cloud
from corruption_injector.messages.cloud_points import read_points
from corruption_injector.messages.image import Image
from corruption_injector.messages.label_meta import LabelMeta
from corruption_injector.messages.objects import Objects
from corruption_injector.simulator import sensors

CAR = (10, 0, -1, 4, 2, 1.5, 0)
ON_CAR = (
    np.random.default_rng(0).uniform((8.1, -0.9, -1.7, 0.1), (11.9, 0.9, -0.3, 1), (100, 4)).astype(np.float32)
)
PROJECTION = np.array([[400, 0, 320], [0, 400, 180], [0, 0, 1]]) @ BODY_FROM_OPTICAL.inverse().matrix[:3]
THIN = "[{type: local_density_decrease, severity: 5}]"


def width(output):
    return Cloud.decode(output.data).width


def corrupted(cli, bag, folder, faults):
    (folder / "s.yaml").write_text(f"faults: {faults}")
    cli("corrupt", bag, folder / "out", "--scenario", folder / "s.yaml").ok()
    return folder / "out"


def test_a_scan_waits_for_its_boxes_and_their_tf_and_keeps_its_place():
    engine, records = engine_for("[{type: local_density_decrease, severity: 5, duration: 10ms}]")
    assert (
        engine.process(LIDAR, scan_bytes(ON_CAR), 0)
        == engine.process(LIDAR, scan_bytes(ON_CAR, 2 * SECOND), 20 * MS)
        == []
    )
    engine.process(LABELS, boxes_bytes([(110, *CAR[1:])], SECOND + 10 * MS, "map"), 30 * MS)
    _, thinned, clean = engine.process(TF, tf_bytes(("map", "lidar", 100.0), stamp=SECOND + 10 * MS), 40 * MS)
    assert (width(thinned), width(clean), thinned.time) == (50, 100, 0)
    assert records[0].faults[0].boxes.boxes == [[*CAR[:6], 0, 0, 0, 1]]


def test_without_boxes_it_says_so_after_a_bounded_wait():
    engine, records = engine_for(THIN)
    engine.process(LABELS, boxes_bytes([CAR], SECOND - 100 * MS), 0)
    engine.process(LIDAR, scan_bytes(ON_CAR), 0)
    assert engine.tick(199 * MS) == []
    assert [output.data for output in engine.tick(200 * MS)] == [scan_bytes(ON_CAR)]
    assert (records[0].outcome, len(engine.never_applied())) == ("skipped", 1)
    assert "no boxes with its stamp came on /labels" in records[0].reason


def test_a_stopped_clock_cannot_make_the_wait_endless():
    engine, _ = engine_for(THIN)
    assert sum(len(engine.process(LIDAR, scan_bytes(ON_CAR, stamp), None)) for stamp in range(100)) == 70


@pytest.mark.parametrize(("boxes", "name"), [([], "car"), ([(50, *CAR[1:])], "car"), ([CAR], "Misc")])
def test_a_frame_with_nothing_to_hit_is_not_logged_as_injected(boxes, name):
    engine, records = engine_for("[{type: local_gaussian_noise}]")
    engine.hear(LABELS, boxes_bytes(boxes, classes=[name] * len(boxes)))
    assert engine.process(LIDAR, scan_bytes(ON_CAR), 0)[0].data == scan_bytes(ON_CAR)
    assert (records[0].outcome, records[0].reason, records[0].faults[0].was_in_force) == (
        "skipped",
        None,
        False,
    )


def test_incomplete_echo_spares_pedestrians():
    for name, left in (("Car", 15), ("pedestrian", 100)):
        engine, _ = engine_for("[{type: incomplete_echo}]")
        engine.hear(LABELS, boxes_bytes([CAR], classes=[name]))
        assert width(*engine.process(LIDAR, scan_bytes(ON_CAR), 0)) == left


@pytest.mark.parametrize(
    ("params", "ids", "draws"), [("", "aaa", 1), ("", "aba", 2), ("redraw: yes", "aaa", 3), ("", [""] * 3, 3)]
)
def test_a_draw_is_held_per_track(params, ids, draws):
    engine, _ = engine_for(f"[{{type: rotation, params: {{{params}}}}}]")
    results = set()
    for stamp, track in zip(range(SECOND, 4 * SECOND, SECOND), ids, strict=True):
        engine.hear(LABELS, boxes_bytes([CAR], stamp, ids=[track]))
        results.add(engine.process(LIDAR, scan_bytes(ON_CAR, stamp), stamp)[0].data[12:])
    assert len(results) == draws


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "params"), [("rotation", {"angle": 15}), ("scale", {"amount": 0.3, "axes": "all"})]
)
def test_lidar_and_camera_see_the_same_change(name, params, seed):
    spot = np.float32([[8.001, 0.6, -0.6, 1]])
    image = np.zeros((360, 640), np.uint8)
    cv2.circle(image, np.rint(project(PROJECTION, spot[0, :3])).astype(int).tolist(), 2, 255, -1)
    shared = {"seed": seed, "params": params, "boxes": [CAR], "camera": PROJECTION}
    expected = project(PROJECTION, corrupt(spot, name, **shared)[0, :3])
    assert np.linalg.norm(expected - project(PROJECTION, spot[0, :3])) > 8
    assert np.argwhere(corrupt(image, name, **shared) > 128).mean(axis=0)[::-1] == pytest.approx(
        expected, abs=1.5
    )


def test_a_texture_lands_upright_and_in_perspective(tmp_path):
    texture = np.zeros((64, 64, 4), np.uint8)
    texture[:32, :32], texture[:32, 32:], texture[32:, :32] = (
        (0, 0, 255, 255),
        (0, 255, 0, 255),
        (255, 0, 0, 255),
    )
    cv2.imwrite(str(tmp_path / "t.png"), texture)
    params = {"texture": str(tmp_path / "t.png"), "coverage": 1}
    image = corrupt(
        np.full((360, 640, 3), 7, np.uint8),
        "camouflage",
        params=params,
        boxes=[(10, 4, *CAR[2:])],
        camera=PROJECTION,
    )
    quarters = [(9, 3, -0.6), (11, 3, -0.6), (9, 3, -1.4), (11, 3, -1.4)]  # on its right side
    colours = [
        image[row, column].tolist() for column, row in project(PROJECTION, np.array(quarters)).astype(int)
    ]
    assert colours == [[255, 0, 0], [0, 255, 0], [0, 0, 255], [7, 7, 7]]


def test_a_texture_is_found_beside_its_scenario(cli, drive_bag, tmp_path):
    cv2.imwrite(str(tmp_path / "pink.png"), np.full((8, 8, 3), (255, 0, 255), np.uint8))
    out = corrupted(cli, drive_bag, tmp_path, "[{type: camouflage, params: {texture: pink.png}}]")
    assert (Image.decode(payloads(out, CAMERA.topic)[0]).channels() == (255, 0, 255)).all(axis=2).sum() > 200


def test_an_obstacle_is_in_the_lidar_the_camera_and_the_labels_and_stays_where_it_was_put(
    cli, drive_bag, tmp_path
):
    params = {"length": 4, "width": 1.7, "height": 1.5, "x": 14, "y": 1.6, "z": -1.75}
    params |= {"fixed_in": "map", "label": "car", "colour": [1, 0, 1]}
    out = corrupted(cli, drive_bag, tmp_path, f"[{{type: insert_obstacle, params: {params}}}]")
    labels = [Objects.decode(data) for data in payloads(out, LABELS.topic)]
    assert (labels[0].classes[-1], labels[0].ids[-1]) == ("car", labels[5].ids[-1])
    assert labels[0].boxes.centers[-1] == pytest.approx([14.8, 1.6, 0.75])
    assert labels[5].boxes.centers[-1, 0] == pytest.approx(14.8 - 4, abs=0.05)
    assert len(LabelMeta.decode(payloads(out, "/labels/meta")[5]).objects) == len(labels[5])

    box = labels[5].select([len(labels[5]) - 1]).boxes
    in_lidar = replace(box, sizes=box.sizes + 0.1).transformed(sensors.LIDAR_MOUNT.inverse())
    clean, changed = (read_points(Cloud.decode(payloads(bag, LIDAR.topic)[5])).xyz for bag in (drive_bag, out))
    assert in_lidar.count_inside(changed)[0] > in_lidar.count_inside(clean)[0] + 600
    to_camera = (sensors.CAMERA_MOUNTS["left"] @ BODY_FROM_OPTICAL).inverse()
    column, row = project(sensors.INTRINSICS @ to_camera.matrix[:3], box.centers[0]).astype(int)
    red, green, blue = Image.decode(payloads(out, CAMERA.topic)[5]).channels()[row, column]
    assert (green, red == blue > 100) == (0, True)


def test_a_ghost_is_in_no_label(cli, drive_bag, tmp_path):
    out = corrupted(
        cli, drive_bag, tmp_path, "[{type: ghost_obstacle, duration: 0.2, params: {shape: cylinder}}]"
    )
    assert read_bag(out, LABELS.topic) == read_bag(drive_bag, LABELS.topic)
    assert payloads(out, LIDAR.topic)[0] != payloads(drive_bag, LIDAR.topic)[0]


def open_road(layout):
    """An organised scan of flat ground, whose upper beams return nothing on the side ahead."""
    elevation, azimuth = np.meshgrid(
        np.radians(np.linspace(-15, 5, 21)), np.radians(np.arange(-180, 180, 0.5)), indexing="ij"
    )
    with np.errstate(divide="ignore"):
        distance = np.where(
            elevation < -0.02, -1.73 / np.tan(elevation), np.where(np.abs(azimuth) > 1, 30, np.nan)
        )
    points = np.zeros(elevation.shape, point_dtype(layout))
    points["x"], points["y"], points["z"] = (
        distance * np.cos(azimuth),
        distance * np.sin(azimuth),
        distance * np.tan(elevation),
    )
    points["intensity"], points["ring"], points["time"] = 50, np.arange(21)[:, None], azimuth
    return points


@pytest.mark.parametrize("form", ["rows", "columns", "flat"])
def test_a_wall_casts_a_shadow_and_returns_beams_that_had_no_echo(form):
    points = open_road("velodyne")
    points = {"rows": points, "columns": points.T.copy(), "flat": points[np.isfinite(points["x"])][None]}[form]
    output, _ = through(
        "[{type: ghost_obstacle, params: {shape: wall, height: 4}}]", LIDAR, cloud_bytes(points)
    )
    after = read_cloud(output, points.dtype)[1].ravel()
    ahead = after[(np.abs(after["y"] / after["x"]) < 0.15) & (after["x"] > 0)]
    on_wall = ahead[ahead["x"] > 11.7]
    assert np.abs(on_wall["x"] - 11.85).max() < 0.06
    assert np.bincount(on_wall["ring"])[7:].tolist() == [35] * 14
    np.testing.assert_allclose(
        np.degrees(np.arctan2(on_wall["z"], np.hypot(on_wall["x"], on_wall["y"]))),
        on_wall["ring"] - 15.0,
        atol=0.05,
    )
    assert on_wall["intensity"] == pytest.approx(0.3 * 255)


def test_a_laser_scan_meets_an_obstacle_at_its_own_height():
    output, _ = through("[{type: ghost_obstacle, params: {x: 5}}]", LASER, laser_bytes(np.full(181, np.inf)))
    ranges = STORE.deserialize_cdr(output, types.LASER_SCAN).ranges
    assert np.flatnonzero(np.isfinite(ranges)).tolist() == list(range(84, 97))
    assert ranges[90] == pytest.approx(4.5, abs=0.05)


def test_a_hidden_car_leaves_road_behind_and_becomes_a_miss(cli, drive_bag, tmp_path):
    out = corrupted(cli, drive_bag, tmp_path, "[{type: hide_object, params: {tracks: ahead}}]")
    labels = Objects.decode(payloads(out, LABELS.topic)[0])
    car = labels.select([labels.ids.index("ahead")]).boxes.transformed(sensors.LIDAR_MOUNT.inverse())
    body = Boxes(car.centers + np.array([0, 0, 0.1]), car.sizes, car.rotations)
    clean, hidden = (read_points(Cloud.decode(payloads(bag, LIDAR.topic)[0])).xyz for bag in (drive_bag, out))
    assert body.count_inside(hidden)[0] == 0 < 50 < body.count_inside(clean)[0]
    assert (np.abs(hidden[:, 2] + 1.75) < 0.05).sum() > (np.abs(clean[:, 2] + 1.75) < 0.05).sum() + 20
    assert payloads(out, CAMERA.topic)[0] != payloads(drive_bag, CAMERA.topic)[0]
