"""In a sweep, health is credited only with what a fault made it say."""

import numpy as np
import pytest
from monitoring import LABELS, car
from samples import LIDAR, MS, SECOND, scan_bytes, write_bag
from sweeping import DETECTOR

from corruption_injector.messages.message import Stream
from robustness_monitor.experiments.results import read_sweep


@pytest.mark.slow
def test_the_recordings_own_alarm_notices_no_fault_and_a_fault_from_the_start_is_noticed(
    cli, in_threads, tmp_path, monkeypatch
):
    rng, messages = np.random.default_rng(0), []
    for step in [*range(24), *range(30, 36)]:  # the recorder stalled for 0.6 s
        now, scan = SECOND + step * 100 * MS, rng.uniform(1, 9, (1000, 4)).astype("<f4")
        messages += [(Stream.of(*LABELS), now, car(now)), (LIDAR, now, scan_bytes(scan, now))]
    (tmp_path / "noticing.py").write_text(DETECTOR)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "gate.yaml").write_text("requirements: [{longest_time_to_notice: 5s}]")
    (tmp_path / "faults.yaml").write_text(
        "faults: [{id: slight, type: density_decrease, params: {fraction: 0.01}},"
        " {id: blind, type: density_decrease, params: {fraction: 1}}]"
    )
    options = "--scenario", tmp_path / "faults.yaml", "--require", tmp_path / "gate.yaml", "--severity=5"
    bag = write_bag(tmp_path / "bag", messages)
    cli("sweep", bag, "--detector=noticing:detect", *options, "--refine=0", "--out", tmp_path / "out")
    faults = read_sweep(tmp_path / "out").detectors[0].faults
    assert [faults[name].points[0].time_to_notice for name in ("slight", "blind")] == [None, 0.2]
