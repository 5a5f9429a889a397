"""A trial of `sweep --stack`, against the stack's own start-up and compute. Exits with 1 if a target is missed.

Usage: python benchmarks/stack.py [BAG]   (by default 10 s of the synthetic drive; it takes some minutes)
"""

import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from corruption_injector.datasets.convert import write_recording
from corruption_injector.simulator.drive import SyntheticDrive
from robustness_monitor.experiments.results import read_sweep

MOST_RATIO = 1.3
NODE = Path(__file__).with_name("timed_node.py")
FAULTS = ("fog", "gaussian_noise_lidar", "drop")


def ratio(bag: Path, folder: Path, least: float) -> float:
    """The median over the faulted trials. The first clean one also learns how the stack behaves."""
    (times := folder / "times").mkdir(parents=True)
    stack = shlex.join([sys.executable, str(NODE), str(times), str(least)])
    options = [*(f"--fault={each}" for each in FAULTS), "--severity=3", "--refine=0", "--jobs=1"]
    command = [sys.executable, "-m", "robustness_monitor", "sweep", str(bag), f"--out={folder / 'out'}"]
    subprocess.run(
        [*command, "--stack", stack, "--detections=/objects", *options], check=True, capture_output=True
    )
    detector = read_sweep(folder / "out").detectors[0]
    cells = [point.cells[0].folder for _, point in detector.planned_points()]
    trials = [
        json.loads((folder / "out/cells" / each / "cell.json").read_text())["seconds"]["all"] for each in cells
    ]
    own = [json.loads(each.read_text()) for each in sorted(times.iterdir())]
    own = [own[0], *own[2 : 2 + len(FAULTS)]]  # less the repeats
    ratios = [trial / (each["start"] + each["compute"]) for trial, each in zip(trials, own, strict=True)]
    print(f"At least {1000 * least:.0f} ms a scan, clean AP {detector.clean.ap:.3f}")
    for name, trial, each, share in zip(("first, clean", *FAULTS), trials, own, ratios, strict=True):
        start, compute = each["start"], each["compute"]
        print(
            f"  {name}: {trial:.1f} s for {start:.1f} s of start-up and {compute:.1f} s of compute:"
            f" {share:.2f}. With rclpy's work on messages and /clock, the node took {each['cpu']:.1f} s of CPU."
        )
    return median(ratios[1:])


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if not (bag := Path(sys.argv[1]) if sys.argv[1:] else None):
            write_recording(SyntheticDrive(2, 10), bag := folder / "bag")
        ratios = [ratio(bag, folder / str(least), least) for least in (0, 0.1)]
    return int(max(ratios) > MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
