"""How long a full KITTI evaluation takes. Exits with 1 if the target is missed.

Usage: python benchmarks/scoring.py LABELS DETECTIONS [LABELS DETECTIONS ...]
"""

import sys
from pathlib import Path

from yardstick import median_ms, yardstick_ms

from robustness_monitor.results.kitti_files import Frames, read_frames
from robustness_monitor.scoring.kitti import KittiEvaluation, KittiResult

MAX_MS_PER_FRAME = 1000 / 1269


def read(paths: list[Path]) -> Frames:
    pairs = zip(paths[::2], paths[1::2], strict=True)
    return [frame for labels, detections in pairs for frame in read_frames(labels, detections, None, [])]


def evaluate(frames: Frames) -> KittiResult:
    evaluation = KittiEvaluation()
    for frame in frames:
        evaluation.add(*frame)
    return evaluation.result()


def main() -> int:
    paths = [Path(argument) for argument in sys.argv[1:]]
    if not paths or len(paths) % 2:
        raise SystemExit(__doc__)
    frames, yardstick = read(paths), yardstick_ms()
    reading, scoring = median_ms(lambda: read(paths), 3), median_ms(lambda: evaluate(frames), 3)
    print(f"{len(frames)} frames, with Y = {yardstick:.1f} ms")
    for name, time in (("reading", reading), ("scoring", scoring)):
        print(f"{name}: {time:.0f} ms, {time / yardstick:.0f} Y")
    return reading + scoring > MAX_MS_PER_FRAME * len(frames)


if __name__ == "__main__":
    sys.exit(main())
