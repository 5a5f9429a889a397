"""Which topics a list of detections was made from."""

from collections.abc import Iterable

from pydantic import BaseModel

from corruption_injector.bags.bag_rig import read_rig
from corruption_injector.bags.reader import Bag
from corruption_injector.bags.seal import read_seal
from corruption_injector.bags.topic import Topic
from corruption_injector.bags.writer import BagWriter
from corruption_injector.messages import types
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.topic_names import CLEAN_PREFIX, FAULTED_PREFIX, absolute_topic
from corruption_injector.messages.versioned import VersionedJson
from corruption_injector.rig.sensor import Kind

INPUTS_SUFFIX = "/inputs"


class Mount(BaseModel):
    """The tf frames that place a sensor."""

    sensor: str
    frame: str  # the one that it is fixed in
    sent_in: str  # that of its messages


class Provenance(VersionedJson):
    """Every topic that can change a detector's output, by the names that the injector takes them in."""

    inputs: tuple[str, ...]
    keeps_stamps: bool = True  # each output has the stamp of a sensor's message
    mount: Mount | None = None  # if given, a fault on a tf input counts only where it moves this


def record_provenance(out: BagWriter, bag: Bag, output: str, inputs: Iterable[str]) -> None:
    """Note beside `output` which topics of `bag` it comes from, unless some of those have an unknown past."""
    traced = [_traced(bag, absolute_topic(name)) for name in inputs]
    if None not in traced:
        provenance = Provenance(inputs=tuple(dict.fromkeys(name for each in traced for name in each or ())))
        stream = Stream(output + INPUTS_SUFFIX, types.STRING, has_header=False)
        out.add(Topic.offering(stream, is_latched=True))
        out.write(Message(stream, bag.start, provenance.encode()))


def read_provenance(bag: Bag, output: str) -> Provenance | None:
    topic = bag.get(output + INPUTS_SUFFIX)
    if not (topic and topic.msgtype == types.STRING and (message := bag.first(topic))):
        return None
    with message.naming_errors():
        return Provenance.decode(message.data)


def _traced(bag: Bag, name: str) -> tuple[str, ...] | None:
    if bag.get(FAULTED_PREFIX + name):  # a recording from both sides of a live injector
        return (CLEAN_PREFIX + name,)
    topic, own = (
        bag.get(name),
        name.removeprefix(FAULTED_PREFIX) if name.startswith(f"{FAULTED_PREFIX}/") else name,
    )
    if topic is None or topic.msgtype not in types.OBJECT_TYPES or name in read_seal(bag).earlier:
        return (own,)
    if provenance := read_provenance(bag, name):
        return own, *provenance.inputs
    return (own,) if read_rig(bag).kind(topic.stream) is Kind.RADAR else None
