"""Timing as a ratio, so that figures carry from one machine to another."""

import statistics
import time
from collections.abc import Callable

import numpy as np


def median_ms(work: Callable[[], object], repeats: int = 9) -> float:
    """CPU time over all threads, after one call to warm up."""
    work()
    times = []
    for _ in range(repeats):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return statistics.median(times) * 1e3


def yardstick_ms(repeats: int = 21) -> float:
    """Y: the time that NumPy takes to draw a million normal numbers."""
    return median_ms(lambda: np.random.default_rng(0).standard_normal(1_000_000, dtype=np.float32), repeats)
