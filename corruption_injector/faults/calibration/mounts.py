"""Faults in where the sensors are believed to be."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from ...geometry.pinhole import project
from ...geometry.transform import Floats, Transform
from ...kernels import kernel
from ...messages.content import UnsupportedContentError
from ...messages.packet import Stream
from ...messages.picture import Picture, Pixels
from ...messages.points import Points
from ...messages.transforms import Edge, Transforms
from ..context import Context, Fate
from ..lidar.noise import transform_each
from ..params import Params, Word, graded, setting
from ..registry import fault
from ..side_inputs import Needs

OFFSETS = ("x", "y", "z", "roll", "pitch", "yaw")
# The benchmark adds N(0, 0.004 s) to each matrix entry. This is the nearest true rotation.
ROTATION_SIGMAS = tuple(math.degrees(0.004 * severity / math.sqrt(2)) for severity in range(1, 6))
TRANSLATION_SIGMAS = (0.04, 0.08, 0.12, 0.16, 0.20)


def _offset(unit: str, most: float, about: str) -> Any:
    return graded(0, 0, 0, 0, 0, unit=unit, least=-most, most=most, about=about)


class MountError(Params):
    """The error is in the sensor's own axes: for an optical frame, turning left or right is about y."""

    frame: str | None = setting(
        None, min_length=1, about="The sensor's frame. Unset, in tf: each frame named *cam* whose parent is not"
    )
    apply_to: Annotated[Literal["tf", "data"], Word] = setting(
        "tf", about="data: move the points or pixels instead, for stacks that cache transforms"
    )
    translation_sigma: float = graded(
        *TRANSLATION_SIGMAS, unit="m", most=100, about="Standard deviation per axis"
    )
    rotation_sigma: float = graded(*ROTATION_SIGMAS, unit="deg", most=180, about="Standard deviation per axis")
    x: float = _offset("m", 100, "An exact error. Giving any of these six turns the random part off")
    y: float = _offset("m", 100, "An exact error")
    z: float = _offset("m", 100, "An exact error")
    roll: float = _offset("deg", 180, "An exact error about x")
    pitch: float = _offset("deg", 180, "An exact error about y")
    yaw: float = _offset("deg", 180, "An exact error about z")
    depth: float = setting(
        20.0, unit="m", gt=0, le=1e6, about="Image: pixels move as things at this distance would"
    )

    @classmethod
    def implied_by(cls, overrides: Mapping[str, Any]) -> dict[str, Any]:
        return {"translation_sigma": 0, "rotation_sigma": 0} if overrides.keys() & set(OFFSETS) else {}

    def suits(self, stream: Stream, kind: type, *, is_chosen: bool) -> bool:
        return (kind is Transforms) == (self.apply_to == "tf")

    def needs(self, kind: type) -> Needs:
        return Needs(camera=kind is Picture)

    def error(self, frame: str, context: Context) -> Transform:
        """A function of the frame and the time, so it is the same in tf and in the data."""
        frame = frame.lstrip("/")
        rng = self.generator(frame, context)
        sigmas = np.repeat([self.translation_sigma, self.rotation_sigma], 3)
        six = rng.standard_normal(6) * sigmas + [getattr(self, name) for name in OFFSETS]
        shift, turn = np.split(six * self.gain(rng, context.age), 2)
        context.draw[frame] = {"translation_m": shift.tolist(), "rotation_deg": turn.tolist()}
        return Transform.from_rotation(Rotation.from_rotvec(turn, degrees=True), shift)

    def generator(self, frame: str, context: Context) -> Generator:
        return context.episode_rng(frame)

    def gain(self, rng: Generator, age: float) -> float | Floats:
        return 1.0


class SpatialMisalignment(MountError):
    """Shifts and turns a sensor's mount in one step."""

    redraw: bool = setting(False, about="A new error each frame, as in the benchmark, instead of each episode")

    @property
    def varies_with_time(self) -> bool:
        return self.redraw

    def generator(self, frame: str, context: Context) -> Generator:
        return context.episode_rng(frame, context.key) if self.redraw else context.episode_rng(frame)


class CalibrationDrift(MountError):
    """Lets a sensor's mount creep away at a steady rate."""

    period: float = setting(
        10.0, unit="s", gt=0, le=1e6, about="The error grows by its given size in this time"
    )

    @property
    def varies_with_time(self) -> bool:
        return True

    def gain(self, rng: Generator, age: float) -> float:
        return age / self.period


