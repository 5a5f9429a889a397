"""The injector without ROS: clean messages in, faulted messages and the ledger out."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator

from ..durations import SECOND
from ..engine.engine import Engine
from ..engine.ledger import Record
from ..engine.planning import Job
from ..engine.stack import StackResult
from ..errors import InputError, LocatedError
from ..forks import Pending
from ..messages.message import Message, Stream
from .component import Component

# How far reading may run ahead of writing.
WINDOW_BYTES, WINDOW_LENGTH = 48 << 20, 2000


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
        sim_time: Callable[[int], int] = int,
    ) -> None:
        """With `only`, other streams inform the faults and are not passed on.

        Schedules follow `sim_time`, a function of the log time that messages keep.
        """
        self._sim_time = sim_time
        self.engine, self._keep_going, self._only = engine, keep_going, only
        self._window: deque[tuple[Job, Pending[Job, StackResult] | None]] = deque()
        self._bytes = 0

    def inject(self, messages: Iterable[Message]) -> Iterator[Message]:
        """Yield the faulted messages, each after its ledger record. The clock is the messages' own time."""
        engine, last_reading = self.engine, None
        for message in messages:
            reading = self._sim_time(message.time)
            engine.advance(message.time, 0 if last_reading is None else reading - last_reading)
            last_reading = reading
            yield from (not self._window and engine.take_short_way(message)) or self._feed(message)
        self._start(engine.ready_jobs(give_up=True))
        while self._window:
            yield from self._settle_first()

    def _feed(self, message: Message) -> list[Message]:
        try:
            self.engine.observe(message)
            if self._only is None or message.stream in self._only:
                self.engine.admit(message)
            self._start(self.engine.ready_jobs())
            published: list[Message] = []
            while self._window and (self._is_full or self._is_first_done):
                published += self._settle_first()
        except InputError as error:
            raise message.blamed_for(error) from error
        return published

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

    def _settle_first(self) -> list[Message]:
        job, work = self._window.popleft()
        self._bytes -= len(job.message.data)
        faulted = self.engine.settle(job, self.engine.apply(job, work))
        if not (records := self.engine.take_records()):
            return faulted
        self.engine.offer_short_way(job, records[0])
        return [*map(self._checked, records), *faulted, *self.engine.release()]

    def _checked(self, record: Record) -> Message:
        if record.is_trouble and not self._keep_going:
            raise LocatedError(
                f"{record.reason}, at log time {record.received / SECOND:.3f}. "
                "Add --keep-going to record such messages and go on."
            )
        return record.as_message()
