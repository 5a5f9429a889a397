from pathlib import Path

import click

from ..durations import to_nanoseconds
from .nodes import NodeCommand, live_node
from .options import PATH, Number, Seconds
from .terminal import reading_bag

RATE = Number(min=0, min_open=True)


@click.command(cls=NodeCommand, node="player", live_parameters=("paused",))
@click.argument("bag", type=PATH)
@click.option("--rate", type=RATE, default=1.0, help="2 plays twice as fast.")
@click.option("--min-rate", type=RATE, help="Slow down as far as this while the cores are busy.")
@click.option("--loop", is_flag=True, help="Start again at the end. /clock jumps back.")
@click.option("--seconds", type=Seconds(), help="Stop after this much bag time, loops included.")
@click.option(
    "--wait-for", multiple=True, metavar="TOPIC[@NODE]", help="Start once that node, or any, reads this topic."
)
def play(
    bag: Path, rate: float, min_rate: float | None, loop: bool, seconds: float | None, wait_for: tuple[str, ...]
) -> None:
    """Publish a bag's messages, with /clock and the recorded QoS."""
    from ..ros.routes import Awaited
    from ..ros.runtime import prepare_node

    required = [Awaited.parse(text) for text in wait_for]
    with reading_bag(bag) as recording:
        prepare_node()
        from ..ros.player import PlayerNode

        with live_node(lambda context: PlayerNode(context, recording, rate=rate, min_rate=min_rate)) as node:
            node.wait_for_subscribers(required)
            node.play(loop=loop, limit=None if seconds is None else to_nanoseconds(seconds))
