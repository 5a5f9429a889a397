"""Places on the WGS 84 ellipsoid."""

import math

import numpy as np

from .transform import Floats

EQUATOR_RADIUS = 6_378_137.0
ECCENTRICITY_SQUARED = 6.694_379_990_14e-3


def geodetic(east_north_up: Floats, origin: tuple[float, float, float]) -> Floats:
    """Return latitude and longitude in degrees, and height, for rows of metres from such an origin."""
    latitude, longitude = math.radians(origin[0]), math.radians(origin[1])
    east = np.array([-math.sin(longitude), math.cos(longitude), 0])
    up = np.array([east[1] * math.cos(latitude), -east[0] * math.cos(latitude), math.sin(latitude)])
    radius = _normal_radius(up[2:])[0]
    centre = (radius + origin[2]) * up - [0, 0, ECCENTRICITY_SQUARED * radius * up[2]]
    x, y, z = (centre + east_north_up @ np.array([east, np.cross(up, east), up])).T

    # The ellipsoid's normal meets the axis below the Earth's centre. Each round gains two digits.
    sines = np.full(len(z), up[2])
    for _ in range(6):
        along_axis = z + ECCENTRICITY_SQUARED * _normal_radius(sines) * sines
        lengths = np.sqrt(x**2 + y**2 + along_axis**2)
        sines = along_axis / lengths
    angles = np.degrees([np.arctan2(along_axis, np.hypot(x, y)), np.arctan2(y, x)])
    return np.column_stack([*angles, lengths - _normal_radius(sines)])


def earth_centred(places: Floats) -> Floats:
    """Return ECEF metres for rows of latitude and longitude in degrees, and height."""
    (latitude, longitude), height = np.radians(places[:, :2]).T, places[:, 2]
    radius = _normal_radius(np.sin(latitude))
    outwards = (radius + height) * np.cos(latitude)
    upwards = ((1 - ECCENTRICITY_SQUARED) * radius + height) * np.sin(latitude)
    return np.column_stack([outwards * np.cos(longitude), outwards * np.sin(longitude), upwards])


def _normal_radius(sines: Floats) -> Floats:
    return EQUATOR_RADIUS / np.sqrt(1 - ECCENTRICITY_SQUARED * sines**2)
