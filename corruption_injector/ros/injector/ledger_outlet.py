"""Where the ledger leaves the live injector."""

from threading import Lock

from ...engine.engine import Engine
from ...engine.ledger import LedgerFile
from ...messages import types
from ..events import no_events
from ..node import PolledNode
from ..qos import LATCHED
from ..runtime import message_class
from .incidents import Incidents

LEDGER_DEPTH = 1000


class LedgerOutlet:
    """Writes the engine's records to the ledger's file and topic, in order, from any thread."""

    def __init__(self, node: PolledNode, engine: Engine, file: LedgerFile, incidents: Incidents) -> None:
        self._node, self._engine, self._file, self._incidents = node, engine, file, incidents
        self._publisher = node.create_publisher(
            message_class(types.STRING), "~/ledger", LATCHED.profile(LEDGER_DEPTH), event_callbacks=no_events()
        )
        self._lock = Lock()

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
