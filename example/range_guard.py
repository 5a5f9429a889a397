#!/usr/bin/env python3
"""Publishes the distance to the nearest LiDAR point."""

from contextlib import suppress

import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import PointCloud2
from sensor_msgs_py import point_cloud2
from std_msgs.msg import Float32


class RangeGuard(Node):
    def __init__(self) -> None:
        super().__init__("range_guard")
        self.publisher = self.create_publisher(Float32, "~/nearest", 10)
        self.create_subscription(PointCloud2, "/lidar/points", self.measure, qos_profile_sensor_data)

    def measure(self, cloud: PointCloud2) -> None:
        records = point_cloud2.read_points(cloud, ["x", "y", "z"], skip_nans=True)
        points = np.column_stack([records[axis] for axis in "xyz"])
        nearest = float(np.linalg.norm(points, axis=1).min(initial=1000))
        self.publisher.publish(Float32(data=nearest))
        self.get_logger().info(f"nearest obstacle {nearest:.1f} m", throttle_duration_sec=1.0)


if __name__ == "__main__":
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(RangeGuard())
