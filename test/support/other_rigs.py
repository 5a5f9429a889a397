"""The synthetic drive's messages, as other rigs would have sent them."""

from dataclasses import replace

import cv2
import numpy as np
from samples import LIDAR, TF_STATIC
from scipy.spatial.transform import Rotation

from corruption_injector.datasets.standard_rig import tf_message
from corruption_injector.geometry.pinhole import BODY_FROM_OPTICAL
from corruption_injector.geometry.transform import Transform
from corruption_injector.messages import types
from corruption_injector.messages.camera_info import CameraInfo
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.cloud import Cloud
from corruption_injector.messages.image import Image
from corruption_injector.messages.transforms import Transforms
from corruption_injector.simulator.sensors import INTRINSICS, LIDAR_MOUNT

BARREL = np.array([-0.2, 0.05, 0, 0, 0])
ON_THE_MAP = Transform.from_yaw(2.1, (300, -40, 0))


def turned(roll, pitch, yaw):
    return Transform.from_rotation(Rotation.from_euler("xyz", (roll, pitch, yaw), degrees=True))


# For each frame that a cloud may come in, its pose in the plain LiDAR's frame.
CLOUD_FRAMES = {
    "tilted_lidar": turned(*np.random.default_rng(0).uniform(10, 30, 3)),
    "inverted_lidar": turned(180, 0, 0),
    "lidar_optical": BODY_FROM_OPTICAL,
    "base_link": LIDAR_MOUNT.inverse(),
    "map": (ON_THE_MAP @ LIDAR_MOUNT).inverse(),
}


def in_frame(messages, frame, gain=255):
    """With the clouds in one of CLOUD_FRAMES, and their intensities on another scale."""
    pose = CLOUD_FRAMES[frame]
    link = (frame, "base_link", ON_THE_MAP) if frame == "map" else ("base_link", frame, LIDAR_MOUNT @ pose)
    if frame != "base_link":
        yield tf_message(messages[0].time, [link], static=True)
    for message in messages:
        if message.stream == LIDAR:
            cloud = Cloud.decode(message.data).copy()
            xyz = pose.inverse().apply(np.stack([cloud.column(axis) for axis in "xyz"], axis=-1))
            for index, axis in enumerate("xyz"):
                cloud.column(axis)[:] = xyz[..., index]
            cloud.column("intensity")[:] *= gain
            message = message.with_data(replace(cloud, header=Header(message.stamp, frame)).encode())
        yield message


def renamed(messages):
    """In a namespace, with topics that say nothing, and a robot that is not called base_link."""
    for message in messages:
        if message.stream == TF_STATIC:
            edges = Transforms.decode(message.data).edges
            edges = [replace(each, header=Header(0, "chassis")) for each in edges]
            message = message.with_data(Transforms(tuple(edges)).encode())
        topic = "/r2" + message.topic.replace("/lidar/points", "/a").replace("/camera/", "/b/")
        yield message._replace(stream=replace(message.stream, topic=topic))


def through_lens(messages, form):
    """With images that are binned, cropped, distorted or of 12 bits, and CameraInfo to match."""
    changes = {
        "binned": {"binning": (2, 2)},
        "cropped": {"region": (40, 20, 230, 700, False)},
        "distorted": {"distortion": BARREL},
    }
    for message in messages:
        if message.msgtype == types.CAMERA_INFO:
            message = message.with_data(
                replace(CameraInfo.decode(message.data), **changes.get(form, {})).encode()
            )
        elif message.msgtype == types.IMAGE:
            image = Image.decode(message.data)
            pixels = np.ascontiguousarray(_seen(image.channels(), form))
            encoding = "mono16" if form == "12 bits" else "rgb8"
            message = message.with_data(Image.from_pixels(image.header, pixels, encoding).encode())
        yield message


def _seen(pixels, form):
    if form == "binned":
        return cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    if form == "cropped":
        return pixels[20:250, 40:740]
    if form == "12 bits":
        return (pixels[..., 1:2].astype("<u2") * 16).view(np.uint8)
    height, width, _ = pixels.shape
    grid = np.mgrid[:width, :height].T.reshape(-1, 1, 2).astype(np.float32)
    sources = cv2.undistortPoints(grid, INTRINSICS, BARREL, P=INTRINSICS).reshape(height, width, 2)
    return cv2.remap(pixels, sources, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
