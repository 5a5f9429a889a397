"""The detector, the monitor and the whole chain, over a bag."""

from collections.abc import Callable, Collection, Iterator

from corruption_injector.durations import SECOND
from corruption_injector.engine.engine import Engine
from corruption_injector.engine.ledger import Record
from corruption_injector.errors import InputError
from corruption_injector.messages import types
from corruption_injector.recordings.bag_reader import Bag
from corruption_injector.recordings.bag_writer import Destination, create_bag
from corruption_injector.recordings.playlist import cues
from corruption_injector.recordings.progress import Progress, no_progress
from corruption_injector.recordings.topic import Message, Topic
from corruption_injector.scenario.model import Scenario

from ..detectors.lidar import detect_message
from .monitor import Monitor
from .report import Report
from .settings import DETECTIONS_TOPIC, Role, Settings

REPORT_PERIOD = SECOND // 2


def detect_bag(bag: Bag, target: Destination, topic_name: str | None, progress: Progress = no_progress) -> int:
    """Copy a bag, adding detections at each scan's log time. Returns the number of scans."""
    detections = Topic.standard(DETECTIONS_TOPIC, types.DETECTIONS_3D)
    scans = bag.choose(types.POINT_CLOUD, topic_name, "--topic")
    if bag.get(DETECTIONS_TOPIC):
        raise InputError(f"'{bag.path}' already has {DETECTIONS_TOPIC}. Start from the bag without them.")
    with create_bag(target, [bag.path]) as out:
        out.copy_notes(bag)
        for topic in (*bag.topics, detections):
            out.add(topic)
        for message in progress(bag.messages(), bag.count()):
            out.write(message)
            if message.topic is scans:
                with message.naming_errors():
                    out.write(Message(detections, message.time, detect_message(message.data)))
    return bag.count([scans])


def score_bag(bag: Bag, settings: Settings, progress: Progress = no_progress) -> Report:
    monitor = Monitor(settings)
    if bag.get(settings.detections) is None and settings.detections == DETECTIONS_TOPIC:
        raise InputError(
            f"'{bag.path}' has no topic '{DETECTIONS_TOPIC}'. "
            "Run `sensor-faults detect` on it first, or name your own topic with --detections."
        )
    bag.find(settings.detections, types.DETECTIONS_3D)
    if settings.ledger != Settings.ledger:
        bag.find(settings.ledger, types.STRING)
    for sensor in settings.sensors:
        bag.find(sensor)
    roles = _roles(bag, settings)
    for message in progress(bag.messages(roles), bag.count(roles)):
        with message.naming_errors():
            for role in roles[message.topic]:
                monitor.feed(role, message.data, message.time)
    monitor.finish(is_complete=True)
    return monitor.report()


def run_chain(
    bag: Bag,
    scenario: Scenario,
    scans: Topic,
    relayed: Collection[Topic],
    settings: Settings,
    length: int,
    on_record: Callable[[Record], None],
) -> Iterator[Report]:
    """Player, injector, detector and monitor in one loop, with a detector that takes no time."""
    monitor, roles = Monitor(settings), _roles(bag, settings)

    def keep(record: Record) -> None:
        on_record(record)
        monitor.feed(Role.LEDGER, record.encode(), cue.clock)

    engine, next_report = Engine(scenario, keep), REPORT_PERIOD
    for cue in cues(bag, {*roles, *relayed}, loop=True, limit=length):
        monitor.advance(cue.clock)
        outputs = engine.tick(cue.clock)
        if message := cue.message:
            for role in roles.get(message.topic, ()):
                monitor.feed(role, message.data, cue.clock)
            if message.topic in relayed:
                outputs += engine.process(message.topic.stream, message.data, cue.clock)
        for output in outputs:
            if output.stream == scans.stream:
                monitor.feed(Role.DETECTIONS, detect_message(output.data), cue.clock)
        if cue.elapsed >= next_report:
            next_report += REPORT_PERIOD
            yield monitor.report()
    engine.stop()
    monitor.finish(is_complete=True)
    yield monitor.report()


def _roles(bag: Bag, settings: Settings) -> dict[Topic, list[Role]]:
    bag.find(settings.labels, types.DETECTIONS_3D)
    roles: dict[Topic, list[Role]] = {}
    for role, (name, msgtype) in settings.inputs().items():
        if bag.get(name):
            roles.setdefault(bag.find(name, msgtype), []).append(role)
    return roles
