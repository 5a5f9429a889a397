"""Importing this skips a test module unless a full ROS 2 has the built package."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
from peer import PATIENCE


def _what_is_missing():
    if find_spec("launch_ros") is None:
        return "launch files need a full ROS 2, and launch_ros is not installed"
    if "launch_testing.pytest.hooks" not in sys.modules:
        return "launch_testing's pytest plugin is off; use `make test-launch`"
    from ament_index_python import get_packages_with_prefixes

    return (
        None if "sensor_faults" in get_packages_with_prefixes() else "run colcon build, and source the result"
    )


if reason := _what_is_missing():
    if os.environ.get("REQUIRE_LAUNCH_TESTS"):
        raise RuntimeError(reason)
    pytest.skip(reason, allow_module_level=True)


def installed(*parts):
    from ament_index_python import get_package_share_path

    return str(get_package_share_path("sensor_faults").joinpath(*parts))


def include(name, **arguments):
    from launch.actions import IncludeLaunchDescription
    from launch.launch_description_sources import AnyLaunchDescriptionSource

    source = AnyLaunchDescriptionSource(installed("launch", name))
    return IncludeLaunchDescription(
        source, launch_arguments=[(key, str(value)) for key, value in arguments.items()]
    )


def ros2(*arguments):
    """Its exit status, and all that it printed."""
    done = subprocess.run(
        ["ros2", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=2 * PATIENCE,
    )
    return done.returncode, done.stdout


def printed(proc_output):
    return b"".join(event.text for event in proc_output).decode()
