"""One frame's detections against its labels: by centre distance over the ground, or by overlap in an image."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from corruption_injector.geometry.pinhole import project
from corruption_injector.geometry.transform import Floats
from corruption_injector.kernels import kernel

from .object_table import ObjectTable
from .overlap import image_ious, shares_inside

Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]

# As in KITTI's own protocol, calling a van a car is neither right nor wrong.
LOOKALIKES = {"car": "van", "pedestrian": "person_sitting"}
LEAST_IMAGE_OVERLAP = 0.5


@dataclass(frozen=True)
class Rules:
    """The classes, distances and least score by which detections are matched to labels."""

    classes: tuple[str, ...] = ("car",)
    match_distance: float = 2.0
    max_range: float = 40.0
    min_score: float = 0.5  # for precision and recall; AP takes every detection


class LabelledView(NamedTuple):
    """The camera whose field of view limits a frame's labels."""

    projection: Floats
    width: int
    height: int
    dont_care: Floats  # rows of left, top, right and bottom

    def covers(self, centres: Floats) -> Mask:
        columns, rows = project(self.projection, centres).T
        is_covered = (columns >= 0) & (columns < self.width)
        for left, top, right, bottom in self.dont_care:
            is_covered &= (columns < left) | (columns > right) | (rows < top) | (rows > bottom)
        return np.asarray(is_covered)


class Truth(NamedTuple):
    """One frame's labels, and which of them must be found."""

    labels: ObjectTable
    is_wanted: Mask  # to miss any other label is no fault, and neither is to find it
    view: LabelledView | None = None
    is_in_image: bool = False


class Matches(NamedTuple):
    """One class's wanted labels in a frame, and the detections that count. Unknown ranges are NaN."""

    label_ranges: Floats
    scores: Floats
    is_true: Mask
    ranges: Floats  # a true one has its label's
    offsets: Floats  # between centres; 0 for a false one
    uncertainties: Floats
    # Where in their frame's lists are the wanted labels, the detections, and the label of each true one.
    places: tuple[Indices, Indices, Indices] | None = None


def match_frame(truth: Truth, detections: ObjectTable, rules: Rules) -> dict[str, Matches]:
    labels = truth.labels
    label_ranges, ranges = (np.hypot(each.boxes[:, 0], each.boxes[:, 1]) for each in (labels, detections))
    if truth.is_in_image:
        gaps, offsets, may_be_false = _in_image(truth, detections)
        limit = np.nextafter(1 - LEAST_IMAGE_OVERLAP, 1)
    else:
        gaps = offsets = cdist(detections.boxes[:, :2], labels.boxes[:, :2])
        limit, may_be_false = rules.match_distance, ranges <= rules.max_range
        if truth.view is not None:
            may_be_false &= truth.view.covers(detections.boxes[:, :3])
    is_wanted = truth.is_wanted & ~(label_ranges > rules.max_range)
    order = np.argsort(-detections.scores, kind="stable")

    matches = {}
    for name in rules.classes:
        is_own = labels.classes == name
        wanted = np.flatnonzero(is_own & is_wanted)
        is_excused = (is_own & ~is_wanted) | (labels.classes == LOOKALIKES.get(name, "\0"))
        chosen = order[detections.classes[order] == name]
        own_gaps = gaps.take(chosen, axis=0)
        claims = claim_nearest(own_gaps.take(wanted, axis=1), limit)
        counts = (claims >= 0) | (may_be_false[chosen] & ~(own_gaps[:, is_excused] < limit).any(axis=1))
        chosen, is_true, claimed = chosen[counts], claims[counts] >= 0, wanted[claims[claims >= 0]]
        own_ranges, own_offsets = ranges[chosen], np.zeros(len(chosen))
        if not truth.is_in_image:  # in an image false ones have no range, so true ones get none either
            own_ranges[is_true] = label_ranges[claimed]
        own_offsets[is_true] = offsets[chosen[is_true], claimed]
        matches[name] = Matches(
            np.full(len(wanted), np.nan) if truth.is_in_image else label_ranges[wanted],
            detections.scores[chosen],
            is_true,
            own_ranges,
            own_offsets,
            detections.uncertainties[chosen],
            (wanted, chosen, claimed),
        )
    return matches


@kernel
def claim_nearest(distances: Floats, limit: float) -> Indices:
    """Rows are detections, best first. Each takes the nearest label that is still free, or else gets -1."""
    claims, is_free = np.full(len(distances), -1), np.ones(distances.shape[1], np.bool_)
    for row in range(len(distances)):
        nearest = limit
        for column in range(len(is_free)):
            if is_free[column] and distances[row, column] < nearest:
                claims[row], nearest = column, distances[row, column]
        if claims[row] >= 0:
            is_free[claims[row]] = False
    return claims


def _in_image(truth: Truth, detections: ObjectTable) -> tuple[Floats, Floats, Mask]:
    found, wanted = detections.image_boxes, truth.labels.image_boxes
    offsets = cdist(*((boxes[:, :2] + boxes[:, 2:]) / 2 for boxes in (found, wanted)))
    regions = np.zeros((0, 4)) if truth.view is None else truth.view.dont_care
    may_be_false = shares_inside(found, regions).max(axis=1, initial=0) <= LEAST_IMAGE_OVERLAP
    return 1 - image_ious(found, wanted), offsets, may_be_false
