"""From the cells on disk to a point's figures."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..monitor.monitor_report import AnswerRecord
from ..monitor.run_folder import read_frames, read_summary
from ..scoring.matching import Matches, Rules
from ..scoring.precision_recall import MatchLog
from ..stack.description import Producer
from .cell import Cell
from .results import CellName, Point


class _Scores(NamedTuple):
    log: MatchLog
    frames: int
    answered: int
    unknown: int
    times_to_notice: list[float | None]


def log_of(answers: Sequence[AnswerRecord]) -> MatchLog:
    log = MatchLog()
    for name in dict.fromkeys(name for answer in answers for name in answer.classes):
        records = [answer.classes[name] for answer in answers if name in answer.classes]
        scores = np.array([score for each in records for score in each.scores], float)
        is_true = np.array([true for each in records for true in each.true], bool)
        unknown, labels = np.full(len(scores), np.nan), np.full(sum(each.labels for each in records), np.nan)
        log.add(
            {name: Matches(labels, scores, is_true, unknown, np.zeros(len(scores)), unknown)}, Rules.min_score
        )
    return log


class Pooler:
    """A reader of stored cells, which pools their scores over recordings and seeds."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._scores: dict[str, dict[str, _Scores]] = {}
        self._caveats: dict[str, list[str]] = {}

    def caveats(self, name: str) -> list[str]:
        self._read(name)
        return self._caveats[name]

    def point(
        self,
        producer: Producer,
        severity: float,
        cells: Sequence[tuple[CellName, Cell | None]],
        clean: Sequence[CellName],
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
        figures = self._figures(producer.topic, reached)
        before, after = (
            self._figures(producer.topic, (clean[name.recording] for name in reached))["ap"],
            figures["ap"],
        )
        rce = (before - after) / before if before and after is not None else None
        return Point(severity=severity, status="done", cells=reached, rce=rce, **figures)

    def _figures(self, topic: str, names: Iterable[CellName]) -> dict[str, Any]:
        parts = [self._read(name.folder)[topic] for name in names]
        accuracy, frames = (
            MatchLog().pooling(part.log for part in parts).accuracy(),
            sum(part.frames for part in parts),
        )
        times = [time for part in parts for time in part.times_to_notice or [None]]
        return {
            **accuracy.model_dump(include={"labels", "ap", "recall"}),
            "frames": frames,
            "unknown": sum(part.unknown for part in parts),
            "availability": sum(part.answered for part in parts) / frames,
            "time_to_notice": None if None in times else max(filter(None, times), default=0.0),
        }

    def _read(self, name: str) -> dict[str, _Scores]:
        if name not in self._scores:
            frames, self._scores[name] = list(read_frames(self._folder / name)), {}
            summary = read_summary(self._folder / name)
            self._caveats[name] = summary.caveats()
            for detector in summary.detectors:
                own = (frame.detectors.get(detector.topic) for frame in frames)
                answers = [answer for answer in own if answer and not answer.left_out]
                answered = sum(answer.delivery == "answered" for answer in answers)
                times = [episode.time_to_notice for episode in detector.episodes]
                self._scores[name][detector.topic] = _Scores(
                    log_of(answers), len(answers), answered, sum(detector.unknown.values()), times
                )
        return self._scores[name]
