"""What our nodes share: one single-threaded executor, a clock reading, and an orderly stop."""

import gc
import math
import os
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import Any, TypeVar

import rclpy
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.context import Context
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from ..errors import InputError
from ..messages.types import precompile_codecs
from ..stop_signals import on_stop_signals
from ..writable import can_write

POLL_PERIOD = 0.05
WARNING_PERIOD = 10.0
NO_CLOCK_AFTER = 5.0

SomeNode = TypeVar("SomeNode", bound="PolledNode")


class PolledNode(Node):
    """The base of this package's nodes.

    Has `poll` instead of timers, which would stop whenever sim time does.
    """

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, **options)
        self.stop_requested = Event()
        self._created = time.monotonic()
        self._warned_at: dict[Hashable, float] = {}
        self._own_executor = SingleThreadedExecutor(context=self.context)
        self._own_executor.add_node(self)

    def poll(self) -> float:
        """Called after every callback. Returns the longest wait, in seconds, before the next call."""
        return POLL_PERIOD

    def spin(self) -> None:
        while not self.stop_requested.is_set():
            self.serve(self.poll())

    def serve(self, seconds: float) -> None:
        """Run one callback, waiting at most this long for it."""
        self._own_executor.spin_once(timeout_sec=seconds)

    def wake(self) -> None:
        """End that wait, from any thread."""
        self._own_executor.wake()

    def destroy_node(self) -> None:
        super().destroy_node()
        # Left to the garbage collector, its guard condition may go first, and rclpy then prints a traceback.
        self._own_executor.shutdown()

    def reading(self) -> int | None:
        """The node's clock. None under sim time until /clock is heard."""
        return self.get_clock().now().nanoseconds or None

    @property
    def uses_sim_time(self) -> bool:
        return bool(self.get_clock().ros_time_is_active)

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

    def warn_once(self, text: str) -> None:
        self.warn(text, period=math.inf)

    def declare_settings(self, settings: Mapping[str, Any]) -> None:
        """For `ros2 param` to show. They were read at the start, so a change is refused, not ignored."""
        for name, value in settings.items():
            if not self.has_parameter(name):
                self.declare_parameter(name, value, ParameterDescriptor(read_only=True), ignore_override=True)


@contextmanager
def ros_context(ros_arguments: Sequence[str] = (), domain_id: int | None = None) -> Iterator[Context]:
    """A context of our own, which leaves signals and any other use of rclpy in the process alone."""
    context = Context()
    try:
        rclpy.init(
            args=["sensor-faults", *_logging_arguments(), *ros_arguments],
            context=context,
            domain_id=domain_id,
            signal_handler_options=SignalHandlerOptions.NO,
        )
    except RuntimeError as error:
        cause = " ".join(str(error).split())
        raise InputError(f"ROS 2 did not start: {cause}. Check --ros-args and ROS_DOMAIN_ID.") from error
    try:
        yield context
    finally:
        context.try_shutdown()


def _logging_arguments() -> list[str]:
    """ROS refuses to start if it cannot open its log file. The terminal and /rosout do without one."""
    folder = os.environ.get("ROS_LOG_DIR") or f"{os.environ.get('ROS_HOME') or '~/.ros'}/log"
    if folder.startswith("~"):  # ROS knows the home folder only by this variable
        folder = (os.environ.get("HOME") or os.devnull) + folder[1:]
    return [] if can_write(Path(folder)) else ["--ros-args", "--disable-external-lib-logs", "--"]


@contextmanager
def running(create: Callable[[Context], SomeNode], ros_arguments: Sequence[str]) -> Iterator[SomeNode]:
    """Ctrl-C and SIGTERM only ask the node to stop, so that it can still publish on its way out."""
    with ros_context(ros_arguments) as context:
        precompile_codecs()
        node = create(context)
        gc.freeze()  # a full collection of what Numba and SciPy import would stall a frame
        with on_stop_signals(lambda *_: node.stop_requested.set()):
            try:
                yield node
            finally:
                node.destroy_node()


def given_parameters(name: str, ros_arguments: Sequence[str]) -> dict[str, Any]:
    """What `-p` and `--params-file` give a node. Only a node can tell which of their sections are its own."""
    with ros_context(ros_arguments) as context:
        node = Node(
            name,
            context=context,
            enable_rosout=False,
            start_parameter_services=False,
            automatically_declare_parameters_from_overrides=True,
        )
        try:
            return {key: parameter.value for key, parameter in node.get_parameters_by_prefix("").items()}
        finally:
            node.destroy_node()
