"""Notices a source that repeats itself under fresh stamps while the world moves on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .readings import Reading
from .scene import Mask, Scene, compare

SURE, SAME = 0.5, 0.6  # a score, and a likeness


@dataclass
class _Run:
    """Readings that all say the same."""

    first: Reading
    scene: Scene  # when it began
    is_frozen: bool = False


class FreezeWatch:
    """A repeat alone proves nothing: a simulated robot that stands still repeats itself too."""

    def __init__(self, count: int) -> None:
        self._runs: list[_Run | None] = [None] * count

    def update(self, scene: Scene, readings: Sequence[Reading | None]) -> Mask:
        for source, (reading, run) in enumerate(zip(readings, self._runs, strict=True)):
            if reading is None:
                continue
            if run is None or reading.fingerprint != run.first.fingerprint or not len(reading.scores):
                self._runs[source] = _Run(reading, scene)
            elif reading.stamp != run.first.stamp and not run.is_frozen:
                run.is_frozen = _has_moved(run.scene, scene, source)
        return np.array([bool(run and run.is_frozen) for run in self._runs])


def _has_moved(before: Scene, now: Scene, suspect: int) -> bool:
    """Whether another source is sure of an object where it had none before."""
    with_own_past = compare(now, before, within_source=True)[1].max(axis=1)
    return bool(((now.sources != suspect) & (now.scores > SURE) & (with_own_past < SAME)).any())
