import numpy as np
import pytest
from disguises import xyz_of
from samples import shared
from scenes import only

from corruption_injector import InputError, corrupt
from corruption_injector.messages.cloud import Cloud


@pytest.fixture(scope="module")
def scan():
    data = only("lidar")[0].data
    return np.column_stack([xyz_of(data), Cloud.decode(data).column("intensity").ravel()]).astype(np.float32)


def nuscenes_scans(folder):
    paths = sorted((folder / "samples/LIDAR_TOP").glob("*.bin"))
    return [np.fromfile(path, "<f4").reshape(-1, 5) for path in paths]


def test_rain_knows_that_nuscenes_intensity_runs_to_255():
    points = nuscenes_scans(shared("data/nuscenes"))[0]
    assert len(points) - len(corrupt(points, "rain")) == pytest.approx(5300, abs=150)


def test_a_nuscenes_folder_keeps_its_front_which_is_the_lidars_y(cli, tmp_path):
    source = shared("data/nuscenes")
    cli("corrupt", source, tmp_path / "out", "--fault=fov_lost:5", "--jobs=1").ok()
    x, y, *_ = nuscenes_scans(tmp_path / "out")[0].T
    assert np.percentile(np.degrees(np.arctan2(y, x)), (0, 100)) == pytest.approx((45, 135), abs=1)


def test_no_seed_is_a_fresh_draw(scan):
    first, second = (corrupt(scan, "cutout", seed=None) for _ in range(2))
    assert len(first) == len(second) < len(scan)
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("shift", [(0, 0, 1.75), (160, -120, 7)])
@pytest.mark.parametrize("is_stated", [True, False])
def test_a_scan_need_not_be_centred_on_its_sensor(scan, shift, is_stated):
    moved = scan + np.float32([*shift, 0])
    kept = corrupt(moved, "wet_ground", 5, origin=shift if is_stated else None)
    assert len(kept) == pytest.approx(len(corrupt(scan, "wet_ground", 5)), rel=1e-3 if is_stated else 0.02)


def test_an_origin_that_nothing_shows_is_asked_for(scan):
    with pytest.raises(InputError, match="Pass origin="):
        corrupt(np.random.default_rng(0).permutation(scan) + np.float32([160, -120, 7, 0]), "rain")


@pytest.mark.parametrize(
    ("fault", "params"), [("ghost_obstacle", {"y": 3}), ("fov_lost", {}), ("wet_ground", {})]
)
def test_up_and_forward_undo_other_axes(scan, fault, params):
    optical = scan[:, [1, 2, 0, 3]] * np.float32([-1, -1, 1, 1])
    result = corrupt(optical, fault, params=params, up="-y", forward=(0, 0, 1))[:, [2, 0, 1, 3]] * (
        1,
        -1,
        -1,
        1,
    )
    assert np.allclose(result, corrupt(scan, fault, params=params), atol=1e-4)


@pytest.mark.parametrize(("height", "top"), [(None, -0.75), (1.2, -0.2)])
def test_an_obstacle_stands_on_the_ground(scan, height, top):
    after = corrupt(scan, "ghost_obstacle", params={"x": 6, "reflectance": 0.987}, height=height)
    assert after[after[:, 3] == np.float32(0.987), 2].max() == pytest.approx(top, abs=0.05)


@pytest.mark.parametrize(("bit_depth", "white"), [(10, 1023), (12, 4095), (16, 65535)])
def test_white_is_that_of_the_bit_depth(bit_depth, white):
    dim = np.full((40, 40), 500, np.uint16)
    assert set(corrupt(dim, "impulse_noise_camera", bit_depth=bit_depth).ravel()) == {0, 500, white}


def test_a_dim_image_needs_its_bit_depth_only_for_faults_that_use_white():
    dim = np.full((40, 40), 500, np.uint16)
    with pytest.raises(InputError, match="Pass bit_depth="):
        corrupt(dim, "impulse_noise_camera")
    assert np.array_equal(corrupt(dim, "defocus"), dim)
    dim[7, 7] = 4095
    assert set(corrupt(dim, "impulse_noise_camera").ravel()) == {0, 500, 4095}


@pytest.mark.parametrize("stated", [{"up": "north"}, {"origin": (1, 2)}, {"height": -1}, {"bit_depth": 4}])
def test_a_bad_fact_is_named(scan, stated):
    with pytest.raises(InputError, match=f"{next(iter(stated))}|direction"):
        corrupt(scan, "rain", **stated)
