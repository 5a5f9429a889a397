"""Our LiDAR detector as a user's node, which writes down its own start-up and compute time.

Usage: python benchmarks/timed_node.py FOLDER LEAST_SECONDS_A_SCAN
"""

import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.parameter import Parameter

from corruption_injector.messages import types
from corruption_injector.messages.message import Message, Stream
from corruption_injector.rig.rig import Rig
from corruption_injector.ros.qos import LATCHED, RELIABLE
from corruption_injector.ros.runtime import message_class
from robustness_monitor.detectors.catalogue import make_detector

SCANS, MOUNTS = Stream.of("/lidar/points", types.POINT_CLOUD), Stream.of("/tf_static", types.TF_MESSAGE)


def main(folder: Path, least: float) -> None:
    rclpy.init()
    node, rig = Node("timed", parameter_overrides=[Parameter("use_sim_time", value=True)]), Rig()
    detector, seconds = make_detector("lidar", rig, "/objects"), {"compute": 0.0}
    detector.connect([SCANS, MOUNTS], [SCANS.topic])
    publisher = node.create_publisher(message_class(types.DETECTIONS_3D), "/objects", 10)

    def hear(stream: Stream, data: bytes) -> None:
        started, now = time.perf_counter(), node.get_clock().now().nanoseconds
        answers = detector.advance(now) + detector.feed(Message(stream, now, data))
        while stream is SCANS and time.perf_counter() < started + least:
            pass
        for answer in answers:
            publisher.publish(answer.data)
        seconds["compute"] += time.perf_counter() - started

    for stream, qos in ((SCANS, RELIABLE), (MOUNTS, LATCHED)):
        kind = message_class(stream.msgtype)
        node.create_subscription(
            kind, stream.topic, lambda data, own=stream: hear(own, data), qos.profile(5), raw=True
        )
    seconds["start"] = time.clock_gettime(time.CLOCK_BOOTTIME) - (
        psutil.Process().create_time() - psutil.boot_time()
    )
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)
    seconds["cpu"] = time.process_time()
    (folder / f"{time.time_ns()}-{os.getpid()}.json").write_text(json.dumps(seconds))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]))
