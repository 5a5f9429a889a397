"""The monitor over bags."""

from collections.abc import Iterator

from corruption_injector.bags.reader import Bag
from corruption_injector.bags.topic import Topic
from corruption_injector.durations import SECOND
from corruption_injector.errors import InputError, suggest
from corruption_injector.messages import types
from corruption_injector.progress import Progress, no_progress

from ..topics import DETECTIONS_TOPIC
from .monitor import Monitor
from .monitor_report import Report
from .settings import MonitorSettings

REPORT_PERIOD = 30 * SECOND


def score_bag(bag: Bag, monitor: Monitor, progress: Progress = no_progress) -> Iterator[Report]:
    """Yields a report now and then. Frames that still wait at the end are left to the caller's `finish`."""
    topics, next_report = check_bag(bag, monitor.settings), bag.start + REPORT_PERIOD
    for message in progress(bag.messages(topics), bag.count(topics)):
        with message.naming_errors():
            monitor.advance(message.time)
            monitor.feed(message)
        if message.time >= next_report:
            next_report = message.time + REPORT_PERIOD
            yield monitor.report()


def check_bag(bag: Bag, settings: MonitorSettings) -> dict[Topic, str]:
    """The topics that the monitor reads, each with the name that it knows them by."""
    for name, source in settings.sources().items():
        if source.is_required and bag.get(name) is None:
            raise InputError(f"'{bag.path}' has no topic '{name}'. {_advice(bag, name, source.msgtypes)}")
    if settings.ledger != MonitorSettings.ledger:
        bag.find(settings.ledger, types.STRING)
    for sensor in settings.sensors:
        bag.find(sensor)
    return recorded_sources(bag, settings)


def recorded_sources(bag: Bag, settings: MonitorSettings) -> dict[Topic, str]:
    topics = {each: each.name for each in bag.topics if settings.describes_rig(each.name, each.msgtype)}
    for name, source in settings.sources().items():
        if topic := bag.get(name):
            source.check(name, topic.msgtype)
            topics[topic] = name
    return topics


def _advice(bag: Bag, name: str, msgtypes: tuple[str, ...]) -> str:
    choices = suggest(name, [topic.name for topic in bag.topics if topic.msgtype in msgtypes])
    if name == DETECTIONS_TOPIC:
        return f"Run `sensor-faults detect` on it first, or name your own topic. {choices}"
    return f"Without labels, compare with --clean. {choices}" if name == MonitorSettings.labels else choices
