"""A bag that is being written with faults in it, and its ledger."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..engine.engine import Output
from ..engine.ledger import LEDGER_FILE, LEDGER_TOPIC, LedgerFile, Record
from ..errors import InputError
from ..messages import types
from .bag_reader import Bag
from .bag_writer import BagWriter, create_bag
from .topic import Message, Topic


class FaultedBag:
    def __init__(self, clean: Bag, out: BagWriter, ledger: LedgerFile) -> None:
        self.folder = out.folder
        self._out, self._ledger = out, ledger
        self._topics = {topic.stream: topic for topic in clean.topics}
        self._ledger_topic = Topic.standard(LEDGER_TOPIC, types.STRING)
        ledger.open()
        for topic in clean.topics:
            out.add(topic)

    def write(self, outputs: Iterable[Output]) -> None:
        for output in outputs:
            self._out.write(Message(self._topics[output.stream], output.time, output.data))

    def keep(self, record: Record) -> None:
        self._ledger.append(record)
        self._out.write(Message(self._ledger_topic, record.received, record.encode()))


@contextmanager
def create_faulted_bag(clean: Bag, target: Path, *, force: bool) -> Iterator[FaultedBag]:
    with (
        create_bag(target, force=force, inputs=[clean.path]) as out,
        LedgerFile(out.folder / LEDGER_FILE) as ledger,
    ):
        yield FaultedBag(clean, out, ledger)


def check_clean(bag: Bag) -> None:
    if bag.get(LEDGER_TOPIC):
        raise InputError(
            f"'{bag.path}' already holds injected faults ({LEDGER_TOPIC}). "
            "Start from the clean bag, and list all the faults in one scenario."
        )
