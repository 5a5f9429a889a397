"""Trouble that the injector has had with single messages."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ...engine.ledger import Record
from ..losses import RECENT
from ..status import Level, Problem

# For a topic that comes in bursts, as tf does, the mean period is no fair limit.


class _Incident(NamedTuple):
    text: str
    time: float


class Incidents:
    """What went wrong with single messages. `add` and `note` may be called from any thread."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[str, str | None]] = Counter()
        self._latest: dict[tuple[str, str | None], _Incident] = {}

    def add(self, record: Record) -> str:
        fate = "" if record.outcome == "shed" else " It was forwarded untouched."
        return self.note(record.outcome, record.topic, f"{record.reason}.{fate}")

    def note(self, kind: str, topic: str | None, text: str) -> str:
        self.counts[kind, topic] += 1
        self._latest[kind, topic] = _Incident(text, time.monotonic())
        return text

    def problems(self) -> Iterator[Problem]:
        for (kind, topic), (text, when) in self._latest.copy().items():
            level: Level = "error" if time.monotonic() - when < RECENT else "warning"
            yield Problem(
                level=level, kind=kind, topic=topic, text=f"{self.counts[kind, topic]} so far: {text}"
            )
