"""What health costs for each scan and image, from its bytes to its alarms, alignment included.

Set OPENBLAS_NUM_THREADS=1 and OPENCV_FOR_THREADS_NUM=1, as the command line does, to time one thread.
"""

import argparse
import statistics
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from health_drives import fresh_health, kitti, sensors_in, synthetic
from yardstick import yardstick_ms

from corruption_injector.bags.reader import open_bag
from corruption_injector.datasets import standard_rig
from corruption_injector.durations import SECOND
from corruption_injector.messages import types
from corruption_injector.messages.image import Image
from corruption_injector.messages.message import Message
from corruption_injector.simulator.sensors import INTRINSICS

TIMED = (types.POINT_CLOUD, types.IMAGE, types.COMPRESSED_IMAGE)
PLAYED, WARM_UP = 6 * SECOND, SECOND
LARGE = (1600, 900)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kitti", type=Path, nargs="*", default=[])
    parser.add_argument("--bags", type=Path, nargs="*", default=[])
    arguments = parser.parse_args()

    print(f"Y = {yardstick_ms():.1f} ms\n")
    print("| data | topic | MB | median ms | 95% ms | median / Y |\n|---|---|---:|---:|---:|---:|")
    drive = list(synthetic(5, 1))
    measure("synthetic", drive)
    measure("synthetic, 1600x900", [each for message in drive for each in enlarged(message)])
    for folder in arguments.kitti:
        measure(folder.name, kitti(folder))
    for path in arguments.bags:
        with open_bag(path) as bag:
            measure(path.name, list(bag.messages()))


def measure(name: str, messages: Sequence[Message]) -> None:
    """Played in a loop, since some clips are a single frame."""
    health, times, sizes = fresh_health(sensors_in(messages), WARM_UP), defaultdict(list), {}
    start, length = messages[0].time, messages[-1].time - messages[0].time + SECOND // 10
    for lap in range(PLAYED // length + 1):
        for stream, logged, data in messages:
            started = time.thread_time()
            health.feed(Message(stream, logged + lap * length, data))
            if stream.msgtype in TIMED and logged + lap * length > start + 2 * WARM_UP:
                times[stream.topic].append((time.thread_time() - started) * 1e3)
                sizes[stream.topic] = len(data) / 1e6
    yardstick = yardstick_ms()
    for topic_name, each in sorted(times.items()):
        median = statistics.median(each)
        figures = (
            f"{sizes[topic_name]:.1f} | {median:.1f} | {np.percentile(each, 95):.1f} | {median / yardstick:.2f}"
        )
        print(f"| {name} | `{topic_name}` | {figures} |")


def enlarged(message: Message) -> list[Message]:
    """The left camera at the size of nuScenes's, and the right one as a JPEG of that size."""
    if message.msgtype != types.IMAGE:
        return [] if message.msgtype == types.CAMERA_INFO else [message]
    image = Image.decode(message.data)
    pixels = cv2.resize(image.channels(), LARGE)
    intrinsics = np.diag([LARGE[0] / image.width, LARGE[1] / image.height, 1]) @ INTRINSICS
    if message.topic == standard_rig.image_topic("left"):
        return standard_rig.camera_messages("left", message.time, pixels, intrinsics)
    return standard_rig.jpeg_messages(
        "right", message.time, cv2.imencode(".jpg", pixels)[1].tobytes(), LARGE[::-1], intrinsics
    )


if __name__ == "__main__":
    main()
