#!/usr/bin/env python3
"""Projects the LiDAR's near points into the image, and publishes the share that land on something red."""

from contextlib import suppress

import numpy as np
import rclpy
from geometry_msgs.msg import Transform
from message_filters import ApproximateTimeSynchronizer, Subscriber
from numpy.typing import NDArray
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from sensor_msgs_py import point_cloud2
from std_msgs.msg import Float32
from tf2_ros import Buffer, TransformException, TransformListener

NEAR = 25.0  # metres
SLOP = 0.02  # seconds


def moved(points: NDArray[np.float32], transform: Transform) -> NDArray[np.float64]:
    turn, shift = transform.rotation, transform.translation
    axis = np.array([turn.x, turn.y, turn.z])
    twice = 2 * np.cross(axis, points)
    return np.asarray(points + turn.w * twice + np.cross(axis, twice) + (shift.x, shift.y, shift.z))


class CrateFinder(Node):
    def __init__(self) -> None:
        super().__init__("crate_finder")
        self.frames = Buffer()
        self.listener = TransformListener(self.frames, self)
        inputs = ((PointCloud2, "points"), (Image, "image"), (CameraInfo, "camera_info"))
        subscribers = [
            Subscriber(self, kind, topic, qos_profile=qos_profile_sensor_data) for kind, topic in inputs
        ]
        self.synchroniser = ApproximateTimeSynchronizer(subscribers, queue_size=10, slop=SLOP)
        self.synchroniser.registerCallback(self.compare)
        self.publisher = self.create_publisher(Float32, "~/agreement", 10)
        self.recent: list[float] = []
        self.create_timer(1.0, self.report)

    def compare(self, cloud: PointCloud2, image: Image, info: CameraInfo) -> None:
        try:
            mount = self.frames.lookup_transform(image.header.frame_id, cloud.header.frame_id, Time())
        except TransformException:
            return
        points = point_cloud2.read_points_numpy(cloud, ["x", "y", "z"])
        projected = moved(points[points[:, 0] < NEAR], mount.transform) @ np.reshape(info.k, (3, 3)).T
        columns, rows = (projected[:, :2] / projected[:, 2:]).astype(int).T
        pixels = np.frombuffer(image.data, np.uint8).reshape(image.height, image.width, 3).astype(int)
        seen = pixels[rows.clip(0, image.height - 1), columns.clip(0, image.width - 1)]
        self.recent.append(float(np.mean(seen[:, 0] > seen[:, 1] + 30)) if len(seen) else 0.0)
        self.publisher.publish(Float32(data=self.recent[-1]))

    def report(self) -> None:
        agreement = f", agreement {np.mean(self.recent):.0%}" if self.recent else ""
        self.get_logger().info(f"{len(self.recent)} pairs{agreement}")
        self.recent.clear()


if __name__ == "__main__":
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(CrateFinder())
