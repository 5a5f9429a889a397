"""What depth faults work on, and the three ways in which images store it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..geometry.transform import Floats
from ..kernels import kernel_input

MILLIMETRE = 0.001
_FULL = 65535


@dataclass(frozen=True, eq=False)
class Depth:
    """A depth image as faults take it, whatever the encoding."""

    metres: Floats  # read-only float32 (height, width), along the optical axis. NaN where there is no reading

    def __post_init__(self) -> None:
        object.__setattr__(self, "metres", kernel_input(self.metres.astype(np.float32, copy=False)))

    def with_metres(self, metres: Floats) -> Depth:
        """The same image with new values. One that is not a positive number becomes no reading."""
        if metres.shape != self.metres.shape:
            raise ValueError(f"the depths have shape {metres.shape}, not {self.metres.shape}")
        return _readings_among(metres)

    def without(self, is_lost: NDArray[np.bool_]) -> Depth:
        return Depth(np.where(is_lost, np.float32(np.nan), self.metres))


class DepthCoding(NamedTuple):
    """How samples stand for depth: floats are metres and integers count `unit`s, as in REP 118.

    With `inverse`, they are compressedDepth's A / depth + B.
    """

    unit: float | None = None  # in metres. None: as in REP 118
    inverse: tuple[float, float] | None = None

    def read(self, samples: NDArray[Any]) -> Depth:
        with np.errstate(all="ignore"):
            values = samples.astype(np.float32)
            if self.inverse:
                gain, offset = map(np.float32, self.inverse)
                return _readings_among(np.where(samples == 0, 0, gain / (values - offset)))
            if samples.dtype.kind == "u":
                values[samples == _FULL] = 0  # saturated, or a driver's mark for "too far"
            return _readings_among(values * np.float32(self._unit_of(samples)))

    def written(self, samples: NDArray[Any], before: Depth, after: Depth) -> NDArray[Any]:
        """Return new samples. Those that no fault changed stay, and so each keeps its way to say "invalid"."""
        old, new = before.metres, after.metres
        with np.errstate(all="ignore"):
            if self.inverse:
                values = np.float32(self.inverse[0]) / new + np.float32(self.inverse[1])
            else:
                values = new / np.float32(self._unit_of(samples))
            if samples.dtype.kind == "u":
                values = np.rint(values)
                values = np.where((values > 0) & (values < _FULL), values, 0)
            elif (samples == 0).any() and not np.isnan(samples).any():  # this driver writes 0 for NaN
                values = np.where(np.isnan(values), 0, values)
        is_same = (old == new) | (np.isnan(old) & np.isnan(new))
        return np.where(is_same, samples, values.astype(samples.dtype)).astype(samples.dtype, copy=False)

    def _unit_of(self, samples: NDArray[Any]) -> float:
        return self.unit or (MILLIMETRE if samples.dtype.kind == "u" else 1.0)


def _readings_among(metres: Floats) -> Depth:
    return Depth(np.where((metres > 0) & (metres < np.inf), metres, np.float32(np.nan)))
