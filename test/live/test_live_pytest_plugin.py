"""The pytest plugin, with the example's watchdog as the user's node."""

import math
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from peer import PATIENCE
from samples import LIDAR, MS, SECOND, TEXT, cloud_bytes, random_points, text_bytes, tf_bytes, write_bag
from samples import TF_STATIC as TF

from corruption_injector import FaultNotDeliveredError, InputError
from corruption_injector.errors import StackError
from robustness_monitor.testing.stack_under_test import StackUnderTest

ROOT = Path(__file__).parents[2]
WATCHDOG = [sys.executable, ROOT / "example/lidar_watchdog.py", "--ros-args", "-p", "use_sim_time:=true"]
ALARM, PLUGIN = "/lidar/alarm", "robustness_monitor.testing.plugin"


def write_scans(path, seeds):
    times = range(SECOND, SECOND + len(seeds) * 100 * MS, 100 * MS)
    scans = [
        (LIDAR, now, cloud_bytes(random_points(seed=seed), stamp=now))
        for now, seed in zip(times, seeds, strict=True)
    ]
    return write_bag(path, [(TF, SECOND, tf_bytes(("a", "b", 1.0))), (TEXT, SECOND, text_bytes("")), *scans])


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    """Its last scan is at 3 s."""
    return write_scans(tmp_path_factory.mktemp("bags") / "bag", range(31))


@pytest.fixture(scope="module")
def watchdog():
    return StackUnderTest(WATCHDOG, alarms=ALARM)


@pytest.mark.slow
def test_the_delay_counts_from_the_first_changed_scan_and_is_the_same_each_time(watchdog, bag):
    before = psutil.Process().children(recursive=True)
    first, again = (watchdog.replay(bag, "stuck_frame@/lidar/points start=0.95s duration=1s") for _ in range(2))
    # The scan of 1 s is held. The check that is due 350 ms later runs when the clock reads 1.36 s.
    assert (first.onset, first.time_to_alarm(), first.false_alarms(), first.end) == (1.1, 0.26, 0, 3)
    said = [
        [(time, each.data) for time, each in replay.messages(ALARM) if time > 0] for replay in (first, again)
    ]
    assert said[0] == said[1]
    assert next(time for time, is_on in said[0] if is_on) == 1.36
    assert psutil.Process().children(recursive=True) == before


@pytest.mark.slow
def test_an_alarm_that_only_the_recordings_end_brings_on_is_not_credited(watchdog, bag):
    replay = watchdog.replay(bag, "outage@/lidar/points start=2.85s")
    assert replay.messages(ALARM)[-1][1].data
    assert replay.time_to_alarm() == math.inf


@pytest.mark.slow
def test_an_alarm_that_was_already_sounding_is_not_credited(watchdog, tmp_path):
    stalled = write_scans(tmp_path / "bag", [0] * 8 + [1, 2, 3, 4, 5, 6])
    replay = watchdog.replay(stalled, "outage@/lidar/points start=0.65s")
    assert replay.false_alarms() == 1
    with pytest.raises(AssertionError, match=r"Already sounding when the fault began, at 0\.7 s: /lidar/alarm"):
        replay.time_to_alarm()


@pytest.mark.slow
def test_faults_that_overlap_need_one_alarm(watchdog, bag):
    faults = (
        "gaussian_noise_lidar start=0.95s",
        "density_decrease start=0.95s",
        "outage@/lidar/points start=1.05s",
    )
    assert watchdog.replay(bag, *faults).time_to_alarm() == 0.36


@pytest.mark.parametrize(
    "faults",
    [
        ["outage@/chatter"],
        ["outage@/lidar/points start=1h"],
        ["outage@/lidar/points", "spatial_misalignment frame=b"],
    ],
)
@pytest.mark.slow
def test_a_fault_that_never_reached_the_stack_fails_the_test(watchdog, bag, faults):
    with pytest.raises(FaultNotDeliveredError, match="never reached the stack"):
        watchdog.replay(bag, *faults)


@pytest.mark.slow
def test_any_output_is_read_whole_with_its_times(bag):
    command = [sys.executable, ROOT / "test/support/relay_node.py", LIDAR.topic, "0"]
    replay = StackUnderTest(command, outputs=["relayed"]).replay(bag, "delay latency=240ms start=2.95s")
    (early, _), (late, cloud) = replay.messages("/relayed")[-2:]
    assert (early, late, cloud.header.stamp.sec, cloud.width) == (2.9, 3.24, 4, random_points().size)
    with pytest.raises(InputError, match="Did you mean '/relayed'"):
        replay.messages("/relayd")
    with pytest.raises(InputError, match="Name the alarm"):
        replay.time_to_alarm()


def test_bad_input_names_its_cause(watchdog, bag):
    for arguments, cause in {
        (bag, "stuk_frame"): "Did you mean 'stuck_frame'",
        (bag, "outage 2s"): "should be a KEY=VALUE",
        (bag, "outage", "outage"): "given twice",
        ("nowhere", "outage"): "does not exist",
    }.items():
        with pytest.raises(InputError, match=cause):
            watchdog.replay(*arguments)
    with pytest.raises(StackError, match="no map given"):
        StackUnderTest([sys.executable, "-c", "exit('no map given')"]).replay(bag)


def run_pytest(folder, source):
    (folder / "test_it.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "-p", PLUGIN, "test_it.py"]
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=PATIENCE
    )


def test_loading_the_plugin_imports_nothing_else(tmp_path):
    source = """
import sys

def test_it():
    assert not {"corruption_injector", "numpy", "pydantic", "rclpy"} & sys.modules.keys()
"""
    done = run_pytest(tmp_path, source)
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_a_failure_shows_the_stacks_last_lines(tmp_path, bag):
    source = f"""
import pytest

@pytest.fixture(scope="module")
def replay(ros_stack):
    return ros_stack({list(map(str, WATCHDOG))}, alarms="{ALARM}").replay("{bag}", "outage start=1s")

def test_passes(replay):
    assert replay.time_to_alarm() < 0.5

def test_fails(replay):
    assert replay.time_to_alarm() < 0.1
"""
    said = run_pytest(tmp_path, source).stdout
    assert "1 failed, 1 passed" in said
    assert "the LiDAR is stuck or silent" in said.partition("The stack's last lines: bag, outage")[2], said
