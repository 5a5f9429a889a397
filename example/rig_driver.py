#!/usr/bin/env python3
"""A LiDAR and a camera that look at a red crate in front of a grey wall."""

import array
import math
from contextlib import suppress

import numpy as np
import rclpy
from geometry_msgs.msg import TransformStamped
from numpy.typing import NDArray
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, PointField
from sensor_msgs_py import point_cloud2
from std_msgs.msg import Header
from tf2_ros import StaticTransformBroadcaster, TransformBroadcaster

WALL, CRATE, CRATE_SIDE = 30.0, 20.0, 1.0  # metres
WIDTH, HEIGHT, FOCAL = 640, 480, 900.0  # pixels
FIELDS = [
    PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
    for index, name in enumerate(("x", "y", "z", "intensity"))
]


def scan() -> NDArray[np.float32]:
    left, up = (
        slope.ravel() for slope in np.meshgrid(np.linspace(-0.3, 0.3, 400), np.linspace(-0.1, 0.1, 128))
    )
    depth = np.where(np.maximum(abs(left), abs(up)) < CRATE_SIDE / 2 / CRATE, CRATE, WALL)
    return np.column_stack([depth, left * depth, up * depth, np.full_like(depth, 0.5)]).astype(np.float32)


def photo() -> NDArray[np.uint8]:
    pixels = np.full((HEIGHT, WIDTH, 3), 120, np.uint8)
    half = math.ceil(FOCAL * CRATE_SIDE / 2 / CRATE)
    pixels[HEIGHT // 2 - half : HEIGHT // 2 + half, WIDTH // 2 - half : WIDTH // 2 + half] = (200, 30, 30)
    return pixels


class RigDriver(Node):
    def __init__(self) -> None:
        super().__init__("rig_driver")
        self.cloud = point_cloud2.create_cloud(Header(frame_id="lidar"), FIELDS, scan())
        self.image = Image(height=HEIGHT, width=WIDTH, encoding="rgb8", step=3 * WIDTH)
        self.image.data = array.array("B", photo().tobytes())
        self.info = CameraInfo(height=HEIGHT, width=WIDTH)
        self.info.k = [FOCAL, 0.0, WIDTH / 2, 0.0, FOCAL, HEIGHT / 2, 0.0, 0.0, 1.0]
        self.image.header.frame_id = self.info.header.frame_id = "camera"

        self.outputs = [
            (self.create_publisher(PointCloud2, "lidar/points", qos_profile_sensor_data), self.cloud),
            (self.create_publisher(Image, "camera/image_raw", qos_profile_sensor_data), self.image),
            (self.create_publisher(CameraInfo, "camera/camera_info", qos_profile_sensor_data), self.info),
        ]
        self.odometry, self.mounts = TransformBroadcaster(self), StaticTransformBroadcaster(self)
        camera_mount = self.transform("base_link", "camera")
        turn = camera_mount.transform.rotation
        turn.x, turn.y, turn.z, turn.w = -0.5, 0.5, -0.5, 0.5  # z forward, x right, y down
        self.mounts.sendTransform([self.transform("base_link", "lidar"), camera_mount])
        self.create_timer(0.1, self.capture)

    def transform(self, parent: str, child: str) -> TransformStamped:
        header = Header(stamp=self.get_clock().now().to_msg(), frame_id=parent)
        return TransformStamped(header=header, child_frame_id=child)

    def capture(self) -> None:
        pose = self.transform("odom", "base_link")
        self.odometry.sendTransform(pose)
        for publisher, message in self.outputs:
            message.header.stamp = pose.header.stamp
            publisher.publish(message)


if __name__ == "__main__":
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(RigDriver())
