"""What each source could have seen. An object outside a source's view is not evidence against it."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from .readings import Indices, Reading
from .scene import ANY_CLASS, FusionScene, Mask

MAX_CLASSES = 256
MARGIN = 2.0  # metres on either side of the hull
SHRINK_TIME = 300.0  # seconds, so that a burst of ghosts does not widen a view for ever
_ANGLES = np.linspace(0, math.tau, 32, endpoint=False)
DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


class Views:
    """The field of view of each source.

    A camera's view is its image. That of a 3D source is the convex hull of itself and all that it reported.

    Either covers only the classes that it has reported.
    """

    def __init__(self, count: int) -> None:
        self.class_names = [""]
        self._numbers = {"": ANY_CLASS}
        self._has_reported = np.zeros((MAX_CLASSES, count), bool)
        self._reaches = np.zeros((count, len(_ANGLES)))

    def note_classes(self, source: int, names: Iterable[str]) -> Indices:
        """Their numbers. Past the limit, a new class counts as unknown."""
        numbers = np.array([self._numbers.get(name) or self._add(name) for name in names], np.int64)
        self._has_reported[numbers, source] = True
        return numbers

    def update(
        self, scene: FusionScene, readings: Sequence[Reading | None], seconds: float
    ) -> tuple[Mask, Mask]:
        """Learn from a scene, `seconds` after the last.

        Returns two of (objects, sources): which could see each, and for which it is at the edge of the view.
        """
        in_view = self._has_reported[scene.classes] | self._has_reported[ANY_CLASS]
        at_edge = np.zeros_like(in_view)
        extents = DIRECTIONS @ scene.boxes[:, :2].T
        self._reaches *= math.exp(-seconds / SHRINK_TIME)
        for source, reading in enumerate(readings):
            if reading is None:
                in_view[:, source] = False
            elif reading.camera:
                in_view[:, source] &= ~np.isnan(scene.image_boxes[source, :, 0])
            else:
                sensor, reach = DIRECTIONS @ reading.origin[:2], self._reaches[source]
                start, end = np.searchsorted(scene.sources, (source, source + 1))
                np.maximum(reach, extents[:, start:end].max(axis=1, initial=-np.inf) - sensor, out=reach)
                # An image box has no place, so it cannot be ruled out.
                beyond = (extents - (sensor + reach)[:, None]).max(axis=0)
                in_view[:, source] &= ~(beyond > MARGIN)
                at_edge[:, source] = beyond > -MARGIN
        return in_view, at_edge

    def _add(self, name: str) -> int:
        if not name or len(self.class_names) == MAX_CLASSES:
            return ANY_CLASS
        self._numbers[name] = len(self.class_names)
        self.class_names.append(name)
        return self._numbers[name]
