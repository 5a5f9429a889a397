"""The one node that hosts a component."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from rclpy.context import Context

from corruption_injector.errors import InputError
from corruption_injector.messages import types
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.topic_names import without_copy_prefix
from corruption_injector.rig.rig import Rig
from corruption_injector.ros.inputs import Input, Inputs
from corruption_injector.ros.node import POLL_PERIOD, PolledNode
from corruption_injector.ros.qos import RELIABLE, Delivery
from corruption_injector.ros.runtime import message_class, stream_for
from corruption_injector.runtime.component import Component

from ..stack.calibration_topics import calibration_topics

SEARCH_PERIOD = 0.5


class NodeRole(ABC):
    """What one kind of component asks of its node: its name, its topics, and what to tell the user."""

    name: str
    component: Component
    rig: Rig
    needs_clock = True  # else it is fed at time 0 while sim time has not started
    times_by_arrival = False  # a message has the time at which DDS had it, and not that of its callback
    copy_prefix: str | None = None  # of the calibration to follow, where its inputs' names do not show it

    @abstractmethod
    def start(self, node: "ComponentNode") -> None:
        """Advertise the outputs, and follow the inputs that are known from the start."""

    @abstractmethod
    def calibrated_inputs(self) -> Mapping[str, str]:
        """Return the inputs that need tf or CameraInfo, each with its type if that is known, or else ''."""

    def search(self, node: "ComponentNode") -> None:  # noqa: B027
        """Follow further inputs that the graph now has."""

    def warn(self, node: "ComponentNode") -> None:  # noqa: B027
        """Log what keeps the component from working."""

    def on_static_tf(self, topic: str) -> None:  # noqa: B027
        """Learn that a latched tf topic has a publisher."""

    def on_output(self, node: "ComponentNode", message: Message) -> None:  # noqa: B027
        """Take note of a message that has been published."""

    def poll(self, node: "ComponentNode") -> float:
        """Move the component's clock on. Returns the longest wait before the next call, in seconds."""
        node.advance()
        return POLL_PERIOD


class ComponentNode(PolledNode):
    """Feeds a component from its topics, with the tf and CameraInfo that go with them, and publishes for it."""

    def __init__(self, context: Context, role: NodeRole, *, wait: bool) -> None:
        super().__init__(role.name, context=context)
        self.inputs = Inputs(self, is_patient=wait)
        # Each topic that has had a publisher, so that a node does not go back to clean tf if the injector dies.
        self.published: dict[str, str] = {}
        self._role, self._component = role, role.component
        self._outlets: dict[Stream, Any] = {}
        self._followed: dict[str, Input] = {}
        self._streams: dict[str, Stream] = {}
        self._calibration: set[str] = set()
        self._asked: set[str] = set()
        self._search_due, self._clock_reading = 0.0, 0
        role.start(self)
        self._search()

    def advertise(self, stream: Stream, topic: str, depth: int) -> Any:
        """Publish one of the component's outputs on this topic. Returns the publisher."""
        publisher = self.create_publisher(message_class(stream.msgtype), topic, RELIABLE.profile(depth))
        return self._outlets.setdefault(stream, publisher)

    def follow(
        self, topic: str, check: Callable[[str, str], None] = lambda topic, msgtype: None, **options: Any
    ) -> None:
        """Feed the component from a topic. `check` refuses a type by raising, and `options` go to the Input."""
        if topic not in self._followed:
            if options.get("msgtype") == types.CAMERA_INFO and topic not in self._calibration:
                self._ask_for(topic)
            on_connect = partial(self._connect, topic, check)
            source = Input(topic, partial(self._receive, topic), on_connect=on_connect, **options)
            self._followed[topic] = self.inputs.add(source)

    @property
    def followed(self) -> list[str]:
        """The topics that feed the component, after remapping."""
        return [self.resolve_topic_name(topic) for topic in self._followed]

    def advance(self) -> None:
        """Publish what has become due by the node's clock."""
        if (clock := self._now()) is not None:
            self._clock_reading = clock
            self._publish("", partial(self._component.advance, clock))

    def poll(self) -> float:
        if self.inputs.refresh_if_due():
            if time.monotonic() >= self._search_due:
                self._search()
            self.inputs.warn()
            if self._role.needs_clock and (warning := self.clock_warning()):
                self.warn(warning)
            self._role.warn(self)
        return self._role.poll(self)

    def _now(self) -> int | None:
        return self.reading() or (None if self._role.needs_clock else 0)

    def _search(self) -> None:
        role, self._search_due = self._role, time.monotonic() + SEARCH_PERIOD
        self.published |= self.inputs.published_topics()
        role.search(self)
        inputs = {topic: self.published.get(topic, known) for topic, known in role.calibrated_inputs().items()}
        found = calibration_topics(role.rig, inputs, self.published, role.copy_prefix)
        wanted = {
            topic: msgtype
            for topic, msgtype in found.items()
            if self._component.wants(self._as_wanted(Stream.of(topic, msgtype)))
        }
        for topic in self._calibration - wanted.keys():
            self._calibration.remove(topic)
            self.inputs.remove(self._followed.pop(topic))
        for topic in [each for each in wanted if each not in self._followed]:
            self._calibration.add(topic)
            if wanted[topic] == types.CAMERA_INFO and without_copy_prefix(topic) != topic:
                self._ask_for(topic)
            self.follow(topic, msgtype=wanted[topic], is_optional=True)
            self._followed[topic].refresh(self)

    def _ask_for(self, camera_info: str) -> None:
        if camera_info not in self._asked:
            self._asked.add(camera_info)
            self.inputs.ask_for(camera_info, types.CAMERA_INFO)

    def _as_wanted(self, stream: Stream) -> Stream:
        """A component that knows calibration only by its plain name gets the copy under that name."""
        is_calibration = stream.is_tf or stream.msgtype == types.CAMERA_INFO
        if self._component.wants(stream) or not is_calibration:
            return stream
        return Stream.of(without_copy_prefix(stream.topic), stream.msgtype)

    def _connect(self, topic: str, check: Callable[[str, str], None], msgtype: str, offer: Delivery) -> None:
        check(topic, msgtype)
        stream = self._streams[topic] = self._as_wanted(stream_for(topic, msgtype))
        if stream.is_static_tf:
            self._role.on_static_tf(stream.topic)
        self._search_due = 0.0  # a new publisher seldom comes alone

    def _receive(self, topic: str, data: bytes) -> None:
        stream, clock = self._streams[topic], self._now()
        if clock is None:
            if stream.is_tf or stream.msgtype == types.CAMERA_INFO:  # latched, so it will not come again
                self._role.rig.feed(Message(stream, 0, data))
            return
        if clock < self._clock_reading:
            self.advance()
        if self._role.times_by_arrival and not self.uses_sim_time:
            clock = min(self._followed[topic].arrived_ns, clock)
        self._publish(topic, partial(self._component.feed, Message(stream, clock, data)))

    def _publish(self, topic: str, step: Callable[[], list[Message]]) -> None:
        try:
            messages = step()
        except InputError as error:
            self.warn(f"A message{topic and ' on '}{topic} got no answer: {error}.", (topic, "unusable"))
            return
        for message in messages:
            self._outlets[message.stream].publish(message.data)
            self._role.on_output(self, message)
