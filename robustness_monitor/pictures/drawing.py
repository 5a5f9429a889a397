"""A moment as pictures and outlines. It runs when a browser asks, and never on the monitor's thread."""

import base64
from typing import Any

import cv2
import numpy as np

from corruption_injector.datasets import standard_rig
from corruption_injector.errors import InputError
from corruption_injector.geometry.boxes import FACES
from corruption_injector.geometry.ground import SAMPLES, ground_below
from corruption_injector.geometry.lens import Lens
from corruption_injector.geometry.pinhole import outline
from corruption_injector.geometry.transform import Floats, Transform
from corruption_injector.messages.codecs import decode
from corruption_injector.messages.picture import Picture
from corruption_injector.messages.points import Points

from ..monitor.object_message import ObjectMessage
from ..monitor.scored_frame import Marks
from ..monitor.settings import MonitorSettings
from .board import Moment
from .sensor_cache import Shot, Shots

SCAN_PIXELS, IMAGE_WIDTH, JPEG_QUALITY = 800, 720, 80
MARGIN, LONGEST_REACH = 1.15, 150.0  # the view from above goes a little beyond what is scored
GROUND_SHADE, SHADE_PER_METRE = 120, 170
_FOOTPRINT = FACES[-1]


def draw(moment: Moment, settings: MonitorSettings, detector: str, scan: str, camera: str) -> dict[str, Any]:
    """Outlines are in metres from above, and in shares of the width and height in a camera."""
    scored, reach = moment.scored, min(MARGIN * settings.rules.max_range, LONGEST_REACH)
    from_above = _scans(moment, moment.shots[scan], reach) if scan in moment.shots else {}
    lens = _Lens(moment.shots[camera]) if camera in moment.shots else None
    drawn: dict[str, Any] = {"reach": reach, "is_scored": scored is not None}
    for side, topic in (("clean", settings.clean), ("faulted", detector)):
        boxes = []
        if scored and scored.labels:
            own, chosen = scored.judgements.get(topic or ""), scored.judgements.get(detector)
            marks = np.full(len(scored.labels.sightings), "label")
            if judgement := own or chosen:
                marks = np.where(
                    judgement.label_marks == "unscored", "unscored", judgement.label_marks if own else marks
                )
            boxes = _boxes(scored.labels, marks, moment.turn, lens)
            boxes += _boxes(own.detections, own.detection_marks, moment.turn, lens) if own else []
        drawn[side] = {"boxes": boxes, "scan": from_above.get(side), "camera": lens and lens.views[side]}
    if scored:
        drawn["faults"] = scored.frame.blames[detector].faults
        drawn["left_out"] = scored.left_out.get(detector)
        drawn["delivery"] = scored.frame.answers[detector].delivery
    return drawn


def warm_up() -> None:
    """Compile the kernel that reads a cloud before the first live frame."""
    message = standard_rig.cloud_message(
        0, np.ones(2, [(name, "<f4") for name in ("x", "y", "z", "intensity")])
    )
    decode(message)


def _boxes(objects: ObjectMessage, marks: Marks, turn: Transform, lens: "_Lens | None") -> list[dict[str, Any]]:
    corners = None if objects.boxes is None else objects.boxes.corners()
    boxes = []
    for index, mark in enumerate(marks.tolist()):
        box = {"mark": mark, "name": str(objects.sightings.classes[index]), "above": [], "seen": []}
        if corners is not None and np.isfinite(corners[index]).all():
            box["above"] = [turn.apply(corners[index, _FOOTPRINT])[:, :2].round(2).tolist()]
            box["seen"] = lens.faces(corners[index]) if lens and mark != "unscored" else []
        elif corners is None and lens:
            box["seen"] = lens.rectangle(objects.sightings.image_boxes[index], objects.header.frame_id)
        boxes.append(box)
    return boxes


def _opened(shot: Shot) -> tuple[Any, dict[str, Any]]:
    view = {"topic": shot.topic, "note": shot.note, "is_old": shot.is_old, "image": None}
    try:
        return shot.message and decode(shot.message)[0], view
    except InputError as error:
        return None, {**view, "note": f"It cannot be shown: {error}."}


