"""Brings each source's message into the frame and the moment of the fused boxes, through tf and CameraInfo."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from corruption_injector.datasets.standard_rig import BASE_FRAME
from corruption_injector.durations import MILLISECOND, SECOND
from corruption_injector.geometry.tf_tree import NoTransformError, TfTree
from corruption_injector.geometry.transform import Floats, Transform
from corruption_injector.messages.camera_info import CameraInfo
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.objects import ImageObjects, Objects

from .readings import Camera, Indices, Reading
from .scene import usual_variances

SAME_MOMENT = 5 * MILLISECOND
LEAST_VARIANCE, MOST_VARIANCE = 1e-6, 1e6
MAX_CAMERAS = 100
XYZ_YAW = np.array([0, 1, 2, 5])


class UnplacedError(Exception):
    """A message cannot be used with the tf and CameraInfo that have come so far."""


class SourceMessage(NamedTuple):
    """A source's message, and the rows of it that are to be fused."""

    objects: Objects | ImageObjects
    rows: Indices
    classes: list[str]
    scores: Floats


class Placer:
    def __init__(self, frame: str | None) -> None:
        self.tree = TfTree()
        self.frame, self._is_settled = frame, frame is not None
        self._infos: dict[str, tuple[str, CameraInfo]] = {}

    def add_camera(self, topic: str, info: CameraInfo) -> None:
        """Of two topics with one frame, the first by name is kept: in a stereo pair, the left."""
        frame = info.header.frame_id.lstrip("/")
        if topic <= self._infos[frame][0] if frame in self._infos else len(self._infos) < MAX_CAMERAS:
            self._infos[frame] = topic, info

    def choose_frame(self, messages: Sequence[SourceMessage]) -> None:
        """Unless one was named: base_link once tf leads there, and until then the first 3D source's own."""
        for said in () if self._is_settled else messages:
            header = said.objects.header
            with suppress(NoTransformError):
                self.tree.lookup(BASE_FRAME, header.frame_id, header.stamp)
                self.frame, self._is_settled = BASE_FRAME, True
            if self.frame is None and isinstance(said.objects, Objects):
                self.frame = header.frame_id

    def reading(self, said: SourceMessage, stamp: int, moment: int) -> Reading:
        objects, offset = said.objects, (moment - stamp) / SECOND
        pose = self._pose(Header(stamp, objects.header.frame_id), moment)
        if isinstance(objects, ImageObjects):
            centres, sizes = objects.boxes[said.rows, :2], np.abs(objects.boxes[said.rows, 2:4])
            boxes, camera = (
                np.hstack([centres - sizes / 2, centres + sizes / 2]),
                self._camera(objects.header, pose),
            )
            return Reading(
                stamp, said.classes, said.scores, boxes, hash(boxes.tobytes()), camera, offset=offset
            )
        own = objects.boxes[said.rows]
        placed = own.transformed(pose)
        boxes = np.column_stack([placed.centers, np.abs(placed.sizes), placed.yaws])
        covariances = _covariances(objects.covariances[said.rows], boxes, pose.rotation)
        fingerprint = hash(own.centers.tobytes())
        return Reading(
            stamp, said.classes, said.scores, boxes, fingerprint, None, covariances, pose.translation, offset
        )

    def _pose(self, header: Header, moment: int) -> Transform:
        """Across a gap in time, the vehicle's own motion is allowed for if tf has it."""
        if self.frame is None:
            raise UnplacedError(f"tf does not lead from '{header.frame_id}' to {BASE_FRAME}. Add --frame")
        if abs(moment - header.stamp) > SAME_MOMENT:
            with suppress(NoTransformError):
                fixed = self.tree.root(self.frame)
                then = self.tree.lookup(fixed, header.frame_id, header.stamp)
                return self.tree.lookup(self.frame, fixed, moment) @ then
        try:
            return self.tree.lookup(self.frame, header.frame_id, header.stamp)
        except NoTransformError as error:
            raise UnplacedError(f"tf has {error}") from error

    def _camera(self, header: Header, pose: Transform) -> Camera:
        if (known := self._infos.get(header.frame_id.lstrip("/"))) is None:
            raise UnplacedError(f"no CameraInfo has come with its frame '{header.frame_id}'")
        topic, info = known
        projection = info.best_projection
        if projection is None or not (
            info.width and info.height and abs(np.linalg.det(projection[:, :3])) > 1e-9
        ):
            raise UnplacedError(f"the camera on {topic} is not calibrated")
        left, top, height, width, _ = info.region
        across, down = (max(binning, 1) for binning in info.binning)
        cropping = np.array([[1 / across, 0, -left / across], [0, 1 / down, -top / down], [0, 0, 1]])
        is_turned = np.allclose(info.rectification @ info.rectification.T, np.eye(3), atol=1e-3)
        rectified = Transform(info.rectification if is_turned else np.eye(3), np.zeros(3)) @ pose.inverse()
        size = (width or info.width) / across, (height or info.height) / down
        return Camera(cropping @ projection @ rectified.matrix, *size)


def _covariances(reported: Floats, boxes: Floats, rotation: Floats) -> Floats | None:
    """Over x, y, z and yaw in the new frame. One that is no covariance is taken for unknown, which is all 0."""
    if not reported.any():
        return None
    full = np.where(np.isnan(reported), 0, reported.clip(-MOST_VARIANCE, MOST_VARIANCE))
    positions = (full[:, :3, :3] + full[:, :3, :3].transpose(0, 2, 1)) / 2
    variances = positions.diagonal(0, 1, 2)
    # A gap is filled before the turn, which would spread it.
    filling = np.where(variances > 0, LEAST_VARIANCE, usual_variances(boxes)[:, :3] - variances)
    positions += filling[:, None] * np.eye(3)
    is_known = (variances > 0).any(axis=1) & (np.linalg.eigvalsh(positions)[:, 0] > LEAST_VARIANCE / 2)
    covariances = np.zeros((len(boxes), 4, 4))
    covariances[:, :3, :3] = rotation @ positions @ rotation.T * is_known[:, None, None]
    turns = np.maximum(full.diagonal(0, 1, 2)[:, 3:], 0) @ rotation[2] ** 2
    covariances[:, 3, 3] = turns * (turns > LEAST_VARIANCE)
    return covariances
