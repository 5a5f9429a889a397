"""Notices KITTI results numbered by counting a sensor's messages, which a lost one puts out of step."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from corruption_injector.bags.reader import Bag
from corruption_injector.durations import MILLISECOND
from corruption_injector.engine.watermark import SENSOR_TYPES
from corruption_injector.geometry.transform import Floats

SAME_FRAME = 50 * MILLISECOND
SAME_OBJECT = 2.0  # metres
PLAINLY = 1.1  # times as good a fit


class LabelledCentres(NamedTuple):
    """One labelled frame's stamp, and its objects' centres in the results' axes."""

    stamp: int
    centres: Floats


def counted_topic(found: Mapping[int, Floats], frames: Mapping[int, LabelledCentres], bag: Bag) -> str | None:
    """Return the sensor whose messages the results' numbers count, where that differs from the frames' own.

    The fit to the labels decides. Where it cannot, results for a frame that the sensor never had do.
    """
    found = {number: centres for number, centres in found.items() if len(centres)}
    for topic in (each for each in bag.topics if each.msgtype in SENSOR_TYPES):
        got = _frames_of([each.stamp or 0 for each in bag.messages([topic])], frames)
        if not found or max(found) >= len(got) or all(got[number] == number for number in found):
            continue
        as_named = sum(_fit(centres, frames[number]) for number, centres in found.items())
        as_counted = sum(_fit(centres, frames[got[number]]) for number, centres in found.items())
        has_orphans = not found.keys() <= set(got)
        if as_counted > PLAINLY * as_named or (has_orphans and as_named <= PLAINLY * as_counted):
            return topic.name
    return None


def _frames_of(stamps: Sequence[int], frames: Mapping[int, LabelledCentres]) -> list[int]:
    """The frame of each message. Nothing, if one is of no frame."""
    ordered, numbers = sorted((each.stamp, number) for number, each in frames.items()), []
    for stamp in stamps:
        at = bisect_left(ordered, (stamp,))
        gap, number = min((abs(own - stamp), number) for own, number in ordered[max(at - 1, 0) : at + 1])
        if gap > SAME_FRAME:
            return []
        numbers.append(number)
    return numbers


def _fit(centres: Floats, truth: LabelledCentres) -> float:
    gaps = np.linalg.norm(centres[:, None] - truth.centres, axis=2).min(axis=0)
    return float(np.maximum(1 - gaps / SAME_OBJECT, 0).sum())
