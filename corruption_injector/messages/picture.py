"""What camera faults work on, whatever the encoding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..kernels import kernel_input

Pixels = NDArray[Any]
LUMA = (0.299, 0.587, 0.114)


@dataclass(frozen=True, eq=False)
class Picture:
    """An image's pixels as camera faults take them, whatever the encoding."""

    pixels: Pixels  # read-only (height, width, 3) colour or (height, width, 1) grey, uint8 or uint16
    is_bgr: bool = False  # the camera's own order is kept, since few faults care

    def __post_init__(self) -> None:
        native = self.pixels.astype(self.pixels.dtype.newbyteorder("="), copy=False)
        object.__setattr__(self, "pixels", kernel_input(np.atleast_3d(native)))

    @property
    def white(self) -> int:
        return (1 << 8 * self.pixels.itemsize) - 1

    @property
    def size(self) -> tuple[int, int]:
        """Width and height, as OpenCV takes them."""
        return self.pixels.shape[1], self.pixels.shape[0]

    def with_pixels(self, pixels: Pixels) -> Picture:
        """The same picture with new values. Floats are rounded and clipped."""
        if pixels.dtype != self.pixels.dtype:
            pixels = np.clip(np.rint(pixels), 0, self.white).astype(self.pixels.dtype)
        if np.atleast_3d(pixels).shape != self.pixels.shape:
            raise ValueError(f"the pixels have shape {pixels.shape}, not {self.pixels.shape}")
        return replace(self, pixels=pixels)

    def colour(self, rgb: Sequence[float]) -> tuple[float, ...]:
        """Red, green and blue from 0 to 1, as this picture's channel values."""
        if self.pixels.shape[2] == 1:
            return (float(np.dot(rgb, LUMA)) * self.white,)
        return tuple(float(value) * self.white for value in (rgb[::-1] if self.is_bgr else rgb))
