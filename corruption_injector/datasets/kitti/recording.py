"""A KITTI recording in any layout, and its messages."""

from dataclasses import dataclass
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from ...counting import inventory
from ...errors import InputError
from ...geometry.boxes import Boxes
from ...geometry.transform import Floats
from ...messages.cdr import Header
from ...messages.image_codecs import ImageTooLargeError, decode_pixels
from ...messages.label_meta import CameraView, LabelMeta
from ...messages.message import Message
from ...messages.objects import Objects
from .. import standard_rig
from ..scan_file import read_scan
from .calibration import KittiCalibration
from .difficulty import as_seen, difficulty
from .labels import FrameLabels
from .oxts import Fix
from .poses import Pose

POINT = np.dtype([(name, "<f4") for name in ("x", "y", "z", "intensity")])
SCAN_COLUMNS = 4
# For the labelled view when no image was downloaded. KITTI's sizes differ by under 2%.
USUAL_IMAGE_SHAPE = (375, 1242)
_PNG, _JPEG_SCAN, _JPEG_END = b"\x89PNG", b"\xff\xda", b"\xff\xd9"

Value = TypeVar("Value")


@dataclass(frozen=True)
class Stamped(Generic[Value]):
    """A value with its stamp."""

    stamp: int
    value: Value


class KittiFrame(NamedTuple):
    """The sensor files, calibration and labels of one KITTI frame."""

    name: str
    stamp: int
    calibration: KittiCalibration | None
    scan: Path | None
    images: dict[str, Stamped[Path]]  # by side
    labels: FrameLabels | None  # None: unknown, which is not the same as empty
    fix: Fix | Pose | None


@dataclass(frozen=True)
class KittiRecording:
    """A KITTI drive, sequence or split, as a source of messages."""

    name: str
    frame_list: list[KittiFrame]
    has_fixed_mounts: bool  # false for the object set, whose frames come from different days
    notes: list[str]

    def __len__(self) -> int:
        return len(self.frame_list)

    def describe(self) -> str:
        counts = {
            "scans": sum(frame.scan is not None for frame in self.frame_list),
            "left images": sum("left" in frame.images for frame in self.frame_list),
            "right images": sum("right" in frame.images for frame in self.frame_list),
            "labelled frames": sum(frame.labels is not None for frame in self.frame_list),
            "poses": sum(frame.fix is not None for frame in self.frame_list),
        }
        return inventory(self.name, counts)

    def frame(self, index: int) -> list[Message]:
        frame = self.frame_list[index]
        messages = _frame_messages(frame, self.name)
        if (
            (index == 0 or not self.has_fixed_mounts)
            and frame.calibration
            and (links := frame.calibration.links())
        ):
            earliest = min(message.time for message in messages)
            messages.insert(0, standard_rig.tf_message(earliest, links, static=self.has_fixed_mounts))
        return messages


def image_shape(frame: KittiFrame) -> tuple[int, int]:
    """Height and width. A PNG's header is enough to tell."""
    for image in frame.images.values():
        with image.value.open("rb") as file:
            start = file.read(24)
        if start.startswith(_PNG):
            return int.from_bytes(start[20:24], "big"), int.from_bytes(start[16:20], "big")
        height, width, _ = _read_image(image.value, is_grey=True).shape
        return height, width
    return USUAL_IMAGE_SHAPE


def _frame_messages(frame: KittiFrame, scene: str) -> list[Message]:
    scan = None if frame.scan is None else read_scan(frame.scan, SCAN_COLUMNS)
    pictures = {
        side: _read_image(image.value, is_grey=side.endswith("grey")) for side, image in frame.images.items()
    }
    messages = frame.fix.messages() if frame.fix else []
    if frame.labels is not None:
        messages += _label_messages(frame, frame.labels, scan, scene)
    if scan is not None:
        messages.append(standard_rig.cloud_message(frame.stamp, scan.ravel().view(POINT)))
    for side, picture in pictures.items():
        intrinsics = frame.calibration.intrinsics(side) if frame.calibration else None
        messages += standard_rig.camera_messages(side, frame.images[side].stamp, picture, intrinsics)
    return messages


def _label_messages(frame: KittiFrame, labels: FrameLabels, scan: Floats | None, scene: str) -> list[Message]:
    boxes = Boxes(
        np.array([label.pose.translation for label in labels.objects]).reshape(-1, 3),
        np.array([label.size for label in labels.objects]).reshape(-1, 3),
        np.array([label.pose.rotation for label in labels.objects]).reshape(-1, 3, 3),
    )
    counts = [None] * len(boxes) if scan is None else boxes.count_inside(scan[:, :3]).tolist()
    entries, view = [label.meta for label in labels.objects], None
    if (calibration := frame.calibration) and "left" in calibration.projections:
        projection, (height, width) = calibration.projection_from_lidar("left"), image_shape(frame)
        reference = calibration.rectified_from_lidar.inverse().translation.tolist()
        view = CameraView(projection=projection.tolist(), width=width, height=height, reference=reference)
        for index, (label, corners) in enumerate(zip(labels.objects, boxes.corners(), strict=True)):
            if label.meta.image_box is None:
                in_camera = calibration.rectified_from_lidar @ label.pose
                entries[index] = as_seen(label.meta, corners, in_camera, projection, (width, height))
    meta = LabelMeta(
        stamp=frame.stamp,
        source_frame=frame.name,
        scene=scene,
        view=view,
        dont_care=tuple(labels.dont_care),
        objects=[
            entry.model_copy(update={"points": count, "difficulty": difficulty(entry)})
            for entry, count in zip(entries, counts, strict=True)
        ],
    )
    names, ids = [label.name for label in labels.objects], [label.meta.id for label in labels.objects]
    return standard_rig.label_messages(
        Objects.labels(Header(frame.stamp, standard_rig.LIDAR_FRAME), boxes, names, ids), meta
    )


def _read_image(path: Path, *, is_grey: bool) -> NDArray[np.uint8]:
    data = np.fromfile(path, dtype=np.uint8)
    # Checked first: libpng reports a cut-off file on stderr by itself, and libjpeg fills it with grey.
    content = data.tobytes()
    is_cut_short = (
        b"IEND" not in content[-64:]
        if content.startswith(_PNG)
        else content.rfind(_JPEG_END) <= content.rfind(_JPEG_SCAN)
    )
    try:
        bgr = (
            None if is_cut_short else decode_pixels(data, cv2.IMREAD_GRAYSCALE if is_grey else cv2.IMREAD_COLOR)
        )
    except ImageTooLargeError as error:
        raise InputError(f"{path}: {error}.") from error
    if bgr is None:
        raise InputError(f"{path}: not a readable image. Download it again.")
    return np.ascontiguousarray(np.atleast_3d(bgr)[..., ::-1], dtype=np.uint8)
