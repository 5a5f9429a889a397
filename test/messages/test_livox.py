from dataclasses import replace

import numpy as np
import pytest
from rosbags.rosbag1 import Writer
from rosbags.typesys import Stores
from samples import MS, SECOND, payloads

from corruption_injector.bags.topic import Topic
from corruption_injector.messages import types
from corruption_injector.messages.cdr import DecodeError
from corruption_injector.messages.codecs import decode
from corruption_injector.messages.message import Message, Stream

TOPIC, START = "/livox/lidar", 1000 * SECOND
POINT = "uint32 offset_time; float32 x; float32 y; float32 z; uint8 reflectivity; uint8 tag; uint8 line"
SCAN = (
    "std_msgs/Header header; uint64 timebase; uint32 point_num; uint8 lidar_id; uint8[3] rsvd; "
    "CustomPoint[] points"
)
XYZ = np.random.default_rng(0).uniform((20, -8, -2), (60, 8, 2), (120, 3)).astype(np.float32)


class Livox:
    """Builds and reads one driver's messages with rosbags."""

    def __init__(self, package="livox_ros_driver2", distribution=Stores.ROS2_HUMBLE):
        self.point, self.msgtype = f"{package}/msg/CustomPoint", f"{package}/msg/CustomMsg"
        self.store = types.store_with(distribution, {self.point: POINT, self.msgtype: SCAN})
        self._sequence = [7] * (distribution == Stores.ROS1_NOETIC)

    def fields(self, xyz=XYZ, frame="livox_frame"):
        made = self.store.types
        header = made[types.HEADER](*self._sequence, made["builtin_interfaces/msg/Time"](1000, 0), frame)
        points = [made[self.point](n, *row, 60, 16, n % 4) for n, row in enumerate(xyz.tolist())]
        return made[self.msgtype](header, START, len(points), 3, np.uint8([4, 5, 6]), points)

    def message(self, *arguments, little_endian=True):
        data = self.store.serialize_cdr(self.fields(*arguments), self.msgtype, little_endian=little_endian)
        return Message(Stream.of(TOPIC, self.msgtype), START, bytes(data))

    def read(self, data):
        return self.store.deserialize_cdr(data, self.msgtype)


LIVOX = Livox()


@pytest.mark.parametrize("little_endian", [True, False])
@pytest.mark.parametrize("frame", ["", "abc", "livox", "livox_frame"])
@pytest.mark.parametrize("count", [0, 1, 120])
def test_it_reads_and_writes_what_rosbags_does(count, frame, little_endian):
    sent = LIVOX.message(XYZ[:count], frame, little_endian=little_endian)
    points, encode = decode(sent.with_data(sent.data + bytes(-len(sent.data) % 4)))
    assert np.array_equal(points.xyz, XYZ[:count])
    assert (points.intensity.tolist(), points.beams.rings.tolist()) == (
        [60] * count,
        [n % 4 for n in range(count)],
    )
    assert encode(points) == sent.data
    assert (
        encode(replace(points, xyz=points.xyz + 1))
        == LIVOX.message(XYZ[:count] + 1, frame, little_endian=little_endian).data
    )


@pytest.mark.parametrize("package", ["livox_ros_driver", "livox_ros_driver2", "livox_interfaces"])
def test_a_lost_line_leaves_a_whole_message(bench, package):
    livox = Livox(package)
    sent = livox.message()
    sent = sent._replace(stream=replace(sent.stream, definition=livox.store.generate_msgdef(livox.msgtype)[0]))
    rigged = bench([(Topic.offering(sent.stream, is_latched=False), sent.time, sent.data)])
    after = livox.read(rigged.faulted("{type: beam_loss, params: {fraction: 0.25}}")[TOPIC])
    assert (after.point_num, len(after.points), len({point.line for point in after.points})) == (90, 90, 3)
    assert all((point.x, point.tag) == (XYZ[point.offset_time, 0], 16) for point in after.points)
    assert (after.timebase, after.lidar_id, after.rsvd.tolist()) == (START, 3, [4, 5, 6])
    assert rigged.facts(TOPIC).items() >= {"kind": "lidar", "intensity_max": 255}.items()


def test_its_timebase_moves_with_its_stamp():
    after = LIVOX.read(LIVOX.message().restamped(START + 50 * MS).data)
    assert (after.timebase, after.header.stamp.nanosec, after.points[9].offset_time) == (
        START + 50 * MS,
        50 * MS,
        9,
    )


def test_a_ros_1_bag_gets_fog(cli, tmp_path):
    old, new = Livox("livox_ros_driver", Stores.ROS1_NOETIC), Livox("livox_ros_driver")
    with Writer(tmp_path / "old.bag") as bag:
        topic = bag.add_connection(TOPIC, old.msgtype, typestore=old.store)
        bag.write(topic, START, old.store.serialize_ros1(old.fields(), old.msgtype))
    cli("convert", tmp_path / "old.bag", tmp_path / "new").ok()
    assert payloads(tmp_path / "new", TOPIC) == [new.message().data]
    cli("corrupt", tmp_path / "old.bag", tmp_path / "out", "--fault=fog:1").ok()
    dimmed = np.rint(60 * np.exp(-2 * 0.005 * np.linalg.norm(XYZ, axis=1)))
    assert [
        point.reflectivity for point in new.read(payloads(tmp_path / "out", TOPIC)[0]).points
    ] == dimmed.tolist()


def test_an_obstacle_invents_no_returns_along_its_lines(bench):
    after = LIVOX.read(
        bench([LIVOX.message()]).faulted("{type: ghost_obstacle, severity: 5, params: {z: -1}}")[TOPIC]
    )
    assert (len(after.points), min(point.x for point in after.points)) == (120, pytest.approx(11, abs=0.05))


@pytest.mark.parametrize("length", [0, 10, 30, 50, 400])
def test_a_cut_message_is_refused(length):
    sent = LIVOX.message()
    with pytest.raises(DecodeError, match="cut short"):
        decode(sent.with_data(sent.data[:length]))
