"""A sweep's overhead, and what a second worker gains. Exits with 1 if a target is missed.

Usage: python benchmarks/sweep.py   (on 10 s of the synthetic drive; it takes some minutes)
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from corruption_injector.datasets.convert import write_recording
from corruption_injector.simulator.drive import SyntheticDrive
from robustness_monitor.experiments.results import read_sweep

MOST_OVERHEAD, LEAST_GAIN = 0.15, 1.7


def sweep(bag: Path, out: Path, *options: str) -> float:
    """The whole command's wall time, start-up included."""
    command = [sys.executable, "-m", "robustness_monitor", "sweep", str(bag), f"--out={out}", *options]
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - started


def overhead(name: str, out: Path, wall: float) -> float:
    """What is left once the stack under test has had its time, as a share of faults and detectors."""
    seconds = read_sweep(out).seconds
    work, rest = seconds["faults"] + seconds["detectors"], seconds["health"] + seconds["fusion"]
    share, in_cells = ((whole - work - rest) / work for whole in (wall, seconds["all"]))
    print(f"{name}: {wall:.0f} s, overhead {share:.1%} ({in_cells:.1%} in cells)")
    print(f"  Health and fusion take a further {rest / work:.0%}")
    return share


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_recording(SyntheticDrive(2, 10), bag := folder / "bag")
        sweep(bag, folder / "warm", "--fault=fog", "--severity=1", "--refine=0")
        alone = sweep(bag, folder / "lidar", "--detector=lidar", "--no-fusion", "--jobs=1")
        one, two = (sweep(bag, folder / jobs, "--refine=0", f"--jobs={jobs}") for jobs in "12")
        shares = (
            overhead("LiDAR alone", folder / "lidar", alone),
            overhead("with stereo and fusion", folder / "1", one),
        )
    print(f"Two workers: {two:.0f} s, {one / two:.2f} times as fast")
    return int(max(shares) > MOST_OVERHEAD or one / two < LEAST_GAIN)


if __name__ == "__main__":
    sys.exit(main())
