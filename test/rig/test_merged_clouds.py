import re

import numpy as np
import pytest
from disguises import xyz_of
from samples import LIDAR, SECOND, shared
from scenes import cloud, mounts, only

from corruption_injector.geometry.transform import Transform
from corruption_injector.messages.codecs import decode
from corruption_injector.rig.merging import has_several_origins
from corruption_injector.rig.rig import Rig

FRONT, REAR = (1, 0, 1.7), (-1.5, 0, 1.7)
FOG = "{type: fog, severity: 5}"


def scan():
    return xyz_of(only("lidar")[0].data)


def merged(*places, frame="base_link", topic=LIDAR.topic):
    xyz = np.vstack([scan() + place for place in places])
    return cloud(xyz, frame, topic, intensity=np.full(len(xyz), 0.3))


def lidars(*places):
    return mounts(*(("base_link", f"lidar{n}", Transform.from_yaw(0, at)) for n, at in enumerate(places)))


def is_several(xyz):
    return has_several_origins(decode(cloud(xyz, "base_link")).content)


@pytest.mark.parametrize(
    "messages",
    [
        lambda: [lidars(FRONT, REAR), merged(FRONT, REAR)],
        lambda: [merged(FRONT, REAR)],
        lambda: [merged((0, 0, 0), (-2, 0.5, -1), frame="lidar")],
        lambda: [lidars(FRONT, REAR), merged(FRONT), merged(FRONT, REAR).at(2 * SECOND)],
    ],
    ids=["tf", "no tf", "in one LiDAR's frame", "one starts late"],
)
def test_a_fault_that_follows_beams_stops_and_names_a_line_that_works(bench, messages):
    rigged = bench(messages())
    stopped = rigged.run(FOG)
    said = " ".join(stopped.err.split())
    assert (stopped.status, "merges several LiDARs" in said, rigged.out.exists()) == (2, True, False)
    (advice,) = re.findall(r"`(sensors: .*)`", said)
    rigged.run(FOG, advice.replace("X, Y, Z", "0, 0, 1.7")).ok()
    rigged.run("{type: density_decrease}").ok()


def test_info_gives_a_merged_cloud_no_origin(bench):
    assert bench([lidars(FRONT, REAR), merged(FRONT, REAR)]).facts(LIDAR.topic)["origin"] is None


@pytest.mark.parametrize(
    ("is_shuffled", "places", "is_merged"),
    [(False, (FRONT, REAR), False), (True, (FRONT,), False), (True, (), True)],
)
def test_the_name_decides_only_if_nothing_else_does(is_shuffled, places, is_merged):
    xyz = (np.random.default_rng(0).permutation(scan()) if is_shuffled else scan())[
        : 2000 if is_shuffled else None
    ]
    rig, sent = Rig(), cloud(xyz + FRONT, "base_link", "/concatenated/pointcloud")
    rig.feed(lidars(*places))
    assert bool(rig.why_merged(sent, rig.sensor_of(sent))) == is_merged


@pytest.mark.parametrize("metres", [0, 1.5, 3.5])
def test_a_deskewed_scan_is_one_lidars(metres):
    assert not is_several(scan() + np.linspace(0, 1, len(scan()))[:, None] * (metres, 0, 0) + FRONT)


@pytest.mark.parametrize(("folder", "columns"), [("kitti_object", 4), ("nuscenes", 5)])
def test_real_scans_are_merged_only_when_joined(folder, columns):
    path = min(shared(f"data/{folder}").rglob("*.bin"))
    xyz = np.fromfile(path, np.float32).reshape(-1, columns)[:, :3]
    assert (is_several(xyz), is_several(np.vstack([xyz + FRONT, xyz + REAR]))) == (False, True)


def test_clouds_of_one_size_are_checked_once(monkeypatch):
    checks, rig = [], Rig()
    monkeypatch.setattr("corruption_injector.rig.merging.has_several_origins", checks.append)
    for step in range(5):
        sent = cloud(scan()[:-1:20] + step, "lidar")
        assert rig.why_merged(sent, rig.sensor_of(sent)) is None
    assert len(checks) == 1
