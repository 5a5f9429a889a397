"""Decodes once what a recording's cells share: labels, and the answers that a fault leaves as they were."""

from collections.abc import Hashable

from corruption_injector.messages.topic_names import META_SUFFIX

from ...monitor.decoding import Decoded, Decoder
from ...monitor.settings import MonitorSettings

# Decoded, they take about four times as much. A short message counts as longer, for the objects around it.
MOST_BYTES, LEAST_BYTES_EACH = 16 << 20, 500


class Memory:
    """A size-limited cache of decoded messages. It never evicts: access is cyclic, so LRU would always miss."""

    def __init__(self, room: int = MOST_BYTES) -> None:
        self.known: dict[Hashable, Decoded] = {}
        self._room = room

    def offer(self, key: Hashable, message: Decoded, size: int) -> None:
        if (size := max(size, LEAST_BYTES_EACH)) <= self._room:
            self.known[key], self._room = message, self._room - size


class CachingDecoder(Decoder):
    """A decoder that caches the messages which a recording's cells share."""

    def __init__(self, settings: MonitorSettings, memory: Memory, *, is_clean: bool) -> None:
        super().__init__(settings)
        self._memory, self._renames = memory, frozenset(settings.class_map.items())
        self._recurring = {settings.reference, settings.reference + META_SUFFIX}
        self._recurring.update(settings.detections if is_clean else ())

    def decode(self, topic: str, msgtype: str, data: bytes) -> Decoded:
        key = data, msgtype, self._renames
        if (message := self._memory.known.get(key)) is None:
            message = super().decode(topic, msgtype, data)
            if topic in self._recurring:
                self._memory.offer(key, message, len(data))
        return message
