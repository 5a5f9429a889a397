"""QoS. A mismatch is silence, so ours is always copied from whoever publishes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from ..messages import types

HEAVY_TYPES = (types.POINT_CLOUD, types.IMAGE, types.COMPRESSED_IMAGE)
# Depth is not part of discovery, so it cannot be copied.
HEAVY_DEPTH, LIGHT_DEPTH = 10, 100


class Delivery(NamedTuple):
    is_reliable: bool
    is_latched: bool

    @classmethod
    def offered_by(cls, publishers: Sequence[Any]) -> "Delivery":
        """The most that every one of them offers."""
        profiles = [publisher.qos_profile for publisher in publishers]
        return cls(
            all(profile.reliability == ReliabilityPolicy.RELIABLE for profile in profiles),
            all(profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for profile in profiles),
        )

    def profile(self, depth: int) -> QoSProfile:
        return QoSProfile(
            depth=depth,
            reliability=ReliabilityPolicy.RELIABLE if self.is_reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if self.is_latched else DurabilityPolicy.VOLATILE,
        )

    def __str__(self) -> str:
        return ("reliable" if self.is_reliable else "best effort") + (", latched" if self.is_latched else "")


RELIABLE = Delivery(is_reliable=True, is_latched=False)
LATCHED = Delivery(is_reliable=True, is_latched=True)


def depth_for(msgtype: str) -> int:
    return HEAVY_DEPTH if msgtype in HEAVY_TYPES else LIGHT_DEPTH
