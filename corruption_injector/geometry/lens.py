"""How a camera maps points to the pixels of one image."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from . import pinhole
from .boxes import FACES
from .distortion import Distortion
from .transform import Floats, Transform

Size = tuple[int, int]  # width, height
EDGE_SAMPLES = 24
CAMERAS_CACHED = 12


@dataclass(frozen=True, eq=False)
class Lens:
    """A calibrated camera as one image shows it, with any binning, cropping and distortion."""

    intrinsics: Floats  # (3, 3)
    extrinsics: Floats  # (3, 4): from the frame that points are given in to the camera's optical axes
    size: Size  # (0, 0) if it is not known
    distortion: Distortion | None = None

    @classmethod
    def from_matrix(cls, projection: Floats, size: Size) -> Lens:
        """A pinhole camera with this 3x4 projection."""
        return cls(np.eye(3), projection, size)

    @cached_property
    def matrix(self) -> Floats:
        """The 3x4 projection. With `distortion`, it holds only for the image that `undistorted` gives."""
        return self.intrinsics @ self.extrinsics

    @cached_property
    def centre(self) -> Floats:
        """Where the camera is."""
        return pinhole.camera_centre(self.matrix)

    def for_points_in(self, frame_from_other: Transform) -> Lens:
        """The same camera, for points that are given in another frame."""
        return replace(self, extrinsics=self.extrinsics @ frame_from_other.matrix)

    def for_image(self, size: Size) -> Lens:
        """The same camera, for an image that was resized to `size`."""
        # Some converters swap CameraInfo's width and height.
        if size in (self.size, self.size[::-1]) or not all(self.size):
            return self if size == self.size else replace(self, size=size)
        across, down = size[0] / self.size[0], size[1] / self.size[1]
        scaling = np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])
        return replace(self, intrinsics=scaling @ self.intrinsics, size=size)

    def in_camera(self, points: Floats) -> Floats:
        """Return the points in the camera's optical axes."""
        return points @ self.extrinsics[:, :3].T + self.extrinsics[:, 3]

    def project(self, points: Floats) -> Floats:
        """Return the pixels of (..., 3) points. NaN for those that the lens cannot image."""
        if self.distortion is None:
            return pinhole.project(self.matrix, points)
        return self.pixels_of(self.in_camera(points))

    def pixels_of(self, directions: Floats) -> Floats:
        """Return the pixels of directions in the camera's optical axes."""
        if self.distortion is None:
            return pinhole.project(np.column_stack([self.intrinsics, np.zeros(3)]), directions)
        return self.distortion.to_plane(directions) @ self.intrinsics[:2, :2].T + self.intrinsics[:2, 2]

    def directions_of(self, pixels: Floats) -> Floats:
        """Return the unit directions of (..., 2) pixels, in the camera's optical axes."""
        places = (pixels - self.intrinsics[:2, 2]) @ np.linalg.inv(self.intrinsics[:2, :2]).T
        if self.distortion is not None:
            return self.distortion.to_directions(places)
        rays = np.concatenate([places, np.ones_like(places[..., :1])], axis=-1)
        return rays / np.linalg.norm(rays, axis=-1, keepdims=True)

    @property
    def direction_map(self) -> Floats:
        """`directions_of` each pixel: a read-only float32 (height, width, 3), computed once for a camera."""
        return _direction_map(self._identity)

    def edge_pixels(self, polygons: Floats) -> Floats:
        """Return pixels along the edges of (..., corners, 3) polygons, which distortion bends."""
        shares = np.linspace(0, 1, EDGE_SAMPLES, endpoint=False)[:, None, None]
        starts = polygons[..., None, :, :]
        return self.project(starts + (np.roll(starts, 1, axis=-2) - starts) * shares)

    def image_boxes(self, corners: Floats) -> tuple[Floats, Floats]:
        """Return what the image shows of (K, 8, 3) boxes: left, top, right and bottom, and the share cut off.

        A box that is out of view is NaN.
        """
        if self.distortion is None:
            return pinhole.image_boxes(self.matrix, corners, self.size)
        pixels = self.edge_pixels(corners[:, FACES]).reshape(len(corners), FACES.size * EDGE_SAMPLES, 2)
        whole = np.hstack([pixels.min(axis=1), pixels.max(axis=1)])
        imaged = np.hstack([np.fmin.reduce(pixels, axis=1), np.fmax.reduce(pixels, axis=1)])
        return pinhole.cut_to_image(imaged, whole, self.size)

    def undistorted(self, pixels: NDArray[Any]) -> tuple[Lens, NDArray[Any]]:
        """Return a pinhole camera with the same `matrix`, and the image that it would have taken."""
        if self.distortion is None:
            return self, pixels
        straight = cv2.remap(pixels, _undistortion_map(self._identity), None, cv2.INTER_LINEAR)  # type: ignore[call-overload]
        return replace(self, distortion=None), straight.reshape(pixels.shape)

    @property
    def _identity(self) -> _Identity:
        return tuple(self.intrinsics.ravel().tolist()), self.size, self.distortion


_Identity = tuple[tuple[float, ...], Size, Distortion | None]


def _at_origin(identity: _Identity) -> Lens:
    return Lens(np.reshape(identity[0], (3, 3)), np.eye(3, 4), *identity[1:])


@lru_cache(maxsize=CAMERAS_CACHED)
def _direction_map(identity: _Identity) -> Floats:
    lens = _at_origin(identity)
    pixels = np.stack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in lens.size)), axis=-1)
    directions = np.stack([lens.directions_of(row).astype(np.float32) for row in pixels])
    directions.flags.writeable = False
    return directions


@lru_cache(maxsize=CAMERAS_CACHED)
def _undistortion_map(identity: _Identity) -> Floats:
    lens = _at_origin(identity)
    sources = lens.pixels_of(_direction_map((*identity[:2], None)))
    return np.nan_to_num(sources, nan=-1).astype(np.float32)
