"""HOTA, MOTA and IDF1 of sequences of frames, by TrackEval."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import cache
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from corruption_injector.errors import InputError
from corruption_injector.messages.versioned import VersionedJson

from .track_overlaps import LEAST_SIMILARITY, TrackedFrame, TrackOverlaps

# What it declares would replace ROS 2's NumPy and our OpenCV. Its metrics need only NumPy and SciPy.
INSTALL = "pip install --no-deps trackeval==1.3.0"
CLASSES = ("car", "pedestrian")
MOST_IDS = 8000  # IDF1 takes four square tables of a sequence's ids, which is 2 GB at this many

Similarity = Literal["image_iou", "centre_distance"]
SequenceCounts = dict[str, list[Any]]  # by class, each metric's result


class TrackScores(BaseModel):
    """One class's figures under TrackEval's names, in percent or as counts."""

    HOTA: float
    DetA: float
    AssA: float
    LocA: float | None  # None: no track is near any label
    MOTA: float
    MOTP: float | None
    IDF1: float
    IDSW: int
    Frag: int
    CLR_TP: int
    CLR_FP: int
    CLR_FN: int


class TrackingResult(VersionedJson):
    """The figures of each class that has labels, pooled over sequences."""

    similarity: Similarity
    sequences: int
    classes: dict[str, TrackScores]

    @classmethod
    def of(
        cls, sequences: Sequence[Sequence[TrackedFrame]], similarity: Similarity, classes: Sequence[str]
    ) -> "TrackingResult":
        if cause := next(filter(None, map(why_too_large, sequences)), None):
            raise InputError(f"The tracks cannot be scored: {cause}.")
        if not (scores := pooled_scores(list(map(count_sequence, sequences)))):
            raise InputError(
                f"No label of {' or '.join(classes)} counts. Name yours with --class or --class-map."
            )
        return cls(similarity=similarity, sequences=len(sequences), classes=scores)


def count_sequence(frames: Sequence[TrackedFrame]) -> SequenceCounts:
    """Return what each metric makes of one sequence. An id means nothing outside it."""
    inputs = {name: _for_trackeval([each[name] for each in frames]) for name in (frames[0] if frames else ())}
    return {name: [each.eval_sequence(data) for each in trackeval_metrics()] for name, data in inputs.items()}


def pooled_scores(sequences: Sequence[SequenceCounts]) -> dict[str, TrackScores]:
    """Return the figures of each class that has labels."""
    names = dict.fromkeys(name for each in sequences for name in each)
    scores = {name: _pooled([each[name] for each in sequences if name in each]) for name in names}
    return {name: each for name, each in scores.items() if each.CLR_TP + each.CLR_FN}


def why_too_large(frames: Sequence[TrackedFrame]) -> str | None:
    for name in frames[0] if frames else ():
        labels = {each for frame in frames for each in frame[name].label_ids}
        tracks = {each for frame in frames for each in frame[name].track_ids}
        if (count := len(labels) + len(tracks)) > MOST_IDS:
            return f"one sequence has {count} {name} ids, and over {MOST_IDS} take too much memory. Split it"
    return None


@cache
def trackeval_metrics() -> tuple[Any, ...]:
    """Return TrackEval's three metrics, or say how to install it."""
    try:
        with redirect_stdout(io.StringIO()):  # it prints which of its data sets lack a library
            from trackeval.metrics import CLEAR, HOTA, Identity
    except ImportError as error:
        raise InputError(f"Tracking scores need TrackEval ({error}). Install it: {INSTALL}") from error
    settings = {"THRESHOLD": LEAST_SIMILARITY, "PRINT_CONFIG": False}
    return HOTA(), CLEAR(dict(settings)), Identity(dict(settings))


def _pooled(sequences: Sequence[Sequence[Any]]) -> TrackScores:
    found: dict[str, Any] = {}
    for metric, counts in zip(trackeval_metrics(), zip(*sequences, strict=True), strict=True):
        found |= metric.combine_sequences(dict(enumerate(counts)))
    figures: dict[str, Any] = {
        name: int(found[name]) if field.annotation is int else 100 * float(np.mean(found[name]))
        for name, field in TrackScores.model_fields.items()
    }
    # TrackEval calls a tracker that finds nothing perfectly placed.
    for name, pairs in (("LocA", "HOTA_TP"), ("MOTP", "CLR_TP")):
        figures[name] = figures[name] if np.any(found[pairs]) else None
    return TrackScores(**figures)


def _for_trackeval(frames: Sequence[TrackOverlaps]) -> dict[str, Any]:
    data: dict[str, Any] = {
        "num_timesteps": len(frames),
        "similarity_scores": [each.similarities for each in frames],
    }
    sides = {"gt": [each.label_ids for each in frames], "tracker": [each.track_ids for each in frames]}
    for side, ids in sides.items():
        numbers: dict[str, int] = {}
        data[f"{side}_ids"] = [
            np.array([numbers.setdefault(each, len(numbers)) for each in own], int) for own in ids
        ]
        data[f"num_{side}_ids"], data[f"num_{side}_dets"] = len(numbers), sum(map(len, ids))
    return data
