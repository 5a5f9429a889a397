#!/usr/bin/env python3
"""Runs KISS-ICP over a bag's scans, and writes the LiDAR's poses as a TUM file.

Usage: kiss_icp_odometry.py BAG OUT_DIR [TOPIC]   (needs `pip install kiss-icp`)
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from rosbags.highlevel import AnyReader
from scipy.spatial.transform import Rotation

try:
    from kiss_icp.config import KISSConfig
    from kiss_icp.kiss_icp import KissICP
except ModuleNotFoundError:
    sys.exit("This example needs KISS-ICP: pip install kiss-icp")

FLOAT32 = 7


def scans(bag: Path, topic: str) -> Iterator[tuple[str, np.ndarray]]:
    """Yields each scan's stamp in seconds, and its points."""
    with AnyReader([bag]) as reader:
        if not (connections := [each for each in reader.connections if each.topic == topic]):
            sys.exit(f"The bag has no {topic}. Name the LiDAR's topic as a third argument.")
        for connection, _, data in reader.messages(connections):
            cloud = reader.deserialize(data, connection.msgtype)
            offsets = {each.name: each.offset for each in cloud.fields if each.datatype == FLOAT32}
            rows = cloud.data.reshape(-1, cloud.point_step)
            points = np.hstack([rows[:, offsets[axis] : offsets[axis] + 4] for axis in "xyz"]).view("<f4")
            stamp = f"{cloud.header.stamp.sec}.{cloud.header.stamp.nanosec:09}"
            yield stamp, points[np.isfinite(points).all(axis=1)].astype(np.float64)


def main(bag: str, out: str, topic: str = "/lidar/points") -> None:
    config = KISSConfig()
    config.mapping.voxel_size = 1.0
    config.data.deskew = False  # KITTI's scans have no time for each point
    config.registration.max_num_threads = 1  # the same poses each time, and a core for each trial
    odometry = KissICP(config)
    with Path(out, "poses.tum").open("w") as poses:
        for stamp, points in scans(Path(bag), topic):
            odometry.register_frame(points, np.array([]))
            pose = odometry.last_pose
            print(stamp, *pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat(), file=poses)


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(*sys.argv[1:])
