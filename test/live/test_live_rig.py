import numpy as np
import pytest
from own_types import IMU, imu_bytes, install
from samples import LASER, LIDAR, SECOND, STORE, laser_bytes
from scenes import cloud, mounts
from scipy.spatial.transform import Rotation

from corruption_injector.geometry.transform import Transform
from corruption_injector.messages import types
from corruption_injector.messages.cloud import Cloud

qos = pytest.importorskip("rclpy.qos", reason="rclpy is not installed")
LATCHED = qos.QoSProfile(depth=1, durability=qos.DurabilityPolicy.TRANSIENT_LOCAL)
SCENARIO = "faults: [{type: sector_blockage, params: {centre: 45, width: 5}}, {type: spin, severity: 2}]"


def first_answer(peer, stream, data):
    heard = peer.listen(f"/faulted{stream.topic}", stream.msgtype)
    peer.connect(peer.advertise(stream.topic, stream.msgtype), heard, data)
    return heard[0]


def test_latched_tf_a_rig_file_and_a_fault_on_imu_hold_from_the_first_message(peer, start, tmp_path):
    upside_down = Transform.from_rotation(Rotation.from_euler("x", np.pi), (0, 0, 0.3))
    peer.advertise("/tf_static", types.TF_MESSAGE, LATCHED).publish(
        mounts(("base_link", "lidar", upside_down)).data
    )
    (tmp_path / "faults.yaml").write_text(SCENARIO)
    (tmp_path / "rig.yaml").write_text(f"sensors: {{{LIDAR.topic}: {{forward: y}}}}")
    options = "--scenario", tmp_path / "faults.yaml", "--rig", tmp_path / "rig.yaml"
    injector = start("inject", *options, **install(tmp_path / "plugin"))

    scan = STORE.deserialize_cdr(first_answer(peer, LASER, laser_bytes(np.full(181, 5))), LASER.msgtype)
    assert (np.flatnonzero(np.isinf(scan.ranges)) - 90).tolist() == [-47, -46, -45, -44, -43]
    corners = cloud([(5, 5, 0), (-5, 5, 0), (-5, -5, 0), (5, -5, 0)], "roof")
    kept = Cloud.decode(first_answer(peer, LIDAR, corners.data))
    assert [kept.column(axis).ravel().tolist() for axis in "xy"] == [[5, -5, 5], [5, -5, -5]]
    assert (
        STORE.deserialize_cdr(first_answer(peer, IMU, imu_bytes(SECOND)), IMU.msgtype).angular_velocity.z == 2.5
    )
    assert injector.interrupt() == 0
