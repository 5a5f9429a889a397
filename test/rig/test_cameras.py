from dataclasses import replace

import cv2
import numpy as np
import pytest
from disguises import DISGUISES, Binned, Cropped, pixels_of
from samples import CAMERA, MS, SECOND, payloads
from scenes import image, mounts, on, only

from corruption_injector.geometry.pinhole import BODY_FROM_OPTICAL
from corruption_injector.geometry.transform import Transform
from corruption_injector.messages import types
from corruption_injector.messages.camera_info import CameraInfo
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.compressed_image import CompressedImage

GREY = np.full((120, 320, 3), 90, np.uint8)
K = np.array([[100.0, 0, 160], [0, 100, 60], [0, 0, 1]])
RAW, TWIN = "/cam/image_raw", "/cam/image_raw/compressed"
MOUNT = ("base_link", "optical", BODY_FROM_OPTICAL)


def info(topic="/cam/camera_info", frame="optical", **changes):
    plain = CameraInfo.rectified(Header(SECOND, frame), 120, 320, K)
    return on(topic, types.CAMERA_INFO, replace(plain, **changes).encode())


def compressed(topic, pixels, time=SECOND, form="png"):
    sent = CompressedImage(Header(time, "optical"), form, cv2.imencode(".png", pixels)[1].ravel())
    return on(topic, types.COMPRESSED_IMAGE, sent.encode(), time)


def ghost(x, y):
    size = "length: 0.1, width: 0.4, height: 0.4"
    return f"{{type: ghost_obstacle, params: {{frame: base_link, x: {x}, y: {y}, z: -0.2, {size}}}}}"


def column(pixels):
    return np.nonzero((pixels != 90).any(axis=2))[1].mean()


@pytest.mark.parametrize("fault", [f"severity: 5, topic: {RAW}", f"severity: 2, topic: {RAW}", "severity: 2"])
def test_a_compressed_twin_is_black_in_the_same_frames(bench, fault):
    times = range(SECOND, 3 * SECOND, 100 * MS)
    rigged = bench([m for t in times for m in (compressed(TWIN, GREY, t), image(RAW, GREY, time=t))])
    rigged.run(f"{{type: black_frame, {fault}}}").ok()
    raw = [not pixels_of(data).any() for data in payloads(rigged.out, RAW)]
    assert raw == [
        not CompressedImage.decode(each).picture().pixels.any() for each in payloads(rigged.out, TWIN)
    ]
    assert sum(raw) == 20 if "5" in fault else 2 < sum(raw) < 15


def test_a_depth_transport_does_not_stop_a_fault_on_its_base_topic(bench):
    depth = compressed(f"{RAW}/compressedDepth", GREY, form="16UC1; compressedDepth png")
    after = bench([image(RAW, GREY), depth]).faulted(f"{{type: black_frame, severity: 5, topic: {RAW}}}")
    assert (pixels_of(after[RAW]).any(), after[depth.topic]) == (False, depth.data)


@pytest.mark.parametrize(
    ("topic", "has_holes", "is_depth"),
    [("/d/depth/image_rect", False, True), ("/d/image", True, True), ("/d/infra1/image", True, False)],
)
def test_depth_that_is_called_mono16_gets_no_fog(bench, topic, has_holes, is_depth):
    millimetres = np.arange(1500, 1500 + 40 * 30, dtype=np.uint16).reshape(30, 40)
    millimetres[:3] *= not has_holes
    millimetres[-1, -1] = 4095  # which shows a camera's bit depth
    sent = image(topic, millimetres, "mono16")
    after = bench([sent, image(RAW, GREY)]).faulted("{type: fog}")
    assert (after[topic] == sent.data, (pixels_of(after[RAW]) != GREY).any()) == (is_depth, True)


