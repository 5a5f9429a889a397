"""The vehicle's pose, from KITTI's GPS and IMU rows."""

import math

from scipy.spatial.transform import Rotation

from ...geometry.transform import Transform
from .text import Row

COLUMNS = 30
EARTH_RADIUS = 6_378_137.0


def pose_from_oxts(row: Row, first: Row) -> Transform:
    """East, north and up from where `first` was taken, by Mercator projection."""
    (latitude, longitude, altitude, *angles), (latitude0, longitude0, altitude0, *_) = _read(row), _read(first)
    metres_per_radian = EARTH_RADIUS * math.cos(math.radians(latitude0))
    east = metres_per_radian * math.radians(longitude - longitude0)
    north = metres_per_radian * (_mercator_y(latitude) - _mercator_y(latitude0))
    return Transform.from_rotation(Rotation.from_euler("xyz", angles), (east, north, altitude - altitude0))


def _read(row: Row) -> list[float]:
    row.expect_length(COLUMNS)
    return row.numbers(0, 6)


def _mercator_y(latitude: float) -> float:
    return math.asinh(math.tan(math.radians(latitude)))
