"""Copies a bag, and adds what a component publishes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from corruption_injector.bags.bag_rig import static_tf
from corruption_injector.bags.reader import Bag
from corruption_injector.bags.topic import Topic
from corruption_injector.bags.writer import Destination, create_bag
from corruption_injector.errors import InputError
from corruption_injector.messages.message import Message, Stream
from corruption_injector.progress import Progress
from corruption_injector.rig.kinds import has_telling_content
from corruption_injector.rig.rig import Rig
from corruption_injector.rig.rig_file import RigFile
from corruption_injector.runtime.component import Component
from corruption_injector.runtime.loop import as_recorded, run

from ..monitor.provenance import record_provenance


class _Recorder(Component):
    """Writes each message, and all that a component makes of it, in the order of their times."""

    def __init__(self, component: Component, write: Callable[[Message], object]) -> None:
        self._component, self._write = component, write

    def feed(self, message: Message) -> list[Message]:
        self._write(message)
        return self._written(self._component.feed(message)) if self._component.wants(message.stream) else []

    def advance(self, now: int) -> list[Message]:
        return self._written(self._component.advance(now))

    def finish(self) -> list[Message]:
        return self._written(self._component.finish())

    def _written(self, messages: list[Message]) -> list[Message]:
        for message in messages:
            self._write(message)
        return messages


@contextmanager
def adding_outputs(
    bag: Bag,
    target: Destination | None,
    component: Component,
    progress: Progress,
    inputs: Sequence[str] = (),
    advice: str = "Start from the bag without it.",
) -> Iterator[Iterator[Message]]:
    """Give what the component publishes over the bag. With a `target`, both are written there as they pass.

    `inputs` become the provenance of its first output. An error inside the block leaves no copy.
    """
    # All topics are read, since they show that time went on after a sensor fell silent.
    source = as_recorded(progress(bag.messages(), bag.count()))
    if target is None:
        yield run(source, _Recorder(component, lambda message: None))
        return
    if taken := next((each.topic for each in component.outputs if bag.get(each.topic)), None):
        raise InputError(f"'{bag.path}' already has {taken}. {advice}")
    with create_bag(target, [bag.path]) as out:
        out.copy_notes(bag)
        for topic in (*bag.topics, *(Topic.standard(each.topic, each.msgtype) for each in component.outputs)):
            out.add(topic)
        if inputs:
            record_provenance(out, bag, component.outputs[0].topic, inputs)
        yield run(source, _Recorder(component, out.write))


def rig_of_topics(bag: Bag, stated: RigFile | None = None) -> Rig:
    """Return a rig that knows each topic's kind. It has no calibration, of which a bag may hold two copies."""
    rig = Rig(stated)
    rig.stated.check_topics([topic.name for topic in bag.topics])
    rig.announce(topic.stream for topic in bag.topics)
    for topic in bag.topics:
        if has_telling_content(topic.stream) and (first := bag.first(topic)):
            rig.feed(first)
    return rig


def feed_static_tf(bag: Bag, rig: Rig, wants: Callable[[Stream], bool]) -> None:
    """Give a rig the wanted static tf, which holds for all time however late it was recorded."""
    for message in static_tf(bag):
        if wants(message.stream):
            rig.feed(message)
