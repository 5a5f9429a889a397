"""Writes changed RGB pixels back as YUV, by ITU-R BT.601 with video levels: black is Y 16 and chroma 128.

`places` holds, for Y, U and V, the first sample's offset and the bytes to the next row and column.
"""

import numpy as np
from numpy.typing import NDArray

from ..kernels import kernel

Bytes = NDArray[np.uint8]


@kernel
def store_changes(
    data: Bytes,
    places: NDArray[np.int64],
    height: int,
    width: int,
    down: int,
    across: int,
    before: Bytes,
    after: Bytes,
) -> None:
    """The way through RGB rounds, so only pixels that changed are written. Chroma is the top left one's."""
    samples, is_changed = np.empty((3, width), np.uint8), np.empty(width, np.bool_)
    for row in range(height):
        old, new = before[row].ravel(), after[row].ravel()
        for column in range(width):
            red, green, blue = (
                np.int32(new[3 * column]),
                np.int32(new[3 * column + 1]),
                np.int32(new[3 * column + 2]),
            )
            is_changed[column] = (
                (red != old[3 * column]) | (green != old[3 * column + 1]) | (blue != old[3 * column + 2])
            )
            samples[0, column] = (66 * red + 129 * green + 25 * blue + 128 >> 8) + 16
            samples[1, column] = (112 * blue - 38 * red - 74 * green + 128 >> 8) + 128
            samples[2, column] = (112 * red - 94 * green - 18 * blue + 128 >> 8) + 128
        for plane in range(1 if row % down else 3):
            every, step, source = across if plane else 1, places[plane, 2], samples[plane]
            target = data[places[plane, 0] + (row // down if plane else row) * places[plane, 1] :]
            for site in range(width // every):
                if is_changed[np.uint64(site * every)]:
                    target[np.uint64(site * step)] = source[np.uint64(site * every)]
