"""What health sees in scans and images."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from health_rig import PERIOD, START, drive, faulted, reasons, seconds, watch
from samples import (
    CAMERA,
    INFO,
    LIDAR,
    SECOND,
    TF,
    TF_STATIC,
    cloud_bytes,
    image_bytes,
    point_dtype,
    read_bag,
    tf_bytes,
)

from corruption_injector.datasets import standard_rig
from corruption_injector.messages.cloud import Cloud
from corruption_injector.messages.image import Image
from corruption_injector.messages.message import Message, Stream
from robustness_monitor.health.watchdog import Health, HealthSettings

PAIR = (LIDAR, CAMERA, INFO, TF_STATIC)


def hit(stream, fault, messages=None):
    return watch(
        faulted(messages or drive(1, stream), f"[{{start: 0.6, topic: {stream.topic}, type: {fault}}}]")
    )


@pytest.mark.parametrize(
    ("stream", "fault", "check", "words"),
    [
        (LIDAR, "sector_blockage, severity: 2", "sector", "front 40 degrees empty"),
        (LIDAR, "sector_blockage, params: {centre: -135, width: 62}", "sector", "rear right 60 degrees empty"),
        (LIDAR, "beam_loss", "rings", "of 52 downward lasers silent"),
        (LIDAR, "density_decrease", "count", "82% of the usual points"),
        (LIDAR, "density_decrease, params: {fraction: 1}", "count", "no points"),
        (LIDAR, "fog", "attenuation", "far echoes"),
        (LIDAR, "snow, severity: 5", "clutter", "near clutter"),
        (LIDAR, "gaussian_noise_lidar", "range_noise", "range noise 0.06"),
        (LIDAR, "lidar_crosstalk", "range_noise", "strays"),
        (CAMERA, "gaussian_noise_camera, params: {sigma: 0.04}", "pixel_noise", "pixel noise 4."),
        (CAMERA, "impulse_noise_camera", "pixel_noise", "speckles"),
        (CAMERA, "fog", "contrast", "usual"),
        (CAMERA, "defocus", "sharpness", "blurred"),
        (CAMERA, "motion_blur", "sharpness", "blurred"),
        (CAMERA, "darkness", "exposure", "dark"),
        (CAMERA, "brightness", "exposure", "overexposed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_gets_its_reason(stream, fault, check, words):
    history = hit(stream, fault)
    assert seconds(history.alarms[0].start) == pytest.approx(0.8)
    assert words in reasons(history)[check]


def test_blur_shows_through_a_real_cameras_noise():
    blurred = faulted(drive(1, CAMERA), "[{type: defocus, start: 0.6}]")
    history = watch(faulted(blurred, "[{type: gaussian_noise_camera, params: {sigma: 0.01}}]"))
    assert list(reasons(history)) == ["sharpness"]


def test_a_slow_ramp_is_not_absorbed_and_an_alarm_teaches_nothing():
    health = Health((), HealthSettings(SECOND // 2))
    messages = faulted(drive(6, LIDAR), "[{type: density_decrease, start: 0.6, ramp: 4, duration: 4.6}]")
    watch(messages[:6], health)
    learnt = health.baseline().model_dump()
    (alarm,) = watch(messages[6:], health).alarms
    assert seconds(alarm.start) == pytest.approx(3.0, abs=0.2)  # 10% are gone by 2.8 s
    assert 5.2 < seconds(alarm.end) < 6
    assert health.baseline().model_dump() == learnt


def reshaped(data, form):
    cloud = Cloud.decode(data)
    x, y, ring = (cloud.column(name).ravel() for name in ("x", "y", "ring"))
    points = np.zeros(len(x), point_dtype("kitti"))
    for name in points.dtype.names:
        points[name] = cloud.column(name).ravel()
    turn = np.arctan2(y, x) % (2 * np.pi)
    if form == "organised":
        grid = np.full((64, 1440), np.nan, points.dtype)
        grid[ring, np.rint(turn * 1440 / (2 * np.pi)).astype(int) % 1440] = points
        return cloud_bytes(grid, cloud.header.stamp)
    order = np.lexsort([turn, ring]) if form == "ring by ring" else np.random.default_rng(0).permutation(len(x))
    return cloud_bytes(points[order][None], cloud.header.stamp)


@pytest.mark.parametrize(
    ("form", "checks"),
    [("organised", {"rings", "count"}), ("ring by ring", {"rings", "count"}), ("shuffled", {"count"})],
)
def test_lost_beams_show_without_a_ring_field(form, checks):
    messages = faulted(drive(0.9, LIDAR), "[{type: beam_loss, start: 0.6}]")
    history = watch([(stream, time, reshaped(data, form)) for stream, time, data in messages])
    assert [(seconds(alarm.start), set(alarm.reasons)) for alarm in history.alarms] == [(0.8, checks)]


def test_a_side_is_the_vehicles_if_tf_gives_the_mount():
    turned = standard_rig.tf_message(
        START, [("base_link", "lidar", standard_rig.Transform.from_yaw(np.pi / 2))], static=True
    )
    history = hit(
        LIDAR, "sector_blockage, params: {centre: 90}", [(TF_STATIC, START, turned.data), *drive(1, LIDAR)]
    )
    assert reasons(history) == {"sector": "left 60 degrees empty"}


def recoded(time, data, form):
    pixels = Image.decode(data).channels()
    if form == "jpeg":
        jpeg = cv2.imencode(".jpg", pixels)[1].tobytes()
        message = standard_rig.jpeg_messages("left", time, jpeg, pixels.shape[:2], np.eye(3))[1]
        return message.stream, time, message.data
    grey = pixels[..., 1:2].copy()
    return (
        CAMERA,
        time,
        image_bytes(grey if form == "mono8" else grey * np.uint16(257), form, time, row_padding=4),
    )


@pytest.mark.parametrize("form", ["jpeg", "mono8", "mono16"])
def test_any_encoding_is_judged(form):
    messages = faulted(drive(1, CAMERA), "[{type: defocus, start: 0.6}]")
    history = watch([recoded(time, data, form) for _, time, data in messages])
    assert [(seconds(alarm.start), list(alarm.reasons)) for alarm in history.alarms] == [(0.8, ["sharpness"])]


def test_a_depth_image_may_freeze():
    depths = [np.full((8, 8, 1), min(index, 9) + 1, np.uint16) for index in range(13)]
    times = range(START, START + 13 * PERIOD, PERIOD)
    history = watch(
        [(CAMERA, at, image_bytes(depth, "16UC1", at)) for at, depth in zip(times, depths, strict=True)]
    )
    assert list(reasons(history)) == ["frozen"]


@pytest.mark.parametrize(
    ("sigma", "speed", "is_frozen"), [(0, 0, False), (0, 5, True), (0.01, 0, True), (0, None, True)]
)
def test_only_a_noiseless_camera_that_stands_may_repeat_itself(sigma, speed, is_frozen):
    noisy = faulted(drive(1.2, CAMERA), f"[{{type: gaussian_noise_camera, params: {{sigma: {sigma}}}}}]")
    messages = []
    for stream, time, data in faulted(noisy, "[{type: stuck_frame, start: 0.6}]"):
        if speed is not None:
            messages.append((TF, time, tf_bytes(("map", "camera_left", speed * seconds(time)), stamp=time)))
        messages.append((stream, time, data))
    assert list(reasons(watch(messages))) == ["frozen"] * is_frozen


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("spatial_misalignment, params: {frame: camera_left, pitch: 1}", "has changed by 1.0 degrees"),
        ("wrong_intrinsics", "its calibration to /lidar/points has changed"),
        (f"spatial_misalignment, topic: {CAMERA.topic}, params: {{apply_to: data, pitch: 1}}", "edges 1."),
    ],
)
@pytest.mark.parametrize("order", [1, -1], ids=["scan first", "image first"])
def test_a_camera_that_no_longer_agrees_with_the_lidar(fault, reason, order):
    messages = sorted(
        drive(1.4, *PAIR), key=lambda each: (each[1], order * (each[0] == CAMERA) + (each[0] == LIDAR) / 2)
    )
    messages = [each for each in messages if each[0] != TF_STATIC or each[1] == START]
    (alarm,) = watch(faulted(messages, f"[{{start: 0.6, type: {fault}}}]")).alarms
    assert alarm.topic == CAMERA.topic
    assert reason in alarm.reasons["alignment"]


def test_a_sick_lidar_does_not_blame_the_camera():
    history = hit(LIDAR, "stuck_frame", drive(1.8, *PAIR))
    assert [alarm.topic for alarm in history.alarms] == [LIDAR.topic]


def test_junk_is_an_alarm_and_never_a_crash():
    rng, messages = np.random.default_rng(0), drive(1.2, *PAIR)
    cut = [
        (stream, time, data[: rng.integers(60)] if time > START + 6 * PERIOD else data)
        for stream, time, data in messages
    ]
    assert [sensor.checks[0] for sensor in watch(cut).sensors] == ["unreadable"] * 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [0, 1, 5000])
def test_any_numbers_give_a_baseline_that_can_be_saved(size):
    rng, health = np.random.default_rng(size), Health((), HealthSettings(SECOND // 2))
    for time in range(START, START + SECOND, PERIOD):
        points = rng.integers(0, 256, (1, size, 16), np.uint8).view(point_dtype("kitti"))[..., 0]
        health.feed(Message(LIDAR, time, cloud_bytes(points, time)))
        pixels = rng.integers(0, 256, (min(size, 50) or 1, size // 100 or 1, 3), np.uint8)
        health.feed(Message(CAMERA, time, image_bytes(pixels, stamp=time)))
    baseline = health.baseline()
    assert (CAMERA.topic in baseline.sensors, LIDAR.topic in baseline.sensors) == (True, size > 1)  # or blind
    assert baseline.from_json(baseline.model_dump_json()) == baseline


def test_a_radars_cloud_is_not_judged_as_a_lidars():
    radar, health = replace(LIDAR, topic="/radar/points"), Health((), HealthSettings(SECOND // 4))
    scans = [(time, reshaped(data, "shuffled")) for _, time, data in drive(0.4, LIDAR)]
    watch([(stream, *scan) for scan in scans for stream in (LIDAR, radar)], health)
    assert [bool(health.baseline().sensors[each.topic].levels) for each in (LIDAR, radar)] == [True, False]


@pytest.fixture(scope="module")
def clip(kitti_bag):
    streams = {each.topic: each for each in (*PAIR, TF, Stream.of("/imu", "sensor_msgs/msg/Imu"))}
    return [
        (streams[topic], time, data)
        for topic, time, data in read_bag(kitti_bag("tracking"))
        if topic in streams
    ]


def test_real_kitti_is_well_and_its_outlines_match(clip):
    health = Health((), HealthSettings(SECOND // 2))
    history = watch(clip, health)
    assert (history.alarms, [sensor.state for sensor in history.sensors]) == ([], ["ok"] * 3)
    assert abs(health.baseline().sensors[CAMERA.topic].alignment.offset) < 0.2


def test_faults_show_on_real_kitti(clip):
    faults = "[{type: beam_loss, start: 0.6}, {type: fog, start: 0.6}, {type: defocus, start: 0.6}]"
    assert {"rings", "attenuation", "contrast", "sharpness"} <= set(reasons(watch(faulted(clip, faults))))
