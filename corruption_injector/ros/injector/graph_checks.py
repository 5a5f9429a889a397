"""Reads the graph for whatever keeps a fault from reaching the stack."""

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

from ...messages.topic_names import FAULTED_PREFIX
from ..node import PolledNode
from ..qos import HEAVY_TYPES, Delivery
from ..routes import is_tf
from ..status import Level, Problem
from .relay import Relay

_MONITOR = "monitor"
# These are meant to see the clean data. They are no part of the stack that is being tested.
OBSERVERS = ("_ros2cli_*", "rosbag2_recorder", "rviz*", _MONITOR)
_NAME_NOT_YET_KNOWN = "_NODE_NAME_UNKNOWN_"


class GraphChecks:
    """The checks of the ROS graph for missing subscribers, rival publishers and stray topics."""

    def __init__(self, sensors: PolledNode, stack: PolledNode, observers: Sequence[str]) -> None:
        self._sensors, self._stack = sensors, stack
        self._observers = (*OBSERVERS, *observers)
        self._own_name = stack.get_fully_qualified_name()

    def consumers(self, relay: Relay) -> list[Any]:
        return list(filter(is_consumer, self._stack.get_subscriptions_info_by_topic(relay.outlet.topic)))

    def rivals(self, relay: Relay) -> list[str]:
        """The other nodes that publish on a relay's output."""
        publishers = self._stack.get_publishers_info_by_topic(relay.outlet.topic)
        names = [full_name(each) for each in publishers if each.node_name != _NAME_NOT_YET_KNOWN]
        if relay.outlet.offer and self._own_name in names:
            names.remove(self._own_name)
        return sorted(set(names))

    def problems(self, relay: Relay, consumers: Sequence[Any], *, is_targeted: bool) -> Iterator[Problem]:
        source, target = relay.input.topic, relay.outlet.topic
        matters: Level = "error" if is_targeted else "warning"

        def problem(level: Level, kind: str, text: str) -> Problem:
            return Problem(level=level, kind=kind, topic=source, text=text)

        # In a bridge, the sensors' domain is clean on purpose.
        if self._sensors is self._stack and (readers := self._clean_readers(source)):
            text = f"The clean {source} is still read by {', '.join(readers)}. Remap it to {target} there."
            yield problem(matters, "bypass", text)
        if rivals := self.rivals(relay):
            # A node that both listens to tf and adds to it cannot be split, and does no harm to other edges.
            yield problem("warning" if is_tf(source) else "error", "second_publisher", rivalry(relay, rivals))
        if is_targeted and relay.stream and not consumers:
            yield problem(
                "error", "no_consumer", f"Nothing subscribes to {target}, so its faults reach no one."
            )
        for text in self._mismatches(relay, consumers):
            yield problem("error", "qos_mismatch", text)

    def strays(self, outputs: Iterable[str]) -> Iterator[Problem]:
        """Names that only the graph as a whole shows to be wrong."""
        names = [full_name_of(*each) for each in self._stack.get_node_names_and_namespaces()]
        if names.count(self._own_name) > 1:
            text = f"Several nodes are called {self._own_name}, so a change may go to any of them. Rename one."
            yield Problem(level="warning", kind="same_name", text=text)
        ours = set(outputs)
        for topic, _ in self._stack.get_topic_names_and_types():
            source = topic.removeprefix(FAULTED_PREFIX)
            if (
                not topic.startswith(f"{FAULTED_PREFIX}/")
                or topic in ours
                or self._stack.count_publishers(topic)
            ):
                continue
            readers = sorted(map(full_name, self._stack.get_subscriptions_info_by_topic(topic)))
            if readers and self._stack.count_publishers(source):
                text = f"{', '.join(readers)} waits on {topic}, which is not relayed. Add --topic {source}."
                yield Problem(level="error", kind="not_relayed", text=text)

    def _clean_readers(self, topic: str) -> list[str]:
        readers = self._sensors.get_subscriptions_info_by_topic(topic)
        names = {full_name(each) for each in readers if not self._is_observer(each)}
        return sorted(names - {self._own_name})

    def _is_observer(self, endpoint: Any) -> bool:
        names = endpoint.node_name, full_name(endpoint)
        return endpoint.node_name == _NAME_NOT_YET_KNOWN or any(
            fnmatchcase(name, pattern) for name in names for pattern in self._observers
        )

    def _mismatches(self, relay: Relay, consumers: Sequence[Any]) -> Iterator[str]:
        source, target = relay.input.topic, relay.outlet.topic
        if relay.stream is None or relay.outlet.offer is None or relay.input.request is None:
            return
        for consumer in consumers:
            if consumer.topic_type != relay.stream.msgtype:
                yield f"{full_name(consumer)} takes {target} for {consumer.topic_type}, and so hears nothing."
            elif wishes := Delivery.of([consumer]).unmet_by(relay.outlet.offer):
                fix = (
                    f" Add --qos {target}={wishes[0]}." if wishes[0] in ("reliable", "transient_local") else ""
                )
                yield (
                    f"{full_name(consumer)} hears nothing on {target}: it asks for {' and '.join(wishes)}, "
                    f"which the publishers of {source} do not offer.{fix}"
                )
        for publisher in relay.input.publishers:
            if wishes := relay.input.request.unmet_by(Delivery.of([publisher])):
                yield f"{full_name(publisher)} is not heard on {source}: it is not {wishes[0]}, as --qos asks."


def rivalry(relay: Relay, rivals: Sequence[str]) -> str:
    names = ",".join(name.rpartition("/")[2] for name in rivals)
    return (
        f"{relay.outlet.topic} is also published by {', '.join(rivals)}, whose messages get no faults. "
        f"A source must publish on {relay.input.topic}; in a launch, add drivers:={names}"
    )


def is_consumer(reader: Any) -> bool:
    """The monitor reads scans and images only to show them, which tests nothing."""
    return not (reader.node_name == _MONITOR and reader.topic_type in HEAVY_TYPES)


def full_name(endpoint: Any) -> str:
    return full_name_of(endpoint.node_name, endpoint.node_namespace)


def full_name_of(name: str, namespace: str) -> str:
    return f"{namespace.rstrip('/')}/{name}"
