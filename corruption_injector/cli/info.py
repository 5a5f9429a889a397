import json
from pathlib import Path

import click

from .options import PATH


@click.command()
@click.argument("path", metavar="BAG", type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON.")
def info(path: Path, as_json: bool) -> None:
    """Show what a bag holds."""
    from ..messages.packet import Packet
    from ..recordings.bag_reader import open_bag

    topics = []
    with open_bag(path) as bag:
        for topic in bag.topics:
            first = next(bag.messages([topic]), None)
            frame = Packet(topic.stream, first.data).frame_id if first else None
            topics.append(
                {"name": topic.name, "type": topic.msgtype, "count": bag.count([topic]), "frame": frame}
            )
    if as_json:
        click.echo(json.dumps({"version": 1, "topics": topics}))
        return
    for each in topics:
        click.echo(f"{each['name']}: {each['count']} of {each['type']}")
