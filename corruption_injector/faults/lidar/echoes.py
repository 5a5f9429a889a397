"""Intensity as the weather models need it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...geometry.transform import Floats
from ...messages.content import UnsupportedContentError
from ...messages.points import Points
from ..context import Context
from ..params import Params, setting


class Reflecting(Params):
    """The parameters of faults that need a LiDAR's intensity."""

    reflectance: float | None = setting(None, gt=0, le=1, about="Assumed for LiDARs that report no intensity")


class Echoes(NamedTuple):
    """The strength of each LiDAR return, as a share of full scale."""

    strength: Floats  # 0 to 1
    full_scale: float | None  # None if the strength had to be assumed

    def written(self, points: Points, strength: Floats) -> Points:
        """`points` with new intensities, in the sensor's own units."""
        return (
            points
            if self.full_scale is None
            else replace(points, intensity=strength * np.float32(self.full_scale))
        )


def read_echoes(points: Points, params: Reflecting, context: Context) -> Echoes:
    if points.intensity is not None and (full_scale := context.sensor.intensity_max):
        context.draw["intensity_max"] = full_scale
        return Echoes(points.intensity / np.float32(full_scale), full_scale)
    if params.reflectance is None and len(points):
        lack = "no intensity field" if points.intensity is None else "only zero intensities"
        raise UnsupportedContentError(f"the message has {lack} (set the parameter reflectance to assume one)")
    return Echoes(np.full(len(points), params.reflectance or 0, np.float32), None)
