"""How long a full KITTI evaluation takes, from files to figures. Exits with 1 if the target is missed.

Usage: python benchmarks/scoring.py LABELS DETECTIONS [LABELS DETECTIONS ...]
"""

import sys
from pathlib import Path

from yardstick import median_ms, yardstick_ms

from robustness_monitor.monitor.result_sets import ScoringTask, pooled

MAX_MS_PER_FRAME = 1000 / 1269


def main() -> int:
    paths = [Path(argument) for argument in sys.argv[1:]]
    if not paths or len(paths) % 2:
        raise SystemExit(__doc__)
    benchmark, results = ScoringTask("kitti", paths[::2]), paths[1::2]
    frames, yardstick = len(list(benchmark.frames(results, []))), yardstick_ms()
    time = median_ms(lambda: pooled(benchmark.frames(results, [])).result(), 5)
    print(f"Y = {yardstick:.1f} ms. {frames} frames take {time:.0f} ms, {time / yardstick:.0f} Y")
    return time > MAX_MS_PER_FRAME * frames


if __name__ == "__main__":
    sys.exit(main())
