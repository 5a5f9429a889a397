"""Sensor health as a node."""

import time
from collections.abc import Callable, Sequence

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.context import Context

from corruption_injector.durations import SECOND
from corruption_injector.messages import types
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.topic_names import FAULTED_PREFIX, TF_TOPICS, without_copy_prefix
from corruption_injector.rig.rig import Rig
from corruption_injector.ros.injector.diagnostics import DIAGNOSTICS_TOPIC
from corruption_injector.ros.inputs import DISCOVERY_TIME, Input, Inputs
from corruption_injector.ros.node import POLL_PERIOD, PolledNode
from corruption_injector.ros.qos import RELIABLE, Delivery
from corruption_injector.ros.runtime import message_class, stream_for

from ..health.content import precompile_kernels
from ..health.health_report import HealthReport, SensorHealth
from ..health.watchdog import REPORT_PERIOD, Health, HealthSettings

SEARCH_PERIOD, DIAGNOSTICS_PERIOD = 0.5, 1.0
# After a stall of our own, messages are waiting to be read, and their topics only seem silent.
STALL = 0.2
_IMAGE_TYPES = (types.IMAGE, types.COMPRESSED_IMAGE)
_LEVELS = {"ok": DiagnosticStatus.OK, "learning": DiagnosticStatus.WARN, "alarm": DiagnosticStatus.ERROR}


class HealthNode(PolledNode):
    def __init__(
        self,
        context: Context,
        topics: Sequence[str],
        settings: HealthSettings,
        on_report: Callable[[HealthReport, Health], None],
        *,
        wait: bool,
        rig: Rig | None = None,
    ) -> None:
        for msgtype in (types.TF_MESSAGE, types.DETECTIONS_3D):
            message_class(msgtype)  # these may need generating, which must not happen mid-run
        precompile_kernels()
        super().__init__("health", context=context)
        self._health, self._on_report, self._is_open = Health(topics, settings, rig), on_report, not topics
        self._reports = self.create_publisher(message_class(types.STRING), "~/report", RELIABLE.profile(10))
        self._diagnostics = self.create_publisher(DiagnosticArray, DIAGNOSTICS_TOPIC, RELIABLE.profile(10))
        # A baseline's sensor that is missing is an alarm, not a typo.
        self._inputs, self._followed = Inputs(self, is_patient=wait or not topics), set[str]()
        for topic in (*self._health.topics, *TF_TOPICS):
            self._follow(topic, is_optional=topic not in self._health.topics)
        self._started = self._polled = self._settled = self._advanced = self._search_due = time.monotonic()
        self._diagnosed, self._diagnosed_at = list[list[str]](), 0.0
        self._last_reading = 0
        self._report: HealthReport | None = None

    def poll(self) -> float:
        now, period = time.monotonic(), REPORT_PERIOD / SECOND
        if now >= self._search_due:
            self._search_due = now + SEARCH_PERIOD
            self._search()
        if self._inputs.refresh_if_due():
            self._inputs.warn()
            if warning := self.clock_warning():
                self.warn(warning)
        if now - self._polled > STALL and now - self._advanced < DIAGNOSTICS_PERIOD:
            self._settled = now + period
        self._polled = now
        if now >= self._settled and (clock := self.reading()) is not None:
            self._advance(clock)
        if self._report and now - self._diagnosed_at >= DIAGNOSTICS_PERIOD:  # also while sim time stands still
            self._diagnose(self._report)
        return POLL_PERIOD

    def _advance(self, clock: int) -> None:
        self._last_reading, self._advanced = clock, self._polled
        for message in self._health.advance(clock):
            self._publish(HealthReport.decode(message.data))

    def _search(self) -> None:
        published = self._inputs.published_topics()
        rig = self._health.rig
        for image in (each for each in self._health.topics if published.get(each) in _IMAGE_TYPES):
            if (info := rig.camera_info_topic(image)) not in self._followed:
                self._inputs.ask_for(info, types.CAMERA_INFO)
                self._follow(info, is_optional=True)
        # Behind an injector, to read a clean CameraInfo would be to bypass its faults.
        takes_any_info = not any(each.startswith(f"{FAULTED_PREFIX}/") for each in self._health.topics)
        for topic, msgtype in published.items():
            if topic in self._followed:
                continue
            is_tf = msgtype == types.TF_MESSAGE and without_copy_prefix(topic) == topic
            if (is_tf and topic.endswith(TF_TOPICS)) or (msgtype == types.CAMERA_INFO and takes_any_info):
                self._follow(topic, is_optional=True)
            elif (
                self._is_open
                and rig.kind(Stream(topic, msgtype, has_header=True)).is_sensor
                and not self._is_latched(topic)
            ):
                self._health.add_sensor(topic)
                self._follow(topic, is_optional=False)
        if not self._health.topics and time.monotonic() - self._started > DISCOVERY_TIME:
            self.warn("No sensor topics found yet. Check ROS_DOMAIN_ID, or name some with --topic.")

    def _is_latched(self, topic: str) -> bool:
        """As a map is, which is sent once."""
        return Delivery.of(self.get_publishers_info_by_topic(topic)).is_latched

    def _follow(self, topic: str, *, is_optional: bool) -> None:
        stream: Stream

        def connect(msgtype: str, offer: Delivery) -> None:
            nonlocal stream
            stream = stream_for(topic, msgtype)

        def hear(data: bytes) -> None:
            if (clock := self.reading()) is None:
                if stream.is_tf:  # latched tf comes before the clock starts
                    self._health.rig.feed(Message(stream, 0, data))
            else:
                if clock < self._last_reading:
                    self._advance(clock)
                self._health.feed(
                    Message(stream, clock if self.uses_sim_time else min(source.arrived_ns, clock), data)
                )

        if topic not in self._followed:
            self._followed.add(topic)
            source = self._inputs.add(Input(topic, hear, on_connect=connect, is_optional=is_optional))

    def _publish(self, report: HealthReport) -> None:
        self._reports.publish(report.encode())
        standing = [[sensor.state, *sensor.checks] for sensor in report.sensors]
        if standing != self._diagnosed:
            self._diagnose(report)
        self._diagnosed, self._report = standing, report
        self._on_report(report, self._health)

    def _diagnose(self, report: HealthReport) -> None:
        self._diagnosed_at = self._polled
        array = DiagnosticArray(status=[self._status(sensor) for sensor in report.sensors])
        array.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(array)

    def _status(self, sensor: SensorHealth) -> DiagnosticStatus:
        values = {
            "state": sensor.state,
            "reliability": f"{sensor.reliability:g}",
            "checks": ", ".join(sensor.checks),
        }
        return DiagnosticStatus(
            name=f"{self.get_fully_qualified_name().lstrip('/')}: {sensor.topic}",
            hardware_id=sensor.topic,
            level=_LEVELS[sensor.state],
            message="; ".join(sensor.reasons) or sensor.state,
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
