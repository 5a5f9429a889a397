"""A program's KITTI result files, as the messages that a detector would have published on a bag."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from corruption_injector.bags.bag_rig import read_rig
from corruption_injector.bags.reader import Bag
from corruption_injector.counting import counted
from corruption_injector.datasets.kitti.labels import OBJECT_COLUMNS
from corruption_injector.datasets.kitti.text import read_rows
from corruption_injector.errors import InputError
from corruption_injector.geometry.boxes import Boxes
from corruption_injector.geometry.pinhole import BODY_FROM_OPTICAL
from corruption_injector.geometry.transform import Transform
from corruption_injector.messages import types
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.label_meta import LabelMeta
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.objects import Objects
from corruption_injector.messages.topic_names import META_SUFFIX

from ..scoring.files.kitti import in_3d, read_sightings
from ..scoring.kitti import DONT_CARE
from ..scoring.object_table import NOTHING_SEEN, ObjectTable
from .kitti_camera import reference_camera
from .settings import LABELS_TOPIC

_OBJECT_ROW = re.compile(rf"\W*[a-z]\S*(\s+[-+.\d]\S*){{{OBJECT_COLUMNS - 1},{OBJECT_COLUMNS}}}\s*", re.I)
_TRACKING_ROW = re.compile(rf"\W*\d\S*\s+-?\d\S*\s+{_OBJECT_ROW.pattern}", re.I)
_SEQUENCE_DIGITS, _FRAME_DIGITS = 4, 6
_LENGTHS_WITH_SCORE = (OBJECT_COLUMNS + 1, OBJECT_COLUMNS + 3)


class _Files(NamedTuple):
    paths: list[Path]
    is_tracking: bool


class _Frame(NamedTuple):
    time: int
    header: Header
    scene: str
    camera: Transform  # from the results' axes to the labels' frame


def is_kitti_results(folder: Path) -> bool:
    """Whether a folder, or its data/, holds KITTI object results or a tracking results file."""
    return _result_files(folder) is not None


def results_as_messages(folder: Path, bag: Bag, labels_topic: str | None, topic: str) -> list[Message]:
    """Return a Detection3DArray for each of the bag's labelled frames, under the header of its labels.

    `bag` is the clean one. Rows without scores count as certain, and logits become 0 to 1.
    """
    if (files := _result_files(folder)) is None:
        raise InputError(f"'{folder}' has no KITTI results: files named like 000001.txt, or a tracking file.")
    frames = _labelled_frames(bag, labels_topic or LABELS_TOPIC)
    if files.is_tracking:
        files = files._replace(paths=[_sequence_file(files.paths, next(iter(frames.values())).scene)])
    found = _read(files)
    _check_names(folder, found.keys(), frames.keys(), is_tracking=files.is_tracking)
    stream = Stream.of(topic, types.DETECTIONS_3D)
    return [
        Message(stream, frame.time, _objects(found.get(number, NOTHING_SEEN), frame).encode())
        for number, frame in frames.items()
    ]


def _result_files(folder: Path) -> _Files | None:
    """Frames, sequences and pose files are all named by numbers, so their rows must tell them apart."""
    for place in (folder, folder / "data"):
        listed = sorted(place.iterdir()) if place.is_dir() else [place]
        paths = [each for each in listed if each.suffix.lower() == ".txt" and each.is_file()]
        numbered = [each for each in paths if each.stem.isdecimal()] if place.is_dir() else []
        if any(_OBJECT_ROW.fullmatch(_first_row(each)) for each in numbered):
            return _Files(numbered, False)
        if tracked := [each for each in paths if _is_tracking(each)]:
            return _Files(tracked, True)
        is_all_empty = len(numbered) > 1 and not any(map(_first_row, numbered))
        if is_all_empty or any(len(each.stem) >= _FRAME_DIGITS for each in numbered):
            return _Files(numbered, False)
    return None


def _first_row(path: Path) -> str:
    return next((" ".join(row.words) for row in read_rows(path, "result file")), "")


def _is_tracking(path: Path) -> bool:
    row = _first_row(path)
    return bool(_TRACKING_ROW.fullmatch(row)) if row else _is_sequence_name(path.stem)


def _is_sequence_name(name: str) -> bool:
    return name.isdecimal() and len(name) == _SEQUENCE_DIGITS


def _sequence_file(paths: list[Path], scene: str) -> Path:
    sequence = scene.rpartition(" ")[2]
    if named := [each for each in paths if each.stem == sequence]:
        return named[0]
    if len(paths) > 1 or (_is_sequence_name(sequence) and _is_sequence_name(paths[0].stem)):
        names = ", ".join(each.name for each in paths)
        raise InputError(f"The bag is {scene or 'one sequence'}, but '{paths[0].parent}' has results {names}.")
    return paths[0]


def _read(files: _Files) -> dict[int, ObjectTable]:
    source = files.paths[0] if files.is_tracking else files.paths[0].parent
    rows = (row for path in files.paths for row in read_rows(path, "result file"))
    has_scores = any(len(row.words) in _LENGTHS_WITH_SCORE for row in rows)
    tables = read_sightings(source, "results", has_scores=has_scores)
    if not files.is_tracking and len(tables) < len(files.paths):
        raise InputError(f"'{source}' has two files for one frame, such as 1.txt and 000001.txt. Remove one.")
    tables = {number: table[table.classes != DONT_CARE] for number, table in tables.items()}
    for number, table in tables.items():
        if np.isnan(table.boxes).any():
            raise InputError(f"In '{source}', frame {number} has a result without a 3D box. All need one.")
    scaled = in_3d([(NOTHING_SEEN, table) for table in tables.values()], [])
    return {number: table for number, (_, table) in zip(tables, scaled, strict=True)}


def _labelled_frames(bag: Bag, labels_topic: str) -> dict[int, _Frame]:
    """By their numbers in the data set, in the bag's order."""
    frames: dict[int, _Frame] = {}
    for name, frame in _named_frames(bag, labels_topic):
        if not name.isdecimal():
            raise InputError(
                f"The frames of '{bag.path}' have names such as '{name}' in their labels' source_frame, "
                "and KITTI results go by number. Use a bag that `convert` made from KITTI."
            )
        if frames.setdefault(int(name), frame) is not frame:
            raise InputError(f"'{bag.path}' has two frames numbered {name}. Use a bag of one sequence.")
    if not frames:
        raise InputError(f"'{bag.path}' has no message on {labels_topic} with a {META_SUFFIX} of its stamp.")
    return frames


