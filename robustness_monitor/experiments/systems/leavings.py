"""Reads what a batch program has left in its folder, as messages on the recording's clock."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from corruption_injector.bags.reader import Bag, open_bag
from corruption_injector.bags.storage.files import is_recording
from corruption_injector.durations import SECOND
from corruption_injector.errors import InputError, suggest
from corruption_injector.keeper import Keeper
from corruption_injector.messages import types
from corruption_injector.messages.codecs import without_padding
from corruption_injector.messages.message import Message, Stream
from corruption_injector.rig.rig import Rig

from ...monitor.kitti_results import is_kitti_results, results_as_messages
from ...monitor.provenance import read_provenance
from ...scoring.files.trajectory import read_trajectory
from .. import fingerprints
from ..metrics.kept import digest, slimmed
from ..metrics.observation import Arrivals
from ..metrics.own import METRICS_FILE
from ..metrics.trajectory import POSE_FILE, pose_file_message
from ..outcome import Cell
from ..plan import Measures, Setup
from . import outside

KITTI_TOPIC = "/results"
_POSE_SUFFIXES = (".txt", ".tum", ".kitti")
_REACH = 10 * SECOND  # how far outside the recording an output's time may lie, and still be on its clock


class Leavings:
    """A batch program's folder: a bag, KITTI results, a pose file or metrics.json, or several of them."""

    def __init__(self, folder: Path, given: Bag, setup: Setup, rig: Rig, keeper: Keeper) -> None:
        """`given` is the bag that the program was run on."""
        self._folder, self._given, self._setup, self._rig, self._keeper = folder, given, setup, rig, keeper
        self._answers: dict[str, list[Message]] = {}
        self._streams: dict[str, Stream] = {}
        self._inputs: dict[str, Sequence[str]] = {}

    def read(self, clean: Cell | None, arrivals: Arrivals) -> tuple[Cell, dict[str, list[Message]]]:
        """The clean run shows which outputs there are. A faulted one may leave a topic empty."""
        measures = self._setup.measures
        try:
            if clean:
                self._read_known(clean)
                producers, paced_by = clean.producers, clean.paced_by
            else:
                measures = self._discover()
                outside.check_types(measures, self._streams.values())
                everything = [each.name for each in self._given.topics]
                producers = outside.describe_outputs(
                    measures,
                    list(self._streams.values()),
                    {topic: self._inputs.get(topic, everything) for topic in self._streams},
                    everything,
                    self._rig,
                    has_own_metrics=bool(measures.functions) or self._has_metrics_file,
                )
                paced_by = {
                    each.topic: outside.pacing_sensors(
                        each, self._answers.get(each.topic, ()), arrivals, self._rig
                    )
                    for each in producers
                }
            contents = self._contents()
            timed = {
                *measures.outputs,
                *measures.alarms,
                *(each.topic for each in producers if each.is_detector),
            }
            for topic in timed:
                self._answers[topic] = self._on_our_clock(self._answers[topic], paced_by[topic])
        except InputError as error:
            raise self._keeper.failure(str(error).rstrip(".") + ".") from error
        cell = outside.outside_cell(producers, self._answers, paced_by)
        cell.has_metrics_file = clean.has_metrics_file if clean else self._has_metrics_file
        cell.contents = contents
        cell.stated_inputs = tuple(sorted({topic for own in self._inputs.values() for topic in own}))
        return cell, self._answers

    def _contents(self) -> dict[str, str]:
        """Times are left out, as a timing fault moves them even for a program that ignores its sensor."""
        contents = {topic: digest(each.at(0) for each in own) for topic, own in self._answers.items()}
        if (path := self._folder / METRICS_FILE).is_file():
            contents[METRICS_FILE] = fingerprints.of_text(path.read_text(errors="replace"))[:16]
        return contents

    @property
    def _has_metrics_file(self) -> bool:
        return (self._folder / METRICS_FILE).exists()

    def _discover(self) -> Measures:
        """Where no output is named, it takes the lists of objects and the pose file that it finds."""
        measures = self._setup.measures
        if measures.trajectory_file:
            self._read_poses(measures.trajectory_file)
        if named := [topic for topic in measures.topics if topic not in self._streams]:
            self._read_bags(named)
            if missing := next((topic for topic in named if topic not in self._streams), None):
                raise InputError(
                    f"The program left no bag with {missing}. {suggest(missing, self._all_topics())}"
                )
        if measures.topics:
            return measures
        self._read_bags(None)
        if self._setup.labels and self._read_kitti_results():
            self._streams[KITTI_TOPIC] = Stream.of(KITTI_TOPIC, types.DETECTIONS_3D)
        measures = measures.model_copy(update={"detections": tuple(self._streams)})
        wants_poses = measures.truth or not (self._streams or self._has_metrics_file or measures.functions)
        if wants_poses and len(files := list(self._pose_files())) == 1:
            self._read_poses(files[0])
            return measures.model_copy(update={"trajectory_file": files[0]})
        if wants_poses:
            left = ", ".join(sorted(each.name for each in self._folder.iterdir())[:8]) or "nothing"
            raise InputError(
                f"The program left {left} in {{out}}. It should leave {METRICS_FILE}, a bag with detections, "
                "KITTI results for a labelled bag, or one pose file. Or name a topic or file to measure"
            )
        return measures

    def _read_known(self, clean: Cell) -> None:
        outputs = [each for each in clean.producers if each.msgtype]
        self._answers = {each.topic: [] for each in outputs}
        for producer in (each for each in outputs if each.msgtype == POSE_FILE):
            self._read_poses(producer.topic[1:])
        named = [each.topic for each in outputs if each.msgtype != POSE_FILE]
        if KITTI_TOPIC in named and not self._setup.measures.topics and not any(self._bags()):
            self._read_kitti_results()
        elif named and not any(self._bags()):
            raise InputError("The program left no bag, as it did in the clean run")
        else:
            self._read_bags(named)

    def _bags(self) -> Iterator[Path]:
        """A folder with metadata is one bag. Loose files are each their own."""
        for place in (self._folder, *sorted(each for each in self._folder.iterdir() if each.is_dir())):
            if (place / "metadata.yaml").exists():
                yield place
            else:
                yield from sorted(each for each in place.iterdir() if each.is_file() and is_recording(each))

    def _all_topics(self) -> list[str]:
        names = []
        for path in self._bags():
            with open_bag(path) as bag:
                names += [each.name for each in bag.topics]
        return names

    def _read_bags(self, named: Sequence[str] | None) -> None:
        found = set()
        for path in self._bags():
            with open_bag(path) as bag:
                if damage := next((each.damage for each in bag.storages if each.damage), None):
                    raise InputError(f"The bag that the program left is {damage}")
                for topic in bag.topics:
                    is_new_list = topic.msgtype in types.OBJECT_TYPES and not self._given.get(topic.name)
                    if not (is_new_list if named is None else topic.name in named):
                        continue
                    if topic.name in found:
                        raise InputError(f"The program left two bags with {topic.name}")
                    found.add(topic.name)
                    self._keep(topic.stream, bag.messages([topic]))
                    if provenance := read_provenance(bag, topic.name):
                        self._inputs[topic.name] = provenance.inputs

    def _keep(self, stream: Stream, messages: Iterator[Message]) -> None:
        is_whole = bool(self._setup.measures.functions)
        own = [each if is_whole else slimmed(each) for each in map(without_padding, messages)]
        if stream.is_tf and (recorded := self._given.get(stream.topic)):  # copied edges are not the program's
            copies = {without_padding(each).data for each in self._given.messages([recorded])}
            if all(each.data in copies for each in own):
                raise InputError(f"The {stream.topic} that the program left is only a copy of the recorded one")
        self._streams[stream.topic], self._answers[stream.topic] = stream, own

    def _read_kitti_results(self) -> bool:
        places = (self._folder, *sorted(each for each in self._folder.iterdir() if each.is_dir()))
        if folder := next(filter(is_kitti_results, places), None):
            self._answers[KITTI_TOPIC] = results_as_messages(
                folder, self._given, self._setup.labels, KITTI_TOPIC
            )
        return folder is not None

    def _pose_files(self) -> Iterator[str]:
        for path in sorted(self._folder.iterdir()):
            with suppress(InputError):
                if path.suffix.lower() in _POSE_SUFFIXES and len(read_trajectory(path)):
                    yield path.name

    def _read_poses(self, name: str) -> None:
        if not (self._folder / name).is_file():
            raise InputError(
                f"The program left no {name}. {suggest(name, (each.name for each in self._folder.iterdir()))}"
            )
        message = pose_file_message(self._folder / name, f"/{name}")
        self._streams[message.topic], self._answers[message.topic] = message.stream, [message]

    def _on_our_clock(self, messages: Sequence[Message], sensors: Sequence[str]) -> list[Message]:
        """An answer comes when its sensor's message did, or later, whatever log time the program gave it."""
        given, came = self._given, self._sensor_times(sensors)
        placed = []
        for message in messages:
            times = (message.time, came.get(message.stamp), message.stamp)
            time = next(
                (each for each in times if each and given.start - _REACH <= each <= given.end + _REACH), None
            )
            if time is None:
                raise InputError(
                    f"Neither the log times nor the stamps on {message.topic} are on the recording's clock. "
                    "Write each message at the log time of its input"
                )
            placed.append(message.at(max(time, came.get(message.stamp, given.start))))
        return sorted(placed, key=lambda each: each.time)

    def _sensor_times(self, sensors: Sequence[str]) -> Mapping[int | None, int]:
        came: dict[int | None, int] = {}
        for sensor in filter(None, map(self._given.get, sensors)):
            firsts = dict(reversed([(each.stamp, each.time) for each in self._given.messages([sensor])]))
            came |= {stamp: max(time, came.get(stamp, time)) for stamp, time in firsts.items()}
        return came
