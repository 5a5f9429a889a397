"""A spinning LiDAR's beam pattern, recovered from one of its clouds."""

import math
from functools import cached_property

import cv2
import numpy as np

from ..geometry.transform import IDENTITY, Floats, Transform
from ..kernels import kernel
from .cloud import Cloud
from .content import UnsupportedContentError
from .points import Indices, Mask, Points

RING_NAMES = ("ring", "channel", "line", "laser_id")
MAX_RINGS = 1024
# In a cloud stored ring by ring, forward crossings closer together than this are jitter.
LEAST_RING_POINTS = 50
LIKELY_RING_COUNTS = range(8, 257)
ELEVATION_BANDS, ELEVATION_STEPS = 64, 1024
STRAY_SHARE, LEAST_PILED = 0.01, 0.95
MAX_FIRINGS = 8192
RING_SAMPLES = 1500
MOST_ZIGZAG = 3  # how much further than from the first to the last the elevations may run, ring by ring
RING_PITCH = 20.0
WEDGE_MARGIN = 0.02


def azimuths(xyz: Floats) -> Floats:
    """From 0 to 2 pi, anticlockwise from x. Good to 0.02 degrees, and several times faster than arctan2."""
    if not len(xyz):
        return np.zeros(0, np.float32)
    return np.asarray(cv2.phase(xyz[None, :, 0].copy(), xyz[None, :, 1].copy()), np.float32).ravel()


def is_within(xyz: Floats, bearing: float, half_angle: float) -> Mask:
    """Whether each point lies within an angle of a bearing, in radians."""
    if half_angle >= math.pi:
        return np.ones(len(xyz), dtype=bool)
    return _is_within(xyz, *np.array([math.cos(bearing), math.sin(bearing), math.cos(half_angle)], np.float32))


def wedge_around(corners: Floats) -> tuple[float, float]:
    """Return the bearing and half angle that hold these corners; all round if they surround the sensor."""
    flat = corners[:, 0] + 1j * corners[:, 1]
    half_angle = float(np.abs(np.angle(flat * flat.mean().conjugate())).max())
    return float(np.angle(flat.mean())), half_angle if 0 < half_angle < np.pi / 2 else np.pi


@kernel
def _is_within(xyz: Floats, cos: np.float32, sin: np.float32, least: np.float32) -> Mask:
    flat, result = xyz.ravel(), np.empty(len(xyz), np.bool_)
    for point in range(len(xyz)):
        x, y = flat[3 * point], flat[3 * point + 1]
        result[point] = x * cos + y * sin > np.sqrt(x * x + y * y) * least
    return result


