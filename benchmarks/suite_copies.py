"""What `corrupt --suite kitti-c` adds to the faults, and what a second core gains. Exits with 1 on a miss.

Usage: python benchmarks/suite_copies.py KITTI_OBJECT_SET   (six minutes, and 8 GB in the temporary folder)
"""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from corruption_injector.datasets.kitti.as_parts import kitti_copied
from corruption_injector.engine.engine import Engine
from corruption_injector.scenario.model import Scenario
from corruption_injector.scenario.published import PUBLISHED, published_spec

MOST_COST, LEAST_GAIN = 1.5, 1.7
DISTINCT, REPEATS, TURNS = 4, 8, 3  # with fewer frames, start-up and the last frame decide the gain


def repeated(source: Path, root: Path, times: int) -> Path:
    """The set's first frames, several times over."""
    for part in ("velodyne", "image_2", "calib", "label_2"):
        (root / "training" / part).mkdir(parents=True)
        for number, path in enumerate(sorted((source / "training" / part).iterdir())[:DISTINCT] * times):
            shutil.copyfile(path, root / "training" / part / f"{number:06}{path.suffix}")
    return root


def faults_alone(root: Path, out: Path, severities: range) -> float:
    """The CPU time of the faults, and of encoding and writing what they change. All else is off the clock."""
    specs = [published_spec("kitti-c", name) for name in PUBLISHED["kitti-c"]]
    scenarios = [
        Scenario(faults=[spec.model_copy(update={"severity": level})]) for spec in specs for level in severities
    ]
    out.mkdir()
    seconds, count = 0.0, 0
    for part in kitti_copied(root, None).parts():
        context, all_files = part.moment(0)
        writers = {message: files.write for files in all_files for message in files.messages}
        rig = None
        for scenario in scenarios:
            engine = Engine(scenario, rig)
            rig = engine.rig
            for message in (*context, *writers):
                engine.observe(message)
            engine.advance(context[0].time)
            for message in writers:
                engine.admit(message)
            jobs = [job for job in engine.ready_jobs(give_up=True) if job.steps]
            started = time.process_time()
            for job in jobs:
                result = engine.apply(job)
                if result.outcome == "applied":
                    for data in writers[job.message](result.message.data).values():
                        (out / str(count := count + 1)).write_bytes(data)
            seconds += time.process_time() - started
    shutil.rmtree(out)
    return seconds


def command(root: Path, out: Path, cores: list[int]) -> tuple[float, float]:
    """The whole command's wall time and CPU time, start-up included."""
    words = [sys.executable, "-m", "robustness_monitor", "corrupt", str(root), str(out), "--suite=kitti-c"]
    os.sched_setaffinity(0, cores)
    os.sync()  # so that no run pays for the writes of the one before
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    said = subprocess.run(words, check=True, capture_output=True, text=True).stderr.splitlines()[0]
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    size = sum({path.stat().st_ino: path.stat().st_size for path in out.rglob("*.*")}.values())
    print(f"{len(cores)} of the cores: {wall:.1f} s, {cpu:.1f} s of CPU, {size / 1e9:.2f} GB. It said: {said}")
    shutil.rmtree(out)
    return wall, cpu


def main(source: Path) -> int:
    cv2.setNumThreads(1)
    cores = sorted(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        once = repeated(source, folder / "once", 1)
        faults_alone(once, folder / "warm", range(3, 4))
        alone = REPEATS * faults_alone(once, folder / "alone", range(1, 6))
        print(f"The faults and their files alone: {alone:.1f} s of CPU for {DISTINCT * REPEATS} frames")
        root = repeated(source, folder / "set", REPEATS)
        turns = [[command(root, folder / "out", cores[:count]) for count in (1, 2)] for _ in range(TURNS)]
    (one, cpu), (two, _) = np.median(turns, axis=0)
    print(
        f"The command takes {cpu / alone:.2f} times the CPU, and is {one / two:.2f} times as fast on two cores"
    )
    return int(cpu / alone > MOST_COST or one / two < LEAST_GAIN)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
