"""What launch/replay.launch.py starts. `ros2 launch` may lack our libraries, so this needs only ROS itself."""

import atexit
import json
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from ament_index_python.packages import get_package_share_path, get_packages_with_prefixes
from launch.actions import LogInfo
from launch_ros.actions import Node, SetParameter

from corruption_injector import InputError, inject_faults
from corruption_injector.errors import suggest
from corruption_injector.files import read_text
from corruption_injector.messages.topic_names import LEDGER_TOPIC, TF_TOPICS, absolute_topic
from corruption_injector.ros.launching.action import PACKAGE, ends_the_launch, fails_with_any_process
from corruption_injector.ros.launching.arguments import (
    existing_file,
    include,
    injector_parameters,
    is_true,
    rig_arguments,
    words,
)
from corruption_injector.ros.routes import Awaited, default_output
from launch import LaunchContext

from ..topics import HEALTH_TOPIC

PRESETS = ("kitti", "nuscenes", "carla")
CLOUD, IMAGES = "sensor_msgs/msg/PointCloud2", ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")


def replay(context: LaunchContext, given: Mapping[str, str]) -> list[Any]:
    if not given["bag"]:
        raise InputError("Name the bag to play, as in bag:=recordings/drive")
    shows_rviz = is_true("rviz", given["rviz"])
    # Found out only once the other nodes had started, it would end the launch and leave them running.
    if shows_rviz and "rviz2" not in get_packages_with_prefixes():
        raise InputError("RViz is not installed. Install ros-$ROS_DISTRO-rviz2, or leave out rviz:=true.")
    bag, preset = str(Path(given["bag"]).expanduser()), _preset_path(given["preset"])
    settings = _read_preset(preset)
    listed = [absolute_topic(topic) for topic in settings("injector", "topics", [])]
    recorded, reference_stack = _plan(bag, given["rig"], listed, settings)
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

    own_stack = []
    plan: dict[str, Any] = {"nodes": [], "relayed": topics, "scored": [], "radars": {}}
    wait_for = words(context, given["wait_for"])
    if given["launch_file"]:
        own_stack.append(include(given["launch_file"], given["package"], given["launch_arguments"]))
        wait_for = wait_for or [default_output(topics[0])]
    else:
        plan = reference_stack
    ours = [node(each["executable"], *each["arguments"], name=each["name"]) for each in plan["nodes"]]
    wait_for += plan["relayed"]
    wait_for += [str(Awaited(topic, each["name"])) for each in plan["nodes"] for topic in each["reads"]]

    labels = absolute_topic(settings("monitor", "labels", "/labels"))
    scored = _listed(settings("monitor", "detections", plan["scored"]))
    notes = [f"The bag has no {topic}, so it is left out." for topic in listed if topic not in topics]
    if not (own_stack or any(each["executable"] == "detector" for each in plan["nodes"])):
        notes.append("No detector suits the preset's topics in this bag, so none runs.")
    if labels not in recorded:
        notes.append(f"The bag has no {labels}, so nothing is scored.")
    elif not scored:
        notes.append("The preset names no detections topic for the monitor, so your stack is not scored.")
    else:
        arguments = [*(f"--detections={topic}" for topic in scored), *rig_arguments(given["rig"])]
        radars = plan["radars"]
        ours.append(node("monitor", "--wait", "--use-sim-time", *arguments, remappings=list(radars.items())))
        ledger = absolute_topic(settings("monitor", "ledger", LEDGER_TOPIC))
        read = [labels, ledger, *(radars.get(topic, topic) for topic in scored)]
        wait_for += [str(Awaited(topic, "monitor")) for topic in read + ([] if own_stack else [HEALTH_TOPIC])]

    player = node(
        "player",
        *(f"--{name}={given[name]}" for name in ("rate", "seconds") if given[name]),
        *(f"--{name.replace('_', '-')}" for name in ("loop", "lock_step") if is_true(name, given[name])),
        *(f"--wait-for={topic}" for topic in wait_for),
        bag if bag.startswith("/") else f"./{bag}",
    )
    injector = inject_faults(
        [SetParameter("use_sim_time", True), *own_stack],
        topics=plan["relayed"],
        rig=given["rig"],
        faults=given["faults"],
        scenario=given["scenario"],
        drivers=given["drivers"],
        parameters=[str(preset), *injector_parameters(given), {"use_sim_time": True, "wait": True}],
    )
    viewer = [_rviz({topic: recorded[topic] for topic in topics})] if shows_rviz else []
    running = [*ours, player]
    handlers = [*map(ends_the_launch, running), fails_with_any_process([*running, *viewer])]
    return [*(LogInfo(msg=note) for note in notes), *handlers, injector, *running, *viewer]


def _plan(bag: str, rig: str, topics: Sequence[str], settings: Any) -> tuple[Any, Any]:
    """Return the two parts of a `ReplayPlan`, as JSON gives them. The nodes' own Python works it out."""
    sections = {
        name: {
            "detector": settings(name, "detector", None),
            "topics": _listed(settings(name, "topics", [])),
            "output": settings(name, "output", None),
        }
        for name in ("detector", "stereo")
    }
    rig_path = existing_file(rig, "rig file") if rig else None
    request = {"bag": bag, "rig": rig_path, "topics": topics, "sections": sections}
    command = ["python3", "-m", "robustness_monitor.stack.replay", json.dumps(request)]
    answer = subprocess.run(command, capture_output=True, text=True)
    if answer.returncode:
        raise InputError(answer.stderr.strip().splitlines()[-1])
    plan = json.loads(answer.stdout)
    return plan["recorded"], plan["stack"]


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
        remappings=[(topic, default_output(topic)) for topic in TF_TOPICS],
    )


def _first(topics: Mapping[str, Mapping[str, Any]], msgtypes: Sequence[str]) -> str | None:
    return next((name for name, topic in topics.items() if topic["type"] in msgtypes), None)
