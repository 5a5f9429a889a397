"""KITTI's GPS and IMU rows, as the vehicle's pose and as the messages of such a unit."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ...geometry.transform import Transform
from ...messages import cdr
from ...messages.cdr import Header
from ...messages.message import Message
from .. import standard_rig
from .text import TextRow

COLUMNS = 30
EARTH_RADIUS = 6_378_137.0
# Along the vehicle's own axes. The row also has both along level ones.
_ACCELERATION, _TURN_RATE, _POSITION_ACCURACY = slice(11, 14), slice(17, 20), 23
_HAS_FIX, _GPS, _APPROXIMATED = 0, 1, 1


@dataclass(frozen=True)
class Fix:
    """One reading of KITTI's GPS and IMU unit."""

    stamp: int
    numbers: list[float]
    origin: list[float]  # the numbers of the recording's first row

    @classmethod
    def of(cls, stamp: int, row: TextRow, first: TextRow) -> "Fix":
        for each in (row, first):
            each.expect_length(COLUMNS)
        return cls(stamp, row.numbers(), first.numbers())

    @property
    def pose(self) -> Transform:
        """East, north and up from the origin, by Mercator projection."""
        (latitude, longitude, altitude, *angles), (latitude0, longitude0, altitude0) = (
            self.numbers[:6],
            self.origin[:3],
        )
        metres_per_radian = EARTH_RADIUS * math.cos(math.radians(latitude0))
        east = metres_per_radian * math.radians(longitude - longitude0)
        north = metres_per_radian * (_mercator_y(latitude) - _mercator_y(latitude0))
        return Transform.from_rotation(Rotation.from_euler("xyz", angles), (east, north, altitude - altitude0))

    def messages(self) -> list[Message]:
        """KITTI gives no covariance for the IMU, and ROS writes that as zeros."""
        pose, header, unknown = self.pose, Header(self.stamp, standard_rig.BASE_FRAME).to_wire(), np.zeros(9)
        turn = cdr.build("geometry_msgs/msg/Quaternion", *pose.quaternion)
        rate, push = (
            cdr.build("geometry_msgs/msg/Vector3", *self.numbers[part]) for part in (_TURN_RATE, _ACCELERATION)
        )
        status = cdr.build("sensor_msgs/msg/NavSatStatus", _HAS_FIX, _GPS)
        spread = np.eye(3).ravel() * self.numbers[_POSITION_ACCURACY] ** 2
        wires = {
            "/imu": cdr.build("sensor_msgs/msg/Imu", header, turn, unknown, rate, unknown, push, unknown),
            "/gps/fix": cdr.build(
                "sensor_msgs/msg/NavSatFix", header, status, *self.numbers[:3], spread, _APPROXIMATED
            ),
        }
        tf, stamped = standard_rig.pose_messages(self.stamp, pose)
        return [
            tf,
            *(standard_rig.wire_message(topic, self.stamp, wire) for topic, wire in wires.items()),
            stamped,
        ]


def _mercator_y(latitude: float) -> float:
    return math.asinh(math.tan(math.radians(latitude)))
