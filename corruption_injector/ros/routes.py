"""Which input goes to which output."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..errors import InputError
from ..messages.topic_names import FAULTED_PREFIX, TF_TOPICS, absolute_topic, camera_info_topic

_IMAGE_TRANSPORTS = ("compressed", "compressedDepth", "theora", "zstd")
_TOPIC_NAME = re.compile(r"(/[A-Za-z_]\w*)+", re.ASCII)


def check_topic_name(name: str) -> None:
    if not _TOPIC_NAME.fullmatch(name):
        raise InputError(
            f"'{name}' is not a valid topic name. Use letters, digits and underscores, as in /lidar/points."
        )


class Awaited(NamedTuple):
    """A subscription that must be there before a bag starts. Without a node, anyone's will do."""

    topic: str
    node: str = ""

    @classmethod
    def parse(cls, text: str) -> "Awaited":
        topic, at, node = text.partition("@")
        check_topic_name(topic := absolute_topic(topic))
        if at and not _TOPIC_NAME.fullmatch(absolute_topic(node)):
            raise InputError(f"'{text}' needs a node's name after the @, as in /lidar/points@detector.")
        return cls(topic, absolute_topic(node) if "/" in node else node)

    def __str__(self) -> str:
        return f"{self.topic}@{self.node}" if self.node else self.topic


def default_output(topic: str) -> str:
    return FAULTED_PREFIX + absolute_topic(topic)


def parse_routes(flags: Sequence[str], *, is_bridge: bool = False) -> dict[str, str]:
    """From `IN[:=OUT]` strings. Across a bridge, a topic keeps its name."""
    pairs = set()
    for flag in flags:
        source, _, target = (part.strip() for part in flag.partition(":="))
        source = absolute_topic(source)
        pairs.add(
            (source, absolute_topic(target) if target else source if is_bridge else default_output(source))
        )
    sources, targets = [source for source, _ in pairs], [target for _, target in pairs]
    for names in (sources, targets) if is_bridge else (sources + targets,):
        for name, count in Counter(names).items():
            check_topic_name(name)
            if count > 1:
                raise InputError(
                    f"--topic uses '{name}' twice. Each input needs one output of its own, "
                    "or clean and faulted messages would mix."
                )
    return dict(sorted(pairs))


def companions(routes: Mapping[str, str]) -> dict[str, str]:
    """The routes that image_transport implies, as it derives these names from an image's remapped one."""
    implied: dict[str, str] = {}
    for source, target in routes.items():
        if not is_tf(source):
            implied |= dict(zip(_beside(source), _beside(target), strict=True))
    used = {*routes, *routes.values()}
    return {source: target for source, target in implied.items() if not used & {source, target}}


def is_tf(topic: str) -> bool:
    return topic.endswith(TF_TOPICS)


def _beside(image_topic: str) -> Iterable[str]:
    return camera_info_topic(image_topic), *(f"{image_topic}/{name}" for name in _IMAGE_TRANSPORTS)
