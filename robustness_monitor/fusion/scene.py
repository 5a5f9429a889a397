"""All sources' objects of one moment in one table, and how alike any two of them are."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corruption_injector.geometry.pinhole import NEAR, camera_centre
from corruption_injector.geometry.transform import Floats
from corruption_injector.kernels import kernel

from .readings import Indices, PinholeView, Reading

ANY_CLASS = 0
# For a source that reports no covariance: metres, as a share of the footprint's mean side, and radians.
POSITION_SIGMA, YAW_SIGMA = 0.1, 0.1
# How far apart two sound detectors put one object, as shares of that side and of its height.
SLACK_ACROSS, SLACK_UP = 0.25, 0.5
SLACK_IN_IMAGE = 0.12  # of an image box's size
LENIENCE = 4.0  # times the covariance that a source reports: an error that it owns up to is no sign of a fault
LEAST_SIDE = 0.5
SPEED_SIGMA = 5.0  # m/s: what an object may have done between a reading's stamp and the moment
_FAR_APART = 16.0  # a squared Mahalanobis distance

Mask = NDArray[np.bool_]


class FusionScene(NamedTuple):
    """All sources' objects in one frame.

    Rows are objects, source by source. NaN marks what an object does not have.
    """

    sources: Indices
    classes: Indices
    scores: Floats
    boxes: Floats  # (N, 7)
    covariances: Floats  # (N, 4, 4)
    places: Floats  # (N, 7): x, y and z, then the spread xx, xy, yy and zz within which another is the same
    image_boxes: (
        Floats  # (sources, N, 5): in each camera's image, and the spread as a share of its size, squared
    )


def gather(readings: Sequence[Reading | None], classes: Sequence[Indices]) -> FusionScene:
    """`classes` are each reading's, as numbers."""
    counts = [len(each) for each in classes]
    sources, total = np.repeat(np.arange(len(readings)), counts), sum(counts)
    rows = [slice(end - count, end) for end, count in zip(accumulate(counts), counts, strict=True)]
    scores, boxes, reported = np.empty(total), np.full((total, 7), np.nan), np.zeros((total, 4, 4))
    drifts = np.zeros(total)
    for reading, own in zip(readings, rows, strict=True):
        if reading:
            scores[own], drifts[own] = reading.scores, (SPEED_SIGMA * reading.offset) ** 2
            if not reading.camera:
                boxes[own] = reading.boxes
                reported[own] = 0 if reading.covariances is None else reading.covariances
    gaps = usual_variances(boxes) * (reported.diagonal(0, 1, 2) == 0)
    reported[:, 0, 0] += drifts
    reported[:, 1, 1] += drifts
    owned_up = LENIENCE * reported[:, :3, :3]

    images = np.full((len(readings), total, 5), np.nan)
    for source, reading in enumerate(readings):
        if reading and reading.camera:
            images[source, :, :4] = in_image(boxes, reading.camera)
            images[source, rows[source], :4] = reading.boxes
            images[source, :, 4] = _spreads_in_image(boxes, owned_up, reading.camera)
    covariances, places = reported + gaps[:, None] * np.eye(4), _places(boxes, owned_up, gaps)
    return FusionScene(sources, np.concatenate(classes), scores, boxes, covariances, places, images)


def in_image(boxes: Floats, camera: PinholeView, least_share: float = 0.25) -> Floats:
    """Each box's outline, cut to the image. NaN unless over `least_share` of its width and height are left."""
    projection = np.ascontiguousarray(camera.projection, np.float64)
    return _in_image(
        np.ascontiguousarray(boxes), projection, float(camera.width), float(camera.height), least_share
    )


def compare(first: FusionScene, second: FusionScene, *, within_source: bool = False) -> tuple[Floats, Floats]:
    """How alike each pair of objects is, from 0 to 1, and each of the first's best in each of the sources.

    Only the objects of different sources are compared, or else only those of the same.
    """
    starts = np.searchsorted(second.sources, np.arange(len(second.image_boxes) + 1))
    return _compare(
        *(first.sources, first.classes, first.places, first.image_boxes),
        *(starts, second.classes, second.places, second.image_boxes),
        within_source,
    )


def footprints(boxes: Floats) -> Floats:
    """Areas, by which errors are scaled."""
    return np.fmax(boxes[:, 3] * boxes[:, 4], LEAST_SIDE**2)


def usual_variances(boxes: Floats) -> Floats:
    """Of x, y, z and yaw."""
    return np.outer(footprints(boxes), (POSITION_SIGMA**2,) * 3 + (0,)) + np.array([0, 0, 0, YAW_SIGMA**2])


def _places(boxes: Floats, covariances: Floats, gaps: Floats) -> Floats:
    across = SLACK_ACROSS**2 * footprints(boxes) / 2
    up = (SLACK_UP * np.fmax(boxes[:, 5], LEAST_SIDE)) ** 2 / 2
    xx, yy, zz = (covariances.diagonal(0, 1, 2) + gaps[:, :3]).T
    return np.column_stack([boxes[:, :3], xx + across, covariances[:, 0, 1], yy + across, zz + up])


