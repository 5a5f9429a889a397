"""Why detections that did come match nothing, or cannot be scored at all."""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator

import numpy as np

from corruption_injector.counting import counted
from corruption_injector.durations import MILLISECOND, SECOND
from corruption_injector.errors import suggest

from ..scoring.object_table import ObjectTable
from .cadence import FASTER, STAMPS_SAMPLED, USUAL_PERIOD, period_of
from .clock_offset import ClockOffset
from .object_message import ObjectMessage
from .settings import MonitorSettings

MAX_CLASSES = 100
# With fewer boxes than this on either side, that none match may be chance.
ENOUGH_BOXES = 20
MOST_EXCUSED = 0.1  # of the answers. A stall of the monitor makes a few look old


class Reasons:
    """A record of what each topic has held, which explains a score of zero."""

    def __init__(self, settings: MonitorSettings) -> None:
        self.classes: defaultdict[str, set[str]] = defaultdict(set)  # of each topic that was heard
        self._settings = settings
        self.clocks = {
            topic: ClockOffset(settings.deadline) for topic in settings.detections if settings.labels
        }
        self._answered: Counter[str] = Counter()
        self._mistimed: Counter[str] = Counter()  # frames that were lost while detections came beside them
        self._excused: Counter[str] = Counter()  # old answers whose deadline only late labels could start
        self._doubtful: Counter[str] = Counter()  # lost frames that the sensor may never have had
        self._unscorable: dict[str, str] = {}  # the cause, from a recording that has ended
        self._stamps: defaultdict[str, deque[int]] = defaultdict(lambda: deque(maxlen=STAMPS_SAMPLED))
        self._offsets: dict[str, int] = {}
        self._sized: dict[str, bool] = {}  # whether any box has had a size
        self._confident: dict[str, bool] = {}
        self._unmatched: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._frames: dict[str, tuple[str, str]] = {}
        self._matched: set[str] = set()

    def trust_clocks(self) -> None:
        self.clocks.clear()

    def hear(self, topic: str, objects: ObjectMessage, time: int) -> None:
        sightings = objects.sightings
        if topic in self.clocks:
            self.clocks[topic].add_answer(objects, time)
        self._stamps[topic].append(objects.header.stamp)
        if len(self.classes[topic]) < MAX_CLASSES:
            self.classes[topic].update(sightings.classes.tolist())
        if len(sightings) and not (self._sized.get(topic) and self._confident.get(topic)):
            edges = sightings.image_boxes
            sizes = edges[:, 2:] - edges[:, :2] if objects.boxes is None else objects.boxes.sizes
            self._sized[topic] = self._sized.get(topic) or bool((sizes > 0).all(axis=1).any())
            is_confident = bool((sightings.scores >= self._settings.rules.min_score).any())
            self._confident[topic] = self._confident.get(topic) or is_confident

    def count_answer(self, topic: str) -> None:
        self._answered[topic] += 1

    def count_excused(self, topic: str) -> None:
        self._excused[topic] += 1

    def count_doubtful_miss(self, topic: str) -> None:
        self._doubtful[topic] += 1

    def recent_stamps(self, topic: str) -> Collection[int]:
        return self._stamps[topic]

    def end_recording(self) -> None:
        """What has shown in it holds for the run, as their figures are pooled."""
        for clock in self.clocks.values():
            clock.finish()
        for topic in self._settings.detections:
            if cause := self.why_unscorable(topic):
                self._unscorable[topic] = cause
        self._doubtful.clear()

    def why_unscorable(self, topic: str) -> str | None:
        """Return why any figure of a detector's would be wrong, if that has shown."""
        if topic in self._unscorable or not self._settings.labels:
            return self._unscorable.get(topic)
        return self._why_another_clock(topic) or self._why_another_rate(topic)

    def _why_another_clock(self, topic: str) -> str | None:
        if topic not in self.clocks:
            return None
        offset = self.clocks[topic].proven
        # Stamps of the time of publication are a little ahead too. They answer no frame, and have a warning.
        is_mistimed = self._mistimed[topic] > self._answered[topic]
        if offset and not (is_mistimed and 0 < offset <= self._settings.deadline):
            return (
                f"the boxes show that the clock of their sensor is about {abs(offset) / SECOND:.2f} s "
                f"{'ahead of' if offset > 0 else 'behind'} the labels'. Stamp both by one clock. "
                "If they are, the boxes are metres off along the direction of travel: check the mount"
            )
        if earliness := self.clocks[topic].earliness:
            return (
                f"their sensor's messages come at least {earliness / SECOND:.2f} s before their stamps, "
                "so its clock is ahead of the labels'. Stamp both by one clock. "
                "If they are, the labels come late and the receiver's clock is behind: set that by theirs"
            )
        return None

    def _why_another_rate(self, topic: str) -> str | None:
        reference = self._settings.reference
        step, period = period_of(self._stamps[reference]), period_of(self._stamps[topic])
        is_many = self._doubtful[topic] > (1 - FASTER) * self._answered[topic] > 0
        if is_many and step and period and step < FASTER * min(period, USUAL_PERIOD):
            return (
                f"{reference} comes at {SECOND / step:.3g} Hz and {topic} at {SECOND / period:.3g} Hz, and "
                "nothing shows whether the sensor is that slow or the detector skips frames. Record the sensor "
                "or pass it through the injector, and keep its stamps; or label at its rate"
            )
        return None

    def count_mistimed(self, topic: str, offset: int) -> None:
        self._mistimed[topic] += 1
        self._offsets[topic] = offset

    def compare(self, topic: str, labels: ObjectMessage, placed: ObjectMessage, frame: str) -> None:
        """Take one frame's boxes in common axes. `frame` is the one that the detections came in."""
        if topic in self._matched or labels.boxes is None or placed.boxes is None:
            return
        if _any_near(labels.sightings, placed.sightings, self._settings.rules.match_distance):
            self._matched.add(topic)
        elif len(labels.sightings) and len(placed.sightings):
            self._unmatched[topic].update(labels=len(labels.sightings), found=len(placed.sightings))
            self._frames[topic] = frame, labels.header.frame_id

    def of_classes(self) -> Iterator[str]:
        settings = self._settings
        labelled, wanted = self.classes.get(settings.reference, set()), settings.rules.classes
        for name in wanted:
            if labelled and name not in labelled:
                yield f"Nothing on {settings.reference} has had the class '{name}'. {suggest(name, labelled)}"
        for topic in settings.answers:
            yield from class_mismatch(f"on {topic}", self.classes.get(topic, ()), wanted)

    def of_scores(self) -> Iterator[str]:
        least = self._settings.rules.min_score
        for topic in self._settings.answers:
            if self._confident.get(topic) is False:
                yield f"No score on {topic} has reached --min-score ({least:g}), so its recall is 0."

    def of_messages(self) -> Iterator[str]:
        for topic, clock in self.clocks.items():
            if clock.lag and not clock.proven:
                yield (
                    f"The boxes on {topic} fit the labels of {clock.lag / SECOND:.2f} s before their stamps: "
                    "they are that old when they come."
                )
        for topic, count in self._excused.items():
            if count > MOST_EXCUSED * self._answered[topic]:
                yield (
                    f"On {topic}, {counted(count, 'answers')} came over --deadline after their stamps, and "
                    "count as in time because the labels were late too. To count from the sensor's message, "
                    "record the sensor or pass it through the injector."
                )
        for topic, count in self._mistimed.items():
            if count > self._answered[topic]:
                offset = self._offsets[topic] / MILLISECOND
                yield (
                    f"Detections came on {topic}, but none with the stamp of {counted(count, 'frames')}: "
                    f"the nearest was {offset:+,.0f} ms off. "
                    "A detector must copy the header stamp of the sensor message that it answers."
                )
        for topic in (topic for topic, is_sized in self._sized.items() if not is_sized):
            yield f"No box on {topic} has had a size, so none can overlap another."
        for topic, counts in self._unmatched.items():
            if topic not in self._matched and min(counts.values()) >= ENOUGH_BOXES:
                theirs, ours = self._frames[topic]
                yield (
                    f"No box on {topic} has been near a label. "
                    f"Check that they are really in the frame '{theirs}', and its tf to '{ours}'."
                )


def class_mismatch(where: str, names: Collection[str], wanted: Collection[str]) -> Iterator[str]:
    """Yield a warning if there are detections, and none is of a wanted class."""
    if set(names) == {""}:
        yield f"No detection {where} has had a class. Fill in its class_id."
    elif names and wanted and set(names).isdisjoint(wanted):
        yield (
            f"Nothing {where} has had a scored class, only {', '.join(sorted(map(repr, names))[:5])}. "
            "If they mean the same, add --class-map THEIRS=OURS."
        )


def _any_near(labels: ObjectTable, found: ObjectTable, distance: float) -> bool:
    gaps = labels.boxes[:, None, :2] - found.boxes[None, :, :2]
    return bool((np.linalg.norm(gaps, axis=-1) < distance).any())
