"""QoS. A mismatch is silence, so ours is always copied from whoever publishes."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, LivelinessPolicy, QoSProfile, ReliabilityPolicy

from ..durations import SECOND
from ..messages import types
from .runtime import message_class

HEAVY_TYPES = (types.POINT_CLOUD, types.IMAGE, types.COMPRESSED_IMAGE)
# Depth is not part of discovery, so it cannot be copied.
HEAVY_DEPTH, LIGHT_DEPTH = 10, 100
# A depth is fixed before any message shows the rate, so small types get four seconds of a 1 kHz IMU.
SMALL_DEPTH = 4000
_SMALL_LISTS = (types.TF_MESSAGE, "sensor_msgs/msg/JointState")
# Each vendor spells "no limit" in its own way, from here up.
_FOR_EVER = (2**31 - 1) * SECOND


class Delivery(NamedTuple):
    """The QoS that a publisher offers or a subscriber requests. Times are nanoseconds, and 0 means no limit."""

    is_reliable: bool
    is_latched: bool
    deadline: int = 0
    lease: int = 0
    is_asserted: bool = False  # liveliness is shown by publishing, not by being there
    depth: int = 0  # 0: whatever suits the type

    @classmethod
    def of(cls, endpoints: Sequence[Any]) -> "Delivery":
        """Of several publishers, the most that every one of them offers."""
        profiles = [endpoint.qos_profile for endpoint in endpoints]
        return cls(
            all(profile.reliability == ReliabilityPolicy.RELIABLE for profile in profiles),
            all(profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for profile in profiles),
            _loosest(profile.deadline for profile in profiles),
            _loosest(profile.liveliness_lease_duration for profile in profiles),
            all(profile.liveliness == LivelinessPolicy.MANUAL_BY_TOPIC for profile in profiles),
        )

    @property
    def for_reading(self) -> "Delivery":
        """Without the promises about time, which a reader does not need in order to match."""
        return Delivery(self.is_reliable, self.is_latched, depth=self.depth)

    def profile(self, depth: int) -> QoSProfile:
        return QoSProfile(
            depth=self.depth or depth,
            reliability=ReliabilityPolicy.RELIABLE if self.is_reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if self.is_latched else DurabilityPolicy.VOLATILE,
            deadline=Duration(nanoseconds=self.deadline),
            liveliness=LivelinessPolicy.MANUAL_BY_TOPIC if self.is_asserted else LivelinessPolicy.AUTOMATIC,
            liveliness_lease_duration=Duration(nanoseconds=self.lease),
        )

    def unmet_by(self, offer: "Delivery") -> list[str]:
        """What a subscriber with this QoS asks for and does not get. With any, it hears nothing."""
        wishes = {
            "reliable": self.is_reliable and not offer.is_reliable,
            "transient_local": self.is_latched and not offer.is_latched,
            f"a deadline of {self.deadline / SECOND:g}s": _is_stricter(self.deadline, offer.deadline),
            f"a liveliness lease of {self.lease / SECOND:g}s": _is_stricter(self.lease, offer.lease),
            "manual liveliness": self.is_asserted and not offer.is_asserted,
        }
        return [wish for wish, is_unmet in wishes.items() if is_unmet]

    def meeting(self, wishes: Sequence["Delivery"]) -> "Delivery":
        """Return this offer, with the promises about time that these subscribers ask for."""
        return self._replace(
            deadline=min(filter(None, (each.deadline for each in (self, *wishes))), default=0),
            lease=min(filter(None, (each.lease for each in (self, *wishes))), default=0),
            is_asserted=any(each.is_asserted for each in (self, *wishes)),
        )

    def __str__(self) -> str:
        return ("reliable" if self.is_reliable else "best effort") + (", latched" if self.is_latched else "")


RELIABLE = Delivery(is_reliable=True, is_latched=False)
BEST_EFFORT = Delivery(is_reliable=False, is_latched=False)
LATCHED = Delivery(is_reliable=True, is_latched=True)


def depth_for(msgtype: str) -> int:
    return HEAVY_DEPTH if msgtype in HEAVY_TYPES else LIGHT_DEPTH


def is_small(msgtype: str) -> bool:
    """Whether its messages take a few hundred bytes, as those without an open-ended list do."""
    return msgtype in _SMALL_LISTS or not _has_open_list(message_class(msgtype))


def flow_depth(msgtype: str, delivery: Delivery) -> int:
    """Returns a depth that rides out a busy machine. A latched topic's is also its history, and stays short."""
    return SMALL_DEPTH if is_small(msgtype) and not delivery.is_latched else depth_for(msgtype)


def _has_open_list(message_type: Any) -> bool:
    fields, blank = message_type.get_fields_and_field_types(), message_type()
    nested = (type(getattr(blank, name)) for name, kind in fields.items() if "/" in kind and "[" not in kind)
    return any(kind.startswith("sequence") for kind in fields.values()) or any(map(_has_open_list, nested))


def _loosest(limits: Iterable[Any]) -> int:
    times = [limit.nanoseconds for limit in limits]
    return int(max(times)) if all(0 < time < _FOR_EVER for time in times) else 0


def _is_stricter(asked: int, offered: int) -> bool:
    return bool(asked) and (not offered or asked < offered)
