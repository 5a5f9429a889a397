import re

import numpy as np
import pytest
from disguises import DISGUISES, UNNAMED_LIDAR, CloudIn, Namespaced, moved_cloud, xyz_of
from samples import LASER, LIDAR, SECOND, STORE, laser_bytes
from scenes import cloud, mounts, on, only
from scipy.spatial.transform import Rotation

from corruption_injector.geometry.pinhole import BODY_FROM_OPTICAL
from corruption_injector.geometry.transform import Transform
from corruption_injector.messages import types
from corruption_injector.messages.cloud import Cloud
from corruption_injector.rig.origin import BeamRuns
from corruption_injector.rig.rig import Rig


def scan():
    return only("lidar")[0].data


def count(bench, messages, faults, rig=None):
    return len(xyz_of(bench(messages).faulted(faults, rig)[LIDAR.topic]))


def without_tf(messages):
    return [each for each in messages if not each.stream.is_tf]


def shuffled(messages):
    """As after a voxel filter, which leaves no trace of the beams."""
    (sent,) = (each for each in messages if each.topic == LIDAR.topic)
    points = Cloud.decode(sent.data)
    mixed = points.take(np.random.default_rng(0).permutation(points.width))
    return [each.with_data(mixed.encode()) if each is sent else each for each in messages]


@pytest.mark.parametrize("has_tf", [True, False])
def test_light_rain_keeps_a_cloud_that_is_far_from_the_origin_of_map(bench, has_tf):
    messages = DISGUISES["in_map"].on(only("lidar", "tf"))
    kept = count(bench, messages if has_tf else without_tf(messages), "{type: rain, severity: 1}")
    assert kept == pytest.approx(count(bench, only("lidar"), "{type: rain, severity: 1}"), abs=30)
    assert kept / len(xyz_of(scan())) == pytest.approx(0.99, abs=0.002)


@pytest.mark.parametrize("change", [list, without_tf, shuffled])
def test_a_wet_road_costs_the_same_in_base_link(bench, change):
    messages, fault = change(CloudIn("base_link").on(only("lidar", "tf"))), "{type: wet_ground, severity: 5}"
    plain = count(bench, only("lidar"), fault)
    assert plain < 0.9 * len(xyz_of(scan()))
    assert count(bench, messages, fault) == pytest.approx(plain, rel=0.02)


def two_lidars():
    rear = mounts(("base_link", "lidar_rear", Transform.from_yaw(3, (-2, 0, 1))), time=only("tf")[0].time)
    return [*shuffled(CloudIn("base_link").on(only("lidar", "tf"))), rear]


@pytest.mark.parametrize(
    ("messages", "fault", "line", "filled"),
    [
        (two_lidars, "wet_ground", "frame: lidar", "frame: lidar"),
        (
            lambda: shuffled((CloudIn("base_link") + UNNAMED_LIDAR).on(only("lidar", "tf"))),
            "wet_ground",
            "origin: [X, Y, Z]",
            "origin: [0.8, 0, 1.75]",
        ),
        (lambda: without_tf(CloudIn("map").on(only("lidar", "tf"))), "fov_lost", "forward: x", "forward: x"),
    ],
)
def test_an_unknown_fact_stops_the_command_and_names_a_line_that_works(bench, messages, fault, line, filled):
    rigged, faults = bench(messages()), f"{{type: {fault}, severity: 5}}"
    stopped = rigged.run(faults)
    (advice,) = re.findall(r"`(sensors: .*)`", " ".join(stopped.err.split()))
    assert (stopped.status, line in advice, rigged.out.exists()) == (2, True, False)
    kept = len(xyz_of(rigged.faulted(faults, advice.replace(line, filled))[LIDAR.topic]))
    assert kept == pytest.approx(count(bench, only("lidar"), faults), rel=0.02)
    rigged.run("{type: density_decrease}").ok()  # which needs no such fact


@pytest.mark.parametrize(
    ("frame", "has_tf"), [("depth_optical", True), ("depth_optical", False), ("d435", True)]
)
def test_a_depth_camera_looks_along_its_z(bench, frame, has_tf):
    across, down = np.meshgrid(np.linspace(-1, 1, 41), np.linspace(-0.5, 0.5, 21))
    wall = np.column_stack([across.ravel(), down.ravel(), np.full(across.size, 2)])
    messages = [cloud(wall, frame, rgb=wall[:, 0]), *[mounts(("base_link", frame, BODY_FROM_OPTICAL))] * has_tf]
    kept = xyz_of(bench(messages).faulted("{type: fov_lost, params: {half_angle: 15}}")[LIDAR.topic])
    assert kept == pytest.approx(wall[np.abs(wall[:, 0]) < 2 * np.tan(np.radians(15))], abs=1e-6)


