"""Whether a camera still agrees with a LiDAR: in its calibration, and in where the two see outlines."""

import math
from collections import deque
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from corruption_injector.durations import MILLISECOND
from corruption_injector.errors import InputError
from corruption_injector.geometry.lens import Lens
from corruption_injector.geometry.tf_tree import NoTransformError
from corruption_injector.geometry.transform import Floats
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.picture import Pixels
from corruption_injector.rig.rig import Rig

from .baseline import MAX_COEFFICIENT, UsualAlignment
from .findings import Finding
from .motion import travel

PAIR_WITHIN = 55 * MILLISECOND
# The outlines are slid along the image's rows, by this many steps to either side.
STEP_DEGREES, STEPS = 0.12, 20
EDGES = range(15, 400)
NEAREST, FARTHEST = 3.0, 50.0
FLAT = 0.01  # of white: a step that is no edge
FRAMES = 8
CLEAR_PEAK = 1.25
EDGE_DEGREES, CALIBRATION_DEGREES = 0.35, 0.2
PROBE_DEPTH = 10.0
_SHIFTS = np.arange(-STEPS, STEPS + 1) * STEP_DEGREES


class Outline(NamedTuple):
    """A scan's jumps in range."""

    topic: str
    header: Header
    edges: Floats


class GreenChannel(NamedTuple):
    """What is kept of an image until its scan comes."""

    topic: str
    header: Header
    green: Pixels


class Alignment:
    """The check of one camera's alignment with a LiDAR. An image and its scan may come in either order."""

    def __init__(self, rig: Rig, usual: UsualAlignment | None) -> None:
        self._rig, self.usual = rig, usual
        self._waiting: GreenChannel | None = None
        self._lidar = ""
        self._matches: deque[Floats] = deque(maxlen=FRAMES)
        self._learnt_match = np.zeros(len(_SHIFTS))
        self._projection: Floats | None = None
        self._size = (0, 0)

    def offer(self, view: GreenChannel | None) -> None:
        """None: the camera is not well enough to be compared."""
        self._waiting = view
        if view is None:
            self._matches.clear()

    def pair(self, outline: Outline) -> bool:
        """Whether it belongs to the waiting image, and was compared with it."""
        view = self._waiting
        if view is None or abs(view.header.stamp - outline.header.stamp) > PAIR_WITHIN:
            return False
        self._waiting, self._size = None, (view.green.shape[1], view.green.shape[0])
        camera, lidar, stamp = view.header.frame_id, outline.header.frame_id, view.header.stamp
        try:
            tree = self._rig.tf(view.topic, camera)
            lens = self._lens(view.topic).for_points_in(tree.lookup(camera, lidar, stamp))
        except (InputError, NoTransformError):
            return False
        if outline.topic != self._lidar:
            self._lidar, self._learnt_match = outline.topic, np.zeros(len(_SHIFTS))
        if not np.abs(lens.matrix).max() < MAX_COEFFICIENT:
            return False
        self._projection = lens.matrix if tree.is_rigid(camera, lidar) else None
        lens = lens.for_points_in(travel(tree, lidar, outline.header.stamp, stamp))
        self._matches.append(_match(view.green, outline.edges, lens))
        self._learnt_match += self._matches[-1]
        return True

    def learn(self) -> UsualAlignment | None:
        if self._lidar:
            peak = _clear_peak(self._learnt_match)
            self.usual = UsualAlignment(
                lidar=self._lidar,
                projection=None if self._projection is None else self._projection.ravel().tolist(),
                offset=None if peak is None else round(float(_SHIFTS[peak]), 3),
                through_lens=True,
            )
        return self.usual

    def findings(self) -> Iterator[Finding]:
        if self.usual is None:
            return
        if self.usual.projection and self._projection is not None:
            moved = _degrees_apart(np.reshape(self.usual.projection, (3, 4)), self._projection, self._size)
            reason = f"its calibration to {self._lidar} has changed by {moved:.1f} degrees"
            yield Finding("alignment", moved / CALIBRATION_DEGREES, reason)
        if self.usual.offset is not None and len(self._matches) == FRAMES:
            match = np.sum(self._matches, axis=0)
            peak, floor = _clear_peak(match), np.median(match)
            # A street without outlines has no peak. Only one that is plainly elsewhere is evidence.
            if peak is not None and np.interp(self.usual.offset, _SHIFTS, match) < (match[peak] + floor) / 2:
                off = abs(float(_SHIFTS[peak]) - self.usual.offset)
                yield Finding(
                    "alignment", off / EDGE_DEGREES, f"edges {off:.1f} degrees off those of {self._lidar}"
                )

    def _lens(self, topic: str) -> Lens:
        lens, info = self._rig.lens(topic).for_image(self._size), self._rig.camera_info(topic)
        if self.usual and not self.usual.through_lens and info and (matrix := info.best_projection) is not None:
            return Lens(matrix[:, :3], np.linalg.solve(matrix[:, :3], matrix), self._size)
        return lens


def _match(green: Pixels, edges: Floats, lens: Lens) -> Floats:
    """For each shift, how well the image's edges lie under the LiDAR's. Every point has the same say."""
    (height, width), focal = green.shape, lens.intrinsics[0, 0]
    offsets = np.rint(np.arange(-STEPS - 1, STEPS + 2) * focal * math.radians(STEP_DEGREES)).clip(-width, width)
    depths = lens.in_camera(edges)[:, 2]
    columns, rows = lens.project(edges[(depths > NEAREST) & (depths < FARTHEST)]).T + 0.5
    inside = np.flatnonzero(
        (columns > offsets[-1]) & (columns < width - offsets[-1]) & (rows > 0) & (rows < height)
    )
    if len(inside) < EDGES.start:
        return np.zeros(len(_SHIFTS))
    inside = inside[:: len(inside) // EDGES.stop + 1, None]
    values = green[rows[inside].astype(np.intp), (columns[inside] + offsets).astype(np.intp)].astype(np.float32)
    steps = np.abs(values[:, 2:] - values[:, :-2])
    return (steps / (steps.mean(axis=1, keepdims=True) + FLAT * np.iinfo(green.dtype).max)).sum(axis=0)


def _clear_peak(match: Floats) -> int | None:
    peak = int(match.argmax())
    return peak if match[peak] > CLEAR_PEAK * np.median(match) else None


def _degrees_apart(before: Floats, after: Floats, size: tuple[int, int]) -> float:
    """The mean angle by which things across the view have moved."""
    pixels = np.array([(x * size[0], y * size[1], 1) for x, y in product((0.2, 0.8), repeat=2)])
    to_rays = np.linalg.pinv(before[:, :3]).T
    rays = pixels @ to_rays
    things = rays * PROBE_DEPTH - before[:, 3] @ to_rays
    seen = (things @ after[:, :3].T + after[:, 3]) @ to_rays
    along = (rays * seen).sum(axis=1)
    across = np.sqrt(np.maximum((rays * rays).sum(axis=1) * (seen * seen).sum(axis=1) - along**2, 0))
    return math.degrees(np.arctan2(across, along).mean())
