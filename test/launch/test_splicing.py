"""The launch action, around every way that a launch file has of starting a node."""

import unittest
from contextlib import closing
from pathlib import Path

import full_ros  # noqa: F401  # isort: split
import pytest
from launch.actions import (
    ExecuteProcess,
    GroupAction,
    OpaqueFunction,
    RegisterEventHandler,
    SetEnvironmentVariable,
    TimerAction,
)
from launch.event_handlers import OnProcessStart
from launch_ros.actions import ComposableNodeContainer, LoadComposableNodes, Node, PushRosNamespace, SetRemap
from launch_ros.descriptions import ComposableNode
from launch_testing.actions import ReadyToTest
from peer import Peer

from corruption_injector import inject_faults
from corruption_injector.ros.launching.arguments import include
from launch import LaunchDescription

HERE = Path(__file__).resolve().parent
PROBE, TOPIC = str(HERE / "probe.py"), "/lidar/points"
MANY_PARTICIPANTS = "<Discovery><MaxAutoParticipantIndex>60</MaxAutoParticipantIndex></Discovery>"
SPLICED = {
    *("plain", "own_remap", "group_remap", "namespaced", "unforwarded", "timed", "handled", "after_exit"),
    *("opaque", "from_xml", "component", "late_component"),
}


def probe(name, topic=TOPIC, **options):
    return Node(executable=PROBE, name=name, arguments=[topic], **options)


def component(name, plugin, **options):
    return ComposableNode(package="probes", plugin=f"probe::{plugin}", name=name, **options)


@pytest.mark.launch_test
def generate_test_description():
    first = probe("plain")
    components = [
        component("component", "Consumer", remappings=[("in", TOPIC)]),
        component("composed_driver", "Driver", namespace="/lidar", remappings=[("out", "points")]),
    ]
    container = ComposableNodeContainer(
        executable=PROBE,
        arguments=["--container"],
        name="container",
        namespace="",
        composable_node_descriptions=components,
    )
    late = component("late_component", "Consumer", namespace="/lidar", remappings=[("in", "points")])
    # Limited to localhost, Cyclone on Humble has room for only ten participants.
    # A group that does not forward resets the environment, so it needs this again.
    room = SetEnvironmentVariable("CYCLONEDDS_URI", MANY_PARTICIPANTS)
    stack = [
        RegisterEventHandler(OnProcessStart(target_action=first, on_start=[probe("handled")])),
        first,
        probe("own_remap", "in", remappings=[("in", TOPIC)]),
        probe("elsewhere", remappings=[(TOPIC, "/other")]),
        GroupAction([SetRemap("in", TOPIC), probe("group_remap", "in")]),
        GroupAction([PushRosNamespace("lidar"), probe("namespaced", "points")]),
        GroupAction([room, probe("unforwarded")], forwarding=False),
        TimerAction(period=0.1, actions=[probe("timed")]),
        ExecuteProcess(cmd=["true"], on_exit=[probe("after_exit")]),
        OpaqueFunction(function=lambda context: [probe("opaque")]),
        include(str(HERE / "probe.launch.xml"), arguments="node_name:=from_xml"),
        container,
        LoadComposableNodes(composable_node_descriptions=[late], target_container="/container"),
    ]
    action = inject_faults(stack, topics=[TOPIC], drivers=["composed_driver"])
    # This timer fires after the action has wrapped one of its own.
    outsider = RegisterEventHandler(
        OnProcessStart(target_action=container, on_start=[TimerAction(period=0.2, actions=[probe("outsider")])])
    )
    return LaunchDescription([room, outsider, action, ReadyToTest()])


class TestSplicing(unittest.TestCase):
    def test_every_consumer_inside_is_moved_and_nothing_else(self):
        with closing(Peer()) as peer:

            def readers(topic):
                return {each.node_name for each in peer.node.get_subscriptions_info_by_topic(topic)}

            def writers(topic):
                return {each.node_name for each in peer.node.get_publishers_info_by_topic(topic)}

            everyone = {*SPLICED, "outsider", "injector"}
            peer.until(lambda: readers(TOPIC) | readers(f"/faulted{TOPIC}") == everyone)
            assert readers(f"/faulted{TOPIC}") == SPLICED
            peer.until(
                lambda: (writers(TOPIC), writers(f"/faulted{TOPIC}")) == ({"composed_driver"}, {"injector"})
            )
            peer.until(lambda: (readers("/other"), readers("/faulted/tf")) == ({"elsewhere"}, {"container"}))
