"""The injector without ROS: clean messages in, faulted messages and the ledger out."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain

from ..durations import SECOND
from ..engine.engine import Engine
from ..engine.ledger import Output, Record
from ..engine.planning import Job
from ..engine.stack import StackResult
from ..errors import InputError, LocatedError
from ..forks import Pending
from ..messages.message import Message, Stream
from .component import Component

# How far reading may run ahead of writing.
WINDOW_BYTES, WINDOW_LENGTH = 48 << 20, 2000
_BURST_BYTES, _BURST_LENGTH = 64 << 10, 200


class Injector(Component):
    """Applies a scenario as the injector node does. Topics keep their names, and delays run on the clock."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def feed(self, message: Message) -> list[Message]:
        self.engine.observe(message)
        self.engine.admit(message)
        return self._run(self.engine.ready_jobs())

    def advance(self, now: int) -> list[Message]:
        self.engine.advance(now)
        return self.engine.release(self.engine.now) + self._run(self.engine.ready_jobs())

    def finish(self) -> list[Message]:
        return self._run(self.engine.ready_jobs(give_up=True)) + self.engine.release()

    def _run(self, jobs: list[Job]) -> list[Message]:
        faulted = [message for job in jobs for message in self.engine.settle(job, self.engine.apply(job))]
        return [record.as_message() for record in self.engine.take_records()] + faulted


class FileInjector:
    """Applies a scenario on several cores, for output that is written to a file and sorted by time there.

    Jobs settle in the order of reading, so the result does not depend on the number of cores. A delayed
    message is returned at once with its later time, so that none is kept in memory.
    """

    def __init__(
        self,
        engine: Engine,
        *,
        keep_going: bool,
        only: Collection[Stream] | None = None,
        bypassing: Collection[Stream] = (),
        sim_time: Callable[[int], int] = int,
    ) -> None:
        """With `only`, other streams inform the faults and are not passed on.

        `bypassing` streams keep their place in the output, and the engine never hears of them. Schedules follow
        `sim_time`, a function of the log time that messages keep.
        """
        self._sim_time, self._bypassing = sim_time, bypassing
        self.engine, self._keep_going, self._only = engine, keep_going, only
        self._window: deque[tuple[Job, Pending[Job, StackResult] | None]] = deque()
        self._bytes = 0

    def inject(self, messages: Iterable[Message]) -> Iterator[Output]:
        """Yield the faulted messages, with their ledger records. The clock is the messages' own time."""
        rest = self._on_the_clock(chain.from_iterable(_bursts(messages)))
        while message := next(rest, None) if self._window else (yield from self.engine.take_short_way(rest)):
            yield from self._feed(message)
        self._start(self.engine.ready_jobs(give_up=True))
        while self._window:
            yield from self._settle_first()

    def _on_the_clock(self, messages: Iterable[Message]) -> Iterator[Message]:
        advance, sim_time, last_reading = self.engine.advance, self._sim_time, None
        for message in messages:
            if sim_time is int:
                advance(message.time)
            else:
                reading = sim_time(message.time)
                advance(message.time, 0 if last_reading is None else reading - last_reading)
                last_reading = reading
            yield message

    def _feed(self, message: Message) -> list[Output]:
        try:
            self._start(self._jobs_after(message))
            outputs: list[Output] = []
            while self._window and (self._is_full or self._is_first_done):
                outputs += self._settle_first()
        except InputError as error:
            raise message.blamed_for(error) from error
        return outputs

    def _jobs_after(self, message: Message) -> list[Job]:
        if self._bypassing and message.stream in self._bypassing:
            return [Job(message, (), 0, 0)]
        self.engine.observe(message)
        if self._only is None or message.stream in self._only:
            self.engine.admit(message)
        return self.engine.ready_jobs()

    def _start(self, jobs: list[Job]) -> None:
        for job in jobs:
            self._window.append((job, self.engine.begin(job)))
            self._bytes += len(job.message.data)

    @property
    def _is_full(self) -> bool:
        return self._bytes > WINDOW_BYTES or len(self._window) > WINDOW_LENGTH

    @property
    def _is_first_done(self) -> bool:
        _, work = self._window[0]
        return work is None or work.fork is None

    def _settle_first(self) -> list[Output]:
        job, work = self._window.popleft()
        self._bytes -= len(job.message.data)
        faulted = self.engine.settle(job, self.engine.apply(job, work))
        if not (records := self.engine.take_records()):
            return [(job.message.time, b"", faulted)]
        self.engine.offer_short_way(job, records[0])
        *earlier, last = map(self._checked, records)
        return [*(each.ahead_of([]) for each in earlier), last.ahead_of(faulted + self.engine.release())]

    def _checked(self, record: Record) -> Record:
        if record.is_trouble and not self._keep_going:
            raise LocatedError(
                f"{record.reason}, at log time {record.received / SECOND:.3f}. "
                "Add --keep-going to record such messages and go on."
            )
        return record


def _bursts(messages: Iterable[Message]) -> Iterator[list[Message]]:
    """Small messages are read many at a time, so that reading and faulting each stay in the CPU's caches."""
    burst, size = [], 0
    for message in messages:
        burst.append(message)
        if (size := size + len(message.data)) > _BURST_BYTES or len(burst) == _BURST_LENGTH:
            yield burst
            burst, size = [], 0
    yield burst
