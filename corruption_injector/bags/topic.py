"""A recorded topic."""

from __future__ import annotations

from dataclasses import dataclass

from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime

from ..messages.message import Stream

_NO_LIMIT = QosTime(0, 0)


@dataclass(frozen=True)
class Topic:
    """A stream as a bag records it, with its publishers' QoS."""

    stream: Stream
    qos: tuple[Qos, ...]  # one for each recorded publisher
    type_hash: str = ""
    recorded_name: str = ""  # some bags leave out the leading slash, and a copy keeps that

    @classmethod
    def standard(cls, name: str, msgtype: str) -> Topic:
        """Offered reliably, which suits any subscriber. Static tf is latched."""
        return cls.offering(Stream.of(name, msgtype), is_latched=False)

    @classmethod
    def offering(cls, stream: Stream, *, is_latched: bool) -> Topic:
        durability = (
            QosDurability.TRANSIENT_LOCAL if is_latched or stream.is_static_tf else QosDurability.VOLATILE
        )
        delivery = (QosHistory.KEEP_LAST, 1 if is_latched else 10, QosReliability.RELIABLE, durability)
        return cls(stream, (Qos(*delivery, _NO_LIMIT, _NO_LIMIT, QosLiveliness.AUTOMATIC, _NO_LIMIT, False),))

    def __hash__(self) -> int:
        return hash(self.stream)  # a topic is a key for each message, and its QoS is slow to hash

    @property
    def name(self) -> str:
        return self.stream.topic

    @property
    def msgtype(self) -> str:
        return self.stream.msgtype

    @property
    def definition(self) -> str:
        return self.stream.definition

    @property
    def is_reliable(self) -> bool:
        return not any(qos.reliability == QosReliability.BEST_EFFORT for qos in self.qos)

    @property
    def is_latched(self) -> bool:
        """Static tf is latched whatever was recorded, since listeners never match a volatile one."""
        latched = [qos.durability == QosDurability.TRANSIENT_LOCAL for qos in self.qos]
        return self.stream.is_static_tf or (bool(latched) and all(latched))
