"""The reference LiDAR detector as a node."""

from rclpy.context import Context

from corruption_injector.errors import InputError
from corruption_injector.messages import types
from corruption_injector.ros.inputs import Input, Inputs
from corruption_injector.ros.node import POLL_PERIOD, PolledNode
from corruption_injector.ros.qos import RELIABLE, depth_for
from corruption_injector.ros.runtime import message_class

from ..detectors.lidar import detect_message, warm_up

# Short, so that a detector which falls behind skips scans instead of answering ever later.
SCAN_DEPTH = 3


class DetectorNode(PolledNode):
    def __init__(self, context: Context, topic: str, *, wait: bool) -> None:
        detections = message_class(types.DETECTIONS_3D)
        warm_up()
        super().__init__("detector", context=context)
        self._topic = topic
        profile = RELIABLE.profile(depth_for(types.DETECTIONS_3D))
        self._publisher = self.create_publisher(detections, "~/detections", profile)
        self._inputs = Inputs(self, is_patient=wait)
        self._inputs.add(Input(topic, self._detect, msgtype=types.POINT_CLOUD, qos={"depth": SCAN_DEPTH}))
        self.get_logger().info(f"Detecting on {topic}, to {self._publisher.topic_name}")

    def poll(self) -> float:
        if self._inputs.refresh_if_due():
            self._inputs.warn()
        return POLL_PERIOD

    def _detect(self, data: bytes) -> None:
        try:
            self._publisher.publish(detect_message(data))
        except InputError as error:
            self.warn(f"A scan on {self._topic} got no answer: {error}.", "bad scan")
