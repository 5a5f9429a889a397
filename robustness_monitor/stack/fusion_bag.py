"""Fusion over a bag."""

from collections.abc import Iterable, Iterator

from corruption_injector.bags.reader import Bag
from corruption_injector.bags.topic import Topic
from corruption_injector.bags.writer import Destination, create_bag
from corruption_injector.errors import InputError
from corruption_injector.messages import types
from corruption_injector.messages.message import Message
from corruption_injector.progress import Progress, no_progress
from corruption_injector.rig.rig_file import RigFile

from ..fusion.loop import WEIGHTS, FusionLoop
from ..fusion.settings import FusionSettings, check_source_type
from ..fusion.tally import FusionTally
from ..fusion.weights import FusionReport
from ..monitor.provenance import record_provenance
from ..topics import FUSED_TOPIC, MARKERS_TOPIC, WEIGHTS_TOPIC
from .bag_start import feed_static_tf, rig_of_topics


def fuse_bag(
    bag: Bag,
    target: Destination,
    settings: FusionSettings,
    notes: list[str],
    progress: Progress = no_progress,
    stated: RigFile | None = None,
) -> FusionTally:
    """Copy a bag, adding what fusion would have published, at the times when it would have."""
    _check(bag, settings)
    loop, tally = FusionLoop(settings, rig_of_topics(bag, stated), draws_markers=True), FusionTally()
    feed_static_tf(bag, loop.rig, loop.wants)
    with create_bag(target, [bag.path]) as out:
        out.copy_notes(bag)
        for topic in (*bag.topics, *(Topic.standard(each.topic, each.msgtype) for each in loop.outputs)):
            out.add(topic)
        read = (each.name for each in bag.topics if loop.wants(each.stream))
        record_provenance(
            out, bag, FUSED_TOPIC, [*read, *(name for each in settings.sensors.values() for name in each)]
        )
        for message in with_fusion(progress(bag.messages(), bag.count()), loop):
            out.write(message)
            if message.stream is WEIGHTS:
                tally.add(FusionReport.decode(message.data))
        if not tally.frames:
            cause = " ".join(loop.problems.values()) or "Its sources have no messages."
            raise InputError(f"No frame of '{bag.path}' could be fused. {cause}")
    notes += loop.problems.values()
    return tally


def with_fusion(messages: Iterable[Message], loop: FusionLoop) -> Iterator[Message]:
    """Yield each message and each of fusion's outputs, in order."""
    for message in messages:
        yield from loop.advance(message.time)
        yield message
        yield from loop.feed(message)
    yield from loop.finish()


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
