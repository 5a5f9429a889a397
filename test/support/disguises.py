"""The synthetic drive as other rigs would have recorded it.

`disguise.on(messages)` gives the other rig's messages, and `disguise.off(messages)` turns them, or what was
made of them, back. Messages are (stream, log time, bytes), as `write_bag` takes them.
"""

from dataclasses import is_dataclass, replace
from functools import cache

import cv2
import numpy as np
from samples import STORE, recorded, to_bytes
from scipy.spatial.transform import Rotation

from corruption_injector.datasets.standard_rig import tf_message
from corruption_injector.geometry.pinhole import BODY_FROM_OPTICAL
from corruption_injector.geometry.tf_tree import TfTree
from corruption_injector.geometry.transform import Transform
from corruption_injector.messages import types
from corruption_injector.messages.camera_info import CameraInfo
from corruption_injector.messages.cloud import Cloud
from corruption_injector.messages.image import Image
from corruption_injector.messages.message import Message
from corruption_injector.messages.transforms import Edge, Transforms
from corruption_injector.simulator import sensors
from corruption_injector.simulator.drive import SyntheticDrive

SIZE = sensors.WIDTH, sensors.HEIGHT


@cache
def plain_drive(frames=2, seed=1):
    return tuple(recorded(SyntheticDrive(seed, frames / 10)))


@cache
def light_drive(frames=2):
    """The plain drive with one camera, and every fourth firing of the LiDAR."""

    def thinned(data):
        x, y, _ = xyz_of(data).T
        firings = np.rint(np.arctan2(y, x) * sensors.FIRINGS / (2 * np.pi))
        return Cloud.decode(data).take(np.flatnonzero(firings % 4 == 1)).encode()

    return tuple(
        changed([m for m in plain_drive(frames) if "/right/" not in m.topic], types.POINT_CLOUD, thinned)
    )


def xyz_of(data):
    cloud = Cloud.decode(data)
    return np.column_stack([cloud.column(axis).ravel() for axis in "xyz"]).astype(np.float64)


def pixels_of(data):
    return Image.decode(data).picture().pixels


def turned(roll, pitch, yaw):
    return Transform.from_rotation(Rotation.from_euler("xyz", (roll, pitch, yaw), degrees=True))


def moved_cloud(data, transform, frame):
    cloud = Cloud.decode(data).copy()
    for axis, values in zip("xyz", transform.apply(xyz_of(data)).T, strict=True):
        cloud.column(axis)[:] = values
    return replace(cloud, header=replace(cloud.header, frame_id=frame)).encode()


def with_pixels(data, pixels, encoding="rgb8"):
    rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8)
    return Image(
        Image.decode(data).header, *pixels.shape[:2], encoding, 0, rows.shape[1], rows.ravel()
    ).encode()


def changed(messages, msgtype, change):
    return [each.with_data(change(each.data)) if each.msgtype == msgtype else each for each in messages]


def with_edge(messages, child, change):
    """`change` takes the transform of a child frame in tf, and gives its new one."""

    def edit(data):
        edges = Transforms.decode(data).edges
        new = (Edge.of(e.header, child, change(e.transform)) if e.child == child else e for e in edges)
        return Transforms(tuple(new)).encode()

    return changed(messages, types.TF_MESSAGE, edit)


class Disguise:
    """Changes nothing. `a + b` is `a` with `b` on top."""

    def on(self, messages):
        return list(messages)

    def off(self, messages):
        return list(messages)

    def topic(self, name):
        return name

    def frame(self, name):
        return name

    def __add__(self, outer):
        return Layered(self, outer)


class Layered(Disguise):
    """Two disguises, one over the other."""

    def __init__(self, inner, outer):
        self.inner, self.outer = inner, outer

    def on(self, messages):
        return self.outer.on(self.inner.on(messages))

    def off(self, messages):
        return self.inner.off(self.outer.off(messages))

    def topic(self, name):
        return self.outer.topic(self.inner.topic(name))

    def frame(self, name):
        return self.outer.frame(self.inner.frame(name))


class Renamed(Disguise):
    """Other names for some topics and frames."""

    def __init__(self, topics=None, frames=None):
        self.topics, self.frames = topics or {}, frames or {}

    def on(self, messages):
        return [self._renamed(Message(*each), self.topics, self.frames) for each in messages]

    def off(self, messages):
        topics, frames = ({new: old for old, new in names.items()} for names in (self.topics, self.frames))
        return [self._renamed(each, topics, frames) for each in messages]

    def topic(self, name):
        return self.topics.get(name, name)

    def frame(self, name):
        return self.frames.get(name, name)

    @staticmethod
    def _renamed(message, topics, frames):
        def rename(part):
            for name, value in vars(part).items():
                if name in ("frame_id", "child_frame_id"):
                    setattr(part, name, frames.get(value, value))
                for inner in filter(is_dataclass, value if isinstance(value, list) else [value]):
                    rename(inner)
            return part

        stream = replace(message.stream, topic=topics.get(message.topic, message.topic))
        if not frames or not (stream.has_header or stream.is_tf):
            return Message(stream, message.time, message.data)
        return Message(
            stream, message.time, to_bytes(rename(STORE.deserialize_cdr(message.data, stream.msgtype)))
        )


