"""Faults in when, and whether, a message arrives. They work on any message type."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import BeforeValidator

from ..durations import to_nanoseconds
from ..messages.packet import Packet
from ..messages.transforms import Transforms
from .context import Context, Verdict
from .params import Params, Seconds, graded, setting
from .registry import fault


class Delay(Params):
    """Delivers messages late, with their stamps unchanged."""

    latency: Seconds = graded(0.05, 0.1, 0.2, 0.4, 0.8, unit="s", most=600, about="Mean delay")
    jitter: Seconds = graded(
        0, 0, 0, 0, 0, unit="s", most=600, about="Each delay varies by up to this, either way"
    )


@fault("delay", Delay, on=Packet)
def delay(packet: Packet, params: Delay, context: Context) -> Packet | Verdict:
    seconds = max(0.0, params.latency + context.rng.uniform(-params.jitter, params.jitter))
    context.draw["delay_s"] = seconds
    return replace(packet, delay=packet.delay + to_nanoseconds(seconds)) if seconds else Verdict.SPARED


class Drop(Params):
    """Loses messages, each independently of the others."""

    fraction: float = graded(0.1, 0.2, 0.4, 0.6, 0.8, unit="", most=1, about="Chance that a message is lost")


@fault("drop", Drop, on=Packet)
def drop(packet: Packet, params: Drop, context: Context) -> Verdict:
    return Verdict.LOST if context.rng.random() < params.fraction else Verdict.SPARED


class StuckFrame(Params):
    """Repeats the episode's first message in place of those that follow."""

    fraction: float = graded(1, 1, 1, 1, 1, unit="", most=1, about="Chance that a message repeats the last")
    stamps: Annotated[Literal["fresh", "old"], BeforeValidator(lambda word: str(word).strip().lower())] = (
        setting("fresh", about="fresh: repeats carry current stamps. old: they keep the held message's")
    )


@fault("stuck_frame", StuckFrame, on=Packet)
def stuck_frame(packet: Packet, params: StuckFrame, context: Context) -> Packet | Verdict:
    # Several broadcasters share /tf, and each must repeat its own edges.
    sender = tuple(edge.child for edge in Transforms.decode(packet.data).edges) if packet.stream.is_tf else ()
    held: Packet | None = context.memory.get(sender)
    if held is None or context.rng.random() >= params.fraction:
        context.memory[sender] = packet
        return Verdict.OBSERVED if held is None else Verdict.SPARED
    context.draw["held_stamp"] = held.stamp
    repeat, stamp = replace(packet, data=held.data), packet.stamp
    if params.stamps == "fresh" and stamp is not None and held.stamp is not None:
        return repeat.restamped(stamp)
    return repeat
