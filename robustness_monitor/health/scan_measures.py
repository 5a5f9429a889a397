"""What one scan says about its LiDAR.

Most measures use only the beams that point down in the level frame. Those hit the ground or something on it
wherever the vehicle is, while the upper ones depend on the street.
"""

import math
import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from corruption_injector.geometry.transform import Floats
from corruption_injector.kernels import kernel, kernel_input
from corruption_injector.messages.beams import MAX_RINGS, RING_NAMES
from corruption_injector.messages.cloud import Cloud
from corruption_injector.messages.cloud_points import read_points
from corruption_injector.messages.points import Indices, Points
from corruption_injector.rig.sensor import Sensor

SECTORS, BANDS = 72, 6
DOWNWARD, BAND_HEIGHT = 0.05, 0.08  # as sines of the angle below the horizon
HOUSING = 0.5  # nearer returns are dirt on the window, or a driver's way to say "no return"
NEAR, FAR = 8.0, 25.0
ROUGH, STRAY, EDGE = 0.05, 0.5, 1.0  # metres between neighbours
FAINT = 0.15  # of the scan's mean intensity
NOISE_STEP, NOISE_BINS = 0.002, 250
BEND_PER_SIGMA = 0.6745 * math.sqrt(6)  # the median size of a second difference of white noise
LEAST_POINTS = 100
# Grass and hedges are rough in some patches of the ground, and a noisy sensor is in all of them.
WEDGES, LEAST_IN_PATCH, SMOOTH_PERCENT = 12, 40, 15
SAMPLE_STRIDE, FINGERPRINT_POINTS = 61, 2000


@dataclass(frozen=True, eq=False)
class ScanMeasures:
    """What the checks need of one scan."""

    fingerprint: int | None
    levels: dict[str, float]
    grid: NDArray[np.int32]  # returns by sector and band. Band 0 is all that does not point down
    edges: Floats  # (N, 3): the near side of each jump in range


def measure_scan(cloud: Cloud, sensor: Sensor) -> ScanMeasures:
    """Measure a cloud in the sensor's level frame."""
    sent = read_points(cloud, sensor.conventions)
    rings, are_lasers = _rings(cloud, sent)
    points = sent.transformed(sensor.level.inverse())
    intensity = np.zeros(len(points), np.float32) if points.intensity is None else points.intensity
    sample = intensity[::SAMPLE_STRIDE]
    faint = FAINT * float(sample[np.isfinite(sample)].sum()) / max(len(sample), 1)
    grid, by_ring, bends, strays, edges, sums = _survey(
        kernel_input(points.xyz.reshape(-1)), kernel_input(intensity), kernel_input(rings), np.float32(faint)
    )
    clutter, near_count, near_echo, far_count, far_echo = sums
    levels = {"points": float(grid.sum())}
    if are_lasers:
        levels["lasers"] = float(np.count_nonzero(by_ring > 0.05 * by_ring.max()))
    if bends.sum() >= LEAST_POINTS:
        levels["range_noise"] = _noise(bends.reshape(-1, NOISE_BINS))
        levels["strays"] = _stray_share(strays, bends.sum(axis=(1, 2)))
    if faint > 0:
        levels["clutter"] = clutter / max(grid[:, 0].sum(), LEAST_POINTS)
        if min(near_count, far_count) >= LEAST_POINTS and near_echo > 1e-6 * far_echo:
            levels["far_echo"] = far_echo / far_count / (near_echo / near_count)
    return ScanMeasures(fingerprint_of(sent), levels, grid, points.xyz.take(edges, axis=0))


