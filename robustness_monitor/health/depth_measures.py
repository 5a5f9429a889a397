"""What one depth image says about its camera."""

import zlib

import numpy as np

from corruption_injector.geometry.transform import Floats

ROWS, PATCH, LEAST_PATCHES = 48, 16, 12
# Stereo matching smooths its errors over a few pixels, so bends are taken between pixels this far apart.
STRIDE = 4
SURFACE_STEP = 0.05  # of the depth, across a hole in one surface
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
    lost = int(widths[is_hole & (widths <= rows.shape[1] // 10)].sum())
    return {"depth_holes": lost / (lost + len(depths))}
