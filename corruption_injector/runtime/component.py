"""The interface of all that takes messages and gives messages: the injector, detectors, health and so on."""

from abc import ABC, abstractmethod

from ..messages.message import Message, Stream


class Component(ABC):
    """Takes messages and gives messages, on a clock that its driver hands in.

    Times are nanoseconds, and jump back when a bag loops. A driver calls `advance` before each `feed`.
    """

    @property
    def outputs(self) -> list[Stream]:
        """The streams that it adds to those which it is fed."""
        return []

    def wants(self, stream: Stream) -> bool:
        """Whether it reads a stream. A driver need not feed it the others."""
        return True

    @abstractmethod
    def feed(self, message: Message) -> list[Message]:
        """Take one message, and return what it causes to be published."""

    def advance(self, now: int) -> list[Message]:
        """Return what has become due by `now`."""
        return []

    def finish(self) -> list[Message]:
        """Return whatever is still held back, once no more messages will come."""
        return []
