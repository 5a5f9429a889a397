"""Pairs detections with labels by a deadline, and scores each frame under the faults that it met."""

import math
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from corruption_injector.durations import MILLISECOND, SECOND
from corruption_injector.engine.ledger import Record
from corruption_injector.errors import suggest
from corruption_injector.geometry.tf_tree import NoTransformError, TfTree
from corruption_injector.messages.label_meta import LabelMeta
from corruption_injector.messages.objects import Objects
from corruption_injector.messages.transforms import Transforms
from corruption_injector.scenario.timeline import Timeline

from ..scoring.matching import match_frame
from .attribution import Attribution
from .inbox import MAX_ARRIVALS, Arrival, Inbox, Slot
from .report import Delivery, Report
from .scoreboard import Scoreboard
from .settings import Role, Settings

# After its deadline a frame waits this long for ledger records, and to tell late from lost.
GRACE = 400 * MILLISECOND
# Messages sent together on different topics can be heard this far out of order.
REORDERING = 50 * MILLISECOND
MAX_CLASSES_REMEMBERED = 100


class _Frame(NamedTuple):
    labels: Objects
    tf: TfTree  # of the pass that it arrived in
    is_repeat: bool  # a loop so short that the same stamp was still waiting


class _LeftOutError(Exception):
    """A frame that cannot be scored fairly."""


class Monitor:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.timeline = Timeline()
        self._tf = TfTree()
        self._frames: deque[Arrival[_Frame]] = deque()
        self._detections: Inbox[Objects] = Inbox(settings.tolerance)
        self._metas: Inbox[LabelMeta] = Inbox(0)
        self._has_metas = False
        self._label_classes: set[str] = set()
        self._attribution = Attribution(settings)
        self._scoreboard = Scoreboard(settings.window, settings.rules.min_score)
        self._left_out: Counter[str] = Counter()

    def feed(self, role: Role, data: bytes, clock: int | None) -> None:
        """Raises DecodeError for a message that cannot be read, and is then as if it never came."""
        self.advance(clock)
        now = self.timeline.elapsed
        if role is Role.LABELS:
            self._add_labels(Objects.decode(data))
        elif role is Role.DETECTIONS:
            detections = Objects.decode(data)
            self._detections.add(Arrival(now, detections.header.stamp, detections))
        elif role is Role.META:
            meta = LabelMeta.decode(data)
            self._metas.add(Arrival(now, meta.stamp, meta))
            self._has_metas = True
        elif role is Role.LEDGER:
            self._attribution.add(Record.decode(data), now)
        else:
            Transforms.decode(data).add_to(self._tf, is_static=role is Role.STATIC_TF)

    def advance(self, clock: int | None) -> None:
        if self.timeline.advance(clock):
            self._tf = self._tf.static_part()
        settled = self.timeline.elapsed - self.settings.deadline - GRACE
        while self._frames and self._frames[0].time < settled:
            self._settle(self._frames.popleft())
        self._scoreboard.age(settled)
        for inbox in (self._detections, self._metas, self._attribution):
            inbox.forget_before(settled - self.settings.deadline)

    def finish(self, *, is_complete: bool) -> None:
        """Score the frames that still wait. In a run that was cut off, some never had their full time."""
        while self._frames:
            frame = self._frames.popleft()
            if is_complete or frame.time + self.settings.deadline <= self.timeline.elapsed:
                self._settle(frame)
            else:
                self._left_out["the run ended before their deadline"] += 1

    def forget_window(self) -> None:
        """For when labels stop and so does the clock: the last score must not pass for a current one."""
        self._scoreboard.clear_window()

    def report(self, warnings: Sequence[str] = ()) -> Report:
        return Report(
            elapsed=self.timeline.elapsed / SECOND,
            classes=self.settings.rules.classes,
            current=self._scoreboard.current,
            window=self._scoreboard.window(),
            conditions=self._scoreboard.conditions(),
            left_out=dict(self._left_out),
            ledger_gaps=self._attribution.gaps,
            warnings=[*warnings, *self._unmatched_names()],
        )

    def _add_labels(self, labels: Objects) -> None:
        if len(self._frames) >= MAX_ARRIVALS:
            self._frames.popleft()
            self._left_out["the clock stood still"] += 1
        if len(self._label_classes) < MAX_CLASSES_REMEMBERED:
            self._label_classes.update(name.strip().lower() for name in labels.classes)
        frame = _Frame(labels, self._tf, any(other.stamp == labels.header.stamp for other in self._frames))
        self._frames.append(Arrival(self.timeline.elapsed, labels.header.stamp, frame))

    def _settle(self, frame: Arrival[_Frame]) -> None:
        slot = self._slot(frame)
        blame = self._attribution.blame(slot)
        detections, delivery = self._answer(slot)
        if detections is None and blame.explains_silence:
            delivery = "injected"
        try:
            if blame.trouble:
                raise _LeftOutError(blame.trouble)
            placed = None if detections is None else self._in_label_frame(detections, frame.value)
            matches = match_frame(
                frame.value.labels, self._meta(slot, frame.value.labels), placed, self.settings.rules
            )
        except (_LeftOutError, NoTransformError) as cause:
            self._left_out[str(cause)] += 1
        else:
            self._scoreboard.add(frame.time, blame.faults, delivery, matches)

    def _slot(self, frame: Arrival[_Frame]) -> Slot:
        """Bounded so that, in a loop, no other pass's message is taken for this frame's."""
        opens = frame.time - (REORDERING if frame.value.is_repeat else self.settings.deadline)
        repeats = (later.time - REORDERING for later in self._frames if later.stamp == frame.stamp)
        return Slot(
            frame.stamp, frame.time, opens, next((time for time in repeats if time > frame.time), math.inf)
        )

    def _answer(self, slot: Slot) -> tuple[Objects | None, Delivery]:
        answers = self._detections.belonging_to(slot)
        for answer in answers:
            if answer.time - slot.time <= self.settings.deadline:
                self._detections.remove(answer)
                return answer.value, "answered"
        return None, "late" if answers else "lost"

    def _meta(self, slot: Slot, labels: Objects) -> LabelMeta | None:
        if not self._has_metas:
            return None
        for meta in self._metas.belonging_to(slot):
            if len(meta.value.objects) == len(labels):
                return meta.value
        raise _LeftOutError("their labels had no matching meta")

    def _in_label_frame(self, detections: Objects, frame: _Frame) -> Objects:
        request = frame.labels.header.frame_id, detections.header.frame_id, detections.header.stamp
        try:
            transform = frame.tf.lookup(*request)
        except NoTransformError:
            # Labels can be heard just before the clock jump that starts their pass.
            transform = self._tf.lookup(*request)
        return replace(detections, boxes=detections.boxes.transformed(transform))

    def _unmatched_names(self) -> list[str]:
        """Settings that have matched nothing so far, while other names have come by."""
        classes, topics = self._label_classes, self._attribution.topics
        return [
            *(
                f"No label has had the class '{name}'. {suggest(name, classes)}"
                for name in self.settings.rules.classes
                if classes and name not in classes
            ),
            *(
                f"The ledger has no fault on '{name}'. {suggest(name, topics)}"
                for name in self.settings.sensors
                if topics and name not in topics
            ),
        ]
