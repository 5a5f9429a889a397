"""What a codec must be told about a sensor, because its messages do not say it."""

import math
from typing import NamedTuple

from ..geometry.transform import IDENTITY, Transform

# Some scanners write an error code for an empty beam, which then reads as a few millimetres.
LARGEST_CODE = 0.02


class Conventions(NamedTuple):
    """How one sensor's messages are to be read. The rig supplies them."""

    pose: Transform = IDENTITY  # of the sensor, in the message's frame
    no_return: float | None = None  # what a beam that met nothing reads. None: whatever this message shows
    is_camera: bool = False  # a 16UC1 image holds light, not depth
    depth_unit: float | None = None  # metres in one count of a depth image. None: as in REP 118

    @property
    def empty_range(self) -> float:
        """The range from which on a beam is empty, allowing for rounding."""
        return self.no_return * (1 - 1e-4) if self.no_return and self.no_return > LARGEST_CODE else math.inf


PLAIN = Conventions()
