"""A bag as the source of a trial."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from corruption_injector.bags.bag_rig import static_tf
from corruption_injector.bags.playlist import ticks
from corruption_injector.bags.reader import Bag
from corruption_injector.bags.topic import Topic
from corruption_injector.messages.cdr import DecodeError
from corruption_injector.messages.message import Message
from corruption_injector.messages.transforms import Transforms
from corruption_injector.runtime.loop import Tick


def bag_source(
    bag: Bag, topics: Collection[Topic], *, loop: bool = False, limit: int | None = None
) -> Iterator[Tick]:
    """Play a bag with its static tf first, as that holds for all time however late it was recorded."""
    streams = {topic.stream for topic in topics}
    hoisted = [each for each in _new_mounts(bag) if each.stream in streams]
    # Later ones also stay in their place, where they may replace what an earlier one said.
    moved = {each.stream: each for each in reversed(hoisted)}
    for tick in ticks(bag, topics, loop=loop, limit=limit):
        while hoisted:
            yield tick._replace(message=hoisted.pop())
        if moved and tick.message and moved.pop(tick.message.stream, None):
            tick = tick._replace(message=None)
        yield tick


def _new_mounts(bag: Bag) -> Iterator[Message]:
    """Yield each static tf message that has a frame which none before it had."""
    known: set[tuple[str, str]] = set()
    for message in reversed(static_tf(bag)):
        frames = {(message.topic, "")}
        with suppress(DecodeError):  # whoever needs it will say so
            frames |= {(message.topic, edge.child) for edge in Transforms.decode(message.data).edges}
        if not frames <= known:
            known |= frames
            yield message
