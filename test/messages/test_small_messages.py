import numpy as np
import pytest
from samples import LIDAR, MS, SECOND, STORE, TEXT, TF, cloud_bytes, text_bytes, tf_bytes, to_bytes

from corruption_injector.geometry.boxes import Boxes
from corruption_injector.geometry.tf_tree import NoTransformError, TfTree
from corruption_injector.geometry.transform import Transform
from corruption_injector.messages import types
from corruption_injector.messages.camera_info import CameraInfo
from corruption_injector.messages.cdr import DecodeError, Header
from corruption_injector.messages.cloud import Cloud
from corruption_injector.messages.message import Message
from corruption_injector.messages.objects import ImageObjects, Objects
from corruption_injector.messages.transforms import Edge, Transforms

HEADER = Header(5 * SECOND + 7, "lidar")


def one_car():
    covariance = np.diag(np.arange(1.0, 7))[None]
    return Objects(
        HEADER, Boxes.upright([1, 2, 3, 4, 2, 1.5, 0.5]), ("car",), np.array([0.8]), ("9",), covariance
    )


def test_detections_land_in_the_standard_fields():
    (detection,) = STORE.deserialize_cdr(one_car().encode(), types.DETECTIONS_3D).detections
    assert (detection.id, detection.bbox.center.position.y, detection.bbox.size.x) == ("9", 2, 4)
    assert detection.bbox.center.orientation.z == pytest.approx(np.sin(0.25))
    assert (detection.results[0].hypothesis.class_id, detection.results[0].pose.covariance[35]) == ("car", 6)
    assert Objects.decode(one_car().encode()).boxes.yaws == pytest.approx([0.5])


def test_a_zero_quaternion_means_no_heading_but_a_nan_is_refused():
    message = STORE.deserialize_cdr(one_car().encode(), types.DETECTIONS_3D)
    pose = message.detections[0].bbox.center
    pose.orientation.z = pose.orientation.w = 0.0
    assert Objects.decode(to_bytes(message)).boxes.yaws.tolist() == [0]
    pose.position.x = np.nan
    with pytest.raises(DecodeError, match="NaN"):
        Objects.decode(to_bytes(message))


def test_image_detections_round_trip():
    data = ImageObjects(HEADER, np.array([[10.0, 20, 30, 40, 0]]), ("car",), np.array([0.5]), ("",)).encode()
    box = STORE.deserialize_cdr(data, types.DETECTIONS_2D).detections[0].bbox
    assert (box.center.position.x, box.center.position.y, box.size_x, box.size_y) == (10, 20, 30, 40)
    assert ImageObjects.decode(data).encode() == data


def test_camera_info_round_trips():
    data = CameraInfo.rectified(
        HEADER, 375, 1242, np.array([[700.0, 0, 600], [0, 710, 180], [0, 0, 1]])
    ).encode()
    message = STORE.deserialize_cdr(data, types.CAMERA_INFO)
    assert (message.width, message.height, message.k[2], message.p[5]) == (1242, 375, 600, 710)
    assert CameraInfo.decode(data).encode() == data


@pytest.mark.parametrize("little_endian", [True, False])
def test_stamps_are_read_and_replaced_without_decoding(little_endian):
    message = Message(LIDAR, 0, cloud_bytes(stamp=HEADER.stamp, little_endian_cdr=little_endian))
    assert message.stamp == HEADER.stamp
    assert Cloud.decode(message.restamped(9 * SECOND).data).header == Header(9 * SECOND, "lidar")


def test_tf_takes_its_stamp_from_its_edges_and_a_string_has_none():
    message = Message(TF, 0, tf_bytes(("a", "b", 1.0), ("b", "c", 2.0), stamp=44))
    assert message.stamp == 44
    assert [edge.header.stamp for edge in Transforms.decode(message.restamped(45).data).edges] == [45, 45]
    assert Message(TF, 0, tf_bytes()).stamp is None
    assert Message(TEXT, 0, text_bytes("long enough to look like a stamp")).stamp is None


def test_the_tf_tree_interpolates_and_crosses_branches():
    tree = TfTree()
    tree.add_static("base", "lidar", Transform.from_yaw(0, (1, 0, 0)))
    tree.add_static("/map", "tower", Transform.from_yaw(0, (0, 10, 0)))
    tree.add("map", "base", 2 * SECOND, Edge.of(HEADER, "base", Transform.from_yaw(np.pi / 2 + 0.4, (4, 0, 0))))
    tree.add("map", "base", SECOND, Edge.of(HEADER, "base", Transform.from_yaw(np.pi / 2 - 0.4, (2, 0, 0))))
    assert tree.lookup("tower", "lidar", 1500 * MS).translation == pytest.approx([3, -9, 0])
    with pytest.raises(NoTransformError, match="'lidar' to 'tower'"):
        tree.lookup("tower", "lidar", 3 * SECOND)
    tree.forget_motion()
    assert tree.lookup("lidar", "base", 0).translation == pytest.approx([-1, 0, 0])
    with pytest.raises(NoTransformError):
        tree.lookup("map", "base", SECOND)


def test_a_loop_in_tf_does_not_hang():
    tree = TfTree()
    tree.add_static("a", "b", Transform.identity())
    tree.add_static("b", "a", Transform.identity())
    with pytest.raises(NoTransformError):
        tree.lookup("a", "c", 0)
