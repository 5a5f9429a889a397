"""Keeps each camera's CameraInfo, and turns it into the lens of an image topic."""

import re
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..geometry.distortion import Distortion
from ..geometry.lens import Lens
from ..geometry.pinhole import camera_centre
from ..geometry.tf_tree import NoTransformError, TfTree
from ..geometry.transform import Floats
from ..messages.camera_info import CameraInfo
from ..messages.message import Message
from ..messages.topic_names import without_copy_prefix
from .sensor import UnknownFactError

MESSAGES_KEPT = 100
_RECTIFIED_NAME = re.compile(r"(?<![a-z])rect|undist", re.IGNORECASE)


def is_named_rectified(image_topic: str) -> bool:
    """image_proc's convention. CameraInfo itself describes the raw image and the rectified one alike."""
    return bool(_RECTIFIED_NAME.search(image_topic))


class CameraInfos:
    """The recent CameraInfo of each topic. A faulted or clean copy counts as its original."""

    def __init__(self) -> None:
        self._recent: defaultdict[str, deque[Message]] = defaultdict(lambda: deque(maxlen=MESSAGES_KEPT))

    def feed(self, message: Message) -> None:
        if message.stamp is not None:
            self._recent[without_copy_prefix(message.topic)].append(message)

    def restart(self) -> None:
        """After the clock jumps back. Each topic's last message may already belong to the new pass."""
        for messages in self._recent.values():
            while len(messages) > 1:
                messages.popleft()

    @property
    def frames(self) -> dict[str, str]:
        """Each topic's frame."""
        return {
            topic: (recent[-1].frame_id or "").lstrip("/") for topic, recent in sorted(self._recent.items())
        }

    def nearest(self, topic: str, stamp: int | None) -> CameraInfo | None:
        """Return the one that was stamped nearest to `stamp`, or with None the latest."""
        if not (recent := self._recent.get(without_copy_prefix(topic))):
            return None
        if stamp is None or recent[-1].stamp == stamp:
            return CameraInfo.decode(recent[-1].data)
        return CameraInfo.decode(min(reversed(recent), key=lambda each: abs((each.stamp or 0) - stamp)).data)

    def lens(self, topic: str, stamp: int | None, tree: TfTree, *, is_rectified: bool) -> Lens:
        """Return the lens that the CameraInfo on `topic` describes, for points in its frame."""
        if (info := self.nearest(topic, stamp)) is None:
            raise UnknownFactError(f"no CameraInfo came on {topic}")
        projection = info.best_projection
        if projection is None or abs(np.linalg.det(projection[:, :3])) < 1e-9:
            raise UnknownFactError(f"the camera on {topic} is not calibrated: its K and P are empty")
        try:
            distortion = Distortion.of(info.distortion_model, info.distortion)
        except ValueError as error:
            if not is_rectified:
                raise UnknownFactError(f"the camera on {topic} cannot be used: {error}") from error
            distortion = None

        left = self._stereo_partner(topic, stamp) if projection[:2, 3].any() else None
        offset, turn = camera_centre(projection), _rotation(info)
        is_own_frame = not offset.any() or _is_baseline_in_tf(info, turn.T @ offset, left, tree)
        # P's offset counts from the left camera's rectified frame, and the header then names the left's frame.
        to_rectified = np.column_stack(
            [turn, np.zeros(3)] if is_own_frame else [turn if left is None else _rotation(left), -offset]
        )
        size = info.width, info.height
        raw_intrinsics = info.intrinsics if info.intrinsics[0, 0] > 0 else projection[:, :3]
        raw = Lens(raw_intrinsics, turn.T @ to_rectified, size, distortion)
        if distortion is not None and not is_rectified:
            return _cropped(raw, info.region[:4], info)
        rectified = Lens(projection[:, :3], to_rectified, size)
        is_region_raw = info.region[4] and distortion is not None and all(info.region[2:4])
        return _cropped(
            rectified, _rectified_region(info, raw, rectified) if is_region_raw else info.region[:4], info
        )

    def _stereo_partner(self, topic: str, stamp: int | None) -> CameraInfo | None:
        """The left camera: a sibling in the pair's namespace whose P has no baseline."""
        pair = without_copy_prefix(topic).rsplit("/", 2)[0]
        siblings = [other for other in sorted(self._recent) if other.rsplit("/", 2)[0] == pair]
        for other in sorted(siblings, key=lambda name: "left" not in name):
            with suppress(InputError):
                info = self.nearest(other, stamp)
                if info and info.best_projection is not None and not info.projection[:2, 3].any():
                    return info
        return None


def _rotation(info: CameraInfo) -> Floats:
    """Some drivers leave R at zero."""
    turn = info.rectification
    return turn if np.allclose(turn @ turn.T, np.eye(3), atol=1e-3) else np.eye(3)


def _is_baseline_in_tf(info: CameraInfo, offset: Floats, left: CameraInfo | None, tree: TfTree) -> bool:
    """Whether the frame is already the right camera's own, so that P's baseline must not count again."""
    frame, length = info.header.frame_id.lstrip("/"), float(np.linalg.norm(offset))
    left_frame = left.header.frame_id.lstrip("/") if left else None
    if left_frame == frame:
        return False
    for other in sorted(tree.frames - {frame}):
        with suppress(NoTransformError):
            pose = tree.lookup(frame, other, info.header.stamp, np.inf)
            is_parallel = np.trace(pose.rotation) > 2.9
            if is_parallel and other == left_frame:  # a misaligned mount may have moved it
                return bool(np.linalg.norm(pose.translation) > length / 4)
            if is_parallel and np.linalg.norm(pose.translation + offset) < length / 4:
                return True
    return False


def _rectified_region(info: CameraInfo, raw: Lens, rectified: Lens) -> tuple[int, ...]:
    """With do_rectify, the region is given in raw pixels, and its corners move with the rectification."""
    x, y, height, width, _ = info.region
    corners = np.array([(x, y), (x + width, y), (x + width, y + height), (x, y + height)], np.float64)
    moved = rectified.pixels_of(raw.directions_of(corners) @ _rotation(info).T)
    if not np.isfinite(moved).all():
        return info.region[:4]
    (left, top), (right, bottom) = np.ceil(moved.min(axis=0)).astype(int), moved.max(axis=0).astype(int)
    return int(left), int(top), int(bottom - top), int(right - left)


def _cropped(lens: Lens, region: tuple[int, ...], info: CameraInfo) -> Lens:
    """The region is cut from the full image first, and then binned."""
    left, top, height, width = region
    across, down = (max(binning, 1) for binning in info.binning)
    if not (any(region) or across * down > 1):
        return lens
    cropping = np.array(
        [[1 / across, 0, (0.5 - left) / across - 0.5], [0, 1 / down, (0.5 - top) / down - 0.5], [0, 0, 1]]
    )
    size = (width or info.width) // across, (height or info.height) // down
    return replace(lens, intrinsics=cropping @ lens.intrinsics, size=size)
