"""Tracking scores. A cell stores each frame's overlaps, and each trial is one sequence of a pool."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np

from ...monitor.track_log import TrackLog
from ...scoring.track_overlaps import TrackedFrame, TrackOverlaps
from ...scoring.tracking import SequenceCounts, count_sequence, pooled_scores
from .part import GOOD_SHARE, Figure, Meaning, Part

PROTOCOL = "tracking"
_SHARES = {"hota": "HOTA", "deta": "DetA", "assa": "AssA", "loca": "LocA", "mota": "MOTA", "idf1": "IDF1"}
_SWITCHES = "id_switches"
METRICS = (*_SHARES, _SWITCHES)
_HOLDER = METRICS[0]  # the one part that stores the frames
SEQUENCES_KEPT = 4096
_COUNTED: dict[bytes, SequenceCounts] = {}


class TrialFrame(NamedTuple):
    """A stored frame, and the sequence that it is in."""

    recording: int
    trial: int
    stored: str


def track_parts(log: TrackLog, stamps: list[int], touched: list[bool]) -> dict[str, Part]:
    log.finish()
    parts = {}
    for name in METRICS:
        meaning = Meaning(better="lower") if name == _SWITCHES else GOOD_SHARE
        if log.cause:
            parts[name] = Part(meaning=meaning, pooling=name, withheld=log.cause)
            continue
        parts[name] = Part(
            meaning=meaning,
            pooling=name,
            values=list(map(_stored, log.frames)) if name == _HOLDER else [],
            frames=stamps,
            # An id that is lost in an outage shows as a switch only after it.
            touched=[True] * len(stamps) if name == _SWITCHES else touched,
        )
    return parts


def stored_frames(parts: Mapping[str, Part]) -> list[str]:
    """Return the values that all of a topic's tracking parts share."""
    return parts[_HOLDER].values


def track_figure(name: str) -> Figure | None:
    """Return the function that pools frames, or None for another kind of metric."""
    return _switches if name == _SWITCHES else partial(_share, _SHARES[name]) if name in _SHARES else None


def _share(name: str, frames: Sequence[TrialFrame]) -> float | None:
    """The mean over the classes that have labels."""
    trials = [trial for own in _by_recording(frames) for trial in own]
    figures = [getattr(each, name) for each in pooled_scores(trials).values()]
    return fmean(figures) / 100 if figures and None not in figures else None


def _switches(frames: Sequence[TrialFrame]) -> float | None:
    """The sum over recordings of the mean over seeds, so that more seeds do not make more switches."""
    recordings = [(pooled_scores(trials).values(), len(trials)) for trials in _by_recording(frames)]
    counts = [each.IDSW / seeds for classes, seeds in recordings for each in classes]
    return sum(counts) if counts else None


def _by_recording(frames: Sequence[TrialFrame]) -> list[list[SequenceCounts]]:
    grouped: defaultdict[int, defaultdict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for frame in frames:
        grouped[frame.recording][frame.trial].append(frame.stored)
    return [list(map(_counted, trials.values())) for trials in grouped.values()]


def _counted(frames: Sequence[str]) -> SequenceCounts:
    """Every metric asks for the same sequences, and every point for the clean ones."""
    if (key := hashlib.sha256("".join(frames).encode()).digest()) not in _COUNTED:
        if len(_COUNTED) >= SEQUENCES_KEPT:
            _COUNTED.clear()
        _COUNTED[key] = count_sequence(list(map(_restored, frames)))
    return _COUNTED[key]


def _stored(frame: TrackedFrame) -> str:
    """Most similarities are 0, and are left out."""
    sparse = {
        name: (labels, tracks, np.flatnonzero(alike).tolist(), alike[alike != 0].tolist())
        for name, (labels, tracks, alike) in frame.items()
    }
    return json.dumps(sparse, separators=(",", ":"))


def _restored(text: str) -> TrackedFrame:
    frame = {}
    for name, (labels, tracks, places, values) in json.loads(text).items():
        frame[name] = TrackOverlaps(labels, tracks, np.zeros((len(labels), len(tracks))))
        frame[name].similarities.put(places, values)
    return frame
