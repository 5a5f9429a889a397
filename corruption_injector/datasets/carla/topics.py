"""Recognises the bridge's topics: /carla/<vehicle>/<sensor>."""

from dataclasses import dataclass

from ...bags.reader import Bag
from ...bags.topic import Topic
from ...errors import InputError, suggest
from ...messages import types
from ...messages.image import Image
from ...messages.topic_names import absolute_topic, camera_info_topic
from ...rig.kinds import kind_by_name
from ...rig.sensor import Kind

_EVERY_ACTOR = "/carla/objects"


@dataclass(frozen=True)
class EgoTopics:
    """The topics of the CARLA vehicle whose sensors are labelled."""

    name: str
    objects: Topic
    lead: Topic  # the LiDAR or, without one, a camera's CameraInfo
    depth_cameras: dict[Topic, Topic]  # each depth image's CameraInfo

    @property
    def lists_ego(self) -> bool:
        return absolute_topic(self.objects.name) == _EVERY_ACTOR

    @property
    def measures_range(self) -> bool:
        """Whether a sensor shows which actors are behind buildings."""
        return self.lead.msgtype == types.POINT_CLOUD or bool(self.depth_cameras)


def find_ego(bag: Bag, wanted: str | None) -> EgoTopics | None:
    """None if the bag is not from the bridge, or has no objects."""
    names = {topic.name: topic for topic in bag.topics if bag.count([topic])}
    sensors = [name for name, topic in names.items() if topic.msgtype in (types.POINT_CLOUD, types.CAMERA_INFO)]
    egos = sorted(
        {name.split("/")[2] for name in sensors if name.startswith("/carla/") and name.count("/") > 2}
    )
    if wanted and wanted not in egos:
        raise InputError(f"'{bag.path}' has no CARLA vehicle '{wanted}' with sensors. {suggest(wanted, egos)}")
    if not any(topic.msgtype == types.OBJECT_ARRAY for topic in names.values()) or not egos:
        return None
    ego = wanted or next((name for name in ("ego_vehicle", "hero") if name in egos), egos[0])
    own = [topic for name, topic in names.items() if name.startswith(f"/carla/{ego}/")]
    lists = [
        topic for topic in (*own, names.get(_EVERY_ACTOR)) if topic and topic.msgtype == types.OBJECT_ARRAY
    ]
    lidars = [
        topic
        for kind in (Kind.LIDAR, Kind.SEMANTIC)
        for topic in own
        if topic.msgtype == types.POINT_CLOUD and kind_by_name(topic.stream).value is kind
    ]
    infos = {topic: names.get(camera_info_topic(topic.name)) for topic in own if topic.msgtype == types.IMAGE}
    depths = {image: info for image, info in infos.items() if info and _is_depth(bag, image)}
    cameras = sorted(
        (topic for topic in own if topic.msgtype == types.CAMERA_INFO), key=lambda each: "rgb" not in each.name
    )
    return EgoTopics(ego, lists[0], (lidars + cameras)[0], depths) if lists and (lidars or cameras) else None


def _is_depth(bag: Bag, topic: Topic) -> bool:
    first = bag.first(topic)
    return first is not None and Image.decode(first.data).encoding == "32FC1"
