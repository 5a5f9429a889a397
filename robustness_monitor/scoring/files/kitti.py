"""KITTI's text files: a folder with one for each frame, or one file of the tracking set."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

import numpy as np

from corruption_injector.datasets.kitti.labels import OBJECT_COLUMNS, class_name
from corruption_injector.datasets.kitti.text import TextRow, number_table, read_rows
from corruption_injector.errors import InputError
from corruption_injector.files import require_path

from ..object_table import NOTHING_SEEN, ObjectTable
from ..score_scales import LARGEST_LOGIT, ScoreScale

_TRACKING_COLUMNS = 2  # frame and track id, ahead of the object's own
_NO_ALPHA = -10

Frames = list[tuple[ObjectTable, ObjectTable]]


def read_frames(
    labels: Path, detections: Path, split: Path | None, notes: list[str], *, needs_all: bool = False
) -> Frames:
    """Each labelled frame with its detections. One without a result file has none, unless `needs_all`."""
    wanted, found = (
        read_sightings(labels, "labels", has_scores=False),
        read_sightings(detections, "detections", has_scores=True),
    )
    # A tracking file has no row for a frame with nothing in it.
    numbers = sorted(wanted if labels.is_dir() else range(max([*wanted, *found], default=-1) + 1))
    if split is not None:
        numbers = _listed(split, set(numbers), labels)
    elif strays := len(found.keys() - set(numbers)):
        notes.append(f"{strays} frames in '{detections}' have no labels, and are not scored.")
    if not numbers:
        raise InputError(f"'{labels}' has no frame to score. Name a folder of files such as 000001.txt.")
    if detections.is_dir() and (silent := len(set(numbers) - found.keys())):
        advice = " If they are not meant to be scored, add --split." * (split is None)
        lack = f"{silent} of {len(numbers)} frames have no file in '{detections}'"
        if needs_all:
            raise InputError(
                f"{lack}, such as {min(set(numbers) - found.keys()):06}.txt, so the run may be unfinished. "
                f"If the detector found nothing there, give each an empty file.{advice}"
            )
        notes.append(f"{lack}, so all is missed there.{advice}")
    return [(wanted.get(number, NOTHING_SEEN), found.get(number, NOTHING_SEEN)) for number in numbers]


def in_3d(frames: Frames, notes: list[str]) -> Frames:
    """For the other protocols, which need 3D boxes and scores from 0 to 1."""
    if any(np.isnan(found.boxes).any() for _, found in frames):
        raise InputError("Some detections have no 3D box, so only --protocol kitti can score them.")
    convert = to_probabilities([found for _, found in frames], "the detections", notes)
    return [(wanted, convert(found)) for wanted, found in frames]


def to_probabilities(
    tables: Iterable[ObjectTable], owner: str, notes: list[str]
) -> Callable[[ObjectTable], ObjectTable]:
    """Return what brings the scores of these tables to 0 to 1, from logits or percentages."""
    scores = np.concatenate([[0], *(table.scores for table in tables)])
    if (scale := ScoreScale.of(scores)) is ScoreScale.LOGITS and scores.max() > LARGEST_LOGIT:
        raise InputError(
            f"The scores of {owner} run to {scores.max():g}, and are neither logits nor percentages. "
            "Scale them to 0 to 1."
        )
    if scale is not ScoreScale.PROBABILITIES:
        notes.append(f"Some scores of {owner} lie outside 0 to 1, so all were taken for {scale.name.lower()}.")
    return lambda table: replace(table, scores=scale.probabilities(table.scores))


def read_sightings(path: Path, what: str, *, has_scores: bool) -> dict[int, ObjectTable]:
    require_path(path, f"path of the {what}")
    if path.is_dir():
        files = [file for file in path.iterdir() if file.suffix.lower() == ".txt" and file.stem.isdecimal()]
        if not files and (
            inner := next((each for each in (path / "data", path / "label_2") if each.is_dir()), None)
        ):
            return read_sightings(inner, what, has_scores=has_scores)
        if not files and any(not entry.name.startswith(".") for entry in path.iterdir()):
            raise InputError(f"'{path}' has no KITTI {what}: no file is named like 000001.txt.")
        by_frame, first = {int(file.stem): read_rows(file, "KITTI file") for file in sorted(files)}, 0
    else:
        by_frame, first = {}, _TRACKING_COLUMNS
        for row in read_rows(path, "KITTI file"):
            by_frame.setdefault(row.whole_number(0) if len(row.words) > OBJECT_COLUMNS else -1, []).append(row)
    # One table for all frames, as most of NumPy's time goes on starting a call.
    everything = _sightings([row for rows in by_frame.values() for row in rows], first, has_scores)
    ends = accumulate(map(len, by_frame.values()))
    return {
        number: everything[end - len(rows) : end]
        for (number, rows), end in zip(by_frame.items(), ends, strict=True)
    }


def _check_length(row: TextRow, first: int, has_scores: bool) -> None:
    length = first + OBJECT_COLUMNS
    if has_scores and len(row.words) == length:
        raise row.error(
            "a detection needs its score as a last value. Are labels and detections the other way round?"
        )
    row.expect_length(*((length + 1,) if has_scores else (length, length + 1)))


def _sightings(rows: Sequence[TextRow], first: int, has_scores: bool) -> ObjectTable:
    width = OBJECT_COLUMNS - 1 + has_scores
    for row in rows:
        if len(row.words) != first + 1 + width:
            _check_length(row, first, has_scores)
    table = number_table(rows, first + 1, first + 1 + width)
    truncations, occlusions, alphas, *_, height, across, length, x, y, z, heading = table[
        :, : OBJECT_COLUMNS - 1
    ].T
    # From the bottom centre in camera axes (x right, y down, z forward) to the centre with z up.
    boxes = np.column_stack([z, -x, height / 2 - y, length, across, height, -heading - math.pi / 2])
    boxes[(boxes[:, 3:6] <= 0).any(axis=1)] = np.nan  # the placeholders of a 2D detection or a DontCare
    return ObjectTable.of(
        [class_name(row.words[first]) for row in rows],
        scores=table[:, -1] if has_scores else np.ones(len(rows)),
        boxes=boxes,
        image_boxes=table[:, 3:7],
        alphas=np.where(alphas == _NO_ALPHA, np.nan, alphas),
        truncations=truncations,
        occlusions=occlusions,
        ids=[_track_id(row.words[1]) if first else "" for row in rows],
    )


@lru_cache(4096)
def _track_id(word: str) -> str:
    """7, 07 and 7.0 are one id, and a negative one is none."""
    try:
        number = Decimal(word)
        return "" if number < 0 else str(int(number)) if number < 10**40 and number == int(number) else word
    except InvalidOperation:
        return "" if word.lower() == "nan" else word


def _listed(split: Path, labelled: set[int], labels: Path) -> list[int]:
    numbers = []
    for row in read_rows(split, "split file"):
        row.expect_length(1)
        if row.whole_number(0) not in labelled:
            raise row.error(f"'{labels}' has no labels for frame {row.words[0]}.")
        numbers.append(row.whole_number(0))
    return sorted(set(numbers))
