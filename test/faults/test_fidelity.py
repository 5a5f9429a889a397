"""The effect of each published corruption on two real KITTI frames, against that of the released code."""

import json

import cv2
import numpy as np
import pytest
from samples import kitti_scan, shared

from corruption_injector import corrupt
from corruption_injector.datasets.kitti.calibration import read_calibration
from corruption_injector.geometry.boxes import Boxes

LIDAR = """
    rain snow fog/intensity_0_255 strong_sunlight density_decrease cutout lidar_crosstalk fov_lost/centred_on_x
    gaussian_noise_lidar uniform_noise_lidar impulse_noise_lidar motion_compensation local_density_decrease
    local_cutout local_gaussian_noise local_uniform_noise local_impulse_noise moving_object shear scale rotation
"""
CAMERA = """
    snow rain fog strong_sunlight gaussian_noise_camera uniform_noise_camera impulse_noise_camera
    motion_blur/zoom motion_blur/horizontal moving_object/zoom moving_object/horizontal shear scale rotation
"""


@pytest.fixture(scope="module")
def reference():
    return json.loads(shared("spec/reference-effects.json").read_text())


def boxes_of(reference):
    return np.array(reference["frames"]["000008"]["boxes_x_y_z_l_w_h_yaw"])


def three_standard_errors(expected, metric, severity):
    return 3 * expected.get("sd", {}).get(metric, [0] * 5)[severity - 1] / np.sqrt(expected["seeds"])


def lidar_effect(scan, result, count):
    """The fifth column numbers the points, which pairs the output with the input."""
    before = scan[result[:, 4].astype(int)]
    shift = np.linalg.norm(result[:, :3] - before[:, :3], axis=1)
    is_moved, is_scattered, removed = shift > 1e-5, shift > 0.45, len(scan) - len(result)
    lit = np.count_nonzero(scan[:, 3])
    return {
        "removed_frac": removed / count,
        "moved_frac": is_moved.sum() / count,
        "rms_disp_moved_m": np.sqrt((shift**2).sum() / max(is_moved.sum(), 1)),
        "rms_disp_kept_m": np.sqrt((shift**2).sum() / (count - removed)),
        "intensity_ratio": result[:, 3].sum() / before[:, 3].sum(),
        "scattered_frac": is_scattered.sum() / count,
        "scattered_mean_range_m": np.linalg.norm(result[is_scattered, :3], axis=1).sum()
        / max(is_scattered.sum(), 1),
        "rms_disp_unscattered_m": np.sqrt((shift[~is_scattered] ** 2).sum() / max((~is_scattered).sum(), 1)),
        "removed_frac_of_nonzero_intensity": (lit - np.count_nonzero(before[:, 3])) / lit,
    }


@pytest.mark.parametrize("key", LIDAR.split())
def test_lidar(reference, key):
    expected, boxes = reference["lidar"][key], boxes_of(reference)
    scan = kitti_scan(expected["frame"])
    if "relative_to" in expected:
        scan = scan[np.unique(np.concatenate(Boxes.upright(boxes).members(scan[:, :3])))]
    # Particle echoes are rare, so their figures need more runs than the reference could afford.
    seeds = 30 if key in ("rain", "snow") else expected["seeds"]
    scan = np.column_stack([scan, np.arange(len(scan), dtype=np.float32)])
    for severity in range(1, 6):
        results = (corrupt(scan, key.partition("/")[0], severity, seed, boxes=boxes) for seed in range(seeds))
        effects = [lidar_effect(scan, result, len(scan)) for result in results]
        for metric in effects[0].keys() & expected.keys():
            wanted = expected[metric][severity - 1]
            tolerance = max(three_standard_errors(expected, metric, severity), 0.05 * wanted)
            assert np.mean([effect[metric] for effect in effects]) == pytest.approx(wanted, abs=tolerance), (
                metric,
                severity,
            )


@pytest.mark.parametrize("key", CAMERA.split())
def test_camera(reference, key):
    expected, (name, _, variant) = reference["camera"][key], key.partition("/")
    folder = shared("data/kitti_object/training")
    image = cv2.imread(str(folder / f"image_2/{expected['frame']}.png"))[..., ::-1].copy()
    camera = read_calibration(folder / f"calib/{expected['frame']}.txt").projection_from_lidar("left")
    for severity in range(1, 6):
        published = {"scale": {"amount": 0.1 * severity}, "rotation": {"angle": 4 * severity, "spread": 2}}
        params = {"view": "side"} if variant == "horizontal" else published.get(name)
        results = (
            corrupt(image, name, severity, seed, params=params, boxes=boxes_of(reference), camera=camera)
            for seed in range(expected["seeds"])
        )
        psnr, tolerance = (
            [cv2.PSNR(result, image) for result in results],
            max(three_standard_errors(expected, "psnr_db", severity), 1),
        )
        assert np.mean(psnr) == pytest.approx(expected["psnr_db"][severity - 1], abs=tolerance), severity
