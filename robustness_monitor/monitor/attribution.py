"""Which faults a frame was under, according to the ledger."""

from collections import defaultdict, deque
from collections.abc import Hashable
from typing import NamedTuple

from corruption_injector.engine.ledger import Record
from corruption_injector.messages.topic_names import absolute_topic

from ..inbox import MAX_ARRIVALS, Arrival, Inbox, Slot
from .settings import MonitorSettings

FRAMES_REMEMBERED = 200


class Hit(NamedTuple):
    fault: str
    type: str
    severity: float
    episode: Hashable  # the same for all hits of one episode
    topic: str


class Blame(NamedTuple):
    hits: tuple[Hit, ...]
    trouble: str | None  # why the frame cannot be scored
    explains_silence: bool  # a fault kept the frame from arriving in time under its own stamp

    @property
    def faults(self) -> tuple[str, ...]:
        return tuple(sorted({hit.fault for hit in self.hits}))


class _Entry(NamedTuple):
    record: Record
    hits: list[Hit]


class Attribution:
    def __init__(self, settings: MonitorSettings) -> None:
        self.gaps = 0
        self.late = 0  # records of faults that came after their frame was scored
        self.topics: set[str] = set()
        self._settings = settings
        self._restarts = 0
        self.restart()

    def restart(self) -> None:
        self._restarts += 1
        self._next_sequence: int | None = None
        self._blamed: deque[Slot] = deque(maxlen=FRAMES_REMEMBERED)
        self._stamped: Inbox[_Entry] = Inbox(self._settings.tolerance)
        self._latched: defaultdict[str, deque[Arrival[_Entry]]] = defaultdict(
            lambda: deque(maxlen=MAX_ARRIVALS)
        )

    def add(self, record: Record, time: int) -> None:
        # A lower number than expected is a restarted injector or a looped bag, not a gap.
        if self._next_sequence is not None:
            self.gaps += max(record.sequence - self._next_sequence, 0)
            self._restarts += record.sequence < self._next_sequence
        self._next_sequence = record.sequence + 1
        topic = absolute_topic(record.topic)
        self.topics.add(topic)
        if record.amends is not None or (self._settings.sensors and topic not in self._settings.sensors):
            return
        hits = [
            Hit(each.id, each.type, each.severity, (each.id, self._restarts, each.origin, each.episode), topic)
            for each in record.faults
            if each.was_in_force
        ]
        arrival = Arrival(time, record.input_stamp or record.received, _Entry(record, hits))
        if record.latched:
            self._latched[topic].append(arrival)
        else:
            self._stamped.add(arrival)

    def blame(self, slot: Slot) -> Blame:
        self._blamed.append(slot)
        nearest = {}
        for arrival in reversed(self._stamped.belonging_to(slot)):
            nearest[arrival.value.record.topic], arrival.is_taken = arrival.value, True
        entries = [*nearest.values(), *self._latched_at(slot.time)]
        troubles = (f"{record.outcome} on {record.topic}" for record, _ in entries if record.is_trouble)
        return Blame(
            tuple(hit for entry in entries for hit in entry.hits),
            next(troubles, None),
            any(self._withholds(entry.record) for entry in nearest.values()),
        )

    def forget_before(self, time: int) -> None:
        self.late += sum(map(self._missed_its_frame, self._stamped.forget_before(time)))
        for history in self._latched.values():
            while len(history) > 1 and history[1].time < time:
                history.popleft()

    def _missed_its_frame(self, arrival: Arrival[_Entry]) -> bool:
        """Known only once it is forgotten: in a loop, it may be for the next pass's frame."""
        if arrival.is_taken or not arrival.value.hits:
            return False
        earlier = (slot for slot in self._blamed if slot.time < arrival.time)
        return any(abs(slot.stamp - arrival.stamp) <= self._settings.tolerance for slot in earlier)

    def _latched_at(self, time: int) -> list[_Entry]:
        histories = (
            [arrival for arrival in history if arrival.time <= time] for history in self._latched.values()
        )
        return [history[-1].value for history in histories if history]

    def _withholds(self, record: Record) -> bool:
        if record.released is None or record.released - record.received > self._settings.deadline:
            return True
        return record.output_stamp != record.input_stamp
