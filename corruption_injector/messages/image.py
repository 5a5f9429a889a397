"""sensor_msgs/Image, viewed through its own encoding and row step."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from . import cdr, types
from .cdr import DecodeError, Header
from .content import DepthImageError, UnsupportedContentError

# The channel order and bytes per channel of each encoding. OpenCV's own names mean BGR.
_LAYOUTS = {
    **{f"{order}{8 * size}": (order, size) for order in ("rgb", "bgr", "rgba", "bgra") for size in (1, 2)},
    "mono8": ("m", 1),
    "mono16": ("m", 2),
    "8UC1": ("m", 1),
    "8UC3": ("bgr", 1),
    "8UC4": ("bgra", 1),
}
DEPTH_ENCODINGS = ("16UC1", "32FC1", "64FC1")


@dataclass(frozen=True, eq=False)
class Picture:
    """What camera faults work on: (height, width, 3) RGB or (height, width, 1) grey, of 8 or 16 bits."""

    pixels: NDArray[Any]

    @property
    def white(self) -> int:
        return int(np.iinfo(self.pixels.dtype).max)

    @classmethod
    def from_channels(cls, channels: NDArray[Any], order: str) -> Picture:
        colour = channels[..., :3].astype(channels.dtype.newbyteorder("="), copy=False)
        return cls(_swap_red_and_blue(colour) if order.startswith("bgr") else colour)

    def store(self, channels: NDArray[Any], order: str) -> None:
        """Write into `channels`, leaving any alpha as it is."""
        channels[..., :3] = _swap_red_and_blue(self.pixels) if order.startswith("bgr") else self.pixels


@dataclass(frozen=True, eq=False)
class Image:
    header: Header
    height: int
    width: int
    encoding: str
    is_bigendian: int
    step: int
    data: NDArray[np.uint8]

    @classmethod
    def decode(cls, data: bytes) -> Image:
        wire = cdr.deserialize(data, types.IMAGE)
        layout = (wire.height, wire.width, wire.encoding, wire.is_bigendian, wire.step)
        return cls(Header.from_wire(wire.header), *layout, wire.data)

    @classmethod
    def from_pixels(cls, header: Header, pixels: NDArray[np.uint8], encoding: str) -> Image:
        return cls(header, pixels.shape[0], pixels.shape[1], encoding, 0, pixels[0].size, pixels.ravel())

    def encode(self) -> bytes:
        layout = (self.height, self.width, self.encoding, self.is_bigendian, self.step)
        wire = cdr.build(types.IMAGE, self.header.to_wire(), *layout, cdr.NO_BYTES)
        return cdr.serialize_with_payload(wire, self.data)

    def channels(self) -> NDArray[Any]:
        """A (height, width, channels) view, in the image's own channel order."""
        order, size = self._layout()
        if self.step < self.width * len(order) * size or self.data.size < self.height * self.step:
            raise DecodeError(
                f"the image declares {self.width}x{self.height} {self.encoding} pixels in rows of "
                f"{self.step} bytes, but holds {self.data.size} bytes"
            )
        if not self.height * self.width:
            raise UnsupportedContentError("the image has no pixels")
        dtype = np.dtype(f"{'>' if self.is_bigendian else '<'}u{size}")
        shape, strides = (self.height, self.width, len(order)), (self.step, len(order) * size, size)
        return np.ndarray(shape, dtype, self.data.data, strides=strides)

    def picture(self) -> Picture:
        return Picture.from_channels(self.channels(), self._layout()[0])

    def with_picture(self, picture: Picture) -> Image:
        result = replace(self, data=self.data.copy())
        picture.store(result.channels(), self._layout()[0])
        return result

    def _layout(self) -> tuple[str, int]:
        if self.encoding in DEPTH_ENCODINGS:
            raise DepthImageError(f"{self.encoding} is a depth image")
        if self.encoding not in _LAYOUTS:
            raise UnsupportedContentError(
                f"the encoding '{self.encoding}' is not supported (use one of {', '.join(_LAYOUTS)})"
            )
        return _LAYOUTS[self.encoding]


def _swap_red_and_blue(pixels: NDArray[Any]) -> NDArray[Any]:
    return cv2.cvtColor(np.require(pixels, requirements="A"), cv2.COLOR_BGR2RGB)
