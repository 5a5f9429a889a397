"""The topics and frames that every converted recording shares."""

from collections.abc import Iterable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ..geometry.transform import Floats, Transform
from ..messages import types
from ..messages.camera_info import CameraInfo
from ..messages.cdr import Header
from ..messages.cloud import Cloud
from ..messages.image import Image
from ..messages.label_meta import META_SUFFIX, LabelMeta
from ..messages.objects import Objects
from ..messages.transforms import Edge, Transforms
from .topic import Message, Topic

LIDAR_TOPIC = "/lidar/points"
LABELS_TOPIC = "/labels"
MAP_FRAME, BASE_FRAME, LIDAR_FRAME = "map", "base_link", "lidar"

Link = tuple[str, str, Transform]  # parent, child, transform

_topic = cache(Topic.standard)


def camera_frame(side: str) -> str:
    return f"camera_{side}"


def cloud_message(stamp: int, records: NDArray[np.void]) -> Message:
    cloud = Cloud.from_records(Header(stamp, LIDAR_FRAME), records)
    return Message(_topic(LIDAR_TOPIC, types.POINT_CLOUD), stamp, cloud.encode())


def camera_messages(side: str, stamp: int, rgb: NDArray[np.uint8], intrinsics: Floats) -> list[Message]:
    header = Header(stamp, camera_frame(side))
    info = CameraInfo.rectified(header, rgb.shape[0], rgb.shape[1], intrinsics)
    image = Image.from_pixels(header, rgb, "rgb8")
    return [
        Message(_topic(f"/camera/{side}/camera_info", types.CAMERA_INFO), stamp, info.encode()),
        Message(_topic(f"/camera/{side}/image_raw", types.IMAGE), stamp, image.encode()),
    ]


def tf_message(stamp: int, links: Iterable[Link], *, static: bool = False) -> Message:
    edges = tuple(Edge.of(Header(stamp, parent), child, transform) for parent, child, transform in links)
    return Message(
        _topic("/tf_static" if static else "/tf", types.TF_MESSAGE), stamp, Transforms(edges).encode()
    )


def label_messages(labels: Objects, meta: LabelMeta) -> list[Message]:
    return [
        Message(_topic(LABELS_TOPIC + META_SUFFIX, types.STRING), meta.stamp, meta.encode()),
        Message(_topic(LABELS_TOPIC, types.DETECTIONS_3D), meta.stamp, labels.encode()),
    ]
