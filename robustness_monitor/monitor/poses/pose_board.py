"""Keeps an estimated trajectory beside its reference, and reports its errors."""

import math
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace

from corruption_injector.counting import counted
from corruption_injector.durations import MILLISECOND, SECOND
from corruption_injector.engine.ledger import Record
from corruption_injector.errors import InputError
from corruption_injector.geometry.tf_tree import TfTree
from corruption_injector.geometry.transform import Floats
from corruption_injector.messages.message import Message
from corruption_injector.messages.motion import PATH
from corruption_injector.messages.topic_names import FAULTED_PREFIX

from ...scoring.files.pose_log import PoseLog
from ...scoring.pose_series import pose_series
from ...scoring.trajectory import Trajectory, score_trajectory
from ..completeness import SILENT
from ..lineage import named_sensors
from ..monitor_report import UNKNOWN, PoseCondition, PoseFigures, TrajectoryReport
from ..pairing import GRACE, PATIENCE, Pairing
from ..scoreboard import CLEAN, Key
from ..settings import MonitorSettings, PoseSource
from .conditions import Stretch, by_condition, condition_at, of_window
from .fault_spans import Blindness, FaultSpan, FaultSpans

SLICE = 100 * MILLISECOND  # of time, for which the ledger is proven at once
MOST_POSES = 500_000
ALWAYS_RENEWED, GROWTH = 10_000, 1.05  # a long run is scored again only when it has grown
LOOPED = SECOND  # stamps that go back further begin another pass
MARGIN = 3 * SECOND  # of poses before a window, which tell the estimate's period


