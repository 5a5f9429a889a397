"""A live monitor's figures where the clock jumps back, and where the monitor itself falls behind."""

import pytest
from monitoring import CLEAN, DETECTIONS, LABELS, LEDGER, PERIOD, WATERMARK, car, feed, finished, only
from samples import LIDAR, MS, SECOND, cloud_bytes, engine_for

from corruption_injector.messages.message import Message, Stream
from robustness_monitor.monitor.monitor import Monitor
from robustness_monitor.monitor.settings import MonitorSettings


def stamps(frames, length=50):
    return [SECOND + index % length * PERIOD for index in range(frames)]


def close(monitor, engine, now):
    feed(monitor, WATERMARK, engine.watermark().model_copy(update={"is_final": True}).encode(), now)
    return only(finished(monitor))


def test_an_answer_that_comes_after_the_jump_has_its_true_latency():
    kept = []
    monitor, clocks = Monitor(MonitorSettings(), kept.append), stamps(70)
    for index, now in enumerate(clocks):
        feed(monitor, LABELS, car(now), now)
        if index >= 2:
            feed(monitor, DETECTIONS, car(clocks[index - 2]), now)
    finished(monitor)
    latencies = [each.detectors[DETECTIONS[0]].latency_ms for each in kept[:-2]]
    # The clock does not tell how long its jump took, which here is one period.
    assert latencies == [200] * 48 + [100] * 2 + [200] * 18


@pytest.mark.parametrize(("frames", "has_interval"), [(50, True), (100, False)])
def test_frames_that_a_loop_repeats_give_a_cost_but_no_interval(frames, has_interval):
    monitor = Monitor(MonitorSettings(clean=CLEAN[0]))
    for index, now in enumerate(stamps(frames)):
        feed(monitor, LABELS, car(now), now)
        feed(monitor, CLEAN, car(now), now)
        feed(monitor, DETECTIONS, car(now, 10.0 if index % 50 % 7 else 20.0), now)
    cost = only(finished(monitor)).run.against_clean
    assert (cost.rce > 0.1, cost.interval is not None) == (True, has_interval)


def test_a_record_that_overtakes_the_clocks_first_jump_belongs_to_the_new_pass():
    engine, records = engine_for("[{type: delay, params: {latency: 0.01}}]")
    monitor, clocks = Monitor(MonitorSettings(sensors=(LIDAR.topic,))), stamps(70)
    feed(monitor, WATERMARK, engine.watermark().encode(), SECOND)
    for index, now in enumerate(clocks):
        heard = clocks[49] + 80 * MS if index == 50 else now
        engine.process(LIDAR, cloud_bytes(stamp=now), now)
        feed(monitor, LABELS, car(now), heard)
        while records:
            feed(monitor, LEDGER, records.pop(0).encode(), heard)
        feed(monitor, DETECTIONS, car(now), now + 20 * MS)
        engine.advance(now + 20 * MS)
        engine.release()
        feed(monitor, WATERMARK, engine.watermark().encode(), now + 20 * MS)
    assert [(each.name, each.run.frames) for each in close(monitor, engine, now + 20 * MS).conditions] == [
        ("delay", 70)
    ]


def test_a_stall_of_the_monitors_own_does_not_shorten_an_episode():
    engine, records = engine_for("[{type: duplicate, severity: 5, start: 0.95, duration: 1}]")
    monitor = Monitor(MonitorSettings(sensors=(LIDAR.topic,)))
    feed(monitor, WATERMARK, engine.watermark().encode(), SECOND)
    for index, now in enumerate(stamps(40)):
        reading = SECOND + 15 * PERIOD if 8 <= index < 15 else now
        engine.process(LIDAR, cloud_bytes(stamp=now), now)
        heard = [(LABELS, car(now)), (DETECTIONS, car(now)), *((LEDGER, each.encode()) for each in records)]
        for topic, data in (*heard, (WATERMARK, engine.watermark().encode())):
            monitor.advance(reading)
            monitor.feed(Message(Stream.of(*topic), reading, data), now - reading)
        records.clear()
    (episode,) = close(monitor, engine, now).episodes
    assert (episode.start, episode.end) == (1.0, 2.0)