class CloudBeams:
    """The lasers and firings of one cloud. `pose` is its sensor's, in the cloud's frame."""

    def __init__(self, cloud: Cloud, returns: Points, pose: Transform = IDENTITY) -> None:
        self._cloud, self._sent, self._pose = cloud, returns, pose
        self._size, self._are_bands = cloud.height * cloud.width, False

    @cached_property
    def _returns(self) -> Points:
        """In the sensor's own axes, whose z it spins about."""
        return self._sent.transformed(self._pose.inverse())

    @cached_property
    def rings(self) -> Indices:
        """From a ring field, else an organised cloud's shape, else KITTI's order, else their elevations."""
        field = self._cloud.column(*RING_NAMES)
        if field is not None:
            rings = np.nan_to_num(field).astype(np.intp).ravel()
            if rings.min(initial=0) < 0 or rings.max(initial=0) >= MAX_RINGS:
                raise UnsupportedContentError(f"the cloud's ring numbers are not between 0 and {MAX_RINGS - 1}")
            return rings
        if self._cloud.is_organised:
            return np.divmod(np.arange(self._size), self._cloud.width)[self._ring_axis]
        found, self._are_bands = _rings_without_a_field(self._returns)
        if len(self._returns) == self._size:
            return found
        rings = np.zeros(self._size, np.intp)
        rings[self._returns.source] = found
        return rings

    @cached_property
    def ring_ranks(self) -> Indices:
        """Each ring's place by elevation. Some drivers number the lasers in their order of firing."""
        numbers = np.arange(self.rings.max(initial=0) + 1)
        if self._are_bands and self._pose.translation.any():  # its sensor's tilt may be unknown
            raise UnsupportedContentError(
                "the cloud has no ring field, and its lasers do not show from where its sensor is taken to be. "
                "Name the LiDAR's own tf frame as `frame` in a --rig file"
            )
        if self._cloud.column(*RING_NAMES) is None or self._is_livox or not len(self._returns):
            return numbers
        chosen = np.random.default_rng(0).integers(len(self._returns), size=RING_SAMPLES)
        sines = self._ring_sines(chosen)[: len(numbers)]
        is_seen = np.isfinite(sines)
        steps = np.diff(sines[is_seen])
        if np.abs(steps).sum() <= MOST_ZIGZAG * abs(steps.sum()):
            return numbers
        return np.argsort(np.argsort(np.where(is_seen, sines, np.inf), kind="stable"))

    def empty_rays(self, corners: Floats) -> tuple[Floats, Indices]:
        bearing, half_angle = wedge_around(self._pose.inverse().apply(corners))
        inside = np.flatnonzero(is_within(self._returns.xyz, bearing, half_angle + WEDGE_MARGIN))
        if not len(inside) or self._is_livox:  # the sensor does not look this way, or keeps to no rings
            return np.zeros((0, 3), np.float32), np.zeros(0, np.intp)
        # At random, since a stride could fall in step with the rings.
        sample = np.random.default_rng(0).integers(len(self._returns), size=RING_SAMPLES)
        azimuth, entries = (
            self._blank_cells(inside) if self._cloud.is_organised else self._gaps(inside, sample, bearing)
        )
        rise = self._ring_sines(np.concatenate([inside, sample]))[self._ring_of(entries)]
        level = np.sqrt(1 - rise**2)
        directions = np.column_stack([level * np.cos(azimuth), level * np.sin(azimuth), rise])
        is_known = np.isfinite(rise)
        return (directions[is_known] @ self._pose.rotation.T).astype(np.float32), entries[is_known]

    @property
    def _is_livox(self) -> bool:
        return bool(self._cloud.field("line") and self._cloud.field("tag"))

    @property
    def _ring_axis(self) -> int:
        """Ouster's rows are lasers and Velodyne's columns are. Either way, they are the shorter side."""
        return int(self._cloud.height > self._cloud.width)

    def _ring_of(self, entries: Indices) -> Indices:
        # A blank cell's ring field may be blank too.
        return (
            np.divmod(entries, self._cloud.width)[self._ring_axis]
            if self._cloud.is_organised
            else self.rings[entries]
        )

    def _ring_sines(self, chosen: Indices) -> Floats:
        """Each laser's mean sine of elevation among the chosen returns, or NaN."""
        x, y, z = self._returns.xyz.take(chosen, axis=0).T
        ring = self._ring_of(self._returns.source[chosen])
        with np.errstate(invalid="ignore"):
            return np.bincount(ring, z / np.sqrt(x * x + y * y + z * z), MAX_RINGS) / np.bincount(
                ring, None, MAX_RINGS
            )

    def _blank_cells(self, inside: Indices) -> tuple[Floats, Indices]:
        """Those in firings that have a return among `inside`, which gives their azimuth."""
        width, firings = self._cloud.width, max(self._cloud.width, self._cloud.height)
        is_blank = np.ones(self._size, dtype=bool)
        is_blank[self._returns.source] = False
        blank = np.flatnonzero(is_blank)
        seen, firing = (
            np.divmod(cells, width)[1 - self._ring_axis] for cells in (self._returns.source[inside], blank)
        )
        x, y = (np.bincount(seen, self._returns.xyz[inside, axis], firings)[firing] for axis in range(2))
        is_known = (x != 0) | (y != 0)
        return np.arctan2(y[is_known], x[is_known]), blank[is_known]

    def _gaps(self, inside: Indices, sample: Indices, bearing: float) -> tuple[Floats, Indices]:
        """Each gap copies a nearby return of its own ring, which gives it a plausible ring and time."""
        chosen = np.concatenate([inside, sample])
        entries = self._returns.source[chosen]
        turn = (azimuths(self._returns.xyz.take(chosen, axis=0)) - bearing + np.pi) % (2 * np.pi) - np.pi
        ring = self.rings[entries]
        near_turn, near_ring = turn[: len(inside)], ring[: len(inside)]

        spacings = np.diff(np.sort(near_turn[near_ring == np.bincount(near_ring).argmax()]))
        step = max(float(np.median(spacings)) if len(spacings) else 0, 2 * np.pi / MAX_FIRINGS)
        columns = np.rint((near_turn - near_turn.min()) / step).astype(np.intp)
        is_taken = np.zeros((ring.max() + 1, columns.max() + 1), dtype=bool)
        is_taken[near_ring, columns] = True
        # Returns do not fall evenly into cells, so a single empty one is no gap.
        is_gap = ~(is_taken | np.roll(is_taken, 1, axis=1) & np.roll(is_taken, -1, axis=1)) & is_taken.any(
            axis=0
        )
        gap_ring, gap_column = np.nonzero(is_gap & (np.bincount(ring) > 0)[:, None])
        gap_turn = near_turn.min() + gap_column * step

        # One number orders them by ring and then by turn, with the rings too far apart to be mixed up.
        keys, wanted = ring * RING_PITCH + turn, gap_ring * RING_PITCH + gap_turn
        order = np.argsort(keys)
        ordered = keys[order]
        return gap_turn + bearing, entries[order[np.searchsorted((ordered[1:] + ordered[:-1]) / 2, wanted)]]


