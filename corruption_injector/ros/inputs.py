"""Raw subscriptions that follow their topic's publishers, and say when nothing comes."""

import math
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

from rclpy.subscription import Subscription
from rclpy.utilities import get_rmw_implementation_identifier

from ..counting import counted
from ..errors import InputError, RosUnavailableError, did_you_mean
from ..messages.topic_names import FAULTED_PREFIX
from .events import on_loss
from .losses import OVERLOAD_ADVICE, Losses, large_message_advice
from .node import PolledNode
from .qos import BEST_EFFORT, HEAVY_TYPES, LIGHT_DEPTH, Delivery, flow_depth, is_small
from .routes import check_topic_name
from .runtime import message_class

GRAPH_PERIOD = 0.1
DISCOVERY_TIME = 3.0
STARVED_AFTER = 5.0
GONE_AFTER = 1.0  # when a launch ends, its nodes go one after another
MAX_TYPO_EDITS = 2
# What tells siblings apart: the 2 of /lidar2, the fl of /cam_fl.
_SENSOR_MARK = re.compile(r"\d+|(?<![a-z])[a-z]{1,2}(?![a-z])", re.IGNORECASE)
_HAS_MESSAGE_INFO = hasattr(Subscription, "CallbackType")  # not on Humble


class Input:
    """A raw subscription that adapts to the type and QoS of its topic's publishers."""

    def __init__(
        self,
        topic: str,
        on_message: Callable[[bytes], None],
        *,
        msgtype: str | None = None,
        qos: Mapping[str, Any] | None = None,
        on_connect: Callable[[str, Delivery], None] = lambda msgtype, offer: None,
        is_optional: bool = False,
    ) -> None:
        """`on_connect` gets the publishers' type and QoS before the first message, and whenever they change."""
        check_topic_name(topic)
        self.topic, self.is_optional = topic, is_optional
        self.publishers: Sequence[Any] = ()
        self.request: Delivery | None = None
        self.blocked_reason: str | None = None  # why some of its publishers cannot be heard
        self.losses = Losses()
        self.restarts = 0
        self.created = time.monotonic()
        self.connected_at: float | None = None
        self.heard_at: float | None = None
        self.arrived_ns = 0  # the system time at which DDS had the latest message
        self.sent_ns = 0  # and at which it was sent, where that is known on one clock
        self._on_message, self._on_connect = on_message, on_connect
        self._needed_type, self._qos = msgtype, qos or {}
        self._msgtype = msgtype
        self._connected_to: tuple[str, Delivery] | None = None
        self._subscription: Any = None
        self._publisher_ids: set[tuple[int, ...]] = set()
        self._gone_at: float | None = None

    def refresh(self, node: PolledNode) -> None:
        publishers = node.get_publishers_info_by_topic(self.topic)
        offered_types = [publisher.topic_type for publisher in publishers]
        if self._needed_type is None and offered_types and self._msgtype not in offered_types:
            self._msgtype = offered_types[0]
        self.publishers = [publisher for publisher in publishers if publisher.topic_type == self._msgtype]
        self.blocked_reason = None
        if other := next((name for name in offered_types if name != self._msgtype), None):
            self.blocked_reason = (
                f"{self.topic} is published as {other}, but {self._msgtype} is needed. Check the topic's name."
            )
            if self.connected_at is None and not self.publishers and not self.is_optional:
                raise InputError(self.blocked_reason)
        self._notice_restarts(node)
        if self._msgtype and self.publishers:
            self._follow(node, self._msgtype, Delivery.of(self.publishers))

    def close(self, node: PolledNode) -> None:
        if self._subscription is not None:
            node.destroy_subscription(self._subscription)

    def loss_warning(self) -> str:
        advice = self._size_advice() or OVERLOAD_ADVICE
        return f"DDS, not a fault, lost {counted(self.losses.total, 'messages')} on {self.topic}. {advice}"

    def silence_warning(self) -> str:
        return f"{self.topic} has a publisher, but no messages arrive. {self._size_advice()}".strip()

    def _size_advice(self) -> str:
        """Empty if size cannot be the cause. A reliable message arrives whatever its size."""
        if self.request is None or self.request.is_reliable or not self._msgtype or is_small(self._msgtype):
            return ""
        return large_message_advice(get_rmw_implementation_identifier())

    def _notice_restarts(self, node: PolledNode) -> None:
        before, now = self._publisher_ids, {tuple(publisher.endpoint_gid) for publisher in self.publishers}
        self._publisher_ids = now
        self.losses.confirm(had_one_publisher=len(now) == 1 and now == before)
        self._gone_at = None if now else time.monotonic() if before else self._gone_at
        if self._gone_at is not None and time.monotonic() - self._gone_at > GONE_AFTER:
            self._gone_at = None
            node.get_logger().warning(f"The publisher of {self.topic} is gone. Waiting for another.")
        elif now - before and self.heard_at is not None:
            # A killed publisher stays in the graph for a while, so a restart can look like an addition.
            self.restarts += 1
            node.get_logger().info(f"{self.topic} has a new or restarted publisher.")

    def _follow(self, node: PolledNode, msgtype: str, offer: Delivery) -> None:
        if (msgtype, offer) == self._connected_to:
            return
        message_type, request = message_class(msgtype), offer.for_reading._replace(**self._qos)
        self._on_connect(msgtype, offer)
        if self._connected_to is None or (msgtype, request) != (self._connected_to[0], self.request):
            if self._subscription is not None:
                node.destroy_subscription(self._subscription)
            self.losses.confirm(had_one_publisher=False)
            self._subscription = node.create_subscription(
                message_type,
                self.topic,
                self._receive_with_info if _HAS_MESSAGE_INFO else self._receive,
                request.profile(flow_depth(msgtype, request)),
                raw=True,
                event_callbacks=on_loss(self.losses.report),
            )
        self._connected_to, self.request, self.connected_at = (msgtype, offer), request, time.monotonic()

    def _receive(self, data: bytes) -> None:
        self._receive_with_info(data, {})

    def _receive_with_info(self, data: bytes, info: Mapping[str, Any]) -> None:
        self._hand_on(data, info)
        # The executor takes one message of each topic in turn, so on a busy machine tf would queue up.
        for _ in range(0 if self._msgtype in HEAVY_TYPES else LIGHT_DEPTH):
            with self._subscription.handle:
                waiting = self._subscription.handle.take_message(self._subscription.msg_type, True)
            if waiting is None:
                return
            self._hand_on(*waiting)

    def _hand_on(self, data: bytes, info: Mapping[str, Any]) -> None:
        self.arrived_ns = info.get("received_timestamp") or time.time_ns()
        self.sent_ns = (len(self.publishers) == 1 and info.get("source_timestamp")) or self.arrived_ns
        self._on_message(data)
        self.heard_at = time.monotonic()
        self.losses.see(info.get("publication_sequence_number"))


