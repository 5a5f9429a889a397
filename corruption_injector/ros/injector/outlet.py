"""Where one topic's messages leave the injector."""

from contextlib import suppress
from threading import Lock
from typing import Any

from rclpy.duration import Duration

from ...messages.cdr import DecodeError
from ...messages.message import Stream
from ...messages.transforms import Edge, Transforms
from ..events import no_events
from ..node import PolledNode
from ..qos import LATCHED, Delivery, flow_depth
from ..runtime import message_class

FLUSH_SECONDS = 0.5


class Outlet:
    """The publisher of one faulted topic. `publish` may be called from any thread."""

    def __init__(self, node: PolledNode, topic: str, qos: dict[str, Any]) -> None:
        self.topic = topic
        self.offer: Delivery | None = None
        self.sent = 0
        self._node, self._qos = node, qos
        self._stream: Stream | None = None
        self._publisher: Any = None
        self._is_static_tf = False
        self._static_edges: dict[str, Edge] = {}
        self._lock = Lock()

    def open(self, stream: Stream, offer: Delivery) -> bool:
        """Offer what the input's publishers do. Says whether that took a new publisher."""
        if stream.is_static_tf:
            # Listeners match nothing less. Each message holds every edge, so a late one needs only the last.
            offer = LATCHED._replace(depth=1)
        offer = offer._replace(**self._qos)
        if (stream, offer) == (self._stream, self.offer):
            return False
        with self._lock:
            if self._publisher is not None:
                self._node.destroy_publisher(self._publisher)
            self._publisher = self._node.create_publisher(
                message_class(stream.msgtype),
                self.topic,
                offer.profile(flow_depth(stream.msgtype, offer)),
                event_callbacks=no_events(),
            )
            self._stream, self.offer = stream, offer
            self._is_static_tf = stream.is_static_tf
        return True

    def publish(self, data: bytes) -> None:
        with self._lock:
            for message in self._with_every_edge(data) if self._is_static_tf else (data,):
                self._publisher.publish(message)
            self.sent += 1

    def flush(self) -> None:
        if self._publisher is not None:
            self._publisher.wait_for_all_acked(Duration(seconds=FLUSH_SECONDS))

    def _with_every_edge(self, data: bytes) -> list[bytes]:
        with suppress(DecodeError):
            arriving = Transforms.decode(data).edges
            self._static_edges.update((edge.child, edge) for edge in arriving)
            return [data if len(arriving) == len(self._static_edges) else self._merged()]
        # A damaged message is passed on, but must not be the one that stays latched.
        return [data, self._merged()]

    def _merged(self) -> bytes:
        return Transforms(tuple(self._static_edges.values())).encode()