class Namespaced(Disguise):
    """Every topic in a namespace, beside the tf of another robot that has the same frame names."""

    def __init__(self, namespace="/robot1", other="/robot2"):
        self.namespace, self.other = namespace, other

    def on(self, messages):
        def under(namespace, some):
            return [Message(replace(m.stream, topic=namespace + m.topic), m.time, m.data) for m in some]

        decoys = [each for each in messages if each.stream.is_tf]
        for child in ("base_link", "lidar", "camera_left"):
            decoys = with_edge(decoys, child, lambda pose: Transform.from_yaw(2, (9, -7, 1)) @ pose)
        return sorted(under(self.namespace, messages) + under(self.other, decoys), key=lambda each: each.time)

    def off(self, messages):
        own = (each for each in messages if not each.topic.startswith(f"{self.other}/"))
        return [m._replace(stream=replace(m.stream, topic=m.topic.removeprefix(self.namespace))) for m in own]

    def topic(self, name):
        return self.namespace + name


class Remounted(Disguise):
    """The LiDAR's frame is turned by these degrees. Its points stay where they are in the world."""

    def __init__(self, roll=0, pitch=0, yaw=0):
        self.turn = turned(roll, pitch, yaw)

    def on(self, messages):
        return self._turned(messages, self.turn)

    def off(self, messages):
        return self._turned(messages, self.turn.inverse())

    @staticmethod
    def _turned(messages, turn):
        messages = with_edge(messages, "lidar", lambda pose: pose @ turn)
        return changed(messages, types.POINT_CLOUD, lambda data: moved_cloud(data, turn.inverse(), "lidar"))


class FarAway(Disguise):
    """The drive starts 200 m from the origin of map, and at an angle."""

    START = Transform.from_yaw(2.1, (160, -120, 7))

    def on(self, messages):
        return with_edge(messages, "base_link", lambda pose: self.START @ pose)

    def off(self, messages):
        return with_edge(messages, "base_link", lambda pose: self.START.inverse() @ pose)


class CloudIn(Disguise):
    """A filter has moved the clouds to another frame. `off` needs `on` to have seen the drive's tf."""

    def __init__(self, frame):
        self.target, self._tree = frame, TfTree()

    def on(self, messages):
        self._tree = TfTree()
        for each in messages:
            if each.stream.is_tf:
                Transforms.decode(each.data).add_to(self._tree, is_static=each.stream.is_static_tf)
        return self._moved(messages, self.target, "lidar")

    def off(self, messages):
        return self._moved(messages, "lidar", self.target)

    def _moved(self, messages, target, source):
        def move(data):
            return moved_cloud(data, self._tree.lookup(target, source, Cloud.decode(data).header.stamp), target)

        return changed(messages, types.POINT_CLOUD, move)


class Intensities(Disguise):
    """The LiDAR's intensities run to another full scale than 1."""

    def __init__(self, full_scale):
        self.full_scale = full_scale

    def on(self, messages):
        return self._scaled(messages, self.full_scale)

    def off(self, messages):
        return self._scaled(messages, 1 / self.full_scale)

    @staticmethod
    def _scaled(messages, gain):
        def scale(data):
            cloud = Cloud.decode(data).copy()
            cloud.column("intensity")[:] *= gain
            return cloud.encode()

        return changed(messages, types.POINT_CLOUD, scale)


class OtherCamera(Disguise):
    """A camera that shows the same scene in other pixels. `off` gives black where it shows nothing."""

    encoding = "rgb8"

    def on(self, messages):
        infos = changed(messages, types.CAMERA_INFO, lambda data: self.info(CameraInfo.decode(data)).encode())
        return changed(
            infos, types.IMAGE, lambda data: with_pixels(data, self.there(pixels_of(data)), self.encoding)
        )

    def off(self, messages):
        def plain_info(data):
            info = CameraInfo.decode(data)
            return CameraInfo.rectified(info.header, *SIZE[::-1], info.intrinsics).encode()

        infos = changed(messages, types.CAMERA_INFO, plain_info)
        return changed(infos, types.IMAGE, lambda data: with_pixels(data, self.back(pixels_of(data))))

    def info(self, plain):
        return plain


class TwelveBits(OtherCamera):
    """Twelve bits in the low end of sixteen."""

    encoding = "rgb16"

    def there(self, pixels):
        return np.rint(pixels * (4095 / 255)).astype(np.uint16)

    def back(self, pixels):
        assert pixels.max() <= 4095
        return np.rint(pixels * (255 / 4095)).astype(np.uint8)


class TwelveGreyBits(TwelveBits):
    """The green channel alone, in the encoding that depth images have too."""

    encoding = "mono16"

    def there(self, pixels):
        return super().there(pixels[..., 1])

    def back(self, pixels):
        return super().back(pixels).repeat(3, axis=2)


