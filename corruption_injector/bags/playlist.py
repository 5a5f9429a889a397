"""The order and timing in which a bag is played, live or offline."""

from collections.abc import Collection, Iterator

from ..durations import MILLISECOND, SECOND
from ..errors import InputError
from ..messages import types
from ..runtime.loop import Tick
from .reader import Bag
from .topic import Topic

CLOCK_PERIOD = 20 * MILLISECOND
# The last frame of a pass gets this long before the first of the next.
LOOP_GAP = 100 * MILLISECOND
# Time runs on after the last message, so that what is on its way can arrive and be scored.
RUN_OUT = SECOND


def playable_topics(bag: Bag) -> list[Topic]:
    """A recorded /clock is left out, as the player sends its own."""
    return [topic for topic in bag.topics if topic.msgtype != types.CLOCK]


def ticks(bag: Bag, topics: Collection[Topic], *, loop: bool, limit: int | None = None) -> Iterator[Tick]:
    """Each message with a clock reading, and further readings in the gaps. `limit` ends it early."""
    if not bag.count(topics):
        raise InputError(f"'{bag.path}' has no messages to play.")
    pass_length = bag.end - bag.start + LOOP_GAP
    offset = -bag.start  # from log time to elapsed time
    while True:
        clock = bag.start
        for message in bag.messages(topics):
            if limit is not None and message.time + offset >= limit:
                break
            yield from _clock_ticks(clock, message.time, offset)
            clock = max(clock, message.time)
            yield Tick(clock + offset, clock, message)
        pass_end = bag.start + pass_length
        if not loop or (limit is not None and pass_end + offset >= limit):
            yield from _clock_ticks(clock, clock + RUN_OUT, offset)
            return
        yield from _clock_ticks(clock, pass_end, offset)
        yield Tick(pass_end + offset, pass_end, None)
        offset += pass_length


def _clock_ticks(after: int, before: int, offset: int) -> Iterator[Tick]:
    return (Tick(clock + offset, clock, None) for clock in range(after + CLOCK_PERIOD, before, CLOCK_PERIOD))
