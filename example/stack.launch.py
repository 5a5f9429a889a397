"""A small robot: one driver and two consumers, one of them with remaps of its own.

With use_sim_time:=true a recorded drive stands in for the driver. It has cars to find, and no crate.
"""

from pathlib import Path

from launch.actions import DeclareLaunchArgument
from launch.conditions import IfCondition, UnlessCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node, SetParameter
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchDescription

HERE = Path(__file__).resolve().parent
ARGUMENTS = {
    "use_sim_time": ("false", "Follow /clock, and start no driver"),
    "max_range": ("50", "How far car_finder looks, in metres"),
    "delay": ("0", "Slows car_finder by this many seconds a scan"),
}


def node(name: str, **options: object) -> Node:
    return Node(executable=str(HERE / f"{name}.py"), output="screen", **options)


def generate_launch_description() -> LaunchDescription:
    is_recorded = LaunchConfiguration("use_sim_time")
    numbers = {
        name: ParameterValue(LaunchConfiguration(name), value_type=float) for name in ("max_range", "delay")
    }
    remappings = [
        ("points", "/lidar/points"),
        ("image", "/camera/image_raw"),
        ("camera_info", "/camera/camera_info"),
    ]
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(name, default_value=default, description=about)
                for name, (default, about) in ARGUMENTS.items()
            ),
            SetParameter("use_sim_time", True, condition=IfCondition(is_recorded)),
            node("rig_driver", condition=UnlessCondition(is_recorded)),
            node("range_guard"),
            node("crate_finder", remappings=remappings, condition=UnlessCondition(is_recorded)),
            node("lidar_watchdog", condition=IfCondition(is_recorded)),
            node("car_finder", parameters=[numbers], condition=IfCondition(is_recorded)),
        ]
    )
