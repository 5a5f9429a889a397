"""From ray hits to colours and LiDAR echoes."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..geometry.transform import Floats
from ..kernels import kernel
from .materials import surface
from .raycast import Triple, cast
from .solids import Solids

SUN = (-0.48, -0.36, 0.8)
HORIZON, ZENITH = (0.83, 0.88, 0.93), (0.36, 0.56, 0.87)
HAZE_DISTANCE = 260.0
GROUND_TOP = 0.2


class RayHits(NamedTuple):
    """The shaded result of each ray: its solid, distance, colour and echo.

    Each is (columns, rows), with a last axis of three for colour.
    """

    solid: NDArray[np.int32]
    distance: Floats
    colour: NDArray[np.uint8]
    echo: Floats  # 0 to 1
    is_glass: NDArray[np.bool_]


def look(solids: Solids, origin: Floats, azimuths: Floats, slopes: Floats, ray_angle: float) -> RayHits:
    """As `cast`, with surfaces. `ray_angle` is the angle between neighbouring rays."""
    hits = cast(solids, origin, azimuths, slopes)
    shaded = _shade(solids, solids[solids["shadow"] > 0], origin, azimuths, slopes, ray_angle, *hits)
    return RayHits(hits.solid, hits.distance, *shaded)


@kernel
def _shade(
    solids: Any,
    casters: Any,
    origin: Floats,
    azimuths: Floats,
    slopes: Floats,
    ray_angle: float,
    index: NDArray[np.int32],
    distance: Floats,
    normals: Floats,
) -> Any:
    colour = np.empty((*slopes.shape, 3), np.uint8)
    echo, is_glass = np.zeros(slopes.shape, np.float32), np.zeros(slopes.shape, np.bool_)
    cosines, sines = np.cos(solids.yaw), np.sin(solids.yaw)
    for column in range(len(azimuths)):
        ray_x, ray_y = math.cos(azimuths[column]), math.sin(azimuths[column])
        shadows = _shadows_along(casters, origin, ray_x, ray_y)
        for row in range(slopes.shape[1]):
            number, reach, slope = index[column, row], distance[column, row], slopes[column, row]
            if number < 0:
                _mix(colour[column, row], ZENITH, min(max(slope * 2.4, 0.0), 1.0))
                continue
            body, cos, sin = solids[number], cosines[number], sines[number]
            x, y, z = origin[0] + reach * ray_x, origin[1] + reach * ray_y, origin[2] + reach * slope
            dx, dy = x - body.centre[0], y - body.centre[1]
            point = (cos * dx + sin * dy, cos * dy - sin * dx, z - body.centre[2])
            nx, ny, nz = _unit(normals[column, row, 0], normals[column, row, 1], normals[column, row, 2])
            world_x, world_y = cos * nx - sin * ny, sin * nx + cos * ny
            facing = abs(world_x * ray_x + world_y * ray_y + nz * slope) / math.sqrt(1 + slope**2)

            blur = reach * ray_angle / math.sqrt(max(facing, 0.01))
            red, green, blue, reflectance, glass = surface(body, point, (nx, ny, nz), blur)
            light = 0.66 + 0.1 * nz + 0.42 * max(0.0, world_x * SUN[0] + world_y * SUN[1] + nz * SUN[2])
            if z < GROUND_TOP:
                light *= _daylight(shadows, x, y)
            _mix(
                colour[column, row],
                (red * light, green * light, blue * light),
                1 / (1 + (reach / HAZE_DISTANCE) ** 2),
            )
            echo[column, row], is_glass[column, row] = reflectance * (0.6 + 0.4 * facing), glass
    return colour, echo, is_glass


@kernel
def _shadows_along(casters: Any, origin: Floats, ray_x: float, ray_y: float) -> Floats:
    """Rows of x, y, half length, half width and darkness, for the shadows that a column can cross."""
    shadows, count = np.empty((len(casters), 5)), 0
    for caster in casters:
        # Casters stand along the street, so a shadow ignores their yaw.
        x, y = (
            caster.centre[0] - SUN[0] * caster.centre[2] / 2,
            caster.centre[1] - SUN[1] * caster.centre[2] / 2,
        )
        sideways = abs((y - origin[1]) * ray_x - (x - origin[0]) * ray_y)
        if sideways < 1.3 * (caster.half[0] * abs(ray_y) + caster.half[1] * abs(ray_x)):
            shadows[count] = x, y, caster.half[0], caster.half[1], caster.shadow
            count += 1
    return shadows[:count]


@kernel
def _daylight(shadows: Floats, x: float, y: float) -> float:
    light = 1.0
    for shadow in range(len(shadows)):
        along, across = (
            (x - shadows[shadow, 0]) / shadows[shadow, 2],
            (y - shadows[shadow, 1]) / shadows[shadow, 3],
        )
        light *= 1 - shadows[shadow, 4] * min(max(1.5 - 0.65 * (along**4 + across**4), 0.0), 1.0)
    return light


@kernel
def _unit(x: float, y: float, z: float) -> Triple:
    length = float(math.sqrt(x * x + y * y + z * z))
    return float(x) / length, float(y) / length, float(z) / length


@kernel
def _mix(pixel: NDArray[np.uint8], colour: Triple, share: float) -> None:
    """`share` of the colour, and the rest of the horizon's."""
    for channel in range(3):
        pixel[channel] = min(max(255 * (colour[channel] * share + HORIZON[channel] * (1 - share)), 0), 255)
