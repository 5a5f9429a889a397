"""Raw subscriptions that follow their topic's publishers, and say when nothing comes."""

import math
import re
import time
from collections.abc import Callable, Iterable
from difflib import SequenceMatcher
from functools import partial
from typing import Any

from ..errors import InputError, did_you_mean
from .node import PolledNode, check_topic_name
from .qos import Delivery, depth_for
from .runtime import message_class

try:
    from rclpy.event_handler import SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks

GRAPH_PERIOD = 0.1
DISCOVERY_TIME = 3.0
STARVED_AFTER = 5.0
LARGE_MESSAGE_HINT = "If they are large and best effort, see 'Large messages' in docs/live.md."
MAX_TYPO_EDITS = 2
# What tells siblings apart: the 2 of /lidar2, the fl of /cam_fl.
_SENSOR_MARK = re.compile(r"\d+|(?<![a-z])[a-z]{1,2}(?![a-z])", re.IGNORECASE)


class Input:
    def __init__(
        self,
        topic: str,
        on_message: Callable[[bytes], None],
        *,
        msgtype: str | None = None,
        depth: int | None = None,
        on_connect: Callable[[str, Delivery], None] = lambda msgtype, delivery: None,
        is_optional: bool = False,
    ) -> None:
        """`on_connect` gets the type and QoS before the first message, and whenever the QoS changes."""
        check_topic_name(topic)
        self.topic, self.is_optional = topic, is_optional
        self.has_publisher = False
        self.lost_in_transport = 0
        self.created = time.monotonic()
        self.connected_at: float | None = None
        self.heard_at: float | None = None
        self._on_message, self._on_connect = on_message, on_connect
        self._msgtype, self._depth = msgtype, depth
        self._delivery: Delivery | None = None
        self._subscription: Any = None

    def refresh(self, node: PolledNode) -> None:
        publishers = node.get_publishers_info_by_topic(self.topic)
        self._msgtype = self._msgtype or next((publisher.topic_type for publisher in publishers), None)
        fitting = [publisher for publisher in publishers if publisher.topic_type == self._msgtype]
        self.has_publisher = bool(fitting)
        if len(fitting) < len(publishers):
            other = next(publisher.topic_type for publisher in publishers if publisher not in fitting)
            problem = (
                f"{self.topic} is published as {other}, but {self._msgtype} is needed. Check the topic's name."
            )
            if self.connected_at is None and not fitting and not self.is_optional:
                raise InputError(problem)
            node.warn(problem)
        if self._msgtype and fitting and (delivery := Delivery.offered_by(fitting)) != self._delivery:
            self._subscribe(node, self._msgtype, delivery)

    def _subscribe(self, node: PolledNode, msgtype: str, delivery: Delivery) -> None:
        if self._subscription is not None:
            node.destroy_subscription(self._subscription)
        self._on_connect(msgtype, delivery)
        profile = delivery.profile(self._depth or depth_for(msgtype))
        events = SubscriptionEventCallbacks(message_lost=partial(self._count_loss, node))
        self._subscription = node.create_subscription(
            message_class(msgtype), self.topic, self._receive, profile, raw=True, event_callbacks=events
        )
        self._delivery, self.connected_at = delivery, time.monotonic()

    def _count_loss(self, node: PolledNode, loss: Any) -> None:
        self.lost_in_transport += loss.total_count_change
        node.warn(self.loss_warning(), (self.topic, "lost"))

    def loss_warning(self) -> str:
        return f"DDS, not a fault, lost {self.lost_in_transport} messages on {self.topic}. {LARGE_MESSAGE_HINT}"

    def _receive(self, data: bytes) -> None:
        self.heard_at = time.monotonic()
        self._on_message(data)


class Inputs:
    """A node's inputs. A missing topic is waited for, unless the graph shows that its name is a typo."""

    def __init__(self, node: PolledNode, *, allow_lookalikes: bool) -> None:
        self._node, self.allow_lookalikes = node, allow_lookalikes
        self._inputs: list[Input] = []
        self._refreshed = -math.inf

    def add(self, new: Input) -> Input:
        self._inputs.append(new)
        return new

    def refresh_if_due(self) -> bool:
        now = time.monotonic()
        if now - self._refreshed < GRAPH_PERIOD:
            return False
        self._refreshed = now
        for each in self._inputs:
            each.refresh(self._node)
            if each.is_optional or each.heard_at is not None:
                continue
            if each.connected_at is None and now - each.created > DISCOVERY_TIME:
                self._report_missing(each.topic)
            elif (
                each.connected_at is not None and now - each.connected_at > STARVED_AFTER and each.has_publisher
            ):
                self._node.warn(f"{each.topic} has a publisher, but no messages arrive. {LARGE_MESSAGE_HINT}")
        return True

    def losses(self) -> list[str]:
        return [each.loss_warning() for each in self._inputs if each.lost_in_transport]

    def published_topics(self) -> dict[str, str]:
        """The type of each topic in the graph that has a publisher."""
        graph = self._node.get_topic_names_and_types()
        return {name: msgtypes[0] for name, msgtypes in graph if self._node.count_publishers(name)}

    def _report_missing(self, topic: str) -> None:
        others = self.published_topics().keys() - {each.topic for each in self._inputs}
        if not self.allow_lookalikes and (meant := likely_meant(topic, others)):
            raise InputError(
                f"Nothing publishes '{topic}'. Did you mean '{meant}'? If the name is right, add --wait."
            )
        self._node.warn(
            f"Waiting for a publisher of {topic}. {did_you_mean(topic, others) or ''}".strip(), topic
        )


def likely_meant(name: str, others: Iterable[str]) -> str | None:
    """A name that is a slip of the fingers away, and not that of a sibling sensor."""
    for other in sorted(others):
        edits = SequenceMatcher(None, name.lower(), other.lower()).get_opcodes()
        changed = sum(max(i2 - i1, j2 - j1) for tag, i1, i2, j1, j2 in edits if tag != "equal")
        if changed <= MAX_TYPO_EDITS and _SENSOR_MARK.findall(name) == _SENSOR_MARK.findall(other):
            return other
    return None
