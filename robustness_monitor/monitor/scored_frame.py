"""What became of each box of a scored frame, for those who look at it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corruption_injector.geometry.tf_tree import NoTransformError
from corruption_injector.geometry.transform import IDENTITY, Transform
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.markers import Layer, encode_markers

from ..scoring.matching import Matches, match_frame
from .frame_aligner import FrameAligner, LeftOutError
from .object_message import ObjectMessage
from .pairing import PairedFrame
from .settings import MonitorSettings
from .totals import Scored

Marks = NDArray[np.str_]

_GREY, _GREEN, _VIOLET, _RED = (0.8, 0.8, 0.8), (0.24, 0.86, 0.59), (0.78, 0.57, 1.0), (1.0, 0.36, 0.36)


class Judgement(NamedTuple):
    """One detector's answer at `min_score`, as precision and recall count it."""

    detections: ObjectMessage
    detection_marks: Marks  # true, phantom or unscored
    label_marks: Marks  # found, missed or unscored


class ScoredFrame(NamedTuple):
    """A frame with each detector's matches, for the dashboard, markers and reports."""

    frame: PairedFrame
    header: Header  # of the frame that its boxes stand in
    labels: ObjectMessage | None
    judgements: dict[str, Judgement]  # by topic
    left_out: dict[str, str]  # why a topic has none
    to_header: Transform = IDENTITY  # from its boxes, whose z is up

    def markers(self) -> bytes:
        layers = _layer("labels", self.labels, _GREY) if self.labels else []
        for topic, (detections, marks, label_marks) in self.judgements.items():
            assert self.labels
            layers += _layer(f"{topic} detections", detections.select(marks != "phantom"), _GREEN)
            layers += _layer(f"{topic} phantoms", detections.select(marks == "phantom"), _VIOLET)
            layers += _layer(f"{topic} misses", self.labels.select(label_marks == "missed"), _RED)
        if self.to_header is not IDENTITY:
            layers = [replace(each, boxes=each.boxes.transformed(self.to_header)) for each in layers]
        return encode_markers(self.header, layers)


def judge(
    frame: PairedFrame,
    aligner: FrameAligner | None,
    outcomes: Mapping[str, Scored | str],
    settings: MonitorSettings,
) -> ScoredFrame:
    left_out = {topic: cause for topic, cause in outcomes.items() if isinstance(cause, str)}
    if aligner is None:
        return ScoredFrame(frame, frame.labels.header, None, {}, left_out)
    judgements = {}
    for topic in (each for each in settings.answers if each not in left_out):
        with suppress(LeftOutError, NoTransformError):  # only the clean detections are still untried
            placed, scored = aligner.placed(frame.answers[topic].objects), outcomes.get(topic)
            if isinstance(scored, Scored):
                matches = scored.matches
            else:
                matches = match_frame(aligner.truth_for(placed), placed.sightings, settings.rules)
            judgements[topic] = _judgement(aligner.labels, placed, matches, settings.rules.min_score)
    return ScoredFrame(
        frame,
        Header(frame.labels.header.stamp, aligner.frame_id),
        aligner.labels,
        judgements,
        left_out,
        aligner.to_own_frame,
    )


def _judgement(
    labels: ObjectMessage, placed: ObjectMessage, matches: Mapping[str, Matches], min_score: float
) -> Judgement:
    label_marks, marks = (np.full(len(each.sightings), "unscored") for each in (labels, placed))
    for each in matches.values():
        assert each.places
        wanted, chosen, claimed = each.places
        label_marks[wanted] = "missed"
        label_marks[claimed[each.scores[each.is_true] >= min_score]] = "found"
        marks[chosen] = np.where(each.is_true, "true", "phantom")
    is_confident = placed.sightings.scores >= min_score
    return Judgement(placed.select(is_confident), marks[is_confident], label_marks)


def _layer(name: str, objects: ObjectMessage, colour: tuple[float, float, float]) -> list[Layer]:
    return [] if objects.boxes is None else [Layer(name, objects.boxes, colour)]