class Inputs:
    """A node's inputs. A missing topic is waited for, unless the graph shows that its name is a typo."""

    def __init__(self, node: PolledNode, *, is_patient: bool) -> None:
        """`is_patient`: neither a likely typo nor a type that is not installed ends the node."""
        self._node, self.is_patient = node, is_patient
        self._inputs: list[Input] = []
        self._refreshed = self._still_at = -math.inf

    def add(self, new: Input) -> Input:
        self._inputs.append(new)
        return new

    def remove(self, old: Input) -> None:
        self._inputs.remove(old)
        old.close(self._node)

    def ask_for(self, topic: str, msgtype: str) -> None:
        """The injector relays CameraInfo only to a subscriber, while an Input waits for a publisher."""
        self._node.create_subscription(
            message_class(msgtype), topic, lambda data: None, BEST_EFFORT.profile(1), raw=True
        )

    def refresh_if_due(self) -> bool:
        now = time.monotonic()
        if now - self._refreshed < GRAPH_PERIOD:
            return False
        self._refreshed = now
        for each in self._inputs:
            try:
                each.refresh(self._node)
            except RosUnavailableError as error:
                if not (self.is_patient or each.is_optional):
                    raise
                each.blocked_reason = f"{each.topic} cannot be read. {error}"
            if self._is_missing(each) and not self.is_patient:
                self._refuse_typo(each.topic)
        return True

    def warn(self) -> None:
        """Log whatever keeps messages from arriving."""
        if self._node.reading() is None:  # until a bag starts, nothing is due
            self._still_at = time.monotonic()
        for each in self._inputs:
            is_awaited = each.heard_at is None and not each.is_optional
            waited = time.monotonic() - max(each.connected_at or 0, self._still_at)
            if each.blocked_reason:
                self._node.warn(each.blocked_reason)
            elif self._is_missing(each):
                self._node.warn(self.missing_warning(each.topic), each.topic)
            elif is_awaited and each.publishers and waited > STARVED_AFTER:
                self._node.warn(each.silence_warning())
            if each.losses.is_recent:
                self._node.warn(each.loss_warning(), (each.topic, "lost"))

    def losses(self) -> list[str]:
        return [each.loss_warning() for each in self._inputs if each.losses.total]

    def missing_warning(self, topic: str) -> str:
        others, clean = self._others(), topic.removeprefix(FAULTED_PREFIX)
        # The nearest name would be the clean topic, and to read that would be to bypass every fault.
        hint = f"It comes from: sensor-faults inject --topic {clean}" if clean in others else None
        return f"Waiting for a publisher of {topic}. {hint or did_you_mean(topic, others) or ''}".strip()

    def published_topics(self) -> dict[str, str]:
        """The type of each topic in the graph that has a publisher."""
        graph = self._node.get_topic_names_and_types()
        return {name: msgtypes[0] for name, msgtypes in graph if self._node.count_publishers(name)}

    def _is_missing(self, each: Input) -> bool:
        is_overdue = time.monotonic() - each.created > DISCOVERY_TIME
        return is_overdue and each.connected_at is None and not (each.is_optional or each.blocked_reason)

    def _others(self) -> set[str]:
        own = {each.topic for each in self._inputs} | {each.topic_name for each in self._node.publishers}
        return self.published_topics().keys() - own

    def _refuse_typo(self, topic: str) -> None:
        if meant := likely_meant(topic, self._others()):
            raise InputError(
                f"Nothing publishes '{topic}'. Did you mean '{meant}'? If the name is right, add --wait."
            )


def likely_meant(name: str, others: Iterable[str]) -> str | None:
    """A name that is a slip of the fingers away, and not that of a sibling sensor."""
    for other in sorted(others):
        edits = SequenceMatcher(None, name.lower(), other.lower()).get_opcodes()
        changed = sum(max(i2 - i1, j2 - j1) for tag, i1, i2, j1, j2 in edits if tag != "equal")
        if changed <= MAX_TYPO_EDITS and _SENSOR_MARK.findall(name) == _SENSOR_MARK.findall(other):
            return other
    return None
