"""Faults that thin out, disturb or hide what lies inside boxes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from ..geometry.transform import Floats
from ..messages.picture import Picture, Pixels
from ..messages.points import Indices, Points
from .context import Context
from .lidar_noise import GaussianNoise, ImpulseNoise, UniformNoise
from .painting import Patch, silhouette
from .params import graded, setting
from .registry import ANY_LIDAR, fault
from .sampling import random_subset, share_of
from .targeting import VEHICLES, Names, OnObjects, Target, far_to_near, objects_with_points

# Labels are drawn tight, and mirrors and tyres stick out of them.
HIDING_MARGIN = np.array([0.3, 0.3, 0.1])
MAX_GROUND_RANGE = 80.0
EDGE_SAMPLE = 6


class LocalDensityDecrease(OnObjects):
    """Removes a random share of each object's points."""

    fraction: float = graded(0.1, 0.2, 0.3, 0.4, 0.5, most=1, about="Share of each object's points removed")


class IncompleteEcho(OnObjects):
    """Removes most of the points on vehicles and bicycles, as dark paint does."""

    classes: Names = setting(
        (*VEHICLES, "motorcycle", "bicycle", "cyclist"), about="Only objects of these classes"
    )
    fraction: float = graded(
        0.75, 0.80, 0.85, 0.90, 0.95, most=1, about="Share of each object's points removed"
    )


@fault("local_density_decrease", LocalDensityDecrease, on=ANY_LIDAR)
@fault("incomplete_echo", IncompleteEcho, on=ANY_LIDAR)
def thin_out(points: Points, params: LocalDensityDecrease | IncompleteEcho, context: Context) -> Points:
    objects = objects_with_points(points, params, context)
    return _without(
        points, [inside[random_subset(len(inside), params.fraction, context.rng)] for _, inside in objects]
    )


class LocalCutout(OnObjects):
    """Cuts one hole in each object."""

    fraction: float = graded(0.3, 0.4, 0.5, 0.6, 0.7, most=1, about="Share of each object's points removed")


@fault("local_cutout", LocalCutout, on=ANY_LIDAR)
def local_cutout(points: Points, params: LocalCutout, context: Context) -> Points:
    holes = []
    for target, inside in objects_with_points(points, params, context):
        xyz = points.xyz.take(inside, axis=0)
        # A place on the object, rather than a point of this scan, so that the hole stays put.
        place = target.from_box(target.rng().uniform(-0.5, 0.5, 3) * target.size)
        centre = xyz[_squared_distances(xyz, place).argmin()]
        if count := share_of(len(inside), params.fraction):
            holes.append(inside[np.argpartition(_squared_distances(xyz, centre), count - 1)[:count]])
    return _without(points, holes)


class LocalGaussianNoise(GaussianNoise, OnObjects):
    """Adds Gaussian noise to the points of each object."""


class LocalUniformNoise(UniformNoise, OnObjects):
    """Adds uniform noise to the points of each object."""


class LocalImpulseNoise(ImpulseNoise, OnObjects):
    """Kicks a random share of each object's points by a fixed step on every axis."""


@fault("local_gaussian_noise", LocalGaussianNoise, on=ANY_LIDAR)
@fault("local_uniform_noise", LocalUniformNoise, on=ANY_LIDAR)
@fault("local_impulse_noise", LocalImpulseNoise, on=ANY_LIDAR)
def add_local_noise(
    points: Points, params: LocalGaussianNoise | LocalUniformNoise | LocalImpulseNoise, context: Context
) -> Points:
    xyz = points.xyz.copy()
    for _, inside in objects_with_points(points, params, context):
        xyz[inside] = params.disturbed(points.xyz.take(inside, axis=0), context.rng)
    return points.moved(xyz)


class HideObject(OnObjects):
    """Takes objects out of the sensors' data, and leaves them in the labels."""

    fraction: float = graded(0.2, 0.4, 0.6, 0.8, 1.0, most=1, about="Chance that an object is hidden")

    @classmethod
    def implied_by(cls, overrides: Mapping[str, Any]) -> dict[str, Any]:
        return {"fraction": 1.0} if overrides.get("tracks") else {}

    def hides(self, target: Target) -> bool:
        return bool(target.rng().random() < self.fraction)


@fault("hide_object", HideObject, on=ANY_LIDAR)
def hide_from_lidar(points: Points, params: HideObject, context: Context) -> Points:
    """Beams go on to the ground that the object stood on. What else lay behind it is not known."""
    objects = context.surroundings.boxes()
    roomy = replace(objects, boxes=replace(objects.boxes, sizes=objects.boxes.sizes + HIDING_MARGIN))
    context = replace(context, surroundings=replace(context.surroundings, objects=roomy))
    gains, lost = np.ones(len(points), np.float32), []
    for target, inside in objects_with_points(points, params, context):
        if params.hides(target):
            xyz, up = points.xyz.take(inside, axis=0), target.rotation[:, 2]
            ground = target.centre @ up - (target.size[2] - HIDING_MARGIN[2]) / 2
            with np.errstate(divide="ignore", invalid="ignore"):
                gain = ground / (xyz @ up)
            lands = (gain > 0) & (gain * np.sqrt(_squared_distances(xyz, np.zeros(3))) < MAX_GROUND_RANGE)
            gains[inside[lands]] = gain[lands]
            lost.append(inside[~lands])
    return _without(points.along_beams(gains), lost)


@fault("hide_object", HideObject, on=Picture)
def hide_from_camera(picture: Picture, params: HideObject, context: Context) -> Picture:
    canvas = picture.pixels.copy()
    for target in filter(params.hides, far_to_near(params, context)):
        corners = target.from_box(target.local_corners * (1 + HIDING_MARGIN / np.maximum(target.size, 0.1)))
        if patch := silhouette(context.surroundings.camera(), corners, picture.size):
            patch.paste(_bridged(canvas, patch), canvas)
    return picture.with_pixels(canvas)


def _bridged(canvas: Pixels, patch: Patch) -> Pixels:
    """Each row fades from what lies left of the patch to what lies right of it, which suits a road."""
    start, stop = patch.columns.start, patch.columns.stop
    beside = (
        canvas[patch.rows, max(start - EDGE_SAMPLE, 0) : start],
        canvas[patch.rows, stop : stop + EDGE_SAMPLE],
    )
    strips = [strip for strip in beside if strip.size] or [patch.of(canvas)]
    ends = np.hstack([cv2.resize(strip, (1, len(strip)), interpolation=cv2.INTER_AREA) for strip in strips])
    ends = cv2.blur(ends, (1, 5))
    # Enlarged in two steps, since one would hold each end's colour for a quarter of the way.
    return cv2.resize(cv2.resize(ends, (16, len(ends)))[:, 4:12], patch.mask.shape[::-1])


def _squared_distances(xyz: Floats, centre: Floats) -> Floats:
    offsets = xyz - centre.astype(np.float32)
    return np.einsum("ij,ij->i", offsets, offsets)


def _without(points: Points, groups: list[Indices]) -> Points:
    return points.without(np.concatenate(groups)) if groups else points
