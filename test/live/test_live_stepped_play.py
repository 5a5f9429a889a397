"""`play --lock-step`."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
from monitoring import only
from samples import LIDAR, MS, SECOND, cloud_bytes, write_bag
from sweeping import wait_for

from robustness_monitor.monitor.monitor_report import Report

RELAY = Path(__file__).parents[1] / "support/relay_node.py"


@pytest.fixture
def relay(tmp_path):
    """Starts a slow node. Returns it, and a function for the stamps that it has heard."""
    started = []

    def launch(topic, seconds, script=RELAY):
        log = tmp_path / f"relay{len(started)}"
        with log.open("w") as out:
            started.append(subprocess.Popen([sys.executable, script, topic, str(seconds)], stdout=out))
        return started[-1], lambda: list(map(int, log.read_text().split()))

    yield launch
    for process in started:
        process.kill()
        process.wait()


def scans(path, stamps):
    return write_bag(path / "bag", [(LIDAR, now, cloud_bytes(stamp=now)) for now in stamps])


@pytest.mark.slow
def test_a_slow_node_behind_the_injector_loses_no_scan(start, relay, tmp_path):
    stamps, faulted = range(SECOND, SECOND + 200 * MS, 10 * MS), f"/faulted{LIDAR.topic}"
    start("inject", "--fault=gaussian_noise_lidar", "--topic", LIDAR.topic, "--use-sim-time")
    _, heard = relay(faulted, 0.15)
    player = start("play", scans(tmp_path, stamps), "--lock-step", f"--wait-for={faulted}@relay")
    assert player.wait() == 0
    assert heard() == list(stamps)


@pytest.mark.slow
def test_the_player_waits_for_a_worker_that_has_no_part_in_dds(start, relay, tmp_path):
    stamps = range(SECOND, SECOND + 80 * MS, 10 * MS)
    _, heard = relay(LIDAR.topic, 0.1, RELAY.with_name("pool_node.py"))
    assert start("play", scans(tmp_path, stamps), "--lock-step", f"--wait-for={LIDAR.topic}@relay").wait() == 0
    assert heard() == list(stamps)


@pytest.mark.slow
def test_a_fast_node_need_not_wait_for_the_recordings_time(start, relay, tmp_path):
    """In real time, it would outlast the test's patience."""
    stamps = range(SECOND, 400 * SECOND, 20 * SECOND)
    _, heard = relay(LIDAR.topic, 0)
    assert start("play", scans(tmp_path, stamps), "--lock-step", f"--wait-for={LIDAR.topic}@relay").wait() == 0
    assert heard() == list(stamps)


@pytest.mark.slow
def test_nodes_may_come_and_go_and_the_player_still_pauses_and_stops(peer, start, relay, tmp_path):
    first, heard = relay(LIDAR.topic, 0.05)
    bag = scans(tmp_path, range(SECOND, 2 * SECOND, 100 * MS))
    player = start("play", bag, "--lock-step", "--loop", f"--wait-for={LIDAR.topic}@relay")
    wait_for(lambda: len(heard()) > 12)
    assert peer.set_parameter("/player", "paused", True).successful
    assert peer.set_parameter("/player", "paused", False).successful
    first.send_signal(signal.SIGINT)
    first.wait()
    _, heard = relay(LIDAR.topic, 0.05)
    wait_for(lambda: len(heard()) > 30)
    last = heard()[-10:]
    assert sorted(last) == list(range(SECOND, 2 * SECOND, 100 * MS))
    assert player.interrupt() == 0


@pytest.mark.slow
def test_a_node_that_hangs_is_named(start, relay, tmp_path):
    relay(LIDAR.topic, 1000)
    player = start(
        "play", scans(tmp_path, [SECOND]), "--lock-step", "--timeout=2s", f"--wait-for={LIDAR.topic}@relay"
    )
    assert player.wait() == 2
    assert "The node /relay hangs" in player.err


@pytest.mark.slow
def test_the_live_chain_scores_every_frame_within_a_deadline_that_no_detector_could_meet(start, drive_bag):
    start("inject", "--fault=fog:3", "--topic", LIDAR.topic, "--use-sim-time")
    start("detect")
    monitor = start("monitor", "--json", "--use-sim-time", "--deadline=1ms")
    chain = f"/faulted{LIDAR.topic}@detector", "/detector/detections", "/labels", "/injector/ledger"
    assert start("play", drive_bag, "--lock-step", *(f"--wait-for={each}" for each in chain)).wait() == 0
    assert monitor.interrupt() == 0
    report = Report.from_json(monitor.out.splitlines()[-1])
    (fog,) = only(report).conditions
    assert (fog.name, fog.run.frames, fog.run.availability, report.ledger_gaps) == ("fog", 20, 1, 0)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--lock-step", "--min-rate=0.5"], "does not go with"), (["--timeout=1s"], "needs --lock-step")],
)
def test_options_that_do_not_go_together_are_refused(cli, flags, cause):
    answer = cli("play", "bag", *flags)
    assert (answer.status, cause in answer.err) == (2, True)
