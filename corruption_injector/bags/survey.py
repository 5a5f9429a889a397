"""What a bag holds, and what can be done to it."""

from collections import Counter
from itertools import islice
from typing import Any

from pydantic import BaseModel

from ..counting import counted
from ..durations import SECOND
from ..engine.engine import Engine
from ..engine.ledger import Record
from ..engine.tally import Tally
from ..errors import InputError
from ..faults.registry import all_faults
from ..messages import types
from ..messages.codecs import cloud_of, content_of
from ..messages.compressed_image import CompressedImage
from ..messages.content import UnsupportedContentError
from ..messages.depth import Depth
from ..messages.image import Image
from ..messages.laser_scan import LaserScan
from ..messages.message import Message
from ..messages.points import Points
from ..messages.topic_names import LEDGER_TOPIC
from ..messages.transforms import Transforms
from ..messages.versioned import VersionedJson
from ..rig.explaining import facts_of
from ..rig.level import decode_level, decode_metres
from ..rig.rig import Rig
from ..scenario.model import FaultSpec, Scenario
from ..scenario.reach import unreachable
from .reader import Bag
from .seal import read_seal
from .topic import Topic

TF_MESSAGES_READ = 20_000


class SensorFact(BaseModel):
    """One thing that the rig takes a sensor to be, and the evidence."""

    value: Any  # None: not known
    why: str


class TopicSurvey(BaseModel):
    """What a bag holds on one topic."""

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
    sensor: dict[str, SensorFact] = {}


class Link(BaseModel):
    """One edge of a bag's tf tree."""

    parent: str
    child: str
    static: bool


class Survey(VersionedJson):
    """The output of `info`: a bag's topics, tf tree and injected faults."""

    storage: list[str]
    files: int
    start: int
    seconds: float
    messages: int
    topics: list[TopicSurvey]
    tf: list[Link]
    injected: dict[str, dict[str, int]]  # by fault, the outcomes in its ledger
    notes: list[str]


def survey(bag: Bag, rig: Rig) -> Survey:
    notes = list(bag.notes)
    injected = _injected(bag, notes)
    return Survey(
        storage=sorted({storage.kind for storage in bag.storages}),
        files=len(bag.storages),
        start=bag.start,
        seconds=(bag.end - bag.start) / SECOND,
        messages=bag.count(),
        topics=[_topic(bag, rig, topic) for topic in sorted(bag.topics, key=lambda topic: topic.name)],
        tf=_links(bag, notes),
        injected=injected,
        notes=notes,
    )


def _topic(bag: Bag, rig: Rig, topic: Topic) -> TopicSurvey:
    first, last, count = bag.first(topic), bag.last_time(topic), bag.count([topic])
    layout = content = None
    faults = all_faults()  # first, as plug-ins bring their codecs with them
    problem = str(found) if (found := unreachable(topic.stream)) else None
    try:
        if first and content_of(topic.stream):
            layout = _layout(first)
            decode = decode_metres if rig.may_hold_depth(topic.stream) else decode_level
            content = decode(first, rig.scales_of(first)).content
    except (InputError, UnsupportedContentError) as error:
        problem = str(error)
    span = (last or 0) - first.time if first else 0
    return TopicSurvey(
        name=topic.recorded_name or topic.name,
        type=topic.msgtype,
        count=count,
        rate_hz=(count - 1) * SECOND / span if span else None,
        reliable=topic.is_reliable,
        latched=topic.is_latched,
        defined=bool(topic.definition),
        frame=first.frame_id if first else None,
        layout=layout,
        problem=problem,
        faults=[fault.name for fault in faults if first and _applies(bag, rig, fault.name, first, content)],
        sensor={
            name: SensorFact(value=value, why=why) for name, (value, why) in facts_of(rig, topic.stream).items()
        },
    )


def _layout(message: Message) -> str | None:
    msgtype = message.stream.msgtype
    if cloud := cloud_of(message):
        size = f"{cloud.height}x{cloud.width}" if cloud.is_organised else str(cloud.width)
        fields = " ".join(f"{field.name}:{field.type_name}@{field.offset}" for field in cloud.fields)
        return f"{size} points of {cloud.point_step} bytes{', big-endian' * cloud.is_bigendian}: {fields}"
    if msgtype == types.IMAGE:
        image = Image.decode(message.data)
        return f"{image.width}x{image.height} {image.encoding}"
    if msgtype == types.COMPRESSED_IMAGE:
        return f"format '{CompressedImage.decode(message.data).format}'"
    return f"{len(LaserScan(message.data).points.xyz)} returns" if msgtype == types.LASER_SCAN else None


def _applies(bag: Bag, rig: Rig, name: str, message: Message, content: object) -> bool:
    """Whether `--fault NAME@TOPIC` would work, with the fault's default parameters."""
    spec = FaultSpec(id=name, type=name, topic=message.topic)
    form = spec.content_for(message.stream)
    if form is None or form is Message or isinstance(form, str) or content is None:
        return form is Message or isinstance(form, str)
    if isinstance(content, Depth) != (form is Depth):
        return False
    if not all(map(bag.get, spec.required_topics(message.stream, rig))):
        return False
    params, is_cloud = spec.at_full_strength, isinstance(content, Points)
    if facts := {*(params.uses if is_cloud else ()), *params.premises(form)}:
        sensor = rig.sensor_of(message)
        if sensor.unknown.keys() & facts or ("origin" in facts and rig.why_merged(message, sensor)):
            return False
    if (needs := params.needs(form)).anchor and not is_cloud:
        return bool(rig.lidars(message.topic)) and any(each.stream.is_tf for each in bag.topics)
    if not isinstance(content, Points) or content.intensity is not None or needs:
        return True
    # Only a trial shows which can do without intensity.
    engine = Engine(Scenario(faults=[spec]), rig)
    engine.admit(message)
    return all(engine.apply(job).reason is None for job in engine.ready_jobs(give_up=True))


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


def _injected(bag: Bag, notes: list[str]) -> dict[str, dict[str, int]]:
    tally, ledger, found, expected = Tally(), bag.get(LEDGER_TOPIC), 0, 0
    for message in bag.messages([ledger]) if ledger and ledger.msgtype == types.STRING else ():
        with message.naming_errors():
            tally.add(record := Record.decode(message.data))
        found, expected = found + 1, max(expected, record.sequence + 1)
    if ledger and (missing := max(expected, read_seal(bag).records) - found) > 0:
        notes.append(f"The ledger lacks {counted(missing, 'records')}, so the faults' counts are too low.")
    return {fault_id: tally.counts(fault_id) for fault_id in tally.by_fault}
