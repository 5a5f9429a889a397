"""A short way through the engine for a fast topic under one timing fault, which gives the same bytes."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from pydantic_core import to_json

from ..durations import SECOND, to_nanoseconds
from ..faults.context import Context, Fate, draw_key, keys_by_message, unit_draw
from ..faults.first_draw import first_draw
from ..messages.codecs import content_of
from ..messages.message import Message
from .ledger import Output, Record
from .planning import Job
from .tally import Tally

# The fields that differ from one record to the next, in the order of `Record` and then of `FaultEntry`.
_OWN_FIELDS = {
    "sequence": "%d",
    "input_stamp": "%d",
    "output_stamp": "%d",
    "repeat": "%d",
    "received": "%d",
    "released": "%d",
    "fingerprint": '"%s"',
}
_OWN_ENTRY_FIELDS = {"age": "%s", "key": '"%s"', "draw": "%s"}
_GAP = "\0gap\0"
# By the fault's answer: the name in the tally, the outcome in the ledger, and how many messages go on.
_APPLIED = "applied", "applied", 1
_ENDINGS = {
    Fate.DOUBLED: ("applied", "applied", 2),
    Fate.LOST: ("dropped", "dropped", 0),
    Fate.SPARED: ("spared", "skipped", 1),
}


class _QuickContext(Context):
    """A context that draws with a kernel. The long way does not, as a live fault must not wait for it."""

    def chance(self) -> float:
        return first_draw(self.key)


class SteadyFault:
    """One episode of a timing fault, once it is at full strength and has hit.

    Planning and recording cost more than such a fault does. This does both once, from a job that took the
    long way, and then only fills in each message's own values.
    """

    def __init__(
        self,
        job: Job,
        record: Record,
        seed: int,
        memory: dict[Any, Any],
        tallies: Iterable[Tally],
        release_time: Callable[[int, int], int | None],
    ) -> None:
        (step,) = job.steps
        spec, topic = step.spec, step.sensor_topic or job.message.topic
        self._counts = [each.by_fault[spec.id] for each in tallies]
        self._draw, self._draw_text = dict[str, Any](), b"{}"
        self._params, self._release_time = step.params, release_time
        self._handler, self._key_of = spec.fault.handlers[Message], keys_by_message(seed, spec.id, topic)
        state = memory if step.params.keeps_state else None
        self._context = _QuickContext(step.key, step.episode_key, state=state, topic=topic)
        self._began = step.origin + to_nanoseconds(spec.start) + step.episode * to_nanoseconds(spec.every or 0)
        lengths = (to_nanoseconds(each) for each in (spec.duration, spec.every) if each)
        self._length = min(lengths, default=math.inf)
        self._probability, self._record = spec.probability, record
        self._forms: dict[str, bytes] = {}

    @staticmethod
    def suits(job: Job, record: Record) -> bool:
        """Whether a job's successors may take the short way, given that no other fault is aimed at them."""
        step, stream = job.steps[0], job.message.stream
        # What a cloud or an image is, and so which faults it gets, may still change.
        is_plain = content_of(stream) is None or (stream.is_tf and not stream.is_static_tf)
        has_hit = record.reason is None and record.faults[0].is_hit
        # Only our own timing faults are known to read no more of their context than they are given here.
        is_constant = step.content is Message and step.params.is_built_in() and step.age >= step.spec.ramp
        return is_plain and has_hit and is_constant

    def apply(self, message: Message, stamp: int, repeat: int, elapsed: int, sequence: int) -> Output | None:
        """Count a message, and return its record and what to send. None: it must take the long way."""
        if (age := elapsed - self._began) >= self._length:
            return None
        context, key, received = self._context, self._key_of(stamp, repeat), message.time
        if self._probability < 1 and unit_draw(draw_key(key, "hit")) >= self._probability:
            return None
        context.key, context.age, context.draw = key, age / SECOND, {}
        memory = context.state.copy() if context.state else None
        try:
            answer = self._handler(message, self._params, context)
        except Exception:  # the long way meets it again, and records it
            return self._take_back(memory)
        faulted, sent = message, stamp
        if type(answer) is Message and answer is not message:
            counted, outcome, copies = _APPLIED
            _, release, data = answer
            new_stamp = stamp if data is message.data else answer.stamp
            due = release if release == received else self._release_time(received, release - received)
            if due is None or new_stamp is None:
                return self._take_back(memory)
            faulted, sent = answer if due == release else answer.at(due), new_stamp
        elif type(answer) is Fate and (ending := _ENDINGS.get(answer)):
            (counted, outcome, copies), due = ending, received
            if copies > 1:
                context.draw["copies"] = copies
        else:
            return self._take_back(memory)
        if context.draw != self._draw:
            self._draw, self._draw_text = context.draw, to_json(context.draw)
        for counts in self._counts:
            counts[counted] += 1
        own: tuple[int | bytes, ...]
        own = (sequence, stamp, sent, repeat, received, due) if copies else (sequence, stamp, repeat, received)
        own += message.fingerprint.encode(), to_json(context.age), key.encode(), self._draw_text
        return received, (self._forms.get(outcome) or self._form_for(outcome)) % own, [faulted] * copies

    def _take_back(self, memory: dict[Any, Any] | None) -> Output | None:
        """Undo what the fault remembered, as the long way will run it again."""
        if self._context.state is not None:
            self._context.state.clear()
            self._context.state.update(memory or {})
        return None

    def _form_for(self, outcome: str) -> bytes:
        return self._forms.setdefault(outcome, form_of(self._record, outcome))


def form_of(record: Record, outcome: str) -> bytes:
    """Return the record's JSON under an outcome, with a gap for each value that a message has of its own."""
    absent = ("output_stamp", "released") if outcome == "dropped" else ()
    own = {name: gap for name, gap in _OWN_FIELDS.items() if name not in absent}
    fields: dict[str, Any] = record.model_dump(mode="json") | {"outcome": outcome}
    fields |= dict.fromkeys(own, _GAP) | dict.fromkeys(absent)
    fields["faults"][0] |= dict.fromkeys(_OWN_ENTRY_FIELDS, _GAP)
    fields["faults"][0] |= {"outcome": outcome, "spared": outcome == "skipped"}
    pieces = to_json(fields).replace(b"%", b"%%").split(to_json(_GAP))
    gaps = *own.values(), *_OWN_ENTRY_FIELDS.values(), ""
    return b"".join(piece + gap.encode() for piece, gap in zip(pieces, gaps, strict=True))