@kernel
def _forward_crossings(xyz: Floats) -> Indices:
    """The points at which the scan passes its x axis, anticlockwise."""
    found, count = np.empty(len(xyz), np.intp), 0
    for point in range(1, len(xyz)):
        if xyz[point, 1] >= 0 and xyz[point - 1, 1] < 0 and (xyz[point, 0] > 0 or xyz[point - 1, 0] > 0):
            found[count] = point
            count += 1
    return found[:count]


def _rings_without_a_field(returns: Points) -> tuple[Indices, bool]:
    """Return each return's ring, and whether the rings are only bands of elevation."""
    crossings = _forward_crossings(returns.xyz)
    starts = crossings[np.diff(crossings, prepend=0) >= LEAST_RING_POINTS]
    if len(starts) + 1 in LIKELY_RING_COUNTS and len(crossings) <= 4 * len(starts):
        return np.repeat(np.arange(len(starts) + 1), np.diff(starts, prepend=0, append=len(returns))), False
    sine = np.nan_to_num(returns.xyz[:, 2] / returns.ranges).clip(-1, 1)
    if not len(sine) or not np.ptp(sine):
        return np.zeros(len(sine), np.intp), False
    steps = np.minimum((sine - sine.min()) * (ELEVATION_STEPS / np.ptp(sine)), ELEVATION_STEPS - 1).astype(
        np.intp
    )
    rings = _rings_of_steps(np.bincount(steps))
    return (steps * ELEVATION_BANDS // ELEVATION_STEPS, True) if rings is None else (rings.take(steps), False)


def _rings_of_steps(counts: Indices) -> Indices | None:
    """Each laser's returns pile up at one elevation. None where the piles run together."""
    steps = np.arange(len(counts))
    piled = np.flatnonzero(counts > STRAY_SHARE * counts.max())
    gaps = np.flatnonzero(np.diff(piled) > 1)
    if len(piled) > len(counts) / 4 or counts[piled].sum() < LEAST_PILED * counts.sum():
        return None
    return np.searchsorted((piled[gaps] + piled[gaps + 1]) / 2, steps)
