"""What a detector asks of its node."""

from collections.abc import Mapping, Sequence
from typing import Any

from corruption_injector.messages import types
from corruption_injector.messages.message import Message
from corruption_injector.messages.topic_names import FAULTED_PREFIX, without_copy_prefix
from corruption_injector.ros.qos import LATCHED, depth_for
from corruption_injector.ros.runtime import message_class

from ..detectors.base import Detector
from ..monitor.mounts import mount_of
from ..monitor.provenance import INPUTS_SUFFIX, Provenance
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
        self._provenance: Any = None
        self._stated: Provenance | None = None
        detector.precompile()
        detector.start(topics)

    def start(self, node: ComponentNode) -> None:
        (stream,) = self.component.outputs
        publisher = node.advertise(stream, self._output, depth_for(stream.msgtype))
        for topic, sensor in self._sensors.items():
            node.follow(topic, sensor.check, qos={"depth": SENSOR_DEPTH})
        # Behind another node, only the graph shows what the scans were made from.
        is_direct = all(topic.startswith(f"{FAULTED_PREFIX}/") for topic in node.followed)
        if is_direct and self.component.reads_only_its_mount:
            topic = publisher.topic_name + INPUTS_SUFFIX
            self._provenance = node.create_publisher(message_class(types.STRING), topic, LATCHED.profile(1))
        node.get_logger().info(f"Detecting on {' and '.join(self._sensors)}, to {publisher.topic_name}")

    def calibrated_inputs(self) -> Mapping[str, str]:
        return {topic: sensor.msgtypes[0] for topic, sensor in self._sensors.items()}

    def on_static_tf(self, topic: str) -> None:
        self.rig.await_static_tf(topic)

    def on_output(self, node: ComponentNode, message: Message) -> None:
        """Tell the monitor that tf is read only for the LiDAR's mount, which the graph does not show."""
        if self._provenance:
            inputs, mount = (
                map(without_copy_prefix, node.followed),
                mount_of(next(iter(self._sensors)), self.rig),
            )
            if (provenance := Provenance(inputs=tuple(inputs), mount=mount)) != self._stated:
                self._stated = provenance
                self._provenance.publish(provenance.encode())

    def warn(self, node: ComponentNode) -> None:
        if reason := self.component.blocked_reason:
            node.warn(f"No detections for now: {reason}.")
