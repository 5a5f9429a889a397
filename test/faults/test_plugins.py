import json
import os
import struct
import subprocess
import sys

import pytest
from manual import DOCS, blocks, saved_file
from samples import LIDAR, cloud_bytes, payloads, read_cloud, write_bag

from corruption_injector.bags.topic import Topic
from corruption_injector.messages.message import Stream

# What `info` lists, and what a detector reads, must not depend on whether the plug-in has loaded yet.
WITH_AND_WITHOUT = """
import sys
from robustness_monitor.cli import run
from robustness_monitor.detectors.sensors import DetectorInput
before = DetectorInput.CLOUD.msgtypes
run(["info", sys.argv[1], "--json"])
assert DetectorInput.CLOUD.msgtypes == before
"""


@pytest.mark.slow
def test_the_documented_plugin_works_and_a_broken_one_costs_a_warning(tmp_path):
    page = (DOCS / "how-to/extend.md").read_text()
    (codec,) = (each.text for each in blocks(page) if "@codec" in each.text)
    (tmp_path / "my_faults.py").write_text(saved_file("how-to/extend.md", "my_faults.py") + codec)
    (tmp_path / "broken.py").write_text("1 / 0")
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (tmp_path / "mine-1.dist-info/entry_points.txt").write_text(
        "[sensor_faults.faults]\nbad = broken\nmine = my_faults\n"
    )
    bag = write_bag(tmp_path / "clean", [(LIDAR, 1, cloud_bytes())])

    command = [
        sys.executable,
        "-m",
        "robustness_monitor",
        "corrupt",
        bag,
        tmp_path / "out",
        "--fault",
        "short_sight:2",
    ]
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    result = subprocess.run(command, env={**os.environ, "PYTHONPATH": path}, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (
        0,
        "The fault plugin 'bad' did not load: ZeroDivisionError: division by zero\n",
    )
    _, points = read_cloud(payloads(tmp_path / "out", LIDAR.topic)[0])
    assert 55 < (points["x"] ** 2 + points["y"] ** 2 + points["z"] ** 2).max() ** 0.5 < 60

    sonar = Stream("/sonar", "acme/msg/Sonar", False, "float32[] xyz")
    data = b"\0\1\0\0" + struct.pack("<I3f", 3, 5, 0, 0)
    bag = write_bag(
        tmp_path / "both", [(LIDAR, 1, cloud_bytes()), (Topic.offering(sonar, is_latched=False), 1, data)]
    )
    command = [sys.executable, "-c", WITH_AND_WITHOUT, bag]
    result = subprocess.run(
        command, env={**os.environ, "PYTHONPATH": path}, capture_output=True, text=True, check=True
    )
    (faults,) = (each["faults"] for each in json.loads(result.stdout)["topics"] if each["name"] == "/sonar")
    assert "short_sight" in faults
