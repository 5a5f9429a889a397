"""Bags whose log times do not keep to their stamps."""

import json

import numpy as np
import pytest
from monitoring import LABELS, car
from samples import LIDAR, MS, SECOND, scan_bytes, write_bag
from sweeping import DETECTOR

from corruption_injector.messages import types
from corruption_injector.messages.cdr import encode_clock
from corruption_injector.messages.message import Stream

START = 10**6 * SECOND
SCAN = np.random.default_rng(0).uniform(1, 9, (1000, 4)).astype("<f4")


@pytest.fixture
def conditions(cli, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "any_clock.py").write_text(DETECTOR)

    def score(frames, fault, more=()):
        """`frames` are log times and stamps."""
        streams = ((Stream.of(*LABELS), car), (LIDAR, lambda stamp: scan_bytes(SCAN, stamp)))
        messages = [*more, *((stream, time, make(stamp)) for time, stamp in frames for stream, make in streams)]
        bag = write_bag(tmp_path / "bag", sorted(messages, key=lambda each: each[1]))
        (tmp_path / "f.yaml").write_text(
            f"faults: [{{{fault}, topic: /lidar/points, start: 1s, duration: 1s}}]"
        )
        cli("corrupt", bag, tmp_path / "faulted", "--scenario", tmp_path / "f.yaml").ok()
        cli("detect", tmp_path / "faulted", tmp_path / "detected", "--detector=any_clock:detect").ok()
        (detector,) = json.loads(cli("monitor", tmp_path / "detected", "--json").ok().out)["detectors"]
        return [each["run"] for each in detector["conditions"]]

    return score


def test_a_slow_simulators_latencies_are_in_sim_time(conditions):
    ticks, clock = range(0, 3100 * MS, 10 * MS), Stream.of("/clock", types.CLOCK)
    readings = [(clock, START + 4 * time, encode_clock(SECOND + time)) for time in ticks]
    frames = [(START + 4 * time, SECOND + time) for time in ticks[:300:10]]
    _, delayed, _ = conditions(frames, "type: delay, params: {latency: 100ms}", readings)
    assert (delayed["frames"], delayed["availability"], delayed["latency_ms"]["median"]) == (10, 1, 100)


def test_a_fault_on_one_pass_of_a_short_recorded_loop_counts_for_that_pass(conditions):
    frames = [(START + time, START + time % SECOND) for time in range(0, 3 * SECOND, 100 * MS)]
    found = conditions(frames, "type: density_decrease, params: {fraction: 0.9}")
    assert [(each["frames"], each["recall"]) for each in found] == [(10, 1), (10, 0), (10, 1)]
