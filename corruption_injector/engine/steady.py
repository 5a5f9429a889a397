"""A short way through the engine for a fast topic under one timing fault, which gives the same bytes."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from pydantic_core import to_json

from ..durations import SECOND, to_nanoseconds
from ..faults.context import Context, Fate, draw_key, keys_by_message, unit_draw
from ..faults.first_draw import first_draw
from ..messages.cdr import string_from_utf8
from ..messages.codecs import content_of
from ..messages.message import Message, new_message
from .ledger import LEDGER_STREAM, Record
from .planning import Job
from .tally import Tally

# The fields that differ from one record to the next, in the order of `Record` and then of `FaultEntry`.
_OWN_FIELDS = {
    "sequence": "%d",
    "input_stamp": "%d",
    "output_stamp": "%s",
    "repeat": "%d",
    "received": "%d",
    "released": "%s",
    "outcome": "%s",
    "fingerprint": '"%s"',
}
_OWN_ENTRY_FIELDS = {"age": "%s", "key": '"%s"', "outcome": "%s", "spared": "%s", "draw": "%s"}
_GAP = "\0gap\0"
# By fate: the name in the tally, the outcome and `spared` in the ledger, and how many messages go on.
_APPLIED = "applied", b'"applied"', b"false", 1
_ENDINGS = {
    Fate.DOUBLED: ("applied", b'"applied"', b"false", 2),
    Fate.LOST: ("dropped", b'"dropped"', b"false", 0),
    Fate.SPARED: ("spared", b'"skipped"', b"true", 1),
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
        self._probability, self._form = spec.probability, _form_of(record)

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

    def apply(
        self, message: Message, stamp: int, repeat: int, elapsed: int, sequence: int
    ) -> list[Message] | None:
        """Count a message, and return its record and what to send. None: it must take the long way."""
        if (memory := self._context.state) is None:
            return self._apply(message, stamp, repeat, elapsed, sequence)
        before = memory.copy()
        if (published := self._apply(message, stamp, repeat, elapsed, sequence)) is None:
            memory.clear()
            memory.update(before)
        return published

    def _apply(
        self, message: Message, stamp: int, repeat: int, elapsed: int, sequence: int
    ) -> list[Message] | None:
        if (age := elapsed - self._began) >= self._length:
            return None
        context, key, received = self._context, self._key_of(stamp, repeat), message.time
        if self._probability < 1 and unit_draw(draw_key(key, "hit")) >= self._probability:
            return None
        context.key, context.age, context.draw = key, age / SECOND, {}
        try:
            answer = self._handler(message, self._params, context)
        except Exception:  # the long way meets it again, and records it
            return None
        if type(answer) is Message and answer is not message:
            faulted, (counted, outcome, spared, copies) = answer, _APPLIED
        elif type(answer) is Fate and (ending := _ENDINGS.get(answer)):
            faulted, (counted, outcome, spared, copies) = message, ending
        else:
            return None
        if (release := faulted.time) != received:
            if (due := self._release_time(received, release - received)) is None:
                return None
            faulted = faulted if due == release else faulted.at(release := due)
        if (sent := stamp if faulted.data is message.data else faulted.stamp) is None:
            return None
        if copies > 1:
            context.draw["copies"] = copies
        if context.draw != self._draw:
            self._draw, self._draw_text = context.draw, to_json(context.draw)
        line = self._form % (
            sequence,
            stamp,
            b"%d" % sent if copies else b"null",
            repeat,
            received,
            b"%d" % release if copies else b"null",
            outcome,
            message.fingerprint.encode(),
            to_json(context.age),
            key.encode(),
            outcome,
            spared,
            self._draw_text,
        )
        for counts in self._counts:
            counts[counted] += 1
        record = new_message((LEDGER_STREAM, received, string_from_utf8(line)))
        return [record, faulted] if copies == 1 else [record] + [faulted] * copies


def _form_of(record: Record) -> bytes:
    """Return the record's JSON with a gap for each value that a message has of its own."""
    fields = record.model_dump(mode="json")
    fields |= dict.fromkeys(_OWN_FIELDS, _GAP)
    fields["faults"][0] |= dict.fromkeys(_OWN_ENTRY_FIELDS, _GAP)
    pieces = to_json(fields).replace(b"%", b"%%").split(to_json(_GAP))
    gaps = *_OWN_FIELDS.values(), *_OWN_ENTRY_FIELDS.values(), ""
    return b"".join(piece + gap.encode() for piece, gap in zip(pieces, gaps, strict=True))
