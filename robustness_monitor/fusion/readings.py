"""What one source reports for one moment."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corruption_injector.geometry.transform import Floats

from ..scoring.score_scales import ScoreScale

MAX_OBJECTS = 500  # a source's best. Work grows with the square of it
FARTHEST = 1e7  # metres or pixels: no real coordinate is larger


Indices = NDArray[np.int64]


class PinholeView(NamedTuple):
    """The undistorted image that a source's 2D boxes are compared in."""

    projection: Floats  # (3, 4), from the frame of the fused boxes
    width: float
    height: float


@dataclass(frozen=True, eq=False)
class Reading:
    """One source's objects in one frame.

    3D boxes in the frame of the fused ones, which has z up; or with a `camera`, boxes in its image.
    """

    stamp: int
    classes: Sequence[str]  # empty for an object of unknown class
    scores: Floats  # from 0 to 1
    boxes: Floats  # (K, 7): centre, length, width, height and yaw; or (K, 4): left, top, right and bottom
    fingerprint: int  # equal if the source said exactly the same
    camera: PinholeView | None = None
    covariances: Floats | None = None  # (K, 4, 4) over x, y, z and yaw. A variance of 0 is unknown
    origin: Floats = field(default_factory=lambda: np.zeros(3))  # where the sensor is
    offset: float = 0.0  # seconds between its stamp and the moment


def usable(scores: Floats, boxes: Floats, scale: ScoreScale) -> tuple[Indices, Floats]:
    """The rows to fuse, and their scores from 0 to 1."""
    rows = np.flatnonzero((np.abs(boxes) < FARTHEST).all(axis=1))
    if len(rows) > MAX_OBJECTS:
        rows = rows[np.argsort(-scores[rows], kind="stable")[:MAX_OBJECTS]]
    return rows, scale.probabilities(scores[rows])
