from pathlib import Path

import click

from corruption_injector.cli.nodes import NodeCommand, live_node, node_options
from corruption_injector.cli.options import PATH, force_option
from corruption_injector.cli.terminal import progress_bar, reading_bag, say
from corruption_injector.errors import InputError

LIVE_TOPIC = "/faulted/lidar/points"


@click.command(cls=NodeCommand, node="detector")
@click.argument("source", metavar="[IN", type=PATH, required=False)
@click.argument("out", metavar="OUT]", type=PATH, required=False)
@click.option("--topic", help=f"The scans. Default: a bag's only cloud topic, or live, {LIVE_TOPIC}.")
@force_option
@node_options
def detect(
    source: Path | None, out: Path | None, topic: str | None, force: bool, use_sim_time: bool, wait: bool
) -> None:
    """Run the reference LiDAR detector, live or over a bag.

    Live, it publishes /detector/detections. Given a bag IN, it writes a copy with that topic added to OUT.
    """
    if source is None:
        _detect_live(topic or LIVE_TOPIC, wait)
        return
    from corruption_injector.recordings.bag_writer import Destination

    from ..pipeline.offline import detect_bag

    if out is None:
        raise InputError("Name the bag to write as well: sensor-faults detect IN OUT")
    with reading_bag(source) as bag, progress_bar("Detecting") as progress:
        scans = detect_bag(bag, Destination(out, force), topic, progress)
    say(f"Wrote {out}, with detections for {scans} scans.")


def _detect_live(topic: str, wait: bool) -> None:
    from corruption_injector.messages.topic_names import absolute_topic
    from corruption_injector.ros.runtime import prepare_node

    prepare_node()
    from ..ros.detector import DetectorNode

    with live_node(lambda context: DetectorNode(context, absolute_topic(topic), wait=wait)) as node:
        node.spin()
