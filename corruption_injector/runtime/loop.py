"""The one loop that drives a component without ROS."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..errors import InputError
from ..messages.message import Message
from .component import Component


class Tick(NamedTuple):
    """One reading of a source's clock, and the message that arrives then, if any."""

    elapsed: int  # since the source began; never jumps
    clock: int  # jumps back at each loop
    message: Message | None


Source = Iterable[Tick]


def as_recorded(messages: Iterable[Message]) -> Iterator[Tick]:
    """Return a source whose clock moves only with its messages' times."""
    start = None
    for message in messages:
        start = message.time if start is None else start
        yield Tick(message.time - start, message.time, message)


def run(source: Source, component: Component) -> Iterator[Message]:
    """Drive the component through the source to its end, and yield all that it publishes."""
    for _, clock, message in source:
        yield from component.advance(clock)
        if message is not None:
            try:
                published = component.feed(message)
            except InputError as error:
                raise message.blamed_for(error) from error
            yield from published
    yield from component.finish()
