"""Which faults hit a message, how hard, and with which keys."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..durations import SECOND
from ..faults.context import draw_key, unit_draw
from ..faults.params import Content, Params
from ..faults.side_inputs import NO_SIDE_INPUTS, NOTHING, Needs, SideInputs
from ..geometry.transform import IDENTITY
from ..messages.depth import Depth
from ..messages.message import Message, Stream
from ..messages.object_list import ObjectList
from ..messages.picture import Picture
from ..messages.points import PlanarPoints, Points
from ..messages.transforms import Transforms
from ..rig.rig import Rig
from ..rig.sensor import Kind, Sensor
from ..scenario.model import FaultSpec, Scenario
from .ledger import AnchorUsed, BoxesUsed, FaultEntry, Outcome

Aim = tuple[FaultSpec, Content | None]


# Not frozen, which would double the cost of a small message. Nothing changes them in place.
@dataclass(slots=True)
class PlannedFault:
    """One fault, resolved for one message."""

    spec: FaultSpec
    content: Content | None  # None: it was aimed at a topic that it cannot work on
    origin: int  # the schedule time at which the fault was set
    episode: int
    severity: float
    params: Params
    key: str
    episode_key: str
    age: float = 0.0
    needs: Needs = NOTHING
    side_inputs: SideInputs = NO_SIDE_INPUTS
    sensor_topic: str | None = None  # the topic whose draws it shares, if not its own
    dumped_params: dict[str, Any] | None = None  # as the ledger has them, if that is known already

    @property
    def decodes(self) -> bool:
        return self.content not in (None, Message)

    @property
    def facts(self) -> tuple[str, ...]:
        """What the rig must know of where the sensor is."""
        return self.params.uses if self.content in (Points, PlanarPoints, ObjectList) else ()

    def entry(
        self,
        outcome: Outcome,
        sensor: Sensor | None,
        *,
        spared: bool = False,
        draw: dict[str, Any] | None = None,
    ) -> FaultEntry:
        objects, anchorage = self.side_inputs.objects, self.side_inputs.anchorage
        if objects is not None and sensor is not None and sensor.level is not IDENTITY:
            objects = replace(objects, boxes=objects.boxes.transformed(sensor.level))
        return FaultEntry(
            id=self.spec.id,
            type=self.spec.type,
            origin=self.origin,
            episode=self.episode,
            severity=self.severity,
            age=self.age,
            params=self.dumped_params or self.params.model_dump(mode="json"),
            key=self.key,
            episode_key=self.episode_key,
            outcome=outcome,
            spared=spared,
            draw=draw or {},
            boxes=None if objects is None else BoxesUsed.of(objects),
            anchor=None if anchorage is None else AnchorUsed.of(anchorage),
            sensor_topic=self.sensor_topic,
        )


@dataclass(slots=True)
class Job:
    """A message with its faults chosen. Choosing is quick and happens on arrival; running may be slow."""

    message: Message  # its time is when it was received
    steps: tuple[PlannedFault, ...]
    repeat: int
    clock_jumps: int
    sensor: Sensor | None = None  # None unless a fault decodes it
    is_resent: bool = False  # static tf that did not arrive just now
    arrived: int = 0  # on the wall clock, for a live driver's latency
    uncompiled: PlannedFault | None = None  # a fault that cannot run yet, so that none does

    @property
    def is_worth_sharing(self) -> bool:
        """Whether it is slow, and another process can do it. A plug-in's libraries may not survive a fork."""
        is_heavy = any(step.content in (Points, Picture, Depth) for step in self.steps)
        return is_heavy and all(
            step.params.is_built_in() and not step.params.keeps_state for step in self.steps
        )


class _Strength(NamedTuple):
    """What a fault's messages share for as long as its episode and its ramp stay the same."""

    episode: int
    ramp: float
    episode_key: str
    params: Params
    dumped_params: dict[str, Any]
    has_effect: bool
    needs: Needs


