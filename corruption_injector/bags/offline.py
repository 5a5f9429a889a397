"""The engine over recorded messages, on several cores."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Executor, Future
from itertools import count
from typing import NamedTuple

from ..durations import SECOND
from ..engine.engine import Engine, Output
from ..engine.ledger import Record
from ..engine.planning import Job
from ..engine.stack import Rehearsal
from ..errors import InputError
from ..messages.packet import Stream
from ..scenario.model import Scenario
from .topic import Message

# How far reading may run ahead of writing.
WINDOW_BYTES, WINDOW_LENGTH = 48 << 20, 2000

Event = Output | Record


class _Turn(NamedTuple):
    """Either a job that is still to be run, or what has come of one."""

    size: int
    job: Job | None = None
    rehearsal: Future[Rehearsal] | None = None
    events: list[Event] | None = None


class OfflineDriver:
    """Heavy faults are rehearsed on the pool, and everything takes effect in the order of reading."""

    def __init__(
        self,
        scenario: Scenario,
        pool: Executor,
        *,
        keep_going: bool,
        numbers: Iterator[int] | None = None,
        only: Collection[Stream] | None = None,
    ) -> None:
        """`numbers` lets several runs share a ledger. With `only`, other streams are heard, not passed on."""
        self._records: list[Record] = []
        self.engine = Engine(scenario, self._records.append)
        self._pool, self._keep_going, self._numbers = pool, keep_going, numbers or count()
        self._turns: deque[_Turn] = deque()
        self._bytes, self._only = 0, only

    def run(self, messages: Iterable[Message]) -> Iterator[Event]:
        engine = self.engine
        for message in messages:
            stream, data = message.topic.stream, message.data
            self._add_done(engine.tick(message.time))
            engine.observe(stream, data)
            if self._only is None or stream in self._only:
                engine.admit(stream, data, message.time)
            self._add_jobs(engine.ready_jobs())
            while self._turns and (self._is_full() or self._is_first_ready()):
                yield from self._finish_first()
        self._add_jobs(engine.ready_jobs(give_up=True))
        while self._turns:
            yield from self._finish_first()

    def _add_jobs(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            # Sending static tf again depends on what was last sent, so that cannot wait.
            if job.packet.stream.is_static_tf:
                self._add_done(self.engine.run(job))
            else:
                is_heavy = self.engine.is_worth_rehearsing(job)
                rehearsal = self._pool.submit(self.engine.rehearse, job) if is_heavy else None
                self._add(_Turn(len(job.packet.data), job, rehearsal))

    def _add_done(self, outputs: list[Output]) -> None:
        if events := self._events(outputs):
            self._add(_Turn(0, events=events))

    def _add(self, turn: _Turn) -> None:
        self._turns.append(turn)
        self._bytes += turn.size

    def _is_full(self) -> bool:
        return self._bytes > WINDOW_BYTES or len(self._turns) > WINDOW_LENGTH

    def _is_first_ready(self) -> bool:
        return self._turns[0].rehearsal is None or self._turns[0].rehearsal.done()

    def _finish_first(self) -> Iterator[Event]:
        turn = self._turns.popleft()
        self._bytes -= turn.size
        rehearsal = turn.rehearsal.result() if turn.rehearsal else None
        for event in self._events(self.engine.run(turn.job, rehearsal)) if turn.job else turn.events or ():
            if isinstance(event, Record):
                self._check(event)
                event.sequence = next(self._numbers)
            yield event

    def _events(self, outputs: list[Output]) -> list[Event]:
        """A delayed message is let go at once, with its later time, so that none is kept in memory."""
        events: list[Event] = [*self._records, *outputs, *self.engine.release()]
        self._records.clear()
        return events

    def _check(self, record: Record) -> None:
        if record.is_trouble and not self._keep_going:
            raise InputError(
                f"{record.reason}, at log time {record.received / SECOND:.3f}. "
                "Add --keep-going to record such messages and go on."
            )