def fingerprint_of(points: Points) -> int | None:
    """Return a checksum of a sample of the returns, or None if there are none."""
    return zlib.crc32(points.xyz[:: len(points) // FINGERPRINT_POINTS + 1].tobytes()) if len(points) else None


def _rings(cloud: Cloud, points: Points) -> tuple[Indices, bool]:
    """Each return's ring, and whether rings are lasers. In an unordered cloud they are bands of elevation."""
    assert points.beams is not None
    rings = points.beams.rings
    rings = rings if len(rings) == len(points) else rings.take(points.source)
    is_given = cloud.is_organised or cloud.column(*RING_NAMES) is not None
    return rings, is_given or bool((np.diff(rings[::SAMPLE_STRIDE]) >= 0).all())


def _noise(bends: NDArray[np.int32]) -> float:
    """The standard deviation that would give the smoother patches' median bend, from each patch's histogram."""
    filled = bends[bends.sum(axis=1) >= LEAST_IN_PATCH]
    patches = filled if len(filled) else bends.sum(axis=0, keepdims=True)
    totals, rows = patches.cumsum(axis=1), np.arange(len(patches))
    half = totals[:, -1] / 2
    bins = (totals >= half[:, None]).argmax(axis=1)
    medians = bins + 1 - (totals[rows, bins] - half) / patches[rows, bins]
    return float(np.sort(medians)[len(medians) * SMOOTH_PERCENT // 100]) * NOISE_STEP / BEND_PER_SIGMA


def _stray_share(strays: NDArray[np.int32], counts: NDArray[np.int32]) -> float:
    """Without the third of the wedges that has most, as a fence or a bush lets single beams through too."""
    seen = np.flatnonzero(counts)
    kept = seen[np.argsort(strays[seen] / counts[seen], kind="stable")[: len(seen) - len(seen) // 3]]
    return float(strays[kept].sum() / counts[kept].sum())


@kernel
def _survey(
    xyz: Floats, intensity: Floats, rings: Indices, faint: np.float32
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.int32], NDArray[np.int32], Indices, Floats]:
    """One pass, in which each return is compared with its two neighbours on its own ring."""
    count = len(rings)
    ranges, cells = np.empty(count, np.float32), np.empty(count, np.int32)
    for point in range(count):  # free of branches, so that it is vectorised
        x, y, z = xyz[3 * point], xyz[3 * point + 1], xyz[3 * point + 2]
        ranges[point] = distance = np.sqrt(x * x + y * y + z * z)
        # The azimuth in eighths of a turn, good to a quarter of a degree.
        slope = (abs(y) - abs(x)) / (abs(y) + abs(x) + np.float32(1e-9))
        eighths = np.float32(1) + slope * (np.float32(1.3476) - np.float32(0.3476) * abs(slope))
        eighths = np.float32(4) - eighths if x < 0 else eighths
        eighths = np.float32(8) - eighths if y < 0 else eighths
        sector = min(max(np.int32(eighths * np.float32(SECTORS / 8)), np.int32(0)), np.int32(SECTORS - 1))
        band = np.int32((-z / distance + np.float32(BAND_HEIGHT - DOWNWARD)) * np.float32(1 / BAND_HEIGHT))
        cells[point] = sector * np.int32(8) + min(max(band, np.int32(0)), np.int32(BANDS - 1))

    grid, by_ring = np.zeros(SECTORS * 8, np.int32), np.zeros(MAX_RINGS, np.int32)
    bends, strays = np.zeros((WEDGES, BANDS, NOISE_BINS), np.int32), np.zeros(WEDGES, np.int32)
    edges = np.empty(count, np.intp)
    last, recent = np.zeros(MAX_RINGS, np.uint32), np.zeros((MAX_RINGS, 3), np.float32)
    found = clutter = near_count = far_count = 0
    near_echo = far_echo = 0.0
    for point in range(count):
        after, ring, cell = (
            ranges[point],
            np.uint64(rings[point]) % np.uint64(MAX_RINGS),
            np.uint32(cells[point]),
        )
        if not HOUSING < after < 1e4:
            continue
        middle, earlier, before, here = last[ring], recent[ring, 0], recent[ring, 1], recent[ring, 2]
        last[ring], recent[ring, 0], recent[ring, 1], recent[ring, 2] = point, before, here, after
        grid[cell] += 1
        bend, echo = abs(before + after - here - here), intensity[point]
        if cell & 7:
            by_ring[ring] += 1
            wedge = cell // np.uint32(8 * SECTORS // WEDGES)
            size = np.uint32(min(bend * np.float32(1 / NOISE_STEP), np.float32(NOISE_BINS - 1)))
            bends[wedge, cell & 7, size] += 1
            if bend > 2 * STRAY and abs(before - after) < 2 * ROUGH and here > before:
                strays[wedge] += 1
        elif here < NEAR and bend > ROUGH and 0 < intensity[middle] < faint:
            clutter += 1
        if 0 <= echo < 1e9:  # and so not NaN
            if after < NEAR:
                near_count, near_echo = near_count + 1, near_echo + echo
            elif after > FAR:
                far_count, far_echo = far_count + 1, far_echo + echo
        # A solid thing's outline: smooth on one side, and far behind on the other.
        if (after - here > EDGE and before > 0 and abs(before - here) < 4 * ROUGH) or (
            before - here > EDGE and abs(after - here) < 4 * ROUGH and abs(earlier - before) < EDGE
        ):
            edges[found], found = middle, found + 1
    sums = np.array([clutter, near_count, near_echo, far_count, far_echo], np.float64)
    return grid.reshape(SECTORS, 8)[:, :BANDS].copy(), by_ring, bends, strays, edges[:found], sums
