"""What the dashboard costs a live monitor, in CPU time. Exits with 1 if a target is missed.

Usage: python benchmarks/dashboard.py [SECONDS]   (for each case; default 10)
"""

import os
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.request import urlopen

import psutil

from corruption_injector.datasets.convert import write_recording
from corruption_injector.ros.dds import private_domain
from corruption_injector.simulator.drive import SyntheticDrive
from robustness_monitor.dashboard.address import Address
from robustness_monitor.monitor.monitor_report import Report
from robustness_monitor.ros.processes import Child

LIDAR, CAMERA = "/lidar/points", "/camera/left/image_raw"
SETTLE, START_SECONDS = 2.0, 120.0
# The scoring thread's time, as a multiple of that of a monitor with no dashboard in the same run.
CASES = {"no browser": (0, 1.1), "one browser": (1, 2.0), "eight browsers": (8, 2.0)}


def browse(port: int, is_done: threading.Event) -> None:
    """Asks as often as the page does, or more."""
    while not is_done.wait(0.2):
        for route in ("state", f"scene?scan={LIDAR}&camera={CAMERA}"):
            with urlopen(f"http://127.0.0.1:{port}/api/{route}", timeout=30) as response:
                response.read()


def cpu_seconds(process: psutil.Process) -> tuple[float, float]:
    """Of the thread that scores, and of all."""
    main = next(each for each in process.threads() if each.id == process.pid)
    return main.user_time + main.system_time, sum(process.cpu_times()[:2])


def answered(monitor: Child) -> tuple[int, int]:
    """Frames answered in time, and all frames."""
    lines = [line for line in monitor.output.read_text().split("\n")[:-1] if line.startswith("{")]
    run = Report.from_json(lines[-1]).detectors[0].run if lines else None
    return (run.frames - sum(run.unanswered.values()), run.frames) if run else (0, 0)


def measure(monitors: list[Child], port: int, browsers: int, seconds: float) -> list[list[float]]:
    """For each monitor: `cpu_seconds` and `answered`, over that time."""
    running = [each for each in psutil.Process().children() if "monitor" in each.cmdline()]
    processes, is_done = sorted(running, key=lambda each: f"--port={port}" in each.cmdline()), threading.Event()
    threads = [threading.Thread(target=browse, args=(port, is_done)) for _ in range(browsers)]
    for thread in threads:
        thread.start()
    readings = []
    for wait in (SETTLE, seconds):
        time.sleep(wait)
        readings.append([(*cpu_seconds(p), *answered(m)) for p, m in zip(processes, monitors, strict=True)])
    is_done.set()
    for thread in threads:
        thread.join()
    return [[b - a for a, b in zip(*pair, strict=True)] for pair in zip(*readings, strict=True)]


def main(seconds: float) -> int:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        environment = stack.enter_context(private_domain(os.environ))
        write_recording(SyntheticDrive(0, 3), folder / "drive")
        with closing(Address(0)) as address:
            port = address.port

        def start(name: str, *command: str) -> Child:
            stack.callback((child := Child(folder, environment, name, *command)).stop)
            return child

        common = "--use-sim-time", "--wait"
        start("injector", "inject", f"--topic={LIDAR}", f"--topic={CAMERA}", *common)
        start("detector", "detect", "--wait")
        monitors = [
            start("plain", "monitor", "--json", *common, "--ros-args", "-r", "__node:=plain"),
            start("serving", "monitor", "--json", f"--port={port}", *common),
        ]
        start("player", "play", "drive", "--loop", "--wait-for=/detector/detections")
        give_up = time.monotonic() + START_SECONDS
        while min(answered(each)[0] for each in monitors) < 20:
            if time.monotonic() > give_up:
                raise SystemExit("The nodes did not find each other.")
            time.sleep(0.5)

        print("In percent of a core. In brackets, a monitor without a dashboard, on the same messages.")
        is_missed = False
        for name, (browsers, most) in CASES.items():
            plain, own = measure(monitors, port, browsers, seconds)
            ratio, share = own[0] / plain[0], 100 / seconds
            is_missed |= ratio > most
            print(
                f"{name:15} scoring thread {own[0] * share:4.1f} ({plain[0] * share:4.1f}), {ratio:.2f} times, "
                f"target {most:g}; process {own[1] * share:4.1f} ({plain[1] * share:4.1f}); "
                f"answered {own[2]} of {own[3]} ({plain[2]} of {plain[3]})"
            )
    return int(is_missed)


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]) if len(sys.argv) > 1 else 10))
