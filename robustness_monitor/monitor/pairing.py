"""Gathers, by a deadline, all that belongs to each frame of labels.

The deadline counts from the sensor's message or from the labels, whichever came first. An answer that comes
before its labels waits up to 3 s for them. A sensor that is not triggered with the labels answers with its
nearest message, if the detections are known to carry that sensor's stamps.
"""

import math
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise
from statistics import median
from typing import Any, NamedTuple

from corruption_injector.durations import MILLISECOND, SECOND
from corruption_injector.engine.ledger import Record
from corruption_injector.engine.watermark import Watermark
from corruption_injector.geometry.tf_tree import NoTransformError
from corruption_injector.geometry.transform import Floats, Transform
from corruption_injector.messages import types
from corruption_injector.messages.cloud import Cloud
from corruption_injector.messages.message import Message
from corruption_injector.messages.topic_names import META_SUFFIX
from corruption_injector.rig.rig import Rig
from corruption_injector.rig.sensor import UnknownFactError
from corruption_injector.timeline import Timeline

from ..health.health_report import HealthReport
from ..inbox import MAX_ARRIVALS, Arrival, Inbox, Slot
from .answers import LONGEST_WAIT, Answers, HeardAnswer
from .attribution import Attribution, Blame, Occasion
from .cadence import BETWEEN, STAMPS_SAMPLED, Beat, gaps_around, keep_up, nearest_beat
from .clock_offset import EARLY, Sighting, centres_of
from .decoding import Decoder
from .episodes import HeardAlarm
from .label_copies import LabelCopies
from .monitor_report import Delivery
from .object_message import Annotations, ObjectMessage
from .provenance import INPUTS_SUFFIX, Provenance
from .reasons import Reasons
from .rig_feed import RigFeed
from .sensor_arrivals import SAME_CLOCK, SensorArrivals
from .settings import MonitorSettings

# After its deadline a frame waits this long for ledger records, and to tell late from lost.
GRACE = 400 * MILLISECOND
# Messages sent together on different topics can be heard this far out of order.
REORDERING = 50 * MILLISECOND
# A frame waits this much longer for proof that its ledger is complete. Then its condition is unknown.
PATIENCE = 3 * SECOND
# Detections that stand in for labels may come this long after their sensor's records.
LEDGER_MEMORY = 30 * SECOND
TF_GAP = 150 * MILLISECOND  # a lost transform spoils the interpolation this far to either side
OVERDUE = f"their labels or clean detections came over {LONGEST_WAIT // SECOND} s after the answers"
NOT_STARTED = "the detector had not yet answered: it may have been starting, or silenced by a fault"
COPIED = "their labels had the stamp of a frame just before"
# How far towards the next frame's stamp a frame's answer may be. A free-running sensor can jitter past halfway.
# If a fault took the frame's own message, what lies past halfway is the next one's.
OWN_REACH, ABSENT_REACH = 0.75, 0.5
MAX_SCANS, MAX_ALARMS = 64, 200


class LostTfError(NoTransformError):
    """The error for a true transform that a fault took away."""


class Answer(NamedTuple):
    """One detector's output for a frame, and how it was delivered."""

    objects: ObjectMessage  # empty unless it was answered
    delivery: Delivery
    latency: int | None
    newest: ObjectMessage  # what a consumer had in hand at the frame's own moment
    arrived: int | None = None


@dataclass(frozen=True, eq=False)
class PairedFrame:
    """A frame of labels, with the detections, faults and tf that belong to it."""

    time: int
    scene: str | None
    labels: ObjectMessage
    answers: dict[str, Answer]
    blames: dict[str, Blame]  # by the topic of the detections
    scan: Cloud | None
    rig: Rig  # the clean one. Only the monitor's own thread may ask it
    topic: str  # of the labels, which tells the rig whose tf to use
    is_synchronised: bool | None
    trouble: str | None  # why it cannot be scored
    has_lost_tf: bool = False
    backlog: int = 0  # how long its labels had been there at `time`, when the monitor got round to them

    @property
    def arrived(self) -> int:
        return self.time - self.backlog

    def lookup(self, target: str, source: str, stamp: int) -> Transform:
        try:
            if self.has_lost_tf and not self.rig.tf(self.topic, source).is_rigid(target, source):
                raise LostTfError("a fault took away the tf that they need. Corrupt the bag with --keep-clean")
            return self.rig.transform(target, source, stamp, self.topic)
        except UnknownFactError as error:
            raise NoTransformError(str(error)) from error


