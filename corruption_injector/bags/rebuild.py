"""A live run again, from its clean bag and its ledger."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from ..durations import SECOND
from ..engine.ledger import Record
from ..engine.replay import Redone, Replay
from ..engine.tally import Tally
from ..errors import InputError
from ..messages.message import Message, Stream
from .bag_rig import read_rig
from .corrupt import CorruptOptions
from .faulted_bag import check_clean, create_faulted_bag
from .ledger_match import Matcher
from .ledger_store import open_ledger
from .playlist import LOOP_GAP
from .reader import Bag
from .recorded_clock import SimDelays
from .writer import Destination

# A message that was received this near to its sim time was received on that clock, and not on the system's.
SAME_CLOCK = 60 * SECOND


@dataclass
class Rebuilt:
    """What a rebuild did, and what it passed over when told to keep going."""

    tally: Tally = field(default_factory=Tally)
    passes: int = 0
    differences: int = 0  # records that do not fit the bag
    first_difference: str = ""
    flaws: list[str] = field(default_factory=list)  # of the ledger itself


def rebuild_bag(bag: Bag, target: Destination, ledger: Path, options: CorruptOptions) -> Rebuilt:
    """`ledger` is a ledger file, or a bag or folder that holds one."""
    check_clean(bag)
    target.check([bag.path, ledger])
    with open_ledger(ledger) as store:
        if (flaws := store.flaws()) and not options.keep_going:
            raise InputError(
                f"The ledger '{ledger}' {', and '.join(flaws)}, so faulted messages would come out clean. "
                "Name the whole ledger of one run, or add --keep-going to rebuild what it has."
            )
        return _rebuild(bag, target, Matcher(bag, store), options, Rebuilt(flaws=flaws))


def _rebuild(
    bag: Bag, target: Destination, matcher: Matcher, options: CorruptOptions, rebuilt: Rebuilt
) -> Rebuilt:
    numbers = count()

    def differ(cause: str) -> None:
        if not options.keep_going:
            raise InputError(
                f"The ledger does not fit '{bag.path}': {cause}. "
                "Name the clean bag of that run, or add --keep-going to rebuild what does fit."
            )
        rebuilt.differences += 1
        rebuilt.first_difference = rebuilt.first_difference or cause

    for cause in matcher.match_all():
        differ(cause)
    rig = read_rig(bag, options.rig)
    with create_faulted_bag(bag, target, [topic.name for topic in matcher.topics]) as out:
        if options.keep_clean:
            out.keep_clean(matcher.topics, rig)
        replay, delays = Replay(rig), SimDelays(bag)
        for lap in matcher.laps():
            offset = rebuilt.passes * (bag.end - bag.start + LOOP_GAP)
            moved = (message.at(message.time + offset) for message in bag.messages())
            clean = out.reading(options.progress(moved, bag.count()))
            for messages, record, difference in _play(
                clean, out.kept_clean, matcher, lap, replay, offset, delays
            ):
                if difference:
                    differ(difference)
                if record:
                    record.sequence = next(numbers)
                    rebuilt.tally.add(record)
                out.write([record.ahead_of(messages) if record else (0, b"", messages)])
            rebuilt.passes += 1
    return rebuilt


def _play(
    messages: Iterable[Message],
    kept_clean: set[Stream],
    matcher: Matcher,
    lap: int,
    replay: Replay,
    offset: int,
    delays: SimDelays,
) -> Iterator[Redone]:
    resends = matcher.resends(lap)
    resend = next(resends, None)
    places: Counter[Stream] = Counter()

    def resend_before(time: float) -> Iterator[Redone]:
        nonlocal resend
        while resend and resend.time + offset < time:
            yield from replay.resend(resend.topic.stream, resend.time + offset, resend.record)
            resend = next(resends, None)

    for message in messages:
        if message.stream in kept_clean:
            yield Redone([message])
            continue
        yield from resend_before(message.time)
        record = matcher.record_of(lap, message.stream, places[message.stream])
        places[message.stream] += 1
        # A later pass must not put back the clean static tf that a fault still holds.
        if record or not (offset and message.stream.is_static_tf):
            yield from replay.feed(message, record and _in_log_time(record, message.time - offset, delays))
    yield from resend_before(float("inf"))
    yield from replay.end_pass()


def _in_log_time(record: Record, logged: int, delays: SimDelays) -> Record:
    """Return the record with its delay in log time, if it was made live on the bag's /clock."""
    received, released = record.received, record.released
    if (
        released is None
        or received in (released, logged)
        or abs(received - delays.sim_time(logged)) > SAME_CLOCK
    ):
        return record
    release = delays.release_time(logged, released - received)
    return record if release is None else record.model_copy(update={"released": received + release - logged})
