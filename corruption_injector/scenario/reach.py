"""Names the sensor data that faults cannot change, so that it is never taken to be faulted."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import NamedTuple

from ..messages.codecs import content_of
from ..messages.message import Stream
from ..messages.picture import Picture
from ..messages.points import Points
from ..messages.topic_names import base_image_topic
from ..rig.rig import Rig
from ..rig.sensor import Kind
from .model import FaultSpec, Scenario


class Unreachable(NamedTuple):
    """Sensor data in a form that no codec reads."""

    content: type  # what it would decode to
    form: str
    advice: str

    def __str__(self) -> str:
        return f"it holds {self.form}, which only timing faults can change. {self.advice}"


_LIDAR_MAKERS = "velodyne|ouster|pandar|hesai|rslidar|robosense|nebula|lslidar|livox"
_BY_TYPE = {
    rf"({_LIDAR_MAKERS})\w*/msg/\w*(packets?|packetmsg|scan|sweep|udpframe)": Unreachable(
        Points, "a LiDAR's raw packets", "Record the cloud that its driver makes of them"
    ),
    r".*/compressedpointcloud2?": Unreachable(Points, "compressed clouds", "Use the raw transport"),
    r"sensor_msgs/msg/(pointcloud|multiecholaserscan)": Unreachable(
        Points, "returns in a rare type", "Convert them to PointCloud2 or LaserScan"
    ),
    r"(theora|ffmpeg|h26\d)\w*/msg/\w*packet|.*/(compressedvideo|h26\d\w*)": Unreachable(
        Picture, "a video stream", "Use the raw or the compressed transport"
    ),
    r".*/(rgbd|rgbdimages?)|foxglove_msgs/msg/(raw|compressed)image": Unreachable(
        Picture, "images inside another type", "Use the camera's Image or CompressedImage topic"
    ),
}
_OTHER_TRANSPORT = Unreachable(Picture, "images of another transport", "Use the raw or the compressed one")


def unreachable(stream: Stream) -> Unreachable | None:
    """Return what a topic holds, if it is a LiDAR's or a camera's data that faults cannot decode."""
    # Ouster's IMU packets have the type of its LiDAR packets.
    if content_of(stream) is not None or "imu" in stream.topic.rpartition("/")[2].lower():
        return None
    known = (found for pattern, found in _BY_TYPE.items() if re.fullmatch(pattern, stream.msgtype.lower()))
    return next(known, _OTHER_TRANSPORT if base_image_topic(stream.topic) != stream.topic else None)


def left_clean(scenario: Scenario, rig: Rig, streams: Collection[Stream] | None = None) -> list[str]:
    """Return a sentence for each topic that a fault is meant for and cannot change.

    `streams` are those that carry data. By default, they are all that the rig knows.
    """
    streams, sentences = rig.streams if streams is None else streams, []
    for stream in streams:
        if found := unreachable(stream):
            specs = (spec for spec in scenario.faults if _misses(spec, stream, found.content, streams, rig))
            if names := ", ".join(f"'{spec.id}'" for spec in specs):
                sentences.append(f"{stream.topic} stays clean under {names}: {found}.")
        elif _may_be_a_sensor(stream, rig):
            specs = (
                spec for spec in scenario.faults if not spec.topic and stream.msgtype in spec.fault.handlers
            )
            if names := ", ".join(f"'{spec.id}'" for spec in specs):
                sentences.append(
                    f"{stream.topic} stays clean under {names}: its name suggests the ground truth. "
                    "State its kind in a rig file."
                )
    return sentences


def _may_be_a_sensor(stream: Stream, rig: Rig) -> bool:
    """Whether a motion topic is spared for a short word that may be a robot's name."""
    is_vague = re.search(r"(?<![a-z])(gt|true)(?![a-z])", stream.topic.lower())
    return bool(is_vague and not rig.stated.entry(stream.topic).kind and rig.kind(stream) is Kind.TRUE_POSE)


def _misses(spec: FaultSpec, stream: Stream, content: type, streams: Collection[Stream], rig: Rig) -> bool:
    """Whether it is meant for every such sensor, for this topic, or for one beside it."""
    if spec.is_off or spec.content_for(stream) or content not in spec.fault.handlers:
        return False
    if not spec.at_full_strength.suits(stream, content):
        return False
    parent = stream.topic.rpartition("/")[0]
    if spec.topic is None or fnmatchcase(stream.topic, spec.topic) or fnmatchcase(parent, spec.topic):
        return True
    hit = (each.topic for each in streams if content_of(each) is content and spec.targets(each, rig))
    return any(topic.rpartition("/")[0] == parent for topic in hit)
