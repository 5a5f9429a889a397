"""Wilson's RVL, the lossless depth codec that compressedDepth offers beside PNG.

Runs of zeros alternate with runs of readings, each the zigzag of its step from the last. A number is sent
three bits to a nibble, lowest first, and the nibbles fill little-endian 32-bit words from the top.
"""

import struct

import numpy as np
from numpy.typing import NDArray

from ..kernels import kernel, kernel_input
from .cdr import DecodeError
from .image_codecs import MAX_IMAGE_BYTES, ImageTooLargeError

_SIZE = struct.Struct("<II")  # columns and rows
_MORE = 8  # the bit that says that another nibble follows


def decode_rvl(data: NDArray[np.uint8]) -> NDArray[np.uint16]:
    columns, rows = _SIZE.unpack_from(data.data) if len(data) >= _SIZE.size else (0, 0)
    if 2 * columns * rows > MAX_IMAGE_BYTES:
        raise ImageTooLargeError(f"the {columns}x{rows} image is over the limit of {MAX_IMAGE_BYTES >> 20} MiB")
    words = data[_SIZE.size : len(data) // 4 * 4].reshape(-1, 4)[:, ::-1]
    nibbles = np.stack([words >> 4, words & 15], axis=2).ravel()
    pixels = np.zeros(rows * columns, np.uint16)
    if not (len(pixels) and _unpack(nibbles, pixels)):
        raise DecodeError("the RVL data is damaged")
    return pixels.reshape(rows, columns)


def encode_rvl(pixels: NDArray[np.uint16]) -> NDArray[np.uint8]:
    nibbles = _pack(kernel_input(pixels).reshape(-1))
    words = (nibbles[::2] << 4 | nibbles[1::2]).reshape(-1, 4)[:, ::-1]
    return np.concatenate([np.frombuffer(_SIZE.pack(*pixels.shape[::-1]), np.uint8), words.ravel()])


@kernel
def _unpack(nibbles: NDArray[np.uint8], pixels: NDArray[np.uint16]) -> bool:
    """Fills zeroed pixels, and says whether the data held exactly that many."""
    done, readings_left, last, number, shift, expects_zeros = 0, 0, 0, 0, 0, True
    for nibble in nibbles.astype(np.int8):
        number |= (int(nibble) & 7) << shift
        shift += 3
        if shift > 33:
            return False
        if nibble & _MORE:
            continue
        if readings_left:
            last += -(number + 1) // 2 if number & 1 else number // 2
            pixels[done] = last
            done, readings_left = done + 1, readings_left - 1
        elif done + number > len(pixels):
            return False
        elif expects_zeros:
            done, expects_zeros = done + number, False
        else:
            readings_left, expects_zeros = number, True
        if done == len(pixels):
            return True
        number = shift = 0
    return False


@kernel
def _pack(pixels: NDArray[np.uint16]) -> NDArray[np.uint8]:
    """The nibbles, padded to whole words."""
    values = pixels.astype(np.int32)  # signed, so that steps can be negative
    numbers, count, at, last = np.empty(2 * len(pixels) + 4, np.int32), 0, 0, 0
    while at < len(pixels):
        start, head = at, count
        while at < len(pixels) and pixels[at] == 0:
            at += 1
        numbers[head], count = at - start, count + 2
        while at < len(pixels) and pixels[at] != 0:
            step = values[at] - last
            numbers[count] = 2 * step if step >= 0 else -2 * step - 1
            last, at, count = last + step, at + 1, count + 1
        numbers[head + 1] = count - head - 2
    nibbles, length = np.zeros(8 * len(pixels) + 32, np.uint8), 0
    for number in numbers[:count]:
        while number > 7:
            nibbles[length] = number & 7 | _MORE
            number, length = number >> 3, length + 1
        nibbles[length] = number
        length += 1
    return nibbles[: (length + 7) // 8 * 8]
