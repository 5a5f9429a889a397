"""Without labels, a detector's clean output stands in for them."""

from collections import deque
from collections.abc import Collection, Iterable
from typing import NamedTuple

from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.topic_names import CLEAN_PREFIX
from corruption_injector.runtime.component import Component


class StoredMessage(NamedTuple):
    """A message as cell.json holds it."""

    topic: str
    msgtype: str
    data: bytes
    time: int

    def message(self) -> Message:
        return Message(Stream.of(self.topic, self.msgtype), self.time, self.data)


class CleanOutputs(Component):
    """Publishes the clean run's detections under /clean: those that were stored, or those that it is fed."""

    def __init__(self, stored: Iterable[StoredMessage] = (), copied: Collection[str] = ()) -> None:
        self.kept: list[StoredMessage] = []
        self._waiting, self._copied = deque(stored), copied

    def wants(self, stream: Stream) -> bool:
        return stream.topic in self._copied

    def feed(self, message: Message) -> list[Message]:
        self.kept.append(
            StoredMessage(CLEAN_PREFIX + message.topic, message.msgtype, message.data, message.time)
        )
        return [self.kept[-1].message()]

    def advance(self, now: int) -> list[Message]:
        due = []
        while self._waiting and self._waiting[0].time <= now:
            due.append(self._waiting.popleft().message())
        return due
