"""A tracker's KITTI files, one for each sequence, scored by KITTI's rules."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from corruption_injector.counting import counted
from corruption_injector.datasets.kitti.labels import OBJECT_COLUMNS
from corruption_injector.datasets.kitti.text import read_rows
from corruption_injector.errors import InputError
from corruption_injector.files import require_path

from ..kitti import DONT_CARE
from ..object_table import NOTHING_SEEN, ObjectTable
from ..track_overlaps import TrackedFrame, TrackIdError, by_kitti_rules
from ..tracking import CLASSES, TrackingResult
from .kitti import read_sightings

_Frames = dict[int, ObjectTable]


def score_kitti_tracks(
    labels: Sequence[Path],
    tracks: Sequence[Path],
    *,
    split: Path | None = None,
    classes: Sequence[str] = CLASSES,
    class_map: Mapping[str, str] | None = None,
    min_score: float | None = None,
    notes: list[str] | None = None,
) -> TrackingResult:
    """Pool the sequences of each pair of paths: two tracking files, or folders of them that pair by name."""
    if len(labels) != len(tracks):
        raise InputError("Give one --labels for each --detections.")
    notes, sequences = [] if notes is None else notes, []
    for pair in (each for paths in zip(labels, tracks, strict=True) for each in _paired_files(*paths, split)):
        wanted = _read(pair[0], "labels", classes, class_map or {}, None, notes)
        found = _read(pair[1], "tracks", classes, class_map or {}, min_score, notes)
        _check_pair(wanted, found, pair[1], classes, notes)
        sequences.append(_tracked(wanted, found, pair, classes))
    return TrackingResult.of(sequences, "image_iou", classes)


def _paired_files(labels: Path, tracks: Path, split: Path | None) -> list[tuple[Path, Path]]:
    require_path(labels, "path of the labels")
    require_path(tracks, "path of the tracks")
    if not (labels.is_dir() or tracks.is_dir()):
        if split:
            raise InputError("--split chooses among the sequences of two folders. Leave it out.")
        return [(labels, tracks)]
    wanted, found = _by_name(labels, "label_02"), _by_name(tracks, "data")
    if split:
        names = {_name(row.words[0].removesuffix(".txt")) for row in read_rows(split, "split file")}
    else:
        names = {*found} if not tracks.is_dir() else {*wanted} if not labels.is_dir() else {*wanted, *found}
    for path, files in ((labels, wanted), (tracks, found)):
        if missing := sorted(names - files.keys()):
            advice = " To score only some, list them in a file for --split." * (split is None)
            raise InputError(f"'{path}' has no file for sequence {', '.join(missing[:5])}.{advice}")
    if not names:
        raise InputError(f"'{split}' lists no sequence.")
    return [(wanted[name], found[name]) for name in sorted(names)]


def _by_name(path: Path, inner: str) -> dict[str, Path]:
    if not path.is_dir():
        return {_name(path.stem): path}
    folder = path / inner if (path / inner).is_dir() else path
    files = [
        each for each in sorted(folder.iterdir()) if each.suffix.lower() == ".txt" and each.stem.isdecimal()
    ]
    if not files:
        raise InputError(f"'{path}' has no KITTI tracking files: none is named like 0001.txt.")
    _check_format(next((each for each in files if each.stat().st_size), files[0]))
    if len(named := {_name(each.stem): each for each in files}) < len(files):
        raise InputError(f"'{folder}' has two files for one sequence, such as 1.txt and 0001.txt. Remove one.")
    return named


def _name(text: str) -> str:
    return f"{int(text):04d}" if text.isdecimal() else text


def _check_format(path: Path) -> None:
    for row in read_rows(path, "KITTI file")[:1]:
        if len(row.words) in (OBJECT_COLUMNS, OBJECT_COLUMNS + 1) and row.words[0][0].isalpha():
            raise row.error("this is the object format, which has no ids. A row must start with frame and id.")


def _read(
    path: Path,
    what: str,
    classes: Sequence[str],
    class_map: Mapping[str, str],
    min_score: float | None,
    notes: list[str],
) -> _Frames:
    _check_format(path)
    frames, nameless, named = {}, 0, 0
    for number, table in read_sightings(path, what, has_scores=min_score is not None).items():
        table = replace(table, classes=np.array([class_map.get(each, each) for each in table.classes], str))
        is_scored, has_id = np.isin(table.classes, classes), table.ids != ""
        nameless, named = nameless + int((is_scored & ~has_id).sum()), named + int((is_scored & has_id).sum())
        is_kept = has_id | (table.classes == DONT_CARE)
        frames[number] = table[is_kept if min_score is None else is_kept & (table.scores >= min_score)]
    if nameless and not named:
        raise InputError(f"The {what} in '{path}' have no ids: the second column is negative throughout.")
    if nameless:
        notes.append(
            f"In '{path}', {counted(nameless, 'rows', 'were')} left out for a negative id, as KITTI does."
        )
    return frames


def _check_pair(wanted: _Frames, found: _Frames, path: Path, classes: Sequence[str], notes: list[str]) -> None:
    labelled, tracked = (
        {name for table in side.values() for name in table.classes.tolist()} for side in (wanted, found)
    )
    if DONT_CARE in tracked - labelled:
        raise InputError(f"'{path}' has DontCare rows. Are labels and detections the other way round?")
    if tracked and tracked.isdisjoint([*labelled, *classes]):
        raise InputError(
            f"'{path}' has only the classes {', '.join(sorted(tracked))}, and the labels none of them. "
            f"Rename them, as in --class-map {min(tracked)}={classes[0]}."
        )
    sizes = [table.image_boxes[:, 2:] - table.image_boxes[:, :2] for table in found.values() if len(table)]
    if sizes and not (np.concatenate(sizes) > 0).all(axis=1).any():
        raise InputError(f"The tracks in '{path}' have no image boxes, which are what KITTI scores.")
    if late := sum(number > max(wanted, default=-1) for number in found):
        notes.append(
            f"'{path}' goes on for {counted(late, 'frames')} after the last label. Its tracks are false there."
        )


def _tracked(
    wanted: _Frames, found: _Frames, paths: tuple[Path, Path], classes: Sequence[str]
) -> list[TrackedFrame]:
    """A frame with neither labels nor tracks changes no figure."""
    frames = []
    for number in sorted({*wanted, *found}):
        labels, tracks = wanted.get(number, NOTHING_SEEN), found.get(number, NOTHING_SEEN)
        try:
            frames.append(
                by_kitti_rules(labels, tracks, labels.image_boxes[labels.classes == DONT_CARE], classes)
            )
        except TrackIdError as error:
            raise InputError(
                f"'{paths[1]}' cannot be scored against '{paths[0]}': {error} (frame {number})."
            ) from None
    return frames
