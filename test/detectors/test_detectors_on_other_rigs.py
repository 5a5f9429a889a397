"""Detectors find the same things however the rig is mounted, named and scaled."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
from disguises import CLOUD_FRAMES, LENSES, OTHER_NAMES, Namespaced, Renamed, in_frame, turned
from samples import CAMERA, LIDAR, MS, TF, TF_STATIC, write_bag

from corruption_injector.bags.bag_rig import read_rig
from corruption_injector.bags.reader import open_bag
from corruption_injector.geometry.pinhole import BODY_FROM_OPTICAL, project
from corruption_injector.messages import types
from corruption_injector.messages.camera_info import CameraInfo
from corruption_injector.messages.image import Image
from corruption_injector.messages.objects import Objects
from corruption_injector.messages.transforms import Edge, Transforms
from corruption_injector.rig.rig import Rig
from corruption_injector.rig.rig_file import parse_rig_file
from corruption_injector.runtime.loop import as_recorded, run
from corruption_injector.simulator import sensors
from corruption_injector.simulator.drive import SyntheticDrive
from robustness_monitor.detectors.catalogue import make_detector
from robustness_monitor.detectors.own import OwnDetector


@cache
def street():
    drive = SyntheticDrive(1, 15)
    frame = [each for each in drive.frame(48) if each.stream != TF]
    return [drive.frame(0)[0].at(frame[0].time), *frame]


def answers(detector, messages):
    messages = list(messages)
    detector.connect(list(dict.fromkeys(each.stream for each in messages)))
    return [Objects.decode(each.data) for each in run(as_recorded(messages), detector)]


def found(name, messages, rig=None):
    (objects,) = answers(make_detector(name, rig), messages)
    return objects


def worst_miss(objects, plain, chosen):
    assert chosen.sum() >= 2
    return np.linalg.norm(objects.boxes.centers - plain.boxes.centers[chosen, None], axis=2).min(axis=1).max()


def near_stereo_miss(messages):
    plain = found("stereo", street())
    is_near = (plain.scores > 0.5) & (plain.boxes.centers[:, 0] < 19)
    return worst_miss(found("stereo", messages), plain, is_near)


@pytest.mark.parametrize("frame", CLOUD_FRAMES)
def test_a_cloud_in_any_frame_gives_the_same_boxes_in_that_frame(frame):
    plain, other = found("lidar", street()), found("lidar", in_frame(street(), frame))
    assert (other.header.frame_id, len(other)) == (frame, len(plain))
    other = other.transformed(CLOUD_FRAMES[frame])
    np.testing.assert_allclose(other.boxes.corners(), plain.boxes.corners(), atol=0.02)
    np.testing.assert_allclose(other.covariances, plain.covariances, atol=0.01)


@pytest.mark.parametrize("name", ["lidar", "stereo"])
def test_names_do_not_matter_nor_does_a_rig_that_has_read_ahead(name, tmp_path):
    # Only "left" and "right" stay, by which a stereo pair is chosen when no topic is named.
    topics = {each.topic: each.topic.replace("/camera/", "/b/") for each in street()} | {LIDAR.topic: "/a"}
    messages = (Renamed(topics, OTHER_NAMES.frames) + Namespaced()).on(street())
    with open_bag(write_bag(tmp_path / "bag", messages)) as bag:
        for rig in (None, read_rig(bag)):
            np.testing.assert_allclose(
                found(name, messages, rig).boxes.corners(), found(name, street()).boxes.corners()
            )


def test_a_cloud_that_does_not_show_its_sensor_gets_no_answer_and_a_reason():
    (scan,) = (each for each in in_frame(street(), "map") if each.stream == LIDAR)
    detector = make_detector("lidar")
    detector.rig.state(LIDAR.topic, frame="lidar")
    assert answers(detector, [scan]) == []
    assert "'lidar', which tf lacks" in detector.blocked_reason


def test_no_answer_comes_before_a_static_tf_that_is_awaited():
    mount, *rest = in_frame(street(), "inverted_lidar")
    (scan,) = (each for each in rest if each.stream == LIDAR)
    detector = make_detector("lidar")
    detector.connect([LIDAR, TF_STATIC])
    detector.rig.await_static_tf(TF_STATIC.topic)
    assert detector.feed(scan) + detector.advance(scan.time + 500 * MS) == []
    assert detector.blocked_reason == "no message has come on /tf_static"
    (answer,) = detector.feed(mount.at(scan.time + 500 * MS))
    assert len(Objects.decode(answer.data)) == len(found("lidar", street()))


@pytest.mark.parametrize("form", LENSES)
def test_stereo_finds_the_same_near_cars_through_any_lens(form):
    assert near_stereo_miss(LENSES[form].on(street())) < 1


def test_a_baseline_in_both_tf_and_p_counts_once():
    def with_baseline(message):
        projection = np.column_stack([sensors.INTRINSICS, (-sensors.FOCAL_LENGTH * sensors.BASELINE, 0, 0)])
        return message.with_data(replace(CameraInfo.decode(message.data), projection=projection).encode())

    is_right = "/camera/right/camera_info".__eq__
    assert near_stereo_miss(with_baseline(each) if is_right(each.topic) else each for each in street()) < 1e-3


def test_a_stereo_pair_that_looks_down_finds_the_same_near_cars():
    turn = BODY_FROM_OPTICAL.inverse() @ turned(0, 7, 0) @ BODY_FROM_OPTICAL
    warp = sensors.INTRINSICS @ turn.rotation.T @ np.linalg.inv(sensors.INTRINSICS)

    def pitched(message):
        if message.msgtype == types.IMAGE:
            image = Image.decode(message.data)
            pixels = cv2.warpPerspective(image.channels(), warp, (image.width, image.height))
            return message.with_data(Image.from_pixels(image.header, pixels, "rgb8").encode())
        if message.stream == TF_STATIC:
            edges = Transforms.decode(message.data).edges
            edges = tuple(Edge.of(each.header, each.child, each.transform @ turn) for each in edges)
            return message.with_data(Transforms(edges).encode())
        return message

    assert near_stereo_miss(map(pitched, street())) < 1


@pytest.mark.parametrize("form", LENSES)
def test_an_own_function_sees_the_same_shades_under_its_points(form):
    shades = []

    def detect(points, image, camera):
        pixels = project(camera, points[:, :3]).round()
        is_shown = ((pixels >= 0) & (pixels < image.shape[1::-1])).all(axis=1)
        columns, rows = pixels[is_shown].astype(int).T
        shades.append(np.full(len(points), np.nan))
        shades[-1][is_shown] = image[rows, columns, 1]
        return [], [], []

    left = [each for each in street() if each.stream == CAMERA or each.msgtype != types.IMAGE]
    for messages in (left, LENSES[form].on(in_frame(left, "base_link"))):
        answers(OwnDetector("own", detect), messages)
    assert np.nanmedian(np.abs(shades[0] - shades[1])) <= 2  # resampling blurs the edges themselves


@pytest.mark.parametrize("name", ["lidar", "stereo"])
@pytest.mark.parametrize(
    "text",
    ["base_frame: base_lnik", f"sensors: {{{CAMERA.topic}: {{tf: /r/tf}}, {LIDAR.topic}: {{tf: /r/tf}}}}"],
)
def test_a_name_in_the_rig_file_that_tf_lacks_gives_no_answer_and_the_cause(name, text):
    detector = make_detector(name, Rig(parse_rig_file(text)))
    assert answers(detector, street()) == []
    assert "the rig file" in detector.blocked_reason