def _scans(moment: Moment, shots: Shots, reach: float) -> dict[str, dict[str, Any]]:
    to_view = moment.turn @ shots.from_boxes.inverse() if shots.from_boxes else shots.level
    matrix, views, ground = to_view.matrix[:3].astype(np.float32), {}, None
    for side, shot in (("clean", shots.clean), ("faulted", shots.faulted)):
        points, view = _opened(shot)
        views[side] = view
        if not isinstance(points, Points):
            continue
        if moment.scored and shots.from_boxes is None:
            view["note"] = "tf does not connect it to the labels, so the boxes may not line up."
        x, y, z = matrix[:, :3] @ points.xyz.T + matrix[:, 3:]
        ground = ground or ground_below(np.column_stack([each[:: len(z) // SAMPLES + 1] for each in (x, y, z)]))
        heights = z - ground.z_at(x, y) if ground else z
        view.update(image=_data_url(_from_above(x, y, heights, reach), "png"), points=len(points))
    return views


def _from_above(x: Floats, y: Floats, heights: Floats, reach: float) -> Any:
    """Forward is to the right. What stands on the ground is brighter, and is drawn over it."""
    inside = np.flatnonzero((np.abs(x) < reach) & (np.abs(y) < reach))
    scale, heights = (SCAN_PIXELS - 1) / (2 * reach), heights[inside]
    cells = ((reach - y[inside]) * scale).astype(np.intp) * SCAN_PIXELS + ((reach + x[inside]) * scale).astype(
        np.intp
    )
    canvas, is_raised = np.zeros(SCAN_PIXELS**2, np.uint8), heights > 0.25
    canvas[cells] = GROUND_SHADE
    canvas[cells[is_raised]] = np.minimum(GROUND_SHADE + SHADE_PER_METRE * heights[is_raised], 255)
    return canvas.reshape(SCAN_PIXELS, SCAN_PIXELS)


class _Lens:
    """One camera's two images. Boxes are projected by the clean calibration, so they show where things are."""

    def __init__(self, shots: Shots) -> None:
        self.views: dict[str, dict[str, Any]] = {}
        self._size: tuple[int, int] | None = None
        self._frame_id: str | None = None
        self._lens: Lens | None = None
        for side, shot in (("clean", shots.clean), ("faulted", shots.faulted)):
            picture, view = _opened(shot)
            self.views[side] = view
            if shot.message and picture:
                self._size, self._frame_id = picture.size, shot.message.frame_id
                if shots.lens and shots.from_boxes:
                    self._lens = shots.lens.for_image(picture.size).for_points_in(shots.from_boxes)
                view.update(image=_data_url(_thumbnail(picture), "jpeg"), is_calibrated=self._lens is not None)

    def faces(self, corners: Floats) -> list[Any]:
        if (lens := self._lens) is None or (corners @ lens.matrix[2, :3] + lens.matrix[2, 3] <= 0).all():
            return []
        if lens.distortion is None:
            polygons = [outline(lens.matrix, corners[face], lens.size) for face in FACES[:4]]
        else:
            bent = (lens.edge_pixels(corners[face]).swapaxes(0, 1).reshape(-1, 2) for face in FACES[:4])
            polygons = [each[np.isfinite(each).all(axis=1)] for each in bent]
        return [(each / lens.size).round(4).tolist() for each in polygons if len(each)]

    def rectangle(self, edges: Floats, frame_id: str) -> list[Any]:
        if self._size is None or frame_id not in ("", self._frame_id) or not np.isfinite(edges).all():
            return []
        return [(edges[[[0, 1], [2, 1], [2, 3], [0, 3]]] / self._size).round(4).tolist()]


def _thumbnail(picture: Picture) -> Any:
    width, height = picture.size
    small = picture.pixels
    while small.shape[1] >= 2 * IMAGE_WIDTH and len(small) > 1:  # by halves, which is fast and does not alias
        small = cv2.resize(small, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    if width > IMAGE_WIDTH:
        small = cv2.resize(small, (IMAGE_WIDTH, max(1, IMAGE_WIDTH * height // width)))
    small = cv2.convertScaleAbs(small, alpha=255 / picture.white)
    return small if picture.is_bgr or small.ndim == 2 else cv2.cvtColor(small, cv2.COLOR_RGB2BGR)


def _data_url(pixels: Any, kind: str) -> str:
    _, data = cv2.imencode(
        f".{kind}", pixels, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY] if kind == "jpeg" else []
    )
    return f"data:image/{kind};base64,{base64.b64encode(data.tobytes()).decode()}"
