"""What tf and CameraInfo say about where the sensors are."""

import math
from contextlib import suppress

import numpy as np

from corruption_injector.durations import MILLISECOND, SECOND
from corruption_injector.errors import InputError
from corruption_injector.geometry.tf_tree import NoTransformError, TfTree
from corruption_injector.geometry.transform import Floats, Transform
from corruption_injector.messages import types
from corruption_injector.messages.camera_info import CameraInfo
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.message import Stream
from corruption_injector.messages.topic_names import camera_info_topic
from corruption_injector.messages.transforms import Transforms

RIG_TYPES = (types.TF_MESSAGE, types.CAMERA_INFO)
VEHICLE_FRAME = "base_link"
SAME_INSTANT = 5 * MILLISECOND
MOTION_SPAN = 300 * MILLISECOND
MOVED_METRES, TURNED_RADIANS = 0.03, 0.005


class Rig:
    def __init__(self) -> None:
        self._tree = TfTree()
        self._infos: dict[str, CameraInfo] = {}

    def hear(self, stream: Stream, data: bytes) -> None:
        with suppress(InputError):  # the checks that need it wait for a good one
            if stream.msgtype == types.CAMERA_INFO:
                self._infos[stream.topic] = CameraInfo.decode(data)
                return
            transforms = Transforms.decode(data)
            transforms.add_to(self._tree, is_static=stream.is_static_tf)

    def forget_motion(self) -> None:
        self._tree.forget_motion()

    def is_moving(self, frame: str, stamp: int) -> bool | None:
        """None if tf does not say."""
        if self._tree.root(frame) == self._tree.static_root(frame):
            return None
        try:
            step = self._travel(frame, stamp - MOTION_SPAN, stamp)
        except NoTransformError:
            return None
        turn = np.linalg.norm(step.rotation - np.eye(3)) / math.sqrt(2)
        return bool(np.linalg.norm(step.translation) > MOVED_METRES or turn > TURNED_RADIANS)

    def heading(self, frame: str) -> float:
        """Degrees from the vehicle's front to the frame's x, or 0 if that is not known."""
        try:
            rotation = self._tree.lookup(VEHICLE_FRAME, frame, 0).rotation
        except NoTransformError:
            return 0.0
        return math.degrees(math.atan2(rotation[1, 0], rotation[0, 0]))

    def intrinsics(self, topic: str, frame: str, size: tuple[int, int]) -> Floats | None:
        """From the CameraInfo beside an image, or else one in its frame."""
        others = (info for info in self._infos.values() if info.header.frame_id == frame)
        info = self._infos.get(camera_info_topic(topic)) or next(others, None)
        return info.best_projection if info and (info.width, info.height) == size else None

    def mount(self, camera: Header, lidar: Header) -> tuple[Transform, bool] | None:
        """From the LiDAR to the camera, and whether that is static."""
        with suppress(NoTransformError):
            transform = self._tree.lookup(camera.frame_id, lidar.frame_id, camera.stamp)
            return transform, self._tree.is_rigid(camera.frame_id, lidar.frame_id)
        return None

    def drive(self, lidar: Header, until: int) -> Transform:
        """From the LiDAR at its stamp to the LiDAR at another."""
        if abs(until - lidar.stamp) > SAME_INSTANT:
            with suppress(NoTransformError):
                return self._travel(lidar.frame_id, lidar.stamp, until)
        return Transform.identity()

    def _travel(self, frame: str, start: int, end: int) -> Transform:
        before, after = (
            self._tree.lookup(self._tree.root(frame), frame, at, SECOND // 5) for at in (start, end)
        )
        return after.inverse() @ before