class _Waiting(NamedTuple):
    labels: HeardAnswer
    lap: int  # how often the clock had jumped back
    is_repeat: bool  # a loop so short that the same stamp was still waiting
    logged: int  # its message's own time, which in `score` is not when it is fed
    may_be_copy: bool  # its stamp had just been heard in the same pass


def _taken(frame: Arrival[_Waiting]) -> int:
    """When its sensors saw it, which is well before its arrival if a slow detector stands in for labels."""
    age = frame.value.labels.age
    return frame.time - (age if 0 < age <= SAME_CLOCK else 0)


def _latency(answer: HeardAnswer, labels: HeardAnswer, skew: int) -> int:
    """Return an answer's age when it came. The clock may have jumped back since its frame."""
    if answer.age >= skew or answer.lap == labels.lap:
        return answer.age - skew
    later_stamp = answer.objects.header.stamp - labels.objects.header.stamp
    return answer.moment - labels.moment + labels.age - skew - later_stamp


class Pairing:
    """The buffer that pairs labels with detections.

    Holds each frame of labels until its detections, its tf and the proof of its condition have had time.
    """

    def __init__(
        self,
        settings: MonitorSettings,
        on_frame: Callable[[PairedFrame], None],
        decoder: Decoder | None = None,
        rig: Rig | None = None,
    ) -> None:
        rig = rig or Rig()
        self.timeline, self.attribution, self.reasons = (
            Timeline(),
            Attribution(settings, rig),
            Reasons(settings),
        )
        self.abandoned: Counter[str] = Counter()  # frames that were never handed on, by cause
        self._settings, self._decoder, self._on_frame = settings, decoder or Decoder(settings), on_frame
        self._frames: deque[Arrival[_Waiting]] = deque()
        self._last_answers: dict[str, ObjectMessage] = {}
        self._scene: str | None = None
        # Without labels, it gets the topic, time and faults of each answer that has no clean partner.
        self.on_unpaired: Callable[[str, int, Blame], None] | None = None
        # Live, by detector: when it first spoke, or infinity. Its inputs may not exist before that.
        self.starts: dict[str, float] = {}
        self._let_through: set[tuple[str, str]] = set()  # by detector, faults whose messages it left unanswered
        self._start_afresh(rig)

    def _start_afresh(self, rig: Rig) -> None:
        settings, self.rig = self._settings, rig
        self.lost_tf: Sequence[int] = ()  # the stamps, in order, at which the true tf is not to be had
        self.sensor_stamps: dict[str, list[list[int]]] = {}  # of a bag's clean sensors, by who reads them
        self.sensors_keep_up: dict[str, bool] = {}  # whether a bag's are as fast as its labels, by the same
        self._copies = LabelCopies()
        self.arrivals = SensorArrivals(settings, self.attribution)
        self._taken: dict[int, int] = {}  # when each recent stamp was last a frame's
        self._last_stamp: int | None = None
        self._in_step: set[str] = set()  # detections that have had the very stamp of a frame
        self._tidied = self.timeline.elapsed
        self._rig_feed = RigFeed(self.rig, self.timeline.jumps)
        self.alarms: deque[HeardAlarm] = deque(maxlen=MAX_ALARMS)
        self.has_health = False
        self._answers = {topic: Answers(settings.tolerance) for topic in settings.answers}
        self._metas: dict[str, Inbox[Annotations]] = {}
        self._scans: Inbox[Cloud] = Inbox(settings.tolerance, MAX_SCANS)
        self._synchronised: Inbox[None] = Inbox(settings.tolerance + settings.slop // 2)

    @property
    def settled(self) -> int:
        """Frames from before this time have been handed on."""
        return min(self._due, self._frames[0].time) if self._frames else self._due

    @property
    def _due(self) -> int:
        return self.timeline.elapsed - self._settings.deadline - GRACE

    def feed(self, message: Message, lag: int = 0) -> Record | None:
        """`lag` is how long after the clock's last reading it arrived. Returns it if it is the ledger's."""
        now, topic = self.timeline.elapsed, message.topic
        if message.msgtype in (types.TF_MESSAGE, types.CAMERA_INFO):
            self._rig_feed.add(message, self.timeline.jumps)
            return None
        match self._decoder.decode(topic, message.msgtype, message.data):
            case ObjectMessage() as objects:
                self._add_objects(topic, objects, lag, message.time)
            case Annotations() as notes:
                inbox = self._metas.setdefault(topic.removesuffix(META_SUFFIX), Inbox(0))
                inbox.add(Arrival(now, notes.meta.stamp, notes))
            case Record() as record:
                self.attribution.add(record, now)
                return record
            case Watermark() as watermark:
                self.attribution.add_watermark(watermark, now)
            case Provenance() as provenance:
                self.attribution.lineage.state(topic.removesuffix(INPUTS_SUFFIX), provenance)
            case HealthReport(sensors=sensors):
                self.has_health = True
                if sick := tuple(each.topic for each in sensors if each.state == "alarm"):
                    self.alarms.append(HeardAlarm(now + min(lag, 0), sick))
            case Cloud() as cloud:
                self._scans.add(Arrival(now, cloud.header.stamp, cloud))
        return None

    def add_synchronised(self, stamp: int) -> None:
        self._synchronised.add(Arrival(self.timeline.elapsed, stamp, None))

    def begin_recording(self, scene: str | None, rig: Rig | None) -> None:
        """Nothing that the last one said holds for this one, and its clock is another."""
        self.finish(is_complete=True)
        self.attribution.restart(rig := rig or Rig())
        self.timeline.clock, self._scene = None, scene
        self.attribution.laps.follow(self.timeline)
        self._start_afresh(rig)

    def advance(self, clock: int | None) -> None:
        before = self.timeline.clock
        if self.timeline.advance(clock):
            self._move_early_frames(before or 0, clock or 0)
        self.attribution.laps.follow(self.timeline)
        while self._frames and self._frames[0].time < self._due and self._is_decided(self._frames[0]):
            self._on_frame(self._gather(self._frames.popleft()))
        self._rig_feed.move_to(self._frames[0].value.lap if self._frames else self.timeline.jumps)
        oldest = self.settled - self._settings.deadline
        if oldest - self._tidied > SECOND:
            self._tidied = oldest
            self.attribution.forget_before(oldest - LEDGER_MEMORY)
            self._taken = {
                stamp: time for stamp, time in self._taken.items() if time > oldest - 2 * LEDGER_MEMORY
            }
        inboxes: tuple[Inbox[Any], ...] = (*self._metas.values(), self._scans, self._synchronised)
        for inbox in inboxes:
            inbox.forget_before(oldest - (0 if inbox is self._scans else LONGEST_WAIT))
        self._forget_answers(self.settled - max(LONGEST_WAIT, self._settings.deadline + SAME_CLOCK))

    def finish(self, *, is_complete: bool) -> None:
        """Hand on the frames that still wait. In a run that was cut off, some never had their full time."""
        while self._frames:
            frame = self._frames.popleft()
            is_over = frame.time + self._settings.deadline <= self.timeline.elapsed
            if is_complete or frame.time < self._due or (is_over and self._is_decided(frame)):
                self._on_frame(self._gather(frame))
            else:
                self.abandoned["the run ended before their deadline"] += 1
        self._forget_answers(self.timeline.elapsed + 1 if is_complete else self._due)
        self.reasons.end_recording()

    def _forget_answers(self, before: int) -> None:
        for topic, answers in self._answers.items():
            for each in answers.forget_before(before):
                if each.is_taken or self._settings.labels or not self.on_unpaired:
                    continue
                stamps = self.attribution.stamps_before_faults(each.stamp) or [each.stamp]
                if not any(answers.has_frame(each, stamp) for stamp in stamps):
                    occasion = Occasion(stamps[-1], each.time, each.time)
                    blame = self.attribution.blame(occasion, topic, each.value.objects.header.frame_id)
                    self.on_unpaired(topic, each.time, blame)

    def _add_objects(self, topic: str, objects: ObjectMessage, lag: int, logged: int) -> None:
        now, stamp = self.timeline.elapsed, objects.header.stamp
        heard = HeardAnswer(objects, (self.timeline.clock or 0) + lag - stamp, now + lag, self.timeline.jumps)
        self.reasons.hear(topic, objects, logged)
        if topic in self._answers:
            self._answers[topic].add(Arrival(now, stamp, heard))
            self._last_answers[topic] = objects
            if self.starts.get(topic) == math.inf:
                self.starts[topic] = now
        if topic == self._settings.reference:
            self._add_frame(heard, logged)

    def _add_frame(self, labels: HeardAnswer, logged: int) -> None:
        now, stamp = self.timeline.elapsed, labels.objects.header.stamp
        may_be_copy = self._copies.hear(now, stamp, labels.lap)
        if has_copies := self._copies.are_sent(now):
            for copy in [each for each in self._frames if each.value.may_be_copy]:
                self._frames.remove(copy)
                self.abandoned[COPIED] += 1
        if (has_copies and may_be_copy) or self._is_copy(labels):
            self.abandoned[COPIED] += 1
            return
        if len(self._frames) >= MAX_ARRIVALS:
            self._frames.popleft()
            self.abandoned["the clock stood still"] += 1
        for answers in self._answers.values():
            answers.hear_frame(now, stamp, labels)
        self.arrivals.label_ages.append(labels.age)
        is_repeat = any(other.stamp == stamp for other in self._frames)
        self._frames.append(Arrival(now, stamp, _Waiting(labels, labels.lap, is_repeat, logged, may_be_copy)))

    def _is_copy(self, labels: HeardAnswer) -> bool:
        """Whether they repeat the last frame and are of no other pass, as when a topic is recorded twice."""
        stamp, last = labels.objects.header.stamp, self._frames[-1] if self._frames else None
        if not (stamp and last and (last.stamp, last.value.lap) == (stamp, labels.lap)):
            return False
        # Only a loop of one frame, stamped by another clock than ours, repeats a stamp at once.
        is_no_loop = abs(labels.age) <= SAME_CLOCK or self._frames[0].stamp != stamp
        return is_no_loop or labels.moment - last.value.labels.moment < REORDERING / 2

    def _is_decided(self, frame: Arrival[_Waiting]) -> bool:
        if frame.time < self._due - PATIENCE:
            return True
        occasion = Occasion(frame.stamp, _taken(frame), frame.time)
        return not any(self.attribution.doubt(occasion, topic) for topic in self._settings.detections)

    def _gather(self, frame: Arrival[_Waiting]) -> PairedFrame:
        settings, slot, occasion = self._settings, self._slot(frame), self._occasion(frame)
        self._rig_feed.move_to(frame.value.lap)
        answers, blames = {}, {}
        for topic in self._answers:
            answers[topic], blames[topic] = self._trace(topic, slot, frame.value.labels, occasion)
        # What else belongs to the frame is as far ahead of late labels as their answers are.
        lead = frame.value.labels.age if slot.opens == frame.time - settings.deadline else 0
        early = slot._replace(opens=slot.opens - (lead if settings.deadline < lead <= LONGEST_WAIT else 0))
        self._last_stamp, lost = frame.stamp, bisect_left(self.lost_tf, frame.stamp - TF_GAP)
        labels = self._with_meta(settings.reference, frame.value.labels.objects, early)
        scan = next((arrival.value for arrival in self._scans.belonging_to(slot)), None)
        trouble = None
        if settings.labels in self._metas and labels.meta is None:
            trouble = "their labels had no matching meta"
        elif settings.scan and scan is None:
            trouble = f"{settings.scan} had no scan with their stamp"
        paired = PairedFrame(
            frame.time,
            (labels.meta and labels.meta.scene) or self._scene,
            labels,
            answers,
            blames,
            scan,
            self.rig,
            settings.reference,
            self._synchronised.take(early, math.inf) is not None if settings.sync else None,
            trouble,
            lost < len(self.lost_tf) and self.lost_tf[lost] <= frame.stamp + TF_GAP,
            frame.time - min(max(frame.value.labels.moment, 0), frame.time),
        )
        for topic in self.reasons.clocks.keys() & self._last_answers.keys():
            own = occasion._replace(stamp=answers[topic].objects.header.stamp)
            clock, blame = self.reasons.clocks[topic], blames[topic]
            age = self.arrivals.age(topic, own, frame.value.labels, blame)
            if age is None and blame.withheld is None and not blame.unknown:
                age = clock.answers_age(own.stamp)  # unless a fault may have set its stamp
            is_early = age is not None and clock.add_ages(frame.stamp, frame.value.logged - frame.stamp, age)
            with suppress(NoTransformError):
                self._compare_clocks(topic, paired, frame.value.logged, is_early=is_early)
        return paired

    def _compare_clocks(self, topic: str, frame: PairedFrame, logged: int, *, is_early: bool) -> None:
        labels, found = frame.labels, self._last_answers[topic]
        centres, header = centres_of(labels, in_image=found.boxes is None), labels.header
        reach: Floats | float = self._settings.rules.match_distance
        if centres.shape[1] == 2:
            edges = labels.sightings.image_boxes
            reach = (edges[:, 2] - edges[:, 0]) / 3  # at which two boxes overlap by half
        elif found.header.frame_id != header.frame_id:
            centres = frame.lookup(found.header.frame_id, header.frame_id, header.stamp).apply(centres)
        blame = frame.blames[topic]
        faults = frozenset(hit.type for hit in blame.hits)
        sighting = Sighting(header.stamp, logged, centres, reach, blame.withheld is not None, faults, is_early)
        self.reasons.clocks[topic].add_labels(sighting, has_faults=bool(self.attribution.topics))

    def _occasion(self, frame: Arrival[_Waiting]) -> Occasion:
        """In a loop, what is heard belongs to the nearest pass that has the frame's stamp."""
        taken, before = _taken(frame), self._taken.get(frame.stamp, -math.inf)
        if before >= taken and frame.time - before > self._settings.deadline:  # not late, but of a later pass
            taken = frame.time
        repeats = (_taken(later) for later in self._frames if later.stamp == frame.stamp)
        after = next((time for time in repeats if time > taken), 2 * taken - before)
        self._taken[frame.stamp] = taken
        if before >= taken:
            return Occasion(frame.stamp, taken, frame.time)
        return Occasion(frame.stamp, taken, frame.time, (before + taken) / 2, (taken + after) / 2)

    def _trace(self, topic: str, slot: Slot, labels: HeardAnswer, occasion: Occasion) -> tuple[Answer, Blame]:
        """Return a detector's answer, and the faults on the sensors' messages that it was made from."""
        frame_id = self._last_answers.get(topic, labels.objects).header.frame_id
        is_scored = topic in self._settings.detections
        blame = self.attribution.blame(occasion, topic, frame_id) if is_scored else Blame()
        inbox, beat = (
            self._answers[topic],
            self._beat(topic if is_scored else self._settings.detections[0], slot),
        )
        if beat and not beat.is_the_frames:
            nothing = labels.objects.emptied(slot.stamp)
            return Answer(nothing, "lost", None, nothing), blame._replace(trouble=BETWEEN)
        if beat:
            slot = slot._replace(stamp=beat.stamp, gaps=(beat.period, beat.period))
        slot = slot._replace(reach=ABSENT_REACH if blame.is_absent else OWN_REACH)
        if blame.withheld is None and not inbox.belonging_to(slot):
            slot = inbox.opened_early(slot, labels)
        if not inbox.belonging_to(slot):
            slot = slot._replace(stamp=blame.withheld or self._sensors_stamp(topic, slot))
            slot = inbox.opened_early(slot, labels) if blame.withheld is None else slot
        head = self.arrivals.head_start(topic if is_scored else None, slot, labels, blame, occasion)
        age = (
            self.arrivals.age(topic, occasion._replace(stamp=slot.stamp), labels, blame) if is_scored else None
        )
        answer = self._answer(topic, slot, labels, blame, head, age)
        if answer.delivery != "answered" and inbox.has_given_up(slot, labels):
            return answer, blame._replace(trouble=OVERDUE)
        if answer.delivery == "answered":
            self.reasons.count_answer(topic)
            is_old = (answer.latency or 0) > self._settings.deadline + REORDERING
            if is_old and is_scored and age is None and self._settings.labels:
                self.reasons.count_excused(topic)
            if (stamp := answer.objects.header.stamp) == occasion.stamp:
                self._in_step.add(topic)
            elif is_scored and blame.withheld is None:
                occasion = occasion._replace(stamp=stamp)
                blame = self.attribution.blame(occasion, topic, frame_id)
            if blame.has_copies:
                blame = self.attribution.blame(occasion._replace(answered=answer.arrived), topic, frame_id)
        elif answer.delivery == "lost":
            if is_scored and not beat and not self._had_a_frame(topic, slot):
                self.reasons.count_doubtful_miss(topic)
            self._look_for_strays(topic, slot)
        if not blame.unknown and self._may_not_have_started(topic, slot, answer, blame):
            blame = blame._replace(unknown=NOT_STARTED)
        return answer, blame

    def _may_not_have_started(self, topic: str, slot: Slot, answer: Answer, blame: Blame) -> bool:
        """Whether a frame's miss may be down to a detector that was not yet running.

        A frame that a fault withheld is missed either way. But if that fault lets others through, to score
        only the withheld ones would make it look like an outage.
        """
        if slot.time >= self.starts.get(topic, -math.inf):
            return False
        faults = {(topic, fault) for fault in blame.faults}
        if answer.delivery == "lost":
            self._let_through |= faults
            return True
        return answer.delivery == "injected" and bool(faults) and faults <= self._let_through

    def _had_a_frame(self, topic: str, slot: Slot) -> bool:
        """Whether a detector's sensor is known to have had a message for labels that got no answer."""
        metas = self._metas.get(self._settings.reference)
        if not self._settings.labels or (
            metas and any(each.value.meta.source_frame for each in metas.belonging_to(slot))
        ):
            return True
        if topic in self.sensors_keep_up:
            return self.sensors_keep_up[topic]
        sensors = self.sensor_stamps.get(topic) or self.attribution.possible_sensor_stamps(topic)
        return keep_up(sensors, self.reasons.recent_stamps(self._settings.reference))

    def _beat(self, topic: str, slot: Slot) -> Beat | None:
        """If labels outpace a detector's sensor: its nearest stamp, and whether this frame is that one's."""
        if not (self._settings.labels and topic in self.attribution.lineage.keeps_stamps):
            return None
        sensors = self.sensor_stamps.get(topic)
        labels = [
            self._last_stamp or slot.stamp,
            *(each.stamp for each in islice(self._frames, STAMPS_SAMPLED)),
        ]
        last = self._last_answers.get(topic)
        return nearest_beat(
            slot.stamp,
            labels,
            self.attribution.sensor_stamps(topic) if sensors is None else sensors,
            last.header.stamp if last else None,
        )

    def _sensors_stamp(self, topic: str, slot: Slot) -> int:
        """Return the stamp of the frame's message of a sensor that is not triggered with the labels.

        An answer's stamp counts only if it is known to be a sensor's. One of its own says nothing of its frame.
        """
        stamps = sorted({each.stamp for each in reversed(self._answers[topic]) if each.time < slot.closes})
        if topic in self._in_step or len(stamps) < 2:
            return slot.stamp
        nearest = min(stamps, key=lambda stamp: abs(stamp - slot.stamp))
        neighbours = (self._last_stamp, self._frames[0].stamp if self._frames else None)
        periods = [abs(each - slot.stamp) for each in neighbours if each not in (None, slot.stamp) and each]
        reach = min(median(later - each for each, later in pairwise(stamps)), *periods, SAME_CLOCK) / 2
        is_sensors = topic in self.attribution.lineage.keeps_stamps or self.attribution.is_sensors_stamp(
            nearest
        )
        return nearest if is_sensors and -reach <= nearest - slot.stamp < reach else slot.stamp

    def _look_for_strays(self, topic: str, slot: Slot) -> None:
        """Note detections that came for a lost frame under a stamp that is no frame's."""
        stamps = {each.stamp for each in self._frames}
        strays = [
            each
            for each in reversed(self._answers[topic])
            if not each.is_taken
            and abs(each.time - slot.time) <= self._settings.deadline
            and each.stamp not in stamps
        ]
        if strays:
            self.reasons.count_mistimed(topic, min((each.stamp - slot.stamp for each in strays), key=abs))

    def _slot(self, frame: Arrival[_Waiting]) -> Slot:
        """Bounded so that, in a loop, no other pass's message is taken for this frame's."""
        opens = frame.time - (REORDERING if frame.value.is_repeat else self._settings.deadline)
        repeats = (later.time - REORDERING for later in self._frames if later.stamp == frame.stamp)
        closes = next((time for time in repeats if time > frame.time), math.inf)
        coming = (each.stamp for each in islice(self._frames, STAMPS_SAMPLED))
        gaps = gaps_around(frame.stamp, (self._last_stamp or frame.stamp, *coming))
        return Slot(frame.stamp, frame.time, opens, closes, gaps)

    def _answer(
        self, topic: str, slot: Slot, labels: HeardAnswer, blame: Blame, head: int, sensors_age: int | None
    ) -> Answer:
        inbox, deadline = self._answers[topic], self._settings.deadline
        # On another clock, a stamp says nothing of when the frame was taken, so its first arrival stands in.
        skew = labels.age - head if abs(labels.age) > SAME_CLOCK else 0
        if not skew and sensors_age is not None and sensors_age < -EARLY:
            skew = min(sensors_age, labels.age)
        is_early = slot.opens < slot.time - deadline
        answer = inbox.claim(slot, deadline - head, labels.objects.header.stamp)
        if is_early and answer and 0 <= answer.value.age <= SAME_CLOCK:
            skew = 0  # the answer shows that the clock is ours, and that the labels are only late
        taken = labels.moment - labels.age + skew
        nothing = self._last_answers.get(topic, labels.objects).emptied(slot.stamp)
        in_hand = (each.value for each in reversed(inbox) if taken - deadline <= each.value.moment <= taken)
        newest = next((heard.objects for heard in in_hand), nothing)
        if answer:
            objects = self._with_meta(topic, answer.value.objects, slot._replace(stamp=answer.stamp))
            newest = objects if newest is answer.value.objects else newest
            is_timed = not (is_early and skew) or answer.time >= slot.time - head
            latency = _latency(answer.value, labels, skew) if is_timed else None
            return Answer(objects, "answered", latency, newest, answer.time)
        late = inbox.claim(slot, math.inf, labels.objects.header.stamp)
        delivery: Delivery = "injected" if blame.withheld is not None else "late" if late else "lost"
        return Answer(nothing, delivery, _latency(late.value, labels, skew) if late else None, newest)

    def _with_meta(self, topic: str, objects: ObjectMessage, slot: Slot) -> ObjectMessage:
        for notes in self._metas[topic].belonging_to(slot) if topic in self._metas else ():
            if len(notes.value.meta.objects) == len(objects.sightings):
                return objects.annotated(notes.value)
        return objects

    def _move_early_frames(self, before: int, after: int) -> None:
        """Labels can be heard just before the clock jump that starts their pass."""
        for frame in self._frames:
            is_recent = frame.time >= self.timeline.elapsed - REORDERING
            if is_recent and abs(frame.stamp - after) < min(abs(frame.stamp - before), SAME_CLOCK):
                frame.value = frame.value._replace(lap=self.timeline.jumps)
