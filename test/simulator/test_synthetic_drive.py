from dataclasses import replace

import cv2
import numpy as np
import pytest

from corruption_injector.geometry.pinhole import project
from corruption_injector.messages.camera_info import CameraInfo
from corruption_injector.messages.cloud import Cloud
from corruption_injector.messages.cloud_points import read_points
from corruption_injector.messages.image import Image
from corruption_injector.messages.label_meta import LabelMeta
from corruption_injector.messages.objects import Objects
from corruption_injector.messages.transforms import Transforms
from corruption_injector.simulator import radar
from corruption_injector.simulator.drive import SyntheticDrive


@pytest.fixture(scope="module")
def frame():
    return {message.topic: message.data for message in SyntheticDrive(1, 2).frame(0)}


@pytest.fixture(scope="module")
def mounts(frame):
    return {edge.child: edge.transform for edge in Transforms.decode(frame["/tf_static"]).edges}


def test_the_seed_alone_decides_a_frame():
    assert SyntheticDrive(1, 2).frame(7) == SyntheticDrive(1, 30).frame(7)
    assert SyntheticDrive(1, 2).frame(7) != SyntheticDrive(2, 2).frame(7)


def test_each_ring_is_one_beam(frame):
    cloud = Cloud.decode(frame["/lidar/points"])
    points, rings = read_points(cloud), cloud.column("ring")[0]
    elevations = np.degrees(np.arcsin(points.xyz[:, 2] / points.ranges))
    assert set(rings) == set(range(64))
    np.testing.assert_allclose(elevations, np.linspace(-24.8, 2, 64)[rings], atol=0.01)
    assert 0 < points.intensity.min() < 0.1 < 0.6 < points.intensity.max() <= 1


def test_labels_hold_the_points_that_their_meta_counts(frame, mounts):
    labels, meta = Objects.decode(frame["/labels"]), LabelMeta.decode(frame["/labels/meta"])
    xyz = mounts["lidar"].apply(read_points(Cloud.decode(frame["/lidar/points"])).xyz)
    roomy = replace(labels.boxes, sizes=labels.boxes.sizes + np.array([0.15, 0.15, -0.06]))
    counts = np.array([entry.points for entry in meta.objects])
    np.testing.assert_allclose(roomy.count_inside(xyz), counts, rtol=0.2, atol=5)
    assert set(labels.classes) == {"car", "pedestrian"}
    assert (counts == 0).any()  # some are hidden
    assert {round(entry.velocity[0]) for entry in meta.objects} >= {-9, 0, 8}


def test_stereo_depth_agrees_with_the_lidar_through_tf_and_camera_info(frame, mounts):
    left, right = (Image.decode(frame[f"/camera/{side}/image_raw"]).channels() for side in ("left", "right"))
    disparity = cv2.StereoSGBM_create(0, 96, 5, P1=600, P2=2400).compute(left, right) / 16
    info = CameraInfo.decode(frame["/camera/left/camera_info"])
    to_camera = mounts["camera_left"].inverse() @ mounts["lidar"]
    xyz = to_camera.apply(read_points(Cloud.decode(frame["/lidar/points"])).xyz)
    pixels = project(info.projection, xyz)
    seen = (pixels > (96, 0)).all(axis=1) & (pixels < (info.width - 1, info.height - 1)).all(axis=1)
    column, row = np.rint(pixels[seen]).astype(int).T
    baseline = np.linalg.norm(mounts["camera_left"].translation - mounts["camera_right"].translation)
    assert seen.sum() > 5000
    assert np.mean(np.abs(disparity[row, column] - info.intrinsics[0, 0] * baseline / xyz[seen, 2]) < 1.5) > 0.8


def test_radar_objects_err_as_their_covariance_says_and_stay_in_view(frame, mounts):
    labels, sent = (Objects.decode(frame[topic]) for topic in ("/labels", "/radar/objects"))
    truth = labels.boxes.transformed(mounts[sent.header.frame_id].inverse()).centers[:, :2]
    rng, squares, found, false = np.random.default_rng(0), [], np.zeros(len(truth)), 0
    for _ in range(200):
        objects = radar.detect(sent.header, labels, False, rng)
        errors = objects.boxes.centers[:, None, :2] - truth
        distances = np.einsum("kli,kij,klj->kl", errors, np.linalg.inv(objects.covariances[:, :2, :2]), errors)
        is_real = distances.min(axis=1) < 16
        squares += distances.min(axis=1)[is_real].tolist()
        found[distances.argmin(axis=1)[is_real]] += 1
        false += (~is_real).sum()
    assert np.mean(squares) == pytest.approx(2, abs=0.15)
    assert false / 200 == pytest.approx(1.5, abs=0.3)
    assert 170 < found.max() < 200
    assert not found[np.abs(truth[:, 1]) > truth[:, 0] + 3].any()
    assert len(sent) > 3
