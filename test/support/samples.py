"""Inputs for the tests. Messages are built with rosbags directly, not with the codecs under test."""

import os
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pytest

from corruption_injector.bags.reader import open_bag
from corruption_injector.bags.topic import Topic
from corruption_injector.bags.writer import create_bag
from corruption_injector.datasets.convert import messages_of
from corruption_injector.engine.engine import Engine
from corruption_injector.engine.ledger import LEDGER_STREAM, Record
from corruption_injector.geometry.boxes import Boxes
from corruption_injector.geometry.tf_tree import TfTree
from corruption_injector.messages import types
from corruption_injector.messages.autoware import autoware_store
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.label_meta import LabelMeta
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.objects import Objects
from corruption_injector.messages.transforms import Transforms
from corruption_injector.runtime.injector import Injector
from corruption_injector.scenario.loading import parse_scenario

ROOT = Path(__file__).resolve().parents[2]
SECOND, MS = 10**9, 10**6
STORE = types.typestore()

LIDAR = Stream.of("/lidar/points", types.POINT_CLOUD)
CAMERA = Stream.of("/camera/left/image_raw", types.IMAGE)
LASER = Stream.of("/scan", types.LASER_SCAN)
LABELS = Stream.of("/labels", types.DETECTIONS_3D)
INFO = Stream.of("/camera/left/camera_info", types.CAMERA_INFO)
TEXT = Stream.of("/chatter", types.STRING)
TF = Stream.of("/tf", types.TF_MESSAGE)
TF_STATIC = Stream.of("/tf_static", types.TF_MESSAGE)

XYZ = [("x", "f4", 0), ("y", "f4", 4), ("z", "f4", 8)]
LAYOUTS = {
    "kitti": ([*XYZ, ("intensity", "f4", 12)], 16),
    "kitti2bag": ([*XYZ, ("i", "f4", 12)], 16),
    "velodyne": ([*XYZ, ("intensity", "f4", 12), ("ring", "u2", 16), ("time", "f4", 18)], 22),
    "ouster": ([*XYZ, ("intensity", "f4", 16), ("t", "u4", 20), ("ring", "u2", 26), ("range", "u4", 32)], 48),
    "livox": ([*XYZ, ("intensity", "f4", 12), ("tag", "u1", 16), ("timestamp", "f8", 18)], 26),
    "realsense": ([*XYZ, ("rgb", "f4", 16)], 20),
    "autoware": (
        [*XYZ, ("intensity", "u1", 12), ("azimuth", "f4", 16), ("elevation", "f4", 20), ("distance", "f4", 24)],
        32,
    ),
    "double": ([("intensity", "u2", 0), ("z", "f8", 3), ("x", "f8", 11), ("y", "f8", 19)], 29),
}
DATATYPES = {"u1": 2, "u2": 4, "u4": 6, "f4": 7, "f8": 8}


def shared(relative):
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        give_up = pytest.fail if os.environ.get("SENSOR_FAULTS_NEEDS_SAMPLES") else pytest.skip
        give_up(f"the public sample data ({relative}) is not beside this checkout")
    return path


def kitti_scan(frame="000001"):
    return np.fromfile(shared(f"data/kitti_object/training/velodyne/{frame}.bin"), "<f4").reshape(-1, 4)


def wire(msgtype, *fields):
    return STORE.types[msgtype](*fields)


def header(stamp, frame="lidar"):
    return wire(types.HEADER, wire("builtin_interfaces/msg/Time", *divmod(stamp, SECOND)), frame)


def to_bytes(message, little_endian=True):
    return bytes(STORE.serialize_cdr(message, message.__msgtype__, little_endian=little_endian))


def point_dtype(layout, big_endian=False):
    fields, step = LAYOUTS[layout]
    names, codes, offsets = zip(*fields, strict=True)
    formats = [(">" if big_endian else "<") + code for code in codes]
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": step})