def _named_frames(bag: Bag, labels_topic: str) -> Iterator[tuple[str, _Frame]]:
    labels = bag.find(labels_topic, types.DETECTIONS_3D)
    if bag.get(name := labels.name + META_SUFFIX) is None:
        raise InputError(f"'{bag.path}' has no {name} to name its frames by. Use a bag that `convert` made.")
    rig, topics = read_rig(bag), [labels, bag.find(name, types.STRING)]
    metas: dict[int, LabelMeta] = {}
    heads: dict[int, tuple[int, Header]] = {}
    for message in bag.messages([*topics, *(each for each in bag.topics if each.stream.is_tf)]):
        if message.stream.is_tf:
            rig.feed(message)
            continue
        if message.topic == labels.name:
            stamp = message.stamp or 0
            heads[stamp] = message.time, Header(stamp, message.frame_id or "")
        else:
            with message.naming_errors():
                meta = LabelMeta.decode(message.data)
            metas[stamp := meta.stamp] = meta
        if stamp in metas and stamp in heads:
            meta, (time, header) = metas.pop(stamp), heads.pop(stamp)
            camera = reference_camera(meta.view, header, rig.tf(labels.name, header.frame_id))
            yield meta.source_frame, _Frame(time, header, meta.scene or "", camera)


def _check_names(folder: Path, found: Collection[int], wanted: Collection[int], *, is_tracking: bool) -> None:
    """A program that counts the scans it gets is out of step after a lost one, so no frame may be missing.

    Only a tracking file may skip frames, as it has no way to list an empty one.
    """
    strays = sorted(set(found) - set(wanted))
    missing = [] if is_tracking else sorted(set(wanted) - set(found))
    causes = [f"frame {strays[0]} is not in the bag"] if strays else []
    causes += [f"frame {missing[0]} has no file"] if missing else []
    if causes:
        raise InputError(
            f"'{folder}' has results for {counted(len(found), 'frames')} and the bag has {len(wanted)}: "
            f"{', and '.join(causes)}. Number them by source_frame in the labels' meta"
            + ("." if is_tracking else ", and write an empty file for a frame without results.")
        )


def _objects(found: ObjectTable, frame: _Frame) -> Objects:
    boxes = Boxes.upright(found.boxes).transformed(frame.camera @ BODY_FROM_OPTICAL.inverse())
    classes, count = tuple(found.classes.tolist()), len(found)
    return Objects(
        frame.header, boxes, classes, found.scores, tuple(found.ids.tolist()), np.zeros((count, 6, 6))
    )
