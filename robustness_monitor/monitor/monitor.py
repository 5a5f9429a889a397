"""Scores each frame under the faults that it met. The clock is handed in."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from corruption_injector.counting import counted
from corruption_injector.durations import MILLISECOND, SECOND
from corruption_injector.engine.ledger import Record
from corruption_injector.engine.ledger_pack import is_pack, unpacked_records
from corruption_injector.errors import suggest
from corruption_injector.geometry.tf_tree import NoTransformError
from corruption_injector.messages.cdr import DecodeError
from corruption_injector.messages.message import Message, Stream
from corruption_injector.rig.rig import Rig
from corruption_injector.runtime.component import Component

from ..scoring.kitti import KittiEvaluation
from ..scoring.matching import Matches, Rules, Truth, match_frame
from ..scoring.object_table import ObjectTable
from ..scoring.precision_recall import MatchLog
from . import protocols
from .clean_run import CleanRun
from .decoding import Decoder
from .frame_aligner import FrameAligner, LeftOutError
from .lineage import ledger_names
from .monitor_report import UNKNOWN, AnswerRecord, ClassRecord, DetectorReport, FrameRecord, Report, SyncReport
from .object_message import ObjectMessage
from .pairing import PairedFrame, Pairing
from .poses.pose_board import PoseBoard
from .scoreboard import CLEAN, Scoreboard
from .scored_frame import ScoredFrame, judge
from .settings import MonitorSettings, Role
from .totals import Scored


class Monitor(Component):
    """The component that scores detections, and a trajectory. It publishes nothing: ask it for its `report`."""

    def __init__(
        self,
        settings: MonitorSettings,
        keep: Callable[[FrameRecord | Record], None] | None = None,
        decoder: Decoder | None = None,
        rig: Rig | None = None,
    ) -> None:
        """`keep` gets each frame's record, and each of the ledger's. `rig` must hear no faulted message."""
        self.settings, self._keep = settings, keep
        self.watch: Callable[[ScoredFrame], None] | None = None  # set only while someone looks at the boxes
        self.on_official: Callable[[str, protocols.Official | None], None] | None = None  # each scored frame's
        self.on_scored: Callable[[str, FrameAligner], None] | None = None
        self.pairing = Pairing(settings, self._score_frame, decoder, rig)
        self.poses = PoseBoard(settings, self.pairing) if settings.trajectory else None  # the caller feeds it
        self._sources = {topic for topic, each in settings.sources().items() if each.role is not Role.POSES}
        self._boards = {topic: Scoreboard(topic, settings) for topic in settings.detections}
        self.pairing.on_unpaired = lambda topic, time, blame: self._boards[topic].add_unpaired(time, blame)
        self._clean_run = CleanRun(Path(settings.clean_run), settings) if settings.clean_run else None
        self._condition = CLEAN
        self._unofficial: Counter[str] = Counter()  # frames that the protocol could not take, by cause
        self._is_finished = False

    def wants(self, stream: Stream) -> bool:
        """Whether it reads a topic. tf and CameraInfo must be the clean ones."""
        return stream.topic in self._sources or self.settings.describes_rig(stream.topic, stream.msgtype)

    def feed(self, message: Message, lag: int = 0) -> list[Message]:
        """Take a message that came `lag` after the clock's last reading.

        Raises DecodeError for one that cannot be read, and is then as if it never came.
        """
        if message.topic == self.settings.ledger and is_pack(message.data):  # as `ros2 bag play` sends it
            for packed in unpacked_records(message):
                self.feed(packed.at(message.time), lag)
        elif self.wants(message.stream) and (record := self.pairing.feed(message, lag)):
            if self.poses:
                self.poses.add_record(record)
            if self._keep:
                self._keep(record)
        return []

    def begin_recording(self, scene: str | None, rig: Rig | None = None) -> None:
        """`scene` names the frames whose labels do not name theirs."""
        self.pairing.begin_recording(scene, rig)
        self._condition = CLEAN
        for board in self._boards.values():
            board.condition = self._condition

    def advance(self, now: int | None) -> list[Message]:
        self.pairing.advance(now)
        for board in self._boards.values():
            board.age(self.pairing.settled)
        if self.poses:
            self.poses.advance()
        return []

    def finish(self, *, is_complete: bool = True) -> list[Message]:
        """Score the frames that still wait. If the run was cut off, only those that have had their time."""
        self.pairing.finish(is_complete=is_complete)
        if self.poses:
            self.poses.finish(is_complete=is_complete)
        self._is_finished = True
        return []

    def forget_window(self) -> None:
        """For when labels stop and so does the clock: the last score must not pass for a current one."""
        for board in self._boards.values():
            board.clear_window()

    def report(
        self, warnings: Sequence[str] = (), sync: SyncReport | None = None, *, is_for_window: bool = False
    ) -> Report:
        abandoned = self.pairing.abandoned
        unreached = self.pairing.attribution.unreached
        detectors = [
            board.withheld(abandoned, cause)
            if (cause := self.pairing.reasons.why_unscorable(topic))
            else board.report(abandoned, unreached(topic), is_final=self._is_finished)
            for topic, board in self._boards.items()
        ]
        trajectory = self.poses.report(is_for_window=is_for_window) if self.poses else None
        return Report(
            elapsed=self.pairing.timeline.elapsed / SECOND,
            finished=self._is_finished,
            reference="labels" if self.settings.labels else "clean",
            classes=self.settings.rules.classes,
            protocol=self.settings.protocol,
            current=trajectory.current if trajectory and not detectors else self._current(detectors),
            detectors=detectors,
            sync=sync,
            ledger_gaps=self.pairing.attribution.gaps,
            warnings=[*warnings, *self._own_warnings()],
            trajectory=trajectory,
            has_health=self.pairing.has_health,
        )

    def _current(self, detectors: Sequence[DetectorReport]) -> str | None:
        if all(each.current == UNKNOWN for each in detectors):
            return UNKNOWN
        return self._condition.name if any(each.window for each in detectors) else None

    def _score_frame(self, frame: PairedFrame) -> None:
        outcomes: dict[str, Scored | str] = {}
        aligner, faults = None, list[tuple[str, ...]]()
        for topic, board in self._boards.items():
            blame = frame.blames[topic]
            earlier = self._clean_run.next_answer(topic, frame.labels) if self._clean_run else None
            board.is_known = blame.unknown is None
            if board.is_known and not blame.trouble:
                board.condition = board.condition.followed_by(blame.faults)
                faults.append(blame.faults)
            try:
                if blame.unknown:
                    board.unknown[blame.unknown] += 1
                    raise LeftOutError(f"their condition is unknown, as {blame.unknown}")
                if blame.trouble:
                    raise LeftOutError(blame.trouble)
                if apart := frame.rig.why_apart(frame.topic, topic, frame.labels.header.frame_id):
                    raise LeftOutError(apart)
                aligner = aligner or FrameAligner(frame, self.settings)
                scored = outcomes[topic] = self._score(aligner, topic, earlier)
            except (LeftOutError, NoTransformError, DecodeError) as cause:
                outcomes[topic] = str(cause)
                board.leave_out(frame, str(cause), self.pairing.alarms)
            else:
                board.add(frame, scored, self.pairing.alarms)
                if self.on_official:
                    self.on_official(topic, scored.official)
                if self.on_scored:
                    self.on_scored(topic, aligner)
        if faults:
            self._condition = self._condition.followed_by(tuple(sorted(set().union(*faults))))
        if self._keep:
            self._keep(_record(frame, outcomes, self._boards))
        if self.watch:
            self.watch(judge(frame, aligner, outcomes, self.settings))

    def _score(self, aligner: FrameAligner, topic: str, earlier: AnswerRecord | None) -> Scored:
        """`earlier` is the clean run's answer to the same frame."""
        answer = aligner.frame.answers[topic]
        settings, placed = self.settings, aligner.placed(answer.objects)
        self.pairing.reasons.compare(topic, aligner.labels, placed, answer.objects.header.frame_id)
        matches, log = self._match(aligner, placed)
        streaming, clean, official = log, None, None
        if answer.newest is not answer.objects:
            # Its consumer takes it for the present, so it is not moved with the ego.
            _, streaming = self._match(aligner, aligner.placed(answer.newest, aligner.labels.header.stamp))
        if settings.labels and settings.clean and aligner.frame.answers[settings.clean].delivery == "answered":
            _, clean = self._match(aligner, aligner.placed(aligner.frame.answers[settings.clean].objects))
        elif self._clean_run and earlier:
            clean = self._clean_run.log_beside(earlier, matches)
        if settings.protocol:
            try:
                official = protocols.evaluate(settings.protocol, aligner, placed)
            except LeftOutError as cause:
                self._unofficial[str(cause)] += 1
        is_synchronised = aligner.frame.is_synchronised
        return Scored(
            answer.delivery, answer.latency, is_synchronised, matches, log, streaming, clean, official
        )

    def _match(self, aligner: FrameAligner, placed: ObjectMessage) -> tuple[dict[str, Matches], MatchLog]:
        matches, log = match_frame(aligner.truth_for(placed), placed.sightings, self.settings.rules), MatchLog()
        log.add(matches, self.settings.rules.min_score)
        return matches, log

    def _own_warnings(self) -> list[str]:
        """Mostly of settings that have matched nothing so far, while other names have come by."""
        settings, faulted, reasons = self.settings, self.pairing.attribution.topics, self.pairing.reasons
        objects = dict.fromkeys(settings.object_topics) if self._is_finished else ()
        return [
            *(f"Nothing was heard on {topic}." for topic in objects if topic not in reasons.classes),
            *reasons.of_classes(),
            *reasons.of_messages(),
            *reasons.of_scores(),
            *(text for board in self._boards.values() for text in board.warnings()),
            *(
                f"The ledger has no fault on '{name}'. {suggest(name, faulted)}"
                for name in settings.sensors
                if faulted and not faulted & ledger_names(name) and not self.pairing.attribution.knows(name)
            ),
            *(
                f"The protocol left out {counted(count, 'frames')}: {cause}."
                for cause, count in self._unofficial.items()
            ),
        ]


