"""What launch/replay.launch.py starts. `ros2 launch` may lack our libraries, so this needs only ROS itself."""

import atexit
import json
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from ament_index_python.packages import get_package_share_path, get_packages_with_prefixes
from launch.actions import LogInfo
from launch_ros.actions import Node, SetParameter

from corruption_injector import InputError, inject_faults
from corruption_injector.errors import suggest
from corruption_injector.files import read_text
from corruption_injector.messages.topic_names import LEDGER_TOPIC, absolute_topic
from corruption_injector.ros.launching.action import PACKAGE, ends_the_launch
from corruption_injector.ros.launching.arguments import include, injector_parameters, is_true, words
from corruption_injector.ros.routes import default_output
from launch import LaunchContext

from ..topics import DETECTIONS_TOPIC, FUSED_TOPIC, HEALTH_TOPIC
from .reference_stack import (
    ON_SIM_TIME,
    TO_FAULTED_TF,
    Source,
    fusion_arguments,
    fusion_inputs,
    health_arguments,
    read_by,
)

PRESETS = ("kitti", "nuscenes", "carla")
CLOUD, IMAGES = "sensor_msgs/msg/PointCloud2", ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
OBJECTS = "vision_msgs/msg/Detection3DArray"


def replay(context: LaunchContext, given: Mapping[str, str]) -> list[Any]:
    if not given["bag"]:
        raise InputError("Name the bag to play, as in bag:=recordings/drive")
    shows_rviz = is_true("rviz", given["rviz"])
    # Found out only once the other nodes had started, it would end the launch and leave them running.
    if shows_rviz and "rviz2" not in get_packages_with_prefixes():
        raise InputError("RViz is not installed. Install ros-$ROS_DISTRO-rviz2, or leave out rviz:=true.")
    bag, preset = str(Path(given["bag"]).expanduser()), _preset_path(given["preset"])
    recorded, settings = _recorded_topics(bag), _read_preset(preset)
    listed = [absolute_topic(topic) for topic in settings("injector", "topics", [])]
    if not (topics := [topic for topic in listed if topic in recorded]):
        raise InputError(
            f"'{bag}' has none of the preset's topics ({', '.join(listed)}). "
            f"Choose another preset ({', '.join(PRESETS)}), or copy '{preset}' and list the bag's own."
        )

    def node(executable: str, *arguments: str, **more: Any) -> Node:
        return Node(
            package=PACKAGE,
            executable=executable,
            arguments=arguments,
            parameters=[str(preset)],
            output="screen",
            **more,
        )

    ours: list[Node] = []
    scored: list[str] = []
    stack = []
    wait_for = [*topics, *words(context, given["wait_for"])]
    if given["launch_file"]:
        stack.append(include(given["launch_file"], given["package"], given["launch_arguments"]))
        wait_for += [] if given["wait_for"] else [default_output(topics[0])]
    else:
        ours, awaited, scored = _reference_stack(node, settings, topics, recorded)
        wait_for += awaited
    labels = absolute_topic(settings("monitor", "labels", "/labels"))
    scored = _listed(settings("monitor", "detections", scored))
    notes = [f"The bag has no {topic}, so it is left out." for topic in listed if topic not in topics]
    if labels not in recorded:
        notes.append(f"The bag has no {labels}, so nothing is scored.")
    elif not scored:
        notes.append("The preset names no detections topic for the monitor, so your stack is not scored.")
    else:
        ours.append(node("monitor", *ON_SIM_TIME, *(f"--detections={topic}" for topic in scored)))
        ledger = absolute_topic(settings("monitor", "ledger", LEDGER_TOPIC))
        wait_for += [*read_by("monitor", [labels, ledger, *scored]), *([] if stack else [HEALTH_TOPIC])]

    player = node(
        "player",
        *(f"--{name}={given[name]}" for name in ("rate", "seconds") if given[name]),
        *(["--loop"] if is_true("loop", given["loop"]) else []),
        *(f"--wait-for={topic}" for topic in wait_for),
        bag if bag.startswith("/") else f"./{bag}",
    )
    injector = inject_faults(
        [SetParameter("use_sim_time", True), *stack],
        topics=topics,
        faults=given["faults"],
        scenario=given["scenario"],
        drivers=given["drivers"],
        parameters=[str(preset), *injector_parameters(given), {"use_sim_time": True, "wait": True}],
    )
    viewer = [_rviz({topic: recorded[topic] for topic in topics})] if shows_rviz else []
    running = [*ours, player]
    return [*(LogInfo(msg=note) for note in notes), injector, *map(ends_the_launch, running), *running, *viewer]


