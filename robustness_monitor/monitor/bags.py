"""The monitor over bags."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice, takewhile

from corruption_injector.bags.bag_rig import read_rig
from corruption_injector.bags.clean_rig import CleanRig
from corruption_injector.bags.reader import Bag
from corruption_injector.bags.recorded_clock import at_sim_pace
from corruption_injector.bags.recorded_ledger import RecordedLedger
from corruption_injector.bags.topic import Topic
from corruption_injector.durations import SECOND
from corruption_injector.engine.watermark import SENSOR_TYPES
from corruption_injector.errors import InputError, suggest
from corruption_injector.messages import types
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.topic_names import FAULTED_PREFIX
from corruption_injector.progress import Progress, no_progress
from corruption_injector.rig.rig import Rig
from corruption_injector.rig.rig_file import RigFile
from corruption_injector.runtime.component import Component
from corruption_injector.runtime.loop import as_recorded, run

from ..topics import DETECTIONS_TOPIC
from .answers import LONGEST_WAIT
from .cadence import STAMPS_SAMPLED, clean_stamps, first_stamps, keep_up
from .clock_offset import EARLY
from .lineage import named_sensors
from .monitor import Monitor
from .monitor_report import Report
from .pairing import Pairing
from .provenance import Provenance, read_provenance
from .sensor_arrivals import SAME_CLOCK
from .settings import MonitorSettings, Role
from .stale_lists import refuse_stale, refuse_stale_poses

REPORT_PERIOD, SAMPLE_PERIOD = 30 * SECOND, SECOND // 2
STAMPS_COMPARED, ARRIVALS_SAMPLED = 3, 8
_REPORTS = Stream.of("/monitor/metrics", types.STRING)
OnSample = Callable[[Report], None]


class Recording:
    """A bag as the monitor must see it: with its true rig, and with what is known of its detections' past."""

    def __init__(self, bag: Bag, settings: MonitorSettings, stated: RigFile | None = None) -> None:
        self.bag, self._settings, self.ledger = bag, settings, RecordedLedger(bag, settings.ledger)
        self.truth = CleanRig(bag, self.ledger)
        self.rig: Rig = read_rig(bag, stated, self.truth.mend)

    def check(self) -> None:
        """Refuse detections that were made before the faults, as they would seem to have survived them."""
        for name in filter(self.bag.get, self._settings.detections):
            refuse_stale(self.bag, self.ledger, self.rig, name, named_sensors(self._settings), is_scored=True)
        if estimate := self._settings.trajectory:
            refuse_stale_poses(self.bag, self.ledger, estimate.topic, named_sensors(self._settings))

    def inform(self, pairing: Pairing) -> None:
        lineage, pairing.lost_tf = pairing.attribution.lineage, self.truth.lost_tf
        for name in filter(self.bag.get, self._settings.answers):
            provenance = read_provenance(self.bag, name)
            if self._keeps_stamps(name) if provenance is None else provenance.keeps_stamps:
                lineage.keeps_stamps.add(name)
            if name in self.ledger.earlier:
                provenance = Provenance(inputs=(), keeps_stamps=False)
            if provenance:
                lineage.state(name, provenance)
            labels = self._settings.labels and self.bag.get(self._settings.labels)
            if labels and name in self._settings.detections:
                sensors = self._sensors_of(name, lineage.inputs(name))
                if name in lineage.keeps_stamps:
                    pairing.sensor_stamps[name] = clean_stamps(self.bag, self.ledger, sensors, labels)
                pairing.sensors_keep_up[name] = self._keep_up(sensors, labels)

    def tell_arrivals(self, pairing: Pairing) -> None:
        """Say when the sensors' messages were logged, if that may matter. It takes a pass over them."""
        settings = self._settings
        if not (labels := settings.labels and self.bag.get(settings.labels)):
            return
        labelled = [age for _, age in islice(self._ages(labels), STAMPS_SAMPLED)]
        for name in filter(self.bag.get, settings.detections if labelled else ()):
            inputs = pairing.attribution.lineage.inputs(name)
            sensors = self._sensors_of(name, inputs)
            if not sensors and name in pairing.attribution.lineage.keeps_stamps:  # --sensor names only an IMU
                sensors = self._sensors_of(name, None)
            samples = (each for sensor in sensors for each in self.bag.sample(sensor, ARRIVALS_SAMPLED))
            unfaulted = filter(None, (self.ledger.first_inputs.get(each.name) for each in sensors))
            sensed = [age for _, age in self._ages_of(samples)] + [self._age(*each) for each in unfaulted]
            answered = [age for _, age in self._ages(self.bag.find(name))]
            # A faulted sensor may be logged late, so a stamp that is near the clock counts as its time too.
            first = min([*sensed, *answered, *[0] * (abs(labelled[0]) <= LONGEST_WAIT)], default=labelled[0])
            may_be_late = max(answered, default=first) - first > settings.deadline or abs(first) > SAME_CLOCK
            are_labels_late = max(labelled) - first > settings.tolerance
            if -LONGEST_WAIT <= first < -EARLY or (are_labels_late and may_be_late):
                pairing.arrivals.logged[name] = {each.name: sorted(self._ages(each)) for each in sensors}

    def _ages(self, topic: Topic) -> Iterator[tuple[int, int]]:
        return self._ages_of(self.bag.messages([topic]))

    def _ages_of(self, messages: Iterable[Message]) -> Iterator[tuple[int, int]]:
        for message in messages:
            if stamp := message.stamp:
                yield stamp, self._age(message.time, stamp)

    def _age(self, logged: int, stamp: int) -> int:
        return (self._pace(logged) if self._pace else logged) - stamp

    def keeps_up_with_labels(self) -> bool:
        """Whether it has sensors, and none is slower than its labels."""
        sensors = [each for each in self.bag.topics if each.msgtype in SENSOR_TYPES]
        return self._keep_up(sensors, self.bag.find(self._settings.reference))

    def topics(self) -> set[Topic]:
        """Return those that the monitor reads, less what `inform` has told it."""
        roles = {name: source.role for name, source in self._settings.sources().items()}
        read = recorded_sources(self.bag, self._settings)
        return {each for each, name in read.items() if roles.get(name) is not Role.PROVENANCE} | {
            *self.truth.copies
        }

    def paced(self, messages: Iterable[Message]) -> Iterable[Message]:
        return self.ledger.paced(messages, self._pace) if self._pace else messages

    def _keep_up(self, sensors: list[Topic], labels: Topic) -> bool:
        stamps = clean_stamps(self.bag, self.ledger, sensors, labels)  # none, unless one looks slower
        return bool(sensors) and (not stamps or keep_up(stamps, first_stamps(self.bag, labels)))

    def giving_poses(self, messages: Iterable[Message], monitor: Monitor) -> Iterator[Message]:
        """Pass messages on. A trajectory in tf is scored as it was recorded, before its faults are undone."""
        if monitor.poses:
            names = {each.name for each in self.bag.topics}
            monitor.poses.relayed = {name for name in names if FAULTED_PREFIX + name in names}
        topics = self._settings.pose_topics
        for message in messages:
            if monitor.poses and message.topic in topics:
                monitor.advance(self._pace(message.time) if self._pace else message.time)
                monitor.poses.feed(message)
            yield message

    @cached_property
    def _pace(self) -> Callable[[int], int] | None:
        return None if self.ledger.has_watermarks else at_sim_pace(self.bag)

    def _sensors_of(self, name: str, inputs: frozenset[str] | None) -> list[Topic]:
        """Return those that it reads, or else those in whose frame it is, or else all."""
        sensors = [each for each in self.bag.topics if each.msgtype in SENSOR_TYPES]
        if inputs is not None:
            return [each for each in sensors if each.name in inputs]
        first = self.bag.first(self.bag.find(name))
        return [each for each in sensors if first and self.rig.frame_of(each.name) == first.frame_id] or sensors

    def _keeps_stamps(self, name: str) -> bool:
        """Whether its first messages all have the stamps of a LiDAR's or a camera's."""
        firsts = list(islice(self.bag.messages([self.bag.find(name)]), STAMPS_COMPARED))
        sensors = [each for each in self.bag.topics if each.msgtype in SENSOR_TYPES]
        if not (firsts and sensors):
            return False
        early = takewhile(lambda each: each.time <= firsts[-1].time + SECOND // 5, self.bag.messages(sensors))
        return {each.stamp for each in firsts} <= {each.stamp for each in early}


class _Scoring(Component):
    """A monitor's pass over one recording of several. It publishes a report now and then, as the node does."""

    def __init__(self, monitor: Monitor, recording: Recording, on_sample: OnSample | None) -> None:
        self._monitor, self._watermarks = monitor, recording.ledger.streams[1]
        self._next_report = recording.bag.start + REPORT_PERIOD
        self._on_sample, self._next_sample = on_sample, 0

    def feed(self, message: Message) -> list[Message]:
        if self._monitor.wants(message.stream) and message.stream != self._watermarks:
            self._monitor.advance(message.time)
        self._monitor.feed(message)
        if self._on_sample and (elapsed := self._monitor.pairing.timeline.elapsed) >= self._next_sample:
            self._next_sample = elapsed + SAMPLE_PERIOD
            self._on_sample(self._monitor.report(is_for_window=True))
        if message.time < self._next_report:
            return []
        self._next_report = message.time + REPORT_PERIOD
        return [Message(_REPORTS, message.time, self._monitor.report().encode())]


def score_bag(
    bag: Bag,
    monitor: Monitor,
    progress: Progress = no_progress,
    scene: str | None = None,
    stated: RigFile | None = None,
    on_sample: OnSample | None = None,
) -> Iterator[Report]:
    """Yields a report now and then. Frames that still wait at the end are left to the caller's `finish`.

    `on_sample` gets a report as often as the node publishes one, for plotting the rolling window.
    """
    check_bag(bag, monitor.settings)
    recording = Recording(bag, monitor.settings, stated)
    recording.check()
    monitor.begin_recording(scene, recording.rig)
    recording.inform(monitor.pairing)
    recording.tell_arrivals(monitor.pairing)
    # Only the faulted topics' own messages tell which of them lies nearest to a frame.
    topics = recording.topics() | {each for each in bag.topics if each.name in recording.ledger.topics}
    messages = recording.ledger.merged(progress(bag.messages(topics), bag.count(topics)))
    messages = recording.giving_poses(messages, monitor)
    source = as_recorded(recording.paced(filter(None, map(recording.truth.mend, messages))))
    for report in run(source, _Scoring(monitor, recording, on_sample)):
        yield Report.decode(report.data)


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
