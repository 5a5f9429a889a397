"""Keeps recent scans and images until their frame is scored, and picks those that belong to it."""

from collections import deque
from contextlib import suppress
from typing import NamedTuple

from corruption_injector.durations import MILLISECOND, SECOND
from corruption_injector.errors import InputError
from corruption_injector.geometry.lens import Lens
from corruption_injector.geometry.tf_tree import NoTransformError
from corruption_injector.geometry.transform import Transform
from corruption_injector.messages import types
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.topic_names import camera_info_topic, without_copy_prefix
from corruption_injector.rig.rig import Rig

from ..monitor.scored_frame import ScoredFrame
from ..monitor.viewpoint import from_above

CAMERA_TYPES = (types.IMAGE, types.COMPRESSED_IMAGE)
# A camera that is not triggered by the LiDAR is up to half a period from it.
SAME_FRAME = 60 * MILLISECOND
SILENT_AFTER = 2 * SECOND
MAX_MESSAGES, MAX_BYTES = 200, 200_000_000  # of one topic


class SensorPair(NamedTuple):
    """One sensor, before and after the injector."""

    clean: str
    faulted: str
    msgtype: str

    @property
    def kind(self) -> str | None:
        return (
            "scan" if self.msgtype in types.LIDAR_TYPES else "camera" if self.msgtype in CAMERA_TYPES else None
        )

    @property
    def topics(self) -> dict[str, str]:
        """All that it takes to show it, with their types."""
        info = {camera_info_topic(self.clean): types.CAMERA_INFO} if self.kind == "camera" else {}
        return {self.clean: self.msgtype, self.faulted: self.msgtype, **info}


class Shot(NamedTuple):
    """The scan or image that is shown for one topic in a frame."""

    topic: str
    message: Message | None
    note: str | None = None
    is_old: bool = False  # it is not this frame's


class Shots(NamedTuple):
    """One sensor's clean and faulted message for a frame, with the geometry to draw boxes on them."""

    clean: Shot
    faulted: Shot
    from_boxes: Transform | None  # to the sensor's frame
    lens: Lens | None  # of a camera, by the clean calibration
    level: Transform  # from the sensor's frame, for a scan that has no boxes to line up with


class _Kept(NamedTuple):
    time: int
    stamp: int
    message: Message


class SensorCache:
    """A cache of recent scans and images, kept until their frame is scored.

    Nothing is decoded here. Times are the monitor's.
    """

    def __init__(self, deadline: int, rig: Rig) -> None:
        self._deadline, self._rig = deadline, rig
        self._kept: dict[str, deque[_Kept]] = {}

    def add(self, topic: str, msgtype: str, data: bytes, time: int) -> None:
        message, shelf = Message(Stream(topic, msgtype, True), 0, data), self._kept.setdefault(topic, deque())
        if msgtype == types.CAMERA_INFO and without_copy_prefix(topic) == topic:
            self._rig.feed(message)
        shelf.append(_Kept(time, message.stamp or 0, message))
        while len(shelf) > max(1, min(MAX_MESSAGES, MAX_BYTES // (len(data) + 1))):
            shelf.popleft()

    def keep_only(self, topics: set[str], since: int) -> None:
        """The last one before `since` stays, as that is what a starved consumer still holds."""
        self._kept = {topic: shelf for topic, shelf in self._kept.items() if topic in topics}
        for shelf in self._kept.values():
            while len(shelf) > 1 and shelf[1].time < since:
                shelf.popleft()

    def shots(self, pair: SensorPair, scored: ScoredFrame | None, now: int) -> Shots:
        """Without a scored frame, the newest."""
        if scored is None:
            clean, faulted = (self._newest(topic, now) for topic in pair[:2])
        else:
            clean, faulted = self._of_frame(pair, scored.header.stamp, scored.frame.time)
        if pair.clean == pair.faulted:
            clean = Shot(pair.clean, None, "The clean topic is in the sensors' own DDS domain.")
        message, lens, level = clean.message or faulted.message, None, Transform.identity()
        with suppress(InputError):
            if message and pair.kind == "camera":
                lens = self._rig.lens(pair.clean, message.stamp)
            elif message:
                level = from_above(self._rig, message.frame_id or "", message.stamp or 0, pair.clean)
        return Shots(clean, faulted, _placement(scored, message), lens, level)

    def _newest(self, topic: str, now: int) -> Shot:
        if not (shelf := self._kept.get(topic)):
            return Shot(topic, None, "Nothing has arrived yet.")
        if (age := now - shelf[-1].time) > SILENT_AFTER:
            return Shot(topic, shelf[-1].message, f"Nothing for {age // SECOND} s.", True)
        return Shot(topic, shelf[-1].message)

    def _of_frame(self, pair: SensorPair, stamp: int, time: int) -> tuple[Shot, Shot]:
        """A delay counts from the clean message, as both wait alike in a busy monitor."""
        clean = self._nearest(pair.clean, stamp, time, SAME_FRAME)
        faulted = self._nearest(pair.faulted, clean.stamp if clean else stamp, time, 0 if clean else SAME_FRAME)
        delay = faulted.time - clean.time if clean and faulted else 0
        note = f"Came {delay // MILLISECOND} ms after the clean one." if delay > self._deadline else None
        return (
            Shot(pair.clean, clean.message) if clean else self._last_before(pair.clean, time),
            Shot(pair.faulted, faulted.message, note) if faulted else self._last_before(pair.faulted, time),
        )

    def _nearest(self, topic: str, stamp: int, time: int, tolerance: int) -> _Kept | None:
        own = (each for each in self._kept.get(topic, ()) if abs(each.stamp - stamp) <= tolerance)
        return min(own, key=lambda each: (abs(each.stamp - stamp), abs(each.time - time)), default=None)

    def _last_before(self, topic: str, time: int) -> Shot:
        if before := [each for each in self._kept.get(topic, ()) if each.time <= time + SAME_FRAME]:
            return Shot(
                topic, before[-1].message, "None has this frame's stamp. Showing the last that came.", True
            )
        return Shot(topic, None, "Nothing has arrived for this frame.")


def facing_forward(scored: ScoredFrame) -> Transform:
    """Turns the boxes' frame so that the vehicle drives along x. A LiDAR may be mounted any way round."""
    frame, (stamp, frame_id) = scored.frame, (scored.header.stamp, scored.header.frame_id)
    with suppress(InputError):
        return from_above(frame.rig, frame_id, stamp, frame.topic) @ scored.to_header
    return Transform.identity()


def _placement(scored: ScoredFrame | None, message: Message | None) -> Transform | None:
    if scored and message:
        with suppress(NoTransformError):
            header = scored.header
            return scored.frame.lookup(message.frame_id or "", header.frame_id, header.stamp) @ scored.to_header
    return None
