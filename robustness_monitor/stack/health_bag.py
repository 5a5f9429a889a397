"""Sensor health over a bag."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack

from corruption_injector.bags.reader import Bag
from corruption_injector.bags.topic import Topic
from corruption_injector.bags.writer import Destination, create_bag
from corruption_injector.errors import InputError
from corruption_injector.messages import types
from corruption_injector.messages.message import Message
from corruption_injector.messages.topic_names import CLEAN_PREFIX, absolute_topic
from corruption_injector.progress import Progress, no_progress
from corruption_injector.rig.rig_file import RigFile

from ..health.health_report import HealthReport
from ..health.history import HealthHistory
from ..health.watchdog import Health, HealthSettings
from ..topics import HEALTH_TOPIC
from .bag_start import feed_static_tf, rig_of_topics


def health_for(
    bag: Bag, names: Sequence[str], settings: HealthSettings, stated: RigFile | None = None
) -> Health:
    """For the topics named, or else for the bag's sensors and the baseline's."""
    saved = settings.baseline.sensors if settings.baseline else {}
    for name in names:
        if name not in saved:  # else its absence is the finding
            bag.find(name)
    rig = rig_of_topics(bag, stated)
    feed_static_tf(bag, rig, lambda stream: not stream.topic.startswith(f"{CLEAN_PREFIX}/"))
    found = [each.name for each in bag.topics if rig.kind(each.stream).is_sensor and not each.is_latched]
    if not (names or found or saved):
        raise InputError(f"'{bag.path}' has no sensor topics of a known type. Name some with --topic.")
    return Health(map(absolute_topic, names or [*found, *saved]), settings, rig)


def watch_bag(
    bag: Bag, health: Health, target: Destination | None = None, progress: Progress = no_progress
) -> HealthHistory:
    """With a target, the bag is copied there with the reports added."""
    history, reports = HealthHistory(), Topic.standard(HEALTH_TOPIC, types.STRING)
    if target and bag.get(HEALTH_TOPIC):
        raise InputError(f"'{bag.path}' already has {HEALTH_TOPIC}. Start from the bag without it.")
    # The other topics are read too, since they show that time went on after a sensor fell silent.
    with ExitStack() as stack:
        if out := target and stack.enter_context(create_bag(target, [bag.path])):
            out.copy_notes(bag)
            for topic in (*bag.topics, reports):
                out.add(topic)
        for event in with_reports(progress(bag.messages(), bag.count()), health):
            if isinstance(event, HealthReport):
                history.add(event)
            if out:
                out.write(
                    event if isinstance(event, Message) else Message(reports.stream, event.time, event.encode())
                )
    if not history.sensors:
        raise InputError(f"'{bag.path}' has no messages.")
    return history


def with_reports(messages: Iterable[Message], health: Health) -> Iterator[Message | HealthReport]:
    """Each message once health has heard it, and a report for each period, in the order of their times."""
    for message in messages:
        yield from (HealthReport.decode(each.data) for each in health.advance(message.time))
        if health.wants(message.stream):
            health.feed(message)
        yield message
    yield from (HealthReport.decode(each.data) for each in health.finish())
