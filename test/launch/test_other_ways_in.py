"""Plain remaps and a domain bridge, with the injector as an ordinary node and the shipped DDS profiles."""

import os
import unittest
from contextlib import ExitStack, closing

import pytest
from full_ros import installed  # isort: split

from launch.actions import OpaqueFunction, RegisterEventHandler
from launch.event_handlers import OnShutdown
from launch_ros.actions import Node
from launch_testing import parametrize
from launch_testing.actions import ReadyToTest
from peer import PATIENCE, Peer

from corruption_injector import InjectorClient
from corruption_injector.ros.dds import private_domain
from launch import LaunchDescription

SHIPPED = {
    "FASTRTPS_DEFAULT_PROFILES_FILE": installed("config", "fastdds-loopback.xml"),
    "CYCLONEDDS_URI": installed("config", "cyclonedds.xml"),
}


def example(name, environment=(), **options):
    """Not with additional_env, which on Humble changes the launching process's own environment too."""
    return Node(
        executable=installed("example", name), env={**os.environ, **SHIPPED, **dict(environment)}, **options
    )


def injector(**parameters):
    return Node(package="sensor_faults", executable="injector", parameters=[parameters], output="screen")


def bridged(context):
    resources = ExitStack()
    domain = resources.enter_context(private_domain(os.environ))["ROS_DOMAIN_ID"]
    release = RegisterEventHandler(OnShutdown(on_shutdown=lambda *_: resources.close()))
    driver = example("rig_driver.py", {"ROS_DOMAIN_ID": domain})
    return [release, driver, injector(sensor_domain=int(domain)), example("range_guard.py")]


@pytest.mark.launch_test
@parametrize("way", ["remap the driver", "bridge"])
def generate_test_description(way):
    remapped = [
        example("rig_driver.py", remappings=[("lidar/points", "/raw")]),
        injector(topics=["/raw:=/lidar/points"]),
        example("range_guard.py"),
    ]
    return LaunchDescription(
        [*([OpaqueFunction(function=bridged)] if way == "bridge" else remapped), ReadyToTest()]
    )


class TestWayIn(unittest.TestCase):
    def test_a_fault_comes_and_goes_for_a_consumer_that_was_not_touched(self):
        with closing(Peer()) as peer, InjectorClient(timeout=PATIENCE) as control:
            nearest = peer.listen("/range_guard/nearest", "std_msgs/msg/Float32", raw=False)
            peer.until(lambda: nearest and nearest[-1].data > 19.9)
            with control.fault("lidar_crosstalk:5"):
                peer.until(lambda: nearest[-1].data < 19)
            peer.until(lambda: nearest[-1].data > 19.9)
