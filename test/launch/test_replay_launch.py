"""replay.launch.py with each preset: every frame of a bag goes through injector, detector and monitor."""

import tempfile
import unittest
from dataclasses import replace
from pathlib import Path

import pytest
from full_ros import include, printed  # isort: split

from launch_testing import parametrize, post_shutdown_test
from launch_testing.actions import ReadyToTest
from peer import PATIENCE
from samples import recorded, write_bag

from corruption_injector.engine.ledger import read_ledger
from corruption_injector.simulator.drive import SyntheticDrive
from launch import LaunchDescription

FRAMES = 10
LIDARS = {"kitti": "/lidar/points", "nuscenes": "/lidar/points", "carla": "/carla/ego_vehicle/lidar"}


@pytest.mark.launch_test
@parametrize("preset, pace", [*((preset, {"rate": 0.5}) for preset in LIDARS), ("kitti", {"lock_step": True})])
def generate_test_description(preset, pace):
    scratch = tempfile.TemporaryDirectory()

    def renamed(stream):
        return replace(stream, topic=LIDARS[preset]) if stream.topic == "/lidar/points" else stream

    messages = [
        (renamed(each.stream), each.time, each.data) for each in recorded(SyntheticDrive(1, FRAMES / 10))
    ]
    bag, ledger = write_bag(Path(scratch.name, "a bag"), messages), Path(scratch.name, "ledger.jsonl")
    fault = f"fog:5@{LIDARS[preset]}"
    replay = include("replay.launch.py", bag=bag, preset=preset, faults=fault, ledger=ledger, **pace)
    return LaunchDescription([replay, ReadyToTest()]), {"ledger": ledger, "scratch": scratch, "preset": preset}


class TestReplay(unittest.TestCase):
    def test_it_ends_by_itself(self, proc_info):
        proc_info.assertWaitForShutdown(process="player", timeout=2 * PATIENCE)


@post_shutdown_test()
class TestResults(unittest.TestCase):
    def test_no_frame_was_missed_at_the_start(self, proc_info, proc_output, ledger, preset):
        has_stereo = preset == "kitti"
        assert [info.returncode for info in proc_info] == [0] * (6 + has_stereo)
        assert [record.outcome for record in read_ledger(ledger)] == ["applied"] * FRAMES
        text = printed(proc_output)
        rows = [words[:3] for line in text.splitlines() if (words := line.split())[:1] in (["fog"], ["clean"])]
        # The LiDAR detector, stereo if there is one, the radar and fusion. The fog is on the LiDAR alone.
        conditions = ["fog", *["clean"] * (1 + has_stereo), "fog"]
        scored = [row for row in rows if row[-1].endswith("%")]
        assert scored == [[name, str(FRAMES), "100%"] for name in conditions], text
        assert "has no parameter" not in text
