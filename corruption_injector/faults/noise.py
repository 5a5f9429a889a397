"""Random noise on coordinates and pixels."""

from dataclasses import replace
from functools import cache
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..kernels import kernel, kernel_input
from ..messages.image import Picture
from ..messages.points import Points
from .context import Context
from .params import Params, graded
from .registry import fault

QUANTILE_COUNT = 1 << 16


class LidarNoise(Params):
    """Adds Gaussian noise to every point's x, y and z."""

    sigma: float = graded(0.02, 0.04, 0.06, 0.08, 0.10, unit="m", most=100, about="Standard deviation per axis")


@fault("gaussian_noise_lidar", LidarNoise, on=Points)
def gaussian_noise_lidar(points: Points, params: LidarNoise, context: Context) -> Points:
    noise = context.rng.standard_normal(points.xyz.shape, dtype=np.float32)
    return replace(points, xyz=points.xyz + noise * np.float32(params.sigma))


class CameraNoise(Params):
    """Adds Gaussian noise to every channel of every pixel."""

    sigma: float = graded(
        0.08, 0.12, 0.18, 0.26, 0.38, unit="", most=10, about="Standard deviation, as a share of white"
    )


@fault("gaussian_noise_camera", CameraNoise, on=Picture)
def gaussian_noise_camera(picture: Picture, params: CameraNoise, context: Context) -> Picture:
    offsets = np.rint(_normal_quantiles() * (params.sigma * picture.white)).astype(np.int32)
    seed = context.rng.integers(1 << 64, dtype=np.uint64)
    noisy = _add_drawn_offsets(kernel_input(picture.pixels).reshape(-1), offsets, seed, picture.white)
    return Picture(noisy.reshape(picture.pixels.shape))


@cache
def _normal_quantiles() -> NDArray[np.float32]:
    normal = NormalDist()
    return np.array([normal.inv_cdf((i + 0.5) / QUANTILE_COUNT) for i in range(QUANTILE_COUNT)], np.float32)


@kernel
def _add_drawn_offsets(values: NDArray[Any], offsets: NDArray[np.int32], seed: np.uint64, white: int) -> Any:
    """Each 64-bit SplitMix draw picks four table entries, several times faster than sampling a normal."""
    result = np.empty_like(values)
    bits = state = seed
    for index in range(len(values)):
        if index & 3 == 0:
            state += np.uint64(0x9E3779B97F4A7C15)
            bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            bits ^= bits >> np.uint64(31)
        result[index] = min(max(values[index] + offsets[bits & np.uint64(0xFFFF)], 0), white)
        bits >>= np.uint64(16)
    return result
