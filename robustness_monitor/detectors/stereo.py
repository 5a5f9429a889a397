"""Stereo depth into the geometric detector. It expects rectified images from a roughly level camera."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from corruption_injector.geometry.pinhole import BODY_FROM_OPTICAL
from corruption_injector.geometry.transform import Floats, Transform
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.content import UnsupportedContentError
from corruption_injector.messages.message import Message
from corruption_injector.messages.objects import Objects
from corruption_injector.messages.points import Points

from . import lidar
from .base import Detector
from .box_fit import Outlines
from .calibration import Calibration, Camera, Photo, UncalibratedError
from .candidates import Candidates, Examine
from .cars import find_cars
from .sensors import DetectorInput
from .stereo_depth import StereoPair, stereo_cloud

MIN_BASELINE = 0.01
MAX_TURN = np.radians(15)  # between the two cameras
MAX_TILT = np.radians(30)  # of the frame that the boxes are given in
BASE_FRAME = "base_link"
DISPARITY_SIGMA = 0.25  # pixels of the shrunk images
CAR_DARKNESS = 0.6
CROSSWISE_COST = 3.0  # in log-odds. Outlines say little of heading, so the street's counts for more
# What ragged outlines add to a box's error at any range: x, y and z, and then its three angles.
OUTLINE_SIGMAS = (0.5, 0.4, 0.08, 0, 0, 0.25)


class StereoDetector(Detector):
    sensors = (DetectorInput.CAMERA, DetectorInput.RIGHT_CAMERA)
    needs_calibration = True

    def detect(self, frame: Sequence[Message], calibration: Calibration) -> bytes:
        left, right = map(Photo.decode, frame)
        if left.picture.size != right.picture.size:
            sizes = " and ".join("{}x{}".format(*photo.picture.size) for photo in (left, right))
            raise UnsupportedContentError(f"the images are {sizes}, and a stereo pair must be of one size")
        camera, other = calibration.camera(0, left), calibration.camera(1, right)
        baseline = _baseline(camera, other, left.header, right.header, calibration)
        rig = StereoPair(camera.intrinsics, other.intrinsics[0, 2], baseline)

        cloud = stereo_cloud(left.picture, right.picture, rig)
        found = lidar.detect(left.header, Points(cloud, None, np.arange(len(cloud))), partial(_find_cars, rig))
        found = replace(found, covariances=found.covariances + _added_covariances(found.boxes.centers, rig))
        return _in_upright_frame(found, camera.pose @ BODY_FROM_OPTICAL.inverse(), calibration).encode()

    def warm_up(self) -> None:
        lidar.warm_up()


def _baseline(camera: Camera, other: Camera, left: Header, right: Header, calibration: Calibration) -> float:
    """From P, as ROS's stereo calibration gives it, or else from tf."""
    centres = [each.pose.rotation.T @ each.pose.translation for each in (camera, other)]
    baseline = centres[1][0] - centres[0][0]
    if abs(baseline) < MIN_BASELINE:
        try:
            between = camera.pose.inverse() @ calibration.lookup(left.frame_id, right) @ other.pose
        except UncalibratedError as error:
            raise UncalibratedError(f"the right camera's P has no baseline, and {error}") from error
        if (np.trace(between.rotation) - 1) / 2 < np.cos(MAX_TURN):
            raise UncalibratedError(f"'{left.frame_id}' and '{right.frame_id}' do not look the same way")
        baseline = between.translation[0]
    if baseline <= -MIN_BASELINE:
        raise UncalibratedError("the second camera is left of the first. Name the left topic first")
    if baseline < MIN_BASELINE:
        raise UncalibratedError("neither P nor tf puts the two cameras side by side. Calibrate them as a pair")
    return float(baseline)


def _find_cars(rig: StereoPair, outlines: Outlines, examine: Examine) -> Candidates:
    """Cars alone: a person is a few pixels wide, and most of what matching leaves of one is noise."""
    outlines = outlines.copy()
    blur = DISPARITY_SIGMA * outlines["x"] ** 2 / rig.depth_scale
    for inset in ("low_inset", "high_inset"):
        outlines[inset] = np.maximum(outlines[inset] - blur, 0)
    outlines["darkness"] = CAR_DARKNESS  # images say nothing of it, which must not count against a car
    return find_cars(outlines, examine, CROSSWISE_COST)


def _added_covariances(centres: Floats, rig: StereoPair) -> Floats:
    """An error in disparity moves a box along its line of sight, by an amount that grows with depth squared."""
    shifts = centres * centres[:, :1] * DISPARITY_SIGMA / rig.depth_scale
    covariances = np.tile(np.diag(np.square(OUTLINE_SIGMAS)), (len(centres), 1, 1))
    covariances[:, :3, :3] += shifts[:, :, None] * shifts[:, None, :]
    return covariances


def _in_upright_frame(found: Objects, to_optical: Transform, calibration: Calibration) -> Objects:
    """In the vehicle's frame, where distances over the ground are x and y. Without tf, in the camera's own."""
    header, move = found.header, to_optical
    for frame_id in (BASE_FRAME, calibration.tree.static_root(header.frame_id)):
        with suppress(UncalibratedError):
            to_frame = calibration.lookup(frame_id, header) @ to_optical
            if to_frame.rotation[2, 2] > np.cos(MAX_TILT):
                header, move = Header(header.stamp, frame_id), to_frame
                break
    turn = np.kron(np.eye(2), move.rotation)
    return replace(
        found, header=header, boxes=found.boxes.transformed(move), covariances=turn @ found.covariances @ turn.T
    )
