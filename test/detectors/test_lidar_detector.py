import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher
from samples import LAYOUTS, LIDAR, cloud_bytes, payloads, random_points, scan_bytes

from corruption_injector.geometry.transform import Transform
from corruption_injector.messages.cloud import Cloud
from corruption_injector.messages.cloud_points import read_points
from corruption_injector.messages.message import Message
from corruption_injector.messages.objects import Objects
from corruption_injector.render.solids import Shape, placed, solid
from corruption_injector.simulator import props, sensors
from robustness_monitor.detectors import box_fit, clusters, ground, rays
from robustness_monitor.detectors.lidar import LidarDetector, precompile


def detect_message(data):
    detector = LidarDetector()
    detector.connect([LIDAR])
    (answer,) = detector.feed(Message(LIDAR, 0, data))
    return answer.data


def scene(*things, height=1.75, slope=0.0):
    floor = solid(Shape.BLOCK, (0, 0, -1), (400, 400, 1), (0.3, 0.3, 0.3))
    pose = Transform.from_yaw(0, (0, 0, height))
    points, _ = sensors.scan(np.concatenate([floor, *things]), pose, np.random.default_rng(0))
    return np.column_stack([points["x"], points["y"], points["z"] + slope * points["x"], points["intensity"]])


def confident(scan):
    found = Objects.decode(detect_message(scan_bytes(scan.astype(np.float32))))
    return found, np.flatnonzero(found.scores >= 0.5)


@pytest.mark.parametrize(("x", "y", "yaw"), [(12, 4, 0), (25, 0, 0), (-9, -6, 0.6), (15, -3, 1.4)])
@pytest.mark.parametrize(("height", "slope"), [(1.75, 0), (2.2, 0.05)])
def test_a_car_gets_one_box_with_its_pose(x, y, yaw, height, slope):
    car = props.car(np.random.default_rng(0))
    found, (index,) = confident(scene(placed(car.solids, (x, y, 0), yaw), height=height, slope=slope))
    assert found.classes[index] == "car"
    assert found.boxes.centers[index] == pytest.approx([x, y, car.size[2] / 2 - height + slope * x], abs=0.6)
    assert abs(np.sin(found.boxes.yaws[index] - yaw)) < 0.1
    assert np.linalg.eigvalsh(found.covariances[index]).min() > 0


def test_a_far_car_is_less_certain_than_a_near_one():
    car = props.car(np.random.default_rng(0)).solids
    found, indices = confident(scene(placed(car, (10, 4, 0), 0), placed(car, (32, -3, 0), 0)))
    near, far = indices[np.argsort(found.boxes.centers[indices, 0])]
    assert found.covariances[far, 0, 0] > 2 * found.covariances[near, 0, 0]


def test_a_pedestrian_is_told_from_street_furniture():
    rng = np.random.default_rng(0)
    things = (props.pedestrian(rng).solids, props.street_lamp(rng), props.litter_bin(rng), props.tree(rng))
    wall = solid(Shape.BLOCK, (0, -12, 0), (4, 0.3, 3), (0.5, 0.5, 0.5))
    found, (index,) = confident(
        scene(wall, *(placed(thing, (12, 5 * n, 0), 0) for n, thing in enumerate(things)))
    )
    assert found.classes[index] == "pedestrian"
    assert found.boxes.centers[index, :2] == pytest.approx([12, 0], abs=0.3)


@pytest.mark.parametrize(
    "scan",
    [np.zeros((0, 4)), np.full((9, 4), np.nan), np.full((9, 4), 1e30), np.full((1, 4), 5), np.full((99, 4), 5)],
    ids=["empty", "nan", "huge", "one", "same"],
)
def test_a_useless_scan_gets_an_empty_answer(scan):
    found, _ = confident(scan)
    assert (len(found), found.header.frame_id) == (0, "lidar")


def test_no_layout_needs_compiling_after_the_warm_up(drive_bag):
    modules = (box_fit, clusters, ground, rays)
    kernels = [value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)]
    precompile()
    compiled = [len(kernel.signatures) for kernel in kernels]
    for layout in LAYOUTS:
        for width in (1, 300):
            detect_message(cloud_bytes(random_points(layout, (1, width), big_endian=True)))
    detect_message(payloads(drive_bag, "/lidar/points")[0])
    assert [len(kernel.signatures) for kernel in kernels] == compiled


def test_the_unit_of_intensity_does_not_matter(drive_bag):
    points = read_points(Cloud.decode(payloads(drive_bag, "/lidar/points")[0]))
    unit, scaled = (confident(np.column_stack([points.xyz, points.intensity * scale]))[0] for scale in (1, 256))
    assert len(unit) > 3
    np.testing.assert_array_equal(unit.scores, scaled.scores)


@pytest.mark.parametrize(("layout", "cars"), [("object", 17), ("raw", 12), ("tracking", 16)])
def test_car_ap_on_real_kitti_frames(cli, kitti_bag, tmp_path, layout, cars):
    cli("detect", kitti_bag(layout), tmp_path / "out").ok()
    (clean,) = cli("monitor", tmp_path / "out", "--json").json()["detectors"]
    assert (clean["run"]["labels"], clean["run"]["availability"]) == (cars, 1)
    assert clean["run"]["ap"] >= 0.5
