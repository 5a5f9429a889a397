"""From the cells on disk to a point's figures."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from corruption_injector.scenario.schedule import Schedule

from ..monitor.monitor_report import AnswerRecord
from ..monitor.run_folder import read_frames, read_summary
from ..monitor.same_frames import ConditionScores, Place, beside_clean, is_touched, log_of, scored_answers
from ..stack.description import Producer
from .cell import Cell
from .results import CellName, Point

CELLS_KEPT = 64
BETWEEN_FRAMES = "it touched no message that a frame was made from"


class _Scores(NamedTuple):
    answers: dict[Place, AnswerRecord]
    touched: list[Place]
    was_touched: bool  # in any frame, scored or not
    unknown: int
    times_to_notice: list[float | None]


def is_scheduled(fault: Schedule) -> bool:
    """Whether a fault leaves some of a recording alone, rather than being on throughout."""
    return bool(fault.start or fault.duration or fault.ramp or fault.probability < 1)


class Pooler:
    """A reader of stored cells. It scores the frames that a fault touched, and the same frames clean."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._clean_scores: dict[str, dict[str, _Scores]] = {}
        self._caveats: dict[str, list[str]] = {}
        self._faulted_scores = lru_cache(CELLS_KEPT)(self._read)

    def caveats(self, name: str) -> list[str]:
        if name not in self._caveats:
            self._caveats[name] = read_summary(self._folder / name).caveats()
        return self._caveats[name]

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
        if not (
            reached := [name for name, cell in done if not severity or set(cell.touched) & set(producer.inputs)]
        ):
            return Point(severity=severity, status="unreached")
        return self.measure(producer.topic, severity, reached, clean, fault)

    def measure(
        self,
        topic: str,
        severity: float,
        cells: Sequence[CellName],
        clean: Sequence[CellName],
        fault: Schedule | None,
    ) -> Point:
        """Return the figures of cells that ran. A fault that is always on has all of their frames."""
        is_partial = fault is not None and is_scheduled(fault)
        pairs: list[tuple[AnswerRecord, AnswerRecord | None]] = []
        counted, unknown, times = [], 0, []
        for name in cells:
            twins = self._clean(clean[name.recording].folder, topic)
            own = self._faulted_scores(name.folder)[topic] if severity else twins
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
        accuracy, answered = log_of(answers).accuracy(), sum(each.delivery == "answered" for each in answers)
        scores = ConditionScores(len(answers), accuracy.ap, log_of(before).ap())
        return Point(
            severity=severity,
            status="done",
            cells=counted,
            frames=scores.frames,
            unknown=unknown,
            clean_ap=scores.clean,
            rce=scores.rce,
            availability=answered / len(answers) if answers else None,
            time_to_notice=None if None in times else max(filter(None, times), default=0.0),
            **accuracy.model_dump(include={"labels", "ap", "recall"}),
        )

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
            )
        return scores
