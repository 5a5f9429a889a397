"""Rigs with more than one robot or scanner, and mounts that face away from the front."""

from dataclasses import replace

import numpy as np
import pytest
from disguises import pixels_of, turned, xyz_of
from samples import LIDAR, SECOND, STORE, boxes_bytes, header, laser_bytes, to_bytes
from scenes import cloud, image, mounts, on
from scipy.spatial.transform import Rotation

from corruption_injector.datasets.standard_rig import tf_message
from corruption_injector.geometry.pinhole import BODY_FROM_OPTICAL
from corruption_injector.geometry.tf_tree import NoTransformError
from corruption_injector.geometry.transform import Transform
from corruption_injector.messages import types
from corruption_injector.messages.image import Image
from corruption_injector.messages.message import Message
from corruption_injector.rig.rig import Rig
from corruption_injector.rig.rig_file import RigFile
from corruption_injector.rig.sensor import Kind
from robustness_monitor.experiments.suites import SUITES

HERE = Transform.identity()


def rig_of(bodies, *messages, **stated):
    rig = Rig(RigFile(**stated))
    for message in (tf_message(SECOND, [("map", body, HERE) for body in bodies]), *messages):
        rig.feed(message)
    return rig


@pytest.mark.parametrize("ego", ["base_link", "r2/base_link", "chassis"])
def test_the_robot_in_the_map_is_the_one_that_carries_the_sensors(ego):
    parts = mounts((ego, "top", HERE), ("a/base_link", "a/top", HERE))
    assert rig_of(["a/base_link", ego], parts, cloud([(5, 0, 0)], "top")).body_frame("map") == ego


def test_two_robots_that_nothing_tells_apart_need_the_rig_file():
    bodies = ["r1/base_link", "r2/base_link"]
    with pytest.raises(NoTransformError, match="base_frame"):
        rig_of(bodies).body_frame("map", "/labels")
    assert rig_of(bodies).body_frame("map", "/r2/labels") == "r2/base_link"
    assert rig_of(bodies, base_frame="r2/base_link").body_frame("map") == "r2/base_link"
    assert rig_of(["a/base_link", "base_link"], base_frame="base_link").body_frame("map") == "base_link"


def test_a_frame_that_is_fixed_in_the_map_is_a_world_frame_unless_it_is_a_parked_robots():
    rig = rig_of(["base_link"], mounts(("map", "site", HERE), ("map", "dock", HERE), ("dock", "laser", HERE)))
    assert [rig.is_world(frame) for frame in ("site", "dock", "laser", "base_link")] == [
        True,
        False,
        False,
        False,
    ]


def scan(frame, time=SECOND):
    sent = STORE.deserialize_cdr(laser_bytes(np.full(181, 20)), types.LASER_SCAN)
    return on(f"/{frame}", types.LASER_SCAN, to_bytes(replace(sent, header=header(SECOND, frame))), time)


def ranges(data):
    return STORE.deserialize_cdr(data, types.LASER_SCAN).ranges


@pytest.mark.parametrize("rear_lead", [-1000, 1000])
def test_an_obstacle_stands_ahead_of_the_robot_whichever_scanner_comes_first(bench, rear_lead):
    front, rear = Transform.from_yaw(0, (0.4, 0, 0.2)), Transform.from_yaw(np.pi, (-0.4, 0, 0.2))
    links = mounts(("base_link", "front", front), ("base_link", "rear", rear))
    sent = bench([links, scan("front"), scan("rear", SECOND - rear_lead)]).faulted(
        "{type: ghost_obstacle, params: {x: 2}}"
    )
    assert (ranges(sent["/front"])[90], ranges(sent["/rear"]).min()) == pytest.approx((1.5, 20), abs=0.05)


def test_a_tilted_scanner_meets_an_obstacle_that_stands_on_the_floor(bench):
    tilted = Transform.from_rotation(Rotation.from_euler("y", 20, degrees=True), (0, 0, 1.5))
    rigged = bench([mounts(("base_link", "laser", tilted)), scan("laser")])
    hit = ranges(rigged.faulted("{type: ghost_obstacle, params: {x: 3}}")["/laser"])[90]
    assert hit == pytest.approx(2.5 / np.cos(np.radians(20)), abs=0.05)


