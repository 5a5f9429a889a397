"""The splice's rules, judged by rcl itself."""

import subprocess
import sys

import pytest

from corruption_injector import InputError
from corruption_injector.ros.launching.remaps import Splice
from corruption_injector.ros.routes import companions, parse_routes

pytestmark = pytest.mark.mostly_waiting

ROUTES = parse_routes(["/lidar/points", "/camera/image_raw", "/tf", "/tf_static"])
CLEAN, FAULTED = "/lidar/points", "/faulted/lidar/points"


def resolved(ros, arguments, name, drivers=(), identities=()):
    command = Splice.of(companions(ROUTES) | ROUTES, drivers).command(["exe", *arguments.split()], identities)
    node = ros.create_node("mine", cli_args=command, start_parameter_services=False, enable_rosout=False)
    try:
        return node.resolve_topic_name(name)
    finally:
        node.destroy_node()


@pytest.mark.parametrize(
    ("arguments", "name", "expected"),
    [
        ("", CLEAN, FAULTED),
        ("", "/other", "/other"),
        ("", "/camera/camera_info", "/faulted/camera/camera_info"),
        ("", "/camera/image_raw/compressed", "/faulted/camera/image_raw/compressed"),
        ("--ros-args -r __ns:=/lidar", "points", FAULTED),
        ("--ros-args -r cloud:=/lidar/points", "cloud", FAULTED),
        ("-r x:=y --ros-args -p a:=1 -- -v --ros-args --remap ~/in:=/lidar/points", "~/in", FAULTED),
        ("--ros-args -r rostopic://cloud:=/lidar/points", "cloud", FAULTED),
        ("--ros-args -r mine:cloud:=/lidar/points", "cloud", FAULTED),
        ("--ros-args -r other:cloud:=/lidar/points", "cloud", "/cloud"),
        ("--ros-args -r cloud:=points -r __ns:=/lidar", "cloud", FAULTED),
        ("--ros-args -r __node:=lidar -r cloud:=~/points", "cloud", FAULTED),
        ("--ros-args -r /lidar/points:=/other", CLEAN, "/other"),
        ("--ros-args -r cloud:=/other -r cloud:=/lidar/points", "cloud", "/other"),
        ("--ros-args -r /tf:=tf", "/tf", "/faulted/tf"),
        ("--ros-args -r /tf:=tf -r __ns:=/robot2", "/tf", "/robot2/tf"),
    ],
)
def test_a_consumer_moves_exactly_where_it_would_have_read_a_spliced_topic(ros, arguments, name, expected):
    assert resolved(ros, arguments, name) == expected


@pytest.mark.parametrize(
    ("drivers", "identities", "arguments", "name", "expected"),
    [
        (["mine"], [], "", CLEAN, CLEAN),
        (["/front/mine"], [], "--ros-args -r out:=/lidar/points", "out", CLEAN),
        (["renamed"], [], "--ros-args -r __node:=renamed", "/tf_static", "/tf_static"),
        (["mine"], [], "--ros-args -r /lidar/points:=/other", CLEAN, "/other"),
        (["other"], [], "", CLEAN, FAULTED),
        (["lidar.py"], ["lidar.py"], "--ros-args -r out:=/lidar/points", "out", CLEAN),
        (["mine@/tf"], [], "", "/tf_static", "/tf_static"),
        (["mine@/tf"], [], "", CLEAN, FAULTED),
        ([], ["robot_state_publisher"], "", "/tf_static", "/tf_static"),
        ([], ["robot_state_publisher"], "", CLEAN, FAULTED),
    ],
)
def test_a_driver_keeps_its_topics(ros, drivers, identities, arguments, name, expected):
    assert resolved(ros, arguments, name, drivers, identities) == expected


def test_a_driver_of_a_topic_that_is_not_spliced_is_a_mistake():
    with pytest.raises(InputError, match="not spliced"):
        Splice.of(ROUTES, ["mine@/radar"])


def test_the_launch_side_imports_none_of_our_libraries():
    modules = ", ".join(f"corruption_injector.ros.{name}" for name in ("launching.remaps", "relay_plan", "dds"))
    check = f"import sys, {modules}; print(*{{'numpy', 'rosbags', 'pydantic', 'click'}} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == ""