def _spreads_in_image(boxes: Floats, covariances: Floats, camera: PinholeView) -> Floats:
    """With the variance across the camera's line of sight, as a share of the object's height."""
    if not covariances.any():
        return np.full(len(boxes), SLACK_IN_IMAGE**2 / 2)
    rays = boxes[:, :3] - camera_centre(camera.projection)
    along = np.einsum("oi,oij,oj->o", rays, covariances, rays) / ((rays**2).sum(axis=1) + 1e-9)
    across = np.fmax(covariances.trace(0, 1, 2) - along, 0) / 2
    return np.asarray(SLACK_IN_IMAGE**2 / 2 + across / np.fmax(boxes[:, 5], 1) ** 2)


@kernel
def _in_image(boxes: Floats, projection: Floats, width: float, height: float, least_share: float) -> Floats:
    outlines, seen = np.full((len(boxes), 4), np.nan), np.empty(3)
    for row in range(len(boxes)):
        x, y, z, length, across, up, yaw = boxes[row]
        cos, sin, is_ahead = math.cos(yaw), math.sin(yaw), False
        left, top, right, bottom = math.inf, math.inf, -math.inf, -math.inf
        for corner in range(8):
            a, b, c = length * (corner % 2 - 0.5), across * (corner // 2 % 2 - 0.5), up * (corner // 4 - 0.5)
            for axis in range(3):
                p = projection[axis]
                seen[axis] = (
                    p[0] * (x + a * cos - b * sin) + p[1] * (y + a * sin + b * cos) + p[2] * (z + c) + p[3]
                )
            is_ahead |= seen[2] > NEAR
            u, v = seen[0] / max(seen[2], NEAR), seen[1] / max(seen[2], NEAR)
            left, top, right, bottom = min(left, u), min(top, v), max(right, u), max(bottom, v)
        cut = (max(left, 0.0), max(top, 0.0), min(right, width - 1), min(bottom, height - 1))
        is_wide, is_tall = (
            cut[2] - cut[0] > least_share * (right - left),
            cut[3] - cut[1] > least_share * (bottom - top),
        )
        if is_ahead and is_wide and is_tall:
            outlines[row, 0], outlines[row, 1], outlines[row, 2], outlines[row, 3] = cut
    return outlines


@kernel
def _compare(
    sources: Indices,
    classes: Indices,
    places: Floats,
    images: Floats,
    other_starts: Indices,
    other_classes: Indices,
    other_places: Floats,
    other_images: Floats,
    within_source: bool,
) -> tuple[Floats, Floats]:
    """By Mahalanobis distance: in space, or if one of the two is an image box, in that image."""
    likeness, best = np.zeros((len(sources), len(other_classes))), np.zeros((len(sources), len(images)))
    distances = np.empty(len(other_classes))
    for i in range(len(sources)):
        for source in range(len(images)):
            start, end = other_starts[source], other_starts[source + 1]
            if start == end or (source == sources[i]) != within_source:
                continue
            if math.isnan(places[i, 0]) or math.isnan(other_places[start, 0]):
                camera = sources[i] if math.isnan(places[i, 0]) else source
                _in_picture(images[camera, i], other_images[camera, start:end], distances)
            else:
                _in_space(places[i], other_places[start:end], distances)
            for j in range(start, end):
                if 0 <= distances[j - start] < _FAR_APART and (
                    classes[i] == other_classes[j] or ANY_CLASS in (classes[i], other_classes[j])
                ):
                    likeness[i, j] = math.exp(-distances[j - start] / 2)
                    best[i, source] = max(best[i, source], likeness[i, j])
    return likeness, best


@kernel
def _in_space(one: Floats, others: Floats, distances: Floats) -> None:
    a, b = one, others
    for j in range(len(b)):
        x, y, xx, yy = a[0] - b[j, 0], a[1] - b[j, 1], a[3] + b[j, 3], a[5] + b[j, 5]
        if max(x * x - _FAR_APART * xx, y * y - _FAR_APART * yy) > 0:  # as most pairs are, on one axis alone
            distances[j] = _FAR_APART
            continue
        z, xy, zz = a[2] - b[j, 2], a[4] + b[j, 4], a[6] + b[j, 6]
        determinant = xx * yy - xy * xy
        distances[j] = ((yy * x * x - 2 * xy * x * y + xx * y * y) * zz + z * z * determinant) / (
            determinant * zz
        )


@kernel
def _in_picture(one: Floats, others: Floats, distances: Floats) -> None:
    """Widths are not compared, since a person is much narrower than the outline of their 3D box."""
    (left, top, right, bottom, spread), b = one, others
    for j in range(len(b)):
        height, width = (bottom - top + b[j, 3] - b[j, 1]) ** 2, (right - left + b[j, 2] - b[j, 0]) ** 2
        sideways, size = (left + right - b[j, 0] - b[j, 2]) ** 2, max(height, width)
        vertical = 2 * ((top - b[j, 1]) ** 2 + (bottom - b[j, 3]) ** 2)
        distances[j] = (sideways * height + vertical * size) / (size * height * (spread + b[j, 4]))
