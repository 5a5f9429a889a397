import re

import numpy as np
import pytest
from disguises import xyz_of
from samples import LIDAR, SECOND, shared
from scenes import cloud, mounts, only

from corruption_injector import corrupt
from corruption_injector.errors import InputError
from corruption_injector.geometry.transform import Transform
from corruption_injector.messages.codecs import decode
from corruption_injector.rig.merging import has_several_origins
from corruption_injector.rig.rig import Rig
from corruption_injector.simulator.drive import SyntheticDrive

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


def real_scan(folder="kitti_object", columns=4):
    return np.fromfile(min(shared(f"data/{folder}").rglob("*.bin")), np.float32).reshape(-1, columns)[:, :3]


@pytest.mark.parametrize("make", [scan, real_scan])
@pytest.mark.parametrize("apart", [(0.5, 0, 0), (0, 0.5, 0), (0, 0, 0.5)])
def test_lidars_half_a_metre_apart_are_told_apart(make, apart):
    assert is_several(np.vstack([make(), make() + apart]))


def test_a_lidar_with_a_twentieth_of_the_points_is_noticed():
    xyz = real_scan()
    assert is_several(np.vstack([xyz + FRONT, xyz[len(xyz) // 2 :][: len(xyz) // 20] + REAR]))


@pytest.mark.parametrize("count", [1, 2])
def test_a_field_that_names_each_points_lidar_decides_in_any_order(count):
    xyz = np.random.default_rng(0).permutation(scan())
    rig, sent = Rig(), cloud(xyz, "lidar", lidar_id=np.arange(len(xyz)) % count)
    assert bool(rig.why_merged(sent, rig.sensor_of(sent))) == (count == 2)


@pytest.mark.parametrize("places", [(FRONT, REAR), ((0, 0, 0), (-2, 0.5, -0.5))])
def test_a_merged_array_is_refused_until_an_origin_is_given(places):
    xyz = np.vstack([scan() + place for place in places])
    points = np.column_stack([xyz, np.full(len(xyz), 0.3)]).astype(np.float32)
    with pytest.raises(InputError, match="merges several LiDARs"):
        corrupt(points, "fog", 5)
    assert corrupt(points, "fog", 5, origin=FRONT).shape[1] == 4
    assert len(corrupt(points, "density_decrease")) < len(points)


@pytest.mark.parametrize(("folder", "columns"), [("kitti_object", 4), ("nuscenes", 5)])
def test_one_lidars_array_is_spared_the_search(monkeypatch, folder, columns):
    searches = []
    monkeypatch.setattr("corruption_injector.rig.merging.has_several_origins", searches.append)
    corrupt(real_scan(folder, columns), "fov_lost")
    assert not searches


@pytest.mark.parametrize("place", [(0, 0, 0), FRONT])
def test_a_part_of_one_lidars_dense_scan_is_not_merged(place):
    """Its lost returns are left out, so entries a firing apart look smoothest from the ground."""
    (sent,) = (each for each in SyntheticDrive(0, 4, ["lidar"]).frame(0) if each.topic == LIDAR.topic)
    xyz = xyz_of(sent.data)
    for part in (xyz[xyz[:, 1] > 0], xyz[len(xyz) // 2 :], xyz[: len(xyz) // 4], xyz[::2]):
        assert not is_several(part + place)
        if place != FRONT:
            assert len(corrupt(part.astype(np.float32), "fov_lost")) <= len(part)
