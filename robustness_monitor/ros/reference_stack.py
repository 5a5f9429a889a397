"""How health and fusion are started behind the injector. Launch files import this, so it needs no library."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from corruption_injector.messages.topic_names import TF_TOPICS
from corruption_injector.ros.routes import Awaited, default_output

from ..topics import HEALTH_TOPIC

ON_SIM_TIME = ("--wait", "--use-sim-time")
TO_FAULTED_TF = {topic: default_output(topic) for topic in TF_TOPICS}


class Source(NamedTuple):
    """A list of objects, and the sensors that it comes from, by their names behind the injector."""

    topic: str
    sensors: Sequence[str]


def health_arguments(sources: Mapping[str, Source], others: Iterable[str] = ()) -> list[str]:
    return [*ON_SIM_TIME, *each("topic", health_inputs(sources, others)), *remapping(TO_FAULTED_TF)]


def health_inputs(sources: Mapping[str, Source], others: Iterable[str] = ()) -> list[str]:
    return [*dict.fromkeys([*others, *(topic for source in sources.values() for topic in source.sensors)])]


def fusion_arguments(sources: Mapping[str, Source]) -> list[str]:
    return [
        *ON_SIM_TIME,
        *each("source", (f"{name}={source.topic}" for name, source in sources.items())),
        *each("depends", (f"{name}={','.join(source.sensors)}" for name, source in sources.items())),
        *remapping(TO_FAULTED_TF),
    ]


def fusion_inputs(sources: Mapping[str, Source], recorded: Collection[str]) -> list[str]:
    tf = (copy for topic, copy in TO_FAULTED_TF.items() if topic in recorded)
    return [*(source.topic for source in sources.values()), *tf, HEALTH_TOPIC]


def read_by(node: str, topics: Iterable[str]) -> list[str]:
    """For the player. Nodes find each other up to seconds apart, so none can stand in for another."""
    return [str(Awaited(topic, node)) for topic in topics]


def each(option: str, values: Iterable[str]) -> list[str]:
    return [f"--{option}={value}" for value in values]


def remapping(names: Mapping[str, str]) -> list[str]:
    """It goes last, as ROS gets all that follows."""
    return ["--ros-args", *(word for old, new in names.items() for word in ("-r", f"{old}:={new}"))]
