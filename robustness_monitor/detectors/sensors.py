"""The kinds of sensor that a detector can read, and which topics go with them."""

from collections.abc import Container, Sequence
from enum import Enum

from corruption_injector.errors import InputError, suggest
from corruption_injector.messages import types
from corruption_injector.messages.codecs import types_of
from corruption_injector.messages.message import Stream
from corruption_injector.messages.points import Points
from corruption_injector.messages.topic_names import (
    CLEAN_PREFIX,
    FAULTED_PREFIX,
    absolute_topic,
    without_copy_prefix,
)
from corruption_injector.rig.rig import Rig
from corruption_injector.rig.sensor import Kind


class DetectorInput(Enum):
    """A sensor that a detector reads. Each value is its topic in a converted KITTI recording."""

    CLOUD = "/lidar/points"
    CAMERA = "/camera/left/image_raw"
    RIGHT_CAMERA = "/camera/right/image_raw"

    @property
    def msgtypes(self) -> tuple[str, ...]:
        return types_of(Points) if self is DetectorInput.CLOUD else (types.IMAGE, types.COMPRESSED_IMAGE)

    @property
    def usual_types(self) -> str:
        return types.POINT_CLOUD if self is DetectorInput.CLOUD else " or ".join(self.msgtypes)

    @property
    def kind(self) -> Kind:
        return Kind.LIDAR if self is DetectorInput.CLOUD else Kind.CAMERA

    def check(self, topic: str, msgtype: str) -> None:
        if msgtype not in self.msgtypes:
            raise InputError(f"'{topic}' is {msgtype}, but a {self.usual_types} topic is needed.")


def check_topics(sensors: Sequence[DetectorInput], topics: Sequence[str]) -> None:
    if not len(sensors) == len(topics) == len(set(topics)):
        example = " ".join(f"--topic {sensor.value}" for sensor in sensors)
        count = "one topic" if len(sensors) == 1 else f"{len(sensors)} different topics"
        raise InputError(f"This detector reads {count}, as in: {example}")


def choose_sensors(
    sensors: Sequence[DetectorInput], available: Sequence[Stream], topics: Sequence[str], rig: Rig
) -> list[Stream]:
    """The topics named, in the sensors' order, or else the only ones that suit them."""
    rig.announce(available)
    if not topics:
        chosen = [_only(sensor, available, rig) for sensor in sensors]
    else:
        check_topics(sensors, topics)
        chosen = [_named(*each, available) for each in zip(sensors, map(absolute_topic, topics), strict=True)]
    check_topics(sensors, [stream.topic for stream in chosen])
    return chosen


def copy_prefix(topics: Sequence[str]) -> str:
    """Clean data goes with clean calibration, and faulted data with faulted."""
    prefixes = (FAULTED_PREFIX, CLEAN_PREFIX)
    return next(
        (each for each in prefixes if any(absolute_topic(topic).startswith(f"{each}/") for topic in topics)), ""
    )


def own_copy(topic: str, prefix: str, present: Container[str]) -> str:
    """Return a topic's copy under `prefix` if there is one. A topic that no fault was aimed at has none."""
    return prefix + topic if prefix + topic in present else topic


def tf_topics(rig: Rig, stream: Stream) -> list[str]:
    """Return the tf topics that the rig reads for a sensor, by their plain names."""
    return sorted({without_copy_prefix(each.topic) for each in rig.sources_for(stream) if each.is_tf})


def companions(chosen: Sequence[Stream], available: Sequence[Stream], prefix: str, rig: Rig) -> list[Stream]:
    """Each camera's CameraInfo, and the robot's tf topics."""
    by_name = {stream.topic: stream for stream in available}
    names = [stream.topic for stream in chosen]

    def find(name: str, msgtype: str) -> Stream | None:
        plain = name.removeprefix(prefix) if name.startswith(f"{prefix}/") else name
        found = by_name.get(own_copy(plain, prefix, by_name))
        return found if found and found.msgtype == msgtype else None

    infos = []
    for name, stream in zip(names, chosen, strict=True):
        if stream.msgtype in DetectorInput.CAMERA.msgtypes:
            if not (info := find(rig.camera_info_topic(name), types.CAMERA_INFO)):
                raise InputError(
                    f"This detector needs the CameraInfo of {name} on {rig.camera_info_topic(name)}, "
                    "and there is no such topic."
                )
            infos.append(info)
    return [*infos, *(tf for name in tf_topics(rig, chosen[0]) if (tf := find(name, types.TF_MESSAGE)))]


def _named(sensor: DetectorInput, name: str, available: Sequence[Stream]) -> Stream:
    by_name = {stream.topic: stream for stream in available}
    stream = by_name.get(name)
    if stream is None and name.startswith(f"{CLEAN_PREFIX}/"):
        if not any(other.startswith(f"{CLEAN_PREFIX}/") for other in by_name):
            raise InputError(f"There is no topic '{name}'. Make the bag with `corrupt --keep-clean`.")
        stream = by_name.get(name.removeprefix(CLEAN_PREFIX))  # no fault was aimed at it, so it is clean itself
    if stream is None:
        suitable = [other for other, each in by_name.items() if each.msgtype in sensor.msgtypes]
        raise InputError(f"There is no topic '{name}'. {suggest(name, suitable)}")
    sensor.check(name, stream.msgtype)
    return stream


def _only(sensor: DetectorInput, available: Sequence[Stream], rig: Rig) -> Stream:
    """Clean copies, radars and the like aside. Of a stereo pair, the camera is the left one."""
    found = [stream for stream in available if stream.msgtype in sensor.msgtypes]
    if not found:
        raise InputError(f"There is no {sensor.usual_types} topic to detect on.")
    found = [
        each
        for each in found
        if rig.kind(each) is sensor.kind and not each.topic.startswith(f"{CLEAN_PREFIX}/")
    ] or found
    if len(found) == 2 and sensor is not DetectorInput.CLOUD:
        left, right = sorted(found, key=lambda stream: stream.topic.lower())
        if left.topic.lower().replace("left", "right") == right.topic.lower():
            return right if sensor is DetectorInput.RIGHT_CAMERA else left
    if len(found) > 1:
        options = " or ".join(f"--topic {stream.topic}" for stream in found)
        raise InputError(f"There are several {found[0].msgtype} topics. Add {options}.")
    return found[0]
