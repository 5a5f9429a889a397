"""Image encodings. Each reads rows of bytes as a picture, and writes a changed picture back into them."""

from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from .cdr import DecodeError
from .content import DepthImageError, UnsupportedContentError
from .picture import Picture, Pixels

DEPTH_ENCODINGS = ("16UC1", "32FC1", "64FC1")

# ITU-R BT.601 with video levels, as cv_bridge assumes: black is Y 16 and chroma 128.
_YUV_FROM_RGB = np.array(
    [[65.481, 128.553, 24.966, 16], [-37.797, -74.203, 112, 128], [112, -93.786, -18.214, 128]]
) / (255, 255, 255, 1)
_RGB_FROM_YUV = np.linalg.inv(np.vstack([_YUV_FROM_RGB, [0, 0, 0, 1]]))[:3]


@dataclass(frozen=True, eq=False)
class Raster:
    """An image's bytes, and how they are laid out."""

    data: NDArray[np.uint8]
    height: int
    width: int
    step: int
    is_bigendian: bool = False

    def samples(self, per_row: int, size: int = 1) -> Pixels:
        """A (height, per_row) view."""
        return self.plane(0, self.height, per_row, self.step, size)

    def plane(self, offset: int, rows: int, per_row: int, step: int, size: int = 1) -> Pixels:
        if step < per_row * size or self.data.size < offset + rows * step:
            raise DecodeError(
                f"the image declares {self.width}x{self.height} pixels in rows of {self.step} bytes, "
                f"but holds {self.data.size} bytes"
            )
        dtype = np.dtype(f"{'>' if self.is_bigendian else '<'}u{size}")
        return np.ndarray((rows, per_row), dtype, self.data.data, offset, (step, size))


class PixelFormat(Protocol):
    def read(self, raster: Raster) -> Picture: ...

    def write(self, raster: Raster, before: Picture, after: Picture) -> None: ...


@dataclass(frozen=True)
class Interleaved:
    order: str  # "m" for mono
    size: int = 1

    def channels(self, raster: Raster) -> Pixels:
        return raster.samples(raster.width * len(self.order), self.size).reshape(
            raster.height, raster.width, -1
        )

    def read(self, raster: Raster) -> Picture:
        channels = self.channels(raster)
        if len(self.order) == 4:
            channels = cv2.cvtColor(Picture(channels).pixels, cv2.COLOR_RGBA2RGB)
        return Picture(channels, is_bgr=self.order.startswith("bgr"))

    def write(self, raster: Raster, before: Picture, after: Picture) -> None:
        channels = self.channels(raster)
        if len(self.order) == 4:
            with_alpha = cv2.cvtColor(after.pixels, cv2.COLOR_RGB2RGBA)
            cv2.insertChannel(cv2.extractChannel(Picture(channels).pixels, 3), with_alpha, 3)
            channels[:] = with_alpha
        else:
            channels[:] = after.pixels


@dataclass(frozen=True)
class Bayer:
    """Faults see colour, never the mosaic. Each site then takes its own colour back."""

    pattern: str
    size: int = 1

    def read(self, raster: Raster) -> Picture:
        # OpenCV names a pattern by the second row's second and third sites, so ROS's rggb is its BG.
        code = {"rggb": "BG", "bggr": "RG", "gbrg": "GR", "grbg": "GB"}[self.pattern]
        mosaic = Picture(raster.samples(raster.width, self.size)).pixels
        # Without a border, OpenCV gives the edge sites their neighbours' values.
        padded = cv2.copyMakeBorder(mosaic, 2, 2, 2, 2, cv2.BORDER_REFLECT_101)
        return Picture(cv2.cvtColor(padded, getattr(cv2, f"COLOR_Bayer{code}2RGB"))[2:-2, 2:-2])

    def write(self, raster: Raster, before: Picture, after: Picture) -> None:
        mosaic = raster.samples(raster.width, self.size)
        for site, colour in enumerate(self.pattern):
            row, column = divmod(site, 2)
            mosaic[row::2, column::2] = after.pixels[row::2, column::2, "rgb".index(colour)]


