"""When a frame's sensor messages came, by the ledger or by a recording."""

from bisect import bisect_left
from collections import deque

from corruption_injector.durations import SECOND

from ..inbox import Slot
from .answers import LONGEST_WAIT, HeardAnswer
from .attribution import Attribution, Blame, Occasion
from .cadence import STAMPS_SAMPLED
from .clock_offset import EARLY
from .settings import MonitorSettings

# Labels that are further than this from their stamp were stamped by another clock than ours.
SAME_CLOCK = SECOND


class SensorArrivals:
    """What is known of the arrival of the messages that a detector reads, which the monitor does not hear."""

    def __init__(self, settings: MonitorSettings, attribution: Attribution) -> None:
        self._settings, self._attribution = settings, attribution
        # Of a recording's sensors, by who reads them: each message's stamp and its age when logged, in order.
        self.logged: dict[str, dict[str, list[tuple[int, int]]]] = {}
        self.label_ages: deque[int] = deque(maxlen=STAMPS_SAMPLED)

    def head_start(
        self, topic: str | None, slot: Slot, labels: HeardAnswer, blame: Blame, occasion: Occasion
    ) -> int:
        """Return how long before the labels the sensor's message is known to have come.

        The deadline counts from then. Clean detections that stand in for labels set the pace themselves, and
        a stall of the monitor's own holds up labels and answers alike: neither excuses a fault's delay.
        """
        if topic is None or (blame.withheld is None and not self._settings.labels):
            return 0
        age = labels.age if blame.withheld is not None else min(labels.age, *self.label_ages)
        logged = self._logged_ages(topic, slot.stamp)
        is_recorded = any(logged.values())
        passages = self._attribution.arrivals(occasion._replace(stamp=slot.stamp), topic)
        heads = {
            sensor: slot.time - each.time + each.lead
            for sensor, each in passages.items()
            if sensor in logged or not is_recorded
        }
        for sensor, ages in logged.items():
            has_record = sensor in passages and passages[sensor].record
            is_moved = blame.withheld is not None and has_record  # only the ledger has its own time
            if not is_moved and (own := [labels.age - each for each in ages]):
                heads[sensor] = max(min(own, key=abs), heads.get(sensor, 0))
        head = self._of_the_first(topic, [*heads.values()] or [0], labels)
        if not is_recorded and age >= -SAME_CLOCK:  # a recording has no stalls
            behind = max(head - labels.age, 0)  # our clock is, if the sensor's message came before its stamp
            head = min(head, age + behind)
        return max(min(head, LONGEST_WAIT), 0)

    def _of_the_first(self, topic: str, heads: list[int], labels: HeardAnswer) -> int:
        """A late sensor excuses no delay on another. But one may be unread, or on a clock that is ahead."""
        if self._attribution.lineage.inputs(topic) is None:
            return min(heads)
        return max(heads) if labels.age < -EARLY else max(min(heads), min(max(heads), labels.age))

    def age(self, topic: str, occasion: Occasion, labels: HeardAnswer, blame: Blame) -> int | None:
        """Return how old, at most, the clean message with the occasion's stamp was when it came."""
        logged = [age for ages in self._logged_ages(topic, occasion.stamp).values() for age in ages]
        is_as_logged = logged and not (blame.hits or blame.unknown)
        if not is_as_logged and (arrivals := self._attribution.arrivals(occasion, topic)):
            since_labels = max(each.time for each in arrivals.values()) - occasion.heard
            return since_labels + labels.age + labels.objects.header.stamp - occasion.stamp
        return max(logged) if is_as_logged else None

    def _logged_ages(self, topic: str, stamp: int) -> dict[str, list[int]]:
        """Return, for each of a detector's sensors in a bag, the ages of its messages with this stamp."""
        found = {}
        for sensor, ages in self.logged.get(topic, {}).items():
            first, last = (bisect_left(ages, (stamp + side * self._settings.tolerance,)) for side in (-1, 1))
            found[sensor] = [age for _, age in ages[first:last]]
        return found
