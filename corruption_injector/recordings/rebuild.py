"""A live run again, from its clean bag and its ledger."""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from ..engine.engine import Output
from ..engine.ledger import LEDGER_FILE, Record, read_ledger
from ..engine.replay import Replay
from ..engine.tally import Tally
from ..errors import InputError
from ..files import check_output_folder
from ..messages.packet import Packet
from .bag_reader import METADATA_FILE, Bag, open_bag
from .faulted_bag import check_clean, create_faulted_bag
from .ledger_match import Matcher, Pass
from .playlist import LOOP_GAP
from .progress import Progress, no_progress
from .topic import Topic


@dataclass
class Rebuilt:
    tally: Tally = field(default_factory=Tally)
    passes: int = 0
    differences: list[str] = field(default_factory=list)


def rebuild_bag(
    source: Path,
    target: Path,
    ledger: Path,
    *,
    force: bool = False,
    keep_going: bool = False,
    progress: Progress = no_progress,
) -> Rebuilt:
    ledger = ledger / LEDGER_FILE if ledger.is_dir() else ledger
    rebuilt, numbers = Rebuilt(), count()

    def differ(cause: str) -> None:
        if not keep_going:
            raise InputError(
                f"The ledger does not fit '{source}': {cause}. "
                "Name the clean bag of that run, or add --keep-going to rebuild what does fit."
            )
        rebuilt.differences.append(cause)

    with open_bag(source) as bag:
        check_clean(bag)
        check_output_folder(target, marker=METADATA_FILE, force=force, inputs=[source, ledger])
        matcher = Matcher(bag, read_ledger(ledger))
        passes = matcher.passes()
        for cause in matcher.unmatched:
            differ(cause)
        with create_faulted_bag(bag, target, force=force) as out:

            def keep(record: Record) -> None:
                record.sequence = next(numbers)
                rebuilt.tally.add(record)
                out.keep(record)

            replay = Replay(keep, differ)
            for each in passes:
                offset = rebuilt.passes * (bag.end - bag.start + LOOP_GAP)
                out.write(_play(bag, each, replay, offset, progress))
                rebuilt.passes += 1
    return rebuilt


def _play(bag: Bag, plan: Pass, replay: Replay, offset: int, progress: Progress) -> Iterator[Output]:
    resends = deque(sorted(plan.resends, key=lambda resend: resend.time))
    places: Counter[Topic] = Counter()

    def resend_before(time: float) -> Iterator[Output]:
        while resends and resends[0].time < time:
            resend = resends.popleft()
            yield from replay.resend(resend.topic.stream, resend.time + offset, resend.record)

    for message in progress(bag.messages(), bag.count()):
        yield from resend_before(message.time)
        record = plan.records.get((message.topic, places[message.topic]))
        places[message.topic] += 1
        # A later pass must not put back the clean static tf that a fault still holds.
        if record or not (offset and message.topic.stream.is_static_tf):
            yield from replay.process(Packet(message.topic.stream, message.data), message.time + offset, record)
    yield from resend_before(float("inf"))
    yield from replay.end_pass()
