"""inject.launch.py around the example stack: a driver, a plain consumer, and one with remaps of its own."""

import unittest

import pytest
from full_ros import include, printed, ros2  # isort: split

from launch_testing import post_shutdown_test
from launch_testing.actions import ReadyToTest
from peer import PATIENCE, Peer

from corruption_injector import InjectorClient
from launch import LaunchDescription

FLOAT = "std_msgs/msg/Float32"


@pytest.mark.launch_test
def generate_test_description():
    arguments = {"topics": "/lidar/points, /camera/image_raw", "drivers": "rig_driver"}
    inject = include("inject.launch.py", package="sensor_faults", launch_file="stack.launch.py", **arguments)
    return LaunchDescription([inject, ReadyToTest()])


class TestExampleStack(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.peer, cls.injector = Peer(), InjectorClient(timeout=PATIENCE)
        cls.addClassCleanup(cls.peer.close)
        cls.addClassCleanup(cls.injector.close)
        cls.agreement = cls.peer.listen("/crate_finder/agreement", FLOAT, raw=False)
        cls.nearest = cls.peer.listen("/range_guard/nearest", FLOAT, raw=False)

    @classmethod
    def tearDownClass(cls):
        """A misalignment is left on, for the shutdown to undo."""
        cls.injector.wait_until_applied(cls.injector.set("spatial_misalignment"))

    def setUp(self):
        self.until_healthy()

    def until_healthy(self):
        self.agreement.clear()
        self.nearest.clear()
        self.peer.until(lambda: self.agreement and self.agreement[-1].data > 0.99)
        self.peer.until(lambda: self.nearest and 19.9 < self.nearest[-1].data < 20.1)

    def test_consumers_are_spliced_and_the_driver_is_not(self):
        consumers = {
            "/lidar/points": ["/crate_finder", "/range_guard"],
            **{
                name: ["/crate_finder"]
                for name in ("/camera/image_raw", "/camera/camera_info", "/tf", "/tf_static")
            },
        }
        self.peer.until(
            lambda: {each.input: each.consumers for each in self.injector.status().topics} == consumers
        )
        assert {problem.kind for problem in self.injector.status().problems} <= {"slow", "lost"}
        for topic in consumers:
            assert [each.node_name for each in self.peer.node.get_publishers_info_by_topic(topic)] == [
                "rig_driver"
            ]

    def test_large_best_effort_messages_arrive_untuned(self):
        """The scans are 0.8 MB and the images 0.9 MB. On Fast DDS's defaults, next to none would."""

        def counts():
            flows = [each for each in self.injector.status().topics if each.input != "/tf_static"]
            return {each.input: each.received for each in flows}

        before = counts()
        self.peer.until(lambda: counts()["/tf"] >= before["/tf"] + 30)
        assert all(count - before[topic] >= 25 for topic, count in counts().items())

    def test_a_fault_reaches_the_plain_consumer_and_the_one_with_its_own_remaps(self):
        with self.injector.fault("insert_obstacle@/lidar/points", x=8):
            self.peer.until(lambda: self.nearest[-1].data < 10 and self.agreement[-1].data < 0.9)
        self.until_healthy()

    def test_a_stock_tf2_listener_sees_a_misalignment_come_and_go(self):
        with self.injector.fault("spatial_misalignment:5", frame="camera"):
            self.peer.until(lambda: self.agreement[-1].data < 0.5)
        self.until_healthy()

    def test_a_stock_synchroniser_loses_its_pairs_under_a_stamp_offset(self):
        with self.injector.fault("stamp_offset@/camera/image_raw", offset="50ms") as fault_id:

            def pairs_after(images):
                self.peer.until(lambda: self.injector.status().fault(fault_id).hits >= images)
                scans = len(self.nearest)
                self.peer.until(lambda: len(self.nearest) > scans + 2)
                return len(self.agreement)

            assert pairs_after(10) == pairs_after(35)
        self.until_healthy()

    def test_the_ros2_command_line_sets_and_clears_faults(self):
        setting = (
            "param",
            "set",
            "--no-daemon",
            "--spin-time=3",
            "/injector",
            "set",
            "insert_obstacle@/lidar/points x=8",
        )
        assert "successful" in ros2(*setting)[1]
        self.peer.until(lambda: self.nearest[-1].data < 10)
        assert "ARMED" in ros2("run", "sensor_faults", "sensor-faults", "status")[1]
        assert "success=True" in ros2("service", "call", "/injector/clear", "std_srvs/srv/Trigger")[1]
        self.until_healthy()


@post_shutdown_test()
class TestShutdown(unittest.TestCase):
    def test_the_injector_restored_static_tf_and_ended_cleanly(self, proc_info, proc_output):
        assert [info.returncode for info in proc_info if info.process_name.startswith("injector")] == [0]
        assert "Restored the transforms on /tf_static" in printed(proc_output)
