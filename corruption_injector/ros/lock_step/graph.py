"""Who publishes and reads each topic, and so what an output is made from."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

CLOCK = "/clock"
_NO_DATA = ("/parameter_events", "/rosout")


def node_name(name: str, namespace: str) -> str:
    return f"{namespace.rstrip('/')}/{name}"


@dataclass(frozen=True)
class Graph:
    """The ROS graph at one moment, without our own nodes. Each topic has a node's name for each endpoint."""

    readers: dict[str, list[str]]
    writers: dict[str, list[str]]

    @classmethod
    def read(cls, node: Any, own: Collection[str]) -> "Graph":
        readers, writers = dict[str, list[str]](), dict[str, list[str]]()
        for topic, _ in node.get_topic_names_and_types():
            for found, ask in (
                (readers, node.get_subscriptions_info_by_topic),
                (writers, node.get_publishers_info_by_topic),
            ):
                names = (node_name(each.node_name, each.node_namespace) for each in ask(topic))
                if topic not in _NO_DATA and (others := sorted(name for name in names if name not in own)):
                    found[topic] = others
        return cls(readers, writers)

    @property
    def endpoints(self) -> int:
        return sum(map(len, (*self.readers.values(), *self.writers.values())))

    @property
    def listeners(self) -> set[str]:
        """The nodes that read anything, be it only the clock."""
        return {name for names in self.readers.values() for name in names}

    def upstream(self, topic: str) -> set[str]:
        """Return the topics that a topic's publishers read, and their publishers, and so on."""
        reads = defaultdict(set)
        for each, names in self.readers.items():
            for name in names:
                reads[name].add(each)
        found: set[str] = set()
        waiting = [topic]
        while waiting:
            new = {each for name in self.writers.get(waiting.pop(), ()) for each in reads[name]} - found
            found |= new
            waiting += new
        return found - {CLOCK}

    def on_wall_clock(self, topic: str) -> list[str]:
        """Return the publishers of a topic that do not follow /clock."""
        return sorted(set(self.writers.get(topic, ())) - set(self.readers.get(CLOCK, ())))
