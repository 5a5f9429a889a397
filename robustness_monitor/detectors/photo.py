"""Images as detectors take them: with 8 bits, whatever the camera sends."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from corruption_injector.messages.message import Message
from corruption_injector.messages.picture import Picture
from corruption_injector.rig.level import decode_level
from corruption_injector.rig.rig import Rig


def read_photos(images: Sequence[Message], rig: Rig) -> list[Picture]:
    """Return the pictures as uint8. They share one scale, as the darker of a pair may show fewer bits."""
    sensors = [rig.scales_of(image) for image in images]
    bit_depth = max(sensor.bit_depth or 0 for sensor in sensors) or None
    return [
        _in_bytes(decode_level(image, replace(sensor, bit_depth=bit_depth)).content)
        for image, sensor in zip(images, sensors, strict=True)
    ]


def _in_bytes(picture: Picture) -> Picture:
    if picture.pixels.dtype == np.uint8:
        return picture
    return Picture(cv2.convertScaleAbs(picture.pixels, alpha=255 / picture.white), picture.is_bgr)
