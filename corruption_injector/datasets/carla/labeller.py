"""Turns the bridge's list of every actor into labels of what the ego's sensors saw."""

from collections import deque
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from ...bags.topic import Topic
from ...durations import MILLISECOND, SECOND
from ...geometry.tf_tree import NoTransformError
from ...geometry.transform import Floats
from ...messages import types
from ...messages.actors import Actors, decode_actors
from ...messages.camera_info import CameraInfo
from ...messages.cloud import Cloud
from ...messages.cloud_points import read_points
from ...messages.image import Image
from ...messages.label_meta import CameraView, LabelMeta, ObjectMeta
from ...messages.message import Message
from ...messages.objects import Objects
from ...rig.rig import Rig
from .. import standard_rig
from . import sight
from .classes import with_true_classes
from .topics import EgoTopics

# A step's messages are recorded in any order, so a frame waits until the simulation is this far past it.
SETTLE_TIME = SECOND // 4
SAME_STEP = 5 * MILLISECOND
MESSAGES_KEPT = 60
DEPTH_BYTES_KEPT = 64 << 20


class Labeller:
    """A maker of CARLA labels: one frame for each message of the ego's leading sensor."""

    def __init__(self, topics: EgoTopics, classes: Mapping[str, str]) -> None:
        """`classes` are by actor id, for those whose blueprint tells."""
        self.topics, self._classes = topics, classes
        self.labelled = self.partial_scans = 0
        self.unlabelled: list[str] = []  # why, for each such frame
        self._rig = Rig()
        self._frames: deque[tuple[int, Message]] = deque()
        wanted = (topics.objects, *topics.depth_cameras, *topics.depth_cameras.values())
        self._recent: dict[str, deque[Message]] = {topic.name: deque(maxlen=MESSAGES_KEPT) for topic in wanted}
        self._sectors: frozenset[int] = frozenset()

    def feed(self, message: Message) -> Iterator[Message]:
        self._rig.feed(message)
        if (recent := self._recent.get(message.topic)) is not None:
            recent.append(message)
            if len(recent) * len(message.data) > DEPTH_BYTES_KEPT:
                recent.popleft()
        if message.topic == self.topics.lead.name and (stamp := message.stamp) is not None:
            self._frames.append((stamp, message))
            while not 0 <= stamp - self._frames[0][0] < SETTLE_TIME or len(self._frames) > MESSAGES_KEPT // 2:
                yield from self._label(*self._frames.popleft())

    def finish(self) -> Iterator[Message]:
        while self._frames:
            yield from self._label(*self._frames.popleft())

    def _label(self, stamp: int, lead: Message) -> Iterator[Message]:
        listed = self._at(self.topics.objects, stamp)
        if listed is None:
            self.unlabelled.append(f"{self.topics.objects.name} has no message with its stamp")
            return
        try:
            labels, meta = self._visible(decode_actors(listed.data), lead)
        except NoTransformError as error:
            self.unlabelled.append(f"tf has {error}")
            return
        self.labelled += 1
        yield from (message._replace(time=lead.time) for message in standard_rig.label_messages(labels, meta))

    def _visible(self, actors: Actors, lead: Message) -> tuple[Objects, LabelMeta]:
        content = (Cloud if lead.msgtype == types.POINT_CLOUD else CameraInfo).decode(lead.data)
        header, in_world = content.header, with_true_classes(actors.objects, self._classes)
        to_sensor = self._rig.transform(header.frame_id, in_world.header.frame_id, header.stamp, lead.topic)
        boxes = in_world.boxes.transformed(to_sensor)

        view, counts = None, [None] * len(boxes)
        is_seen = self._seen_in_depth(in_world, header.stamp)
        if isinstance(content, Cloud):
            points = read_points(content).xyz
            counts = sight.points_on(boxes, points).tolist()
            is_seen |= np.array(counts, bool)
            self._sectors |= (sectors := sight.sectors_hit(points))
            self.partial_scans += sight.is_partial(sectors, self._sectors)
        elif (projection := content.best_projection) is not None:
            view = CameraView(projection=projection.tolist(), width=content.width, height=content.height)
            in_view = sight.seen_by_camera(boxes, content, None)
            is_seen = in_view & is_seen if self.topics.depth_cameras else in_view
        if self.topics.lists_ego:
            is_seen &= ~sight.carries_sensor(boxes)

        seen, velocities = np.flatnonzero(is_seen), actors.velocities @ to_sensor.rotation.T
        entries = [
            ObjectMeta(id=in_world.ids[row], points=counts[row], velocity=velocities[row].tolist())
            for row in seen
        ]
        meta = LabelMeta(stamp=header.stamp, source_frame=str(header.stamp), view=view, objects=entries)
        return Objects.labels(header, boxes, in_world.classes, in_world.ids).select(seen), meta

    def _seen_in_depth(self, in_world: Objects, stamp: int) -> NDArray[np.bool_]:
        is_seen = np.zeros(len(in_world), bool)
        for image_topic, info_topic in self.topics.depth_cameras.items():
            if (image := self._at(image_topic, stamp)) and self._recent[info_topic.name]:
                info = CameraInfo.decode(self._recent[info_topic.name][-1].data)
                depths = _depths(Image.decode(image.data))
                to_camera = self._rig.transform(
                    info.header.frame_id, in_world.header.frame_id, stamp, image.topic
                )
                is_seen |= sight.seen_by_camera(in_world.boxes.transformed(to_camera), info, depths)
        return is_seen

    def _at(self, topic: Topic, stamp: int) -> Message | None:
        return next(
            (
                each
                for each in reversed(self._recent[topic.name])
                if abs((each.stamp or 0) - stamp) <= SAME_STEP
            ),
            None,
        )


def _depths(image: Image) -> Floats:
    rows = image.data[: image.height * image.step].reshape(image.height, image.step)[:, : 4 * image.width]
    return np.ascontiguousarray(rows).view(">f4" if image.is_bigendian else "<f4")
