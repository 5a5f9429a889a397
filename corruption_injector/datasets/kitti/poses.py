"""The odometry set's poses."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...geometry.transform import Transform
from ...messages.message import Message
from .. import standard_rig
from .text import read_rows


@dataclass(frozen=True)
class Pose:
    """Where the LiDAR is, from where it was in the first frame."""

    stamp: int
    pose: Transform

    def messages(self) -> list[Message]:
        return standard_rig.pose_messages(self.stamp, self.pose)


def read_poses(path: Path, camera_from_lidar: Transform) -> list[Transform]:
    """The LiDAR's pose in each frame. The file has camera 0's."""
    poses = []
    for row in read_rows(path, "pose file"):
        row.expect_length(12)
        camera = Transform.from_matrix(np.reshape(row.numbers(), (3, 4)))
        poses.append(camera_from_lidar.inverse() @ camera @ camera_from_lidar)
    return poses
