"""Puts something in the scene that was never there."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple

import cv2
import numpy as np
from pydantic import Field

from ...geometry.boxes import FACES, UNIT_CORNERS, Boxes, faces_towards
from ...geometry.pinhole import camera_centre, outline
from ...geometry.transform import Floats, Transform
from ...kernels import kernel_input
from ...messages.beams import is_within
from ...messages.content import UnsupportedContentError
from ...messages.label_meta import LabelMeta, ObjectMeta
from ...messages.object_list import ObjectList
from ...messages.objects import Objects
from ...messages.packet import Stream
from ...messages.picture import Picture
from ...messages.points import Indices, PlanarPoints, Points
from ...messages.topic_names import META_SUFFIX, absolute_topic
from ...render.raycast import reaches
from ...render.solids import Shape
from ..camera.painting import SUBPIXEL_BITS
from ..context import Context
from ..params import Params, Seconds, Word, graded, setting
from ..registry import ANY_LIDAR, fault
from ..side_inputs import NOTHING, Anchor, Needs
from .targeting import TopicName

# Length, width and height at a scale of 1.
SIZES = {"box": (1.0, 1.0, 1.0), "cylinder": (0.6, 0.6, 1.2), "wall": (0.3, 4.0, 1.5)}
CYLINDER_SIDES = 20
LIGHT = np.array([-0.5, -0.35, 0.8])
ROAD_UNDER_LIDAR = -1.73
RANGE_SIGMA = 0.01
MAX_RANGE = 120.0

Channel = Annotated[float, Field(ge=0, le=1)]


class PlacedObstacle(NamedTuple):
    pose: Transform  # of its centre, in the message's frame
    size: Floats


class Ghost(Params):
    """Shows the sensors an obstacle that is not in the labels."""

    shape: Annotated[Literal["box", "cylinder", "wall"], Word] = setting("box", about="Its form")
    scale: float = graded(0.5, 0.75, 1.0, 1.5, 2.0, most=50, about="Multiplies the size")
    length: float | None = setting(
        None, unit="m", gt=0, le=200, about="Along its x. Unset: box 1, cylinder 0.6, wall 0.3"
    )
    width: float | None = setting(None, unit="m", gt=0, le=200, about="Unset: box 1, cylinder 0.6, wall 4")
    height: float | None = setting(None, unit="m", gt=0, le=200, about="Unset: box 1, cylinder 1.2, wall 1.5")
    x: float = setting(12.0, unit="m", ge=-1e7, le=1e7, about="Of the middle of its base")
    y: float = setting(0.0, unit="m", ge=-1e7, le=1e7, about="Of the middle of its base")
    z: float | None = setting(
        None,
        unit="m",
        ge=-1e7,
        le=1e7,
        about="Of its base. Unset: -1.73, the road under a roof LiDAR; a scan always meets it",
    )
    yaw: float = setting(0.0, unit="deg", ge=-360, le=360, about="Its heading")
    frame: str | None = setting(
        None, min_length=1, about="The frame of x, y, z and yaw. Unset: the first LiDAR's"
    )
    fixed_in: str | None = setting(
        None,
        min_length=1,
        about="Once placed it stands still in this frame, such as map. Unset: it travels along",
    )
    colour: tuple[Channel, Channel, Channel] = setting(
        (0.85, 0.42, 0.12), about="Red, green and blue, from 0 to 1"
    )
    reflectance: float = setting(0.3, ge=0, le=1, about="Its LiDAR intensity, as a share of full scale")
    max_wait: Seconds = setting(0.2, unit="s", le=5, about="How long a message may wait for tf and CameraInfo")

    @classmethod
    def implied_by(cls, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Whoever gives a size in metres means that size."""
        return {"scale": 1.0} if overrides.keys() & {"length", "width", "height"} else {}

    def needs(self, kind: type) -> Needs:
        if kind is LabelMeta:
            return NOTHING
        return Needs(camera=kind is Picture, anchor=Anchor(self.frame, self.fixed_in), max_wait=self.max_wait)

    def placed(self, context: Context, *, is_planar: bool = False) -> PlacedObstacle:
        given = (self.length, self.width, self.height)
        size = (
            np.array([side or usual for side, usual in zip(given, SIZES[self.shape], strict=True)]) * self.scale
        )
        base = self.z if self.z is not None else -size[2] / 2 if is_planar else ROAD_UNDER_LIDAR
        pose = context.surroundings.anchor() @ Transform.from_yaw(
            np.radians(self.yaw), (self.x, self.y, base + size[2] / 2)
        )
        context.draw.update(centre=pose.translation.tolist(), size=size.tolist())
        return PlacedObstacle(pose, size)


class Obstacle(Ghost):
    """Inserts a box, a cylinder or a wall: in the LiDAR with its shadow, in the cameras, and in the labels."""

    label: str = setting("obstacle", min_length=1, about="Its class in the labels")
    labels: TopicName = setting("/labels", about="The topic of labels to add it to")

    def companions(self) -> tuple[str, ...]:
        return self.labels, self.labels + META_SUFFIX

    def suits(self, stream: Stream, kind: type, *, is_chosen: bool) -> bool:
        return kind not in (ObjectList, LabelMeta) or absolute_topic(stream.topic) in self.companions()


