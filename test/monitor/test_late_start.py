"""Live, a detector may start after the monitor, and after a fault."""

from monitoring import chain, only, summary

from robustness_monitor.monitor.pairing import NOT_STARTED

SENSORS = ("/lidar/points",)


def live(fault, lost):
    return chain(f"[{{topic: /lidar/points, {fault}}}]", lost=lost, is_live=True, sensors=SENSORS)


def test_frames_before_its_first_answer_are_unknown_under_a_fault_too():
    report = live("type: gaussian_noise_lidar", lost=[*range(1, 11), 20])
    assert (summary(report), only(report).unknown) == ([("gaussian_noise_lidar", 20, 0.95)], {NOT_STARTED: 10})


def test_a_detector_that_a_fault_silences_from_the_start_has_no_score():
    detector = only(live("type: gaussian_noise_lidar", lost=range(1, 31)))
    assert (detector.run, detector.current, detector.unknown) == (None, "unknown", {NOT_STARTED: 30})


def test_an_outage_from_the_start_is_missed_whether_or_not_it_has_started():
    report = live("type: drop, params: {fraction: 1}", lost=())
    assert (summary(report), only(report).unknown) == ([("drop", 30, 0)], {})


def test_dropping_some_frames_before_its_start_does_not_read_as_an_outage():
    report = live("type: drop, params: {fraction: 0.3}", lost=range(1, 31))
    assert only(report).unknown[NOT_STARTED] >= 28
