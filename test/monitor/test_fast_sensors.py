"""Frames that are closer together than the pairing's tolerance, or than an episode's wait for alarms."""

import pytest
from monitoring import CLEAN, DETECTIONS, LABELS, LEDGER, WATERMARK, car, feed, finished, only
from samples import LIDAR, MS, SECOND, cloud_bytes, engine_for

from robustness_monitor.monitor.monitor import Monitor
from robustness_monitor.monitor.settings import MonitorSettings


def run(faults, period, *, offsets=(0,), silent=(), **settings):
    """A perfect detector on a car that moves by 1 m a frame. `offsets` are of the sensor's stamps, in turn."""
    engine, records = engine_for(faults)
    monitor = Monitor(MonitorSettings(sensors=(LIDAR.topic,), **settings))
    feed(monitor, WATERMARK, engine.watermark().encode(), SECOND)
    for index in range(2 * SECOND // period):
        now, x = SECOND + index * period, 5.0 + index % 30
        stamp = now + offsets[index % len(offsets)]
        feed(monitor, LABELS, car(now, x), now)
        if "clean" in settings:
            feed(monitor, CLEAN, car(stamp, x), now)
        for scan in engine.process(LIDAR, cloud_bytes(stamp=stamp), now):
            if index not in silent:
                feed(monitor, DETECTIONS, car(scan.stamp, x), now)
        while records:
            feed(monitor, LEDGER, records.pop(0).encode(), now)
        feed(monitor, WATERMARK, engine.watermark().encode(), now)
    feed(monitor, WATERMARK, engine.watermark().model_copy(update={"is_final": True}).encode(), now)
    return only(finished(monitor))


@pytest.mark.parametrize("offset", [0, -8 * MS, 4 * MS])
def test_a_frame_that_a_fault_took_does_not_take_the_next_ones_answer(offset):
    run_figures = run("[{type: outage, start: 0.49, duration: 0.2}]", 20 * MS, offsets=(offset,)).run
    assert (run_figures.unanswered, run_figures.displacement) == ({"injected": 10, "late": 0, "lost": 0}, 0)


def test_nor_does_a_frame_that_the_detector_skipped():
    figures = run("[]", 20 * MS, silent={10}).run
    assert (figures.unanswered["lost"], figures.displacement) == (1, 0)


def test_a_free_running_sensor_that_jitters_past_halfway_loses_no_frame():
    assert run("[]", 33 * MS, offsets=(15 * MS, 18 * MS)).run.availability == 1


def test_nor_does_one_that_a_clock_fault_moves_past_halfway():
    offset = "[{type: stamp_offset, params: {offset: 0.015}}]"
    assert run(offset, 33 * MS, offsets=(0, 3 * MS)).run.availability == 1


@pytest.mark.parametrize("period", [100 * MS, 50 * MS, 25 * MS])
def test_a_detector_that_is_back_at_once_takes_no_time_to_recover(period):
    (episode,) = run("[{type: outage, start: 0.49, duration: 0.6}]", period, clean=CLEAN[0]).episodes
    assert (episode.time_to_degrade, episode.time_to_recover) == (0, 0)