class PoseBoard:
    """The monitor's scores of one trajectory: over the run, in the window, and under each fault."""

    def __init__(self, settings: MonitorSettings, pairing: Pairing) -> None:
        assert settings.trajectory
        assert settings.truth
        self.inputs = named_sensors(settings) or None  # what the estimator reads. None: not known
        self.relayed: set[str] = set()  # topics whose faulted messages go out under another name
        self.truth_reads: set[str] = set()  # topics whose faulted messages the reference is made from
        self.is_replayed = False  # the estimate comes from a recording, which may be older than the faults
        self._settings, self._pairing, self._spans = settings, pairing, FaultSpans()
        self._sources = settings.trajectory, settings.truth
        self._estimate, self._truth = (PoseLog(each.edge) for each in self._sources)
        self._settled, self._restart_note, self._is_finished = 0.0, "", False
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._arrivals, self._stamps = array("q"), array("q")  # of the reference's poses
        self._whole: TrajectoryReport | None = None
        self._to_reference: Floats | None = None
        self._hidden: set[str] = set()
        self._newest, self._stale = -math.inf, 0  # the estimate's stamp, and its poses that were no newer
        self._scored_poses, self._awaits_return = 0, bool(self._restart_note)

    def feed(self, message: Message) -> None:
        if message.topic in self._sources[1].topics and (stamp := self._truth.add(message)) is not None:
            now = self._pairing.timeline.elapsed
            if self._stamps and stamp < self._stamps[-1] - LOOPED:
                self._restart(now, "the reference's stamps went back", message)
            elif max(len(self._truth), len(self._estimate)) > MOST_POSES:
                self._restart(now, f"{MOST_POSES:,} poses were reached", message)
            self._arrivals.append(now)
            self._stamps.append(stamp)
        if message.topic in self._sources[0].topics and not self._is_straggler(message):
            self._add_estimate(message)

    def add_record(self, record: Record) -> None:
        attribution = self._pairing.attribution
        time = attribution.laps.time_of(record.received, record.loop)
        self._spans.add(record, time, attribution.completeness.restarts)

    def advance(self) -> None:
        due = self._pairing.timeline.elapsed - self._settings.deadline - GRACE
        self._settle(due, due - PATIENCE)

    def finish(self, *, is_complete: bool) -> None:
        """In a run that was cut off, the last poses never had their time."""
        self._is_finished = True
        if is_complete:
            self._settle(self._pairing.timeline.elapsed + SLICE, math.inf)
            self._settled = math.inf

    def report(self, *, is_for_window: bool = False) -> TrajectoryReport:
        """For one who reads only the window, even a short run is scored again only when it has grown."""
        blank = TrajectoryReport(topic=self._sources[0].name, truth=self._sources[1].name)
        if not self._stamps:
            return blank.model_copy(update={"notes": [f"No pose has been heard on {blank.truth}."]})
        if fault := next(filter(None, map(self._on_reference, self._spans)), None):
            note = f"No trajectory is scored: {fault} was on its reference, or on what that reads."
            return blank.model_copy(update={"notes": [note]})
        until, count = self._stamp_at(self._settled), len(self._truth) + len(self._estimate)
        try:
            current = self._current(end := self._stamps[-1] if until == math.inf else until)
            is_recent = (0 if is_for_window else ALWAYS_RENEWED) < count < GROWTH * self._scored_poses
            listed = [UNKNOWN, *(each.name for each in self._whole.conditions)] if self._whole else []
            lacks_current = current not in listed and count != self._scored_poses
            if not self._whole or self._is_finished or not is_recent or lacks_current:
                self._whole, self._scored_poses = self._score_whole(blank, until), count
            return self._whole.model_copy(update={"window": self._window(end), "current": current})
        except InputError as error:
            return blank.model_copy(update={"notes": [f"No trajectory is scored. {error}"]})

    def _add_estimate(self, message: Message) -> None:
        """A pose under an old stamp would put a fault's error into the time before it."""
        if (stamp := self._estimate.add(message, self._newest)) is None or message.msgtype == PATH:
            return
        self._stale += stamp <= self._newest
        # One stamp from the far future must not make all the rest look old.
        self._newest = max(self._newest, min(stamp, self._stamps[-1] + MARGIN if self._stamps else stamp))

    def _restart(self, now: int, cause: str, first: Message) -> None:
        self._restart_note = f"The trajectory's figures count from {now / SECOND:.1f} s, when {cause}."
        self._estimate.forget_moving()
        self._truth.forget_moving()
        self._truth.add(first)
        self._spans.forget_before(now)
        self._start_afresh()

    def _is_straggler(self, message: Message) -> bool:
        """Whether it is the end of the pass before, which would seem to be the future."""
        if self._awaits_return and message.stamp and not message.stream.is_static_tf:
            self._awaits_return = message.stamp > self._stamps[-1] + LOOPED
            return self._awaits_return
        return False

    def _settle(self, due: float, overdue: float) -> None:
        """Move on as far as the ledger is proven, or has been waited for in vain."""
        while (until := max(self._settled + SLICE, min(due, overdue) - PATIENCE)) <= due:
            cause = self._pairing.attribution.completeness.doubt(int(self._settled), int(until), self.inputs)
            if cause and until > overdue:
                return
            if cause:
                self._spans.add_blindness(Blindness(self._settled, until, cause))
            self._settled = until

    def _stamp_at(self, time: float) -> float:
        index = max(bisect_right(self._arrivals, time) - 1, 0)
        return time if math.isinf(time) else self._stamps[index] + round(time) - self._arrivals[index]

    def _is_on(self, topic: str, source: PoseSource) -> bool:
        """Whether faults on one of the injector's topics are in a source's own messages."""
        return FAULTED_PREFIX + topic in source.topics or (topic in source.topics and topic not in self.relayed)

    def _on_reference(self, span: FaultSpan) -> str | None:
        return (
            span.fault if span.topic in self.truth_reads or self._is_on(span.topic, self._sources[1]) else None
        )

    def _reaches(self, topic: str) -> bool | None:
        if self._is_on(topic, self._sources[0]):
            return True
        if self.inputs is None:
            return None
        if self.is_replayed:  # it may be older than a fault, and the graph shows only its player
            return False if self._settings.sensors and topic not in self.inputs else None
        return topic in self.inputs

    def _stretches(self) -> Iterator[Stretch]:
        reaching = {each.fault for each in self._spans if self._reaches(each.topic)}
        for span in self._spans:
            start, end = span.stamps(self._stamp_at)
            if reaches := self._reaches(span.topic):
                yield Stretch(start, end, span.fault)
            elif reaches is None and span.fault not in reaching:
                yield Stretch(start, end, self._why_unsure(span.topic), is_known=False, may_hide=True)
        has_gaps = bool(self._pairing.attribution.gaps)
        for each in self._spans.blind:
            if each.topic is None or self._reaches(each.topic) is not False:
                start, end = self._stamp_at(each.since), self._stamp_at(each.until)
                yield Stretch(start, end, each.cause, is_known=False, may_hide=has_gaps or each.cause != SILENT)

    def _why_unsure(self, topic: str) -> str:
        if self.is_replayed:
            return f"the estimate is played, and may predate the fault on {topic}. Run the monitor on its bag"
        return f"it is not known whether the estimator reads {topic}. Name its inputs with --sensor"

    def _sides(self, since: float, until: float) -> tuple[Trajectory, Trajectory, TfTree]:
        estimate, truth = (
            replace(found, frame=source.frame or found.frame)
            for source, found in zip(
                self._sources, (self._estimate.trajectory(since), self._truth.trajectory(since)), strict=True
            )
        )
        tf = self._pairing.rig.tf(self._sources[1].topics[0], truth.frame or estimate.frame)
        return truth.between(since, until), estimate.between(since, until + MARGIN), tf

    def _score_whole(self, blank: TrajectoryReport, until: float) -> TrajectoryReport:
        truth, estimate, tf = self._sides(-math.inf, until)
        scores = score_trajectory(truth, estimate, tf=tf)
        series = pose_series(truth, estimate, tf)
        self._to_reference = series and series.to_reference
        # An estimate that has holes, or has stopped, still has figures where it is whole.
        causes = (
            score_trajectory(truth, estimate, tf=tf, partial=True).withheld
            if scores.ate is None
            else scores.withheld
        )
        is_anchored = self._to_reference is not None
        self._hidden = {"rpe"} & causes.keys()
        self._hidden |= {"position_error"} if "ate" in causes or (is_anchored and "rpe" in causes) else set()
        notes, stretches = [self._restart_note] * bool(self._restart_note), list(self._stretches())
        if series and is_anchored and condition_at(_faults_among(stretches), int(series.stamps[0])) != CLEAN:
            self._hidden.add("position_error")
            notes.append("There is no position error: the two worlds could be joined only after a fault began.")
        elif is_anchored and "rpe" in causes and "ate" not in causes:
            notes.append("There is no position error: two worlds can be joined only by whole poses.")
        if series and (holes := series.gap_ends[-1] - series.gap_ends[0] - series.due.sum()):
            notes.append(f"The reference has no poses for {holes / SECOND:.1f} s, which are not scored.")
        if self._stale:
            notes.append(
                f"Left out {counted(self._stale, 'poses')} of the estimate with no newer stamp than the last."
            )
        parts = by_condition(series, stretches) if series else {}
        conditions = [
            PoseCondition(name=key.name, **key._asdict(), **dict(self._shown(figures)))
            for key, figures in parts.items()
            if isinstance(key, Key)
        ]
        unknown = {cause: figures.seconds for cause, figures in parts.items() if isinstance(cause, str)}
        reached = {each.fault for each in self._spans if self._reaches(each.topic) is not False}
        seen = {fault for each in conditions for fault in each.faults}
        if self._is_finished and not unknown and (missed := sorted(reached - seen)):
            notes.append(f"Not tested, as the reference has no poses of that time: {', '.join(missed)}.")
        unreached = sorted({each.fault for each in self._spans} - reached)
        anchor = "first pose" if is_anchored else "world"
        found = {"run": scores, "conditions": conditions, "unknown": unknown, "unreached": unreached}
        return blank.model_copy(update={**found, "notes": notes, "anchor": anchor})

    def _window(self, until: float) -> PoseFigures | None:
        since = until - self._settings.window
        series = pose_series(*self._sides(since - MARGIN, until), self._to_reference)
        figures = series and of_window(series, since)
        if figures and series and series.to_reference is not self._to_reference:  # it has not been anchored yet
            figures.position_error = None
        return self._shown(figures) if figures else None

    def _shown(self, figures: PoseFigures) -> PoseFigures:
        return figures.model_copy(update=dict.fromkeys(self._hidden))

    def _current(self, stamp: float) -> str:
        state = condition_at(self._stretches(), stamp)
        return state.name if isinstance(state, Key) else UNKNOWN


def _faults_among(stretches: Iterable[Stretch]) -> Iterator[Stretch]:
    return (each for each in stretches if each.is_known or each.may_hide)
