"""Notices a source that repeats itself under fresh stamps while the world moves on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from corruption_injector.geometry.transform import Floats

from .readings import Reading
from .scene import FusionScene, compare

LIKELY = 0.95
SURE, SAME = 0.5, 0.6  # a score, and a likeness


@dataclass
class _Run:
    """Readings that all say the same."""

    first: Reading
    scene: FusionScene  # when it began
    doubt: float = 0.0


class FreezeWatch:
    """A check for a source that repeats its objects.

    A repeat alone proves nothing: a simulated robot that stands still repeats itself too.
    """

    def __init__(self, count: int) -> None:
        self._runs: list[_Run | None] = [None] * count

    def update(self, scene: FusionScene, readings: Sequence[Reading | None]) -> Floats:
        """By source: LIKELY if it repeats itself while another does not, and 1 once an object has moved."""
        repeating, has_news = [], False
        for source, (reading, run) in enumerate(zip(readings, self._runs, strict=True)):
            if reading is None:
                continue
            if run is None or reading.fingerprint != run.first.fingerprint or not len(reading.scores):
                has_news |= bool(run and len(reading.scores))
                self._runs[source] = _Run(reading, scene)
            elif reading.stamp != run.first.stamp and run.doubt < 1:
                repeating.append((source, run))
        for source, run in repeating if has_news else ():
            run.doubt = 1.0 if _has_moved(run.scene, scene, source) else LIKELY
        return np.array([run.doubt if run else 0.0 for run in self._runs])


def _has_moved(before: FusionScene, now: FusionScene, suspect: int) -> bool:
    """Whether another source is sure of an object where it had none before."""
    with_own_past = compare(now, before, within_source=True)[1].max(axis=1)
    return bool(((now.sources != suspect) & (now.scores > SURE) & (with_own_past < SAME)).any())