def random_points(layout="kitti", shape=(1, 200), big_endian=False, seed=0):
    """Padding and unknown fields hold random bytes, so that any loss of them shows."""
    rng, dtype = np.random.default_rng(seed), point_dtype(layout, big_endian)
    points = rng.integers(1, 64, (*shape, dtype.itemsize), dtype=np.uint8).view(dtype)[..., 0]
    for axis in "xyz":
        points[axis] = rng.uniform(5, 60, shape) * rng.choice([-1, 1], shape)
    for name in {"intensity", "i"} & set(dtype.names):
        points[name] = rng.uniform(0.1, 1, shape) * (1 if layout.startswith("kitti") else 200)
    flat = np.hypot(points["x"], points["y"])
    derived = {
        "range": np.hypot(flat, points["z"]) * 1000,
        "distance": np.hypot(flat, points["z"]),
        "azimuth": np.arctan2(points["y"], points["x"]),
        "elevation": np.arctan2(points["z"], flat),
    }
    for name in derived.keys() & set(dtype.names):
        points[name] = derived[name]
    return points


def cloud_bytes(points=None, stamp=SECOND, row_padding=0, little_endian_cdr=True):
    points = random_points() if points is None else points
    fields = [
        wire("sensor_msgs/msg/PointField", name, offset, DATATYPES[dtype.str[1:]], 1)
        for name, (dtype, offset) in points.dtype.fields.items()
    ]
    rows = np.pad(points.view(np.uint8), ((0, 0), (0, row_padding)), constant_values=7)
    is_big = points.dtype["x"].byteorder == ">"
    layout = (*points.shape, fields, is_big, points.itemsize, rows.shape[1])
    return to_bytes(wire(types.POINT_CLOUD, header(stamp), *layout, rows.ravel(), True), little_endian_cdr)


def scan_bytes(scan, stamp=SECOND):
    return cloud_bytes(scan.view(point_dtype("kitti")).reshape(1, -1), stamp)


def read_cloud(data, dtype=None):
    message = STORE.deserialize_cdr(data, types.POINT_CLOUD)
    rows = message.data.reshape(message.height, message.row_step)[:, : message.width * message.point_step]
    return message, np.ascontiguousarray(rows).view(dtype or point_dtype("kitti"))


def image_bytes(pixels=None, encoding="rgb8", stamp=SECOND, row_padding=0):
    pixels = np.full((12, 16, 3), 100, np.uint8) if pixels is None else pixels
    rows = np.pad(pixels.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, row_padding)), constant_values=7)
    layout = (*pixels.shape[:2], encoding, int(pixels.dtype.byteorder == ">"), rows.shape[1])
    return to_bytes(wire(types.IMAGE, header(stamp, "camera"), *layout, rows.ravel()))


def laser_bytes(ranges, intensities=(), stamp=SECOND):
    """Beams from -90 to 90 degrees."""
    angles = (-np.pi / 2, np.pi / 2, np.pi / (len(ranges) - 1))
    limits = (0.0, 0.1, 0.2, 60.0)
    return to_bytes(
        wire(types.LASER_SCAN, header(stamp), *angles, *limits, np.float32(ranges), np.float32(intensities))
    )


def boxes_bytes(rows, stamp=SECOND, frame="lidar", ids=None, classes=None):
    ids, classes = ids or [str(index) for index in range(len(rows))], classes or ["car"] * len(rows)
    return Objects.labels(Header(stamp, frame), Boxes.upright(rows), classes, ids).encode()


def text_bytes(text):
    return to_bytes(wire(types.STRING, text))


def tf_bytes(*edges, stamp=SECOND):
    """Each edge is (parent, child, x)."""
    turn = wire("geometry_msgs/msg/Quaternion", 0.0, 0.0, 0.0, 1.0)
    stamped = [
        wire(
            "geometry_msgs/msg/TransformStamped",
            header(stamp, parent),
            child,
            wire("geometry_msgs/msg/Transform", wire("geometry_msgs/msg/Vector3", x, 0.0, 0.0), turn),
        )
        for parent, child, x in edges
    ]
    return to_bytes(wire(types.TF_MESSAGE, stamped))


