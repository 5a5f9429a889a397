"""A live run again, from its clean bag and its ledger."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from ..engine.ledger import LEDGER_FILE, Record, read_ledger
from ..engine.replay import Redone, Replay
from ..engine.tally import Tally
from ..errors import InputError
from ..messages import types
from ..messages.message import Message, Stream
from ..messages.topic_names import LEDGER_TOPIC
from .bag_rig import read_rig
from .corrupt import CorruptOptions
from .faulted_bag import check_clean, create_faulted_bag
from .ledger_match import Matcher, Pass
from .playlist import LOOP_GAP
from .reader import Bag, open_bag
from .writer import Destination


@dataclass
class Rebuilt:
    tally: Tally = field(default_factory=Tally)
    passes: int = 0
    differences: list[str] = field(default_factory=list)


def rebuild_bag(bag: Bag, target: Destination, ledger: Path, options: CorruptOptions) -> Rebuilt:
    """`ledger` is a ledger file, or a bag or folder that holds one."""
    rebuilt, numbers = Rebuilt(), count()

    def differ(cause: str) -> None:
        if not options.keep_going:
            raise InputError(
                f"The ledger does not fit '{bag.path}': {cause}. "
                "Name the clean bag of that run, or add --keep-going to rebuild what does fit."
            )
        rebuilt.differences.append(cause)

    check_clean(bag)
    target.check([bag.path, ledger])
    matcher = Matcher(bag, _records(ledger))
    passes = matcher.passes()
    for cause in matcher.unmatched:
        differ(cause)
    rig = read_rig(bag, options.rig)
    with create_faulted_bag(bag, target) as out:
        if options.keep_clean:
            out.keep_clean(matcher.topics, rig)
        replay = Replay(rig)
        for each in passes:
            offset = rebuilt.passes * (bag.end - bag.start + LOOP_GAP)
            moved = (message.at(message.time + offset) for message in bag.messages())
            clean = out.reading(options.progress(moved, bag.count()))
            for messages, record, difference in _play(clean, each, replay, offset):
                if difference:
                    differ(difference)
                if record:
                    record.sequence = next(numbers)
                    rebuilt.tally.add(record)
                    out.write([record.as_message()])
                out.write(messages)
            rebuilt.passes += 1
    return rebuilt


def _records(path: Path) -> list[Record]:
    if (path / LEDGER_FILE).is_file():
        return list(read_ledger(path / LEDGER_FILE))
    if not (path.is_dir() or path.suffix.lower() in (".mcap", ".db3")):
        return list(read_ledger(path))
    with open_bag(path) as bag:
        return [Record.decode(message.data) for message in bag.messages([bag.find(LEDGER_TOPIC, types.STRING)])]


def _play(messages: Iterable[Message], plan: Pass, replay: Replay, offset: int) -> Iterator[Redone]:
    resends = deque(sorted(plan.resends, key=lambda resend: resend.time))
    places: Counter[Stream] = Counter()

    def resend_before(time: float) -> Iterator[Redone]:
        while resends and resends[0].time + offset < time:
            resend = resends.popleft()
            yield from replay.resend(resend.topic.stream, resend.time + offset, resend.record)

    for message in messages:
        yield from resend_before(message.time)
        record = plan.records.get((message.stream, places[message.stream]))
        places[message.stream] += 1
        # A later pass must not put back the clean static tf that a fault still holds.
        if record or not (offset and message.stream.is_static_tf):
            yield from replay.feed(message, record)
    yield from resend_before(float("inf"))
    yield from replay.end_pass()
