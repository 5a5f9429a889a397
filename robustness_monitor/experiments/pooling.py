"""From the cells on disk to a point's figures."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from corruption_injector.engine.ledger import LEDGER_FILE, Record
from corruption_injector.messages.versioned import read_lines
from corruption_injector.scenario.schedule import Schedule

from ..monitor.cadence import BETWEEN
from ..monitor.monitor_report import UNKNOWN, AnswerRecord
from ..monitor.run_folder import read_frames, read_summary
from ..monitor.same_frames import ConditionScores, Place, beside_clean, is_touched, log_of, scored_answers
from ..stack.description import Producer
from .metrics.part import NEVER, OF_DETECTORS, Figure, Meaning
from .metrics.pools import CellPair, PartReader, Pool, PooledValue
from .outcome import Cell
from .plan import SweepPlan
from .results import CellName, DetectorResult, Point
from .unscored import Unscored

CELLS_KEPT = 64
BETWEEN_FRAMES = "it touched no message that a frame was made from"
NO_TWIN = "the clean run did not score them"
_OF_ANSWERS: dict[str, Figure] = {
    "ap": lambda answers: log_of(answers).ap(),
    "recall": lambda answers: log_of(answers).accuracy().recall,
    "availability": lambda answers: fmean(each.delivery == "answered" for each in answers) if answers else None,
}


class _Scores(NamedTuple):
    answers: dict[Place, AnswerRecord]
    touched: list[Place]
    was_touched: bool  # in any frame, scored or not
    unknown: int
    times_to_notice: list[float | None]
    left_out: list[AnswerRecord]  # frames of a known condition that could not be scored
    stamps: list[int]  # of all the labels, in order


def is_scheduled(fault: Schedule) -> bool:
    """Whether a fault leaves some of a recording alone, rather than being on throughout."""
    return bool(fault.start or fault.duration or fault.ramp or fault.probability < 1)


class Pooler:
    """A reader of stored cells. It scores the frames that a fault touched, and the same frames clean."""

    def __init__(self, folder: Path, plan: SweepPlan) -> None:
        self._folder, self._plan, self._parts = folder, plan, PartReader(folder, plan.setup.classes)
        self._meanings: defaultdict[str, dict[str, Meaning]] = defaultdict(dict)
        self._clean_scores: dict[str, dict[str, _Scores]] = {}
        self._caveats: dict[str, list[str]] = {}
        self._faulted_scores = lru_cache(CELLS_KEPT)(self._read)

    def caveats(self, name: str) -> list[str]:
        if name not in self._caveats:
            self._caveats[name] = read_summary(self._folder / name).caveats()
        return self._caveats[name]

    def meanings(self, producer: Producer) -> dict[str, Meaning]:
        """Return the metrics that a producer's points have had so far."""
        known = dict(OF_DETECTORS) if producer.is_detector else {}
        if not self._plan.setup.watches:
            known.pop("time_to_notice", None)
        for name, meaning in self._meanings[producer.topic].items():
            known[name] = meaning.model_copy(
                update={"better": self._plan.better.get(name) if meaning.is_own else meaning.better}
            )
        return known

    def pool(self, detector: DetectorResult, metric: str, point: Point, fault: Schedule | None) -> Pool:
        """Return the values that one of a point's figures is pooled from."""
        topic, is_partial = detector.producer.topic, fault is not None and is_scheduled(fault)
        if not (detector.producer.is_detector and metric in _OF_ANSWERS):
            return self._parts.pools(
                topic, metric, _paired(point.cells, detector.clean.cells), is_partial=is_partial
            )[0]
        samples = []
        for name in point.cells:
            own = self._faulted_scores(name.folder)[topic]
            places = own.touched if is_partial else own.answers
            samples += [PooledValue(name.recording, place[0], own.answers[place]) for place in places]
        return Pool(samples, _OF_ANSWERS[metric])

    def point(
        self,
        producer: Producer,
        severity: float,
        cells: Sequence[tuple[CellName, Cell | None]],
        clean: Sequence[CellName],
        fault: Schedule | None = None,
    ) -> Point:
        """`clean` has a cell for each recording. A cell that is None has not run yet."""
        known = [(name, cell) for name, cell in cells if cell]
        if failed := next((cell for _, cell in known if cell.status == "failed"), None):
            return Point(severity=severity, status="failed", cause=failed.cause)
        if len(known) < len(cells):
            return Point(severity=severity, status="pending")
        if not (done := [(name, cell) for name, cell in known if cell.status == "done"]):
            return Point(severity=severity, status="unapplied", cause=known[0][1].cause)
        if not (reached := [name for name, cell in done if not severity or _is_reached(producer, cell)]):
            return Point(severity=severity, status="unreached")
        return self.measure(producer, severity, reached, clean, fault)

    def measure(
        self,
        producer: Producer,
        severity: float,
        cells: Sequence[CellName],
        clean: Sequence[CellName],
        fault: Schedule | None,
    ) -> Point:
        """Return the figures of cells that ran. A fault that is always on has all of their frames."""
        is_partial, topic = fault is not None and is_scheduled(fault), producer.topic
        point = Point(severity=severity, status="done", cells=list(cells))
        if producer.is_detector:
            point = self._scores(topic, severity, cells, clean, is_partial=is_partial)
        if producer.is_detector and fault and point.status == "done":
            unscored = self._unscored(producer, cells, clean, is_partial=is_partial)
            if cause := unscored.why_no_figure(is_scheduled=is_partial):
                return Point(severity=severity, status="failed", cause=cause)
            point.cause = unscored.why_no_pass()
        pairs = _paired(point.cells, clean)
        for name, meaning in self._parts.meanings(topic, pairs).items():
            self._meanings[topic][name] = meaning
            if not (meaning.is_of_clean and fault):
                own, before = self._parts.pools(topic, name, pairs, is_partial=is_partial)
                point.metrics[name], point.clean_metrics[name] = own.value, before.value
                if point.metrics[name] is None:
                    point.withheld[name] = own.withheld or "the protocol does not give it for these detections"
                if own.samples and own.samples[0].at is not None and not producer.is_detector:
                    point.frames = max(point.frames or 0, len(own.samples))
        if not producer.is_detector:
            point.availability, point.time_to_notice = map(
                point.metrics.get, ("availability", "time_to_notice")
            )
        return point

    def _scores(
        self,
        topic: str,
        severity: float,
        cells: Sequence[CellName],
        clean: Sequence[CellName],
        *,
        is_partial: bool,
    ) -> Point:
        pairs: list[tuple[AnswerRecord, AnswerRecord | None]] = []
        counted, unknown, times = [], 0, []
        for name in cells:
            twins = self._clean(clean[name.recording].folder, topic)
            own = twins if name in clean else self._faulted_scores(name.folder)[topic]
            if is_partial and not (own.was_touched or own.unknown):
                continue
            places = own.touched if is_partial else own.answers
            pairs += ((own.answers[place], twins.answers.get(place)) for place in places)
            counted.append(name)
            unknown += own.unknown
            times += own.times_to_notice or [None]
        if not counted:
            return Point(severity=severity, status="unapplied", cause=BETWEEN_FRAMES)
        answers, before = beside_clean(pairs)
        accuracy, clean_accuracy = log_of(answers).accuracy(), log_of(before).accuracy()
        scores, availability = (
            ConditionScores(len(answers), accuracy.ap, clean_accuracy.ap),
            _OF_ANSWERS["availability"],
        )
        return Point(
            severity=severity,
            status="done",
            cells=counted,
            frames=scores.frames,
            unknown=unknown,
            clean_ap=scores.clean,
            rce=scores.rce,
            availability=availability(answers),
            time_to_notice=None if None in times else max(filter(None, times), default=0.0),
            clean_metrics={
                "ap": scores.clean,
                "recall": clean_accuracy.recall,
                "availability": availability(before),
            },
            withheld={"time_to_notice": NEVER}
            if severity and None in times and self._plan.setup.watches
            else {},
            **accuracy.model_dump(include={"labels", "ap", "recall"}),
        )

    def _unscored(
        self, producer: Producer, cells: Sequence[CellName], clean: Sequence[CellName], *, is_partial: bool
    ) -> Unscored:
        unscored = Unscored()
        for name in cells:
            own = self._faulted_scores(name.folder)[producer.topic]
            twins = self._clean(clean[name.recording].folder, producer.topic).answers
            places = own.touched if is_partial else list(own.answers)
            has_twins = any(place in twins for place in places)
            for place in places:
                cause = NO_TWIN if has_twins and place not in twins else None
                unscored.add_frame(own.answers[place].faults.values(), cause)
            for answer in own.left_out:
                if answer.faults or not is_partial:
                    unscored.add_frame(answer.faults.values(), answer.left_out)
            if self._plan.setup.labels and (path := self._folder / name.folder / LEDGER_FILE).exists():
                unscored.add_messages(read_lines(path, Record, "cell's ledger"), producer, own.stamps)
        return unscored

    def _clean(self, name: str, topic: str) -> _Scores:
        if name not in self._clean_scores:
            self._clean_scores[name] = self._read(name)
        return self._clean_scores[name][topic]

    def _read(self, name: str) -> dict[str, _Scores]:
        frames, scores = list(read_frames(self._folder / name)), {}
        summary = read_summary(self._folder / name)
        self._caveats[name] = summary.caveats()
        for detector in summary.detectors:
            topic = detector.topic
            scored = list(scored_answers(frames, topic))
            scores[topic] = _Scores(
                {place: answer for place, _, answer in scored},
                [place for place, frame, answer in scored if is_touched(frame, answer)],
                any(is_touched(each, each.detectors[topic]) for each in frames if topic in each.detectors),
                sum(detector.unknown.values()),
                [episode.time_to_notice for episode in detector.episodes],
                [
                    answer
                    for each in frames
                    if (answer := each.detectors.get(topic))
                    and answer.left_out not in (None, BETWEEN)
                    and answer.condition != UNKNOWN
                ],
                sorted(each.stamp for each in frames),
            )
        return scores


def _is_reached(producer: Producer, cell: Cell) -> bool:
    return producer.topic in cell.moved or not set(cell.touched).isdisjoint(producer.inputs)


def _paired(cells: Sequence[CellName], clean: Sequence[CellName]) -> list[CellPair]:
    return [CellPair(each.recording, each.folder, clean[each.recording].folder) for each in cells]
