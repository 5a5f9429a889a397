"""What a bag holds, and what can be done to it."""

from collections import Counter
from itertools import islice

from pydantic import BaseModel

from ..counting import counted
from ..durations import SECOND
from ..engine.lazy_message import open_message
from ..engine.ledger import Record
from ..engine.planning import Planner
from ..engine.stack import FaultStack
from ..engine.tally import Tally
from ..errors import InputError
from ..faults.registry import all_faults, content_kind
from ..messages import types
from ..messages.cloud import Cloud
from ..messages.compressed_image import CompressedImage
from ..messages.content import UnsupportedContentError
from ..messages.image import Image
from ..messages.laser_scan import LaserScan
from ..messages.packet import Packet
from ..messages.points import Points
from ..messages.topic_names import LEDGER_TOPIC, absolute_topic
from ..messages.transforms import Transforms
from ..messages.versioned import VersionedJson
from ..scenario.model import FaultSpec, Scenario
from .reader import Bag
from .topic import Topic

TF_MESSAGES_READ = 20_000


class TopicSurvey(BaseModel):
    name: str
    type: str
    count: int
    rate_hz: float | None
    reliable: bool
    latched: bool
    defined: bool  # whether its type's definition is known
    frame: str | None
    layout: str | None  # of its first message: points, encoding or beams
    problem: str | None  # why its content cannot be changed
    faults: list[str]


class Link(BaseModel):
    parent: str
    child: str
    static: bool


class Survey(VersionedJson):
    storage: list[str]
    files: int
    start: int
    seconds: float
    messages: int
    topics: list[TopicSurvey]
    tf: list[Link]
    injected: dict[str, dict[str, int]]  # by fault, the outcomes in its ledger
    notes: list[str]


def survey(bag: Bag) -> Survey:
    notes = list(bag.notes)
    return Survey(
        storage=sorted({storage.kind for storage in bag.storages}),
        files=len(bag.storages),
        start=bag.start,
        seconds=(bag.end - bag.start) / SECOND,
        messages=bag.count(),
        topics=[_topic(bag, topic) for topic in sorted(bag.topics, key=lambda topic: topic.name)],
        tf=_links(bag, notes),
        injected=_injected(bag),
        notes=notes,
    )


def _topic(bag: Bag, topic: Topic) -> TopicSurvey:
    first, last, count = bag.first(topic), bag.last_time(topic), bag.count([topic])
    packet = Packet(topic.stream, first.data) if first else None
    layout = problem = content = None
    try:
        if packet and content_kind(topic.stream):
            layout = _layout(packet)
            content, _ = open_message(packet)
    except (InputError, UnsupportedContentError) as error:
        problem = str(error)
    span = (last or 0) - first.time if first else 0
    return TopicSurvey(
        name=topic.name,
        type=topic.msgtype,
        count=count,
        rate_hz=(count - 1) * SECOND / span if span else None,
        reliable=topic.is_reliable,
        latched=topic.is_latched,
        defined=bool(topic.definition),
        frame=packet.frame_id if packet else None,
        layout=layout,
        problem=problem,
        faults=[fault.name for fault in all_faults() if packet and _applies(bag, fault.name, packet, content)],
    )


def _layout(packet: Packet) -> str | None:
    msgtype = packet.stream.msgtype
    if msgtype == types.POINT_CLOUD:
        cloud = Cloud.decode(packet.data)
        size = f"{cloud.height}x{cloud.width}" if cloud.is_organised else str(cloud.width)
        fields = " ".join(f"{field.name}:{field.type_name}@{field.offset}" for field in cloud.fields)
        return f"{size} points of {cloud.point_step} bytes{', big-endian' * cloud.is_bigendian}: {fields}"
    if msgtype == types.IMAGE:
        image = Image.decode(packet.data)
        return f"{image.width}x{image.height} {image.encoding}"
    if msgtype == types.COMPRESSED_IMAGE:
        return f"format '{CompressedImage.decode(packet.data).format}'"
    return f"{len(LaserScan(packet.data).points.xyz)} returns" if msgtype == types.LASER_SCAN else None


def _applies(bag: Bag, name: str, packet: Packet, content: object) -> bool:
    """Whether `--fault NAME@TOPIC` would work, with the fault's default parameters."""
    spec = FaultSpec(id=name, type=name, topic=absolute_topic(packet.stream.topic))
    kind = spec.kind_for(packet.stream)
    if kind is None or kind is Packet or content is None:
        return kind is Packet
    needs = spec.side_inputs(packet.stream)
    if not all(bag.get(topic) for topic, msgtype in needs.items() if msgtype != types.TF_MESSAGE):
        return False
    if spec.at_full_strength.needs(kind).anchor and not packet.stream.is_lidar:
        return any(each.stream.is_lidar for each in bag.topics) and any(
            each.stream.is_tf for each in bag.topics
        )
    if not isinstance(content, Points) or content.intensity is not None or needs:
        return True
    # Only a trial shows which can do without intensity.
    steps = Planner(Scenario(faults=[spec])).steps(packet.stream, packet.stamp, 0, 0)
    return FaultStack(None).apply(packet, steps, 0).reason is None


def _links(bag: Bag, notes: list[str]) -> list[Link]:
    links: dict[tuple[str, str, bool], None] = {}
    problems: Counter[str] = Counter()
    for topic in (topic for topic in bag.topics if topic.stream.is_tf):
        for message in islice(bag.messages([topic]), TF_MESSAGES_READ):
            try:
                edges = Transforms.decode(message.data).edges
            except InputError:
                problems[topic.name] += 1
                continue
            links |= {(edge.header.frame_id, edge.child, topic.stream.is_static_tf): None for edge in edges}
        if bag.count([topic]) > TF_MESSAGES_READ:
            notes.append(f"The tf tree is that of the first {TF_MESSAGES_READ} messages on {topic.name}.")
    notes += [f"{name} has {counted(count, 'damaged messages')}." for name, count in problems.items()]
    return [Link(parent=parent, child=child, static=is_static) for parent, child, is_static in sorted(links)]


def _injected(bag: Bag) -> dict[str, dict[str, int]]:
    tally, ledger = Tally(), bag.get(LEDGER_TOPIC)
    for message in bag.messages([ledger]) if ledger and ledger.msgtype == types.STRING else ():
        with message.naming_errors():
            tally.add(Record.decode(message.data))
    return {fault_id: tally.counts(fault_id) for fault_id in tally.by_fault}
