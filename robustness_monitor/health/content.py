"""One message's content, reduced to what the checks need."""

import zlib
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from corruption_injector.messages import types
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.cloud import Cloud
from corruption_injector.messages.compressed_image import CompressedImage
from corruption_injector.messages.image import Image
from corruption_injector.messages.message import Message
from corruption_injector.rig.kinds import is_lidar_or_camera

from .alignment import GreenChannel, Outline
from .image_measures import measure_image
from .scan_measures import measure_scan

_STAMP = slice(4, 12)
_FRAME_START = 16


@dataclass(frozen=True, eq=False)
class Content:
    fingerprint: int | None  # None: empty, which a healthy sensor may be for any length of time
    levels: dict[str, float] = field(default_factory=dict)
    grid: NDArray[np.int32] | None = None
    outline: Outline | None = None
    view: GreenChannel | None = None


def read_content(packet: Message) -> Content:
    stream = packet.stream
    if stream.msgtype == types.POINT_CLOUD:
        cloud = Cloud.decode(packet.data)
        scan = measure_scan(cloud)
        if not is_lidar_or_camera(stream):
            return Content(scan.fingerprint)
        return Content(
            scan.fingerprint, scan.levels, scan.grid, Outline(stream.topic, cloud.header, scan.edges)
        )
    if stream.msgtype in (types.IMAGE, types.COMPRESSED_IMAGE) and is_lidar_or_camera(stream):
        image = (Image if stream.msgtype == types.IMAGE else CompressedImage).decode(packet.data)
        photo = measure_image(image.picture())
        return Content(
            photo.fingerprint, photo.levels, view=GreenChannel(stream.topic, image.header, photo.green)
        )
    return opaque_content(packet)


def opaque_content(packet: Message) -> Content:
    """Of any type: all that follows the header, less the copies of its stamp that objects carry."""
    frame = packet.frame_id
    if frame is None:
        body = packet.data[_STAMP.start :]
    else:
        body = packet.data[_FRAME_START + len(frame.encode()) :]
        body = body.replace(packet.data[_STAMP], b"") if packet.stamp else body
    body = body.rstrip(b"\0")  # DDS may pad it
    return Content(zlib.crc32(body) if body else None)


def precompile_kernels() -> None:
    """Compiling on a live message would make every other topic late."""
    points = np.ones(4, [(name, "<f4") for name in "xyz"])
    points["x"][0] = np.nan
    measure_scan(Cloud.from_records(Header(0, ""), points))
    Image.from_pixels(Header(0, ""), np.zeros((2, 2, 2), np.uint8), "yuyv").picture()
