"""Which faults hit a message, how hard, and with which keys."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from ..durations import SECOND
from ..faults.context import draw_key, unit_draw
from ..faults.params import Params
from ..faults.side_inputs import NO_SIDE_INPUTS, NOTHING, Needs, SideInputs
from ..messages.packet import Packet, Stream
from ..messages.topic_names import absolute_topic
from ..scenario.model import FaultSpec, Scenario
from ..scenario.truth import telling_topics
from .ledger import BoxesUsed, FaultEntry, Outcome


@dataclass(frozen=True)
class PlannedFault:
    """One fault, resolved for one message."""

    spec: FaultSpec
    kind: type | None  # None: it was aimed at a topic that it cannot work on
    origin: int  # the schedule time at which the fault was set
    episode: int
    severity: float
    params: Params
    key: str
    episode_key: str
    age: float = 0.0
    needs: Needs = NOTHING
    surroundings: SideInputs = NO_SIDE_INPUTS

    def entry(
        self, outcome: Outcome, *, spared: bool = False, draw: dict[str, Any] | None = None
    ) -> FaultEntry:
        return FaultEntry(
            id=self.spec.id,
            type=self.spec.type,
            origin=self.origin,
            episode=self.episode,
            severity=self.severity,
            age=self.age,
            params=self.params.model_dump(mode="json"),
            key=self.key,
            episode_key=self.episode_key,
            outcome=outcome,
            spared=spared,
            draw=draw or {},
            boxes=None if self.surroundings.objects is None else BoxesUsed.of(self.surroundings.objects),
        )


@dataclass(frozen=True)
class Job:
    """A message with its faults chosen. Choosing is quick and happens on arrival; running may be slow."""

    packet: Packet
    steps: tuple[PlannedFault, ...]
    repeat: int
    received: int
    clock_jumps: int
    is_resent: bool = False  # static tf that did not arrive just now


class Planner:
    def __init__(self, scenario: Scenario) -> None:
        self._topics: frozenset[str] = frozenset()
        self.scenario = scenario.on_rig(self._topics)
        self._origins = dict.fromkeys((spec.id for spec in scenario.faults), 0)
        self._targeting: dict[Stream, list[tuple[FaultSpec, type | None]]] = {}
        self.needs_world = scenario.needs_world

    def replace(self, scenario: Scenario, elapsed: int, starting: Collection[str]) -> None:
        """The `starting` faults count their schedules from now. The others carry on."""
        self._origins = {
            spec.id: elapsed if spec.id in starting else self._origins[spec.id] for spec in scenario.faults
        }
        self.scenario, self._targeting = scenario.on_rig(self._topics), {}
        self.needs_world = scenario.needs_world

    def learn_topics(self, topics: Collection[str]) -> None:
        if news := telling_topics(topics) - self._topics:
            self._topics |= news
            self.scenario, self._targeting = self.scenario.on_rig(self._topics), {}

    def is_set(self, fault_id: str) -> bool:
        return fault_id in self._origins

    def age(self, spec: FaultSpec, elapsed: int) -> int:
        return elapsed - self._origins[spec.id]

    def aimed_at(self, stream: Stream) -> list[tuple[FaultSpec, type | None]]:
        if stream not in self._targeting:
            self._targeting[stream] = [
                (spec, spec.kind_for(stream)) for spec in self.scenario.faults if spec.targets(stream)
            ]
        return self._targeting[stream]

    def steps(self, stream: Stream, stamp: int | None, repeat: int, elapsed: int) -> tuple[PlannedFault, ...]:
        steps = (self._step(*target, stream, stamp, repeat, elapsed) for target in self.aimed_at(stream))
        return tuple(step for step in steps if step is not None)

    def _step(
        self, spec: FaultSpec, kind: type | None, stream: Stream, stamp: int | None, repeat: int, elapsed: int
    ) -> PlannedFault | None:
        phase = spec.phase(self.age(spec, elapsed))
        if phase is None or spec.severity == 0:
            return None
        key = draw_key(self.scenario.seed, spec.id, absolute_topic(stream.topic), stamp, repeat)
        episode_key = draw_key(self.scenario.seed, spec.id, phase.episode)
        # Static tf is one lasting state rather than a run of messages, so it is hit by the episode.
        if unit_draw(draw_key(episode_key if stream.is_static_tf else key, "hit")) >= spec.probability:
            return None
        params = spec.fault.params.at(spec.severity, spec.params, phase.ramp)
        if not params.has_effect:
            return None
        return PlannedFault(
            spec,
            kind,
            self._origins[spec.id],
            phase.episode,
            spec.severity * phase.ramp,
            params,
            key,
            episode_key,
            age=phase.age / SECOND,
            needs=params.needs(kind) if kind else NOTHING,
        )