@pytest.mark.parametrize("roll", [0, 90, 180, 270])
def test_the_sun_is_above_the_horizon_however_the_camera_is_rolled(bench, roll):
    mount = Transform.from_rotation(Rotation.from_euler("x", roll, degrees=True)) @ BODY_FROM_OPTICAL
    rigged = bench(
        [mounts(("base_link", "optical", mount)), image("/cam/image", np.zeros((200, 200, 3), np.uint8))]
    )
    sent = rigged.faulted("{type: strong_sunlight, params: {sun_size: 3, ghost: 0}}")["/cam/image"]
    down, across = np.argwhere(pixels_of(sent)[..., 0] == 255).mean(axis=0) - 100
    assert 9 < mount.apply(np.array([across, down, 0]))[2] < 41


@pytest.mark.parametrize(
    ("yaw", "view"), [(0, "front"), (30, "front"), (55, "side"), (-110, "side"), (180, "front")]
)
def test_motion_streaks_the_image_of_a_side_camera(bench, yaw, view):
    mount = Transform.from_yaw(np.radians(yaw)) @ BODY_FROM_OPTICAL
    pixels = np.random.default_rng(0).integers(256, size=(60, 200, 3), dtype=np.uint8)
    rigged = bench([mounts(("base_link", "optical", mount)), image("/cam/image", pixels)])
    blurred = {
        name: rigged.faulted(f"{{type: motion_blur, params: {{view: {name}}}}}")["/cam/image"]
        for name in ("front", "side")
    }
    assert blurred["front"] != blurred["side"]
    assert rigged.faulted("{type: motion_blur}")["/cam/image"] == blurred[view]


@pytest.mark.parametrize("angles", [(90, 0, 90), (0, 90, 0)])
def test_motion_streaks_along_the_columns_of_a_camera_on_its_side_or_looking_down(bench, angles):
    mount = (
        Transform.from_rotation(Rotation.from_euler("xyz", angles, degrees=True), (0, 0, 1)) @ BODY_FROM_OPTICAL
    )
    pixels = np.zeros((60, 200, 3), np.uint8)
    pixels[30, 50] = 255
    rigged = bench([mounts(("base_link", "optical", mount)), image("/cam/image", pixels)])
    blurred = rigged.faulted("{type: motion_blur, severity: 5}")["/cam/image"]
    rows, columns = np.nonzero(Image.decode(blurred).picture().pixels[..., 0])
    assert (len(rows) > 5, set(columns)) == (True, {50})


def test_a_bracket_that_carries_a_lidar_is_no_cameras_mount():
    rig, place = Rig(), Transform.from_yaw(0, (0, 0, 1))
    links = (("base_link", "camera_mast"), ("camera_mast", "l"), ("camera_mast", "cam_optical"))
    picture = image("/cam/image", np.zeros((4, 4, 3), np.uint8), frame="cam_optical")
    for each in (mounts(*((*link, place) for link in links)), cloud(np.ones((9, 3)), "l"), picture):
        rig.feed(Message(*each))
    assert rig.camera_mounts("/tf_static") == {"cam_optical"}


@pytest.mark.parametrize("topic", ["/oak/stereo/disparity", "/zed/depth/confidence", "/seg/mask"])
def test_an_image_that_was_computed_from_a_cameras_is_no_camera(topic):
    rig, message = Rig(), Message(*image(topic, np.ones((4, 4, 1), np.uint8), "mono8"))
    rig.feed(message)
    assert rig.sensor_of(message).kind is not Kind.CAMERA


def spinning(elevations):
    turn, rise = (
        each.ravel()
        for each in np.meshgrid(np.radians(np.arange(0, 360.0)), np.radians(elevations), indexing="ij")
    )
    reach = np.random.default_rng(0).uniform(8, 30, len(turn))[:, None]
    return reach * np.column_stack([np.cos(turn) * np.cos(rise), np.sin(turn) * np.cos(rise), np.sin(rise)])


