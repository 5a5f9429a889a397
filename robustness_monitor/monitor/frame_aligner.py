"""Brings a frame's labels and detections into one frame of reference, and decides which labels are wanted."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from corruption_injector.datasets.carla import sight
from corruption_injector.geometry.pinhole import camera_centre, image_boxes, project
from corruption_injector.geometry.tf_tree import NoTransformError
from corruption_injector.messages.cloud_points import read_points

from ..scoring.matching import LabelledView, Mask, Truth
from ..scoring.object_table import ObjectTable
from .object_message import ObjectMessage
from .pairing import PairedFrame
from .settings import MonitorSettings

WORLD_FRAMES = ("map", "odom", "world", "earth")
SAME_CAMERA = 0.1  # metres
MOST_TRUNCATION = 0.5


class LeftOutError(Exception):
    """A frame that cannot be scored fairly."""


class FrameAligner:
    """Raises LeftOutError or NoTransformError."""

    def __init__(self, frame: PairedFrame, settings: MonitorSettings) -> None:
        if frame.trouble:
            raise LeftOutError(frame.trouble)
        self.frame, self.labels = frame, frame.labels
        self.frame_id = self.labels.header.frame_id
        if self.labels.boxes is not None:
            self.frame_id = settings.frame or (frame.scan.header.frame_id if frame.scan else self.frame_id)
            if not settings.frame and self.frame_id.lstrip("/") in WORLD_FRAMES:
                raise LeftOutError(f"their labels are in '{self.frame_id}', and --frame does not name the ego")
            self.labels = self._around_ego(self.placed(self.labels))
        self.view = self._view()
        self._is_wanted = self.labels.sightings.points != 0
        if not settings.labels:
            self._is_wanted &= self.labels.sightings.scores >= settings.rules.min_score

    def placed(self, listing: ObjectMessage, stamp: int | None = None) -> ObjectMessage:
        """By tf at the listing's own stamp, or at this one."""
        source, stamp = listing.header.frame_id, stamp or listing.header.stamp
        if listing.boxes is not None and self.labels.boxes is None:
            raise LeftOutError("their labels are in an image, and their detections are not")
        if listing.boxes is None or source == self.frame_id or not len(listing.boxes):
            return listing
        return listing.moved(self.frame.lookup(self.frame_id, source, stamp), self.frame_id)

    def truth_for(self, detections: ObjectMessage) -> Truth:
        labels = self.labels.sightings
        if detections.boxes is not None:
            return Truth(labels, self._is_wanted & self._is_in_view, self.view)
        camera = detections.header.frame_id
        if self.labels.boxes is None and camera != self.frame_id and camera and self.frame_id:
            raise LeftOutError(f"their labels are in '{self.frame_id}', and their detections in '{camera}'")
        if self.labels.boxes is None or self.is_labelled_camera(camera):
            return Truth(labels, self._is_wanted & np.isfinite(labels.image_boxes[:, 0]), self.view, True)
        labels = self._seen_by(camera)
        return Truth(labels, self._is_wanted & (labels.truncations <= MOST_TRUNCATION), None, True)

    def is_labelled_camera(self, camera: str) -> bool:
        """Whether the labels' own image boxes are this camera's. Without tf to say otherwise, they are."""
        labels = self.labels.sightings
        if self.view is None or (len(labels) and np.isnan(labels.image_boxes).all()):
            return False
        try:
            place = self.frame.lookup(self.frame_id, camera, self.labels.header.stamp).translation
        except NoTransformError:
            return True
        return bool(np.linalg.norm(place - camera_centre(self.view.projection)) < SAME_CAMERA)

    def _around_ego(self, labels: ObjectMessage) -> ObjectMessage:
        """A simulator lists every actor, hidden ones and the ego too."""
        assert labels.boxes is not None
        if self.frame.scan is not None:
            cloud = self.frame.scan
            to_scan = self.frame.lookup(cloud.header.frame_id, self.frame_id, cloud.header.stamp)
            points = sight.points_on(labels.boxes.transformed(to_scan), read_points(cloud).xyz)
            labels = replace(labels, sightings=replace(labels.sightings, points=points.astype(float)))
        if self.frame_id == self.frame.labels.header.frame_id:
            return labels
        assert labels.boxes is not None
        return labels.select(~sight.carries_sensor(labels.boxes))

    def _view(self) -> LabelledView | None:
        meta, header = self.labels.meta, self.frame.labels.header
        if meta is None or meta.view is None:
            return None
        projection = np.array(meta.view.projection)
        if self.frame_id != header.frame_id:
            projection = projection @ self.frame.lookup(header.frame_id, self.frame_id, header.stamp).matrix
        return LabelledView(
            projection, meta.view.width, meta.view.height, np.array(meta.dont_care).reshape(-1, 4)
        )

    @cached_property
    def _is_in_view(self) -> Mask | bool:
        if self.view is None or self.labels.boxes is None:
            return True
        columns = project(self.view.projection, self.labels.boxes.corners().reshape(-1, 3))[:, 0].reshape(-1, 8)
        return np.asarray((columns >= 0).any(axis=1) & (columns < self.view.width).any(axis=1))

    def _seen_by(self, camera: str) -> ObjectTable:
        info = self.frame.cameras.get(camera)
        if info is None or info.best_projection is None:
            raise LeftOutError(f"their labels have no image boxes for '{camera}', and --camera-info gives none")
        assert self.labels.boxes is not None
        boxes = self.labels.boxes.transformed(
            self.frame.lookup(camera, self.frame_id, self.labels.header.stamp)
        )
        shown, truncations = image_boxes(info.best_projection, boxes.corners(), (info.width, info.height))
        return replace(self.labels.sightings, image_boxes=shown, truncations=truncations)
