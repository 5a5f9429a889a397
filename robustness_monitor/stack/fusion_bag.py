"""Fusion over a bag."""

from collections.abc import Iterable, Iterator

from corruption_injector.bags.reader import Bag
from corruption_injector.bags.topic import Topic
from corruption_injector.bags.writer import Destination, create_bag
from corruption_injector.errors import InputError
from corruption_injector.messages import types
from corruption_injector.messages.markers import MARKER_ARRAY
from corruption_injector.messages.message import Message
from corruption_injector.progress import Progress, no_progress

from ..fusion.loop import FusionLoop, FusionOutput
from ..fusion.settings import FusionSettings, check_source_type
from ..fusion.tally import FusionTally
from ..monitor.provenance import record_provenance
from ..topics import FUSED_TOPIC, MARKERS_TOPIC, WEIGHTS_TOPIC


def fuse_bag(
    bag: Bag, target: Destination, settings: FusionSettings, notes: list[str], progress: Progress = no_progress
) -> FusionTally:
    """Copy a bag, adding what fusion would have published, at the times when it would have."""
    _check(bag, settings)
    loop, tally = FusionLoop(settings), FusionTally()
    detections = Topic.standard(FUSED_TOPIC, types.DETECTIONS_3D)
    weights, markers = Topic.standard(WEIGHTS_TOPIC, types.STRING), Topic.standard(MARKERS_TOPIC, MARKER_ARRAY)
    with create_bag(target, [bag.path]) as out:
        out.copy_notes(bag)
        for topic in (*bag.topics, detections, weights, markers):
            out.add(topic)
        read = (each.name for each in bag.topics if settings.wants(each.name, each.msgtype))
        record_provenance(
            out, bag, FUSED_TOPIC, [*read, *(name for each in settings.sensors.values() for name in each)]
        )
        for time, event in with_fusion(progress(bag.messages(), bag.count()), loop):
            if isinstance(event, Message):
                out.write(event)
                continue
            tally.add(event.report)
            out.write(Message(weights.stream, time, event.report.encode()))
            if event.objects is not None:
                out.write(Message(detections.stream, time, event.objects.encode()))
                out.write(Message(markers.stream, time, event.markers()))
        if not tally.frames:
            cause = " ".join(loop.problems.values()) or "Its sources have no messages."
            raise InputError(f"No frame of '{bag.path}' could be fused. {cause}")
    notes += loop.problems.values()
    return tally


def with_fusion(messages: Iterable[Message], loop: FusionLoop) -> Iterator[tuple[int, Message | FusionOutput]]:
    """Each message and each of fusion's outputs, with its time, in order."""
    for message in messages:
        yield from _deadlines(loop, message.time)
        yield message.time, message
        name, msgtype = message.topic, message.msgtype
        outputs = (
            loop.feed(name, msgtype, message.data, message.time) if loop.settings.wants(name, msgtype) else []
        )
        yield from ((message.time, each) for each in outputs)
    yield from _deadlines(loop, float("inf"))


def _deadlines(loop: FusionLoop, before: float) -> Iterator[tuple[int, FusionOutput]]:
    while (due := loop.due) is not None and due < before:
        yield from ((due, each) for each in loop.advance(due))


def _check(bag: Bag, settings: FusionSettings) -> None:
    for name in (FUSED_TOPIC, WEIGHTS_TOPIC, MARKERS_TOPIC):
        if bag.get(name):
            raise InputError(f"'{bag.path}' already has {name}. Start from the bag without it.")
    for name in settings.sources.values():
        check_source_type(name, bag.find(name).msgtype)
    for name in settings.camera_infos:
        bag.find(name, types.CAMERA_INFO)
    if settings.sensors and settings.health == FusionSettings.health and not bag.get(settings.health):
        raise InputError(
            f"--depends needs {settings.health}, which '{bag.path}' lacks. "
            "Add it with: sensor-faults health IN OUT"
        )
    if settings.health != FusionSettings.health:
        bag.find(settings.health, types.STRING)
