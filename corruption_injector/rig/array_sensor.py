"""The sensor behind a bare array, which has no frame and no tf."""

import numpy as np

from ..geometry.ground import ground_below
from ..geometry.transform import IDENTITY, Transform
from ..messages.picture import Picture
from ..messages.points import Points
from .attitude import Attitude, Z
from .bit_depth import bits_used, shown_bit_depth, why_unknown
from .locating import origin_of_array
from .merging import is_merged_array
from .origin import BeamRuns
from .rig_file import SensorEntry
from .scales import intensity_scale
from .sensor import Kind, Sensor

UNKNOWN_ORIGIN = "the scan is not centred on its sensor, and nothing shows where that is. Pass origin=(X, Y, Z)"
MERGED = (
    "the scan merges several LiDARs, so it has no one origin. Corrupt each LiDAR's own scan or, "
    "to count all ranges from one place, pass origin=(X, Y, Z)"
)


def camera_of(picture: Picture, stated: SensorEntry) -> Sensor:
    """Describe an image's camera by what the caller states, and else by the image's values."""
    if stated.bit_depth:
        return Sensor(kind=Kind.CAMERA, bit_depth=stated.bit_depth)
    if shown := shown_bit_depth(picture.pixels):
        return Sensor(kind=Kind.CAMERA, bit_depth=shown.value)
    least = bits_used(picture.pixels)
    return Sensor(
        kind=Kind.CAMERA, bit_depth=least, unknown={"bit_depth": f"{why_unknown(least)}. Pass bit_depth=BITS"}
    )


def lidar_of(points: Points, stated: SensorEntry) -> Sensor:
    """Describe a scan's sensor by what the caller states, and else by the scan's values."""
    origin = origin_of_array(points) if stated.origin is None else np.array(stated.origin)
    scale = stated.intensity_max or (None if points.intensity is None else intensity_scale(points.intensity))
    if stated.origin is None and is_merged_array(points, np.zeros(3) if origin is None else origin):
        return Sensor(kind=Kind.LIDAR, intensity_max=scale, unknown={"origin": MERGED})
    if origin is None:
        return Sensor(kind=Kind.LIDAR, intensity_max=scale, unknown={"origin": UNKNOWN_ORIGIN})
    level = level_frame(stated, origin)
    pose = Transform(np.eye(3), origin) if origin.any() else IDENTITY
    if stated.up and not BeamRuns.of(points).spin_about(origin, Z, rather_than=np.array(stated.up)):
        pose = level
    return Sensor(kind=Kind.LIDAR, pose=pose, level=level, intensity_max=scale)


def level_frame(stated: SensorEntry, origin: np.ndarray) -> Transform:
    """Return the transform from the level frame to the array's, whose z is up and x forward unless stated."""
    if not (stated.up or stated.forward or origin.any()):
        return IDENTITY
    axes = Attitude(np.array(stated.up or (0, 0, 1.0)), np.array(stated.forward or (1.0, 0, 0)), "", "")
    return Transform(axes.rotation, origin)


def height_of(level_points: Points) -> float | None:
    """Return the sensor's height above the ground in its scan, or None if no return lies below it."""
    plane = ground_below(level_points.xyz)
    return round(plane.clearance, 2) if plane else None
