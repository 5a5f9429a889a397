"""A tf buffer that needs no ROS."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Iterator
from itertools import zip_longest

from ..durations import MILLISECOND
from .transform import Transform

SAMPLES_PER_EDGE = 2000
# Sensors and odometry are stamped a little apart, so an edge's nearest sample stands in this far out.
MAX_EXTRAPOLATION = 100 * MILLISECOND
_IDENTITY = Transform.identity()


class NoTransformError(LookupError):
    """Two frames are not connected at the time asked for."""


class _MovingEdge:
    def __init__(self) -> None:
        self._by_arrival: dict[int, Transform] = {}
        self._stamps: list[int] = []

    def add(self, stamp: int, transform: Transform) -> None:
        if self._by_arrival.pop(stamp, None) is None:
            insort(self._stamps, stamp)
        self._by_arrival[stamp] = transform
        if len(self._stamps) > SAMPLES_PER_EDGE:
            oldest = next(iter(self._by_arrival))
            del self._by_arrival[oldest], self._stamps[bisect_left(self._stamps, oldest)]

    def at(self, stamp: int, slack: int) -> Transform | None:
        if stamp in self._by_arrival:
            return self._by_arrival[stamp]
        after = bisect_left(self._stamps, stamp)
        if 0 < after < len(self._stamps):
            early, late = self._stamps[after - 1 : after + 1]
            return self._by_arrival[early].towards(self._by_arrival[late], (stamp - early) / (late - early))
        nearest = self._stamps[min(after, len(self._stamps) - 1)]
        return self._by_arrival[nearest] if abs(nearest - stamp) <= slack else None


class TfTree:
    def __init__(self) -> None:
        self._edges: dict[str, tuple[str, Transform | _MovingEdge]] = {}

    def add_static(self, parent: str, child: str, transform: Transform) -> None:
        self._edges[child.lstrip("/")] = parent.lstrip("/"), transform

    def add(self, parent: str, child: str, stamp: int, transform: Transform) -> None:
        parent, child = parent.lstrip("/"), child.lstrip("/")
        known_parent, edge = self._edges.get(child, (None, None))
        if known_parent != parent or not isinstance(edge, _MovingEdge):
            edge = _MovingEdge()
            self._edges[child] = parent, edge
        edge.add(stamp, transform)

    def static_part(self) -> TfTree:
        """What still holds after the clock jumps back."""
        tree = TfTree()
        tree._edges = {child: link for child, link in self._edges.items() if isinstance(link[1], Transform)}
        return tree

    def lookup(self, target: str, source: str, stamp: int, slack: int = MAX_EXTRAPOLATION) -> Transform:
        """The transform that takes points in `source` to `target`."""
        # Upwards in turn, so that a mount is found without interpolating the odometry above it.
        from_source: dict[str, Transform] = {}
        from_target: dict[str, Transform] = {}
        walks = (self._ancestors(frame.lstrip("/"), stamp, slack) for frame in (source, target))
        for steps in zip_longest(*walks):
            for step, reached in zip(steps, (from_source, from_target), strict=True):
                if step:
                    ancestor, reached[ancestor] = step
                    if ancestor in from_source and ancestor in from_target:
                        return from_target[ancestor].inverse() @ from_source[ancestor]
        raise NoTransformError(f"no transform from '{source}' to '{target}'")

    def root(self, frame: str) -> str:
        """The top of the frame's tree, which is the one that is taken to stand still."""
        frame = frame.lstrip("/")
        for _ in self._edges:  # bounded, in case the edges form a loop
            if frame not in self._edges:
                break
            frame = self._edges[frame][0]
        return frame

    def _ancestors(self, frame: str, stamp: int, slack: int) -> Iterator[tuple[str, Transform]]:
        yield frame, (chain := _IDENTITY)
        for _ in self._edges:  # bounded, in case the edges form a loop
            if frame not in self._edges:
                return
            frame, edge = self._edges[frame]
            step = edge if isinstance(edge, Transform) else edge.at(stamp, slack)
            if step is None:
                return
            chain = step if chain is _IDENTITY else step @ chain
            yield frame, chain
