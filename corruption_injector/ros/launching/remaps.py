"""The remap rules that move a node's consumers to the faulted topics, and leave its drivers alone.

rcl takes the first rule whose source matches, and never applies a second rule to the result.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from ...errors import InputError
from ...messages.topic_names import absolute_topic
from ..routes import is_tf

# These publish tf, and never listen to it.
TF_SOURCES = ("robot_state_publisher", "static_transform_publisher", "tf2_ros::StaticTransformBroadcasterNode")

_RULE = re.compile(r"(?:(?P<node>\w+):(?!=|//))?(?P<source>.+?):=(?P<target>.+)")
_NODE_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


class Driver(NamedTuple):
    """A node that publishes clean topics, and so is not remapped on them."""

    name: str  # of a node, an executable, a component's plugin or a package
    topics: frozenset[str]  # those that it keeps


class _Rule(NamedTuple):
    node: str | None  # None: every node in the process
    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.node + ':' if self.node else ''}{self.source}:={self.target}"


@dataclass(frozen=True)
class Splice:
    """The remap rules that put the injector between a stack's drivers and its other nodes."""

    routes: Mapping[str, str]
    drivers: Sequence[Driver]

    @classmethod
    def of(cls, routes: Mapping[str, str], drivers: Sequence[str]) -> "Splice":
        """A driver is `NAME`, or `NAME@TOPIC` if it reads the other spliced topics."""
        tf_topics = frozenset(filter(is_tf, routes))
        parsed = [Driver(name, tf_topics) for name in TF_SOURCES]
        for text in drivers:
            name, at_sign, topic = text.partition("@")
            topic = absolute_topic(topic)
            if at_sign and topic not in routes:
                raise InputError(f"The driver '{text}' names a topic that is not spliced. Add it to topics.")
            kept = {topic, f"{topic}_static"} if at_sign else routes
            parsed.append(Driver(name.rpartition("/")[2], frozenset(kept)))
        return cls(routes, parsed)

    def rules(self, own_rules: Sequence[str], identities: Collection[str]) -> list[str]:
        """The rules to put ahead of a process's own. `identities`: its package, and executable or plugin."""
        kept = {topic for driver in self.drivers if driver.name in identities for topic in driver.topics}
        moved = {source: target for source, target in self.routes.items() if source not in kept}
        own = [_Rule(*match.groups()) for text in own_rules if (match := _RULE.fullmatch(text))]
        topic_rules = [rule for rule in own if not rule.source.startswith(("__", "rosservice://"))]
        # Own rules go first, so that one which leads away from a spliced topic still does.
        rules = [*topic_rules, *(_Rule(None, topic, topic) for topic in moved)]
        return [str(new) for rule in rules for new in self._spliced(rule, _full_target(rule, own), moved)]

    def command(self, command: Sequence[str], identities: Collection[str]) -> list[str]:
        arguments = [*command] if "--ros-args" in command else [*command, "--ros-args"]
        split = arguments.index("--ros-args") + 1
        own_rules = [rule for flag, rule in pairwise(_ros_arguments(arguments)) if flag in ("-r", "--remap")]
        added = [word for rule in self.rules(own_rules, identities) for word in ("-r", rule)]
        return [*arguments[:split], *added, *arguments[split:]]

    def _spliced(self, rule: _Rule, topic: str, moved: Mapping[str, str]) -> Iterator[_Rule]:
        if topic in moved:
            # Launch may not know a node's name, but rcl does, and can hold a rule to that node.
            for driver in self.drivers[len(TF_SOURCES) :]:
                if (
                    topic in driver.topics
                    and rule.node in (None, driver.name)
                    and _NODE_NAME.fullmatch(driver.name)
                ):
                    yield rule._replace(node=driver.name)
        yield rule._replace(target=moved.get(topic, rule.target))


def _ros_arguments(command: Sequence[str]) -> Iterator[str]:
    is_for_ros = False
    for word in command:
        is_for_ros = word == "--ros-args" or (is_for_ros and word != "--")
        if is_for_ros:
            yield word


def _full_target(rule: _Rule, rules: Sequence[_Rule]) -> str:
    """A namespace or name that only the node's code sets cannot be known. `status` reports such a miss."""
    if rule.target.startswith("/"):
        return rule.target
    settings = {each.source: each.target for each in reversed(rules) if each.node in (None, rule.node)}
    name = rule.node or settings.get("__node") or settings.get("__name") or "~"
    return f"{settings.get('__ns', '').rstrip('/')}/{rule.target.replace('~', name, 1)}"
