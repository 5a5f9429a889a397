"""Whether the example stack scores the same on a busy machine. Exits with 1 if not, or if a verdict is wrong.

Usage: python benchmarks/repeatability.py   (in a sourced ROS 2 with this package built; it takes some minutes)
"""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from itertools import permutations
from pathlib import Path

from corruption_injector.datasets.convert import write_recording
from corruption_injector.simulator.drive import SyntheticDrive
from robustness_monitor.cli import run
from robustness_monitor.experiments.results import read_sweep

STACK = "ros2 launch sensor_faults stack.launch.py use_sim_time:=true"
OUTPUTS = ("--detections=/objects", "--alarm=/lidar/alarm", "--output=/range_guard/nearest")
SCENARIO = "faults: [{type: fog}, {type: stuck_frame, topic: /lidar/points, start: 0.5s, duration: 1s}]"
SPINNING = "import time\nend = time.monotonic() + 600\nwhile time.monotonic() < end: pass"
BUSY = (False, True, False, True, False)


def sweep(folder: Path, name: str, arguments: str = "", *more: str, is_busy: bool = False) -> int:
    options = "--scenario", str(folder / "faults.yaml"), "--severity=5", "--refine=0", *OUTPUTS, *more
    command = [
        sys.executable,
        "-m",
        "robustness_monitor",
        "sweep",
        str(folder / "bag"),
        f"--out={folder / name}",
    ]
    with ExitStack() as stack:
        for _ in range(len(os.sched_getaffinity(0)) * is_busy):
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", SPINNING])).kill)
        done = subprocess.run(
            [*command, f"--stack={STACK} {arguments}", *options], capture_output=True, text=True
        )
    print(f"{name}: status {done.returncode}", done.stderr * (done.returncode > 1), flush=True)
    return done.returncode


def scores(folder: Path) -> list[dict[str, float | None]]:
    return [point.metrics for each in read_sweep(folder).detectors for _, point in each.planned_points()]


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        folder, runs = Path(name), [f"{'busy' if each else 'idle'}{place}" for place, each in enumerate(BUSY)]
        write_recording(SyntheticDrive(0, 2), folder / "bag")
        (folder / "faults.yaml").write_text(SCENARIO)
        failed = [sweep(folder, each, is_busy=is_busy) for each, is_busy in zip(runs, BUSY, strict=True)]
        gate = f"--no-worse-than={folder / runs[0]}"
        failed.append(sweep(folder, "slow", "delay:=0.5", gate))
        planted = sweep(folder, "planted", "max_range:=15", gate)
        first, *others = (scores(folder / each) for each in (*runs, "slow"))
        alarms = sum(
            run(["report", str(folder / one), f"--no-worse-than={folder / other}", "--no-pictures"])
            for one, other in permutations(runs, 2)
        )
        same, aps = sum(each == first for each in others), [each["ap"] for each in first if "ap" in each]
        print(f"{same} of {len(others)} further sweeps have the first one's figures. Its APs: {aps}")
        print(
            f"{alarms} of 20 comparisons of unchanged code fail. The planted regression exits with {planted}."
        )
    return int(any(failed) or alarms > 0 or planted != 1 or same < len(others))


if __name__ == "__main__":
    sys.exit(main())
