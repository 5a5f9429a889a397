"""Which labels are a sensor's frames, when labels come faster than its messages."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise
from statistics import median
from typing import NamedTuple

from corruption_injector.bags.reader import Bag
from corruption_injector.bags.recorded_ledger import RecordedLedger
from corruption_injector.bags.topic import Topic
from corruption_injector.durations import MILLISECOND
from corruption_injector.messages.topic_names import absolute_topic

BETWEEN = "labels come faster than the sensor, and another is nearer to each of its messages"
FASTER = 0.9  # labels are faster if their period is under this share of the sensor's
STAMPS_SAMPLED = 20
# Few LiDARs and cameras are slower, so labels that are no faster are taken to be one for each of their frames.
USUAL_PERIOD = 100 * MILLISECOND


def period_of(stamps: Iterable[int]) -> float | None:
    """Return the median step between different stamps."""
    steps = [later - each for each, later in pairwise(sorted(set(stamps)))]
    return median(steps) if steps else None


class Beat(NamedTuple):
    """The message of a slower sensor that is nearest to a frame of labels."""

    stamp: int
    is_the_frames: bool  # no other frame is nearer to it
    period: float


def nearest_beat(
    stamp: int, labels: Sequence[int], sensors: Iterable[Sequence[int]], answered: int | None
) -> Beat | None:
    """Return the sensor's stamp that is nearest to a label's.

    None unless `labels`, the stamps around it, come faster. Of several sensors' sorted stamps, the fastest
    counts that has `answered`, a stamp of the detector's.
    """
    choices = []
    for stamps in sensors:
        at, half = bisect_left(stamps, stamp), STAMPS_SAMPLED // 2
        if period := period_of(near := stamps[max(at - half, 0) : at + half]):
            place = bisect_left(stamps, answered or 0)
            choices.append((answered not in stamps[place : place + 1], period, near))
    if not (choices and (step := period_of((stamp, *labels)))):
        return None
    _, period, near = min(choices)
    if step >= FASTER * period:
        return None
    beat = min(near, key=lambda each: abs(each - stamp))
    # Where the sensor itself fell silent, each message that it owed is one frame.
    beat += round(owed := round((stamp - beat) / period) * period)
    is_nearest = stamp == min((stamp, *labels), key=lambda each: (abs(each - beat), each))
    return Beat(beat, is_nearest and not (owed and abs(stamp - beat) > step / 2), period)


def gaps_around(stamp: int, stamps: Iterable[int]) -> tuple[float, float]:
    """Return how far it is to the nearest earlier stamp, and to the nearest later one."""
    steps = [each - stamp for each in stamps]
    return (
        min((-each for each in steps if each < 0), default=math.inf),
        min((each for each in steps if each > 0), default=math.inf),
    )


def keep_up(sensors: Sequence[Sequence[int]], labels: Iterable[int]) -> bool:
    """Whether there are sensors, and their sorted stamps show that none is slower than the labels."""
    step, periods = period_of(labels), [period_of(each[-STAMPS_SAMPLED:]) for each in sensors]
    return bool(step and periods) and all(each and (step or 0) >= FASTER * each for each in periods)


def first_stamps(bag: Bag, topic: Topic) -> list[int]:
    return sorted(each.stamp or 0 for each in islice(bag.messages([topic]), STAMPS_SAMPLED))


def clean_stamps(bag: Bag, ledger: RecordedLedger, sensors: Sequence[Topic], labels: Topic) -> list[list[int]]:
    """Return each sensor's stamps as they were before any fault. They are read only if labels come faster."""

    def first_period(topic: Topic) -> float:
        return period_of(first_stamps(bag, topic)) or 0

    step = first_period(labels)
    if not any(step < FASTER * first_period(each) or not bag.count([each]) for each in sensors):
        return []
    stamps = {each.name: {message.stamp for message in bag.messages([each])} for each in sensors}
    records = [(name, each) for each in ledger.records() if (name := absolute_topic(each.topic)) in stamps]
    for name, record in records:
        stamps[name].discard(record.output_stamp)
    for name, record in records:
        stamps[name].add(record.input_stamp)
    return [sorted(filter(None, each)) for each in stamps.values()]
