"""What a surface looks like at a point. Textures are fixed to their solids, so both cameras agree."""

import math
from typing import Any

from ..kernels import kernel
from .raycast import Triple
from .solids import Material

# Red, green, blue, LiDAR reflectance, and whether it is glass.
Surface = tuple[float, float, float, float, bool]

LANE_WIDTH = 3.5
ROAD_PAINT: Surface = (0.88, 0.88, 0.84, 0.7, False)
BAY, STOREY = 2.6, 3.1


@kernel
def surface(body: Any, point: Triple, normal: Triple, blur: float) -> Surface:
    """`point` and `normal` are in the solid's own frame. `blur` is a ray's footprint, in metres."""
    material = body.material
    if material == Material.ROAD:
        return _road(body, point, blur)
    if material == Material.PAVING:
        return _paving(body, point, blur)
    if material == Material.FACADE:
        return _facade(body, point, normal, blur)
    if material == Material.FOLIAGE:
        return _tinted(body, 1 + 0.9 * _grain(point, 0.45, blur) + 1.1 * _grain(point, 0.11, blur))
    if material == Material.BODYWORK:
        return _bodywork(body, point, normal, blur)
    if material == Material.CABIN:
        return _cabin(body, point, normal, blur)
    if material == Material.TYRE:
        is_hub = math.hypot(point[0], point[2]) < 0.6 * body.half[0]
        return (0.62, 0.63, 0.66, 0.4, False) if is_hub else _tinted(body, 1.0)
    return _tinted(body, 1 + 0.3 * _grain(point, 0.1, blur))


@kernel
def _road(body: Any, point: Triple, blur: float) -> Surface:
    along, across = point[0] + body.centre[0], abs(point[1] + body.centre[1])
    if (across < 0.07 and along % 9 < 4) or abs(across - LANE_WIDTH) < 0.06:
        return ROAD_PAINT
    spot = (along, point[1], 0.0)
    return _tinted(
        body, 1 + 0.2 * _grain((along / 4, point[1], 0.0), 0.7, blur) + 0.35 * _grain(spot, 0.09, blur)
    )


@kernel
def _paving(body: Any, point: Triple, blur: float) -> Surface:
    along, across = (point[0] + body.centre[0]) / 0.75, point[1] / 0.75
    joint = max(0.0, 0.3 - 2 * blur) if along % 1 < 0.06 or across % 1 < 0.06 else 0.0
    return _tinted(body, 1 - joint + 0.16 * _lattice(math.floor(along), math.floor(across), 0))


@kernel
def _facade(body: Any, point: Triple, normal: Triple, blur: float) -> Surface:
    faces_street = abs(normal[1]) > abs(normal[0])
    half_wall = body.half[0] if faces_street else body.half[1]
    bay_width = 2 * half_wall / max(1, round(2 * half_wall / BAY))
    bay = ((point[0] if faces_street else point[1]) + half_wall) / bay_width
    height = point[2] + body.half[2]
    storey = height / STOREY
    inset = min(0.27 - abs(bay % 1 - 0.5), 0.27 - abs(storey % 1 - 0.58))
    if inset > 0 and height < 2 * body.half[2] - 0.4:
        if inset < 0.035 or abs(bay % 1 - 0.5) < 0.012:
            return (0.9, 0.9, 0.87, 0.5, False)
        glow = 1 + 0.9 * _lattice(math.floor(bay), math.floor(storey), 7) + 0.5 * _grain(point, 0.5, blur)
        return (0.17 * glow, 0.23 * glow, 0.3 * glow, 0.08, False)
    band = 0.72 if height < 0.6 or storey % 1 < 0.05 else 1.0
    bricks = _grain((point[0] / 2.5, point[1] / 2.5, point[2]), 0.09, blur)
    return _tinted(body, band * (1 + 0.16 * _grain(point, 1.3, blur) + 0.25 * bricks))


@kernel
def _bodywork(body: Any, point: Triple, normal: Triple, blur: float) -> Surface:
    across, up = abs(point[1]) / body.half[1], point[2] / body.half[2]
    if abs(normal[0]) > 0.7:
        if 0.55 < across < 0.92 and 0.25 < up < 0.72:
            return (1.3, 1.3, 1.2, 0.6, False) if normal[0] > 0 else (0.95, 0.06, 0.05, 0.8, False)
        if across < 0.28 and -0.35 < up < 0.02:
            return (1.1, 1.1, 1.05, 0.95, False)
        if normal[0] > 0 and across < 0.48 and 0.2 < up < 0.65:
            return (0.06, 0.06, 0.07, 0.1, False)
    if up < -0.66:
        return (0.11, 0.11, 0.12, 0.1, False)
    is_door_seam = abs(normal[1]) > 0.7 and abs(point[0]) < 1.2 and (point[0] + 0.15) % 1.05 < 0.025
    return _tinted(body, (0.55 if is_door_seam else 1.0) * (1 + 0.1 * up + 0.14 * _grain(point, 0.25, blur)))


@kernel
def _cabin(body: Any, point: Triple, normal: Triple, blur: float) -> Surface:
    rise = (point[2] / body.half[2] + 1) / 2
    along = abs(point[0] / body.half[0] - body.taper[2] * rise) / (1 + (body.taper[0] - 1) * rise)
    across = abs(point[1] / body.half[1]) / (1 + (body.taper[1] - 1) * rise)
    is_side = abs(normal[1]) > 0.5
    if 0.08 < rise < 0.86 and (0.04 < along < 0.88 if is_side else across < 0.88):
        sheen = 0.7 + 0.9 * rise + 0.6 * _grain(point, 0.4, blur)
        return (0.1 * sheen, 0.14 * sheen, 0.19 * sheen, 0.04, True)
    return _tinted(body, 1.05)


@kernel
def _tinted(body: Any, gain: float) -> Surface:
    return (body.colour[0] * gain, body.colour[1] * gain, body.colour[2] * gain, body.reflectance * gain, False)


@kernel
def _grain(point: Triple, size: float, blur: float) -> float:
    """Smooth noise from -0.5 to 0.5. It fades as its cells get smaller than a ray, which would alias."""
    strength = min(1.0, 1.5 - blur / size)
    if strength <= 0:
        return 0.0
    x, y, z = point[0] / size, point[1] / size, point[2] / size
    i, j, k = math.floor(x), math.floor(y), math.floor(z)
    total = 0.0
    for corner in range(8):
        di, dj, dk = corner & 1, corner >> 1 & 1, corner >> 2
        weight = (1 - abs(x - i - di)) * (1 - abs(y - j - dj)) * (1 - abs(z - k - dk))
        total += weight * _lattice(i + di, j + dj, k + dk)
    return total * strength


@kernel
def _lattice(i: int, j: int, k: int) -> float:
    mixed = (i * 374761393 + j * 668265263 + k * 2147483647) & 0xFFFFFFFF
    mixed = ((mixed ^ mixed >> 13) * 1274126177) & 0xFFFFFFFF
    return ((mixed ^ mixed >> 16) & 0xFFFF) / 0xFFFF - 0.5
