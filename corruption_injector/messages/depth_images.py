"""Reads an Image or a CompressedImage as depth in metres, and writes it back in its own form."""

import math
import struct
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from . import types
from .cdr import DecodeError
from .codecs import Decoded
from .compressed_image import CompressedImage
from .content import UnsupportedContentError
from .conventions import PLAIN, Conventions
from .depth import DepthCoding
from .image import Image
from .image_codecs import decode_pixels, extension_of
from .message import Message
from .rvl import decode_rvl, encode_rvl

_SAMPLE_TYPES = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4", "64FC1": "f8"}
# compressedDepth starts with an enum, and the A and B of its floats. For integers, those hold rubbish.
_CONFIG = struct.Struct("<iff")


def decode_depth(message: Message, conventions: Conventions = PLAIN) -> Decoded:
    """Decode an image to a `Depth`. Whether it holds depth or light is for the rig to say."""
    coding = DepthCoding(conventions.depth_unit)
    if message.msgtype == types.IMAGE:
        return _raw(Image.decode(message.data), coding)
    return _compressed(CompressedImage.decode(message.data), coding)


def decoded_samples(
    samples: NDArray[Any], coding: DepthCoding, encode: Callable[[NDArray[Any]], Any]
) -> Decoded:
    """Return the depth in these samples. `encode` is given the changed ones."""
    before = coding.read(samples)
    return Decoded(before, lambda after: encode(coding.written(samples, before, after)))


def _raw(image: Image, coding: DepthCoding) -> Decoded:
    if image.encoding not in _SAMPLE_TYPES:
        raise UnsupportedContentError(f"the encoding '{image.encoding}' holds no depth")

    def encode(samples: NDArray[Any]) -> bytes:
        result = replace(image, data=image.data.copy())
        result.samples(_SAMPLE_TYPES[image.encoding])[:] = samples
        return result.encode()

    return decoded_samples(image.samples(_SAMPLE_TYPES[image.encoding]), coding, encode)


def _compressed(image: CompressedImage, coding: DepthCoding) -> Decoded:
    has_config = "compressedDepth" in image.format and extension_of(image.data) is None
    config, payload = np.split(image.data, [_CONFIG.size * has_config])
    is_rvl = has_config and "rvl" in image.format and extension_of(payload) != ".png"
    samples = decode_rvl(payload) if is_rvl else _png_samples(payload, image.format)
    if image.format.startswith("32F"):
        gain, offset = _CONFIG.unpack(config.data)[1:] if has_config else (0, 0)
        if not (0 < gain < math.inf and math.isfinite(offset)):
            raise DecodeError(f"the image (format '{image.format}') does not say how its depths were quantised")
        coding = DepthCoding(inverse=(gain, offset))

    def encode(changed: NDArray[Any]) -> bytes:
        packed = encode_rvl(changed) if is_rvl else cv2.imencode(".png", changed)[1].ravel()
        return replace(image, data=np.concatenate([config, packed])).encode()

    return decoded_samples(samples, coding, encode)


def _png_samples(data: NDArray[np.uint8], form: str) -> NDArray[Any]:
    if extension_of(data) != ".png":
        raise UnsupportedContentError(f"the image (format '{form}') is neither PNG nor RVL")
    if (samples := decode_pixels(data)) is None:
        raise DecodeError("the .png data is damaged")
    if samples.ndim != 2 or samples.itemsize != 2:
        raise UnsupportedContentError(f"the image (format '{form}') is no 16-bit grey PNG, so holds no depth")
    return samples