class Planner:
    """The part of the engine that chooses which of a scenario's faults hit a message."""

    def __init__(self, scenario: Scenario, rig: Rig) -> None:
        self._rig, self._origins = rig, dict[str, int]()
        self.replace(scenario, 0, [spec.id for spec in scenario.faults])

    def replace(self, scenario: Scenario, elapsed: int, starting: Collection[str]) -> None:
        """The `starting` faults count their schedules from now. The others carry on."""
        self._origins = {
            spec.id: elapsed if spec.id in starting else self._origins[spec.id] for spec in scenario.faults
        }
        self.scenario, self.needs_tf = scenario, scenario.needs_tf
        self._aims: dict[tuple[Stream, Kind, int, bool], list[Aim]] = {}
        self._strengths: dict[tuple[str, Content | None], _Strength] = {}
        self._reckons = any(spec.reckons for spec in scenario.faults)
        self.reads_content = any(spec.fault.handlers.keys() != {Message} for spec in scenario.faults)
        self._unsuited: set[Stream] = set()  # whatever their kind turns out to be
        scenario.inform(self._rig)

    def is_set(self, fault_id: str) -> bool:
        return fault_id in self._origins

    def age(self, spec: FaultSpec, elapsed: int) -> int:
        return elapsed - self._origins[spec.id]

    def aimed_at(self, stream: Stream) -> list[Aim]:
        if not self._origins or stream in self._unsuited:
            return []
        # tf goes with an odometry, which may appear later.
        known = len(self._rig.streams) if self._reckons and stream.is_tf else -1
        # Any image may hold depth until one has come.
        if (
            key := (stream, self._rig.kind(stream), known, self._rig.has_heard(stream.topic))
        ) not in self._aims:
            specs = (spec for spec in self.scenario.faults if spec.targets(stream, self._rig))
            self._aims[key] = [
                (spec, Transforms if spec.odometries_behind(stream, self._rig) else spec.content_for(stream))
                for spec in specs
            ]
            may_suit = known >= 0 or any(spec.content_for(stream) for spec in self.scenario.faults)
            if not (self._aims[key] or may_suit):
                self._unsuited.add(stream)
        return self._aims[key]

    def steps(self, stream: Stream, stamp: int | None, repeat: int, elapsed: int) -> tuple[PlannedFault, ...]:
        if not (aims := self.aimed_at(stream)):
            return ()
        steps = [self._step(spec, content, stream, stamp, repeat, elapsed) for spec, content in aims]
        return tuple(filter(None, steps))

    def _step(
        self,
        spec: FaultSpec,
        content: Content | None,
        stream: Stream,
        stamp: int | None,
        repeat: int,
        elapsed: int,
    ) -> PlannedFault | None:
        age = self.age(spec, elapsed)
        # A wheel fault's error outlasts its episode. Until there is one, the odometers take the step out again.
        lingers = self._reckons and spec.reckons and content is not None
        phase = spec.phase(age) or (spec.aftermath(age) if lingers else None)
        if phase is None or (spec.severity == 0 and not lingers):
            return None
        topic = self._rig.sensor_topic(stream.topic)
        key = draw_key(self.scenario.seed, spec.id, topic, stamp, repeat)
        strength = self._strength(spec, content, phase.episode, phase.ramp)
        # Static tf is one lasting state rather than a run of messages, so it is hit by the episode.
        hit_key = strength.episode_key if stream.is_static_tf else key
        if spec.probability < 1 and unit_draw(draw_key(hit_key, "hit")) >= spec.probability:
            if not lingers:
                return None
            strength = self._strength(spec, content, phase.episode, 0.0)
        if not (strength.has_effect or lingers):
            return None
        return PlannedFault(
            spec,
            content,
            self._origins[spec.id],
            phase.episode,
            spec.severity * (strength.ramp if strength.has_effect else 1),
            strength.params,
            key,
            strength.episode_key,
            age=phase.age / SECOND,
            needs=strength.needs,
            sensor_topic=None if topic == stream.topic else topic,
            dumped_params=strength.dumped_params,
        )

    def _strength(self, spec: FaultSpec, content: Content | None, episode: int, ramp: float) -> _Strength:
        known = self._strengths.get((spec.id, content))
        if known is None or known.episode != episode or known.ramp != ramp:
            params = spec.fault.params.at(spec.severity, spec.params, ramp)
            known = self._strengths[spec.id, content] = _Strength(
                episode,
                ramp,
                draw_key(self.scenario.seed, spec.id, episode),
                params,
                params.model_dump(mode="json"),
                params.has_effect,
                params.needs(content) if content else NOTHING,
            )
        return known
