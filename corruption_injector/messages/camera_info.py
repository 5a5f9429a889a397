"""sensor_msgs/CameraInfo."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..geometry.transform import Floats
from . import cdr, types
from .cdr import Header


@dataclass(frozen=True, eq=False)
class CameraInfo:
    """A decoded sensor_msgs/CameraInfo."""

    header: Header
    height: int
    width: int
    distortion_model: str
    distortion: Floats
    intrinsics: Floats  # (3, 3)
    rectification: Floats  # (3, 3)
    projection: Floats  # (3, 4)
    binning: tuple[int, int] = (0, 0)
    region: tuple[int, int, int, int, bool] = (0, 0, 0, 0, False)  # x, y, height, width, do_rectify

    @classmethod
    def rectified(cls, header: Header, height: int, width: int, intrinsics: Floats) -> CameraInfo:
        """A camera without distortion, at the origin of its own optical frame."""
        projection = np.column_stack([intrinsics, np.zeros(3)])
        return cls(header, height, width, "plumb_bob", np.zeros(5), intrinsics, np.eye(3), projection)

    @classmethod
    def decode(cls, data: bytes) -> CameraInfo:
        wire = cdr.deserialize(data, types.CAMERA_INFO)
        return cls(
            Header.from_wire(wire.header),
            wire.height,
            wire.width,
            wire.distortion_model,
            wire.d,
            wire.k.reshape(3, 3),
            wire.r.reshape(3, 3),
            wire.p.reshape(3, 4),
            (wire.binning_x, wire.binning_y),
            (wire.roi.x_offset, wire.roi.y_offset, wire.roi.height, wire.roi.width, wire.roi.do_rectify),
        )

    @property
    def best_projection(self) -> Floats | None:
        """P, or K where a driver leaves P empty. None for an uncalibrated camera."""
        for projection in (self.projection, np.column_stack([self.intrinsics, np.zeros(3)])):
            if np.isfinite(projection).all() and projection[0, 0] > 0 and projection[1, 1] > 0:
                return projection
        return None

    def encode(self) -> bytes:
        matrices = (self.distortion, self.intrinsics, self.rectification, self.projection)
        wire = cdr.build(
            types.CAMERA_INFO,
            self.header.to_wire(),
            self.height,
            self.width,
            self.distortion_model,
            *(matrix.astype(np.float64).ravel() for matrix in matrices),
            *self.binning,
            cdr.build("sensor_msgs/msg/RegionOfInterest", *self.region),
        )
        return cdr.serialize(wire)
