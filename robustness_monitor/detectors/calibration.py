"""The latest CameraInfo and tf that a detector has heard, and the images that they describe."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from corruption_injector.geometry.pinhole import camera_centre
from corruption_injector.geometry.tf_tree import NoTransformError, TfTree
from corruption_injector.geometry.transform import Floats, Transform
from corruption_injector.messages import types
from corruption_injector.messages.camera_info import CameraInfo
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.compressed_image import CompressedImage
from corruption_injector.messages.image import Image
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.picture import Picture
from corruption_injector.messages.transforms import Transforms


class UncalibratedError(Exception):
    """A frame cannot be answered with the calibration that has come so far."""


class Photo(NamedTuple):
    header: Header
    picture: Picture  # of uint8

    @classmethod
    def decode(cls, packet: Message) -> "Photo":
        image = (Image if packet.stream.msgtype == types.IMAGE else CompressedImage).decode(packet.data)
        picture = image.picture()
        if picture.pixels.dtype != np.uint8:
            picture = Picture((picture.pixels >> 8).astype(np.uint8), picture.is_bgr)
        return cls(image.header, picture)


class Camera(NamedTuple):
    intrinsics: Floats  # (3, 3), of the rectified image as it was sent
    pose: Transform  # of the rectified camera, in the image's frame


class Calibration:
    def __init__(self, info_topics: Sequence[str]) -> None:
        self.tree = TfTree()
        self._topics = info_topics
        self._infos: dict[str, CameraInfo] = {}

    def observe(self, stream: Stream, data: bytes) -> None:
        if stream.is_tf:
            Transforms.decode(data).add_to(self.tree, is_static=stream.is_static_tf)
        elif stream.topic in self._topics:
            self._infos[stream.topic] = CameraInfo.decode(data)

    def camera(self, number: int, photo: Photo) -> Camera:
        """The image may have been cropped as its CameraInfo says, and then binned or resized."""
        topic = self._topics[number]
        if (info := self._infos.get(topic)) is None:
            raise UncalibratedError(f"no CameraInfo has come on {topic}")
        if (projection := info.best_projection) is None:
            raise UncalibratedError(f"the K and P on {topic} are empty. Calibrate the camera")
        left, top, height, width, _ = info.region
        size = np.array(photo.picture.size)
        scale = size / (width or info.width or size[0], height or info.height or size[1])
        intrinsics = np.array(
            [
                [projection[0, 0] * scale[0], 0, (projection[0, 2] - left + 0.5) * scale[0] - 0.5],
                [0, projection[1, 1] * scale[1], (projection[1, 2] - top + 0.5) * scale[1] - 0.5],
                [0, 0, 1],
            ]
        )
        is_turned = np.allclose(info.rectification @ info.rectification.T, np.eye(3), atol=1e-3)
        turn = info.rectification.T if is_turned else np.eye(3)  # some drivers leave R at zero
        centre = camera_centre(np.vstack([projection[:2], (0, 0, 1, projection[2, 3])]))
        return Camera(intrinsics, Transform(turn, turn @ centre))

    def lookup(self, target: str, source: Header) -> Transform:
        try:
            return self.tree.lookup(target, source.frame_id, source.stamp)
        except NoTransformError as error:
            raise UncalibratedError(f"tf has {error}") from error
