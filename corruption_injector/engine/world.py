"""The boxes, transforms and cameras that faults may need, and snapshots of them."""

from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..durations import MILLISECOND
from ..faults.side_inputs import Anchor, Needs, SideInputs
from ..geometry.tf_tree import MAX_EXTRAPOLATION, NoTransformError, TfTree
from ..geometry.transform import Floats, Transform
from ..messages import types
from ..messages.camera_info import CameraInfo
from ..messages.cdr import DecodeError
from ..messages.objects import Objects
from ..messages.packet import Packet
from ..messages.topic_names import absolute_topic, camera_info_topic
from ..messages.transforms import Transforms

# Under half the period of a 10 Hz sensor, so that a neighbouring frame's boxes are never taken.
BOX_TOLERANCE = 40 * MILLISECOND
# A camera that is fired by the LiDAR's sweep, as in nuScenes, can be almost that far from the scan's stamp.
IMAGE_BOX_TOLERANCE = 49 * MILLISECOND
# Within this, the vehicle's own motion is not allowed for. KITTI's calibration holds across such a gap.
SAME_MOMENT = 15 * MILLISECOND
MESSAGES_KEPT = 100
PLACEMENTS_KEPT = 100


class _MissingError(Exception):
    pass


class World:
    """Used on the driver's thread alone. Workers only ever see snapshots."""

    def __init__(self) -> None:
        self._tf = TfTree()
        self._recent: defaultdict[str, deque[Packet]] = defaultdict(lambda: deque(maxlen=MESSAGES_KEPT))
        self._lidar_frame: str | None = None
        self._placements: dict[str, Transform] = {}

    def observe(self, packet: Packet) -> None:
        stream = packet.stream
        if stream.is_tf:
            with suppress(DecodeError):  # whoever needed it will say that it is missing
                Transforms.decode(packet.data).add_to(self._tf, is_static=stream.is_static_tf)
        elif stream.msgtype in (types.DETECTIONS_3D, types.CAMERA_INFO) and packet.stamp is not None:
            self._recent[absolute_topic(stream.topic)].append(packet)
        elif stream.is_lidar and self._lidar_frame is None:
            self._lidar_frame = packet.frame_id

    def restart(self) -> None:
        """After the clock jumps back. Each topic's last message may already belong to the new pass."""
        self._tf, self._placements = self._tf.static_part(), {}
        for packets in self._recent.values():
            while len(packets) > 1:
                packets.popleft()

    def snapshot(self, packet: Packet, needs: Needs, episode_key: str, *, is_last_chance: bool) -> SideInputs:
        """Until the last chance, tf must reach the stamp, so that a result does not depend on a race."""
        slack = MAX_EXTRAPOLATION if is_last_chance else 0
        stamp, frame = packet.stamp, packet.frame_id
        if stamp is None or frame is None:
            return SideInputs(missing="the message has no readable header")
        try:
            return SideInputs(
                objects=self._objects(needs, frame, stamp, slack) if needs.boxes else None,
                projection=self._projection(packet.stream.topic, stamp) if needs.camera else None,
                from_anchor=self._anchor(needs.anchor, episode_key, frame, stamp, slack)
                if needs.anchor
                else None,
            )
        except (_MissingError, NoTransformError, DecodeError) as cause:
            return SideInputs(missing=f"{cause} (waited {needs.max_wait:g}s)")

    def _nearest(self, topic: str, stamp: int) -> Packet | None:
        def distance(packet: Any) -> int:
            return int(abs(packet.stamp - stamp))

        return min(reversed(self._recent[topic]), key=distance, default=None)

    def _objects(self, needs: Needs, frame: str, stamp: int, slack: int) -> Objects:
        packet = self._nearest(str(needs.boxes), stamp)
        tolerance = IMAGE_BOX_TOLERANCE if needs.camera else BOX_TOLERANCE
        if packet is None or abs((packet.stamp or 0) - stamp) > tolerance:
            raise _MissingError(f"no boxes with its stamp came on {needs.boxes}")
        objects = Objects.decode(packet.data)
        if not len(objects):
            return objects
        source, then = objects.header.frame_id, objects.header.stamp
        if abs(stamp - then) <= SAME_MOMENT:
            transform = self._tf.lookup(frame, source, then, slack)
        else:
            fixed = self._tf.root(source)
            transform = self._tf.lookup(frame, fixed, stamp, slack) @ self._tf.lookup(
                fixed, source, then, slack
            )
        return replace(objects, boxes=objects.boxes.transformed(transform))

    def _projection(self, image_topic: str, stamp: int) -> Floats:
        topic = camera_info_topic(absolute_topic(image_topic))
        if (packet := self._nearest(topic, stamp)) is None:
            raise _MissingError(f"no CameraInfo came on {topic}")
        if (projection := CameraInfo.decode(packet.data).best_projection) is None:
            raise _MissingError(f"the camera on {topic} is not calibrated")
        return projection

    def _anchor(self, anchor: Anchor, episode_key: str, frame: str, stamp: int, slack: int) -> Transform:
        placed_in = self._lidar_frame if anchor.frame is None else anchor.frame
        if placed_in is None:
            raise _MissingError("no LiDAR was heard to place it by; set the parameter frame")
        if anchor.fixed_in is None:
            return self._tf.lookup(frame, placed_in, stamp, slack)
        if episode_key not in self._placements:
            self._placements[episode_key] = self._tf.lookup(anchor.fixed_in, placed_in, stamp, slack)
            if len(self._placements) > PLACEMENTS_KEPT:
                del self._placements[next(iter(self._placements))]
        return self._tf.lookup(frame, anchor.fixed_in, stamp, slack) @ self._placements[episode_key]
