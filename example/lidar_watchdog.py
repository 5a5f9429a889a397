#!/usr/bin/env python3
"""Raises an alarm when the LiDAR has sent nothing new for a while: it is silent, or repeats one scan."""

from contextlib import suppress

import rclpy
from rclpy.duration import Duration
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Bool

CHECK_PERIOD = 0.05  # seconds


class LidarWatchdog(Node):
    def __init__(self) -> None:
        super().__init__("lidar_watchdog")
        self.patience = Duration(seconds=self.declare_parameter("patience", 0.35).value)
        self.last_scan = b""
        self.changed_at: Time | None = None
        self.publisher = self.create_publisher(Bool, "/lidar/alarm", 10)
        self.create_subscription(PointCloud2, "/lidar/points", self.compare, qos_profile_sensor_data)
        self.create_timer(CHECK_PERIOD, self.check)

    def compare(self, cloud: PointCloud2) -> None:
        if (scan := bytes(cloud.data)) != self.last_scan:  # a real sensor's noise makes each scan differ
            self.last_scan, self.changed_at = scan, self.get_clock().now()

    def check(self) -> None:
        now = self.get_clock().now()
        if self.changed_at is None:
            self.changed_at = now
        is_stale = now - self.changed_at > self.patience
        self.publisher.publish(Bool(data=is_stale))
        if is_stale:
            self.get_logger().warning("the LiDAR is stuck or silent", throttle_duration_sec=1.0)


if __name__ == "__main__":
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(LidarWatchdog())
