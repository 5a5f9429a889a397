"""A message on its way through a stack of faults."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..messages import types
from ..messages.cloud import Cloud
from ..messages.compressed_image import CompressedImage
from ..messages.image import Image
from ..messages.packet import Packet
from ..messages.points import read_points, write_points
from ..messages.transforms import Transforms

Encoder = Callable[[Any], bytes]


class Draft:
    """Decodes when a fault first needs the content, and encodes only what a fault changed."""

    def __init__(self, packet: Packet) -> None:
        self._packet = packet
        self._opened: tuple[Any, Encoder] | None = None
        self._changed: Any = None

    def take(self, kind: type) -> Any:
        if kind is Packet:
            return self.packet()
        if self._opened is None:
            self._opened = _open(self._packet)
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


def _open(packet: Packet) -> tuple[Any, Encoder]:
    """The content that faults work on, and the way from changed content back to bytes."""
    if packet.stream.is_tf:
        return Transforms.decode(packet.data), Transforms.encode
    if packet.stream.msgtype == types.POINT_CLOUD:
        cloud = Cloud.decode(packet.data)
        before = read_points(cloud)
        return before, lambda after: write_points(cloud, before, after).encode()
    image = (Image if packet.stream.msgtype == types.IMAGE else CompressedImage).decode(packet.data)
    return image.picture(), lambda picture: image.with_picture(picture).encode()