@pytest.mark.parametrize(
    ("gain", "outlier", "scale"), [(1, 1.5, 1), (1, 200, 1), (255, 4000, 255), (3000, 1, 4096)]
)
def test_one_bright_return_does_not_set_the_scale(bench, gain, outlier, scale):
    echoes = np.linspace(0.01, 1, len(xyz := xyz_of(scan())[::20])) * gain
    echoes[7] = outlier
    assert bench([cloud(xyz, "lidar", intensity=echoes)]).facts(LIDAR.topic)["intensity_max"] == scale


def test_each_robot_has_its_own_tf(bench):
    messages = only("lidar", "tf", "labels")
    hidden = bench(Namespaced().on(messages)).faulted(
        "{type: hide_object, severity: 5, params: {boxes: /robot1/labels}}"
    )
    xyz = xyz_of(hidden["/robot1/lidar/points"])
    assert xyz == pytest.approx(
        xyz_of(bench(messages).faulted("{type: hide_object, severity: 5}")[LIDAR.topic])
    )
    assert len(xyz) < len(xyz_of(scan()))


def ranges_of(data):
    return STORE.deserialize_cdr(data, types.LASER_SCAN).ranges


@pytest.mark.parametrize("empty", [60, 59.9, 61, 0, np.inf, np.nan])
def test_a_scanner_keeps_its_own_value_for_no_return(bench, empty):
    ranges = np.where(np.arange(181) % 3, 5, empty).astype(np.float32)
    rigged = bench([on(LASER.topic, types.LASER_SCAN, laser_bytes(ranges))])
    noisy = ranges_of(rigged.faulted("{type: gaussian_noise_lidar}")[LASER.topic])
    assert np.array_equal(noisy[::3], ranges[::3], equal_nan=True)
    assert 0.03 < noisy[1::3].std() < 0.09
    blocked = ranges_of(rigged.faulted("{type: sector_blockage, params: {width: 21}}")[LASER.topic])
    assert np.array_equal(blocked[80:101], np.full(21, ranges[0]), equal_nan=True)


def test_an_inverted_scanner_is_blocked_on_the_robots_left(bench):
    upside_down = Transform.from_rotation(Rotation.from_euler("x", np.pi), (0, 0, 0.3))
    sent = on(LASER.topic, types.LASER_SCAN, laser_bytes(np.full(181, 5), stamp=SECOND))
    rigged = bench([mounts(("base_link", "lidar", upside_down)), sent])
    blocked = rigged.faulted("{type: sector_blockage, params: {centre: 45, width: 5}}")[LASER.topic]
    assert (np.flatnonzero(np.isinf(ranges_of(blocked))) - 90).tolist() == [-47, -46, -45, -44, -43]


def test_repeated_static_tf_does_not_place_a_sensor_again():
    rig, messages = Rig(), CloudIn("base_link").on(only("lidar", "tf"))
    for each in messages:
        rig.feed(each)
    first = rig.sensor(LIDAR.topic)
    for each in messages:
        rig.feed(each)
    assert rig.sensor(LIDAR.topic) is first
    rig.feed(mounts(("base_link", "lidar", Transform.from_yaw(0, (0.9, 0, 1.75)))))
    assert rig.sensor(LIDAR.topic).origin == pytest.approx((0.9, 0, 1.75))


@pytest.fixture
def tried(monkeypatch):
    """The places that searches for an origin have tried."""
    tried, roughness = [], BeamRuns.roughness
    monkeypatch.setattr(
        BeamRuns, "roughness", lambda runs, place: tried.append(place) or roughness(runs, place)
    )
    around = BeamRuns.roughness_around
    monkeypatch.setattr(
        BeamRuns,
        "roughness_around",
        lambda runs, place, step: tried.extend([place] * 6) or around(runs, place, step),
    )
    return tried


