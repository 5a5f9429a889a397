"""Checks, before any work, that each fault has something to hit in a bag."""

from ..errors import InputError, suggest
from ..messages import types
from ..messages.transforms import Transforms
from ..rig.rig import Rig
from ..scenario.model import FaultSpec, Scenario
from ..scenario.reach import left_clean
from .reader import Bag
from .topic import Topic


def check_targets(bag: Bag, scenario: Scenario, rig: Rig, *, keep_going: bool = False) -> None:
    """A misspelt name is refused even with `keep_going`, which only excuses faults that cannot apply."""
    for name in scenario.intensity_max:
        bag.find(name)
    for spec in scenario.faults:
        if spec.exact_topic is not None:
            bag.find(spec.exact_topic)
        topics = [topic for topic in bag.topics if spec.targets(topic.stream, rig)]
        if not (keep_going or spec.is_off):
            _check_inputs(bag, spec, topics, rig)
        if frame := spec.params.get("frame"):
            _check_frame(bag, spec, frame, [topic for topic in topics if topic.stream.is_tf])


def left_clean_in(bag: Bag, scenario: Scenario, rig: Rig) -> list[str]:
    """Return a sentence for each of the bag's sensors that a fault is meant for and cannot change."""
    return left_clean(scenario, rig, [topic.stream for topic in bag.topics if bag.count([topic])])


def _check_inputs(bag: Bag, spec: FaultSpec, topics: list[Topic], rig: Rig) -> None:
    companions = spec.at_full_strength.companions()
    if not any(spec.content_for(topic.stream) for topic in topics if topic.name not in companions):
        raise InputError(" ".join([_no_target(bag, spec), *left_clean_in(bag, Scenario(faults=[spec]), rig)]))
    required = {
        name: each for topic in topics for name, each in spec.required_topics(topic.stream, rig).items()
    }
    # Labels need not have a meta topic.
    for name, msgtype in {**required, **dict.fromkeys(companions[:1], types.DETECTIONS_3D)}.items():
        try:
            bag.find(name, msgtype)
        except InputError as error:
            raise InputError(f"'{spec.id}' needs {name}. {error}") from error


def _no_target(bag: Bag, spec: FaultSpec) -> str:
    suitable = [topic.name for topic in bag.topics if spec.content_for(topic.stream)]
    if spec.exact_topic is not None:
        return f"'{spec.id}': {spec.why_unsuited(bag.find(spec.exact_topic).stream)}. {suggest('', suitable)}"
    if spec.topic is not None and suitable:
        return f"'{spec.id}': no suitable topic matches '{spec.topic}'. {suggest(spec.topic, suitable)}"
    fix = f"Name one with @TOPIC. {suggest('', suitable)}" if suitable else "See `sensor-faults list`."
    return f"'{spec.id}' has no topic to work on in '{bag.path}'. {fix}"


def _check_frame(bag: Bag, spec: FaultSpec, frame: str, topics: list[Topic]) -> None:
    children: set[str] = set()
    for message in bag.messages(topics):
        children.update(edge.child.lstrip("/") for edge in Transforms.decode(message.data).edges)
        if frame.lstrip("/") in children:
            return
    if topics:
        raise InputError(f"'{spec.id}': no transform has the child frame '{frame}'. {suggest(frame, children)}")
