"""The monitor's probe, around the real message_filters."""

import json
import signal
import subprocess
import tempfile
from pathlib import Path

import full_ros  # noqa: F401  isort: split
from monitoring import DETECTIONS, LABELS, car
from peer import PATIENCE
from samples import LIDAR, MS, SECOND, cloud_bytes, image_bytes, write_bag

from corruption_injector.bags.reader import open_bag
from corruption_injector.messages import types
from corruption_injector.messages.message import Stream
from robustness_monitor.cli import run

CAMERA = Stream.of("/camera/image_raw", types.IMAGE)
COMMAND = ["python3", "-m", "robustness_monitor"]


def test_a_stamp_offset_ends_the_pairs_and_shows_under_its_own_condition():
    with tempfile.TemporaryDirectory() as name:
        folder, messages = Path(name), []
        for now in range(SECOND, 3 * SECOND, 100 * MS):
            messages += [(LIDAR, now, cloud_bytes(stamp=now)), (CAMERA, now, image_bytes(stamp=now))]
            messages.append((Stream.of(*LABELS), now, car(now)))
        fault = f"type: stamp_offset, topic: {CAMERA.topic}, start: 1.45s, params: {{offset: 50ms}}"
        (folder / "s.yaml").write_text(f"faults: [{{{fault}}}]")
        write_bag(folder / "clean", messages)
        assert run(["corrupt", f"{name}/clean", f"{name}/faulted", f"--scenario={name}/s.yaml"]) == 0
        with open_bag(folder / "faulted") as bag:
            faulted = list(bag.messages())
        found = [
            (Stream.of(*DETECTIONS), now, data) for stream, now, data in faulted if stream.topic == LABELS[0]
        ]
        write_bag(folder / "bag", sorted([*faulted, *found], key=lambda message: message[1]))

        options = [f"--sync={LIDAR.topic},{CAMERA.topic}", "--use-sim-time", "--wait", f"--out={name}/run"]
        options += [f"--sensor={LIDAR.topic}", f"--sensor={CAMERA.topic}"]
        topics = LIDAR.topic, CAMERA.topic, LABELS[0], DETECTIONS[0], "/injector/ledger"
        with subprocess.Popen([*COMMAND, "monitor", *options]) as monitor:
            try:
                play = [*COMMAND, "play", f"{name}/bag", *(f"--wait-for={topic}" for topic in topics)]
                subprocess.run(play, check=True, timeout=PATIENCE)
            finally:
                monitor.send_signal(signal.SIGINT)
        report = json.loads((folder / "run/summary.json").read_text())
    assert report["sync"] == {"messages": {LIDAR.topic: 20, CAMERA.topic: 20}, "pairs": 15}
    shares = {each["name"]: each["run"]["synchronised"] for each in report["detectors"][0]["conditions"]}
    assert shares == {"clean": 1, "stamp_offset": 0}
