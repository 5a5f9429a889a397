"""nuScenes's LiDAR and radar files."""

from pathlib import Path

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from ...errors import InputError

_LIDAR_NAMES = ("x", "y", "z", "intensity", "ring")
# The file holds the ring as a float. Consumers of a cloud expect an integer.
LIDAR_POINT = np.dtype({"names": _LIDAR_NAMES, "formats": ["<f4"] * 4 + ["<u2"], "itemsize": 20})
_DATA_LINE = b"DATA binary\n"
_KINDS = {"F": "f", "I": "i", "U": "u"}

Records = NDArray[np.void]


def read_lidar(path: Path) -> Records:
    if (size := path.stat().st_size) % LIDAR_POINT.itemsize or not size:
        raise InputError(f"{path}: {size} bytes is not a whole scan of five floats a point. Download it again.")
    table = np.fromfile(path, "<f4").reshape(-1, len(_LIDAR_NAMES))
    records = np.zeros(len(table), LIDAR_POINT)
    for name, column in zip(_LIDAR_NAMES, table.T, strict=True):
        records[name] = column
    return records


def lidar_bytes(data: bytes) -> bytes:
    return bytes(structured_to_unstructured(np.frombuffer(data, LIDAR_POINT), np.dtype("<f4")).tobytes())


def read_radar(path: Path) -> Records:
    """Every return, without the devkit's filters. A file marks "none" with one point of NaNs."""
    head, found, body = path.read_bytes().partition(_DATA_LINE)
    header = {
        key: values for key, *values in map(str.split, filter(str.strip, head.decode("latin-1").splitlines()))
    }
    try:
        columns = zip(header["FIELDS"], header["TYPE"], header["SIZE"], strict=True)
        point = np.dtype([(name, f"<{_KINDS[kind]}{size}") for name, kind, size in columns])
        records = np.frombuffer(body if found else b"?", point, int(header["POINTS"][0]))
        return records[~np.isnan(records["x"])]
    except (KeyError, ValueError, TypeError, IndexError) as error:
        raise InputError(f"{path}: not a whole binary PCD file with x, y and z. Download it again.") from error


def radar_bytes(data: bytes, original: Path) -> bytes:
    """With the original's header. The devkit wants a byte after the last point."""
    point = read_radar(original).dtype
    records = np.frombuffer(data, point) if data else np.zeros(1, point)
    if not data:
        for name in ("x", "y", "z"):
            records[name] = np.nan
    lines = original.read_bytes().partition(_DATA_LINE)[0].decode("latin-1").splitlines(keepends=True)
    counted = (
        f"{line.split()[0]} {len(records)}\n" if line.startswith(("WIDTH", "POINTS")) else line
        for line in lines
    )
    return "".join(counted).encode("latin-1") + _DATA_LINE + records.tobytes() + b"\n"
