"""A recording and a detector so simple that a sweep's answers are known."""

import json
import time

import numpy as np
from monitoring import LABELS, car
from peer import PATIENCE
from samples import LIDAR, MS, SECOND, scan_bytes, write_bag

from corruption_injector.messages.message import Stream

# Sees the car while half of the scan's points are left. Files beside it make it misbehave on thin scans.
DETECTOR = """
import os, pathlib, time

def detect(points):
    here, is_thin = pathlib.Path(__file__).parent, len(points) < 300
    if is_thin and (here / "raise").exists():
        raise ValueError("too thin")
    if is_thin and (here / "crash").exists():
        os._exit(9)
    while is_thin and (here / "hold").exists():
        (here / f"held-{os.getpid()}").touch()
        time.sleep(0.02)
    return ([[10, 0, 0, 4, 2, 1.5, 0]], ["car"], [0.9]) if len(points) >= 500 else ([], [], [])
"""
THINNING = "faults: [{id: '<thin>', type: density_decrease, params: {fraction: 0.9}}]"


def write_scans(path, *, is_labelled=True, frames=12, labels_late=0):
    scan, messages = np.random.default_rng(0).uniform(1, 9, (1000, 4)).astype("<f4"), []
    for now in range(SECOND, SECOND + frames * 100 * MS, 100 * MS):
        messages += [(Stream.of(*LABELS), now + labels_late * MS, car(now))] * is_labelled
        messages += [(LIDAR, now, scan_bytes(scan, now))]
    return write_bag(path, sorted(messages, key=lambda each: each[1]))


def prepare(folder):
    """Returns a sweep's arguments. `folder / "code"` must be importable."""
    (folder / "code").mkdir()
    (folder / "code/counting.py").write_text(DETECTOR)
    (folder / "thin.yaml").write_text(THINNING)
    return (
        "sweep",
        write_scans(folder / "bag"),
        "--detector=counting:detect",
        "--scenario",
        folder / "thin.yaml",
    )


def result(folder):
    return json.loads((folder / "sweep.json").read_text())


def thinning(folder):
    return result(folder)["detectors"][0]["faults"]["<thin>"]


def figures(folder, name, metric):
    """Clean, and then under the one fault."""
    (detector,) = (each for each in result(folder)["detectors"] if each["producer"]["name"] == name)
    (fault,) = detector["faults"].values()
    return [each["metrics"].get(metric) for each in (detector["clean"], *fault["points"])]


def held(folder):
    """The processes that are stuck in the detector."""
    return [int(path.name[5:]) for path in (folder / "code").glob("held-*")]


def wait_for(condition):
    give_up = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < give_up, "the condition never came true"
        time.sleep(0.02)
