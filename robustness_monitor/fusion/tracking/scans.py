"""One message of one source, as the tracker takes it."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from corruption_injector.geometry.transform import Floats, Transform

from ..readings import Indices, Reading
from ..scene import footprints

# For a source that reports no covariance: the error of a box that it is sure of, and what full doubt adds.
SURE_SIGMA, DOUBT_SIGMA = 0.08, 0.25  # metres, for a car
CAR_AREA = 6.5
UP_SHARE, YAW_PER_METRE = 0.6, 0.4  # of that error


@dataclass(frozen=True, eq=False)
class SourceScan:
    """A reading in the vehicle's level axes at its own stamp."""

    source: int
    reading: Reading
    pose: Transform | None = None  # from those axes to a world-fixed frame, if tf has one
    reliability: float = 1.0  # by health

    @cached_property
    def classes(self) -> Indices:
        return class_codes(self.reading.classes)

    @cached_property
    def noises(self) -> Floats:
        """(K, 5): the variances xx, xy, yy, zz and yaw of 3D boxes."""
        reading = self.reading
        usual = (SURE_SIGMA + DOUBT_SIGMA * (1 - reading.scores)) ** 2
        across = usual * np.sqrt(footprints(reading.boxes) / CAR_AREA)
        noises = np.outer(across, (1, 0, 1, UP_SHARE**2, 0))
        noises[:, 4] = usual**2 / across * YAW_PER_METRE**2
        if reading.covariances is not None:
            stated = reading.covariances[:, (0, 0, 1, 2, 3), (0, 1, 1, 2, 3)]
            noises = np.where(stated[:, (0, 0, 0, 0, 4)] > 0, stated, noises)
        return noises


def class_codes(names: Iterable[str]) -> Indices:
    """Numbers that do not depend on which class came first. No class is ANY_CLASS."""
    return np.array([zlib.crc32(name.encode()) for name in names], np.int64)