@fault("insert_obstacle", Obstacle, on=ANY_LIDAR)
@fault("ghost_obstacle", Ghost, on=ANY_LIDAR)
def obstacle_in_lidar(points: Points, params: Ghost, context: Context) -> Points:
    """Beams that would have passed it end on it instead, those that had no return included."""
    assert points.beams is not None
    pose, size = params.placed(context, is_planar=isinstance(points, PlanarPoints))
    to_unit = pose.rotation.T / (size[:, None] / 2)
    sensor = tuple((to_unit @ -pose.translation).tolist())
    shape = int(Shape.COLUMN if params.shape == "cylinder" else Shape.BLOCK)
    full_scale = None if points.intensity is None else context.intensity.fix(points.intensity)
    echo = params.reflectance * (full_scale or 0)

    wedge = _wedge(pose.apply(UNIT_CORNERS * size))

    def returns_from(rays: Floats, longest: float) -> tuple[Indices, Floats]:
        """Which rays meet it within `longest` times their length, and where."""
        gains = reaches(shape, sensor, np.ascontiguousarray(to_unit), kernel_input(rays))
        met = np.flatnonzero(gains < longest)
        spots = rays.take(met, axis=0) * gains[met, None]
        noise = context.rng.normal(0, RANGE_SIGMA, len(met)) / np.sqrt(np.einsum("ij,ij->i", spots, spots))
        return met, spots * (1 + noise[:, None])

    towards = np.flatnonzero(is_within(points.xyz, *wedge))
    met, spots = returns_from(points.xyz.take(towards, axis=0), 1)
    hit = towards[met]
    result = points.moved(spots, hit)
    if points.intensity is not None:
        intensity = points.intensity.copy()
        intensity[hit] = echo
        result = replace(result, intensity=intensity)

    directions, entries = points.beams.empty_rays(*wedge)
    met, spots = returns_from(directions, MAX_RANGE)
    context.draw["returns"] = len(hit) + len(met)
    return (
        result.with_invented(spots, np.full(len(met), echo, np.float32), entries[met]) if len(met) else result
    )


@fault("insert_obstacle", Obstacle, on=Picture)
@fault("ghost_obstacle", Ghost, on=Picture)
def obstacle_in_camera(picture: Picture, params: Ghost, context: Context) -> Picture:
    projection, (pose, size) = context.surroundings.camera(), params.placed(context)
    viewpoint, canvas = camera_centre(projection), picture.pixels.copy()
    for unit_face in _cylinder_faces() if params.shape == "cylinder" else UNIT_CORNERS[FACES]:
        face = pose.apply(unit_face * size)
        if faces_towards(viewpoint, face) and len(corners := outline(projection, face, picture.size)) >= 3:
            normal = np.cross(unit_face[1] - unit_face[0], unit_face[2] - unit_face[1])
            light = 0.65 + 0.35 * (normal @ LIGHT) / np.linalg.norm(normal)
            colour = picture.colour([light * channel for channel in params.colour])
            polygon = np.rint(corners * (1 << SUBPIXEL_BITS)).astype(np.int32)
            cv2.fillConvexPoly(canvas, polygon, colour, shift=SUBPIXEL_BITS)
            if params.shape != "cylinder":  # edges, or a box seen head-on would be a flat square
                cv2.polylines(
                    canvas, [polygon], True, [0.6 * value for value in colour], 2, shift=SUBPIXEL_BITS
                )
    return picture.with_pixels(canvas)


@fault("insert_obstacle", Obstacle, on=ObjectList)
def obstacle_in_labels(labels: ObjectList, params: Obstacle, context: Context) -> ObjectList:
    if labels.is_in_image:
        raise UnsupportedContentError("its labels must be a Detection3DArray")
    pose, size = params.placed(context)
    box = Boxes(pose.translation[None], size[None], pose.rotation[None])
    label = Objects.labels(context.header, box, [params.label], [_track_id(context)])
    return replace(labels, appended=(*labels.appended, label))


@fault("insert_obstacle", Obstacle, on=LabelMeta)
def obstacle_in_meta(meta: LabelMeta, params: Obstacle, context: Context) -> LabelMeta:
    return meta.model_copy(update={"objects": [*meta.objects, ObjectMeta(id=_track_id(context))]})


def _wedge(corners: Floats) -> tuple[float, float]:
    """The bearing and half angle that hold these corners; all round if they surround the sensor."""
    flat = corners[:, 0] + 1j * corners[:, 1]
    half_angle = float(np.abs(np.angle(flat * flat.mean().conjugate())).max())
    return float(np.angle(flat.mean())), half_angle if 0 < half_angle < np.pi / 2 else np.pi


def _track_id(context: Context) -> str:
    return f"inserted-{context.episode_key[:8]}"


def _cylinder_faces() -> list[Floats]:
    angles = np.linspace(0, 2 * np.pi, CYLINDER_SIDES, endpoint=False)
    low, high = (
        np.column_stack([np.cos(angles), np.sin(angles), np.full(CYLINDER_SIDES, z)]) / 2 for z in (-1, 1)
    )
    sides = np.stack([low, np.roll(low, -1, axis=0), np.roll(high, -1, axis=0), high], axis=1)
    return [*sides, high, low[::-1]]