def test_a_cloud_in_map_is_followed_from_its_last_origin(tried):
    rig, costs = Rig(), []
    for place in ((500, 300, 2), (501, 300.2, 2), (502.5, 300.4, 2), (-4000, 70, 30)):
        moved = moved_cloud(scan(), Transform.from_yaw(0.4, place), "map")
        tried.clear()
        assert rig.sensor_of(on(LIDAR.topic, types.POINT_CLOUD, moved)).origin == pytest.approx(place, abs=0.1)
        costs.append(len(tried))
    assert max(costs[1:3]) < costs[0] / 2


def scatter(seed, frame, centre=0):
    """Points in no order, which show no origin."""
    xyz = np.random.default_rng(seed).uniform((-6, -6, -2), (6, 6, 2), (200, 3))
    return cloud(xyz - np.median(xyz, axis=0) + centre, frame)


@pytest.mark.parametrize(
    ("frames", "centre", "is_known"), [(["map"], 0, True), (["map"], 300, False), (["map", "odom"], 0, True)]
)
def test_a_search_that_fails_is_repeated_ever_more_rarely(monkeypatch, frames, centre, is_known):
    rig, searches, origin = Rig(), [], BeamRuns.origin
    monkeypatch.setattr(BeamRuns, "origin", lambda runs: searches.append(runs) or origin(runs))
    for seed in range(40):
        for frame in frames:
            assert ("origin" not in rig.sensor_of(scatter(seed, frame, centre)).unknown) == is_known
    assert len(searches) == 7 * len(frames)


def test_a_search_among_points_in_no_order_is_given_up_at_once(tried):
    Rig().sensor_of(scatter(0, "map"))
    assert len(tried) <= 7


def test_a_scan_is_placed_at_once_after_clouds_that_showed_nothing():
    rig = Rig()
    for place in ((500, 300, 2), (-70, 40, 2)):
        for seed in range(6):
            assert "origin" in rig.sensor_of(scatter(seed, "map", 300)).unknown
        moved = on(LIDAR.topic, types.POINT_CLOUD, moved_cloud(scan(), Transform.from_yaw(0.4, place), "map"))
        assert rig.sensor_of(moved).origin == pytest.approx(place, abs=0.1)


def test_tf_that_keeps_changing_shape_starts_no_new_search(tried):
    rig = Rig()
    for each in CloudIn("base_link").on(only("lidar", "tf")):
        rig.feed(each)
    origin = rig.sensor(LIDAR.topic).origin
    assert tried
    tried.clear()
    for step in range(3):
        rig.feed(mounts(("base_link", "gripper", Transform.from_yaw(step, (3, 0, 0)))))
        assert rig.sensor(LIDAR.topic).origin == pytest.approx(origin)
    assert not tried


@pytest.mark.parametrize(
    ("peak", "is_whole", "fields", "scale"),
    [
        (100, False, (), 100),
        (60, False, ("ring",), 100),
        (99, True, (), 100),
        (99, True, ("ring",), 255),
        (47, True, (), 255),
        (120, True, (), 255),
    ],
)
def test_percentages_are_told_from_a_byte_with_nothing_bright_in_view(peak, is_whole, fields, scale):
    echoes = np.linspace(0, peak, len(xyz := xyz_of(scan())[::20]))
    more = dict.fromkeys(fields, echoes * 0)
    sent = cloud(xyz, "lidar", intensity=np.rint(echoes) if is_whole else echoes, **more)
    assert Rig().scales_of(sent).intensity_max == scale


@pytest.mark.parametrize(("peaks", "scale"), [((99, 80, 230, 70), 255), ((50, 99, 60), 100)])
def test_a_bag_is_read_ahead_for_its_brightest_returns(bench, peaks, scale):
    xyz = xyz_of(scan())[::20]
    clouds = [cloud(xyz, "lidar", intensity=np.rint(np.linspace(0, peak, len(xyz)))) for peak in peaks]
    messages = [each.at(SECOND * (1 + index)) for index, each in enumerate(clouds)]
    assert bench(messages).facts(LIDAR.topic)["intensity_max"] == scale


@pytest.mark.parametrize("fault", ["{type: rain, severity: 5}", "{type: fog, severity: 5}"])
def test_weather_does_the_same_to_percentages(bench, fault):
    xyz, echoes = xyz_of(scan()), Cloud.decode(scan()).column("intensity").ravel()
    shares, percent = (
        xyz_of(bench([cloud(xyz, "lidar", intensity=echoes * gain)]).faulted(fault)[LIDAR.topic])
        for gain in (1, 100)
    )
    assert percent == pytest.approx(shares, abs=1e-3)
