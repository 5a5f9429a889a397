"""Fusion as a node."""

import time
from collections.abc import Iterable

from rclpy.context import Context

from corruption_injector.durations import SECOND
from corruption_injector.errors import RosUnavailableError
from corruption_injector.messages import types
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.markers import MARKER_ARRAY, encode_markers
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.topic_names import TF_TOPICS
from corruption_injector.rig.rig import Rig
from corruption_injector.ros.inputs import DISCOVERY_TIME, Input, Inputs
from corruption_injector.ros.node import POLL_PERIOD, PolledNode
from corruption_injector.ros.qos import LIGHT_DEPTH, RELIABLE, Delivery
from corruption_injector.ros.routes import default_output
from corruption_injector.ros.runtime import message_class

from ..fusion.fuser import precompile
from ..fusion.loop import FUSED, WEIGHTS, FusionLoop
from ..fusion.settings import FusionSettings, check_source_type
from ..fusion.weights import FusionReport

SEARCH_PERIOD = 0.5
SHORTEST_WAIT = 0.001


class FusionNode(PolledNode):
    def __init__(
        self, context: Context, settings: FusionSettings, *, wait: bool, rig: Rig | None = None
    ) -> None:
        message_class(types.TF_MESSAGE)  # it may need generating, which must not happen mid-run
        detections = message_class(types.DETECTIONS_3D)
        precompile()
        super().__init__("fusion", context=context)
        self._loop, profile = FusionLoop(settings, rig), RELIABLE.profile(LIGHT_DEPTH)
        self._detections = self.create_publisher(detections, "~/detections", profile)
        self._weights = self.create_publisher(message_class(types.STRING), "~/weights", profile)
        self._markers = None
        try:
            self._markers = self.create_publisher(message_class(MARKER_ARRAY), "~/markers", profile)
            encode_markers(Header(0, ""), [])  # its codec is generated on first use
        except RosUnavailableError as error:
            self.warn_once(f"There will be no markers. {error}")

        self._inputs, self._followed = Inputs(self, is_patient=wait), dict[str, Input]()
        for topic in settings.sources.values():
            self._follow(topic, None)
        for topic in settings.camera_infos:
            self._follow(topic, types.CAMERA_INFO)
            self._inputs.ask_for(topic, types.CAMERA_INFO)
        for topic in TF_TOPICS:
            self._follow(topic, types.TF_MESSAGE, is_optional=True)
        self._follow(settings.health, types.STRING, is_optional=not settings.sensors)
        self._search_due, self._states = 0.0, dict[str, str]()
        self.get_logger().info(f"Fusing {', '.join(settings.sources)}, to {self._detections.topic_name}")

    def poll(self) -> float:
        if self._inputs.refresh_if_due():
            self._search()
            self._warn()
        clock = self.reading()
        self._loop.draws_markers = bool(self._markers and self._markers.get_subscription_count())
        if clock is not None:
            self._publish(self._loop.advance(clock))
        if clock is None or self._loop.due is None:
            return POLL_PERIOD
        return min(POLL_PERIOD, max((self._loop.due - clock) / SECOND, SHORTEST_WAIT))

    def _search(self) -> None:
        if time.monotonic() >= self._search_due:
            self._search_due = time.monotonic() + SEARCH_PERIOD
            published = self._inputs.published_topics()
            for topic, msgtype in published.items():
                if msgtype in (types.IMAGE, types.COMPRESSED_IMAGE):  # their names say if boxes are rectified
                    self._loop.rig.announce([Stream.of(topic, msgtype)])
                elif topic.endswith(TF_TOPICS) and self._loop.wants(Stream(topic, msgtype, has_header=False)):
                    self._follow(topic, msgtype, is_optional=True)
            settings = self._loop.settings
            if settings.camera_infos or types.DETECTIONS_2D not in map(
                published.get, settings.sources.values()
            ):
                return
            for topic, msgtype in published.items():
                # To read a CameraInfo that has a faulted copy would be to bypass its faults.
                if msgtype == types.CAMERA_INFO and default_output(topic) not in published:
                    self._follow(topic, msgtype, is_optional=True)

    def _follow(self, topic: str, msgtype: str | None, *, is_optional: bool = False) -> None:
        def connect(offered: str, offer: Delivery) -> None:
            nonlocal msgtype
            if topic in self._loop.settings.sources.values():
                check_source_type(topic, offered)
            msgtype = offered

        def hear(data: bytes) -> None:
            message = Message(Stream.of(topic, str(msgtype)), self.reading() or 0, data)
            if message.time:
                self._publish(self._loop.feed(message))
            else:  # latched tf comes before the clock starts
                self._loop.rig.feed(message)

        if topic not in self._followed:
            new = Input(topic, hear, msgtype=msgtype, on_connect=connect, is_optional=is_optional)
            self._followed[topic] = self._inputs.add(new)

    def _warn(self) -> None:
        self._inputs.warn()
        if warning := self.clock_warning():
            self.warn(warning)
        # tf and CameraInfo may take a moment longer to be discovered than the sources.
        if time.monotonic() - self._created > DISCOVERY_TIME:
            for kind, text in self._loop.problems.items():
                self.warn(text, ("problem", kind))
        self._loop.problems.clear()

    def _publish(self, outputs: Iterable[Message]) -> None:
        for message in outputs:
            if message.stream is WEIGHTS:
                self._weights.publish(message.data)
                self._warn_of_losses(FusionReport.decode(message.data))
            elif publisher := self._detections if message.stream is FUSED else self._markers:
                publisher.publish(message.data)

    def _warn_of_losses(self, report: FusionReport) -> None:
        for source in report.sources:
            if source.state == "left_out" and self._states.get(source.name) == "used":
                self.warn(
                    f"Going on without '{source.name}': {', '.join(source.reasons)}.", ("out", source.name)
                )
            self._states[source.name] = source.state
