"""Faults in when, and whether, a message arrives. They work on any message type.

They replace what they remember and change none of it in place, so that the engine can take a message back.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from ...durations import SECOND, to_nanoseconds
from ...messages.message import Message
from ...messages.transforms import Transforms
from ...rig.sensor import Kind
from ..context import Context, Fate
from ..params import Params, Seconds, Word, graded, setting
from ..registry import fault

USUAL_PERIOD = 0.1


class Delay(Params):
    """Delivers messages late, with their stamps unchanged."""

    latency: Seconds = graded(0.05, 0.1, 0.2, 0.4, 0.8, unit="s", most=600, about="Delay, before jitter")
    jitter: Seconds = graded(
        0, 0, 0, 0, 0, unit="s", most=600, about="Each delay varies by up to this, either way, and stops at 0"
    )


@fault("delay", Delay, on=Message)
def delay(message: Message, params: Delay, context: Context) -> Message | Fate:
    jitter = 2 * params.jitter * context.chance() - params.jitter if params.jitter else 0.0
    seconds = max(0.0, params.latency + jitter)
    return _held_back(message, seconds, context) if seconds else Fate.SPARED


class Drop(Params):
    """Loses messages at random, singly or in bursts."""

    fraction: float = graded(0.1, 0.2, 0.4, 0.6, 0.8, most=1, about="Chance that a message is lost")
    burst: Seconds = setting(
        0.0, unit="s", le=3600, about="Messages in one span of this length are all lost or all kept"
    )


@fault("drop", Drop, on=Message)
def drop(message: Message, params: Drop, context: Context) -> Fate:
    if params.burst:
        chance = context.episode_rng(context.topic, _span(message, context, params.burst)).random()
    else:
        chance = context.chance()
    return Fate.LOST if chance < params.fraction else Fate.SPARED


class Outage(Params):
    """Loses every message, for as long as it is scheduled."""

    fraction: float = graded(1, 1, 1, 1, 1, most=1, about="Chance that a message is lost")


@fault("outage", Outage, on=Message)
def outage(message: Message, params: Outage, context: Context) -> Fate:
    return Fate.LOST if params.fraction == 1 or context.chance() < params.fraction else Fate.SPARED


class Throttle(Params):
    """Lets through one message per period."""

    keeps_state = True

    period: Seconds = graded(
        0.125, 0.2, 0.3, 0.5, 1.0, unit="s", most=3600, about="Time between the messages that pass"
    )
    rate_hz: float | None = setting(
        None, unit="Hz", ge=0.001, le=1e6, about="Rate of the messages that pass. It sets period"
    )

    @classmethod
    def implied_by(cls, overrides: Mapping[str, Any]) -> dict[str, Any]:
        return {"period": 1 / rate} if (rate := overrides.get("rate_hz")) else {}


@fault("throttle", Throttle, on=Message)
def throttle(message: Message, params: Throttle, context: Context) -> Fate:
    sender, span = _sender(message), _span(message, context, params.period)
    last, context.memory[sender] = context.memory.get(sender), span
    return Fate.LOST if span == last else Fate.SPARED


class Duplicate(Params):
    """Delivers some messages twice."""

    fraction: float = graded(0.1, 0.2, 0.4, 0.7, 1.0, most=1, about="Chance that a message comes twice")


@fault("duplicate", Duplicate, on=Message)
def duplicate(message: Message, params: Duplicate, context: Context) -> Fate:
    return Fate.DOUBLED if context.chance() < params.fraction else Fate.SPARED


class Reorder(Params):
    """Holds some messages back, so that the next overtakes them if it comes on time."""

    keeps_state = True

    fraction: float = graded(
        0.1, 0.2, 0.4, 0.7, 1.0, most=1, about="Chance that a message is held back, unless the previous one was"
    )
    hold: Seconds | None = setting(
        None,
        unit="s",
        gt=0,
        le=600,
        about="How long a message is held back. Unset: 1.5 times the last interval between messages",
    )


@fault("reorder", Reorder, on=Message)
def reorder(message: Message, params: Reorder, context: Context) -> Message | Fate:
    sender = _sender(message)
    last_age, was_held = context.memory.get(sender, (None, False))
    # Two in a row would keep their order.
    is_held = not was_held and context.chance() < params.fraction
    context.memory[sender] = context.age, is_held
    interval = context.age - last_age if last_age is not None and context.age > last_age else USUAL_PERIOD
    return _held_back(message, params.hold or 1.5 * interval, context) if is_held else Fate.SPARED


class StuckFrame(Params):
    """Repeats the episode's first message in place of those that follow."""

    keeps_state = True

    fraction: float = graded(
        1, 1, 1, 1, 1, most=1, about="Chance that a message is replaced by a repeat of the previous one"
    )
    stamps: Annotated[Literal["fresh", "old"], Word] = setting(
        "fresh", about="Which stamps the repeats carry: current ones (fresh), or the repeated message's (old)"
    )


@fault("stuck_frame", StuckFrame, on=Message)
def stuck_frame(message: Message, params: StuckFrame, context: Context) -> Message | Fate:
    sender = _sender(message)
    held: Message | None = context.memory.get(sender)
    if held is None or context.chance() >= params.fraction:
        context.memory[sender] = message
        return Fate.UNCHANGED if held is None else Fate.SPARED
    return _in_place_of(message, held, context, is_restamped=params.stamps == "fresh")


class TemporalMisalignment(Params):
    """Delivers data that is some frames old under current stamps. Without a topic, it hits only LiDARs."""

    keeps_state = True
    default_kinds = (Kind.LIDAR,)  # if every sensor lagged alike, none would be misaligned

    frames: float = graded(
        2, 4, 6, 8, 10, most=100, about="Age of the delivered data in frames, rounded to a whole number"
    )


@fault("temporal_misalignment", TemporalMisalignment, on=Message)
def temporal_misalignment(message: Message, params: TemporalMisalignment, context: Context) -> Message | Fate:
    """An episode starts frozen on its first message, until the lag has built up."""
    sender = _sender(message)
    history = context.memory[sender] = (*context.memory.get(sender, ()), message)[-round(params.frames) - 1 :]
    return _in_place_of(message, history[0], context, is_restamped=True) if len(history) > 1 else Fate.UNCHANGED


def _sender(message: Message) -> tuple[str, ...]:
    """Several broadcasters share /tf, and each one's messages are a stream of their own."""
    return tuple(edge.child for edge in Transforms.decode(message.data).edges) if message.stream.is_tf else ()


def _span(message: Message, context: Context, seconds: float) -> int:
    """Which span of time a message falls in: by its stamp if it has one, so that live and offline agree."""
    return (message.stamp or round(context.age * SECOND)) // max(to_nanoseconds(seconds), 1)


def _held_back(message: Message, seconds: float, context: Context) -> Message:
    context.draw["delay_s"] = seconds
    return message.at(message.time + (to_nanoseconds(seconds) or 1))


def _in_place_of(message: Message, earlier: Message, context: Context, *, is_restamped: bool) -> Message:
    context.draw["held_stamp"] = earlier.stamp
    repeat, stamp = message.with_data(earlier.data), message.stamp
    return (
        repeat.restamped(stamp) if is_restamped and stamp is not None and earlier.stamp is not None else repeat
    )
