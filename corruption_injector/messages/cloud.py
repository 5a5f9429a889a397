"""sensor_msgs/PointCloud2, viewed through its own layout."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..durations import SECOND
from . import cdr, types
from .cdr import DecodeError, Header

_NUMPY_CODES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8", 9: "i8", 10: "u8"}
_DATATYPES = {code: datatype for datatype, code in _NUMPY_CODES.items()}
FLOAT32 = _DATATYPES["f4"]
TIME_NAMES = ("timestamp", "time_stamp", "time", "t", "gps_time")
MAX_SCAN_TIME = 10 * SECOND
_TIME_UNITS = (SECOND, 10**6, 1000, 1)


class Field(NamedTuple):
    """A sensor_msgs/PointField."""

    name: str
    offset: int
    datatype: int
    length: int

    @property
    def type_name(self) -> str:
        name = np.dtype(_NUMPY_CODES[self.datatype]).name if self.datatype in _NUMPY_CODES else "unknown"
        return name if self.length <= 1 else f"{name}[{self.length}]"


@dataclass(frozen=True, eq=False)
class Cloud:
    """A decoded sensor_msgs/PointCloud2, whose points stay in their own layout."""

    header: Header
    height: int
    width: int
    fields: tuple[Field, ...]
    is_bigendian: bool
    point_step: int
    row_step: int
    data: NDArray[np.uint8]
    is_dense: bool

    @classmethod
    def decode(cls, data: bytes) -> Cloud:
        wire = cdr.deserialize(data, types.POINT_CLOUD)
        packed_row = wire.width * wire.point_step
        # Some producers leave row_step at 0, or stale after filtering, in clouds of one row.
        is_trusted = wire.row_step and (wire.height > 1 or packed_row < wire.row_step == wire.data.size)
        # Others set it to the whole buffer. Data that is just long enough for the points has no padding.
        is_packed = wire.data.size == wire.height * packed_row
        row_step = wire.row_step if is_trusted and not is_packed else packed_row
        if row_step < packed_row or wire.data.size < wire.height * row_step:
            raise DecodeError(
                f"the cloud declares {wire.height}x{wire.width} points of {wire.point_step} bytes in rows of "
                f"{row_step}, but holds {wire.data.size} bytes"
            )
        fields = tuple(Field(field.name, field.offset, field.datatype, field.count) for field in wire.fields)
        layout = (fields, bool(wire.is_bigendian), wire.point_step, row_step)
        rows = wire.data[: wire.height * row_step]
        return cls(Header.from_wire(wire.header), wire.height, wire.width, *layout, rows, wire.is_dense)

    @classmethod
    def from_records(cls, header: Header, records: NDArray[np.void], *, is_dense: bool | None = None) -> Cloud:
        """A flat cloud from a little-endian structured array."""
        fields = tuple(
            Field(name, offset, _DATATYPES[dtype.str[1:]], 1)
            for name, (dtype, offset, *_) in (records.dtype.fields or {}).items()
        )
        data = np.ascontiguousarray(records).view(np.uint8)
        if is_dense is None:
            is_dense = all(np.isfinite(records[axis]).all() for axis in "xyz")
        return cls(header, 1, len(records), fields, False, records.itemsize, data.size, data, is_dense)

    def encode(self) -> bytes:
        fields = [cdr.build("sensor_msgs/msg/PointField", *field) for field in self.fields]
        layout = (fields, self.is_bigendian, self.point_step, self.row_step)
        wire = cdr.build(
            types.POINT_CLOUD,
            self.header.to_wire(),
            self.height,
            self.width,
            *layout,
            cdr.NO_BYTES,
            self.is_dense,
        )
        return cdr.serialize_with_payload(wire, self.data, bytes_after=1)

    @property
    def is_organised(self) -> bool:
        return self.height > 1

    def field(self, *names: str) -> Field | None:
        """Return the first of these fields that the cloud has, in any letter case."""
        for name in names:
            for field in self.fields:
                if field.name.lower() == name:
                    return field
        return None

    def column(self, *names: str) -> NDArray[Any] | None:
        """A (height, width) view of the first of these fields that the cloud has, in any letter case."""
        if (field := self.field(*names)) is None:
            return None
        if field.datatype not in _NUMPY_CODES:
            raise DecodeError(f"the cloud's field '{field.name}' has the unknown datatype {field.datatype}")
        dtype = np.dtype((">" if self.is_bigendian else "<") + _NUMPY_CODES[field.datatype])
        if field.offset + dtype.itemsize > self.point_step:
            raise DecodeError(f"the cloud's field '{field.name}' lies outside its {self.point_step}-byte point")
        if not self.height * self.width:
            return np.zeros((self.height, self.width), dtype)
        strides = (self.row_step, self.point_step)
        return np.ndarray((self.height, self.width), dtype, self.data.data, field.offset, strides)

    def copy(self) -> Cloud:
        """The same cloud, with columns that can be written."""
        return replace(self, data=self.data.copy())

    def take(self, entries: NDArray[np.intp]) -> Cloud:
        """The chosen entries of a flat cloud, with their padding and unknown fields."""
        points = self.data[: self.width * self.point_step].view(np.dtype((np.void, self.point_step)))
        data = points.take(entries).view(np.uint8)
        return replace(self, width=len(entries), row_step=data.size, data=data)

    def with_times_shifted(self, nanoseconds: int) -> Cloud:
        """Moves absolute point times, in any usual unit. Those relative to the stamp need no change."""
        result = self
        for name in dict.fromkeys(field.name.lower() for field in self.fields):
            times = self.column(name) if name == "t" or "time" in name or "stamp" in name else None
            if times is not None and (unit := _unit_if_absolute(name, times, self.header.stamp)):
                result = self.copy() if result is self else result
                shifted = result.column(name)
                assert shifted is not None
                is_set = times != 0
                wide = times[is_set].astype(np.float64 if times.dtype.kind == "f" else np.int64)
                shifted[is_set] = wide + (nanoseconds / unit if wide.dtype.kind == "f" else nanoseconds // unit)
        return result


def _unit_if_absolute(name: str, times: NDArray[Any], stamp: int) -> int | None:
    """Return the nanoseconds in one unit of point times that are readings of the sensor's clock."""
    if times.itemsize < 8 or not (known := times[np.isfinite(times)]).any():
        return None
    last = float(known.max())
    if 0 < np.median(known) < 0.7 * last:  # they run up from about zero
        return None
    for unit in _TIME_UNITS:
        if abs(last * unit - stamp) < min(MAX_SCAN_TIME, stamp / 2):
            return unit
    if "gps" not in name:
        return None
    # GPS time has several epochs, so only the length of the scan shows its unit.
    length = last - float(known[known != 0].min())
    if not length:
        return SECOND if times.dtype.kind == "f" else 1
    return next((unit for unit in _TIME_UNITS if length * unit < MAX_SCAN_TIME), None)