@pytest.mark.parametrize(("topic", "expected"), [(RAW, 160 - 100 * np.pi / 4), ("/cam/image_rect", 60)])
def test_a_fisheye_bends_only_its_raw_image(bench, topic, expected):
    rigged = bench(
        [mounts(MOUNT), info(distortion_model="equidistant", distortion=np.zeros(4)), image(topic, GREY)]
    )
    assert column(pixels_of(rigged.faulted(ghost(4, 4))[topic])) == pytest.approx(expected, abs=1)


def test_an_unsupported_lens_is_refused_unless_the_image_is_rectified(bench):
    rigged = bench([mounts(MOUNT), info(distortion_model="omni", distortion=np.ones(5)), image(RAW, GREY)])
    assert "distortion model 'omni'" in " ".join(rigged.run(ghost(4, 4)).err.split())
    after = rigged.faulted(ghost(4, 4), f"sensors: {{{RAW}: {{rectified: true}}}}")
    assert column(pixels_of(after[RAW])) == pytest.approx(60, abs=1)


def test_static_tf_holds_before_it_was_recorded(bench):
    rigged = bench([info(), image(RAW, GREY), mounts(MOUNT, time=3 * SECOND)])
    assert column(pixels_of(rigged.faulted(ghost(5, 1))[RAW])) == pytest.approx(140, abs=1)


def test_an_image_in_a_body_frame_still_looks_forward(bench):
    link = ("base_link", "camera_link", Transform.from_yaw(0))
    rigged = bench([mounts(link), info(frame="camera_link"), image(RAW, GREY, frame="camera_link")])
    assert column(pixels_of(rigged.faulted(ghost(5, 1))[RAW])) == pytest.approx(140, abs=1)


@pytest.mark.parametrize("has_left", [True, False])
@pytest.mark.parametrize(("in_tf", "in_p"), [(True, False), (False, True), (True, True)])
def test_a_stereo_baseline_counts_once(bench, in_tf, in_p, has_left):
    frame, right = "right_optical" if in_tf else "optical", "/stereo/right/image_rect"
    links = [MOUNT, *[("optical", frame, Transform.from_yaw(0, (0.5, 0, 0)))] * in_tf]
    projection = np.column_stack([K, (-100 * 0.5 * in_p, 0, 0)])
    infos = [info("/stereo/right/camera_info", frame, projection=projection)]
    infos += [info("/stereo/left/camera_info")] * has_left
    rigged = bench([mounts(*links), *infos, image(right, GREY, frame=frame)])
    assert column(pixels_of(rigged.faulted(ghost(5, 0))[right])) == pytest.approx(150, abs=1)


@pytest.mark.parametrize("name", ["binned", "cropped", "plumb_bob", "fisheye", "cropped_and_binned"])
def test_camouflage_lands_on_the_same_cars_through_any_lens(bench, name):
    disguise, messages = DISGUISES.get(name, Cropped() + Binned()), only("left", "tf", "labels")

    def painted(some):
        (clean,) = (each.data for each in some if each.topic == CAMERA.topic)
        return pixels_of(bench(some).faulted("{type: camouflage}")[CAMERA.topic]) != pixels_of(clean)

    marks = painted(messages).any(axis=2, keepdims=True).repeat(3, axis=2) * np.uint8(255)
    (marked,) = disguise.on([image(CAMERA.topic, marks)])
    expected, found = pixels_of(marked.data)[..., 0] > 127, painted(disguise.on(messages)).any(axis=2)
    assert (expected & found).sum() / (expected | found).sum() > 0.8


def test_a_twin_has_what_the_rig_file_says_of_its_raw_image(bench):
    rigged = bench([mounts(MOUNT), info("/calibration", "other"), compressed(TWIN, GREY)])
    assert "needs /cam/camera_info" in rigged.run(ghost(5, 1)).err
    after = rigged.faulted(ghost(5, 1), f"sensors: {{{RAW}: {{camera_info: /calibration}}}}")
    assert column(CompressedImage.decode(after[TWIN]).picture().pixels) == pytest.approx(140, abs=1)
