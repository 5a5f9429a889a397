"""Which faults a frame was under, according to the ledger."""

from collections import defaultdict, deque
from typing import NamedTuple

from corruption_injector.engine.ledger import Record
from corruption_injector.messages.topic_names import absolute_topic

from .inbox import MAX_ARRIVALS, Arrival, Inbox, Slot
from .settings import Settings


class Blame(NamedTuple):
    faults: tuple[str, ...]
    trouble: str | None  # why the frame cannot be scored
    explains_silence: bool  # a fault kept the frame from arriving in time under its own stamp


class Attribution:
    def __init__(self, settings: Settings) -> None:
        self.gaps = 0
        self.topics: set[str] = set()
        self._settings = settings
        self._next_sequence: int | None = None
        self._stamped: Inbox[Record] = Inbox(settings.tolerance)
        self._latched: defaultdict[str, deque[Arrival[Record]]] = defaultdict(
            lambda: deque(maxlen=MAX_ARRIVALS)
        )

    def add(self, record: Record, time: int) -> None:
        # A lower number than expected is a restarted injector or a looped bag, not a gap.
        if self._next_sequence is not None:
            self.gaps += max(record.sequence - self._next_sequence, 0)
        self._next_sequence = record.sequence + 1
        topic = absolute_topic(record.topic)
        self.topics.add(topic)
        if record.amends is not None or (self._settings.sensors and topic not in self._settings.sensors):
            return
        arrival = Arrival(time, record.input_stamp or record.received, record)
        if record.latched:
            self._latched[topic].append(arrival)
        else:
            self._stamped.add(arrival)

    def blame(self, slot: Slot) -> Blame:
        nearest = {arrival.value.topic: arrival.value for arrival in reversed(self._stamped.belonging_to(slot))}
        records = [*nearest.values(), *self._latched_at(slot.time)]
        trouble = next((f"{record.outcome} on {record.topic}" for record in records if record.is_trouble), None)
        faults = sorted({entry.id for record in records for entry in record.faults if entry.was_in_force})
        return Blame(tuple(faults), trouble, any(map(self._withholds, nearest.values())))

    def forget_before(self, time: int) -> None:
        self._stamped.forget_before(time)
        for history in self._latched.values():
            while len(history) > 1 and history[1].time < time:
                history.popleft()

    def _latched_at(self, time: int) -> list[Record]:
        histories = (
            [arrival for arrival in history if arrival.time <= time] for history in self._latched.values()
        )
        return [history[-1].value for history in histories if history]

    def _withholds(self, record: Record) -> bool:
        if record.released is None or record.released - record.received > self._settings.deadline:
            return True
        return record.output_stamp != record.input_stamp
