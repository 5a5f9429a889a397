"""Fog, for LiDAR (the model of Hahner et al. 2021) and for cameras (that of ImageNet-C)."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ..geometry.transform import Floats
from ..kernels import kernel, kernel_input
from ..messages.content import UnsupportedContentError
from ..messages.image import Picture
from ..messages.points import Points
from .context import Context
from .params import Params, graded, setting
from .registry import fault

LIGHT_SPEED = 299_792_458.0
PULSE_HALF_WIDTH = 20e-9
TARGET_REFLECTIVITY = 1e-6 / math.pi
OVERLAP_START, OVERLAP_FULL = 0.9, 1.0
BACKSCATTER_TIMES_VISIBILITY = 0.046
EXTINCTION_TIMES_VISIBILITY = math.log(20)
MODEL_FULL_SCALE = 255
# Finer levels of the camera's fog pattern add under 1% of its amplitude.
PATTERN_SIZE = 256


class Fog(Params):
    """Dims LiDAR returns and turns far ones into near clutter; veils images."""

    alpha: float = graded(0.005, 0.01, 0.02, 0.03, 0.06, unit="1/m", most=3, about="LiDAR extinction")
    beta: float = graded(*[9.213e-4] * 5, unit="1/(m sr)", most=0.05, about="LiDAR backscatter")
    visibility_m: float | None = setting(None, unit="m", ge=1, about="LiDAR visibility; sets alpha and beta")
    reflectance: float | None = setting(None, gt=0, le=1, about="Assumed for clouds without intensity")
    haze: float = graded(1.5, 2, 2.5, 2.5, 3, unit="", most=100, about="Image: strength of the fog pattern")
    roughness: float = graded(
        1 / 2**2, 1 / 2**2, 1 / 1.7**2, 1 / 1.5**2, 1 / 1.4**2, unit="", most=1,
        about="Image: amplitude that each finer level of the pattern keeps",
    )  # fmt: skip
    veil: float = graded(0.1, 0.2, 0.3, 0.4, 0.5, unit="", most=1, about="Image: share of flat grey")

    @classmethod
    def implied_by(cls, overrides: Mapping[str, Any]) -> dict[str, Any]:
        if (visibility := overrides.get("visibility_m")) is None:
            return {}
        return {
            "alpha": EXTINCTION_TIMES_VISIBILITY / visibility,
            "beta": BACKSCATTER_TIMES_VISIBILITY / visibility,
        }


@fault("fog", Fog, on=Points)
def lidar_fog(points: Points, params: Fog, context: Context) -> Points:
    if not len(points):
        return points
    emitted, units_per_step = _model_intensity(points, params, context)
    ranges = points.ranges
    peak, peak_range = _strongest_fog_echo(params.alpha)
    target_echo = np.rint(emitted * np.exp(-2 * params.alpha * ranges))
    fog_echo = np.minimum(emitted * ranges**2 * (peak * params.beta / TARGET_REFLECTIVITY), MODEL_FULL_SCALE)
    in_fog = np.flatnonzero((fog_echo > target_echo) & (ranges > peak_range))

    xyz = points.xyz.copy()
    xyz[in_fog] *= (peak_range / (ranges[in_fog] + context.rng.uniform(-1, 1, len(in_fog))))[:, None]
    target_echo[in_fog] = fog_echo[in_fog]
    context.draw["scattered"] = len(in_fog)
    intensity = points.intensity if units_per_step is None else target_echo * units_per_step
    return replace(points, xyz=xyz, intensity=intensity)


def _model_intensity(points: Points, params: Fog, context: Context) -> tuple[Floats, float | None]:
    """Intensity on the model's 0 to 255 scale, and the factor back (None if intensity had to be assumed)."""
    if points.intensity is not None and (full_scale := context.intensity.fix(points.intensity)):
        context.draw["intensity_max"] = full_scale
        return points.intensity * (MODEL_FULL_SCALE / full_scale), full_scale / MODEL_FULL_SCALE
    if params.reflectance is None:
        lack = "has no intensity field" if points.intensity is None else "has only zero intensities"
        raise UnsupportedContentError(f"the cloud {lack} (set the parameter reflectance to assume one)")
    return np.full(len(points), params.reflectance * MODEL_FULL_SCALE, np.float32), None


