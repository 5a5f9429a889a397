"""Short steps between two fixes."""

import math
from typing import Any

# A sphere is off by under 0.7%, which is far inside every limit.
EARTH_RADIUS = 6_371_000.0


def metres_between(start: Any, end: Any) -> tuple[float, float]:
    """Return how far east and north of one NavSatFix another is."""
    east = (end.longitude - start.longitude + 180) % 360 - 180
    return (
        EARTH_RADIUS * math.radians(east) * math.cos(math.radians(end.latitude)),
        EARTH_RADIUS * math.radians(end.latitude - start.latitude),
    )
