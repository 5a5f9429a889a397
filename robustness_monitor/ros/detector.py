"""Any detector as a node."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from rclpy.context import Context

from corruption_injector.errors import InputError
from corruption_injector.messages import types
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.topic_names import (
    STATIC_TF,
    TF_TOPICS,
    without_copy_prefix,
)
from corruption_injector.ros.inputs import Input, Inputs
from corruption_injector.ros.node import POLL_PERIOD, PolledNode
from corruption_injector.ros.qos import BEST_EFFORT, LATCHED, LIGHT_DEPTH, RELIABLE, Delivery, depth_for
from corruption_injector.ros.runtime import message_class

from ..detectors.base import Detector
from ..detectors.sensors import DetectorInput, copy_prefix

# Short, so that a detector which falls behind skips frames instead of answering ever later.
SENSOR_DEPTH = 3


class DetectorNode(PolledNode):
    def __init__(
        self, context: Context, detector: Detector, topics: Sequence[str], output: str | None, *, wait: bool
    ) -> None:
        """With an `output`, the node is named after it, so that several can run side by side."""
        detections = message_class(detector.output_type)
        self._tf_class = message_class(types.TF_MESSAGE) if detector.needs_calibration else None
        detector.precompile()
        super().__init__("detector" + (output or "").replace("/", "_"), context=context)
        profile = RELIABLE.profile(depth_for(detector.output_type))
        self._publisher = self.create_publisher(detections, output or "~/detections", profile)
        self._detector, self._topics, self._prefix = detector, topics, copy_prefix(topics)
        self._streams: dict[str, Stream] = {}
        self._tf: dict[str, tuple[str, Any]] = {}  # for each tf topic, the copy in use and its subscription
        self._inputs = Inputs(self, is_patient=wait)

        sensors = dict(zip(topics, detector.sensors, strict=True))
        cameras = [topic for topic in topics if sensors[topic] is not DetectorInput.CLOUD]
        infos = [detector.rig.camera_info_topic(topic) for topic in cameras if detector.needs_calibration]
        detector.start(topics)
        for topic in dict.fromkeys(infos):
            self._streams[topic] = Stream.of(topic, types.CAMERA_INFO)
            self._inputs.add(Input(topic, partial(self._feed, topic), msgtype=types.CAMERA_INFO))
            self._inputs.ask_for(topic, types.CAMERA_INFO)
        for topic, sensor in sensors.items():
            on_connect = partial(self._learn_type, sensor, topic)
            self._inputs.add(
                Input(
                    topic,
                    partial(self._feed, topic),
                    msgtype=None if topic in cameras else types.POINT_CLOUD,
                    qos={"depth": SENSOR_DEPTH},
                    on_connect=on_connect,
                )
            )
        self.get_logger().info(f"Detecting on {' and '.join(topics)}, to {self._publisher.topic_name}")

    def poll(self) -> float:
        if self._inputs.refresh_if_due():
            self._inputs.warn()
            for topic in self._tf_topics() if self._tf_class else ():
                self._follow_tf(topic)
            if reason := self._detector.blocked_reason:
                self.warn(f"No detections for now: {reason}.")
        self._publish(self._topics[0], partial(self._detector.advance, self.reading() or 0))
        return POLL_PERIOD

    def _tf_topics(self) -> list[str]:
        """The usual two, and those in each namespace that the first sensor is in."""
        graph = self.get_topic_names_and_types()
        names = {without_copy_prefix(name) for name, msgtypes in graph if types.TF_MESSAGE in msgtypes}
        sensor = without_copy_prefix(self._topics[0])
        stated = self._detector.rig.stated.entry(sensor).tf or ""
        spaces = {name: name.rpartition("/")[0] + "/" for name in names if name.endswith(TF_TOPICS)}
        own = (name for name, space in spaces.items() if sensor.startswith(space) or stated.startswith(space))
        return sorted({*TF_TOPICS, *own})

    def _learn_type(self, sensor: DetectorInput, topic: str, msgtype: str, offer: Delivery) -> None:
        sensor.check(topic, msgtype)
        self._streams[topic] = Stream.of(topic, msgtype)

    def _follow_tf(self, plain: str) -> None:
        """The injector may start to relay tf at any time. From then on, only its copy is heard."""
        copy = self._prefix + plain
        current, subscription = self._tf.get(plain, (None, None))
        topic = copy if current == copy or self.count_publishers(copy) else plain
        if plain.endswith(STATIC_TF) and self.count_publishers(topic):
            self._detector.rig.await_static_tf(topic)
        if topic == current:
            return
        if subscription is not None:
            self.destroy_subscription(subscription)
        stream = self._streams[topic] = Stream.of(topic, types.TF_MESSAGE)
        profile = (LATCHED if stream.is_static_tf else BEST_EFFORT).profile(LIGHT_DEPTH)
        self._tf[plain] = (
            topic,
            self.create_subscription(
                self._tf_class, topic, lambda data: self._feed(topic, data), profile, raw=True
            ),
        )

    def _feed(self, topic: str, data: bytes) -> None:
        self._publish(
            topic, partial(self._detector.feed, Message(self._streams[topic], self.reading() or 0, data))
        )

    def _publish(self, topic: str, step: Callable[[], list[Message]]) -> None:
        try:
            for answer in step():
                self._publisher.publish(answer.data)
        except InputError as error:
            self.warn(f"A message on {topic} got no answer: {error}.", (topic, "unusable"))
