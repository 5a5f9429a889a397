"""Plays a bag, with /clock and the QoS that was recorded."""

import math
import time
from collections.abc import Sequence
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.context import Context
from rclpy.duration import Duration

from ..bags.playlist import LOOP_GAP, playable_topics, stale_detections, ticks
from ..bags.reader import Bag
from ..bags.recorded_clock import CLOCK_TOPIC, sim_time_of
from ..bags.recorded_ledger import RecordedLedger
from ..bags.topic import Topic
from ..durations import SECOND
from ..errors import InputError
from ..messages import types
from ..messages.cdr import encode_clock
from ..messages.message import Message
from ..messages.topic_names import LEDGER_TOPIC
from ..runtime.loop import Tick
from .node import POLL_PERIOD, PolledNode
from .pace import Pace, busy_share
from .qos import LATCHED, RELIABLE, Delivery, depth_for
from .routes import Awaited, check_topic_name
from .runtime import message_class
from .stepped_play import SteppedPlay
from .subscriber_wait import SubscriberWait

# Nodes that learn QoS from the graph subscribe only once they have seen us, one after the other.
SETTLE_TIME = 1.5
MAX_SETTLE_TIME = 10.0
CLOCK_LEAD = 0.1
FLUSH_SECONDS = 0.5
LEDGER_DEPTH = 1000


