"""CameraInfo's distortion models: from a direction to its place on the image plane, and back."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .transform import Floats

FISHEYE_MODELS = ("equidistant", "fisheye", "kannala_brandt")
POLYNOMIAL_MODELS = ("plumb_bob", "rational_polynomial", "radtan", "")
_TABLE_ROWS = 4096
_TANGENTIAL_STEPS = 4


@dataclass(frozen=True)
class Distortion:
    """One lens's distortion. Directions are in the camera's optical axes, and need not have unit length."""

    is_fisheye: bool
    coefficients: tuple[float, ...]  # fisheye: k1 to k4. Otherwise k1, k2, p1, p2, k3, k4, k5, k6

    @classmethod
    def of(cls, model: str, coefficients: Floats) -> Distortion | None:
        """From CameraInfo's fields. None for a pinhole. Raises ValueError for a model that is not supported."""
        is_fisheye = model.lower() in FISHEYE_MODELS
        if not (is_fisheye or coefficients.any()):
            return None
        count = 4 if is_fisheye else 8
        if not (is_fisheye or model.lower() in POLYNOMIAL_MODELS) or coefficients[count:].any():
            raise ValueError(f"its distortion model '{model}' with {len(coefficients)} values is not supported")
        if not np.isfinite(coefficients).all():
            raise ValueError("its distortion holds a NaN")
        return cls(is_fisheye, tuple(np.pad(coefficients, (0, count))[:count].tolist()))

    def to_plane(self, directions: Floats) -> Floats:
        """Return (..., 2) places at unit focal length. NaN beyond the angle up to which the model holds."""
        across = np.hypot(directions[..., 0], directions[..., 1])
        angle = np.arctan2(across, directions[..., 2])
        angle = np.where(angle <= self._table[0][-1], angle, np.nan)
        bearing = directions[..., :2] / np.maximum(across, 1e-12)[..., None]
        places = bearing * self._radius(angle)[..., None]
        return places if self.is_fisheye else places + self._tangential(bearing * np.tan(angle)[..., None])

    def to_directions(self, places: Floats) -> Floats:
        """Return unit directions. NaN for a place that no direction reaches."""
        angles, radii = self._table
        radial = places
        for _ in range(1 if self.is_fisheye else _TANGENTIAL_STEPS):
            radius = np.hypot(radial[..., 0], radial[..., 1])
            angle = np.interp(radius, radii, angles, right=np.nan)[..., None]
            bearing = radial / np.maximum(radius, 1e-12)[..., None]
            if not self.is_fisheye:
                radial = places - self._tangential(bearing * np.tan(angle))
        return np.concatenate([bearing * np.sin(angle), np.cos(angle)], axis=-1)

    @cached_property
    def _table(self) -> tuple[Floats, Floats]:
        """Angles from the axis and their radii, up to where the polynomial folds back into the image."""
        angles = np.linspace(0, math.radians(135 if self.is_fisheye else 85), _TABLE_ROWS)
        radii = self._radius(angles)
        rows = int(np.argmin(np.append(np.diff(radii) > 0, False))) + 1
        return angles[:rows], radii[:rows]

    def _radius(self, angle: Floats) -> Floats:
        if self.is_fisheye:
            return angle * np.polyval([*self.coefficients[::-1], 1], angle**2)
        k1, k2, _, _, k3, k4, k5, k6 = self.coefficients
        radius = np.tan(angle)
        return radius * np.polyval([k3, k2, k1, 1], radius**2) / np.polyval([k6, k5, k4, 1], radius**2)

    def _tangential(self, pinhole: Floats) -> Floats:
        p1, p2 = self.coefficients[2:4]
        x, y = pinhole[..., 0], pinhole[..., 1]
        squared = x * x + y * y
        shifts = 2 * p1 * x * y + p2 * (squared + 2 * x * x), p1 * (squared + 2 * y * y) + 2 * p2 * x * y
        return np.stack(shifts, axis=-1)
