"""Gathers, by a deadline, all that belongs to each frame of labels."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from corruption_injector.durations import MILLISECOND, SECOND
from corruption_injector.engine.ledger import Record
from corruption_injector.geometry.tf_tree import NoTransformError
from corruption_injector.geometry.transform import Transform
from corruption_injector.messages import types
from corruption_injector.messages.cloud import Cloud
from corruption_injector.messages.message import Message
from corruption_injector.messages.topic_names import META_SUFFIX
from corruption_injector.rig.rig import Rig
from corruption_injector.rig.sensor import UnknownFactError
from corruption_injector.timeline import Timeline

from ..health.health_report import HealthReport
from ..inbox import MAX_ARRIVALS, Arrival, Inbox, Slot
from .attribution import Attribution, Blame
from .decoding import Decoder
from .episodes import HeardAlarm
from .monitor_report import Delivery
from .object_message import Annotations, ObjectMessage
from .rig_feed import RigFeed
from .settings import MonitorSettings

# After its deadline a frame waits this long for ledger records, and to tell late from lost.
GRACE = 400 * MILLISECOND
# Messages sent together on different topics can be heard this far out of order.
REORDERING = 50 * MILLISECOND
# Labels that are further than this from their stamp were stamped by another clock than ours.
SAME_CLOCK = SECOND
MAX_SCANS, MAX_ALARMS, MAX_CLASSES = 64, 200, 100


class Answer(NamedTuple):
    listing: ObjectMessage  # empty unless it was answered
    delivery: Delivery
    latency: int | None
    newest: ObjectMessage  # what a consumer had in hand at the frame's own moment


@dataclass(frozen=True, eq=False)
class PairedFrame:
    time: int
    scene: str | None
    labels: ObjectMessage
    answers: dict[str, Answer]
    blame: Blame
    scan: Cloud | None
    rig: Rig  # the clean one. Only the monitor's own thread may ask it
    topic: str  # of the labels, which tells the rig whose tf to use
    is_synchronised: bool | None
    trouble: str | None  # why it cannot be scored

    def lookup(self, target: str, source: str, stamp: int) -> Transform:
        try:
            return self.rig.transform(target, source, stamp, self.topic)
        except UnknownFactError as error:
            raise NoTransformError(str(error)) from error


class _Heard(NamedTuple):
    listing: ObjectMessage
    age: int  # on arrival, since its stamp
    moment: int  # its arrival in schedule time, as finely as it is known


class _Waiting(NamedTuple):
    labels: _Heard
    lap: int  # how often the clock had jumped back
    is_repeat: bool  # a loop so short that the same stamp was still waiting


class Pairing:
    def __init__(
        self,
        settings: MonitorSettings,
        on_frame: Callable[[PairedFrame], None],
        decoder: Decoder | None = None,
        rig: Rig | None = None,
    ) -> None:
        self.timeline, self.attribution = Timeline(), Attribution(settings)
        self.abandoned: Counter[str] = Counter()  # frames that were never handed on, by cause
        self.classes: defaultdict[str, set[str]] = defaultdict(set)  # of each topic that was heard
        self._settings, self._decoder, self._on_frame = settings, decoder or Decoder(settings), on_frame
        self._frames: deque[Arrival[_Waiting]] = deque()
        self._last_answers: dict[str, ObjectMessage] = {}
        self._scene: str | None = None
        self._start_afresh(rig)

    def _start_afresh(self, rig: Rig | None) -> None:
        settings, self.rig = self._settings, rig or Rig()
        self._rig_feed = RigFeed(self.rig, self.timeline.jumps)
        self.alarms: deque[HeardAlarm] = deque(maxlen=MAX_ALARMS)
        self._answers: dict[str, Inbox[_Heard]] = {
            topic: Inbox(settings.tolerance) for topic in settings.answers
        }
        self._metas: dict[str, Inbox[Annotations]] = {}
        self._scans: Inbox[Cloud] = Inbox(settings.tolerance, MAX_SCANS)
        self._synchronised: Inbox[None] = Inbox(settings.tolerance + settings.slop // 2)

    @property
    def settled(self) -> int:
        """Frames from before this time have been handed on."""
        return self.timeline.elapsed - self._settings.deadline - GRACE

    def feed(self, message: Message, lag: int = 0) -> Record | None:
        """`lag` is how long after the clock's last reading it arrived. Returns it if it is the ledger's."""
        now, topic = self.timeline.elapsed, message.topic
        if message.msgtype in (types.TF_MESSAGE, types.CAMERA_INFO):
            self._rig_feed.add(message, self.timeline.jumps)
            return None
        match self._decoder.decode(topic, message.msgtype, message.data):
            case ObjectMessage() as listing:
                self._add_objects(topic, listing, lag)
            case Annotations() as notes:
                inbox = self._metas.setdefault(topic.removesuffix(META_SUFFIX), Inbox(0))
                inbox.add(Arrival(now, notes.meta.stamp, notes))
            case Record() as record:
                self.attribution.add(record, now)
                return record
            case HealthReport(sensors=sensors):
                if sick := tuple(each.topic for each in sensors if each.state == "alarm"):
                    self.alarms.append(HeardAlarm(now, sick))
            case Cloud() as cloud:
                self._scans.add(Arrival(now, cloud.header.stamp, cloud))
        return None

    def add_synchronised(self, stamp: int) -> None:
        self._synchronised.add(Arrival(self.timeline.elapsed, stamp, None))

    def begin_recording(self, scene: str | None, rig: Rig | None) -> None:
        """Nothing that the last one said holds for this one, and its clock is another."""
        self.finish(is_complete=True)
        self.attribution.restart()
        self.timeline.clock, self._scene = None, scene
        self._start_afresh(rig)

    def advance(self, clock: int | None) -> None:
        before = self.timeline.clock
        if self.timeline.advance(clock):
            self._move_early_frames(before or 0, clock or 0)
        while self._frames and self._frames[0].time < self.settled:
            self._on_frame(self._gather(self._frames.popleft()))
        self._rig_feed.move_to(self._frames[0].value.lap if self._frames else self.timeline.jumps)
        oldest = self.settled - self._settings.deadline
        self.attribution.forget_before(oldest)
        inboxes: tuple[Inbox[Any], ...] = (*self._metas.values(), self._scans, self._synchronised)
        for inbox in inboxes:
            inbox.forget_before(oldest)
        for answers in self._answers.values():
            answers.forget_before(oldest - SAME_CLOCK)

    def finish(self, *, is_complete: bool) -> None:
        """Hand on the frames that still wait. In a run that was cut off, some never had their full time."""
        while self._frames:
            frame = self._frames.popleft()
            if is_complete or frame.time + self._settings.deadline <= self.timeline.elapsed:
                self._on_frame(self._gather(frame))
            else:
                self.abandoned["the run ended before their deadline"] += 1

    def _add_objects(self, topic: str, listing: ObjectMessage, lag: int) -> None:
        now, stamp = self.timeline.elapsed, listing.header.stamp
        heard = _Heard(listing, (self.timeline.clock or 0) + lag - stamp, now + lag)
        if len(self.classes[topic]) < MAX_CLASSES:
            self.classes[topic].update(listing.sightings.classes.tolist())
        if topic in self._answers:
            self._answers[topic].add(Arrival(now, stamp, heard))
            self._last_answers[topic] = listing
        if topic == self._settings.reference:
            if len(self._frames) >= MAX_ARRIVALS:
                self._frames.popleft()
                self.abandoned["the clock stood still"] += 1
            is_repeat = any(other.stamp == stamp for other in self._frames)
            self._frames.append(Arrival(now, stamp, _Waiting(heard, self.timeline.jumps, is_repeat)))

    def _gather(self, frame: Arrival[_Waiting]) -> PairedFrame:
        settings, slot = self._settings, self._slot(frame)
        self._rig_feed.move_to(frame.value.lap)
        blame = self.attribution.blame(slot)
        labels = self._with_meta(settings.reference, frame.value.labels.listing, slot)
        scan = next((arrival.value for arrival in self._scans.belonging_to(slot)), None)
        trouble = blame.trouble
        if settings.labels in self._metas and labels.meta is None:
            trouble = trouble or "their labels had no matching meta"
        elif settings.scan and scan is None:
            trouble = trouble or f"{settings.scan} had no scan with their stamp"
        return PairedFrame(
            frame.time,
            (labels.meta and labels.meta.scene) or self._scene,
            labels,
            {topic: self._answer(topic, slot, frame.value.labels, blame) for topic in self._answers},
            blame,
            scan,
            self.rig,
            settings.reference,
            self._synchronised.take(slot, math.inf) is not None if settings.sync else None,
            trouble,
        )

    def _slot(self, frame: Arrival[_Waiting]) -> Slot:
        """Bounded so that, in a loop, no other pass's message is taken for this frame's."""
        opens = frame.time - (REORDERING if frame.value.is_repeat else self._settings.deadline)
        repeats = (later.time - REORDERING for later in self._frames if later.stamp == frame.stamp)
        return Slot(
            frame.stamp, frame.time, opens, next((time for time in repeats if time > frame.time), math.inf)
        )

    def _answer(self, topic: str, slot: Slot, labels: _Heard, blame: Blame) -> Answer:
        inbox, deadline = self._answers[topic], self._settings.deadline
        # On another clock, a stamp says nothing of when the frame was taken, so the labels' arrival stands in.
        skew = labels.age if abs(labels.age) > SAME_CLOCK else 0
        taken = labels.moment - labels.age + skew
        nothing = self._last_answers.get(topic, labels.listing).emptied(slot.stamp)
        in_hand = (each.value for each in reversed(inbox) if taken - deadline <= each.value.moment <= taken)
        newest = next((heard.listing for heard in in_hand), nothing)
        if answer := inbox.take(slot, deadline):
            listing = self._with_meta(topic, answer.value.listing, slot._replace(stamp=answer.stamp))
            newest = listing if newest is answer.value.listing else newest
            return Answer(listing, "answered", answer.value.age - skew, newest)
        late = inbox.take(slot, math.inf)
        delivery: Delivery = "injected" if blame.explains_silence else "late" if late else "lost"
        return Answer(nothing, delivery, late.value.age - skew if late else None, newest)

    def _with_meta(self, topic: str, listing: ObjectMessage, slot: Slot) -> ObjectMessage:
        for notes in self._metas[topic].belonging_to(slot) if topic in self._metas else ():
            if len(notes.value.meta.objects) == len(listing.sightings):
                return listing.annotated(notes.value)
        return listing

    def _move_early_frames(self, before: int, after: int) -> None:
        """Labels can be heard just before the clock jump that starts their pass."""
        for frame in self._frames:
            is_recent = frame.time >= self.timeline.elapsed - REORDERING
            if is_recent and abs(frame.stamp - after) < min(abs(frame.stamp - before), SAME_CLOCK):
                frame.value = frame.value._replace(lap=self.timeline.jumps)
