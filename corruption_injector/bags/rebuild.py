"""A live run again, from its clean bag and its ledger."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from ..engine.engine import Output
from ..engine.ledger import LEDGER_FILE, Record, read_ledger
from ..engine.replay import Replay
from ..engine.tally import Tally
from ..errors import InputError
from ..messages import types
from ..messages.packet import Packet
from ..messages.topic_names import LEDGER_TOPIC
from .corrupt import CorruptOptions
from .faulted_bag import check_clean, create_faulted_bag
from .ledger_match import Matcher, Pass
from .playlist import LOOP_GAP
from .reader import Bag, open_bag
from .topic import Message, Topic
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
    with create_faulted_bag(bag, target) as out:

        def keep(record: Record) -> None:
            record.sequence = next(numbers)
            rebuilt.tally.add(record)
            out.write([record])

        if options.keep_clean:
            out.keep_clean(matcher.topics)
        replay = Replay(keep, differ)
        for each in passes:
            offset = rebuilt.passes * (bag.end - bag.start + LOOP_GAP)
            moved = (message._replace(time=message.time + offset) for message in bag.messages())
            out.write(_play(out.reading(options.progress(moved, bag.count())), each, replay, offset))
            rebuilt.passes += 1
    return rebuilt


def _records(path: Path) -> list[Record]:
    if (path / LEDGER_FILE).is_file():
        return list(read_ledger(path / LEDGER_FILE))
    if not (path.is_dir() or path.suffix.lower() in (".mcap", ".db3")):
        return list(read_ledger(path))
    with open_bag(path) as bag:
        return [Record.decode(message.data) for message in bag.messages([bag.find(LEDGER_TOPIC, types.STRING)])]


def _play(messages: Iterable[Message], plan: Pass, replay: Replay, offset: int) -> Iterator[Output]:
    resends = deque(sorted(plan.resends, key=lambda resend: resend.time))
    places: Counter[Topic] = Counter()

    def resend_before(time: float) -> Iterator[Output]:
        while resends and resends[0].time + offset < time:
            resend = resends.popleft()
            yield from replay.resend(resend.topic.stream, resend.time + offset, resend.record)

    for message in messages:
        yield from resend_before(message.time)
        record = plan.records.get((message.topic, places[message.topic]))
        places[message.topic] += 1
        # A later pass must not put back the clean static tf that a fault still holds.
        if record or not (offset and message.topic.stream.is_static_tf):
            yield from replay.process(Packet(message.topic.stream, message.data), message.time, record)
    yield from resend_before(float("inf"))
    yield from replay.end_pass()
