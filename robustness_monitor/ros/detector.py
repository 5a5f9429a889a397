"""Any detector as a node."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from rclpy.context import Context

from corruption_injector.errors import InputError
from corruption_injector.messages import types
from corruption_injector.messages.message import Stream
from corruption_injector.messages.topic_names import TF_TOPICS, camera_info_topic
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
        detector.warm_up()
        super().__init__("detector" + (output or "").replace("/", "_"), context=context)
        profile = RELIABLE.profile(depth_for(detector.output_type))
        self._publisher = self.create_publisher(detections, output or "~/detections", profile)
        self._detector, self._prefix = detector, copy_prefix(topics)
        self._streams: dict[str, Stream] = {}
        self._tf: dict[str, tuple[str, Any]] = {}  # for each tf topic, the copy in use and its subscription
        self._inputs = Inputs(self, is_patient=wait)

        sensors = dict(zip(topics, detector.sensors, strict=True))
        cameras = [topic for topic in topics if sensors[topic] is not DetectorInput.CLOUD]
        infos = [camera_info_topic(topic) for topic in cameras if detector.needs_calibration]
        detector.start(topics, infos)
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
            for topic in TF_TOPICS if self._tf_class else ():
                self._follow_tf(topic)
            if obstacle := self._detector.obstacle:
                self.warn(f"No detections for now: {obstacle}.")
        return POLL_PERIOD

    def _learn_type(self, sensor: DetectorInput, topic: str, msgtype: str, offer: Delivery) -> None:
        sensor.check(topic, msgtype)
        self._streams[topic] = Stream.of(topic, msgtype)

    def _follow_tf(self, plain: str) -> None:
        """The injector may start to relay tf at any time. From then on, only its copy is heard."""
        copy = self._prefix + plain
        current, subscription = self._tf.get(plain, (None, None))
        topic = copy if current == copy or self.count_publishers(copy) else plain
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
        try:
            answer = self._detector.feed(self._streams[topic], data)
        except InputError as error:
            self.warn(f"A message on {topic} got no answer: {error}.", (topic, "unusable"))
            return
        if answer is not None:
            self._publisher.publish(answer)
