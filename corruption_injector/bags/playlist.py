"""The order and timing in which a bag is played, live or offline."""

from collections.abc import Collection, Iterator
from functools import partial
from operator import add

from ..durations import MILLISECOND, SECOND
from ..errors import InputError
from ..messages import types
from ..rig.sensor import Kind
from ..runtime.loop import Tick
from .bag_rig import read_rig
from .reader import Bag
from .recorded_clock import CLOCK_TOPIC, SimTime, sim_time_of
from .recorded_ledger import RecordedLedger
from .topic import Topic

CLOCK_PERIOD = 20 * MILLISECOND
# The last frame of a pass gets this long before the first of the next.
LOOP_GAP = 100 * MILLISECOND
# Time runs on after the last message, so that what is on its way can arrive and be scored.
RUN_OUT = SECOND


def playable_topics(bag: Bag) -> list[Topic]:
    """A recorded /clock is left out, as `ticks` gives its readings."""
    return [topic for topic in bag.topics if topic.name != CLOCK_TOPIC]


def stale_detections(bag: Bag, ledger: RecordedLedger) -> list[Topic]:
    """Return the detections that were made before the bag's faults, unless only object lists got any."""
    names = ledger.earlier if ledger.faulted_sensors else ledger.earlier - ledger.topics
    if not (
        lists := [each for each in bag.topics if each.name in names and each.msgtype in types.OBJECT_TYPES]
    ):
        return []
    rig = read_rig(bag)
    return [each for each in lists if rig.kind(each.stream) is Kind.DETECTIONS]


def ticks(bag: Bag, topics: Collection[Topic], *, loop: bool, limit: int | None = None) -> Iterator[Tick]:
    """Each message with a clock reading, and further readings in the gaps. `limit` ends it early."""
    if not bag.count(topics):
        raise InputError(f"'{bag.path}' has no messages to play.")
    pass_length = bag.end - bag.start + LOOP_GAP
    offset = -bag.start  # from log time to elapsed time
    while True:
        clock, sim_time = bag.start, sim_time_of(bag)
        for message in bag.messages(topics):
            if limit is not None and message.time + offset >= limit:
                break
            yield from _clock_ticks(clock, message.time, offset, sim_time)
            clock = max(clock, message.time)
            yield Tick(clock + offset, sim_time(clock), message)
        pass_end = bag.start + pass_length
        if not loop or (limit is not None and pass_end + offset >= limit):
            # At full speed, even if the simulator was slow or had paused.
            yield from _clock_ticks(clock, clock + RUN_OUT, offset, partial(add, sim_time(clock) - clock))
            return
        yield from _clock_ticks(clock, pass_end, offset, sim_time)
        yield Tick(pass_end + offset, sim_time(pass_end), None)
        offset += pass_length


def _clock_ticks(after: int, before: int, offset: int, sim_time: SimTime) -> Iterator[Tick]:
    times = range(after + CLOCK_PERIOD, before, CLOCK_PERIOD)
    return (Tick(time + offset, sim_time(time), None) for time in times)
