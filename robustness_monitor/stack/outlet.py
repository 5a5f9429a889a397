"""Where a trial's messages leave for a stack that runs elsewhere."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from corruption_injector.messages.message import Message
from corruption_injector.runtime.component import Component

from ..detectors.base import Detector
from .description import Producer


class OutsideStack(Component):
    """The base of what stands in a trial for a stack that is not made of components."""

    producers: Sequence[Producer] = ()
    detectors: Mapping[str, Detector] = {}
    seconds: Mapping[str, float] = {}


class StackOutlet(OutsideStack):
    """Sends each reading of the clock on, and each message of the topics that the stack reads."""

    def __init__(self, send: Callable[[int, Message | None], None], topics: Collection[str]) -> None:
        self._send, self._topics, self._now = send, topics, -1

    def advance(self, now: int) -> list[Message]:
        if now != self._now:
            self._send(now, None)
        self._now = now
        return []

    def feed(self, message: Message) -> list[Message]:
        if message.topic in self._topics:
            self._send(self._now, message)
        return []


class RecordedAnswers(OutsideStack):
    """Says again what a stack said, each at its time."""

    def __init__(self, producers: Sequence[Producer], answers: Iterable[Message]) -> None:
        self.producers, self._waiting = producers, deque(sorted(answers, key=lambda each: each.time))

    def advance(self, now: int) -> list[Message]:
        due = []
        while self._waiting and self._waiting[0].time < now:
            due.append(self._waiting.popleft())
        return due

    def feed(self, message: Message) -> list[Message]:
        return []
