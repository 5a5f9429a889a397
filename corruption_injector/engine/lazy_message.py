"""A message on its way through a stack of faults."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..faults.registry import content_kind
from ..messages import types
from ..messages.cloud import Cloud
from ..messages.cloud_points import read_points, write_points
from ..messages.compressed_image import CompressedImage
from ..messages.image import Image
from ..messages.laser_scan import LaserScan
from ..messages.object_list import Detections, ObjectList
from ..messages.packet import Packet
from ..messages.picture import Picture
from ..messages.points import PlanarPoints, Points
from ..messages.transforms import Transforms

Encoder = Callable[[Any], bytes]
GLANCE_STRIDE = 997


class LazyMessage:
    """Decodes when a fault first needs the content, and encodes only what a fault changed."""

    def __init__(self, packet: Packet) -> None:
        self._packet = packet
        self._opened: tuple[Any, Encoder] | None = None
        self._changed: Any = None

    def take(self, kind: type) -> Any:
        if kind is Packet:
            return self.packet()
        if self._opened is None:
            self._opened = open_message(self._packet)
        return self._opened[0] if self._changed is None else self._changed

    def put(self, result: Any) -> None:
        if isinstance(result, Packet):
            self._packet, self._opened = result, None
        else:
            self._changed = result

    def packet(self) -> Packet:
        if self._opened is not None and self._changed is not None:
            self._packet = replace(self._packet, data=self._opened[1](self._changed))
            self._opened = self._changed = None
        return self._packet


def open_message(packet: Packet) -> tuple[Any, Encoder]:
    """The content that faults work on, and the way from changed content back to bytes."""
    kind: Any = content_kind(packet.stream)
    if kind is Points:
        cloud = Cloud.decode(packet.data)
        points = read_points(cloud)
        return points, lambda after: write_points(cloud, points, after).encode()
    if kind is Picture:
        image = (Image if packet.stream.msgtype == types.IMAGE else CompressedImage).decode(packet.data)
        picture = image.picture()
        return picture, lambda after: image.with_picture(picture, after).encode()
    if kind is PlanarPoints:
        scan = LaserScan(packet.data)
        return scan.points, scan.encode
    if kind is ObjectList:
        detections = Detections(packet.data, packet.stream.msgtype)
        return detections.objects, detections.encode
    return kind.decode(packet.data), kind.encode


def is_unchanged(before: Any, after: Any) -> bool:
    """Whether a fault found nothing to do, as with no object in view."""
    if isinstance(before, Picture):
        return _is_equal(before.pixels, after.pixels)
    if isinstance(before, Points):
        is_same_echo = before.intensity is after.intensity or _is_equal(before.intensity, after.intensity)
        return is_same_echo and _is_equal(before.xyz, after.xyz)
    if isinstance(before, ObjectList):
        is_same_rest = after.appended == before.appended and (
            after.variance_gain == before.variance_gain or not len(after)
        )
        return is_same_rest and all(
            _is_equal(getattr(before, name), getattr(after, name)) for name in ("positions", "scores", "turns")
        )
    return before is after or (isinstance(before, Transforms) and before == after)


def _is_equal(first: NDArray[Any] | None, second: NDArray[Any] | None) -> bool:
    if first is None or second is None or first.shape != second.shape:
        return False
    first, second = first.reshape(-1), second.reshape(-1)
    return np.array_equal(first[::GLANCE_STRIDE], second[::GLANCE_STRIDE]) and np.array_equal(first, second)