class Binned(OtherCamera):
    """Two by two pixels are read as one."""

    def info(self, plain):
        return replace(plain, binning=(2, 2))

    def there(self, pixels):
        return cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)

    def back(self, pixels):
        return cv2.resize(pixels, SIZE)


class Cropped(OtherCamera):
    """Only a region of interest is sent."""

    def __init__(self, left=120, top=40, width=600, height=200):
        self.left, self.top, self.width, self.height = left, top, width, height

    def info(self, plain):
        return replace(plain, region=(self.left, self.top, self.height, self.width, False))

    def there(self, pixels):
        return pixels[self.top : self.top + self.height, self.left : self.left + self.width]

    def back(self, pixels):
        below, right = SIZE[1] - self.top - self.height, SIZE[0] - self.left - self.width
        return np.pad(pixels, ((self.top, below), (self.left, right), (0, 0)))


class Distorted(OtherCamera):
    """The raw image of a lens with distortion, as OpenCV models it."""

    COEFFICIENTS = (
        ("plumb_bob", (-0.28, 0.09, 0.002, -0.003, 0)),
        ("rational_polynomial", (0.6, 0.05, 0.001, -0.001, 0.002, 0.95, 0.2, 0.01)),
        ("equidistant", (-0.03, 0.01, -0.004, 0.001)),
    )

    def __init__(self, model):
        self.model, self.coefficients = model, np.array(dict(self.COEFFICIENTS)[model])
        self._opencv = cv2.fisheye if model == "equidistant" else cv2

    def info(self, plain):
        return replace(plain, distortion_model=self.model, distortion=self.coefficients)

    def there(self, pixels):
        grid = np.indices(SIZE, np.float32).T.reshape(-1, 1, 2).copy()
        sources = self._opencv.undistortPoints(
            grid, sensors.INTRINSICS, self.coefficients, P=sensors.INTRINSICS
        )
        return cv2.remap(
            pixels, sources.reshape(*SIZE[::-1], 2), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )

    def back(self, pixels):
        lens = sensors.INTRINSICS, self.coefficients, np.eye(3), sensors.INTRINSICS
        return cv2.remap(
            pixels, *self._opencv.initUndistortRectifyMap(*lens, SIZE, cv2.CV_32FC1), cv2.INTER_LINEAR
        )


# No name here says what its sensor is.
OTHER_NAMES = Renamed(
    {
        "/lidar/points": "/roof/data",
        "/camera/left/image_raw": "/eye/a/frame",
        "/camera/left/camera_info": "/eye/a/camera_info",
        "/camera/right/image_raw": "/eye/b/frame",
        "/camera/right/camera_info": "/eye/b/camera_info",
    },
    {"lidar": "roof", "camera_left": "eye_a", "camera_right": "eye_b", "base_link": "chassis", "map": "site"},
)
UNNAMED_LIDAR = Renamed(frames={"lidar": "roof"})

DISGUISES = {
    "renamed": OTHER_NAMES,
    "namespaced": Namespaced(),
    "tilted": Remounted(roll=8, pitch=25),
    "inverted": Remounted(roll=180),
    "sideways": Remounted(yaw=-90),
    "in_base_link": CloudIn("base_link"),
    "in_base_link_unnamed": CloudIn("base_link") + UNNAMED_LIDAR,
    "in_map": FarAway() + CloudIn("map"),
    "in_map_unnamed": FarAway() + CloudIn("map") + UNNAMED_LIDAR,
    "intensity_255": Intensities(255),
    "intensity_4096": Intensities(4096),
    "twelve_bits": TwelveBits(),
    "binned": Binned(),
    "cropped": Cropped(),
    "plumb_bob": Distorted("plumb_bob"),
    "fisheye": Distorted("equidistant"),
}
LENSES = {
    "binned": Binned(),
    "cropped": Cropped(40, 20, 700, 230),  # wide enough to cut none of the cars that are compared
    "distorted": Distorted("plumb_bob"),
    "12 bits": TwelveGreyBits(),
}

ON_THE_MAP = Transform.from_yaw(2.1, (300, -40, 0))
# For each frame that a cloud may come in, its pose in the plain LiDAR's frame.
CLOUD_FRAMES = {
    "tilted_lidar": turned(*np.random.default_rng(0).uniform(10, 30, 3)),
    "inverted_lidar": turned(180, 0, 0),
    "lidar_optical": BODY_FROM_OPTICAL,
    "base_link": sensors.LIDAR_MOUNT.inverse(),
    "map": (ON_THE_MAP @ sensors.LIDAR_MOUNT).inverse(),
}


def in_frame(messages, frame):
    """With the clouds in one of CLOUD_FRAMES and intensities up to 255. That frame's static tf comes first."""
    pose = CLOUD_FRAMES[frame]
    link = (
        (frame, "base_link", ON_THE_MAP) if frame == "map" else ("base_link", frame, sensors.LIDAR_MOUNT @ pose)
    )
    mounts = [] if frame == "base_link" else [tf_message(messages[0].time, [link], static=True)]
    moved = changed(messages, types.POINT_CLOUD, lambda data: moved_cloud(data, pose.inverse(), frame))
    return mounts + Intensities(255).on(moved)
