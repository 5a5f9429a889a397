"""obstacle_ledger.jsonl was written by the first release, whose records do not describe their sensor."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from disguises import pixels_of, xyz_of
from samples import LASER, LIDAR, SECOND, STORE, laser_bytes, payloads
from scenes import cloud, image, mounts, on

from corruption_injector.engine.ledger import read_ledger
from corruption_injector.geometry.pinhole import BODY_FROM_OPTICAL
from corruption_injector.geometry.transform import Transform
from corruption_injector.messages import types
from corruption_injector.messages.camera_info import CameraInfo
from corruption_injector.messages.cdr import Header


def wall_ahead(**lens):
    across, up = np.meshgrid(np.arange(-40, 41) / 8, np.arange(-32, 1) / 8)
    info = CameraInfo.rectified(
        Header(SECOND, "optical"), 80, 80, np.array([[100, 0, 40], [0, 100, 40], [0, 0, 1]])
    )
    return [
        mounts(
            ("base_link", "lidar", Transform.from_yaw(0, (0, 0, 1))), ("lidar", "optical", BODY_FROM_OPTICAL)
        ),
        cloud(np.column_stack([np.full(up.size, 24), across.ravel(), up.ravel()]), "lidar"),
        on("/cam/camera_info", types.CAMERA_INFO, replace(info, **lens).encode()),
        image("/cam/image_raw", np.zeros((80, 80, 3), np.uint8)),
    ]


def test_its_obstacle_stands_where_it_stood(bench):
    rigged = bench(wall_ahead())
    rigged.cli(
        "corrupt", rigged.bag, rigged.out, "--ledger", Path(__file__).with_name("obstacle_ledger.jsonl")
    ).ok()
    xyz = xyz_of(payloads(rigged.out, LIDAR.topic)[0])
    heights = xyz[xyz[:, 0] < 13, 2]
    assert (heights.min(), heights.max()) == pytest.approx((-1.73, -0.73), abs=0.06)
    rows, _ = np.nonzero(pixels_of(payloads(rigged.out, "/cam/image_raw")[0]).any(axis=2))
    assert (rows.min(), rows.max()) == pytest.approx((40 + 73 / 12.5, 40 + 173 / 11.5), abs=1.5)


@pytest.mark.parametrize(
    "lens",
    [
        {"distortion_model": "plumb_bob", "distortion": np.array([-0.2, 0, 0, 0, 0])},
        {"binning": (2, 2), "width": 160, "height": 160},
        {"width": 160, "height": 160},
    ],
    ids=["distorted", "binned", "resized"],
)
def test_a_camera_that_it_took_for_a_plain_one_is_rebuilt_so(bench, lens):
    rigged, ledger = bench(wall_ahead(**lens)), Path(__file__).with_name("obstacle_ledger.jsonl")
    rigged.cli("corrupt", rigged.bag, rigged.out, "--ledger", ledger).ok()
    rows, _ = np.nonzero(pixels_of(payloads(rigged.out, "/cam/image_raw")[0]).any(axis=2))
    assert (rows.min(), rows.max()) == pytest.approx((40 + 73 / 12.5, 40 + 173 / 11.5), abs=1.5)


@pytest.mark.parametrize(("empty", "were_returns"), [(60, True), (59.9, True), (61, False), (np.inf, False)])
def test_empty_beams_that_it_took_for_returns_are_rebuilt_so(bench, empty, were_returns):
    rigged = bench([on(LASER.topic, types.LASER_SCAN, laser_bytes(np.where(np.arange(181) % 3, 5, empty)))])
    rigged.run("{type: gaussian_noise_lidar}").ok()
    (record,) = read_ledger(rigged.out / "ledger.jsonl")
    ledger = rigged.file("old.jsonl", record.model_dump_json(exclude={"sensor"}) + "\n")
    rigged.cli("corrupt", rigged.bag, rigged.folder / "again", "--ledger", ledger).ok()
    (scan,) = payloads(rigged.folder / "again", LASER.topic)
    assert (
        STORE.deserialize_cdr(scan, types.LASER_SCAN).ranges[::3] != np.float32(empty)
    ).all() == were_returns
