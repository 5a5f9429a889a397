"""Runs one topic's messages through their faults, in file order."""

from dataclasses import dataclass
from typing import Any

from ..faults.context import Context, Fate
from ..messages.cdr import DecodeError, Header
from ..messages.content import DepthImageError, NoDepthError, UnsupportedContentError
from ..messages.message import Message
from ..rig.sensor import PLAIN_SENSOR
from .lazy_message import LazyMessage
from .ledger import FaultEntry, Outcome
from .planning import Job, PlannedFault

_BY_WEIGHT: tuple[Outcome, ...] = ("failed", "dropped", "applied")


@dataclass(slots=True)
class StackResult:
    """What a job's faults made of its message."""

    message: Message | None  # None: lost. A later time than the job's: delayed
    entries: list[FaultEntry]  # empty if no fault concerned itself with the message
    reason: str | None = None
    copies: int = 1

    @property
    def outcome(self) -> Outcome:
        outcomes = [entry.outcome for entry in self.entries]
        for outcome in _BY_WEIGHT:
            if outcome in outcomes:
                return outcome
        return "skipped"


class FaultStack:
    """The runner of one topic's faults, which holds their state. Jobs that keep state must come in order."""

    def __init__(self) -> None:
        self._memories: dict[str, tuple[Any, dict[Any, Any]]] = {}

    def apply(self, job: Job) -> StackResult:
        """If any fault raises or cannot apply, the message comes back as it arrived."""
        if job.uncompiled:
            return _untouched(job, job.uncompiled, "skipped", "is still compiling")
        lazy, entries = LazyMessage(job.message, job.sensor or PLAIN_SENSOR), list[FaultEntry]()
        copies = 1
        try:
            for step in job.steps:
                context = self._context(step, job)
                fate = _apply_one(lazy, step, context)
                if fate is Fate.DOUBLED:
                    context.draw["copies"] = copies = copies + 1
                if fate is not Fate.UNTOUCHED:
                    outcome = _OUTCOMES[fate]
                    entries.append(
                        step.entry(outcome, job.sensor, spared=fate is Fate.SPARED, draw=context.draw)
                    )
                if fate is Fate.LOST:
                    return StackResult(None, entries)
            return StackResult(lazy.message(), entries, copies=copies)
        except UnsupportedContentError as error:
            return _untouched(job, step, "skipped", f"cannot apply: {error}")
        except DecodeError as error:
            return _untouched(job, step, "failed", f"failed: {error}")
        except Exception as error:  # a defect in one fault must not take the robot's sensor away
            return _untouched(job, step, "failed", f"raised {type(error).__name__}: {error}")

    def _context(self, step: PlannedFault, job: Job) -> Context:
        return Context(
            step.key,
            step.episode_key,
            job.sensor or PLAIN_SENSOR,
            self.memory(step, job.clock_jumps) if step.params.keeps_state else None,
            age=step.age,
            topic=step.sensor_topic or job.message.topic,
            header=Header(job.message.stamp or 0, job.message.frame_id or ""),
            side_inputs=step.side_inputs,
        )

    def memory(self, step: PlannedFault, clock_jumps: int) -> dict[Any, Any]:
        lifetime = (step.spec, step.origin, step.episode, clock_jumps)
        if step.spec.id not in self._memories or self._memories[step.spec.id][0] != lifetime:
            self._memories[step.spec.id] = lifetime, {}
        return self._memories[step.spec.id][1]


_OUTCOMES: dict[Fate | None, Outcome] = {
    None: "applied",
    Fate.DOUBLED: "applied",
    Fate.LOST: "dropped",
    Fate.SPARED: "skipped",
    Fate.UNCHANGED: "skipped",
}


def _apply_one(lazy: LazyMessage, step: PlannedFault, context: Context) -> Fate | None:
    """Return None if the fault changed the message."""
    if step.content is None:
        raise UnsupportedContentError(step.spec.why_unsuited(lazy.message().stream))
    try:
        before = lazy.take(step.content)
    except (DepthImageError, NoDepthError):
        if step.spec.exact_topic != lazy.message().topic:
            return Fate.UNTOUCHED  # a glob or a camera's other transports may include the other kind of image
        raise
    if step.facts and step.side_inputs.missing:
        raise UnsupportedContentError(step.side_inputs.missing)
    context.sensor.require(*step.params.premises(step.content))
    answer = step.spec.fault.handlers[step.content](before, step.params, context)
    if isinstance(answer, Fate):
        return answer
    return None if lazy.put(before, answer) else Fate.UNCHANGED


def _untouched(job: Job, culprit: PlannedFault, outcome: Outcome, cause: str) -> StackResult:
    entries = [step.entry(outcome if step is culprit else "skipped", job.sensor) for step in job.steps]
    return StackResult(job.message, entries, f"'{culprit.spec.id}' on {job.message.topic} {cause}")
