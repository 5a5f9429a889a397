"""Whether a stock message_filters synchroniser still pairs some topics."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

from rclpy.time import Time

from corruption_injector.durations import SECOND
from corruption_injector.errors import InputError, RosUnavailableError
from corruption_injector.messages.message import Message, Stream
from corruption_injector.ros.inputs import Input, Inputs
from corruption_injector.ros.runtime import stream_for

from ..monitor.monitor_report import SyncReport

QUEUE_SIZE = 10


class SyncProbe:
    """The synchroniser reads only stamps, so it gets those, and no image is ever deserialised."""

    def __init__(
        self, inputs: Inputs, topics: Sequence[str], slop: int, on_pair: Callable[[int], None]
    ) -> None:
        try:
            from message_filters import ApproximateTimeSynchronizer, SimpleFilter
        except ImportError as error:
            raise RosUnavailableError(
                "--sync needs message_filters, which comes with a full ROS 2. Source one, or leave --sync out."
            ) from error
        self._counts, self._pairs, self._on_pair = Counter(dict.fromkeys(topics, 0)), 0, on_pair
        self._streams: dict[str, Stream] = {}
        self._filters = {topic: SimpleFilter() for topic in topics}
        ApproximateTimeSynchronizer([*self._filters.values()], QUEUE_SIZE, slop / SECOND).registerCallback(
            self._pair
        )
        self.inputs = [
            inputs.add(Input(topic, partial(self._hear, topic), on_connect=partial(self._connect, topic)))
            for topic in topics
        ]

    def report(self) -> SyncReport:
        return SyncReport(messages=self._counts, pairs=self._pairs)

    def _connect(self, topic: str, msgtype: str, _: Any) -> None:
        self._streams[topic] = stream_for(topic, msgtype)
        if not self._streams[topic].has_header:
            raise InputError(f"{topic} is {msgtype}, which has no header to synchronise by.")

    def _hear(self, topic: str, data: bytes) -> None:
        self._counts[topic] += 1
        if (stamp := Message(self._streams[topic], 0, data).stamp) is not None and stamp >= 0:
            header = SimpleNamespace(stamp=Time(nanoseconds=stamp).to_msg())
            self._filters[topic].signalMessage(SimpleNamespace(header=header, nanoseconds=stamp))

    def _pair(self, *messages: Any) -> None:
        self._pairs += 1
        stamps = [message.nanoseconds for message in messages]
        self._on_pair((min(stamps) + max(stamps)) // 2)
