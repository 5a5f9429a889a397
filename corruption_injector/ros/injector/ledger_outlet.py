"""Where the ledger leaves the live injector."""

import time
from threading import Lock

from ...durations import SECOND
from ...engine.engine import Engine
from ...engine.ledger import LedgerFile
from ...engine.watermark import WATERMARK_PERIOD, watermark_topic
from ...messages import types
from ..events import no_events
from ..node import PolledNode
from ..qos import LATCHED
from ..runtime import message_class
from .incidents import Incidents

LEDGER_DEPTH, WATERMARK_DEPTH = 1000, 50


class LedgerOutlet:
    """The writer of the engine's records to the ledger's file and topic, in order, from any thread."""

    def __init__(self, node: PolledNode, engine: Engine, file: LedgerFile, incidents: Incidents) -> None:
        self._node, self._engine, self._file, self._incidents = node, engine, file, incidents
        self._publisher = node.create_publisher(
            message_class(types.STRING), "~/ledger", LATCHED.profile(LEDGER_DEPTH), event_callbacks=no_events()
        )
        self._watermarks = node.create_publisher(
            message_class(types.STRING),
            watermark_topic(self._publisher.topic_name),
            LATCHED.profile(WATERMARK_DEPTH),
            event_callbacks=no_events(),
        )
        self._lock = Lock()
        self.write_watermark()

    def write_watermark_if_due(self) -> None:
        """By the wall clock, or by the injector's if that runs faster."""
        wall, elapsed = self._marked
        if max((time.monotonic() - wall) * SECOND, self._engine.timeline.elapsed - elapsed) >= WATERMARK_PERIOD:
            self.write_watermark()

    def write_watermark(self) -> None:
        self._marked = time.monotonic(), self._engine.timeline.elapsed
        self._watermarks.publish(self._engine.watermark().encode())

    def write_new_records(self) -> None:
        with self._lock:
            for record in self._engine.take_records():
                try:
                    self._file.append(record)
                except OSError as error:  # a full disk must not take the robot's sensors away
                    text = f"The ledger file '{self._file.path}' misses a record: {error.strerror}."
                    self._node.warn(self._incidents.note("ledger", None, text))
                self._publisher.publish(record.encode())
                if record.is_trouble:
                    self._node.warn(self._incidents.add(record), (record.topic, record.outcome))
