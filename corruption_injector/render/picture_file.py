"""A sheet as a PNG or JPEG file, with a comment that says that it is ours."""

import struct
import zlib
from pathlib import Path

import cv2

from ..ownership import head
from .sheet import Bgr

_SIGN = b"sensor-faults preview"
_PNG_HEADER_BYTES = 33


def encode_picture(sheet: Bgr, suffix: str) -> bytes:
    data = cv2.imencode(suffix, sheet)[1].tobytes()
    if suffix == ".png":
        chunk, place = b"tEXtSoftware\0" + _SIGN, _PNG_HEADER_BYTES
        comment = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    else:
        place = 4 + int.from_bytes(data[4:6], "big")  # after the JFIF segment
        comment = b"\xff\xfe" + struct.pack(">H", len(_SIGN) + 2) + _SIGN
    return data[:place] + comment + data[place:]


def is_our_picture(path: Path) -> bool:
    return _SIGN in head(path)[:100]
