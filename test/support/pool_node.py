"""A user's node that hands each scan to a forked worker, and passes over those that come while it works."""

import multiprocessing
import sys
import time
from contextlib import suppress

from corruption_injector.ros.runtime import prepare_node

prepare_node()

import rclpy  # noqa: E402
from rclpy.executors import ExternalShutdownException  # noqa: E402
from sensor_msgs.msg import PointCloud2  # noqa: E402


def work():
    with suppress(EOFError):
        ours.close()
        while True:
            stamp, end = theirs.recv(), time.process_time() + float(sys.argv[2])
            while time.process_time() < end:
                pass
            while theirs.poll():
                theirs.recv()
            print(stamp, flush=True)


def hand_over(cloud):
    ours.send(cloud.header.stamp.sec * 10**9 + cloud.header.stamp.nanosec)


ours, theirs = multiprocessing.Pipe()
multiprocessing.get_context("fork").Process(target=work, daemon=True).start()
rclpy.init()
node = rclpy.create_node("relay")
node.create_subscription(PointCloud2, sys.argv[1], hand_over, 1)
with suppress(KeyboardInterrupt, ExternalShutdownException):
    rclpy.spin(node)
