"""What `ros2 launch` says of mistakes, and what it hands on."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from full_ros import installed, ros2  # isort: split

from samples import LIDAR, MS, SECOND, TEXT, cloud_bytes, text_bytes, write_bag

from corruption_injector.engine.ledger import read_ledger

EXAMPLE = "package:=sensor_faults launch_file:=stack.launch.py"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (f"inject.launch.py {EXAMPLE} faults:=fog@/lidar/points", "add drivers:=rig_driver"),
        (f"inject.launch.py {EXAMPLE} faults:=fgo@/lidar/points", "Unknown fault 'fgo'"),
        (f"inject.launch.py {EXAMPLE}", "Name the topics"),
        (f"inject.launch.py {EXAMPLE} topics:=/camera/*", "exact name"),
        (f"inject.launch.py {EXAMPLE} topics:=/a injector_params:=nowhere.yaml", "does not exist"),
        (
            "inject.launch.py package:=sensor_faults launch_file:=stak.launch.py",
            "Did you mean 'stack.launch.py'?",
        ),
        ("inject.launch.py topics:=/a", "Name your launch file"),
        ("replay.launch.py bag:=nowhere", "does not exist"),
        ("replay.launch.py bag:=BAG preset:=kiti", "Did you mean 'kitti'?"),
        ("replay.launch.py bag:=BAG", "has none of the preset's topics"),
        pytest.param(
            "replay.launch.py bag:=BAG rviz:=true",
            "RViz is not installed",
            marks=pytest.mark.skipif(bool(shutil.which("rviz2")), reason="RViz is installed"),
        ),
    ],
)
def test_a_mistake_ends_the_launch_and_names_the_cause(tmp_path, arguments, cause):
    bag = write_bag(tmp_path / "bag", [(TEXT, SECOND, text_bytes(""))])
    status, text = ros2(
        "launch", "sensor_faults", *(word.replace("BAG", str(bag)) for word in arguments.split())
    )
    assert status != 0
    assert cause in text


def test_a_stacks_arguments_are_its_own(tmp_path):
    (tmp_path / "stack.launch.py").write_text(
        "from launch import LaunchDescription, actions\n"
        "from launch.substitutions import LaunchConfiguration\n"
        "def generate_launch_description():\n"
        "    names = 'topics', 'scenario', 'map'\n"
        "    declared = [actions.DeclareLaunchArgument(name, default_value='own') for name in names]\n"
        "    words = [part for name in names for part in (' ', LaunchConfiguration(name))]\n"
        "    later = [actions.LogInfo(msg=['given:', *words]), actions.Shutdown()]\n"
        "    return LaunchDescription([*declared, actions.TimerAction(period=0.0, actions=later)])\n"
    )
    arguments = (
        f"launch_file:={tmp_path}/stack.launch.py",
        "topics:=/a",
        "map:=lab",
        "launch_arguments:=scenario:='a b'",
    )
    status, text = ros2("launch", "sensor_faults", "inject.launch.py", *arguments)
    assert (status, "given: own a b lab" in text) == (0, True), text


def test_a_bag_is_replayed_into_a_users_stack_from_its_first_frame(tmp_path):
    frames = range(SECOND, 2 * SECOND, 200 * MS)
    bag = write_bag(tmp_path / "bag", [(LIDAR, now, cloud_bytes(stamp=now)) for now in frames])
    node = f'<executable cmd="{installed("example", "range_guard.py")} --ros-args" output="screen"/>'
    (tmp_path / "stack.launch.xml").write_text(f"<launch>{node}</launch>")
    arguments = f"bag:={bag}", f"launch_file:={tmp_path}/stack.launch.xml", f"ledger:={tmp_path}/ledger"
    status, text = ros2("launch", "sensor_faults", "replay.launch.py", "faults:=fog", *arguments)
    assert (status, "nearest obstacle" in text, "nothing is scored" in text) == (0, True, True), text
    assert [record.input_stamp for record in read_ledger(tmp_path / "ledger")] == list(frames)


def test_the_rviz_layout_is_fitted_to_the_bag():
    from robustness_monitor.ros.replay_launch import fitted_layout

    topics = {
        "/top/cloud": {"type": "sensor_msgs/msg/PointCloud2", "frame": "ego: top"},
        "/front/image": {"type": "sensor_msgs/msg/Image", "frame": "front"},
    }
    manager = yaml.safe_load(fitted_layout(Path(installed("config", "replay.rviz")).read_text(), topics))
    manager = manager["Visualization Manager"]
    shown = [display["Topic"]["Value"] for display in manager["Displays"] if "Topic" in display]
    sensors = ["/top/cloud", "/faulted/top/cloud", "/front/image", "/faulted/front/image"]
    assert shown == [*sensors, "/monitor/markers"]
    assert manager["Global Options"]["Fixed Frame"] == "ego: top"


DYING_NODE = """
import os, sys
import rclpy
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import PointCloud2

left = [int(sys.argv[1])]

def count(message=None):
    if not left[0]:
        os._exit(139)
    left[0] -= 1

count()
rclpy.init()
node = rclpy.create_node("dying")
node.create_subscription(PointCloud2, "/lidar/points", count, qos_profile_sensor_data)
rclpy.spin(node)
"""


@pytest.mark.parametrize("scans", [0, 3])
def test_a_users_node_that_dies_fails_the_replay(tmp_path, scans):
    frames = range(SECOND, 3 * SECOND, 100 * MS)
    bag = write_bag(tmp_path / "bag", [(LIDAR, now, cloud_bytes(stamp=now)) for now in frames])
    (tmp_path / "dying.py").write_text(DYING_NODE)
    node = f'<executable cmd="python3 {tmp_path}/dying.py {scans} --ros-args" output="screen"/>'
    (tmp_path / "stack.launch.xml").write_text(f"<launch>{node}</launch>")
    arguments = f"bag:={bag}", f"launch_file:={tmp_path}/stack.launch.xml"
    status, text = ros2("launch", "sensor_faults", "replay.launch.py", *arguments)
    assert (status != 0, "stopped with status 139" in text) == (True, True), text


def test_a_preset_with_only_the_injectors_topics_plays(tmp_path):
    frames, stream = range(SECOND, 2 * SECOND, 200 * MS), replace(LIDAR, topic="/front/points")
    bag = write_bag(tmp_path / "bag", [(stream, now, cloud_bytes(stamp=now)) for now in frames])
    (tmp_path / "preset.yaml").write_text("injector: {ros__parameters: {topics: [/front/points]}}")
    (tmp_path / "rig.yaml").write_text("sensors: {/front/points: {kind: radar}}")
    files = f"preset:={tmp_path}/preset.yaml", f"rig:={tmp_path}/rig.yaml", f"ledger:={tmp_path}/ledger"
    fault = "faults:=delay@/front/points,id=slow"
    status, text = ros2("launch", "sensor_faults", "replay.launch.py", f"bag:={bag}", fault, *files)
    assert (status, "No detector suits" in text) == (0, True), text
    assert {each.id for record in read_ledger(tmp_path / "ledger") for each in record.faults} == {"slow"}
    assert [record.input_stamp for record in read_ledger(tmp_path / "ledger")] == list(frames)
