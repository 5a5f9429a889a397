import os
import subprocess
import sys

import numpy as np
import pytest
from own_types import IMU, imu_bytes, install
from rosbags.typesys import Stores
from samples import SECOND, STORE, header, payloads, write_bag

from corruption_injector.bags.topic import Topic
from corruption_injector.messages import types
from corruption_injector.messages.message import Stream

SONAR = "acme/msg/Sonar"


@pytest.mark.slow
def test_a_plugin_faults_the_fields_of_any_type_and_adds_a_codec(tmp_path):
    store = types.store_with(
        Stores.ROS2_HUMBLE, {SONAR: "std_msgs/Header header; float32 celsius; float32[] xyz"}
    )
    stream = Stream("/sonar", SONAR, True, store.generate_msgdef(SONAR, ros_version=2)[0])
    sent = store.types[SONAR](header(SECOND, "sonar"), 10.0, np.float32([5, 0, 0, -5, 0, 0, 4, 1, 0]))
    sonar = Topic.offering(stream, is_latched=False), SECOND, bytes(store.serialize_cdr(sent, SONAR))
    bag = write_bag(tmp_path / "in", [sonar, (IMU, SECOND, imu_bytes(SECOND))])

    command = [sys.executable, "-m", "robustness_monitor", "corrupt", bag, tmp_path / "out"]
    faults = ["--fault=spin:2", "--fault=warm:1", "--fault=fov_lost", "--fault=warm:4@/sonar"]
    subprocess.run(command + faults, env={**os.environ, **install(tmp_path / "plugin")}, check=True)
    imu = STORE.deserialize_cdr(payloads(tmp_path / "out", IMU.topic)[0], IMU.msgtype)
    assert (imu.angular_velocity.z, imu.angular_velocity_covariance[8], imu.linear_acceleration.z) == (
        2.5,
        2,
        0.5,
    )
    after = store.deserialize_cdr(payloads(tmp_path / "out", "/sonar")[0], SONAR)
    assert (after.celsius, after.xyz.tolist()) == (15, [5, 0, 0, 4, 1, 0])
