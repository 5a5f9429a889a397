"""From the bytes on each of the monitor's topics to what they say."""

from collections.abc import Callable

from corruption_injector.engine.ledger import Record
from corruption_injector.engine.watermark import Watermark
from corruption_injector.messages.cloud import Cloud

from ..health.health_report import HealthReport
from .object_message import Annotations, ObjectMessage
from .provenance import Provenance
from .settings import MonitorSettings, Role

Decoded = ObjectMessage | Annotations | Record | Watermark | Provenance | HealthReport | Cloud

_BY_ROLE: dict[Role, Callable[[bytes], Decoded]] = {
    Role.META: Annotations.decode,
    Role.LEDGER: Record.decode,
    Role.WATERMARK: Watermark.decode,
    Role.PROVENANCE: Provenance.decode,
    Role.HEALTH: HealthReport.decode,
    Role.SCAN: Cloud.decode,
}


class Decoder:
    """The decoder of the messages on the monitor's input topics."""

    def __init__(self, settings: MonitorSettings) -> None:
        self._sources, self._class_map = settings.sources(), settings.class_map

    def decode(self, topic: str, msgtype: str, data: bytes) -> Decoded:
        role = self._sources[topic].role
        return (
            ObjectMessage.decode(data, msgtype, self._class_map)
            if role is Role.OBJECTS
            else _BY_ROLE[role](data)
        )
