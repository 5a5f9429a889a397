"""Faults in a sensor's clock. The message arrives on time, and says that it is from another."""

from ...durations import SECOND, to_nanoseconds
from ...messages.content import UnsupportedContentError
from ...messages.message import Message, Stream
from ..context import Context, Fate
from ..params import Content, Params, SignedSeconds, graded
from ..registry import fault

LATEST_STAMP = 2**31 * SECOND


class ClockError(Params):
    """The parameters of faults that change stamps."""

    def suits(self, stream: Stream, content: Content) -> bool:
        return stream.has_header or stream.is_tf


class StampOffset(ClockError):
    """Adds a fixed error to stamps."""

    offset: SignedSeconds = graded(
        0.02,
        0.05,
        0.1,
        0.25,
        0.5,
        unit="s",
        least=-1e9,
        most=1e9,
        about="Time added to each stamp. It may be negative",
    )


@fault("stamp_offset", StampOffset, on=Message)
def stamp_offset(message: Message, params: StampOffset, context: Context) -> Message | Fate:
    return _shifted(message, params.offset, context)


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
        about="Error that the stamps gain each second. It may be negative",
    )


@fault("clock_drift", ClockDrift, on=Message)
def clock_drift(message: Message, params: ClockDrift, context: Context) -> Message | Fate:
    return _shifted(message, params.rate * context.age, context)


def _shifted(message: Message, seconds: float, context: Context) -> Message | Fate:
    if (own := message.stamp) is None:
        if message.stream.is_tf:
            return Fate.UNTOUCHED  # it has no edges
        raise UnsupportedContentError(f"the {message.stream.msgtype} message has no header to hold a stamp")
    stamp = own + to_nanoseconds(seconds)
    if not 0 <= stamp < LATEST_STAMP:
        raise UnsupportedContentError(f"the stamp would be {stamp / SECOND:.3f}, which ROS time cannot hold")
    context.draw["offset_s"] = seconds
    return message.restamped(stamp) if stamp != own else Fate.UNCHANGED
