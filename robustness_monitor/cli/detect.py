from pathlib import Path

import click

from corruption_injector.cli.options import PATH, force_option, node_options, ros_arguments
from corruption_injector.cli.terminal import progress_bar, say
from corruption_injector.errors import InputError

LIVE_TOPIC = "/faulted/lidar/points"


@click.command()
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
        _detect_live(topic or LIVE_TOPIC, use_sim_time, wait)
        return
    from ..pipeline.offline import detect_bag

    if out is None:
        raise InputError("Name the bag to write as well: sensor-faults detect IN OUT")
    with progress_bar("Detecting") as progress:
        scans = detect_bag(source, out, topic, force=force, progress=progress)
    say(f"Wrote {out}, with detections for {scans} scans.")


def _detect_live(topic: str, use_sim_time: bool, wait: bool) -> None:
    from corruption_injector.messages.packet import absolute_topic
    from corruption_injector.ros.runtime import require_rclpy

    require_rclpy()
    from corruption_injector.ros.node import running

    from ..ros.detector import DetectorNode

    with running(lambda: DetectorNode(absolute_topic(topic), wait=wait), ros_arguments(use_sim_time)) as node:
        node.spin()
