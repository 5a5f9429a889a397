"""Faults in a sensor's clock. The message arrives on time, and says that it is from another."""

from ...durations import SECOND, to_nanoseconds
from ...messages.content import UnsupportedContentError
from ...messages.packet import Packet, Stream
from ..context import Context, Fate
from ..params import Params, SignedSeconds, graded
from ..registry import fault

LATEST_STAMP = 2**31 * SECOND


class ClockError(Params):
    def suits(self, stream: Stream, kind: type, *, is_chosen: bool) -> bool:
        return stream.has_header or stream.is_tf


class StampOffset(ClockError):
    """Adds a fixed error to stamps."""

    offset: SignedSeconds = graded(
        0.02, 0.05, 0.1, 0.25, 0.5, unit="s", least=-1e9, most=1e9, about="Added; may be negative"
    )


@fault("stamp_offset", StampOffset, on=Packet)
def stamp_offset(packet: Packet, params: StampOffset, context: Context) -> Packet | Fate:
    return _shifted(packet, params.offset, context)


class ClockDrift(ClockError):
    """Lets stamps run fast or slow, from the start of each episode."""

    rate: float = graded(
        0.001,
        0.003,
        0.01,
        0.03,
        0.1,
        unit="s/s",
        least=-1,
        most=10,
        about="Error gained per second; may be negative",
    )


@fault("clock_drift", ClockDrift, on=Packet)
def clock_drift(packet: Packet, params: ClockDrift, context: Context) -> Packet | Fate:
    return _shifted(packet, params.rate * context.age, context)


def _shifted(packet: Packet, seconds: float, context: Context) -> Packet | Fate:
    if packet.stamp is None:
        if packet.stream.is_tf:
            return Fate.UNTOUCHED  # it has no edges
        raise UnsupportedContentError(f"the {packet.stream.msgtype} message has no header to hold a stamp")
    stamp = packet.stamp + to_nanoseconds(seconds)
    if not 0 <= stamp < LATEST_STAMP:
        raise UnsupportedContentError(f"the stamp would be {stamp / SECOND:.3f}, which ROS time cannot hold")
    context.draw["offset_s"] = seconds
    return packet.restamped(stamp) if stamp != packet.stamp else Fate.UNCHANGED
