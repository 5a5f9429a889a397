"""Each kind of object list, as its own definition serialises it."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rosbags.typesys import Stores
from samples import SECOND, autoware_bytes
from scipy.spatial.transform import Rotation

from corruption_injector.geometry.boxes import Boxes
from corruption_injector.messages import cdr, types
from corruption_injector.messages.autoware import decode_detected_objects
from corruption_injector.messages.cdr import DecodeError, Header
from corruption_injector.messages.objects import ImageObjects, Objects

NAMES = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=9)
BOX, IMAGE_BOX = (1, 2, 3, 4, 5, 6, 0.5), (10, 20, 30, 40, 0.1)


def objects(names, frame="lidar", stamp=5):
    count = len(names)
    covariances = np.arange(36.0 * count).reshape(-1, 6, 6)
    boxes = Boxes.upright([BOX] * count)
    return Objects(
        Header(stamp, frame), boxes, tuple(names), np.arange(count) / 9, (*names[::-1],), covariances
    )


@given(st.lists(NAMES, max_size=4), NAMES, st.booleans(), st.integers(-SECOND, 2 * 10**18))
def test_detections_are_read_as_they_were_written(names, frame, is_little_endian, stamp):
    sent = objects(names, frame, stamp)
    wire = cdr.deserialize(sent.encode(), types.DETECTIONS_3D)
    data = bytes(types.typestore().serialize_cdr(wire, types.DETECTIONS_3D, little_endian=is_little_endian))
    for padded in (data, data + bytes(-len(data) % 4)):
        read = Objects.decode(padded)
        assert (read.header, read.classes, read.ids) == (sent.header, sent.classes, sent.ids)
        np.testing.assert_allclose(read.boxes.rows(), sent.boxes.rows())
        np.testing.assert_array_equal(read.scores, sent.scores)
        np.testing.assert_array_equal(read.covariances, sent.covariances)


def test_any_quaternion_turns_a_box_as_scipy_has_it_and_none_leaves_it():
    turns = np.random.default_rng(0).normal(0, 3, (20, 4))
    rotations = Boxes.turned(None, None, np.vstack([turns, np.zeros(4)])).rotations
    np.testing.assert_allclose(rotations, [*Rotation.from_quat(turns).as_matrix(), np.eye(3)], atol=1e-12)


def test_the_best_hypothesis_is_kept_and_none_is_no_class():
    wire = cdr.deserialize(objects(["a", "bb", "c"]).encode(), types.DETECTIONS_3D)
    first, second, third = wire.detections
    first.results, third.results = [*first.results, *third.results, *second.results], []
    read = Objects.decode(cdr.serialize(wire))
    assert (read.classes, read.scores.tolist()) == (("c", "bb", ""), [2 / 9, 1 / 9, 0])
    assert read.covariances[:, 0, 1].tolist() == [73, 37, 0]


def test_a_message_that_is_cut_anywhere_or_of_another_type_is_refused():
    data = objects(["car", "van"]).encode()
    flat = ImageObjects(Header(1, "camera"), np.array([IMAGE_BOX]), ("car",), np.ones(1), ("7",)).encode()
    huge_count = data[:24] + b"\xff" * 4 + data[28:]
    for bad in (*(data[:length] for length in range(len(data))), data + bytes(8), flat, huge_count):
        with pytest.raises(DecodeError, match="cut short or is not"):
            Objects.decode(bad)


@pytest.mark.parametrize("size", range(4))
def test_foxys_layouts_are_read_too(size):
    vision = "vision_msgs/msg"
    detection = "std_msgs/Header header; Result[] results; {}; bool is_tracking; string tracking_id"
    store = types.store_with(
        Stores.ROS2_FOXY,
        {
            f"{vision}/Result": "string id; float64 score; float64[43] pose",
            f"{vision}/Flat": detection.format("float64[5] bbox; sensor_msgs/Image source_img"),
            f"{vision}/Solid": detection.format("float64[10] bbox; sensor_msgs/PointCloud2 source_cloud"),
            f"{vision}/FlatArray": "std_msgs/Header header; Flat[] detections",
            f"{vision}/SolidArray": "std_msgs/Header header; Solid[] detections",
        },
    )
    header, payload = Header(1, "x" * size).to_wire(), np.ones(size, np.uint8)
    result = store.types[f"{vision}/Result"]("car", 0.7, np.zeros(43))
    field = cdr.build("sensor_msgs/msg/PointField", "x", 0, 7, 1)
    sources = {
        "Flat": cdr.build(types.IMAGE, header, 1, size, "mono8"[: 2 + size], 0, size, payload),
        "Solid": cdr.build(types.POINT_CLOUD, header, 1, 0, [field] * size, False, 4, 0, payload, True),
    }
    for kind, decode, numbers in (("Flat", ImageObjects.decode, 5), ("Solid", Objects.decode, 10)):
        each = store.types[f"{vision}/{kind}"](header, [result], np.ones(numbers), sources[kind], True, "t9")
        array = store.types[f"{vision}/{kind}Array"](header, [each, each])
        read = decode(bytes(store.serialize_cdr(array, f"{vision}/{kind}Array")))
        assert (read.classes, read.scores.tolist(), read.ids) == (("car",) * 2, [0.7] * 2, ("t9",) * 2)


def test_autowares_twists_and_polygons_are_along_the_objects_own_axes():
    left = math.pi / 2
    data = autoware_bytes(
        Header(3, "base_link"),
        {"x": 10, "yaw": left, "speed": 5, "labels": {2: 0.3, 1: 0.6}},
        {"x": 20, "yaw": left, "footprint": [(0, -1), (3, -1), (3, 1)], "labels": {}},
    )
    found, velocities = decode_detected_objects(data)
    assert (found.header, found.classes) == (Header(3, "base_link"), ("car", "unknown"))
    expected = [(10, 0, 0, 4, 2, 1.5, left), (20, 1.5, 0, 3, 2, 1.5, left)]
    np.testing.assert_allclose(found.boxes.rows(), expected, atol=1e-9)
    np.testing.assert_allclose(velocities, [(0, 5, 0), (np.nan,) * 3], atol=1e-9)


@pytest.mark.parametrize(
    ("existence", "confidence", "scores"),
    [((0, 0), (0.9, 0.1), (0.9, 0.1)), ((0.6, 0), (1, 1), (0.6, 0)), ((0, 0), (0, 0), (1, 1))],
)
def test_an_autoware_probability_that_is_zero_throughout_is_unset(existence, confidence, scores):
    objects = [
        {"x": 10, "existence": exists, "labels": {1: sure, 2: 0}}
        for exists, sure in zip(existence, confidence, strict=True)
    ]
    found, _ = decode_detected_objects(autoware_bytes(Header(3, "base_link"), *objects))
    np.testing.assert_allclose(found.scores, scores, rtol=1e-6)
