"""One topic's tracks beside the labels, frame by frame through one recording."""

from collections import Counter

import numpy as np

from corruption_injector.geometry.tf_tree import NoTransformError

from ..scoring.matching import Rules
from ..scoring.track_overlaps import TrackedFrame, TrackIdError, by_kitti_rules, by_monitor_rules
from ..scoring.tracking import Similarity, why_too_large
from .frame_aligner import FrameAligner, LeftOutError
from .object_message import ObjectMessage


class TrackLog:
    """The frames of one sequence, or the cause why it has no tracking scores.

    All frames go by one set of rules. So they wait for the first answer, which shows whether the tracks are
    in an image, and for the first label, which shows whether it is KITTI's.
    """

    def __init__(self, topic: str, rules: Rules, min_score: float | None = None) -> None:
        self.frames: list[TrackedFrame] = []
        self.cause: str | None = None
        self._topic, self._rules, self._min_score = topic, rules, min_score
        self._waiting: list[tuple[FrameAligner, ObjectMessage | None]] = []
        self._first_answer: ObjectMessage | None = None
        self._is_kitti: bool | None = None
        self._label_ids: Counter[str] = Counter()
        self._labelled_frames = 0

    @property
    def similarity(self) -> Similarity | None:
        if self._first_answer is None:
            return None
        return "image_iou" if self._first_answer.boxes is None else "centre_distance"

    def add(self, aligner: FrameAligner) -> None:
        """Take the next frame. Raises as the aligner does if its tracks cannot be placed."""
        if self.cause:
            return
        answer, labels, placed = aligner.frame.answers[self._topic], aligner.labels.sightings, None
        if answer.delivery == "answered":
            placed = aligner.placed(answer.objects)
            self._first_answer = self._first_answer or placed
        if len(labels):
            self._label_ids.update(set(labels.ids.tolist()))
            self._labelled_frames += 1
            if self._is_kitti is None:
                self._is_kitti = bool(np.isfinite(labels.truncations).any())
        self._waiting.append((aligner, placed))
        if self._first_answer and self._is_kitti is not None:
            self._catch_up()

    def finish(self) -> None:
        self._catch_up()
        if self._labelled_frames > 1 and max(self._label_ids.values()) == 1:
            self.cause = self.cause or "no label's id is in two frames, so the labels are no tracks"
        self.cause = self.cause or why_too_large(self.frames)

    def _catch_up(self) -> None:
        for aligner, placed in self._waiting:
            stamp = aligner.labels.header.stamp
            try:
                tracks = placed or (self._first_answer or aligner.labels).emptied(stamp)
                self.frames.append(self._compared(aligner, tracks))
            except (TrackIdError, LeftOutError, NoTransformError) as error:
                self.cause = f"{error} (at stamp {stamp / 1e9:.3f})"
                break
        self._waiting.clear()

    def _compared(self, aligner: FrameAligner, placed: ObjectMessage) -> TrackedFrame:
        truth, tracks = aligner.truth_for(placed), placed.sightings
        if self._min_score is not None:
            tracks = tracks[tracks.scores >= self._min_score]
        if self._is_kitti and truth.is_in_image and truth.view:
            return by_kitti_rules(truth.labels, tracks, truth.view.dont_care, self._rules.classes)
        return by_monitor_rules(truth, tracks, self._rules)