@lru_cache(maxsize=64)
def _strongest_fog_echo(alpha: float) -> tuple[float, float]:
    """The peak of the pulse's echo from the fog itself, in s/m², and the range at which it appears."""
    apparent_range = np.arange(1.0, 8.0, 0.1)[:, None]
    time, time_step = np.linspace(0, 2 * PULSE_HALF_WIDTH, 1000, retstep=True)
    distance = np.maximum(apparent_range - LIGHT_SPEED * time / 2, OVERLAP_START)
    overlap = np.minimum((distance - OVERLAP_START) / (OVERLAP_FULL - OVERLAP_START), 1)
    pulse = np.sin(np.pi * time / (2 * PULSE_HALF_WIDTH)) ** 2
    echo = (pulse * np.exp(-2 * alpha * distance) * overlap / distance**2).sum(axis=1) * time_step
    return float(echo.max()), float(apparent_range[echo.argmax(), 0])


@fault("fog", Fog, on=Picture)
def camera_fog(picture: Picture, params: Fog, context: Context) -> Picture:
    height, width, _ = picture.pixels.shape
    pattern = _fog_pattern(height, width, params.roughness, context.rng)
    brightest = float(picture.pixels.max()) / picture.white
    gain = (1 - params.veil) * (brightest / (brightest + params.haze) if params.haze else 1)
    grey = params.veil * picture.white * 128 / 255
    pattern_gain = gain * params.haze * picture.white
    return Picture(_blend(kernel_input(picture.pixels), pattern, gain, pattern_gain, grey, picture.white))


def _fog_pattern(height: int, width: int, roughness: float, rng: np.random.Generator) -> Floats:
    """The top left of a fractal that spans the next power-of-two square, with values from 0 to 1."""
    side = 1 << max(max(height, width) - 1, 1).bit_length()
    fractal = _diamond_square(min(side, PATTERN_SIZE), roughness, rng)
    zoom = side // len(fractal)
    part = fractal[: math.ceil(height / zoom), : math.ceil(width / zoom)].astype(np.float32)
    return kernel_input(cv2.resize(part, (width, height), interpolation=cv2.INTER_LINEAR))


def _diamond_square(size: int, roughness: float, rng: np.random.Generator) -> Floats:
    """Doubles a wrapping grid until it has `size` rows. Each new value is its neighbours' mean plus noise."""
    grid, amplitude = np.zeros((1, 1)), 1.0
    while len(grid) < size:
        noise = rng.uniform(-amplitude, amplitude, (3, *grid.shape))
        across, down = grid + np.roll(grid, -1, axis=1), grid + np.roll(grid, -1, axis=0)
        centres = (across + np.roll(across, -1, axis=0)) / 4 + noise[0]
        finer = np.empty((2 * len(grid), 2 * len(grid)))
        finer[::2, ::2], finer[1::2, 1::2] = grid, centres
        finer[::2, 1::2] = (across + centres + np.roll(centres, 1, axis=0)) / 4 + noise[1]
        finer[1::2, ::2] = (down + centres + np.roll(centres, 1, axis=1)) / 4 + noise[2]
        grid, amplitude = finer, amplitude * roughness
    return (grid - grid.min()) / np.ptp(grid)


@kernel
def _blend(
    pixels: NDArray[Any], pattern: Floats, gain: float, pattern_gain: float, grey: float, white: int
) -> NDArray[Any]:
    result = np.empty_like(pixels)
    for row in range(pixels.shape[0]):
        for column in range(pixels.shape[1]):
            added = pattern[row, column] * pattern_gain + grey + 0.5
            for channel in range(pixels.shape[2]):
                result[row, column, channel] = min(pixels[row, column, channel] * gain + added, white)
    return result
