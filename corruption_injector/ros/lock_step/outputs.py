"""Listens to a stack's outputs, without an executor."""

from collections.abc import Collection
from typing import Any

from ...messages.message import Message, Stream
from ..qos import Delivery
from ..runtime import message_class, stream_for

DEPTH = 1000


class Outputs:
    """The subscriptions to some topics, each with the QoS that its publishers offer."""

    def __init__(self, node: Any, topics: Collection[str]) -> None:
        self._node, self._topics = node, topics
        self.latched: set[str] = set()
        self._subscriptions: dict[Stream, Any] = {}

    @property
    def streams(self) -> list[Stream]:
        return list(self._subscriptions)

    def connect(self) -> list[str]:
        """Subscribe to those that now have a publisher. Returns those that have none."""
        missing = []
        for topic in set(self._topics) - {each.topic for each in self._subscriptions}:
            if not (publishers := self._node.get_publishers_info_by_topic(topic)):
                missing.append(topic)
                continue
            stream = stream_for(topic, publishers[0].topic_type)
            delivery = Delivery.of(publishers).for_reading
            self.latched.update([topic] * delivery.is_latched)
            self._subscriptions[stream] = self._node.create_subscription(
                message_class(stream.msgtype), topic, lambda _: None, delivery.profile(DEPTH), raw=True
            )
        return sorted(missing)

    def take(self, now: int) -> list[Message]:
        """Return what has come since the last call, as of the time `now`."""
        messages = []
        for stream, subscription in self._subscriptions.items():
            while taken := subscription.handle.take_message(subscription.msg_type, True):
                messages.append(Message(stream, now, taken[0]))
        return messages
