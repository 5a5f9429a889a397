import json

import cv2
import numpy as np
import pytest
from samples import LIDAR, TF, cloud_bytes, engine_for, kitti_scan, random_points, shared, tf_bytes, through

from corruption_injector import InputError, corrupt
from corruption_injector.faults.registry import all_faults
from corruption_injector.messages.transforms import Transforms

SEVERITIES = range(1, 6)
SCAN = np.random.default_rng(0).uniform((5, -40, -2, 0.1), (70, 40, 1, 1), (2000, 4)).astype(np.float32)
IMAGE = np.random.default_rng(0).integers(0, 255, (40, 60, 3), dtype=np.uint8)
ARRAY_FAULTS = [
    pytest.param(fault.name, sample, id=f"{fault.name}-{kind}")
    for fault in all_faults()
    for kind, sample in (("cloud", SCAN), ("image", IMAGE))
    if kind in fault.applies_to
]


@pytest.fixture(scope="module")
def reference():
    return json.loads(shared("spec/reference-effects.json").read_text())


@pytest.mark.parametrize(("name", "sample"), ARRAY_FAULTS)
def test_array_faults_are_seeded_pure_and_off_at_zero(name, sample):
    original = sample.copy()
    first = corrupt(sample, name, severity=5, seed=1)
    assert first.dtype == sample.dtype
    assert np.array_equal(first, corrupt(sample, name, severity=5, seed=1))
    assert not np.array_equal(first, corrupt(sample, name, severity=5, seed=2))
    assert np.array_equal(corrupt(sample, name, severity=0), sample)
    assert np.array_equal(sample, original)


@pytest.mark.parametrize(("severity", "kept"), [(0.5, 1940), (1, 1880), (2.5, 1700), (5, 1400)])
def test_severity_interpolates_and_fades_below_one(severity, kept):
    assert len(corrupt(SCAN, "density_decrease", severity)) == kept


def test_params_override_severity():
    assert len(corrupt(SCAN[:100], "density_decrease", 1, params={"fraction": 0.29})) == 71


@pytest.mark.parametrize(
    ("arguments", "keywords", "cause"),
    [
        ((SCAN, "fgo"), {}, "fog"),
        ((SCAN, "gaussian_noise_camera"), {}, "gaussian_noise_lidar"),
        ((SCAN, "fog", 6), {}, "severity is 6"),
        ((SCAN, "fog"), {"params": {"alhpa": 1}}, "Did you mean 'alpha'"),
        ((SCAN[:, :3], "fog"), {}, "no intensity"),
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


def test_fog_without_intensity_needs_an_assumed_reflectance():
    data = cloud_bytes(random_points("realsense"))
    output, record = through("[{type: fog}]", LIDAR, data)
    assert (output, record.outcome) == (data, "skipped")
    assert "no intensity field" in record.reason
    assert through("[{type: fog, severity: 5, params: {reflectance: 0.3}}]", LIDAR, data)[0] != data


@pytest.mark.parametrize("severity", SEVERITIES)
@pytest.mark.parametrize(("name", "key"), [("fog", "fog/intensity_0_255"), ("gaussian_noise_lidar",) * 2])
def test_lidar_effects_match_the_released_code(reference, name, key, severity):
    scan = kitti_scan()
    result = corrupt(scan, name, severity)
    shift = np.linalg.norm(result[:, :3] - scan[:, :3], axis=1)
    measured = {
        "moved_frac": (shift > 1e-5).mean(),
        "rms_disp_kept_m": np.sqrt((shift**2).mean()),
        "intensity_ratio": result[:, 3].mean() / scan[:, 3].mean(),
    }
    for metric, value in measured.items():
        assert value == pytest.approx(reference["lidar"][key][metric][severity - 1], rel=0.05), metric


@pytest.mark.parametrize("severity", SEVERITIES)
@pytest.mark.parametrize("name", ["fog", "gaussian_noise_camera"])
def test_camera_effects_match_the_released_code(reference, name, severity):
    expected = reference["camera"][name]
    image = cv2.imread(str(shared("data/kitti_object/training/image_2/000001.png")))[..., ::-1]
    errors = [cv2.PSNR(corrupt(image, name, severity, seed), image.copy()) for seed in range(expected["seeds"])]
    assert np.mean(errors) == pytest.approx(expected["psnr_db"][severity - 1], abs=1)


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
