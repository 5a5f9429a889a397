"""A KITTI recording in any layout, and its messages."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...geometry.boxes import Boxes
from ...geometry.transform import Floats, Transform
from ...messages.cdr import Header
from ...messages.label_meta import CameraView, LabelMeta
from ...messages.objects import Objects
from .. import rig
from ..topic import Message
from .calibration import Calibration
from .labels import FrameLabels

POINT = np.dtype([(name, "<f4") for name in ("x", "y", "z", "intensity")])
# For the labelled view when no image was downloaded. KITTI's sizes differ by under 2%.
USUAL_IMAGE_SHAPE = (375, 1242)

Value = TypeVar("Value")


@dataclass(frozen=True)
class Stamped(Generic[Value]):
    stamp: int
    value: Value


class Frame(NamedTuple):
    name: str
    stamp: int
    calibration: Calibration
    scan: Path | None
    images: dict[str, Stamped[Path]]  # by side
    labels: FrameLabels | None  # None: unknown, which is not the same as empty
    pose: Stamped[Transform] | None


@dataclass(frozen=True)
class KittiRecording:
    title: str
    frame_list: list[Frame]
    has_fixed_mounts: bool  # false for the object set, whose frames come from different days

    def __len__(self) -> int:
        return len(self.frame_list)

    def describe(self) -> str:
        counts = {
            "scans": sum(frame.scan is not None for frame in self.frame_list),
            "left images": sum("left" in frame.images for frame in self.frame_list),
            "right images": sum("right" in frame.images for frame in self.frame_list),
            "labelled frames": sum(frame.labels is not None for frame in self.frame_list),
            "poses": sum(frame.pose is not None for frame in self.frame_list),
        }
        return ", ".join([self.title, *(f"{count or 'no'} {part}" for part, count in counts.items())])

    def frames(self) -> Iterator[list[Message]]:
        for index, frame in enumerate(self.frame_list):
            messages = _frame_messages(frame)
            if index == 0 or not self.has_fixed_mounts:
                earliest = min(message.time for message in messages)
                messages.insert(
                    0, rig.tf_message(earliest, frame.calibration.links(), static=self.has_fixed_mounts)
                )
            yield messages


def _frame_messages(frame: Frame) -> list[Message]:
    scan = None if frame.scan is None else _read_scan(frame.scan)
    pictures = {side: _read_image(image.value) for side, image in frame.images.items()}
    messages = []
    if frame.pose:
        messages.append(rig.tf_message(frame.pose.stamp, [(rig.MAP_FRAME, rig.BASE_FRAME, frame.pose.value)]))
    if frame.labels is not None:
        shape = next((picture.shape for picture in pictures.values()), USUAL_IMAGE_SHAPE)
        messages += _label_messages(frame, frame.labels, scan, shape)
    if scan is not None:
        messages.append(rig.cloud_message(frame.stamp, scan.ravel().view(POINT)))
    for side, picture in pictures.items():
        messages += rig.camera_messages(
            side, frame.images[side].stamp, picture, frame.calibration.intrinsics(side)
        )
    return messages


def _label_messages(
    frame: Frame, labels: FrameLabels, scan: Floats | None, shape: tuple[int, ...]
) -> list[Message]:
    boxes = Boxes(
        np.array([label.pose.translation for label in labels.objects]).reshape(-1, 3),
        np.array([label.size for label in labels.objects]).reshape(-1, 3),
        np.array([label.pose.rotation for label in labels.objects]).reshape(-1, 3, 3),
    )
    counts = [None] * len(boxes) if scan is None else boxes.count_inside(scan[:, :3]).tolist()
    projection = frame.calibration.projection_from_lidar("left").tolist()
    meta = LabelMeta(
        stamp=frame.stamp,
        source_frame=frame.name,
        view=CameraView(projection=projection, width=shape[1], height=shape[0]),
        dont_care=tuple(labels.dont_care),
        objects=[
            label.meta.model_copy(update={"points": count})
            for label, count in zip(labels.objects, counts, strict=True)
        ],
    )
    names, ids = [label.name for label in labels.objects], [label.meta.id for label in labels.objects]
    return rig.label_messages(Objects.labels(Header(frame.stamp, rig.LIDAR_FRAME), boxes, names, ids), meta)


def _read_scan(path: Path) -> Floats:
    size = path.stat().st_size
    if size == 0 or size % POINT.itemsize:
        raise InputError(
            f"{path}: {size} bytes is not a whole scan of {POINT.itemsize}-byte points. Download it again."
        )
    return np.fromfile(path, dtype="<f4").reshape(-1, 4)


def _read_image(path: Path) -> NDArray[np.uint8]:
    data = np.fromfile(path, dtype=np.uint8)
    # Checked first, because libpng reports a cut-off file on stderr by itself.
    is_cut_short = not data.size or (data[:4].tobytes() == b"\x89PNG" and b"IEND" not in data[-64:].tobytes())
    if is_cut_short or (bgr := cv2.imdecode(data, cv2.IMREAD_COLOR)) is None:
        raise InputError(f"{path}: not a readable image. Download it again.")
    return np.ascontiguousarray(bgr[..., ::-1], dtype=np.uint8)