def warm_up(settings: MonitorSettings) -> None:
    """Compile the kernels before the first live frame."""
    if not settings.detections:
        return
    car = ObjectTable.of(["car"], scores=[1], boxes=[(9, 0, 0, 4, 2, 1, 0)], image_boxes=[(0, 0, 9, 9)])
    match_frame(Truth(car, np.ones(1, bool)), car, Rules())
    if settings.protocol in ("kitti", "waymo"):
        KittiEvaluation().add(car, car)


def _record(
    frame: PairedFrame, outcomes: dict[str, Scored | str], boards: dict[str, Scoreboard]
) -> FrameRecord:
    detectors, meta = {}, frame.labels.meta
    for topic, outcome in outcomes.items():
        _, delivery, latency, *_ = frame.answers[topic]
        record = AnswerRecord(delivery=delivery, latency_ms=None if latency is None else latency / MILLISECOND)
        blame = frame.blames[topic]
        record.condition = UNKNOWN if blame.unknown else boards[topic].condition.name
        record.faults = {} if blame.unknown else {hit.fault: hit.severity for hit in blame.hits}
        if isinstance(outcome, str):
            record.left_out = outcome
        else:
            record.classes = {
                name: ClassRecord(
                    labels=len(each.label_ranges), scores=each.scores.tolist(), true=each.is_true.tolist()
                )
                for name, each in outcome.matches.items()
            }
        detectors[topic] = record
    return FrameRecord(
        time=frame.arrived / SECOND,
        stamp=frame.labels.header.stamp,
        scene=frame.scene,
        source_frame=meta.source_frame if meta else None,
        labels_checksum=frame.labels.checksum,
        faults={hit.fault: hit.severity for blame in frame.blames.values() for hit in blame.hits},
        detectors=detectors,
    )
