"""Which tf and CameraInfo topics a node follows: the rig's sources, and those that may yet appear."""

from collections.abc import Iterator, Mapping

from corruption_injector.messages import types
from corruption_injector.messages.codecs import content_of, types_of
from corruption_injector.messages.message import Stream
from corruption_injector.messages.picture import Picture
from corruption_injector.messages.topic_names import TF_TOPICS, without_copy_prefix
from corruption_injector.rig.rig import Rig

from ..detectors.sensors import copy_prefix, own_copy, tf_topics


def calibration_topics(
    rig: Rig, inputs: Mapping[str, str], published: Mapping[str, str], prefix: str | None = None
) -> dict[str, str]:
    """Return the type of each topic to follow. `inputs` and `published` give types by topic too.

    An input behind an injector goes with the injector's copy of a topic, once that is published, since the
    clean one would bypass its faults. `prefix` says which copies, where the inputs' names do not.
    """
    described = (types.TF_MESSAGE, types.CAMERA_INFO, *types_of(Picture))
    rig.announce(Stream.of(topic, msgtype) for topic, msgtype in published.items() if msgtype in described)
    followed = {}
    for topic, msgtype in inputs.items():
        own = copy_prefix([topic]) if prefix is None else prefix
        for name, its_type in _sources(rig, Stream(topic, msgtype, has_header=True), published):
            followed[own_copy(name, own, published)] = its_type
    return followed


def _sources(rig: Rig, stream: Stream, published: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    tf, is_image = tf_topics(rig, stream), content_of(stream) is Picture
    yield from ((name, types.TF_MESSAGE) for name in (*TF_TOPICS, *tf) if name.endswith(TF_TOPICS))
    infos = {without_copy_prefix(name) for name, msgtype in published.items() if msgtype == types.CAMERA_INFO}
    if is_image:
        # Beside a faulted image it has the prefix already, as the injector relays it once it is asked for.
        yield (own := rig.camera_info_topic(stream.topic)), types.CAMERA_INFO
        if without_copy_prefix(own) in infos:
            return
    if is_image or stream.msgtype == types.DETECTIONS_2D:  # the rig finds the right one by its frame
        yield from ((name, types.CAMERA_INFO) for name in sorted(infos))
