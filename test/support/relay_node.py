"""A user's node that keeps only the newest scan, takes its time over each, and passes it on."""

import sys
import time
from contextlib import suppress

from corruption_injector.ros.runtime import prepare_node

prepare_node()

import rclpy  # noqa: E402
from rclpy.executors import ExternalShutdownException  # noqa: E402
from sensor_msgs.msg import PointCloud2  # noqa: E402

topic, seconds = sys.argv[1], float(sys.argv[2])
rclpy.init()
node = rclpy.create_node("relay")
publisher = node.create_publisher(PointCloud2, "/relayed", 100)


def relay(cloud):
    print(cloud.header.stamp.sec * 10**9 + cloud.header.stamp.nanosec, flush=True)
    time.sleep(seconds)
    publisher.publish(cloud)


node.create_subscription(PointCloud2, topic, relay, 1)
with suppress(KeyboardInterrupt, ExternalShutdownException):
    rclpy.spin(node)
