"""What a frame costs the monitor, and whether its memory stays flat. Exits with 1 if a target is missed.

Usage: python benchmarks/monitor.py [FRAMES]   (default 100,000)
"""

import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import cycle
from typing import NamedTuple

import numpy as np
import psutil
from yardstick import yardstick_ms

from corruption_injector.durations import MILLISECOND, SECOND
from corruption_injector.engine.ledger import FaultEntry, Record
from corruption_injector.geometry.boxes import Boxes
from corruption_injector.messages import types
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.label_meta import CameraView, LabelMeta, ObjectMeta
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.objects import Objects
from corruption_injector.messages.topic_names import LEDGER_TOPIC
from robustness_monitor.monitor.monitor import Monitor
from robustness_monitor.monitor.settings import MonitorSettings
from robustness_monitor.topics import DETECTIONS_TOPIC

BOXES, PERIOD, LATENCY = 100, 100 * MILLISECOND, 30 * MILLISECOND
MAX_MS, MAX_GROWTH = 2.0, 1.02
VIEW = CameraView(projection=((600, -700, 0, 0), (180, 0, -700, 0), (1, 0, 0, 0)), width=1200, height=360)

Heard = tuple[str, str, bytes, int]
stream_of = cache(Stream.of)


def frames(count: int) -> Iterator[list[Heard]]:
    """All boxes are cars in range and in view. A fault is on for five seconds in every ten."""
    rng, variants = np.random.default_rng(0), []
    for _ in range(97):
        rows = rng.uniform((15, -12, 0, 3, 1.5, 1.4, -3), (37, 12, 0, 5, 2, 1.8, 3), (BOXES, 7))
        labels = Objects.labels(Header(0, "lidar"), Boxes.upright(rows), ["car"] * BOXES, [""] * BOXES)
        found = replace(
            labels, boxes=Boxes.upright(rows + rng.normal(0, 0.1, rows.shape)), scores=rng.random(BOXES)
        )
        variants.append(
            [Message(Stream.of("", types.DETECTIONS_3D), 0, each.encode()) for each in (labels, found)]
        )
    entries = [ObjectMeta(points=9, occlusion=0, truncation=0, image_box=(0, 0, 90, 90))] * BOXES
    for index, (labels, found) in zip(range(count), cycle(variants)):
        now = SECOND + index * PERIOD
        meta = LabelMeta(stamp=now, scene=str(index // 400), view=VIEW, objects=entries)
        yield [
            ("/labels/meta", types.STRING, meta.encode(), now),
            ("/labels", types.DETECTIONS_3D, labels.restamped(now).data, now),
            *([(LEDGER_TOPIC, types.STRING, record(index, now), now)] if index % 100 >= 50 else []),
            (DETECTIONS_TOPIC, types.DETECTIONS_3D, found.restamped(now).data, now + LATENCY),
        ]


def record(index: int, now: int) -> bytes:
    keys = {"key": "", "episode_key": "", "params": {}, "outcome": "applied"}
    fog = FaultEntry(id="fog", type="fog", episode=index // 100, severity=3, **keys)
    times = dict.fromkeys(("input_stamp", "output_stamp", "received", "released"), now)
    return Record(topic="/lidar/points", repeat=0, outcome="applied", faults=[fog], **times).encode()


class Costs(NamedTuple):
    """Mean CPU milliseconds, and the megabytes held after each tenth of the frames."""

    decoding: float
    update: float
    report: float
    memory: list[float]


def run(settings: MonitorSettings, count: int) -> Costs:
    monitor, decoding, updates, reports, memory = Monitor(settings), 0.0, 0.0, [], []
    for index, messages in enumerate(frames(count), start=1):
        for topic, msgtype, data, now in messages:
            message = Message(stream_of(topic, msgtype), now, data)
            started = time.thread_time()
            monitor.advance(now)  # pairs and scores the frames that are due
            between = time.thread_time()
            monitor.feed(message)
            updates, decoding = updates + between - started, decoding + time.thread_time() - between
        if index % 100 == 0:
            started = time.thread_time()
            monitor.report().encode()
            reports.append(time.thread_time() - started)
        if index % (count // 10) == 0:
            memory.append(psutil.Process().memory_info().rss / 2**20)
    return Costs(1e3 * decoding / count, 1e3 * updates / count, 1e3 * float(np.mean(reports)), memory)


def main() -> int:
    count = int(sys.argv[1]) if sys.argv[1:] else 100_000
    yardstick, costs = yardstick_ms(), {}
    print(f"Y = {yardstick:.1f} ms\n| protocol | update | in Y | decoding | a report |")
    for protocol in (None, "kitti", "nuscenes", "waymo"):
        run(MonitorSettings(protocol=protocol), 100)
        decoding, update, report, _ = costs[protocol] = run(MonitorSettings(protocol=protocol), 1000)
        print(
            f"| {protocol} | {update:.1f} | {update / yardstick:.2f} | {decoding:.1f} | {report:.0f} |",
            flush=True,
        )
    memory = run(MonitorSettings(protocol="nuscenes"), count).memory
    print(f"MB after each tenth of {count} frames:", *(f"{each:.0f}" for each in memory))
    return int(costs[None].update > MAX_MS or memory[-1] > MAX_GROWTH * memory[0])


if __name__ == "__main__":
    sys.exit(main())
