"""What a detector asks of its node."""

from collections.abc import Mapping, Sequence

from corruption_injector.messages import types
from corruption_injector.ros.qos import depth_for
from corruption_injector.ros.runtime import message_class

from ..detectors.base import Detector
from .component_node import ComponentNode, NodeRole

# Short, so that a detector which falls behind skips frames instead of answering ever later.
SENSOR_DEPTH = 3


class DetectorRole(NodeRole):
    """Reads a detector's sensors, and says why it gives no answer."""

    component: Detector
    needs_clock = False

    def __init__(self, detector: Detector, topics: Sequence[str], output: str | None) -> None:
        """With an `output`, the node is named after it, so that several can run side by side."""
        self.name = "detector" + (output or "").replace("/", "_")
        self.component, self.rig, self._output = detector, detector.rig, output or "~/detections"
        self._sensors = dict(zip(topics, detector.sensors, strict=True))
        for msgtype in (detector.output_type, *[types.TF_MESSAGE] * detector.needs_calibration):
            message_class(msgtype)  # these may need generating, which must not happen mid-run
        detector.precompile()
        detector.start(topics)

    def start(self, node: ComponentNode) -> None:
        (stream,) = self.component.outputs
        publisher = node.advertise(stream, self._output, depth_for(stream.msgtype))
        for topic, sensor in self._sensors.items():
            node.follow(topic, sensor.check, qos={"depth": SENSOR_DEPTH})
        node.get_logger().info(f"Detecting on {' and '.join(self._sensors)}, to {publisher.topic_name}")

    def calibrated_inputs(self) -> Mapping[str, str]:
        return {topic: sensor.msgtypes[0] for topic, sensor in self._sensors.items()}

    def on_static_tf(self, topic: str) -> None:
        self.rig.await_static_tf(topic)

    def warn(self, node: ComponentNode) -> None:
        if reason := self.component.blocked_reason:
            node.warn(f"No detections for now: {reason}.")
