import numpy as np
import pytest
from samples import LIDAR, TF, cloud_bytes, engine_for, random_points, tf_bytes, through

from corruption_injector import InputError, corrupt
from corruption_injector.messages.transforms import Transforms

SCAN = np.random.default_rng(0).uniform((5, -40, -2, 0.1), (70, 40, 1, 1), (2000, 4)).astype(np.float32)
IMAGE = np.random.default_rng(0).integers(0, 255, (40, 60, 3), dtype=np.uint8)


@pytest.mark.parametrize(("severity", "kept"), [(0.5, 1940), (1, 1880), (2.5, 1700), (5, 1400)])
def test_severity_interpolates_and_fades_below_one(severity, kept):
    assert len(corrupt(SCAN, "density_decrease", severity)) == kept


def test_params_override_severity():
    assert len(corrupt(SCAN[:100], "density_decrease", 1, params={"fraction": 0.29})) == 71


@pytest.mark.parametrize(
    ("arguments", "keywords", "cause"),
    [
        ((SCAN, "fgo"), {}, "fog"),
        ((SCAN, "gaussian_noise_camera"), {}, "works on image messages, not on one cloud"),
        ((SCAN, "shear"), {}, "needs boxes="),
        ((SCAN, "shear"), {"boxes": [[1, 2, 3]]}, r"should be \(K, 7\)"),
        ((IMAGE, "shear"), {"boxes": []}, "needs camera="),
        ((IMAGE, "camouflage"), {"params": {"texture": "nowhere.png"}}, "does not exist"),
        ((SCAN, "fog", 6), {}, "severity is 6"),
        ((SCAN, "fog"), {"params": {"alhpa": 1}}, "Did you mean 'alpha'"),
        ((IMAGE.astype(np.float32), "fog"), {}, r"float32 \(40, 60, 3\)"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, keywords, cause):
    with pytest.raises(InputError, match=cause):
        corrupt(*arguments, **keywords)


def test_fog_does_not_depend_on_the_unit_of_intensity():
    in_bytes = corrupt(SCAN * np.float32([1, 1, 1, 255]), "fog", 5, intensity_max=255)
    np.testing.assert_allclose(in_bytes / [1, 1, 1, 255], corrupt(SCAN, "fog", 5), atol=1e-4)


@pytest.mark.parametrize(("visibility", "threshold"), [(150, 86.5), (100, 62.4), (50, 35.6)])
def test_fog_wins_beyond_the_published_range(visibility, threshold):
    scan = np.zeros((2, 4), np.float32)
    scan[:, 0], scan[:, 3] = (threshold * 0.96, threshold * 1.04), 1
    near, far = corrupt(scan, "fog", params={"visibility_m": visibility})[:, 0]
    assert near == scan[0, 0]
    assert 4.4 < far < 4.9


def test_fog_without_intensity_assumes_a_reflectance():
    data = cloud_bytes(random_points("realsense"))
    output, record = through("[{type: fog}]", LIDAR, data)
    assert (len(output) < len(data), record.faults[0].draw["assumed_reflectance"]) == (True, 0.3)
    assert through("[{type: fog, severity: 5, params: {reflectance: 0.3}}]", LIDAR, data)[0] != data


def test_misalignment_has_the_published_size_and_holds_for_an_episode():
    engine, _ = engine_for("[{type: spatial_misalignment, severity: 5, every: 10ns, duration: 10ns}]")
    data = tf_bytes(
        ("base", "camera_left", 0.0), ("base", "lidar", 1.0), ("camera_left", "camera_optical", 0.0)
    )
    outputs = [engine.process(TF, data, now)[0].data for now in range(0, 4000, 5)]
    assert outputs[::2] == outputs[1::2]
    edges = [Transforms.decode(output).edges for output in outputs[::2]]
    assert {others[1:] for others in edges} == {Transforms.decode(data).edges[1:]}
    quaternions = np.array([moved.quaternion for moved, *_ in edges])
    np.testing.assert_allclose(np.linalg.norm(quaternions, axis=1), 1)
    assert np.degrees(2 * np.arccos(np.abs(quaternions[:, 3]))).mean() == pytest.approx(1.31, rel=0.07)
    assert np.mean([np.linalg.norm(moved.translation) for moved, *_ in edges]) == pytest.approx(
        0.3166, rel=0.07
    )
