"""Which way is up and which is forward, in a sensor's own axes."""

import math
from typing import NamedTuple

import numpy as np

from ..geometry.pinhole import BODY_FROM_OPTICAL
from ..geometry.transform import Floats

# Real mounts are this far from true. Counting them as level leaves their data as it is, and costs no time.
LEVEL_ENOUGH = math.cos(math.radians(3))
ASSUMED = "assumed of"
X: Floats = np.eye(3)[0]
Z: Floats = np.eye(3)[2]


class Attitude(NamedTuple):
    """Unit vectors for up and forward, and the evidence for each."""

    up: Floats
    forward: Floats
    why_up: str
    why_forward: str

    @classmethod
    def of_axes(cls, is_optical: bool) -> "Attitude":
        """Return what REP 103 says of a frame that tf does not place on a robot."""
        why = f"{ASSUMED} {'an optical' if is_optical else 'a'} frame that tf does not place on a robot"
        axes = BODY_FROM_OPTICAL.rotation
        return cls(axes[2], axes[0], why, why) if is_optical else cls(Z, X, why, why)

    def turned(self, rotation: Floats, why: str) -> "Attitude":
        """Return the same directions in other axes. Those within 3 degrees of z or x become exactly that."""
        up: Floats = rotation @ self.up
        forward: Floats = rotation @ self.forward
        if up[2] > LEVEL_ENOUGH:
            up, forward = Z, _unit(forward * (1, 1, 0))
            forward = X if forward[0] > LEVEL_ENOUGH else forward
        return Attitude(up, forward, why, why)

    def facing(self, direction: Floats, why: str) -> "Attitude":
        """Return it with a new forward, unless that points up or down."""
        flat = direction - self.up * (direction @ self.up)
        return self._replace(forward=_unit(flat), why_forward=why) if np.linalg.norm(flat) > 0.25 else self

    @property
    def rotation(self) -> Floats:
        """From the level frame to the sensor's axes."""
        if self.up is Z and self.forward is X:
            return np.eye(3)
        for forward in (self.forward, X, Z):  # a stated `up` may lie along the forward that tf gave
            if np.linalg.norm(left := np.cross(self.up, forward)) > 0.1:
                break
        left = _unit(left)
        return np.column_stack([np.cross(left, self.up), left, self.up])


def _unit(vector: Floats) -> Floats:
    return vector / np.linalg.norm(vector)
