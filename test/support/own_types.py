"""A plugin with a fault on Imu, a fault on a type of its own, and a codec."""

import os

import numpy as np
from samples import header, to_bytes, wire

from corruption_injector.messages.message import Stream

IMU = Stream.of("/imu", "sensor_msgs/msg/Imu")
PLUGIN = '''
import numpy as np

from corruption_injector import Params, Points, codec, fault, graded


class Offset(Params):
    """Adds an offset."""

    amount: float = graded(1, 2, 3, 4, 5, most=10, about="The offset")


@fault("spin", Offset, on="sensor_msgs/msg/Imu")
def spin(imu, params, context):
    imu.angular_velocity.z += params.amount
    imu.angular_velocity_covariance[8] = params.amount
    return imu


@fault("warm", Offset, on="acme/Sonar")
def warm(sonar, params, context):
    sonar.celsius += params.amount
    return sonar


@codec("acme/msg/Sonar", Points)
def read_sonar(sonar):
    def write(points):
        sonar.xyz = points.xyz.ravel()
        return sonar

    return Points.returns_among(sonar.xyz.reshape(-1, 3), None), write
'''


def install(folder):
    """Return the environment in which a command finds the plugin."""
    (folder / "acme-1.dist-info").mkdir(parents=True)
    (folder / "acme_faults.py").write_text(PLUGIN)
    (folder / "acme-1.dist-info/METADATA").write_text("Name: acme\nVersion: 1\n")
    (folder / "acme-1.dist-info/entry_points.txt").write_text("[sensor_faults.faults]\nacme = acme_faults\n")
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}


def imu_bytes(stamp):
    still, unknown = wire("geometry_msgs/msg/Vector3", 0.0, 0.0, 0.5), np.zeros(9)
    level = wire("geometry_msgs/msg/Quaternion", 0.0, 0.0, 0.0, 1.0)
    return to_bytes(wire(IMU.msgtype, header(stamp, "imu"), level, unknown, still, unknown, still, unknown))
