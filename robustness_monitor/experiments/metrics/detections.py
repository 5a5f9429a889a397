"""Lists of objects, scored by the monitor against the labels or the clean run."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from typing import Any

from corruption_injector.bags.reader import Bag
from corruption_injector.errors import InputError
from corruption_injector.messages import types
from corruption_injector.messages.message import Message
from corruption_injector.messages.topic_names import CLEAN_PREFIX
from corruption_injector.rig.rig import Rig
from corruption_injector.runtime.bus import Bus

from ...monitor.protocols import Official
from ...monitor.same_frames import is_touched
from ...monitor.settings import MonitorSettings
from ...monitor.track_log import TrackLog
from ...scoring.matching import Rules
from ...stack.description import Producer
from ..plan import Setup
from . import tracks
from .part import GOOD_SHARE, Part, Parts
from .protocol import FIGURES, stored
from .reference import CleanOutputs, StoredMessage
from .scorer import Scorer


def monitor_settings(bag: Bag, setup: Setup, rig: Rig, producers: Sequence[Producer]) -> list[MonitorSettings]:
    """Return the settings of each monitor that scores these producers' objects."""
    detectors = [each for each in producers if each.is_detector]
    rules, topics = Rules(setup.classes, max_range=setup.max_range), tuple(each.topic for each in detectors)
    shared: dict[str, Any] = {"class_map": setup.class_map, "rules": rules, "deadline": setup.measures.deadline}
    if setup.labels is None or not topics:
        return [MonitorSettings(None, (topic,), CLEAN_PREFIX + topic, **shared) for topic in topics]
    cameras = [
        each.sensors[0] for each in detectors if each.msgtype == types.DETECTIONS_2D and not setup.command
    ]
    return [
        MonitorSettings(
            setup.labels,
            topics,
            camera_infos=tuple(filter(bag.get, map(rig.camera_info_topic, cameras))),
            protocol=None if setup.measures.protocol == tracks.PROTOCOL else setup.measures.protocol,
            **shared,
        )
    ]


def clean_outputs(settings: Sequence[MonitorSettings], stored: Sequence[StoredMessage] | None) -> CleanOutputs:
    """Return what stands in for labels, where there are none: the `stored` outputs, or else their own."""
    unlabelled = [topic for each in settings if not each.labels for topic in each.detections]
    return CleanOutputs(stored or (), unlabelled if stored is None else ())


def timed_as_labels(
    answers: Iterable[Message], taken: Mapping[str, Mapping[int | None, int]]
) -> tuple[StoredMessage, ...]:
    """Return clean detections at the times of their sensor's messages, so that they can be late themselves."""
    stand_ins = []
    for each in answers:
        time = min(taken.get(each.topic, {}).get(each.stamp, each.time), each.time)
        stand_ins.append(StoredMessage(CLEAN_PREFIX + each.topic, each.msgtype, each.data, time))
    return tuple(sorted(stand_ins, key=lambda each: each.time))


class DetectionScores(Bus):
    """The monitors of one cell, with the clean outputs ahead of them."""

    def __init__(
        self,
        settings: Sequence[MonitorSettings],
        rig: Rig,
        stored: Sequence[StoredMessage] | None,
        sensor_stamps: Mapping[str, list[list[int]]],
        *,
        is_clean: bool,
        scores_tracks: bool = False,
    ) -> None:
        self.settings, self.reference = settings[0], clean_outputs(settings, stored)
        self.scorer = Scorer(settings, lambda: deepcopy(rig), is_clean=is_clean)
        self._official: defaultdict[str, list[Official | None]] = defaultdict(list)
        tracked = self.settings.detections if scores_tracks else ()
        self._tracks = {topic: TrackLog(topic, self.settings.rules) for topic in tracked}
        for monitor in self.scorer.monitors:
            monitor.pairing.sensor_stamps |= sensor_stamps
            if monitor.settings.protocol:
                monitor.on_official = lambda topic, frame: self._official[topic].append(frame)
            if scores_tracks:
                monitor.on_scored = lambda topic, aligner: self._tracks[topic].add(aligner)
        self._is_clean = is_clean
        super().__init__([("reference", self.reference), ("monitor", self.scorer)])

    def parts(self, caveats: Sequence[str]) -> Parts:
        """Return the protocol's tables. The monitor's own figures are pooled from its frame records."""
        parts: Parts = {}
        for topic, tables in self._official.items():
            if self._is_clean and not any(tables):
                raise InputError(next(each for each in caveats if each.startswith("The protocol left out")))
            scored = [each for each in self.scorer.frames if not each.detectors[topic].left_out]
            part = Part(
                meaning=GOOD_SHARE,
                pooling="",
                values=[each and stored(each) for each in tables],
                frames=[each.stamp for each in scored],
                touched=[is_touched(each, each.detectors[topic]) for each in scored],
            )
            names = FIGURES[self.settings.protocol or ""]
            parts[topic] = {name: part.model_copy(update={"pooling": name}) for name in names}
        for topic, log in self._tracks.items():
            scored = [each for each in self.scorer.frames if not each.detectors[topic].left_out]
            touched = [is_touched(each, each.detectors[topic]) for each in scored]
            parts[topic] = tracks.track_parts(log, [each.stamp for each in scored], touched)
        return parts
