"""The same scene, told in other frames and through other lenses, gets the same score."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from monitoring import DETECTIONS, LABELS, PERIOD, car, feed, finished, only
from samples import SECOND, write_bag
from scipy.spatial.transform import Rotation

from corruption_injector.geometry.boxes import Boxes
from corruption_injector.geometry.pinhole import BODY_FROM_OPTICAL
from corruption_injector.geometry.transform import IDENTITY, Transform
from corruption_injector.messages import types
from corruption_injector.messages.camera_info import CameraInfo
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.message import Stream
from corruption_injector.messages.objects import ImageObjects, Objects
from corruption_injector.messages.transforms import Edge, Transforms
from corruption_injector.rig.rig import Rig
from corruption_injector.rig.rig_file import parse_rig_file
from robustness_monitor.monitor.monitor import Monitor
from robustness_monitor.monitor.settings import MonitorSettings

LIDAR_MOUNT = Transform.from_yaw(0, (1.5, 0, 1.8))
TURNS = {
    "tilted": Rotation.from_euler("yx", (35, 20), degrees=True),
    "inverted": Rotation.from_euler("x", 180, degrees=True),
    "camera_optical": Rotation.from_matrix(BODY_FROM_OPTICAL.rotation),
}
MOUNTS = {"lidar": LIDAR_MOUNT} | {
    name: Transform.from_rotation(turn, (2, 1, 1)) for name, turn in TURNS.items()
}
FRAMES = (*MOUNTS, "base_link", "map")


def tf(topic, time, stamp, *edges):
    return Stream.of(topic, types.TF_MESSAGE), time, Transforms(edges).encode()


def drive(path, labels_frame, detections_frame, namespace=""):
    """Static tf is recorded last, beside a zero quaternion that nothing uses."""
    rng, messages = np.random.default_rng(3), []
    for index in range(12):
        now, ego = SECOND + index * PERIOD, Transform.from_yaw(1 + index / 9, (300 + index, -200, 7))
        messages.append(tf(f"{namespace}/tf", now, now, Edge.of(Header(now, "map"), "base_link", ego)))
        rows = rng.uniform((-45, -25, -1, 3.8, 1.7, 1.4, -3), (45, 25, -0.9, 4.5, 2, 1.6, 3), (9, 7))
        found = rows + rng.normal(0, 1, rows.shape) * (1, 0.7, 0.02, 0, 0, 0, 0.05)
        for topic, frame, boxes in ((LABELS, labels_frame, rows), (DETECTIONS, detections_frame, found)):
            pose = {**MOUNTS, "base_link": IDENTITY, "map": ego.inverse()}[frame]
            moved = Boxes.upright(boxes).transformed(pose.inverse() @ LIDAR_MOUNT)
            listing = Objects.labels(Header(now, frame), moved, ["car"] * 9, [""] * 9)
            listing = replace(listing, scores=rng.random(9)) if topic is DETECTIONS else listing
            messages.append((Stream.of(*topic), now, listing.encode()))
    mounts = [Edge.of(Header(0, "base_link"), name, mount) for name, mount in MOUNTS.items()]
    unused = Edge(Header(0, "base_link"), "unused", (0, 0, 0), (0, 0, 0, 0))
    return write_bag(path, [*messages, tf(f"{namespace}/tf_static", now + SECOND, 0, *mounts, unused)])


def figures(cli, bag):
    run = cli("monitor", bag, "--json", "--protocol=nuscenes").json()["detectors"][0]["run"]
    waymo = cli("score", "--protocol=waymo", "--detections", bag, "--json").json()
    own = [run[name] for name in ("frames", "labels", "ap", "precision", "displacement")]
    return [*own, run["protocol"]["mean_ap"], *numbers(waymo)]


def numbers(value):
    if isinstance(value, dict):
        return [number for each in value.values() for number in numbers(each)]
    return [value] if isinstance(value, float) else []


@pytest.mark.parametrize("seed", range(len(FRAMES)))
def test_frames_and_namespaces_change_no_figure(cli, tmp_path, seed):
    rng, plain = np.random.default_rng(seed), figures(cli, drive(tmp_path / "plain", "lidar", "lidar"))
    disguised = drive(tmp_path / "other", FRAMES[seed], str(rng.choice(FRAMES)), ("", "/robot1")[seed % 2])
    assert (plain[0], 0.5 < plain[2] < 1, any(plain[6:])) == (12, True, True)
    assert figures(cli, disguised) == pytest.approx(plain, abs=1e-5)


@pytest.mark.parametrize(
    ("binning", "corner", "bend"),
    [(2, (0, 0), 0), (1, (300, 100), 0), (1, (0, 0), -0.35), (2, (200, 80), -0.3)],
)
def test_a_perfect_2d_detector_gets_full_marks_through_any_lens(cli, tmp_path, binning, corner, bend):
    intrinsics, distortion = (
        np.array([[700.0, 0, 640], [0, 700, 360], [0, 0, 1]]),
        np.array([bend, 0.1 * bool(bend), 0, 0, 0]),
    )
    info = replace(
        CameraInfo.rectified(Header(SECOND, "camera_optical"), 1280, 720, intrinsics),
        distortion_model="plumb_bob",
        distortion=distortion,
        binning=(binning, binning),
        region=(*corner, 720 - corner[1], 1280 - corner[0], False),
    )
    boxes = Boxes.upright([(30, -22, 0, 4, 2, 1.5, 0), (20, 2, 0, 4, 2, 1.5, 1)])
    seen = boxes.transformed(BODY_FROM_OPTICAL.inverse()).corners().reshape(-1, 3)
    pixels = cv2.projectPoints(seen, np.zeros(3), np.zeros(3), intrinsics, distortion)[0].reshape(2, 8, 2)
    low, high = ((each - corner) / binning for each in (pixels.min(axis=1), pixels.max(axis=1)))
    rows = np.column_stack([(low + high) / 2, high - low, np.zeros(2)])
    found = ImageObjects(info.header, rows, ("car",) * 2, np.ones(2), ("",) * 2)
    labels = Objects.labels(Header(SECOND, "lidar"), boxes, ["car"] * 2, [""] * 2)
    messages = [
        tf("/tf_static", SECOND, 0, Edge.of(Header(0, "lidar"), "camera_optical", BODY_FROM_OPTICAL)),
        (Stream.of("/camera/camera_info", types.CAMERA_INFO), SECOND, info.encode()),
        (Stream.of(*LABELS), SECOND, labels.encode()),
        (Stream.of(DETECTIONS[0], types.DETECTIONS_2D), SECOND, found.encode()),
    ]
    run = cli("monitor", write_bag(tmp_path / "bag", messages), "--json").json()["detectors"][0]["run"]
    assert (run["labels"], run["ap"], run["displacement"] < 1) == (2, 1, True)


@pytest.mark.parametrize(
    ("text", "late_tf", "cause"),
    [
        ("base_frame: chassis", "/tf_static", "base_frame 'chassis'"),
        ("sensors: {/labels: {tf: /r2/tf}}", "/r2/tf_static", "tf topic '/r2/tf'"),
    ],
)
def test_no_frame_is_scored_until_tf_has_what_the_rig_file_names(text, late_tf, cause):
    monitor = Monitor(MonitorSettings(), rig=Rig(parse_rig_file(text)))
    for now, topic, child in ((SECOND, "/tf_static", "lidar"), (9 * SECOND, late_tf, "chassis")):
        edges = Transforms((Edge.of(Header(0, "base_link"), child, IDENTITY),))
        feed(monitor, (topic, types.TF_MESSAGE), edges.encode(), now)
        for stream in (LABELS, DETECTIONS):
            feed(monitor, stream, car(now), now)
    detector = only(finished(monitor))
    assert (detector.run.frames, [cause in each for each in detector.left_out]) == (1, [True])