class PlayerNode(PolledNode):
    """The node that publishes a bag's messages and /clock."""

    def __init__(
        self,
        context: Context,
        bag: Bag,
        *,
        rate: float,
        min_rate: float | None = None,
        step_timeout: float | None = None,
    ) -> None:
        """With `step_timeout` it plays in lock-step. `rate` is then only the fastest, and may be infinite."""
        super().__init__("player", context=context)
        self._bag = bag
        self._clock_publisher = self.create_publisher(
            message_class(types.CLOCK), CLOCK_TOPIC, RELIABLE.profile(10)
        )
        self._topic_publishers: dict[Topic, Any] = {}
        self._ledger, problems = RecordedLedger(bag), []
        stale = stale_detections(bag, self._ledger)
        for topic in stale:
            self.warn(f"{topic.name} is not played: it was recorded before the faults, and shows none of them.")
        topics = [topic for topic in playable_topics(bag) if topic not in stale]
        self._ledger_publishers = {}
        if self._ledger.needs_watermarks:
            topics = [topic for topic in topics if topic.name != LEDGER_TOPIC]
            self._ledger_publishers = {
                stream: self.create_publisher(
                    message_class(types.STRING), stream.topic, LATCHED.profile(LEDGER_DEPTH)
                )
                for stream in self._ledger.streams
            }
        for topic in topics:
            try:
                self._topic_publishers[topic] = self._advertise(topic)
            except InputError as error:
                problems.append(f"Cannot play {topic.name}. {error}")
        if problems and not self._topic_publishers:
            raise InputError(problems[0])
        for problem in problems:
            self.warn(problem)

        any_number = ParameterDescriptor(description="2 plays twice as fast", dynamic_typing=True)
        self._rate = self.declare_parameter("rate", rate, any_number, ignore_override=True).value
        self._is_paused = self.declare_parameter("paused", False).value
        self._position, self._position_at = 0.0, 0.0  # seconds of the bag, as of a moment on the wall clock
        self._served_at, self._pace = 0.0, Pace(min_rate) if min_rate else None
        self._steps = SteppedPlay(self, step_timeout) if step_timeout else None
        self.add_on_set_parameters_callback(self._change_pace)

    def destroy_node(self) -> None:
        if self._steps:
            self._steps.close()
        super().destroy_node()

    def wait_for_subscribers(self, required: Sequence[Awaited]) -> None:
        """Until each required topic has a subscriber that its publisher knows, and new ones stop coming."""
        subscribers, started = SubscriberWait(self), time.monotonic()
        while not self.stop_requested.is_set() and (missing := subscribers.missing(required)):
            self.serve(POLL_PERIOD)
            if time.monotonic() - started > MAX_SETTLE_TIME:
                self.warn(f"Waiting for a subscriber to {', '.join(map(str, missing))}.", "waiting")
        started = changed = time.monotonic()
        matches = self._matches()
        while not self.stop_requested.is_set() and time.monotonic() < started + MAX_SETTLE_TIME:
            self.serve(POLL_PERIOD)
            if self._matches() != matches:
                matches, changed = self._matches(), time.monotonic()
            elif time.monotonic() > changed + SETTLE_TIME and not subscribers.missing(required):
                return

    def play(self, *, loop: bool, limit: int | None) -> None:
        self._give_way_to_live_detectors()
        self._lap = 0
        last_clock = sim_time_of(self._bag)(self._bag.start)
        self._position, self._position_at = 0.0 if self._steps else -CLOCK_LEAD * self._speed, time.monotonic()
        # Sim time is zero until /clock arrives, so it goes out ahead of the first message.
        self._show_clock(last_clock)
        by_stream = {topic.stream: publisher for topic, publisher in self._topic_publishers.items()}
        for tick in ticks(self._bag, self._topic_publishers, loop=loop, limit=limit):
            if not self._wait_until(tick.elapsed / SECOND):
                return
            if self._pace and self._pace.is_due(position := tick.elapsed / SECOND):
                self._pace.adjust(position, self._rate, busy_share())
            if tick.clock != last_clock:
                self._show_clock(last_clock := tick.clock)
            if self._ledger_publishers:
                self._send_ledger(tick)
            if tick.message:
                self._send(tick.message, by_stream[tick.message.stream])
        give_up = time.monotonic() + FLUSH_SECONDS
        for publisher in (*self._topic_publishers.values(), *self._ledger_publishers.values()):
            publisher.wait_for_all_acked(Duration(seconds=max(give_up - time.monotonic(), 0.001)))

    def _show_clock(self, now: int) -> None:
        self._clock_publisher.publish(encode_clock(now))
        if self._steps:
            self._steps.after_clock(now)

    def _send(self, message: Message, publisher: Any) -> None:
        if self._steps:
            self._steps.send(message, publisher)
        else:
            publisher.publish(message.data)

    def _give_way_to_live_detectors(self) -> None:
        """Recorded detections beside live ones would answer for a detector that has failed."""
        own = self.get_name(), self.get_namespace()
        for topic in [each for each in self._topic_publishers if each.msgtype in types.OBJECT_TYPES]:
            publishers = self.get_publishers_info_by_topic(topic.name)
            if others := [
                each.node_name for each in publishers if (each.node_name, each.node_namespace) != own
            ]:
                self.destroy_publisher(self._topic_publishers.pop(topic))
                self.warn(f"{topic.name} is not played, as the node '{others[0]}' publishes it.")

    def _send_ledger(self, tick: Tick) -> None:
        start, length = self._bag.start, self._bag.end - self._bag.start + LOOP_GAP
        if tick.message:
            self._lap = tick.elapsed // length
        for message in self._ledger.due(start + tick.elapsed - self._lap * length, tick.clock, self._lap):
            self._send(message, self._ledger_publishers[message.stream])
        if tick.message:
            self._ledger.hear(tick.message, tick.clock)

    @property
    def _speed(self) -> float:
        return self._pace.rate(self._rate) if self._pace else self._rate

    def _wait_until(self, position: float) -> bool:
        """False if asked to stop meanwhile."""
        while not self.stop_requested.is_set():
            self._move_on()
            wait = math.inf if self._is_paused else (position - self._position) / self._speed
            if wait > 0 or time.monotonic() - self._served_at > POLL_PERIOD:
                self._served_at = time.monotonic()
                self.serve(min(max(wait, 0), POLL_PERIOD))
            if wait <= 0:
                if self._steps:  # time spent waiting for a node is not made up for
                    self._position = position
                return True
        return False

    def _move_on(self) -> None:
        now = time.monotonic()
        if not self._is_paused and self._speed < math.inf:
            self._position += (now - self._position_at) * self._speed
        self._position_at = now

    def _change_pace(self, parameters: Sequence[Any]) -> SetParametersResult:
        values = {parameter.name: parameter.value for parameter in parameters}
        rate, is_paused = values.get("rate", self._rate), values.get("paused", self._is_paused)
        is_rate = type(rate) in (int, float) and (0 < rate < math.inf or (self._steps and rate == math.inf))
        if not (is_rate and isinstance(is_paused, bool)):
            return SetParametersResult(
                successful=False, reason="rate must be above 0, and paused true or false."
            )
        self._move_on()
        self._rate, self._is_paused = rate, is_paused
        return SetParametersResult(successful=True)

    def _advertise(self, topic: Topic) -> Any:
        name = topic.name
        check_topic_name(name)
        recorded_depth = max((qos.depth for qos in topic.qos), default=0)
        # A latched topic's depth is how much history a late subscriber gets: one message per publisher.
        is_history = topic.is_latched and not topic.stream.is_static_tf and recorded_depth
        depth = recorded_depth * len(topic.qos) if is_history else max(recorded_depth, depth_for(topic.msgtype))
        profile = Delivery(topic.is_reliable, topic.is_latched).profile(depth)
        return self.create_publisher(message_class(topic.msgtype), name, profile)

    def _matches(self) -> list[int]:
        publishers = [
            self._clock_publisher,
            *self._topic_publishers.values(),
            *self._ledger_publishers.values(),
        ]
        return [publisher.get_subscription_count() for publisher in publishers]
