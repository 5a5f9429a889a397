"""Checks, before any work, that each fault has something to hit in a bag."""

from ..errors import InputError, suggest
from ..messages.packet import absolute_topic
from ..messages.transforms import Transforms
from ..scenario.model import FaultSpec, Scenario
from .bag_reader import Bag
from .topic import Topic


def check_targets(bag: Bag, scenario: Scenario, *, keep_going: bool = False) -> None:
    """A misspelt name is refused even with `keep_going`, which only excuses faults that cannot apply."""
    for name in scenario.intensity_max:
        bag.find(name)
    for spec in scenario.faults:
        if spec.exact_topic is not None:
            bag.find(spec.exact_topic)
        topics = [topic for topic in bag.topics if spec.targets(topic.stream)]
        if not any(spec.fault.kind_for(topic.msgtype) for topic in topics) and not keep_going:
            raise InputError(_no_target(bag, spec))
        if frame := spec.params.get("frame"):
            _check_frame(bag, spec, frame, [topic for topic in topics if topic.stream.is_tf])


def _no_target(bag: Bag, spec: FaultSpec) -> str:
    kinds = " or ".join(spec.fault.applies_to)
    suitable = [absolute_topic(topic.name) for topic in bag.topics if spec.fault.kind_for(topic.msgtype)]
    if spec.topic is None or not suitable:
        return f"'{spec.id}' works on {kinds} topics, and '{bag.path}' has none. See `sensor-faults list`."
    if spec.exact_topic is None:
        return f"'{spec.id}': no suitable topic matches '{spec.topic}'. {suggest(spec.topic, suitable)}"
    msgtype = bag.find(spec.topic).msgtype
    return f"'{spec.id}' works on {kinds} topics, but {spec.topic} is {msgtype}. {suggest('', suitable)}"


def _check_frame(bag: Bag, spec: FaultSpec, frame: str, topics: list[Topic]) -> None:
    children: set[str] = set()
    for message in bag.messages(topics):
        children.update(edge.child.lstrip("/") for edge in Transforms.decode(message.data).edges)
        if frame.lstrip("/") in children:
            return
    if topics:
        raise InputError(f"'{spec.id}': no transform has the child frame '{frame}'. {suggest(frame, children)}")
