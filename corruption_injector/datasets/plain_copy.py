"""Anyone's bag as one that Humble and Jazzy play. A CARLA recording gains its labels."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from ..bags.reader import Bag
from ..bags.topic import Topic
from ..bags.writer import Destination, create_bag
from ..counting import counted
from ..durations import SECOND
from ..messages import types
from ..messages.actors import layout_of
from ..messages.cdr import decode_clock
from ..messages.message import Message
from ..progress import Progress
from . import standard_rig
from .carla.classes import listed_classes
from .carla.labeller import Labeller
from .carla.topics import find_ego

OTHER_EPOCH = 3600 * SECOND


def copy_bag(
    bag: Bag, target: Destination, vehicle: str | None, progress: Progress, *, label_hidden: bool = False
) -> tuple[str, list[str]]:
    """Copy a bag, and return what was written, and warnings.

    With `label_hidden`, a CARLA recording is labelled even if no sensor shows what buildings hide.
    """
    ego = find_ego(bag, vehicle)
    ego = None if bag.get(standard_rig.LABELS_TOPIC) else ego
    labeller = Labeller(ego, listed_classes(bag)) if ego and (ego.measures_range or label_hidden) else None
    notes = []
    messages: Iterable[Message] = progress(bag.messages(), bag.count())
    if ego and (first := bag.first(ego.lead)) and abs((first.stamp or 0) - first.time) > OTHER_EPOCH:
        messages = _on_sim_time(messages, first.stamp or 0)
        notes.append(
            "It was recorded on system time. Its log times are now the simulation's, to match its stamps."
        )
    with create_bag(target, [bag.path]) as out:
        out.copy_notes(bag)
        for topic in bag.topics:
            out.add(_with_definition(bag, topic))
        for message in messages:
            out.write(message)
            with message.naming_errors():
                for labels in labeller.feed(message) if labeller else ():
                    out.write(labels)
        for labels in labeller.finish() if labeller else ():
            out.write(labels)
    summary = f"{counted(bag.count(), 'messages')} on {counted(len(bag.topics), 'topics')}"
    if labeller is not None:
        summary += f", and {counted(labeller.labelled, 'frames')} labelled for CARLA's {labeller.topics.name}"
        notes += _caveats(labeller)
    elif ego:
        notes.append(
            "It gets no labels: with no LiDAR or depth camera, nothing shows what buildings hide. "
            "Record one, or add --label-hidden to label hidden actors too, which lowers recall."
        )
    elif any(topic.name.startswith("/carla/") for topic in bag.topics) and not bag.get(
        standard_rig.LABELS_TOPIC
    ):
        notes.append("It gets no labels: that takes an objects topic, and a LiDAR or a camera.")
    return summary, notes


def _caveats(labeller: Labeller) -> list[str]:
    notes = [
        f"{counted(count, 'frames', 'have')} no labels, as {cause}."
        for cause, count in Counter(labeller.unlabelled).items()
    ]
    if not labeller.topics.measures_range:
        notes.append("With no LiDAR or depth camera to tell, actors behind buildings are labelled too.")
    if labeller.partial_scans > labeller.labelled // 4:
        notes.append(
            f"{labeller.partial_scans} scans cover only part of a turn, and are labelled as such. "
            "That is no fault: set the LiDAR's rotation_frequency to the simulation's step rate."
        )
    return notes


def _on_sim_time(messages: Iterable[Message], start: int) -> Iterator[Message]:
    """A message without a stamp takes the latest one before it."""
    latest = start
    for message in messages:
        stamp = decode_clock(message.data) if message.msgtype == types.CLOCK else message.stamp
        if stamp and abs(stamp - latest) < OTHER_EPOCH:
            latest = stamp
        yield message._replace(time=latest)


def _with_definition(bag: Bag, topic: Topic) -> Topic:
    """So that Foxglove can read the objects of a bag that did not define them."""
    if topic.msgtype != types.OBJECT_ARRAY or topic.definition:
        return topic
    fullest = max(islice(bag.messages([topic]), 100), key=lambda message: len(message.data), default=None)
    if fullest is None:
        return topic
    definition = layout_of(fullest.data).generate_msgdef(types.OBJECT_ARRAY, ros_version=2)[0]
    return replace(topic, stream=replace(topic.stream, definition=definition), type_hash="")
