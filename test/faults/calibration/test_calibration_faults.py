import numpy as np
import pytest
from samples import (
    CAMERA,
    INFO,
    LIDAR,
    MS,
    SECOND,
    TF,
    TF_STATIC,
    cloud_bytes,
    engine_for,
    image_bytes,
    tf_bytes,
    through,
)
from scipy.spatial.transform import Rotation

from corruption_injector.messages.camera_info import CameraInfo
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.cloud import Cloud
from corruption_injector.messages.cloud_points import read_points
from corruption_injector.messages.image import Image
from corruption_injector.messages.transforms import Transforms

MOUNT = tf_bytes(("base", "lidar", 1.0))
INFO_BYTES = CameraInfo.rectified(
    Header(SECOND, "camera"), 100, 200, np.array([[200.0, 0, 100], [0, 200, 50], [0, 0, 1]])
).encode()


def at(seconds, faults, stream, data):
    engine, _ = engine_for(faults)
    engine.tick(0)
    engine.hear(INFO, INFO_BYTES)
    return engine.process(stream, data, round(seconds * SECOND))[0].data


def mount(data):
    return Transforms.decode(data).edges[0].transform


def yaw(data):
    return Rotation.from_matrix(mount(data).rotation).as_rotvec(degrees=True)[2]


def test_an_exact_error_replaces_the_random_one():
    bent = at(0, "[{type: spatial_misalignment, params: {frame: lidar, yaw: -2, y: 0.1}}]", TF, MOUNT)
    assert (yaw(bent), *mount(bent).translation) == pytest.approx((-2, 1, 0.1, 0))


def test_a_drift_grows_steadily():
    faults = "[{type: calibration_drift, params: {frame: lidar, yaw: 1, period: 2}}]"
    assert [yaw(at(seconds, faults, TF, MOUNT)) for seconds in (0, 1, 6)] == pytest.approx([0, 0.5, 3])


def test_static_tf_is_kept_vibrating_and_then_restored():
    engine, _ = engine_for(
        "[{type: calibration_vibration, duration: 1s, params: {frame: lidar, yaw: 2, frequency: 2}}]"
    )
    engine.process(TF_STATIC, MOUNT, 0)
    *shaking, restored = (output.data for now in range(0, 2 * SECOND, 10 * MS) for output in engine.tick(now))
    yaws = [yaw(data) for data in shaking]
    assert (len(yaws), restored) == (49, MOUNT)
    assert (min(yaws), max(yaws)) == pytest.approx((-2, 2), abs=0.02)
    assert yaws[:20] == pytest.approx(yaws[25:45])


def test_the_benchmarks_redraw_gives_each_frame_its_own_error():
    faults = "[{type: spatial_misalignment, params: {frame: lidar, redraw: true}}]"
    assert (
        len({yaw(at(0, faults, TF, tf_bytes(("base", "lidar", 1.0), stamp=stamp))) for stamp in range(5)}) == 5
    )


@pytest.mark.parametrize("name", ["spatial_misalignment", "calibration_drift", "calibration_vibration"])
def test_moving_the_points_looks_the_same_as_bending_tf(name):
    def xyz(data):
        return read_points(Cloud.decode(data)).xyz

    bent = at(7, f"[{{type: {name}, params: {{frame: lidar}}}}]", TF, MOUNT)
    moved = at(7, f"[{{type: {name}, params: {{frame: lidar, apply_to: data}}}}]", LIDAR, cloud_bytes())
    assert np.abs(xyz(moved) - xyz(cloud_bytes())).max() > 0.05
    np.testing.assert_allclose(mount(MOUNT).apply(xyz(moved)), mount(bent).apply(xyz(cloud_bytes())), atol=1e-4)


def test_pixels_move_as_the_camera_turns():
    pixels = np.zeros((100, 200, 1), np.uint8)
    pixels[49:52, 99:102] = 255
    output = at(
        0,
        "[{type: spatial_misalignment, params: {apply_to: data, pitch: 5}}]",
        CAMERA,
        image_bytes(pixels, "mono8"),
    )
    row, column, _ = np.argwhere(Image.decode(output).channels()).mean(axis=0)
    assert (row, column) == pytest.approx((50, 100 + 200 * np.tan(np.radians(5))), abs=0.6)


def test_wrong_intrinsics_change_k_and_p_alike():
    wrong = CameraInfo.decode(through("[{type: wrong_intrinsics, severity: 5}]", INFO, INFO_BYTES)[0])
    assert np.diag(wrong.intrinsics) == pytest.approx([220, 220, 1])
    assert np.linalg.norm(wrong.intrinsics[:2, 2] - (100, 50)) == pytest.approx(30)
    np.testing.assert_array_equal(wrong.projection[:, :3], wrong.intrinsics)
