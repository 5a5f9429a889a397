"""One message's content, reduced to what the checks need."""

import math
import zlib
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from corruption_injector.geometry.transform import Transform
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.cloud import Cloud
from corruption_injector.messages.codecs import cloud_of, content_of, decode
from corruption_injector.messages.depth_images import decode_depth
from corruption_injector.messages.image import Image
from corruption_injector.messages.message import Message
from corruption_injector.messages.object_list import ObjectList
from corruption_injector.messages.picture import Picture
from corruption_injector.messages.points import PlanarPoints, Points
from corruption_injector.messages.rvl import decode_rvl, encode_rvl
from corruption_injector.rig.level import decode_level
from corruption_injector.rig.sensor import Kind, Sensor

from .alignment import GreenChannel, Outline
from .depth import measure_depth
from .findings import Finding
from .image_measures import measure_image
from .laser import LaserView, measure_laser, wholly_covered
from .scan_measures import fingerprint_of, measure_scan
from .unfit import sick_states


@dataclass(frozen=True, eq=False)
class Content:
    """The measures of one message."""

    fingerprint: int | None  # None: empty, which a healthy sensor may be for any length of time
    levels: dict[str, float] = field(default_factory=dict)
    grid: NDArray[np.int32] | None = None
    outline: Outline | None = None
    view: GreenChannel | None = None
    coverage: LaserView | None = None  # of a LaserScan
    findings: tuple[Finding, ...] = ()  # those that need neither measures nor a baseline


def read_content(message: Message, sensor: Sensor, *, is_dense: bool = False) -> Content:
    """Measure a LiDAR's scan, or an image of light or depth. Of others, little but the fingerprint is taken.

    `is_dense` says that it holds a LiDAR's or a depth camera's ranges, and so is never empty.
    """
    content, stamp = content_of(message.stream), message.stamp or 0
    if content is Points:
        if sensor.kind is not Kind.LIDAR or "origin" in sensor.unknown:
            points = decode(message, sensor.conventions).content
            is_blind = is_dense and not len(points)
            return Content(
                fingerprint_of(points), findings=tuple(sick_states({"points": 0} if is_blind else {}))
            )
        scan = measure_scan(cloud_of(message) or _as_cloud(message, sensor), sensor)
        outline = Outline(message.topic, Header(stamp, sensor.frame), sensor.mount.apply(scan.edges))
        return Content(scan.fingerprint, scan.levels, scan.grid, outline)
    if content is PlanarPoints and sensor.kind is Kind.LIDAR:
        levels, coverage = measure_laser(message, sensor)
        fingerprint = opaque_content(message).fingerprint if levels["points"] else None
        return Content(fingerprint, levels, coverage=coverage, findings=tuple(wholly_covered(coverage)))
    if content is Picture and sensor.kind is Kind.DEPTH and is_dense:
        return Content(*measure_depth(decode_depth(message, sensor.conventions).content.metres))
    if content is ObjectList:
        is_valid = np.isfinite(decode(message).content.positions).all()
        finding = Finding("invalid", 0 if is_valid else math.inf, "an object's position is not a number")
        return Content(opaque_content(message).fingerprint, findings=(finding,))
    if content is Picture and sensor.kind is Kind.CAMERA:
        photo = measure_image(decode_level(message, sensor).content)
        view = GreenChannel(message.topic, Header(stamp, sensor.frame), photo.green)
        return Content(photo.fingerprint, photo.levels, view=view)
    return opaque_content(message)


def _as_cloud(message: Message, sensor: Sensor) -> Cloud:
    """For a type with a codec of the user's own, which gives points and no fields."""
    points = decode(message, sensor.conventions).content
    records = np.zeros(len(points), [(name, "<f4") for name in (*"xyz", "intensity")])
    records["x"], records["y"], records["z"] = points.xyz.T
    if points.intensity is not None:
        records["intensity"] = points.intensity * (sensor.intensity_max or 1.0)
    return Cloud.from_records(Header(message.stamp or 0, message.frame_id or ""), records)


def opaque_content(message: Message) -> Content:
    """Return the fingerprint of a message of any type."""
    return Content(zlib.crc32(body) if (body := message.body) else None)


def precompile_kernels() -> None:
    """Compiling on a live message would make every other topic late."""
    points = np.ones(4, [(name, "<f4") for name in "xyz"])
    points["x"][0] = np.nan
    measure_scan(Cloud.from_records(Header(0, ""), points), Sensor(level=Transform.from_yaw(1)))
    decode_rvl(encode_rvl(np.ones((2, 2), np.uint16)))
    Image.from_pixels(Header(0, ""), np.zeros((2, 2, 2), np.uint8), "yuyv").picture()
