"""A bag that is being written with faults in it, and its ledger."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from ..engine.engine import Output
from ..engine.ledger import LEDGER_FILE, LedgerFile, Record
from ..errors import InputError
from ..messages import types
from ..messages.topic_names import CLEAN_PREFIX, LEDGER_TOPIC, absolute_topic, camera_info_topic
from .reader import Bag
from .topic import Message, Topic
from .writer import BagWriter, Destination, create_bag


class FaultedBag:
    def __init__(self, clean: Bag, out: BagWriter, ledger: LedgerFile) -> None:
        self.keep_scenario, self.copy = out.keep_scenario, out.write_all
        self._clean, self._out, self._ledger = clean, out, ledger
        self._topics = {topic.stream: topic for topic in clean.topics}
        self._copies: dict[Topic, Topic] = {}
        self._ledger_topic = Topic.standard(LEDGER_TOPIC, types.STRING)
        ledger.open()
        for topic in clean.topics:
            out.add(topic)

    def keep_clean(self, topics: Collection[Topic]) -> None:
        """These, and each image's CameraInfo, are written a second time under /clean."""
        images = [topic for topic in topics if topic.msgtype in (types.IMAGE, types.COMPRESSED_IMAGE)]
        infos = (self._clean.get(camera_info_topic(absolute_topic(image.name))) for image in images)
        for topic in (*topics, *filter(None, infos)):
            name = CLEAN_PREFIX + absolute_topic(topic.name)
            if self._clean.get(name):
                raise InputError(f"'{self._clean.path}' already has {name}. Leave out --keep-clean.")
            self._copies[topic] = replace(topic, stream=replace(topic.stream, topic=name))

    def reading(self, messages: Iterable[Message]) -> Iterator[Message]:
        """Passes the clean messages on, keeping those that were asked for."""
        for message in messages:
            if self._copies and (copy := self._copies.get(message.topic)):
                self._out.write(Message(copy, message.time, message.data))
            yield message

    def write(self, events: Iterable[Output | Record]) -> None:
        for event in events:
            if isinstance(event, Output):
                self._out.write(Message(self._topics[event.stream], event.time, event.data))
            else:
                self._ledger.append(event)
                self._out.write(Message(self._ledger_topic, event.received, event.encode()))


@contextmanager
def create_faulted_bag(clean: Bag, target: Destination) -> Iterator[FaultedBag]:
    with create_bag(target, [clean.path]) as out, LedgerFile(out.folder / LEDGER_FILE) as ledger:
        yield FaultedBag(clean, out, ledger)


def check_clean(bag: Bag) -> None:
    if bag.get(LEDGER_TOPIC):
        raise InputError(
            f"'{bag.path}' already holds injected faults ({LEDGER_TOPIC}). "
            "Start from the clean bag, and list all the faults in one scenario."
        )