@dataclass(frozen=True)
class Yuv:
    layout: str  # the bytes of two pixels; or "nv" and the order in a separate chroma plane
    subsampling: tuple[int, int]  # down and across

    def read(self, raster: Raster) -> Picture:
        luma, *chroma = self._planes(raster)
        full = [cv2.resize(plane, luma.shape[::-1], interpolation=cv2.INTER_NEAREST) for plane in chroma]
        return Picture(cv2.transform(cv2.merge([np.ascontiguousarray(luma), *full]), _RGB_FROM_YUV))

    def write(self, raster: Raster, before: Picture, after: Picture) -> None:
        """The way through RGB rounds, so only what a fault changed is written."""
        is_changed = cv2.transform(cv2.absdiff(before.pixels, after.pixels), np.ones((1, 3)))
        for plane, values in zip(
            self._planes(raster), cv2.split(cv2.transform(after.pixels, _YUV_FROM_RGB)), strict=True
        ):
            size = plane.shape[::-1]
            where = cv2.resize(
                cv2.compare(is_changed, np.zeros_like(is_changed), cv2.CMP_GT),
                size,
                interpolation=cv2.INTER_AREA,
            )
            plane[:] = cv2.copyTo(cv2.resize(values, size, interpolation=cv2.INTER_AREA), where, plane.copy())

    def _planes(self, raster: Raster) -> tuple[Pixels, Pixels, Pixels]:
        """Views of Y, U and V."""
        down, across = self.subsampling
        if raster.height % down or raster.width % across:
            raise UnsupportedContentError(f"a {raster.width}x{raster.height} image cannot share chroma evenly")
        if not self.layout.startswith("nv"):
            rows, (y, u, v) = raster.samples(2 * raster.width), map(self.layout.index, "yuv")
            return rows[:, y::2], rows[:, u::4], rows[:, v::4]
        # Some drivers give the step of the luma plane, and others the whole image's bytes per row.
        rows_of_bytes = raster.height + 2 * raster.height // (down * across)
        step = min(raster.step, max(raster.data.size // rows_of_bytes, raster.width))
        luma = raster.plane(0, raster.height, raster.width, step)
        chroma = raster.plane(
            raster.height * step, raster.height // down, 2 * raster.width // across, 2 * step // across
        )
        u, v = (self.layout[2:].index(name) for name in "uv")
        return luma, chroma[:, u::2], chroma[:, v::2]


_FORMATS: dict[str, PixelFormat] = {
    **{
        f"{order}{8 * size}": Interleaved(order, size)
        for order in ("rgb", "bgr", "rgba", "bgra")
        for size in (1, 2)
    },
    **{f"mono{8 * size}": Interleaved("m", size) for size in (1, 2)},
    # OpenCV's own names mean its own channel order.
    **{f"8UC{len(order)}": Interleaved(order) for order in ("m", "bgr", "bgra")},
    **{f"16UC{len(order)}": Interleaved(order, 2) for order in ("bgr", "bgra")},
    **{
        f"bayer_{pattern}{8 * size}": Bayer(pattern, size)
        for pattern in ("rggb", "bggr", "gbrg", "grbg")
        for size in (1, 2)
    },
    **dict.fromkeys(("yuv422", "uyvy"), Yuv("uyvy", (1, 2))),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), Yuv("yuyv", (1, 2))),
    "nv12": Yuv("nvuv", (2, 2)),
    "nv21": Yuv("nvvu", (2, 2)),
    "nv24": Yuv("nvuv", (1, 1)),
}


def pixel_format(encoding: str) -> PixelFormat:
    if encoding in DEPTH_ENCODINGS:
        raise DepthImageError(f"{encoding} is a depth image")
    if encoding not in _FORMATS:
        raise UnsupportedContentError(f"the encoding '{encoding}' is not supported (see docs/faults.md)")
    return _FORMATS[encoding]
