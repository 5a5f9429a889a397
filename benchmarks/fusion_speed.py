"""How long it takes to fuse three sources of 50 objects. Exits with 1 if the target is missed.

Usage: python benchmarks/fusion_speed.py
"""

import itertools
import sys
from collections.abc import Callable

import numpy as np
from yardstick import median_ms, yardstick_ms

from corruption_injector.durations import SECOND
from corruption_injector.geometry.boxes import Boxes
from corruption_injector.geometry.pinhole import BODY_FROM_OPTICAL
from corruption_injector.messages import types
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.objects import Objects
from robustness_monitor.fusion.fuser import Fuser
from robustness_monitor.fusion.loop import FusionLoop
from robustness_monitor.fusion.names import OUR_RULE, RULE_NAMES, TRACKING
from robustness_monitor.fusion.readings import PinholeView, Reading
from robustness_monitor.fusion.scene import in_image
from robustness_monitor.fusion.settings import FusionSettings
from robustness_monitor.fusion.tracking.scans import SourceScan
from robustness_monitor.fusion.tracking.tracker import Tracker

OBJECTS, NAMES, FRAMES, PERIOD = 50, ("a", "b", "c"), 120, SECOND // 10
MAX_MS, MAX_TRACKING_Y = 2.0, 0.5
CAMERA = PinholeView(
    np.array([[720, 0, 620, 0], [0, 720, 187, 0], [0, 0, 1, 0]]) @ BODY_FROM_OPTICAL.inverse().matrix, 1242, 375
)


def frames(*, has_camera: bool) -> list[list[Reading]]:
    """Cars that all sources see, and all of one class, which leaves the most pairs to compare."""
    rng = np.random.default_rng(0)
    x = rng.uniform(20, 80, OBJECTS)
    truth = np.column_stack(
        [x, x * rng.uniform(-0.7, 0.7, OBJECTS), np.tile((-0.9, 4, 1.7, 1.5, 0), (OBJECTS, 1))]
    )

    def reading(number: int, camera: PinholeView | None) -> Reading:
        boxes = truth + rng.normal(0, 0.05, truth.shape) - np.eye(7)[0] * number / 10
        boxes = np.nan_to_num(in_image(boxes, camera)) if camera else boxes
        return Reading(number * PERIOD, ["car"] * OBJECTS, rng.uniform(0.5, 1, OBJECTS), boxes, number, camera)

    cameras = (None, None, CAMERA if has_camera else None)
    return [[reading(number, camera) for camera in cameras] for number in range(1, FRAMES + 1)]


def steady_ms(step: Callable[[int], object]) -> float:
    """Once the memory of past moments is full."""
    for number in range(20):
        step(number)
    numbers = itertools.count(20)
    return median_ms(lambda: step(next(numbers)), FRAMES - 21)


def fusing_ms(rule: str, *, has_camera: bool) -> float:
    fuser, readings = Fuser(NAMES, rule), frames(has_camera=has_camera)
    return steady_ms(lambda number: fuser.fuse(number * PERIOD, readings[number]))


def tracking_ms(*, has_camera: bool, frames_late: int = 0) -> float:
    """The first source may come late, which has the frames since replayed."""
    tracker, readings = Tracker(len(NAMES)), frames(has_camera=has_camera)

    def step(number: int) -> None:
        for source, own in enumerate((number - frames_late, number, number)):
            if own >= 0:
                tracker.add(SourceScan(source, readings[own][source]))
        tracker.fuse((number + 1) * PERIOD)

    return steady_ms(step)


def bytes_to_bytes_ms(rule: str) -> float:
    loop = FusionLoop(FusionSettings({name: f"/{name}" for name in NAMES}, rule=rule))
    covariances = np.tile(np.eye(6) / 100, (OBJECTS, 1, 1))

    def encoded(each: Reading) -> bytes:
        header, boxes = Header(each.stamp, "base_link"), Boxes.upright(each.boxes)
        return Objects(header, boxes, tuple(each.classes), each.scores, ("",) * OBJECTS, covariances).encode()

    messages = [list(map(encoded, readings)) for readings in frames(has_camera=False)]

    streams = [Stream.of(f"/{name}", types.DETECTIONS_3D) for name in NAMES]

    def step(number: int) -> None:
        for stream, data in zip(streams, messages[number], strict=True):
            loop.feed(Message(stream, (number + 1) * PERIOD, data))

    return steady_ms(step)


def main() -> int:
    yardstick = yardstick_ms()
    times = {
        f"{rule}, {mix}": fusing_ms(rule, has_camera=has_camera)
        for rule in RULE_NAMES
        for mix, has_camera in (("three 3D sources", False), ("two and a camera", True))
    }
    tracking = {
        f"{TRACKING}, three 3D sources": tracking_ms(has_camera=False),
        f"{TRACKING}, two and a camera": tracking_ms(has_camera=True),
    }
    others = {f"{rule}, from bytes to bytes": bytes_to_bytes_ms(rule) for rule in (OUR_RULE, TRACKING)}
    others[f"{TRACKING}, one source 200 ms late"] = tracking_ms(has_camera=False, frames_late=2)
    print(f"Y = {yardstick:.1f} ms")
    for name, time in (times | tracking | others).items():
        print(f"{name}: {time:.2f} ms, {time / yardstick:.2f} Y")
    return max(times.values()) > MAX_MS or max(tracking.values()) > MAX_TRACKING_Y * yardstick


if __name__ == "__main__":
    sys.exit(main())
