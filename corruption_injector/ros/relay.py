"""One topic's way through the injector."""

from collections.abc import Callable
from threading import Lock
from typing import Any

from rclpy.duration import Duration

from ..engine.engine import Engine, Job
from ..messages.packet import Stream
from .inputs import Input
from .node import PolledNode, check_topic_name
from .qos import HEAVY_TYPES, LATCHED, Delivery, depth_for
from .runtime import message_class, stream_for
from .worker import Worker

FLUSH_SECONDS = 0.5


class Relay:
    def __init__(
        self,
        node: PolledNode,
        engine: Engine,
        source: str,
        target: str,
        dispatch: Callable[[], None],
        *,
        is_optional: bool,
    ) -> None:
        """`dispatch` sends on whatever the engine has ready, on any topic."""
        check_topic_name(target)
        self.input = Input(source, self._receive, on_connect=self._connect, is_optional=is_optional)
        self.target = target
        self.stream: Stream | None = None
        self._node, self._engine, self._dispatch = node, engine, dispatch
        self._publisher: Any = None
        self._publisher_lock = Lock()
        self._worker: Worker[Job] | None = None

    def publish(self, data: bytes) -> None:
        with self._publisher_lock:
            self._publisher.publish(data)

    def raise_any_failure(self) -> None:
        if self._worker and self._worker.failure:
            raise self._worker.failure

    def stop_work(self) -> None:
        for job in self._worker.close() if self._worker else ():
            self._engine.shed(job, "the injector stopped")

    def flush(self) -> None:
        if self._publisher is not None:
            self._publisher.wait_for_all_acked(Duration(seconds=FLUSH_SECONDS))

    def _connect(self, msgtype: str, delivery: Delivery) -> None:
        self.stream = stream_for(self.input.topic, msgtype)
        if msgtype in HEAVY_TYPES and self._worker is None:
            self._worker = Worker(self.input.topic, self._run)
        # Listeners to static tf match nothing less, whatever one careless broadcaster offers.
        profile = (LATCHED if self.stream.is_static_tf else delivery).profile(depth_for(msgtype))
        with self._publisher_lock:
            if self._publisher is not None:
                self._node.destroy_publisher(self._publisher)
            self._publisher = self._node.create_publisher(message_class(msgtype), self.target, profile)
        self._node.get_logger().info(f"Relaying {self.input.topic} to {self.target} ({msgtype}, {delivery})")

    def _receive(self, data: bytes) -> None:
        assert self.stream
        self._dispatch()
        self._engine.admit(self.stream, data, self._node.reading())
        self._dispatch()

    def start(self, job: Job) -> None:
        # A clean message skips the hand-over to the worker, unless it would overtake others.
        if self._worker is None or (not job.steps and self._worker.is_idle):
            self._run(job)
        elif displaced := self._worker.submit(job):
            self._engine.shed(displaced, "its faults cannot keep up with the sensor")

    def _run(self, job: Job) -> None:
        for output in self._engine.run(job):
            self.publish(output.data)
