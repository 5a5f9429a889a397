"""A small robot: one driver and two consumers, one of them with remaps of its own."""

from pathlib import Path

from launch_ros.actions import Node

from launch import LaunchDescription

HERE = Path(__file__).resolve().parent


def generate_launch_description() -> LaunchDescription:
    remappings = [
        ("points", "/lidar/points"),
        ("image", "/camera/image_raw"),
        ("camera_info", "/camera/camera_info"),
    ]
    return LaunchDescription(
        [
            Node(executable=str(HERE / "rig_driver.py"), output="screen"),
            Node(executable=str(HERE / "range_guard.py"), output="screen"),
            Node(executable=str(HERE / "crate_finder.py"), remappings=remappings, output="screen"),
        ]
    )
