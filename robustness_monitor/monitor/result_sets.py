"""A detector's results, in files or bags, evaluated frame by frame by a benchmark's protocol."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np

from corruption_injector.bags.reader import open_bag
from corruption_injector.bags.storage.files import is_recording
from corruption_injector.counting import counted
from corruption_injector.datasets.convert import listed_bags
from corruption_injector.engine.ledger import Record
from corruption_injector.errors import InputError
from corruption_injector.files import require_path
from corruption_injector.geometry.tf_tree import NoTransformError
from corruption_injector.messages.label_meta import LabelMeta
from corruption_injector.messages.message import Message
from corruption_injector.progress import Progress, no_progress
from corruption_injector.rig.rig_file import RigFile

from ..scoring.files import kitti, nuscenes, waymo
from ..scoring.kitti import KittiEvaluation
from ..scoring.nuscenes import KITTI_CLASSES, NuScenesEvaluation
from ..scoring.object_table import ObjectTable
from ..scoring.waymo import WaymoEvaluation
from . import protocols
from .bags import Recording, check_bag
from .frame_aligner import FrameAligner, LeftOutError
from .omissions import Omissions
from .pairing import PairedFrame, Pairing
from .protocols import Official
from .reasons import Reasons, class_mismatch
from .settings import MonitorSettings, Role

# Each frame's evaluation, under a key that sorts neighbours in time together.
Evaluated = Iterator[tuple[Hashable, Official]]


@dataclass(frozen=True)
class ScoringTask:
    """The settings that every set of results is scored with."""

    protocol: str
    labels: Sequence[Path]
    split: Path | None = None
    scenes: Sequence[str] = ()
    topics: MonitorSettings = field(default_factory=MonitorSettings)  # in bags
    rig: RigFile | None = None
    needs_all: bool = False  # a frame without a result is refused, and not taken to have no detections

    def frames(self, results: Sequence[Path], notes: list[str], progress: Progress = no_progress) -> Evaluated:
        for path in results:
            require_path(path, "path of the detections")
        is_in_bags = all(is_recording(bag) for path in results for bag in listed_bags(path))
        is_nuscenes = any(path.suffix.lower() == ".json" for path in results)
        if len(self.labels) != len(results) and not is_in_bags:
            raise InputError("Give one --labels for each --detections.")
        if self.scenes and not is_nuscenes:
            raise InputError("--scene is for a nuScenes result file. For KITTI files, use --split.")
        is_waymo = any(path.suffix.lower() == ".bin" for path in results)
        if self.split and (is_nuscenes or is_waymo or is_in_bags):
            raise InputError("--split is for KITTI files. Leave it out.")
        if is_in_bags:
            return self._from_bags(results, notes, progress)
        if self.topics != MonitorSettings(class_map=self.topics.class_map):
            raise InputError(f"--topic and --labels-topic are for bags, and '{results[0]}' is not one.")
        if is_waymo:
            return self._from_waymo(results, notes)
        return (
            self._from_nuscenes(results, notes) if is_nuscenes else self._from_kitti(results, notes, progress)
        )

    def _from_kitti(self, results: Sequence[Path], notes: list[str], progress: Progress) -> Evaluated:
        sequences = zip(self.labels, results, strict=True)
        frames = [
            frame
            for paths in sequences
            for frame in kitti.read_frames(*paths, self.split, notes, needs_all=self.needs_all)
        ]
        frames = frames if self.protocol == "kitti" else kitti.in_3d(frames, notes)
        labelled, found = (
            {name for frame in frames for name in frame[side].classes.tolist()} for side in (0, 1)
        )
        labelled, found = (
            {self.topics.class_map.get(name, name) for name in each} for each in (labelled, found)
        )
        notes += class_mismatch("among the detections", found, labelled)
        for index, frame in enumerate(progress(frames, len(frames))):
            yield index, self._evaluated(*frame, is_nuscenes=False)

    def _from_nuscenes(self, results: Sequence[Path], notes: list[str]) -> Evaluated:
        if self.protocol == "kitti" or len(results) > 1:
            raise InputError("A nuScenes result file is scored alone, by nuscenes or waymo.")
        frames = nuscenes.read_frames(
            self.labels[0], results[0], self.scenes, self.topics.class_map, notes, needs_all=self.needs_all
        )
        for key, *frame in frames:
            yield key, self._evaluated(*frame, is_nuscenes=True)

    def _from_waymo(self, results: Sequence[Path], notes: list[str]) -> Evaluated:
        if self.protocol != "waymo" or len(results) > 1:
            raise InputError("A Waymo result file is scored alone, by --protocol waymo.")
        for key, frames in groupby(waymo.read_frames(self.labels[0], results[0], notes), itemgetter(0)):
            yield key, pooled((key, self._evaluated(*frame, is_nuscenes=False)) for _, *frame in frames)

    def _evaluated(self, labels: ObjectTable, detections: ObjectTable, *, is_nuscenes: bool) -> Official:
        evaluation: Official
        if self.protocol == "nuscenes":
            evaluation = NuScenesEvaluation(None if is_nuscenes else KITTI_CLASSES, has_all_errors=is_nuscenes)
        else:
            evaluation = KittiEvaluation() if self.protocol == "kitti" else WaymoEvaluation()
        class_map = {} if is_nuscenes else self.topics.class_map
        evaluation.add(_renamed(labels, class_map), _renamed(detections, class_map))
        return evaluation

    def _from_bags(self, results: Sequence[Path], notes: list[str], progress: Progress) -> Evaluated:
        found = [bag for path in results for bag in listed_bags(path)]
        labelled = [bag for path in self.labels for bag in listed_bags(path)] or found
        if len(labelled) != len(found):
            raise InputError(f"There are {len(found)} bags of detections, and {len(labelled)} of labels.")
        left_out: Counter[str] = Counter()
        scored = unanswered = 0
        for index, paths in enumerate(zip(labelled, found, strict=True)):
            omissions = Omissions(self.topics.detections[0])
            for position, (frame, reasons) in enumerate(
                paired_frames(*paths, self.topics, self.rig, notes, progress)
            ):
                ((topic, answer),) = frame.answers.items()
                try:
                    if trouble := frame.blames[topic].trouble:
                        raise LeftOutError(trouble)
                    aligner = FrameAligner(frame, self.topics)
                    placed = aligner.placed(answer.objects)
                    reasons.compare(topic, aligner.labels, placed, answer.objects.header.frame_id)
                    yield (index, position), protocols.evaluate(self.protocol, aligner, placed)
                except (LeftOutError, NoTransformError) as cause:
                    left_out[str(cause)] += 1
                    omissions.add(frame, str(cause))
                else:
                    omissions.add(frame)
                    scored, unanswered = scored + 1, unanswered + (answer.delivery != "answered")
            omissions.check(paths[1])
        if not scored:
            why = next(iter(left_out), f"{self.topics.labels} has no messages")
            raise InputError(f"No frame of '{results[0]}' can be scored: {why}.")
        notes += [
            f"{counted(count, 'frames', 'were')} not scored: {cause}." for cause, count in left_out.items()
        ]
        if unanswered:
            notes.append(
                f"{unanswered} of {scored} frames have no detections under their stamp, so all is missed there."
            )


def pooled(frames: Evaluated) -> Official:
    _, first = next(frames)
    evaluation = first.pooling(())
    evaluation.absorb(first)
    for _, frame in frames:
        evaluation.absorb(frame)
    return evaluation


def _renamed(sightings: ObjectTable, class_map: Mapping[str, str]) -> ObjectTable:
    if not class_map:
        return sightings
    return replace(
        sightings, classes=np.array([class_map.get(name, name) for name in sightings.classes], dtype=str)
    )


def paired_frames(
    labels: Path,
    results: Path,
    settings: MonitorSettings,
    stated: RigFile | None,
    notes: list[str],
    progress: Progress,
) -> Iterator[tuple[PairedFrame, Reasons]]:
    """By stamp alone, however long the detector took and whenever each bag was recorded."""
    roles, messages = {name: each.role for name, each in settings.sources().items()}, []
    frames: list[PairedFrame] = []
    with ExitStack() as stack:
        recordings = []
        for path, wanted in {results: settings.detections[0], labels: settings.reference}.items():
            bag = stack.enter_context(open_bag(path))
            notes += bag.notes
            own = settings if labels == results else replace(settings, labels=wanted, detections=(wanted,))
            recordings.append(recording := Recording(bag, own, stated))
            if path == results:
                check_bag(bag, own)
                recording.check()
            else:
                bag.find(wanted)
            # From a bag of labels, the ledger is not the one that the detector met.
            unread = (Role.HEALTH, Role.WATERMARK, *([] if path == results else [Role.LEDGER]))
            topics = {each for each in recording.topics() if roles.get(each.name) not in unread}
            for message in filter(None, map(recording.truth.mend, bag.messages(topics))):
                with message.naming_errors():
                    messages.append((_stamp(message, roles.get(message.topic)), message))
        with_tf = [each for each in recordings if any(topic.stream.is_tf for topic in each.bag.topics)]
        pairing = Pairing(settings, frames.append, rig=(with_tf or recordings)[-1].rig)
        recordings[0].inform(pairing)
        if labels != results and recordings[-1].keeps_up_with_labels():
            pairing.sensors_keep_up[settings.detections[0]] = True
    for stamp, message in progress(sorted(messages, key=lambda each: each[0]), len(messages)):
        pairing.advance(stamp or None)
        with message.naming_errors():
            pairing.feed(message)
        yield from ((frame, pairing.reasons) for frame in frames)
        frames.clear()
    pairing.finish(is_complete=True)
    yield from ((frame, pairing.reasons) for frame in frames)
    heard, topic = pairing.reasons.classes, settings.detections[0]
    if cause := pairing.reasons.why_unscorable(topic):
        raise InputError(f"'{results}' cannot be scored: {cause}.")
    notes += [
        *class_mismatch(f"on {topic}", heard[topic], heard[settings.reference]),
        *pairing.reasons.of_messages(),
    ]


def _stamp(message: Message, role: Role | None) -> int:
    if role is Role.META:
        return LabelMeta.decode(message.data).stamp
    if role is Role.LEDGER:
        record = Record.decode(message.data)
        return record.received if record.latched else record.input_stamp or record.received
    return 0 if message.stream.is_static_tf else message.stamp or 0
