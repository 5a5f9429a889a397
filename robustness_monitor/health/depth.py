"""What one depth image says about its camera."""

import zlib
from collections.abc import Iterator

import numpy as np

from corruption_injector.durations import SECOND
from corruption_injector.geometry.transform import Floats

from .findings import Finding

ROWS, PATCH, LEAST_PATCHES = 48, 16, 12
# Stereo matching smooths its errors over a few pixels, so bends are taken between pixels this far apart.
STRIDE = 4
SURFACE_STEP = 0.05  # of the depth, across a hole in one surface
# The share of the farthest depth from which a surface is far, and of its readings that a cut-off piles up.
FAR, PILED, CUT_SIGMAS = 0.9, 0.03, 4
SUDDEN_SHARE, SUDDEN_TIME, LOSS_HOLD = 0.18, SECOND // 10, 10 * SECOND
_MEAN_BEND_PER_SIGMA = 0.798 * 6**0.5


def measure_depth(metres: Floats) -> tuple[int | None, dict[str, float]]:
    """Return a fingerprint, which an image without readings lacks, and the measures."""
    rows = metres[:: max(len(metres) // ROWS, 1)]
    is_read = ~np.isnan(rows)
    if not is_read.any():
        return None, {"readings": float(np.mean(~np.isnan(metres))) if metres.size else 0.0}
    return zlib.crc32(rows.tobytes()), {"readings": float(is_read.mean()), **_noise(rows), **_holes(rows)}


def _noise(rows: Floats) -> dict[str, float]:
    """Of the smoother patches: in depth, where time-of-flight's is even, and in its inverse, as stereo's is."""
    depths = rows[:, STRIDE:-STRIDE]
    # A plane is straight in inverse depth.
    bends = np.abs(1 / rows[:, : -2 * STRIDE] + 1 / rows[:, 2 * STRIDE :] - 2 / depths)
    is_known = np.isfinite(bends)
    count = np.count_nonzero(is_known) // PATCH
    if count < LEAST_PATCHES:
        return {}
    bends, depths = (each[is_known][: count * PATCH].reshape(count, PATCH) for each in (bends, depths))
    inverse, plain = (
        float(np.partition(each.mean(axis=1, dtype=np.float64), count // 4)[count // 4]) / _MEAN_BEND_PER_SIGMA
        for each in (bends, bends * depths * depths)
    )
    return {"depth_noise": plain, "inverse_depth_noise": inverse} if max(inverse, plain) < 1e6 else {}


def _holes(rows: Floats) -> dict[str, float]:
    """The share that lies in holes with the same depth on both sides. A shadow has an edge at one."""
    row, column = np.nonzero(~np.isnan(rows))
    depths, widths = rows[row, column], np.diff(column) - 1
    is_hole = (np.diff(row) == 0) & (np.abs(np.diff(depths)) < SURFACE_STEP * depths[1:])
    is_hole &= np.maximum(depths[1:], depths[:-1]) <= _sure_reach(depths)
    lost = int(widths[is_hole & (widths <= rows.shape[1] // 10)].sum())
    return {"depth_holes": lost / (lost + len(depths))}


def _sure_reach(depths: Floats) -> float:
    """The depth beyond which noise carries readings over the camera's cut-off, and so riddles a sound wall.

    Noise thins out towards the farthest reading, unless it is cut off there.
    """
    farthest = float(depths.max())
    far = depths[depths > FAR * farthest]
    if len(far) < PATCH:
        return farthest
    sigma = float(np.median(np.abs(far[STRIDE:] - far[:-STRIDE])))
    return farthest - CUT_SIGMAS * sigma if np.mean(far > farthest - sigma / 2) > PILED else farthest


class SuddenLoss:
    """The check that no large part of a depth image has lost its readings at once, as no turn would do."""

    def __init__(self) -> None:
        self._last: tuple[int, float] | None = None
        self._before, self._lost_at = 0.0, 0

    def findings(self, readings: float, stamp: int, factor: float) -> Iterator[Finding]:
        (last_stamp, last), self._last = self._last or (stamp, readings), (stamp, readings)
        limit = SUDDEN_SHARE * max((stamp - last_stamp) / SUDDEN_TIME, 1)
        # After a while, the scene may have had as little to show.
        if not 0 <= stamp - self._lost_at < LOSS_HOLD or self._before - readings < SUDDEN_SHARE * factor / 2:
            self._before = 0.0
        if not self._before and stamp > last_stamp and last - readings >= limit * factor:
            self._before, self._lost_at = last, stamp
        lost = self._before - readings
        excess = max(lost / SUDDEN_SHARE, factor) if self._before else 0.0
        yield Finding("holes", excess, f"{lost:.0%} of the pixels lost their depth at once")