def _reference_stack(
    node: Callable[..., Node], settings: Any, relayed: Sequence[str], recorded: Mapping[str, Mapping[str, Any]]
) -> tuple[list[Node], list[str], list[str]]:
    """Detectors, health and, with several sources, fusion. Also what they read, and the topics they give."""
    faulted, nodes = list(map(default_output, relayed)), [node("detector", "--wait", name="detector")]
    scans = _listed(settings("detector", "topics", "/faulted/lidar/points"))
    output = absolute_topic(settings("detector", "output", DETECTIONS_TOPIC))
    sources, read = {"lidar": Source(output, scans)}, read_by("detector", scans)
    if (pair := _listed(settings("stereo", "topics", []))) and set(pair) <= set(faulted):
        nodes.append(node("detector", "--wait", name="stereo"))
        sources["stereo"] = Source(absolute_topic(settings("stereo", "output", "/stereo/detections")), pair)
        read += read_by("stereo", pair)
    for topic in (name for name, each in recorded.items() if each["type"] == OBJECTS and "radar" in name):
        heard = default_output(topic) if topic in relayed else topic
        sources[topic.strip("/").removesuffix("/objects")] = Source(heard, [heard])

    nodes.append(node("health", *health_arguments(sources, faulted)))
    read += read_by("health", faulted)
    objects = [source.topic for source in sources.values()]
    if len(sources) > 1:
        nodes.append(node("fusion", *fusion_arguments(sources)))
        read += read_by("fusion", fusion_inputs(sources, recorded))
        objects.append(FUSED_TOPIC)
    return nodes, read, objects


def _listed(topics: str | Sequence[str]) -> list[str]:
    return list(map(absolute_topic, topics.replace(",", " ").split() if isinstance(topics, str) else topics))


def _preset_path(name: str) -> Path:
    if name.lower() in PRESETS:
        return Path(get_package_share_path(PACKAGE), "config", f"{name.lower()}.yaml")
    if not Path(name).suffix:
        raise InputError(f"There is no preset '{name}'. {suggest(name, PRESETS)}")
    return Path(name).expanduser().resolve()


def _read_preset(path: Path) -> Any:
    """A function from a node, a parameter and its default to the value."""
    try:
        sections = yaml.safe_load(read_text(path, "preset"))
        nodes = {
            name.rpartition("/")[2]: dict(section["ros__parameters"]) for name, section in sections.items()
        }
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"The preset '{path}' is not a ROS parameters file like config/kitti.yaml: {cause}"
        ) from error
    return lambda node, name, default: nodes.get(node, {}).get(name, default)


def _recorded_topics(bag: str) -> dict[str, dict[str, Any]]:
    """Asked of the Python that the nodes will run on."""
    command = ["python3", "-m", "robustness_monitor", "info", "--json", "--", bag]
    answer = subprocess.run(command, capture_output=True, text=True)
    if answer.returncode:
        raise InputError(answer.stderr.strip().splitlines()[-1].removeprefix("Error: "))
    return {absolute_topic(topic["name"]): topic for topic in json.loads(answer.stdout)["topics"]}


def fitted_layout(layout: str, topics: Mapping[str, Mapping[str, Any]]) -> str:
    """The layout names the topics that `convert` writes for KITTI, so this bag's are put in their place."""
    for usual, msgtypes in (("/lidar/points", (CLOUD,)), ("/camera/left/image_raw", IMAGES)):
        layout = layout.replace(usual, _first(topics, msgtypes) or usual)
    if cloud := _first(topics, (CLOUD,)):
        layout = layout.replace("Fixed Frame: lidar", f"Fixed Frame: {json.dumps(topics[cloud]['frame'])}")
    return layout


def _rviz(topics: Mapping[str, Mapping[str, Any]]) -> Node:
    layout = fitted_layout(Path(get_package_share_path(PACKAGE), "config", "replay.rviz").read_text(), topics)
    with tempfile.NamedTemporaryFile("w", suffix=".rviz", delete=False) as file:
        file.write(layout)
    atexit.register(Path(file.name).unlink, missing_ok=True)
    return Node(
        package="rviz2",
        executable="rviz2",
        arguments=["-d", file.name],
        parameters=[{"use_sim_time": True}],
        remappings=list(TO_FAULTED_TF.items()),
    )


def _first(topics: Mapping[str, Mapping[str, Any]], msgtypes: Sequence[str]) -> str | None:
    return next((name for name, topic in topics.items() if topic["type"] in msgtypes), None)
