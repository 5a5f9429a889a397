import numpy as np
import pytest
from samples import SECOND, STORE, engine_for, through, to_bytes, wire

from corruption_injector.geometry.boxes import Boxes
from corruption_injector.messages import types
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.message import Stream
from corruption_injector.messages.objects import ImageObjects, Objects

RADAR = Stream.of("/radar/objects", types.DETECTIONS_3D)
IN_IMAGE = Stream.of("/camera/objects", types.DETECTIONS_2D)


def radar(count=400, x=0.0, score=0.5, stamp=SECOND, with_ids=True, variance=1.0):
    boxes = Boxes.upright([(x + 10 * index, 2, 0, 4, 2, 1.5, 0.3) for index in range(count)])
    ids = tuple(str(index) * with_ids for index in range(count))
    covariances = np.tile(np.eye(6) * variance, (count, 1, 1))
    return Objects(
        Header(stamp, "radar"), boxes, ("car",) * count, np.full(count, score), ids, covariances
    ).encode()


def after(fault, data=None):
    return Objects.decode(through(f"[{{type: {fault}}}]", RADAR, data or radar())[0])


def test_noise_has_its_size_and_is_silent():
    clean, noisy = Objects.decode(radar()), after("object_noise")
    assert (noisy.boxes.centers - clean.boxes.centers).std(axis=0) == pytest.approx([0.4, 0.4, 0], rel=0.12)
    assert (np.degrees(noisy.boxes.yaws).std(), noisy.scores.std()) == pytest.approx((4, 0.08), rel=0.12)
    np.testing.assert_array_equal(noisy.covariances, clean.covariances)


def test_bias_is_the_same_for_all_and_keeps_probabilities_in_range():
    biased = after("object_bias, params: {x: -2, yaw: 90, score: 0.7}")
    assert (biased.boxes.centers[1, 0], biased.boxes.yaws[1], biased.scores[1]) == pytest.approx(
        (8, 0.3 + np.pi / 2, 1)
    )
    assert after("object_bias", radar(score=4.0)).scores[0] == pytest.approx(4.1)


def test_dropout_leaves_the_others_as_they_were():
    left = after("object_dropout, severity: 4")
    assert 170 < len(left) < 230
    assert left.boxes.centers[:, 0].tolist() == [10 * int(name) for name in left.ids]


@pytest.mark.parametrize("with_ids", [True, False])
def test_jitter_blends_some_objects_with_their_own_past(with_ids):
    engine, _ = engine_for("[{type: object_jitter}]")
    for step in range(4):
        (output,) = engine.process(
            RADAR, radar(x=step, score=step / 10, stamp=step + 1, with_ids=with_ids), step
        )
    result = Objects.decode(output.data)
    x = result.boxes.centers[:, 0] % 10
    assert set(zip(x, result.scores.round(6), strict=True)) == {(3, 0.3), (2, 0.2)}
    assert np.mean(x == 2) == pytest.approx(0.4, abs=0.08)


def test_only_object_uncertainty_touches_the_covariance():
    inflated = after("object_uncertainty")
    assert (inflated.covariances[0, 0, 0], inflated.scores[0], inflated.boxes.centers[1, 0]) == (4, 0.5, 10)
    assert "report no covariance" in through("[{type: object_uncertainty}]", RADAR, radar(variance=0))[1].reason


def test_further_hypotheses_and_inner_headers_survive():
    message = STORE.deserialize_cdr(radar(1), types.DETECTIONS_3D)
    (detection,) = message.detections
    second = wire("vision_msgs/msg/ObjectHypothesis", "van", 0.2)
    detection.results.append(
        wire("vision_msgs/msg/ObjectHypothesisWithPose", second, detection.results[0].pose)
    )
    detection.header.frame_id = "inner"
    output, _ = through("[{type: object_bias}]", RADAR, to_bytes(message))
    (biased,) = STORE.deserialize_cdr(output, types.DETECTIONS_3D).detections
    assert [(result.hypothesis.class_id, result.hypothesis.score) for result in biased.results] == [
        ("car", 0.6),
        ("van", 0.2),
    ]
    assert (biased.header.frame_id, biased.results[0].pose.pose.position.x) == ("inner", 1)


def test_image_boxes_move_in_pixels():
    data = ImageObjects(
        Header(1, "camera"), np.array([[100.0, 50, 20, 10, 0]]), ("car",), np.array([0.5]), ("",)
    ).encode()
    faults = f"[{{type: object_bias, topic: {IN_IMAGE.topic}}}]"
    assert ImageObjects.decode(through(faults, IN_IMAGE, data)[0]).boxes.tolist() == [[130, 50, 20, 10, 0]]
