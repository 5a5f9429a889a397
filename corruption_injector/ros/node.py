"""What our nodes share: one single-threaded executor, a clock reading, and an orderly stop."""

import gc
import os
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from threading import Event
from typing import TypeVar

import rclpy
from rclpy.exceptions import InvalidTopicNameException
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.validate_full_topic_name import validate_full_topic_name

from ..errors import InputError
from ..messages.types import warm_up_codecs
from ..stop_signals import on_stop_signals
from .dds import large_message_settings

POLL_PERIOD = 0.05
WARNING_PERIOD = 10.0
NO_CLOCK_AFTER = 5.0

SomeNode = TypeVar("SomeNode", bound="PolledNode")


class PolledNode(Node):
    """Has `poll` instead of timers, which would stop whenever sim time does."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.stop_requested = Event()
        self._created = time.monotonic()
        self._warned_at: dict[Hashable, float] = {}

    def poll(self) -> float:
        """Called after every callback. Returns the longest wait, in seconds, before the next call."""
        return POLL_PERIOD

    def reading(self) -> int | None:
        """The node's clock. None under sim time until /clock is heard."""
        return self.get_clock().now().nanoseconds or None

    def clock_warning(self) -> str | None:
        if self.reading() is None and time.monotonic() - self._created > NO_CLOCK_AFTER:
            return (
                "Sim time is on but /clock is silent, so time stands still. Play a bag, or drop --use-sim-time."
            )
        return None

    def warn(self, text: str, kind: Hashable = None, period: float = WARNING_PERIOD) -> None:
        """Each kind of warning is repeated at most once a period."""
        kind, now = kind or text, time.monotonic()
        if kind not in self._warned_at or now - self._warned_at[kind] >= period:
            self._warned_at[kind] = now
            self.get_logger().warning(text)

    def spin(self) -> None:
        executor = SingleThreadedExecutor()
        executor.add_node(self)
        try:
            while not self.stop_requested.is_set():
                executor.spin_once(timeout_sec=self.poll())
        finally:
            executor.remove_node(self)


@contextmanager
def running(create: Callable[[], SomeNode], ros_arguments: Sequence[str]) -> Iterator[SomeNode]:
    """Ctrl-C and SIGTERM only ask the node to stop, so that it can still publish on its way out."""
    os.environ.update(large_message_settings(os.environ))
    try:
        rclpy.init(args=["sensor-faults", *ros_arguments], signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(f"ROS 2 did not start: {error}. Check --ros-args and ROS_DOMAIN_ID.") from error
    try:
        warm_up_codecs()
        node = create()
        gc.freeze()  # a full collection of what Numba and SciPy import would stall a frame
        with on_stop_signals(lambda *_: node.stop_requested.set()):
            try:
                yield node
            finally:
                node.destroy_node()
    finally:
        rclpy.shutdown()


def check_topic_name(name: str) -> None:
    try:
        validate_full_topic_name(name)
    except InvalidTopicNameException as error:
        raise InputError(
            f"'{name}' is not a valid topic name. Use letters, digits and underscores, as in /lidar/points."
        ) from error
