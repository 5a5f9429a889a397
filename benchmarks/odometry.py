"""KISS-ICP's errors under ten faults, against figures from outside a sweep. Exits with 1 on a miss.

Usage: python benchmarks/odometry.py KITTI_BAG   (tracking sequence 0003, every fourth point; some 15 minutes)
"""

import json
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from robustness_monitor.experiments.results import read_sweep

EXAMPLE = Path(__file__).parents[1] / "example/kiss_icp_odometry.py"
COMMAND = [sys.executable, "-m", "robustness_monitor"]
METRICS = ("ate", "rpe", "ate_to_clean")
# In metres, from KISS-ICP 1.3.0 on arrays that `corrupt` had faulted at severity 5.
EXPECTED = {
    "clean": (0.26, 0.066, 0.00),
    "fog": (0.27, 0.065, 0.02),
    "snow": (0.23, 0.068, 0.06),
    "gaussian_noise_lidar": (0.27, 0.074, 0.04),
    "fov_lost": (0.29, 0.085, 0.09),
    "sector_blockage": (0.25, 0.067, 0.10),
    "cross_sensor": (0.27, 0.088, 0.12),
    "motion_compensation": (0.37, 0.166, 0.21),  # the last is the mean of four seeds, which gave 0.16 to 0.25
    "lost_3": (0.26, 0.067, 0.01),
    "lost_5": (2.75, 0.484, 2.76),
    "lost_10": (5.67, 1.002, 5.68),
}
SHARE_ALLOWED, METRES_ALLOWED = 0.1, 0.03
# This fault's few draws for each scan decide its figures, and the expected ones come from other draws. So it
# runs under several ids, which each draw their own, and its figures are held against their range.
DRAWN = {"motion_compensation": 5}


def trial(bag: str, out: str, clean: str) -> None:
    """The sweep's program. Its first run is the clean one, which every run is also scored against."""
    subprocess.run([sys.executable, EXAMPLE, bag, out], check=True)
    poses = Path(out, "poses.tum")
    if not Path(clean).exists():
        shutil.copy(poses, clean)
    score = ["score", "--protocol=trajectory", f"--labels={clean}", f"--detections={poses}", "--json"]
    ate = json.loads(subprocess.run([*COMMAND, *score], check=True, stdout=subprocess.PIPE).stdout)["ate"]
    Path(out, "metrics.json").write_text(json.dumps({"ate_to_clean": ate}))


def faults(name: str) -> list[dict[str, object]]:
    if name.startswith("lost_"):
        seconds = int(name.removeprefix("lost_")) / 10
        return [{"id": name, "type": "outage", "topic": "/lidar/points", "start": 6, "duration": seconds}]
    ids = [name, *(f"{name}#{number}" for number in range(1, DRAWN.get(name, 1)))]
    return [{"id": each, "type": name, "topic": "/lidar/points"} for each in ids]


def main(bag: str) -> int:
    with tempfile.TemporaryDirectory() as name:
        scenario, out = Path(name, "faults.json"), Path(name, "out")
        scenario.write_text(
            json.dumps({"faults": [own for each in EXPECTED if each != "clean" for own in faults(each)]})
        )
        program = shlex.join([sys.executable, __file__, "{bag}", "{out}", f"{name}/clean.tum"])
        options = [f"--out={out}", f"--batch={program}", f"--scenario={scenario}", "--severity=5", "--jobs=1"]
        options += ["--trajectory=poses.tum", "--trajectory-frame=lidar", "--truth=/pose", "--timeout=1h"]
        subprocess.run([*COMMAND, "sweep", bag, *options], check=True, stdout=subprocess.DEVNULL)
        (result,) = read_sweep(out).detectors
    misses = 0
    print(f"{'measured (expected)':22}", *(f"{each:20}" for each in METRICS))
    points = [((name or "clean").partition("#")[0], point) for name, point in result.planned_points()]
    for name, figures in EXPECTED.items():
        cells = []
        for metric, expected in zip(METRICS, figures, strict=True):
            found = sorted(point.metrics[metric] for own, point in points if own == name)
            off = max(found[0] - expected, expected - found[-1])
            misses += (is_miss := off > max(SHARE_ALLOWED * expected, METRES_ALLOWED))
            span = "-".join(dict.fromkeys(f"{each:.3f}" for each in (found[0], found[-1])))
            cells.append(f"{span} ({expected:g}){' MISS' * is_miss}".ljust(20))
        print(f"{name:22}", *cells)
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(trial(*sys.argv[1:]) if len(sys.argv) == 4 else main(sys.argv[1]) if sys.argv[1:] else __doc__)
