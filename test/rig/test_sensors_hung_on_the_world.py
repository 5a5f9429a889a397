"""Sensors that tf hangs on map, with no robot's body between."""

import numpy as np
import pytest
from disguises import turned, xyz_of
from samples import LIDAR, SECOND
from scenes import cloud, only

from corruption_injector.datasets.standard_rig import tf_message
from corruption_injector.geometry.transform import IDENTITY, Transform
from corruption_injector.rig.rig import Rig

HEIGHT = 1.75
PLACE = Transform.from_yaw(2, (40, -7, 12))


def scan(tilt, frame="lidar", stamp=SECOND):
    return cloud(tilt.inverse().apply(xyz_of(only("lidar")[0].data)), frame).restamped(stamp)


def hung(tilt, frame="lidar", stamp=SECOND, *, static=False):
    return tf_message(stamp, [("map", frame, PLACE @ tilt)], static=static)


def sensor_after(rig, *messages):
    for each in messages:
        rig.feed(each)
    return rig.sensor_of(messages[-1], slack=0)


@pytest.mark.parametrize("static", [True, False])
@pytest.mark.parametrize("frame", ["lidar", "unit7"])
@pytest.mark.parametrize("angles", [(0, 20, 0), (10, 8, 0), (180, 0, 0)])
def test_a_tilted_lidar_takes_its_up_from_the_world(angles, frame, static):
    rig, tilt = Rig(), turned(*angles)
    sensor = sensor_after(rig, hung(tilt, frame, static=static), scan(tilt, frame))
    assert sensor.level.rotation == pytest.approx(tilt.rotation.T, abs=1e-6)
    assert sensor.height == pytest.approx(HEIGHT, abs=0.03)
    assert rig.level_frame(frame, SECOND).rotation == pytest.approx(tilt.rotation.T, abs=1e-6)


def test_a_lost_view_costs_the_same_from_a_pole(bench):
    def kept(messages):
        return len(xyz_of(bench(messages).faulted("{type: fov_lost, severity: 5}")[LIDAR.topic]))

    tilt = turned(30, 25, 0)
    assert kept([hung(tilt, static=True), scan(tilt)]) == pytest.approx(kept([scan(IDENTITY)]), abs=2)


@pytest.mark.parametrize("is_hill", [True, False])
def test_a_hill_tilts_the_ground_too_and_a_nod_does_not(is_hill):
    rig = Rig()
    for step, pitch in enumerate((0, 8, 16, 0), 1):
        tilt = turned(0, pitch, 0)
        seen = IDENTITY if is_hill else tilt
        sensor = sensor_after(rig, hung(tilt, stamp=step * SECOND), scan(seen, stamp=step * SECOND))
        assert sensor.up == pytest.approx(seen.rotation[2], abs=1e-6)


def test_a_scan_does_not_wait_for_the_odometry_that_is_made_from_it():
    rig, tilt = Rig(), turned(0, 20, 0)
    assert not sensor_after(rig, hung(tilt), scan(tilt, stamp=2 * SECOND)).unknown
    rig.restart()
    sensor = sensor_after(rig, scan(tilt))
    assert (sensor.unknown, sensor.up) == ({}, pytest.approx(tilt.rotation[2]))


def test_detections_are_levelled_where_no_cloud_is_heard():
    rig, tilt = Rig(), turned(0, 20, 0)
    rig.feed(hung(tilt, static=True))
    assert np.allclose(rig.level_frame("lidar", SECOND).rotation, tilt.rotation.T)