class DrivenEngine(Engine):
    """An engine with its offline driver, for tests that hand it one message at a time."""

    def __init__(self, scenario, rig=None):
        super().__init__(scenario, rig)
        self.records, self._injector = [], Injector(self)

    def process(self, stream, data, now):
        return self.tick(now) + self._faulted(self._injector.feed(Message(stream, now or 0, data)))

    def tick(self, now):
        return self._faulted(self._injector.advance(now))

    def drain(self):
        return self._faulted(self._injector.finish())

    def hear(self, stream, data):
        self.observe(Message(stream, 0, data))

    def queue(self, stream, data, now):
        self.advance(now)
        self.admit(Message(stream, now, data))

    def run(self, job):
        return self._faulted(self.settle(job, self.apply(job)))

    def shut_down(self):
        restored = self.restore_static_tf()
        self.stop()
        return self._faulted(restored)

    def replace_scenario(self, scenario, restart=()):
        super().replace_scenario(scenario, restart)
        self._faulted([])

    def _faulted(self, messages):
        self.records += [Record.decode(each.data) for each in messages if each.stream is LEDGER_STREAM]
        self.records += self.take_records()
        return [each for each in messages if each.stream is not LEDGER_STREAM]


def engine_for(faults, seed=0):
    """An engine for a YAML list of faults, and the list that its records go to."""
    engine = DrivenEngine(parse_scenario(f"seed: {seed}\nfaults: {faults}"))
    return engine, engine.records


def through(faults, stream, data):
    """One message's output and its record."""
    engine, records = engine_for(faults)
    (output,) = engine.process(stream, data, 0)
    return output.data, records[0] if records else None


def write_bag(path, messages):
    """From (stream or topic, log time, bytes)."""
    with create_bag(path) as bag:
        for where, time, data in messages:
            topic = where if isinstance(where, Topic) else Topic.standard(where.topic, where.msgtype)
            bag.add(topic)
            bag.write(Message(topic.stream, time, data))
    return path


def read_bag(path, topic=None):
    """As (topic, log time, bytes)."""
    with open_bag(path) as bag:
        return [(m.topic, m.time, m.data) for m in bag.messages([bag.find(topic)] if topic else None)]


def payloads(path, topic):
    return [data for _, _, data in read_bag(path, topic)]


def recorded(recording):
    """A recording's messages, as `write_bag` takes them."""
    return list(messages_of(recording))


def contents(folder):
    """A checksum of each file in it, by its relative name."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): zlib.crc32(path.read_bytes()) for path in files}


def tf_tree(bag):
    tree = TfTree()
    for topic, _, data in read_bag(bag):
        if topic.startswith("/tf"):
            Transforms.decode(data).add_to(tree, is_static=topic != "/tf")
    return tree


def labelled_frames(bag):
    labels, metas = payloads(bag, "/labels"), payloads(bag, "/labels/meta")
    return list(zip(map(Objects.decode, labels), map(LabelMeta.decode, metas), strict=True))


def autoware_bytes(header, *objects):
    """Each object is a dict with `x` and `labels`, and perhaps a `yaw`, `speed`, `footprint` or `existence`."""
    store = autoware_store()

    def made(name, *fields):
        package = "autoware_perception_msgs" if f"autoware_perception_msgs/msg/{name}" in store.types else None
        return store.types[f"{package or 'geometry_msgs'}/msg/{name}"](*fields)

    def detected(x, labels, yaw=0.0, speed=None, footprint=(), existence=0.75):
        pose = made("Pose", made("Point", x, 0, 0), made("Quaternion", 0, 0, np.sin(yaw / 2), np.cos(yaw / 2)))
        twist = made("Twist", made("Vector3", speed or 0, 0, 0), made("Vector3", 0, 0, 0))
        placed, moving = (
            made("PoseWithCovariance", pose, np.ones(36)),
            made("TwistWithCovariance", twist, np.ones(36)),
        )
        kinematics = made("DetectedObjectKinematics", placed, False, 2, moving, speed is not None, False)
        polygon = made("Polygon", [made("Point32", *corner, 0) for corner in footprint])
        shape = made("Shape", 2 if footprint else 0, polygon, made("Vector3", 4, 2, 1.5))
        classes = [made("ObjectClassification", *each) for each in labels.items()]
        return made("DetectedObject", existence, classes, kinematics, shape)

    message = made("DetectedObjects", header.to_wire(), [detected(**each) for each in objects])
    return bytes(store.serialize_cdr(message, types.DETECTED_OBJECTS))


def peak_bytes(work):
    """The most that Python holds for it at one time."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
