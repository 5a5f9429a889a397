"""Joins components into one, as topics join nodes."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from ..messages.message import Message, Stream
from .component import Component

_TIME = attrgetter("time")


class Bus(Component):
    """Gives each message to the parts that want it, and what a part publishes to the parts after it."""

    def __init__(self, parts: Sequence[tuple[str, Component]]) -> None:
        """Each part comes with the name that its time is counted under, and after all that it reads from."""
        self._parts = parts
        self.seconds: defaultdict[str, float] = defaultdict(float)

    @property
    def outputs(self) -> list[Stream]:
        return [stream for _, part in self._parts for stream in part.outputs]

    def wants(self, stream: Stream) -> bool:
        return any(part.wants(stream) for _, part in self._parts)

    def feed(self, message: Message) -> list[Message]:
        published: list[Message] = []
        for name, part in self._parts:
            own = self._timed(name, part.feed, message) if part.wants(message.stream) else []
            published += own + self._deliver(published, name, part)
        return published

    def advance(self, now: int) -> list[Message]:
        published: list[Message] = []
        for name, part in self._parts:
            published += self._deliver(published, name, part) + self._timed(name, part.advance, now)
            published.sort(key=_TIME)
        return published

    def finish(self) -> list[Message]:
        published: list[Message] = []
        for name, part in self._parts:
            published += self._deliver(published, name, part) + self._timed(name, part.finish)
            published.sort(key=_TIME)
        return published

    def _deliver(self, messages: Sequence[Message], name: str, part: Component) -> list[Message]:
        """Each comes at its own time, so that no timer or deadline is rounded to the driver's ticks."""
        answers: list[Message] = []
        for message in messages:
            if part.wants(message.stream):
                answers += self._timed(name, part.advance, message.time) + self._timed(name, part.feed, message)
        return answers

    def _timed(self, name: str, step: Callable[..., list[Message]], *arguments: Any) -> list[Message]:
        started = time.perf_counter()
        published = step(*arguments)
        self.seconds[name] += time.perf_counter() - started
        return published
