"""Plays a bag, with /clock and the QoS that was recorded."""

import time
from collections.abc import Sequence
from typing import Any

from rclpy.duration import Duration

from ..durations import SECOND
from ..errors import InputError
from ..messages import types
from ..messages.cdr import encode_clock
from ..messages.packet import absolute_topic
from ..recordings.bag_reader import Bag
from ..recordings.playlist import cues, playable_topics
from ..recordings.topic import Topic
from .node import POLL_PERIOD, PolledNode, check_topic_name
from .qos import RELIABLE, Delivery, depth_for
from .runtime import message_class

# Nodes that learn QoS from the graph subscribe only once they have seen us, one after the other.
SETTLE_TIME = 1.5
MAX_SETTLE_TIME = 10.0
CLOCK_LEAD = 0.1
FLUSH_SECONDS = 0.5


class PlayerNode(PolledNode):
    def __init__(self, bag: Bag) -> None:
        super().__init__("player")
        self._bag = bag
        self._clock_publisher = self.create_publisher(
            message_class(types.CLOCK), "/clock", RELIABLE.profile(10)
        )
        self._topic_publishers: dict[Topic, Any] = {}
        problems = []
        for topic in playable_topics(bag):
            try:
                self._topic_publishers[topic] = self._advertise(topic)
            except InputError as error:
                problems.append(f"Cannot play {topic.name}. {error}")
        if problems and not self._topic_publishers:
            raise InputError(problems[0])
        for problem in problems:
            self.warn(problem)

    def wait_for_subscribers(self, required: Sequence[str]) -> None:
        """Until each required topic has a subscriber, and new ones have stopped coming."""
        for name in required:
            check_topic_name(name)
        started = time.monotonic()
        while missing := [name for name in required if not self.count_subscribers(name)]:
            if self.stop_requested.wait(POLL_PERIOD):
                return
            if time.monotonic() - started > MAX_SETTLE_TIME:
                self.warn(f"Waiting for a subscriber to {', '.join(missing)}.", "waiting")
        started = changed = time.monotonic()
        matches = self._matches()
        while time.monotonic() < min(changed + SETTLE_TIME, started + MAX_SETTLE_TIME):
            if self.stop_requested.wait(POLL_PERIOD):
                return
            if self._matches() != matches:
                matches, changed = self._matches(), time.monotonic()

    def play(self, *, rate: float, loop: bool, limit: int | None) -> None:
        started, last_clock = time.monotonic() + CLOCK_LEAD, self._bag.start
        # Sim time is zero until /clock arrives, so it goes out ahead of the first message.
        self._clock_publisher.publish(encode_clock(last_clock))
        for cue in cues(self._bag, self._topic_publishers, loop=loop, limit=limit):
            if self.stop_requested.wait(max(started + cue.elapsed / SECOND / rate - time.monotonic(), 0)):
                return
            if cue.clock != last_clock:
                self._clock_publisher.publish(encode_clock(cue.clock))
                last_clock = cue.clock
            if cue.message:
                self._topic_publishers[cue.message.topic].publish(cue.message.data)
        give_up = time.monotonic() + FLUSH_SECONDS
        for publisher in self._topic_publishers.values():
            publisher.wait_for_all_acked(Duration(seconds=max(give_up - time.monotonic(), 0.001)))

    def _advertise(self, topic: Topic) -> Any:
        name = absolute_topic(topic.name)
        check_topic_name(name)
        recorded_depth = max((qos.depth for qos in topic.qos), default=0)
        # A latched topic's depth is how much history a late subscriber gets: one message per publisher.
        is_history = topic.is_latched and not topic.stream.is_static_tf and recorded_depth
        depth = recorded_depth * len(topic.qos) if is_history else max(recorded_depth, depth_for(topic.msgtype))
        profile = Delivery(topic.is_reliable, topic.is_latched).profile(depth)
        return self.create_publisher(message_class(topic.msgtype), name, profile)

    def _matches(self) -> list[int]:
        publishers = [self._clock_publisher, *self._topic_publishers.values()]
        return [publisher.get_subscription_count() for publisher in publishers]
