from collections.abc import Sequence
from pathlib import Path

import click

from corruption_injector.cli.nodes import NodeCommand, live_node, node_options
from corruption_injector.cli.options import PATH, force_option, read_rig_file, rig_option, split_words
from corruption_injector.cli.terminal import progress_bar, reading_bag, say, warn
from corruption_injector.counting import counted
from corruption_injector.errors import InputError
from corruption_injector.messages.topic_names import absolute_topic
from corruption_injector.ros.routes import check_topic_name, default_output

from ..topics import DETECTIONS_TOPIC


@click.command(cls=NodeCommand, node="detector")
@click.argument("source", metavar="[IN", type=PATH, required=False)
@click.argument("out", metavar="OUT]", type=PATH, required=False)
@click.option(
    "--detector",
    "name",
    default="lidar",
    metavar="NAME",
    help="lidar (the default), stereo, point-gnn:CHECKPOINT_DIR, onnx:FILE, hf:MODEL, MODULE:CALLABLE, "
    "or an installed plugin.",
)
@click.option(
    "--topic",
    "topics",
    multiple=True,
    metavar="TOPIC",
    callback=split_words,
    help="The topic of scans or images to read; for stereo, left and then right. In a bag, the default is the "
    "only one that suits. Live, it is /faulted/lidar/points, or /faulted/camera/{left,right}/image_raw.",
)
@click.option("--output", metavar="TOPIC", help=f"Where the detections go. Default: {DETECTIONS_TOPIC}.")
@click.option(
    "--jobs",
    type=click.IntRange(1, 256),
    metavar="N",
    help="Processes to use on a `corrupt --suite` folder (default 1).",
)
@rig_option
@force_option
@node_options
def detect(
    source: Path | None,
    out: Path | None,
    name: str,
    topics: Sequence[str],
    output: str | None,
    jobs: int | None,
    rig_path: Path | None,
    force: bool,
    use_sim_time: bool,
    wait: bool,
) -> None:
    """Run a detector, live or over a bag.

    Given a bag IN, it writes a copy with the detections added to OUT. To run several detectors, live or one
    after another over a bag, give each an --output of its own.

    Given the folder that `corrupt --suite kitti-c` wrote, it writes each copy's KITTI result files to OUT.
    """
    if output is not None:
        output = absolute_topic(output)
        check_topic_name(output)
    if source is None:
        _detect_live(name, [absolute_topic(topic) for topic in topics], output, rig_path, wait)
        return
    from corruption_injector.bags.writer import Destination
    from corruption_injector.datasets.copies.tree import is_copy_tree

    from ..detectors.catalogue import make_detector
    from ..detectors.own import no_silent_exit
    from ..stack.bag_copy import rig_of_topics
    from ..stack.bag_verbs import detect_bag

    if out is None:
        raise InputError("Name the bag to write as well: sensor-faults detect IN OUT")
    if is_copy_tree(source):
        if output:
            raise InputError("A benchmark's results are files, which have no topic. Leave out --output.")
        _detect_copies(source, out, name, topics, rig_path, jobs, force)
        return
    if jobs:
        raise InputError("--jobs is for the folder that `corrupt --suite` wrote. Leave it out.")
    target, output = Destination(out, force), output or DETECTIONS_TOPIC
    with reading_bag(source) as bag, no_silent_exit():
        target.check([bag.path])  # before a model is fetched
        detector = make_detector(name, rig_of_topics(bag, read_rig_file(rig_path)), output)
        with progress_bar("Detecting") as progress:
            answered, frames = detect_bag(bag, target, detector, topics, progress)
    if answered < frames:
        cause = (
            detector.blocked_reason
            or "the other input had no message with a close enough stamp, or the calibration had not arrived"
        )
        warn(f"{frames - answered} of {frames} frames got no answer: {cause}.")
    say(f"Wrote {out}, with detections for {counted(answered, 'frames')} on {output}.")


def _detect_copies(
    source: Path,
    out: Path,
    name: str,
    topics: Sequence[str],
    rig_path: Path | None,
    jobs: int | None,
    force: bool,
) -> None:
    from corruption_injector.parallel import process_pool

    from ..stack import copy_results

    detection = copy_results.CopyDetection(name, topics, read_rig_file(rig_path))
    # One process by default, as each loads the model.
    with process_pool(jobs or 1) as processes, progress_bar("Detecting") as progress:
        copies, spared = copy_results.detect_copies(source, out, detection, processes, progress, force=force)
    say(f"Wrote {out}, with results for {counted(len(copies), 'copies')}.")
    if spared:
        say(f"Left out these faults, as they change nothing that the detector reads: {', '.join(spared)}.")


def _detect_live(
    name: str, topics: Sequence[str], output: str | None, rig_path: Path | None, wait: bool
) -> None:
    from corruption_injector.ros.runtime import prepare_node

    prepare_node()
    from corruption_injector.rig.rig import Rig

    from ..detectors.catalogue import make_detector
    from ..detectors.sensors import check_topics
    from ..ros.component_node import ComponentNode
    from ..ros.detector import DetectorRole

    detector = make_detector(name, Rig(read_rig_file(rig_path)))
    topics = topics or [default_output(sensor.value) for sensor in detector.sensors]
    check_topics(detector.sensors, topics)
    role = DetectorRole(detector, topics, output)
    with live_node(lambda context: ComponentNode(context, role, wait=wait)) as node:
        node.spin()
