"""Fast random draws. A 64-bit SplitMix value picks several entries from a table of quantiles."""

from functools import cache

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import ndtri

from ..geometry.transform import Floats
from ..kernels import kernel, kernel_input
from ..messages.points import Indices

QUANTILE_COUNT = 1 << 16
BLOCK = 2048  # values per batch of draws: small enough to stay in the first-level cache


def share_of(count: int, fraction: float) -> int:
    """Rounded down, as the benchmark does, but not by floating-point error: 0.29 * 100 is 28.999..."""
    return int(round(fraction * count, 6))


def random_subset(count: int, fraction: float, rng: Generator) -> Indices:
    return rng.choice(count, share_of(count, fraction), replace=False, shuffle=False)


def seed_from(rng: Generator) -> np.uint64:
    return rng.integers(1 << 64, dtype=np.uint64)


@cache
def uniform_quantiles() -> Floats:
    """From -1 to 1."""
    return kernel_input(((np.arange(QUANTILE_COUNT) + 0.5) * (2 / QUANTILE_COUNT) - 1).astype(np.float32))


@cache
def normal_quantiles() -> Floats:
    """They reach 4.3 standard deviations."""
    return kernel_input(ndtri((np.arange(QUANTILE_COUNT) + 0.5) / QUANTILE_COUNT).astype(np.float32))


def with_noise(values: Floats, quantiles: Floats, scale: float, rng: Generator) -> Floats:
    flat = kernel_input(values.astype(np.float32, copy=False)).reshape(-1)
    return _add_draws(flat, quantiles, np.float32(scale), seed_from(rng)).reshape(values.shape)


@kernel
def random_bits(seed: np.uint64, counter: int) -> np.uint64:
    bits = seed + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def fill_draws(block: NDArray[np.uint64], seed: np.uint64, start: int) -> None:
    """Fills a uint64 block. Viewed as uint16, it holds the draws for values `start` onwards."""
    for index in range(len(block)):
        block[index] = random_bits(seed, start // 4 + index)


@kernel
def _add_draws(values: Floats, quantiles: Floats, scale: np.float32, seed: np.uint64) -> Floats:
    result, block = np.empty_like(values), np.empty(BLOCK // 4, np.uint64)
    draws = block.view(np.uint16)
    for start in range(0, len(values), BLOCK):
        fill_draws(block, seed, start)
        source, target = values[start : start + BLOCK], result[start : start + BLOCK]
        for index in range(len(source)):
            target[index] = source[index] + quantiles[draws[index]] * scale
    return result
