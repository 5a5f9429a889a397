"""A bag that is being written with faults in it, and its ledger."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from ..engine.ledger import LEDGER_FILE, LedgerFile, Output
from ..errors import InputError
from ..messages.codecs import content_of
from ..messages.message import Message, Stream
from ..messages.number import as_unknown, is_number_topic
from ..messages.picture import Picture
from ..messages.topic_names import CLEAN_PREFIX, HEALTH_TOPIC, LEDGER_TOPIC
from ..rig.rig import Rig
from .packed_ledger import LedgerPacker
from .reader import Bag
from .seal import SEAL_STREAM, Seal
from .topic import Topic
from .writer import BagWriter, Destination, create_bag


class FaultedBag:
    """A bag that is being written with a clean bag's topics, and with the ledger as a topic and as a file."""

    def __init__(self, clean: Bag, out: BagWriter, ledger: LedgerFile, set_aside: Topic | None) -> None:
        """`set_aside` is written only under /clean."""
        self.keep_scenario, self.copy = out.keep_scenario, out.write_all
        self._clean, self._out, self._packer = clean, out, LedgerPacker(ledger)
        self._copies: dict[Stream, Stream] = {}
        self._seal = Seal()
        self._seal.note_earlier(clean.topics)
        ledger.open()
        for topic in clean.topics:
            if topic is set_aside:
                self._copy_as_clean(topic, "Start from a bag without it.")
            else:
                out.add(topic)
        self._set_aside = set_aside and set_aside.stream

    def keep_clean(self, topics: Collection[Topic], rig: Rig) -> None:
        """These, and each image's CameraInfo, are written a second time under /clean."""
        images = [topic for topic in topics if content_of(topic.stream) is Picture]
        infos = (self._clean.get(rig.camera_info_topic(image.name)) for image in images)
        for topic in (*topics, *filter(None, infos)):
            self._copy_as_clean(topic, "Leave out --keep-clean.")

    @property
    def kept_clean(self) -> set[Stream]:
        """The streams under /clean. Their messages are to be written as they come from `reading`."""
        return {*self._copies.values()}

    def reading(self, messages: Iterable[Message]) -> Iterable[Message]:
        """Passes the clean messages on, each after its copy if it is to have one."""
        if self._copies:
            messages = self._copying(messages)
        # Health and scores of the clean data would be plotted as if the faults had done no harm.
        if outdated := {topic.stream for topic in self._clean.topics if is_number_topic(topic.stream)}:
            messages = (as_unknown(each) if each.stream in outdated else each for each in messages)
        return messages

    def _copying(self, messages: Iterable[Message]) -> Iterator[Message]:
        for message in messages:
            if copy := self._copies.get(message.stream):
                yield Message(copy, message.time, message.data)
            if message.stream != self._set_aside:
                yield message

    def write(self, outputs: Iterable[Output]) -> None:
        self._out.write_all(self._packer.packed(outputs))

    def seal(self) -> None:
        self._out.write_all(self._packer.flush())
        if self._packer.records:
            self._seal.records, self._seal.has_latched = self._packer.records, self._packer.has_latched
            self._out.write(Message(SEAL_STREAM, max(self._clean.end, self._packer.end), self._seal.encode()))

    def _copy_as_clean(self, topic: Topic, advice: str) -> None:
        name = CLEAN_PREFIX + topic.name
        if self._clean.get(name):
            raise InputError(f"'{self._clean.path}' already has {name}. {advice}")
        self._copies[topic.stream] = copy = replace(topic.stream, topic=name)
        if self._clean.count([topic]):
            self._out.add(replace(topic, stream=copy, recorded_name=""))


@contextmanager
def create_faulted_bag(clean: Bag, target: Destination, named: Collection[str | None]) -> Iterator[FaultedBag]:
    """`named` has the topic of each fault, or None where the fault names none."""
    # Fusion and the monitor would take health's report on the clean sensors for one on the faulted ones.
    outdated = clean.get(HEALTH_TOPIC) if named and HEALTH_TOPIC not in named else None
    with create_bag(target, [clean.path]) as out, LedgerFile(out.folder / LEDGER_FILE) as ledger:
        yield (faulted := FaultedBag(clean, out, ledger, outdated))
        faulted.seal()


def check_clean(bag: Bag) -> None:
    if bag.get(LEDGER_TOPIC):
        raise InputError(
            f"'{bag.path}' already holds injected faults ({LEDGER_TOPIC}). "
            "Start from the clean bag, and list all the faults in one scenario."
        )
