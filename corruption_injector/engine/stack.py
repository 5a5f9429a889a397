"""Runs one topic's messages through their faults, in file order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..faults.context import Context, Fate, IntensityScale
from ..messages.cdr import DecodeError, Header
from ..messages.content import DepthImageError, UnsupportedContentError
from ..messages.packet import Packet
from ..messages.picture import Picture
from ..messages.points import Points
from ..messages.topic_names import absolute_topic
from .lazy_message import LazyMessage, is_unchanged
from .ledger import FaultEntry, Outcome
from .planning import PlannedFault


@dataclass(frozen=True)
class StackResult:
    packet: Packet | None  # None: lost
    entries: list[FaultEntry]  # empty if no fault concerned itself with the message
    reason: str | None = None

    @property
    def outcome(self) -> Outcome:
        outcomes = {entry.outcome for entry in self.entries}
        by_weight: tuple[Outcome, ...] = ("failed", "dropped", "applied")
        return next((outcome for outcome in by_weight if outcome in outcomes), "skipped")


class Rehearsal(NamedTuple):
    result: StackResult
    scale_before: float | None
    scale_after: float | None
    has_remembered: bool


class FaultStack:
    """Holds what faults remember about one topic. Not thread-safe: a topic has one worker."""

    def __init__(self, intensity_max: float | None) -> None:
        self.intensity = IntensityScale(intensity_max)
        self._memories: dict[str, tuple[Any, dict[Any, Any]]] = {}

    def apply(self, packet: Packet, steps: Sequence[PlannedFault], clock_jumps: int) -> StackResult:
        """If any fault raises or cannot apply, the message comes back as it arrived."""
        draft, entries = LazyMessage(packet), []
        try:
            for step in steps:
                if entry := self._apply_one(draft, step, packet, clock_jumps):
                    entries.append(entry)
                    if entry.outcome == "dropped":
                        return StackResult(None, entries)
            return StackResult(draft.packet(), entries)
        except UnsupportedContentError as error:
            return _untouched(packet, steps, step, "skipped", f"cannot apply: {error}")
        except DecodeError as error:
            return _untouched(packet, steps, step, "failed", f"failed: {error}")
        except Exception as error:  # a defect in one fault must not take the robot's sensor away
            return _untouched(packet, steps, step, "failed", f"raised {type(error).__name__}: {error}")

    def is_worth_rehearsing(self, steps: Sequence[PlannedFault]) -> bool:
        return any(step.kind in (Points, Picture) for step in steps) and not self._remembers(steps)

    def rehearse(self, packet: Packet, steps: Sequence[PlannedFault], clock_jumps: int) -> Rehearsal:
        """On a stack of its own, so that it is safe from any thread."""
        scale = self.intensity.full_scale
        stand_in = FaultStack(scale)
        result = stand_in.apply(packet, steps, clock_jumps)
        return Rehearsal(result, scale, stand_in.intensity.full_scale, stand_in._remembers(steps))

    def accept(self, rehearsal: Rehearsal, steps: Sequence[PlannedFault]) -> StackResult | None:
        """Its result, unless `apply` might now give another."""
        if (
            rehearsal.has_remembered
            or self._remembers(steps)
            or rehearsal.scale_before != self.intensity.full_scale
        ):
            return None
        self.intensity.full_scale = rehearsal.scale_after
        return rehearsal.result

    def _remembers(self, steps: Sequence[PlannedFault]) -> bool:
        return any(self._memories.get(step.spec.id, (None, {}))[1] for step in steps)

    def _apply_one(
        self, draft: LazyMessage, step: PlannedFault, packet: Packet, clock_jumps: int
    ) -> FaultEntry | None:
        kind = step.kind
        if kind is None:
            raise UnsupportedContentError(step.spec.why_unsuited(packet.stream))
        try:
            message = draft.take(kind)
        except DepthImageError:
            if step.spec.exact_topic is None:
                return None  # only the encoding shows that an image topic is no camera
            raise
        context = Context(
            step.key,
            step.episode_key,
            self.intensity,
            self._memory(step, clock_jumps),
            age=step.age,
            topic=absolute_topic(packet.stream.topic),
            header=Header(packet.stamp or 0, packet.frame_id or ""),
            surroundings=step.surroundings,
        )
        answer = step.spec.fault.handlers[kind](message, step.params, context)
        if not isinstance(answer, (Fate, kind)):
            raise TypeError(f"it returned {type(answer).__name__}, not {kind.__name__}")
        if not isinstance(answer, Fate) and is_unchanged(message, answer):
            answer = Fate.UNCHANGED
        if answer is Fate.UNTOUCHED:
            return None
        if answer is Fate.SPARED or answer is Fate.UNCHANGED:
            return step.entry("skipped", spared=answer is Fate.SPARED, draw=context.draw)
        if answer is Fate.LOST:
            return step.entry("dropped", draw=context.draw)
        draft.put(answer)
        return step.entry("applied", draw=context.draw)

    def _memory(self, step: PlannedFault, clock_jumps: int) -> dict[Any, Any]:
        lifetime = (step.spec, step.origin, step.episode, clock_jumps)
        if step.spec.id not in self._memories or self._memories[step.spec.id][0] != lifetime:
            self._memories[step.spec.id] = lifetime, {}
        return self._memories[step.spec.id][1]


def _untouched(
    packet: Packet, steps: Sequence[PlannedFault], culprit: PlannedFault, outcome: Outcome, cause: str
) -> StackResult:
    entries = [step.entry(outcome if step is culprit else "skipped") for step in steps]
    return StackResult(packet, entries, f"'{culprit.spec.id}' on {packet.stream.topic} {cause}")
