import pytest
from monitoring import DETECTIONS, LABELS, LEDGER, PERIOD, WATERMARK, car, feed, finished, only
from samples import LIDAR, MS, cloud_bytes, engine_for

from robustness_monitor.monitor.cadence import BETWEEN
from robustness_monitor.monitor.monitor import Monitor
from robustness_monitor.monitor.pairing import OVERDUE
from robustness_monitor.monitor.provenance import Provenance
from robustness_monitor.monitor.settings import MonitorSettings

STAMPS = range(10 * PERIOD, 70 * PERIOD, PERIOD)


def heard(*passes):
    """Each pass is a list of (clock, topic, stamp)."""
    monitor = Monitor(MonitorSettings())
    for messages in passes:
        for clock, topic, stamp in sorted(messages):
            feed(monitor, topic, car(stamp), clock)
    return finished(monitor)


def sent(topic, stamps, lag):
    return [(stamp + lag * MS, topic, stamp) for stamp in stamps]


@pytest.mark.parametrize("lag", [400, 1500, 2900])
def test_an_answer_that_comes_before_its_labels_is_scored(lag):
    run = only(heard(sent(LABELS, STAMPS, lag) + sent(DETECTIONS, STAMPS, 20))).run
    assert (run.frames, run.ap, run.availability, run.latency_ms.max) == (60, 1, 1, 20)


@pytest.mark.parametrize("lag", [3200, 20_000])
def test_labels_that_come_too_late_are_left_out_with_the_cause(lag):
    detector = only(heard(sent(LABELS, STAMPS, lag) + sent(DETECTIONS, STAMPS, 20)))
    assert (detector.run, detector.left_out) == (None, {OVERDUE: 60})


@pytest.mark.parametrize("jumps", [True, False])
def test_an_answer_left_over_from_an_earlier_pass_is_not_taken(jumps):
    stamps = STAMPS[:16]
    first = sent(LABELS, stamps, 0) + sent(DETECTIONS, stamps, 900)
    passes = [first, sent(LABELS, stamps, 0)] if jumps else [first + sent(LABELS, stamps, 1600)]
    run = only(heard(*passes)).run
    assert (run.frames, run.availability) == (32, 0)


def test_a_duplicate_answers_no_second_frame():
    once = sent(LABELS, range(STAMPS.start, STAMPS.stop, 10 * MS), 0) + sent(DETECTIONS, STAMPS, 20)
    for messages in (once, once + sent(DETECTIONS, STAMPS, 21)):
        monitor = Monitor(MonitorSettings())
        monitor.pairing.sensors_keep_up[DETECTIONS[0]] = True
        for clock, topic, stamp in sorted(messages):
            feed(monitor, topic, car(stamp), clock)
        assert only(finished(monitor)).run.availability == 0.1


def test_labels_that_may_outpace_the_sensor_give_no_score_and_both_rates():
    report = heard(sent(LABELS, range(STAMPS.start, STAMPS.stop, 10 * MS), 0) + sent(DETECTIONS, STAMPS, 20))
    assert only(report).run is None
    assert "/labels comes at 100 Hz and /detector/detections at 10 Hz" in report.caveats()[0]


@pytest.mark.parametrize(("fraction", "recall"), [(0, 1), (1, 0.5)])
def test_only_the_labels_nearest_to_the_clean_scans_are_frames(fraction, recall):
    engine, records = engine_for(f"[{{type: drop, params: {{fraction: {fraction}}}, start: 950ms}}]")
    monitor = Monitor(MonitorSettings())
    feed(monitor, (f"{DETECTIONS[0]}/inputs", LEDGER[1]), Provenance(inputs=(LIDAR.topic,)).encode(), PERIOD)
    feed(monitor, WATERMARK, engine.watermark().encode(), PERIOD)
    for now in range(PERIOD, 21 * PERIOD, 10 * MS):
        feed(monitor, LABELS, car(now), now)
        if now % PERIOD == 0:
            for _ in engine.process(LIDAR, cloud_bytes(stamp=now), now):
                feed(monitor, DETECTIONS, car(now), now)
            while records:
                feed(monitor, LEDGER, records.pop(0).encode(), now)
            feed(monitor, WATERMARK, engine.watermark().encode(), now)
    feed(monitor, WATERMARK, engine.watermark().model_copy(update={"is_final": True}).encode(), now)
    detector = only(finished(monitor))
    assert (detector.run.frames, detector.run.recall, detector.left_out) == (20, recall, {BETWEEN: 180})


@pytest.mark.parametrize("lag", [3, 40, 90, 140, 1050])
def test_labels_that_were_recorded_twice_are_one_frame(lag):
    report = heard(sent(LABELS, STAMPS, 0) + sent(LABELS, STAMPS, lag) + sent(DETECTIONS, STAMPS, 20))
    assert (only(report).run.frames, only(report).run.availability) == (len(STAMPS), 1)
    assert "the stamp of a frame just before" in report.caveats()[0]