def test_cross_sensor_goes_by_elevation_where_lasers_are_numbered_by_firing(bench):
    xyz = spinning([step + offset for step in range(-15, 1, 2) for offset in (0, 16)])
    rigged = bench([cloud(xyz, "lidar", laser_id=np.arange(len(xyz)) % 16)])
    thinned = rigged.faulted("{type: cross_sensor, params: {fraction: 0.5}}")[LIDAR.topic]
    left = xyz_of(thinned)
    assert set(np.degrees(np.arcsin(left[:, 2] / np.linalg.norm(left, axis=1))).round()) == set(
        range(-15, 16, 4)
    )


def test_lasers_that_do_not_show_in_a_moved_cloud_are_not_guessed(bench):
    tilted = Transform.from_rotation(Rotation.from_euler("y", 20, degrees=True), (1, 0, 1.8))
    rigged = bench([cloud(tilted.apply(spinning(range(-15, 16, 2))), "base_link")])
    said = rigged.run("{type: beam_loss}", "sensors: {/lidar/points: {origin: [1, 0, 1.8]}}")
    assert (said.status, "its lasers do not show" in said.err) == (2, True)


def test_robots_that_share_a_tf_topic_have_their_own_lidars():
    rig, place = Rig(), Transform.from_yaw(0, (0, 0, 1))
    links = [
        link
        for name in ("r1", "r2")
        for link in (("map", f"{name}/base_link"), (f"{name}/base_link", f"{name}/l"))
    ]
    scans = (cloud(np.ones((9, 3)), f"{name}/l", f"/{name}/points") for name in ("r1", "r2"))
    for each in (mounts(*((*link, place) for link in links)), *scans):
        rig.feed(Message(*each))
    assert rig.lidars("/r2/points") == ["/r2/points"]


@pytest.mark.parametrize(
    ("topic", "corner"), [("/cam0/image_raw", 0), ("/depthai/left/image_raw", 900), ("/cam1", 60000)]
)
def test_a_12_bit_camera_is_one_whatever_its_first_pixels_or_its_makers_name(topic, corner):
    pixels = np.random.default_rng(0).integers(200, 6000, (64, 64, 1)).clip(0, 4095).astype(np.uint16)
    pixels[0, :16] = corner
    rig, message = Rig(), Message(*image(topic, pixels, "mono16"))
    sensor = rig.sensor_of(message)
    assert (sensor.kind, sensor.bit_depth) == (Kind.CAMERA, 12)


def test_one_robots_boxes_are_not_laid_on_anothers_lidar(bench):
    _, time, tf = mounts(("base_link", "lidar", Transform.from_yaw(0, (0, 0, 1))))
    trees = [on(f"/{robot}/tf_static", types.TF_MESSAGE, tf, time) for robot in ("r1", "r2")]
    boxes = on("/r1/labels", types.DETECTIONS_3D, boxes_bytes([(9, 0, 0, 4, 2, 2, 0)]))
    rigged = bench([*trees, boxes, cloud(spinning(range(-15, 16, 2)), "lidar", "/r2/points")])
    said = rigged.run("{type: hide_object, params: {boxes: /r1/labels}}")
    assert (said.status, "/r2/points is of /r2" in said.err) == (2, True)


@pytest.mark.parametrize("has_tf", [True, False])
def test_the_published_sun_is_in_the_front_camera_only(bench, has_tf):
    yaws = {"front": 0, "front_left": 55, "front_right": -55, "back_left": 110, "back": 180}
    dark = np.zeros((60, 80, 3), np.uint8)
    images = [image(f"/camera/{name}/image_raw", dark, frame=f"camera_{name}") for name in yaws]
    links = [
        ("base_link", f"camera_{name}", turned(0, 0, yaw) @ BODY_FROM_OPTICAL) for name, yaw in yaws.items()
    ]
    (sun,) = (each for each in SUITES["nuscenes-c"].specs(None) if each.type == "strong_sunlight")
    sent = bench([mounts(*links)] * has_tf + images).faulted(sun.model_dump_json(exclude_defaults=True))
    assert [name for name in yaws if pixels_of(sent[f"/camera/{name}/image_raw"]).any()] == ["front"]
