"""Tells whether a cloud merges several LiDARs, so that its beams have no one origin.

A cloud is merged if stretches of it start from different places, or if a field such as lidar_id has several
values. If its points are in no order, the topic's name decides. A second LiDAR cannot be told within half a
metre of the first, since deskewing moves one LiDAR's origin that far too. Nor can it with under 1,500 points,
under a twentieth of the cloud, or only a few rings on flat ground.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..geometry.transform import Floats
from ..kernels import kernel_input
from ..messages import types
from ..messages.cloud import Cloud
from ..messages.codecs import decode
from ..messages.message import Message
from ..messages.points import Points
from .origin import BeamRuns, gain_from_moving

MOST_PARTS, LEAST_PART, RUNS_IN_PART, STEPS_IN_PART = 96, 500, 250, 30
EAGER_SEARCHES, SEARCH_EVERY = 3, 5  # of parts in a row that show no origin
AGREEING, LEAST_AGREEING = 0.25, 3  # metres, and parts
LEAST_JUMP, CONTRAST, LEAST_SHOWN = 0.25, 1.1, 0.6
# Deskewing moves the origin along the road too, by up to this over a whole scan.
DRIFT = 4.0
# A merger's first clouds may lack a LiDAR that is still starting.
GROWTH = 1.1
FINE_STEP, FINE_STEPS = 0.16, 8
SUSPICIOUS_GAIN = 1.08
_SOURCE_FIELDS = ("lidar_id", "lidar_index", "sensor_id", "sensor_index", "source_id")
_ZERO: Floats = np.zeros(3)
_MERGED_NAME = re.compile(r"concat|merge|combined|fused", re.IGNORECASE)


def is_named_merged(topic: str) -> bool:
    return bool(_MERGED_NAME.search(topic))


class MergeCheck:
    """Whether one topic's clouds are merged, by the first and by each that is much larger than any before."""

    def __init__(self) -> None:
        self._verdict: bool | None = None
        self._size = 0

    def is_merged(self, message: Message) -> bool | None:
        """None while no cloud has shown it."""
        if not self._verdict and len(message.data) > GROWTH * self._size:
            self._size = len(message.data)
            with suppress(InputError):  # whoever uses the message will report the damage
                found = _names_several_sources(message) or has_several_origins(decode(message).content)
                self._verdict = self._verdict if found is None else found
        return self._verdict


def is_merged_array(points: Points, origin: Floats) -> bool:
    """Whether a bare scan is merged. The search costs many times a fault, so a glance must suggest it first."""
    if len(points) < 2 * LEAST_AGREEING * LEAST_PART:
        return False
    gain = gain_from_moving(kernel_input(points.xyz), float(origin[0]), float(origin[1]), float(origin[2]))
    return gain > SUSPICIOUS_GAIN and bool(has_several_origins(points))


def _names_several_sources(message: Message) -> bool:
    ids = Cloud.decode(message.data).column(*_SOURCE_FIELDS) if message.msgtype == types.POINT_CLOUD else None
    return ids is not None and ids.size > 0 and bool(ids.min() < ids.max())


class _Stretch(NamedTuple):
    """Some of a cloud's points in a row, and where their beams start."""

    start: float  # as a share of the cloud
    end: float
    place: Floats
    runs: BeamRuns
    points: Points

    def rejects(self, *places: Floats) -> list[bool]:
        """Whether its beams plainly fit their own place better than each of these.

        Where lost returns are left out, entries a firing apart are not one laser's, and look smoothest from
        the ground. Neighbours within a firing still show the sensor, so they are asked too.
        """
        samples = [self.runs]
        if self.runs.stride > 1:
            samples.append(BeamRuns.of(self.points, LEAST_AGREEING * RUNS_IN_PART, 1))
        usable = [each for each in samples if each.xyz.shape[1]]
        own, *others = (min(each.roughness(place) for each in usable) for place in (self.place, *places))
        return [each > CONTRAST * own for each in others]


def has_several_origins(points: Points) -> bool | None:
    """Whether stretches of a cloud start from different places. None if too little of it shows that.

    A merger puts one LiDAR's points after another's. One part can mislead, so several in a row must agree.
    """
    groups: list[list[_Stretch]] = []
    for part in _parts(points):
        if not groups or np.linalg.norm(part.place - groups[-1][-1].place) > AGREEING:
            groups.append([])
        groups[-1].append(part)
    steady = [parts for parts in groups if len(parts) >= LEAST_AGREEING]
    if any(_are_apart(*pair, points) for pair in pairwise(steady)):
        return True
    return False if sum(part.end - part.start for parts in steady for part in parts) >= LEAST_SHOWN else None


def _are_apart(earlier: list[_Stretch], later: list[_Stretch], points: Points) -> bool:
    """Whether the origin jumps between two groups. It is measured where they meet, in case it drifts."""
    one, other = _joined(earlier[-LEAST_AGREEING:], points), _joined(later[:LEAST_AGREEING], points)
    between = (other.start + other.end - one.start - one.end) / 2
    is_far = np.linalg.norm(other.place - one.place) > LEAST_JUMP + DRIFT * between
    if not is_far:
        return False
    (first, first_at_zero), (second, second_at_zero) = (
        one.rejects(other.place, _ZERO),
        other.rejects(one.place, _ZERO),
    )
    return first and second and (first_at_zero or second_at_zero)  # or else one LiDAR at zero explains both


def _joined(parts: list[_Stretch], points: Points) -> _Stretch:
    runs = BeamRuns(np.concatenate([part.runs.xyz for part in parts], axis=1))
    found = runs.origin_near(parts[0].place)
    start, end = parts[0].start, parts[-1].end
    own = _between(points, int(start * len(points)), int(end * len(points)))
    runs = runs._replace(stride=max(part.runs.stride for part in parts))
    return _Stretch(start, end, parts[0].place if found is None else found, runs, own)


def _between(points: Points, first: int, last: int) -> Points:
    return Points(points.xyz[first:last], None, points.source[first:last] - points.source[first])


def _parts(points: Points) -> Iterator[_Stretch]:
    """Yield those of a cloud's equal parts that show where their beams start."""
    if not (count := min(MOST_PARTS, len(points) // LEAST_PART)):
        return
    place, stride = np.median(points.xyz[:: len(points) // 997 + 1], axis=0) + np.array([0, 0, 2.0]), None
    failures = 0
    for index, (first, last) in enumerate(pairwise(np.linspace(0, len(points), count + 1, dtype=int))):
        part = _between(points, first, last)
        # Most parts are from the same LiDAR as the last, which spares a search.
        if stride is None or not (runs := BeamRuns.of(part, RUNS_IN_PART, stride)).start_at(place):
            failures += 1
            if failures > EAGER_SEARCHES and failures % SEARCH_EVERY:  # live, the whole injector waits for this
                continue
            runs = BeamRuns.of(part, RUNS_IN_PART)
            found = _ZERO if runs.start_at(_ZERO) else None
            if found is None or runs.lie_flat_from(found):
                found = runs.origin_near(place, step=2.0, most_steps=STEPS_IN_PART)
            if found is None or runs.lie_flat_from(found):
                continue
            place, stride = found, runs.stride
        elif (closer := runs.origin_near(place, FINE_STEP, FINE_STEPS)) is not None:
            place = closer
        failures = 0
        yield _Stretch(index / count, (index + 1) / count, place, runs, part)
