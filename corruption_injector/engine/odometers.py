"""Adds up the error that wheel faults leave in each odometry, for its own messages and its tf edge alike."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydantic import ValidationError

from ..durations import SECOND
from ..errors import InputError
from ..faults.reckoning import Reckoning, as_draw
from ..faults.registry import find_fault
from ..geometry.transform import IDENTITY, Transform
from ..messages.codecs import read_fields
from ..messages.message import Message, Stream
from ..messages.motion import ODOMETRY, transform_of
from ..messages.transforms import Edge, Transforms
from ..rig.frames import is_named_body
from ..rig.rig import Rig
from .ledger import FaultEntry
from .planning import PlannedFault

READINGS_KEPT = 1000
# A stamp that is this much older than the last begins another pass of a recording.
STAMP_RESET = SECOND


class _Reading(NamedTuple):
    stamp: int
    pose: Transform  # as the fault got it
    error: Transform  # in the odometry's frame, from that pose to the faulted one
    step: PlannedFault  # its parameters hold until the next reading
    is_onset: bool  # the first of an episode


class Odometer:
    """The error of one Odometry topic under one fault.

    A pose's error follows from the last reading before its stamp. So the message and the tf edge of one stamp
    get the same, whichever comes first, and neither waits for the other.
    """

    def __init__(self) -> None:
        self.frames = "", ""
        self.readings: deque[_Reading] = deque(maxlen=READINGS_KEPT)
        self._episode: tuple[int, int] | None = None

    def error_at(self, stamp: int, pose: Transform) -> Transform:
        last = next((each for each in reversed(self.readings) if each.stamp < stamp), None)
        if last is None:
            return self.readings[0].error if self.readings else IDENTITY
        params = last.step.params
        assert isinstance(params, Reckoning)
        start = params.restart(last.step.episode_key) if last.is_onset else None
        moved = params.misread(last.pose.inverse() @ pose) if params.has_effect else None
        if start is None and moved is None:
            return last.error
        return (start or last.error @ last.pose) @ (moved or last.pose.inverse() @ pose) @ pose.inverse()

    def read(self, stamp: int, pose: Transform, step: PlannedFault) -> Transform:
        """Take an Odometry message's pose, and return its error."""
        if self.readings and stamp < self.readings[-1].stamp - STAMP_RESET:
            self.readings.clear()
        error = self.error_at(stamp, pose)
        if not self.readings or stamp > self.readings[-1].stamp:
            is_onset = step.params.has_effect and self._episode != (step.origin, step.episode)
            self._episode = (step.origin, step.episode) if is_onset else self._episode
            self.readings.append(_Reading(stamp, pose, error, step, is_onset))
        return error


class Odometers:
    """The part of the engine that follows clean odometry on arrival, so that no other fault disturbs it."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._by_fault: defaultdict[str, dict[Stream, Odometer]] = defaultdict(dict)
        self._sources: dict[tuple[str, str, str], Stream] = {}  # by fault, tf topic and child frame

    def keep_only(self, fault_ids: Collection[str]) -> None:
        for fault_id in self._by_fault.keys() - set(fault_ids):
            del self._by_fault[fault_id]

    def carry(self, message: Message, steps: tuple[PlannedFault, ...]) -> tuple[PlannedFault, ...]:
        """Return the steps with the errors that they are to apply, less those that have nothing to do."""
        if not any(map(_reckons, steps)):
            return steps
        with suppress(InputError):  # the fault itself reports a damaged message
            if message.stream.is_tf:
                return tuple(self._on_tf(message, steps))
            if message.msgtype == ODOMETRY:
                return tuple(self._on_odometry(message, steps))
        return tuple(step for step in steps if step.params.has_effect)

    def _on_odometry(self, message: Message, steps: tuple[PlannedFault, ...]) -> Iterator[PlannedFault]:
        fields = read_fields(message)
        pose, child = transform_of(fields.pose.pose), fields.child_frame_id.lstrip("/")
        for step in steps:
            error = IDENTITY
            if _reckons(step) and pose is not None:
                odometer = self._by_fault[step.spec.id].setdefault(message.stream, Odometer())
                odometer.frames = fields.header.frame_id.lstrip("/"), child
                error = odometer.read(message.stamp or message.time, pose, step)
                pose = error @ pose  # a second wheel fault misreads what the first has made of it
            if error is not IDENTITY:
                yield _with_errors(step, {child: error})
            elif step.params.has_effect:
                yield step

    def _on_tf(self, message: Message, steps: tuple[PlannedFault, ...]) -> Iterator[PlannedFault]:
        edges = [edge for edge in Transforms.decode(message.data).edges if edge.is_valid]
        so_far: dict[Edge, Transform] = {}
        for step in steps:
            if not _reckons(step):
                yield step
                continue
            errors = {}
            for edge in edges:
                if found := self._source(step.spec.id, message.stream, edge):
                    odometer, mount = found
                    before = so_far.get(edge, IDENTITY)
                    pose = before @ edge.transform @ mount
                    if (error := odometer.error_at(edge.header.stamp or message.time, pose)) is not IDENTITY:
                        errors[edge.child.lstrip("/")], so_far[edge] = error, error @ before
            if errors:
                yield _with_errors(step, errors)

    def _source(self, fault_id: str, tf: Stream, edge: Edge) -> tuple[Odometer, Transform] | None:
        """The odometer that an edge goes with, and the pose of its child frame in the edge's."""
        parent, child = edge.header.frame_id.lstrip("/"), edge.child.lstrip("/")
        fitting: dict[Stream, tuple[Odometer, Transform]] = {}
        for stream, odometer in self._by_fault[fault_id].items():
            if odometer.frames[0] == parent and tf in self._rig.sources_for(stream):
                tree, own = self._rig.tf(tf.topic, child), odometer.frames[1]
                if own == child or (not own and is_named_body(child)):
                    fitting[stream] = odometer, IDENTITY
                elif own and tree.is_rigid(child, own):
                    fitting[stream] = odometer, tree.lookup(child, own, edge.header.stamp)
        key = fault_id, tf.topic, child
        if fitting and self._sources.get(key) not in fitting:  # of several, the nearest is its likely source
            self._sources[key] = min(fitting, key=lambda each: _distance(edge, *fitting[each]))
        return fitting[self._sources[key]] if fitting else None


def is_aftermath(entry: FaultEntry) -> bool:
    """Whether a wheel fault only carried on the error that its episode had left."""
    with suppress(InputError, ValidationError):  # a fault of the user's, which is not installed here
        kind = find_fault(entry.type).params
        return issubclass(kind, Reckoning) and not kind.model_validate(entry.params).has_effect
    return False


def _reckons(step: PlannedFault) -> bool:
    return isinstance(step.params, Reckoning) and step.content is not None


def _with_errors(step: PlannedFault, errors: dict[str, Transform]) -> PlannedFault:
    drawn = {child: as_draw(error) for child, error in errors.items()}
    return replace(step, side_inputs=replace(step.side_inputs, odometry_errors=drawn))


def _distance(edge: Edge, odometer: Odometer, mount: Transform) -> float:
    return float(np.linalg.norm((edge.transform @ mount).translation - odometer.readings[-1].pose.translation))