class CalibrationVibration(MountError):
    """Shakes a sensor's mount. The error's size is the amplitude."""

    translation_sigma: float = graded(
        0.002, 0.004, 0.006, 0.008, 0.01, unit="m", most=100, about="Standard deviation per axis"
    )
    frequency: float = setting(3.7, unit="Hz", gt=0, le=1000, about="Each axis has a phase of its own")

    @property
    def varies_with_time(self) -> bool:
        return True

    def gain(self, rng: Generator, age: float) -> Floats:
        return np.sin(2 * np.pi * (self.frequency * age + rng.random(6)))


def misalign_tf(transforms: Transforms, params: MountError, context: Context) -> Transforms | Fate:
    edges = tuple(
        Edge.of(edge.header, edge.child, edge.transform @ params.error(edge.child, context))
        if _is_chosen_mount(edge, params.frame)
        else edge
        for edge in transforms.edges
    )
    return Transforms(edges) if context.draw else Fate.UNTOUCHED


def misalign_points(points: Points, params: MountError, context: Context) -> Points | Fate:
    if not _is_chosen_sensor(params, context):
        return Fate.UNTOUCHED
    matrix = params.error(context.header.frame_id, context).matrix[None, :3].astype(np.float32)
    return points.moved(transform_each(points.xyz, matrix, np.zeros(len(points), np.intp)))


def misalign_pixels(picture: Picture, params: MountError, context: Context) -> Picture | Fate:
    if not _is_chosen_sensor(params, context):
        return Fate.UNTOUCHED
    projection, (width, height) = context.surroundings.camera(), picture.size
    corners = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    scaled = np.column_stack([corners, np.ones(4)]) * params.depth * np.linalg.norm(projection[2, :3])
    in_space = np.linalg.solve(projection[:, :3], (scaled - projection[:, 3]).T).T
    moved = project(projection, params.error(context.header.frame_id, context).apply(in_space))
    if not np.isfinite(moved).all():
        raise UnsupportedContentError("the error turns part of the image behind the camera")
    source_from_image = cv2.getPerspectiveTransform(moved.astype(np.float32), corners).astype(np.float32)
    channels = picture.pixels.shape[2]
    warped = _warp(picture.pixels.reshape(-1), source_from_image, width, height, channels)
    return picture.with_pixels(warped.reshape(picture.pixels.shape))


@kernel
def _warp(values: Pixels, matrix: Floats, width: int, height: int, channels: int) -> Pixels:
    """Nearest pixels through a homography, repeating the edges, at half the cost of OpenCV's."""
    result, sources = np.empty_like(values), np.empty(width, np.uint32)
    half, zero, right, bottom = np.float32(0.5), np.float32(0), np.float32(width - 1), np.float32(height - 1)
    (u_step, v_step, w_step), columns = matrix[:, 0], np.arange(width).astype(np.float32)
    for row in range(height):
        u, v, w = matrix[:, 1] * np.float32(row) + matrix[:, 2]
        for column in range(width):
            x = columns[column]
            scale = np.float32(1) / (w + w_step * x)
            across = np.int32(min(max((u + u_step * x) * scale, zero), right) + half)
            down = np.int32(min(max((v + v_step * x) * scale, zero), bottom) + half)
            sources[column] = (down * width + across) * channels
        target = result[row * width * channels :]
        for channel in range(channels):
            for column in range(width):
                target[np.uint64(column * channels + channel)] = values[np.uint64(sources[column] + channel)]
    return result


for _name, _params in (
    ("spatial_misalignment", SpatialMisalignment),
    ("calibration_drift", CalibrationDrift),
    ("calibration_vibration", CalibrationVibration),
):
    fault(_name, _params, on=Transforms)(misalign_tf)
    fault(_name, _params, on=Points)(misalign_points)
    fault(_name, _params, on=Picture)(misalign_pixels)


def _is_chosen_mount(edge: Edge, frame: str | None) -> bool:
    if frame is not None:
        return edge.child.lstrip("/") == frame.lstrip("/")
    return "cam" in edge.child.lower() and "cam" not in edge.header.frame_id.lower()


def _is_chosen_sensor(params: MountError, context: Context) -> bool:
    return params.frame is None or context.header.frame_id.lstrip("/") == params.frame.lstrip("/")
