"""Scans that come twice, sensors on another clock, and labels that outpace a sensor."""

import pytest
from monitoring import DETECTIONS, LABELS, LEDGER, PERIOD, WATERMARK, car, feed, finished, objects, only
from samples import LIDAR, MS, SECOND, cloud_bytes, engine_for, write_bag

from corruption_injector.bags.reader import open_bag
from corruption_injector.messages.message import Stream
from robustness_monitor.monitor.monitor import Monitor
from robustness_monitor.monitor.monitor_report import FrameRecord
from robustness_monitor.monitor.settings import MonitorSettings

STAMPS = range(10 * SECOND, 14 * SECOND, PERIOD)
TWICE = STAMPS[9]
# The fault's span, when the second copy comes, when the answer does, and the frame's faults.
COPIES = [
    ("start: 0.95s", 150, 20, []),
    ("start: 0.95s", 600, 20, []),
    ("start: 0.95s", 150, 200, None),
    ("duration: 0.95s", 250, 20, ["f"]),
    ("duration: 0.95s", 150, 200, None),
    ("start: 0s", 150, 200, ["f"]),
]


def faults_of(records):
    (frame,) = (each for each in records if isinstance(each, FrameRecord) and each.stamp == TWICE)
    answer = frame.detectors[DETECTIONS[0]]
    return None if answer.condition == "unknown" else list(answer.faults)


@pytest.mark.parametrize("fault", ["density_decrease", "outage"])
@pytest.mark.parametrize(("span", "again", "answered", "faults"), COPIES)
def test_a_frame_is_under_the_copy_that_answered_it(fault, span, again, answered, faults):
    (engine, records), kept = engine_for(f"[{{id: f, type: {fault}, {span}}}]"), []
    monitor = Monitor(MonitorSettings(sensors=(LIDAR.topic,)), kept.append)
    feed(monitor, WATERMARK, engine.watermark().encode(), STAMPS[0])
    for now in range(STAMPS.start, STAMPS[25], 10 * MS):
        if now == TWICE + again * MS:
            engine.process(LIDAR, cloud_bytes(stamp=TWICE), now)
        if now in STAMPS:
            feed(monitor, LABELS, car(now), now)
            engine.process(LIDAR, cloud_bytes(stamp=now), now)
            feed(monitor, WATERMARK, engine.watermark().encode(), now)
        if now == TWICE + answered * MS:
            feed(monitor, DETECTIONS, car(TWICE), now)
        while records:
            feed(monitor, LEDGER, records.pop(0).encode(), now)
    finished(monitor)
    assert faults_of(kept) == faults


@pytest.mark.parametrize("fault", ["density_decrease", "outage", "duplicate, severity: 5"])
@pytest.mark.parametrize(("answered", "clean", "unknown"), [(20, 10, 0), (200, 9, 1)])
def test_a_bag_tells_its_copies_apart_too(cli, tmp_path, fault, answered, clean, unknown):
    rows = [(LIDAR, TWICE + 150 * MS, cloud_bytes(stamp=TWICE))]
    for now in STAMPS[:20]:
        rows += [(Stream.of(*LABELS), now, car(now)), (LIDAR, now, cloud_bytes(stamp=now))]
    (tmp_path / "s.yaml").write_text(f"faults: [{{type: {fault}, topic: {LIDAR.topic}, start: 0.95s}}]")
    cli("corrupt", bag_of(tmp_path / "a", rows), tmp_path / "b", "--scenario", tmp_path / "s.yaml").ok()
    with open_bag(tmp_path / "b") as bag:
        rows = [*bag.messages(), *((Stream.of(*DETECTIONS), t + answered * MS, car(t)) for t in STAMPS[:20])]
    said = cli("monitor", bag_of(tmp_path / "c", rows), "--json", "--sensor", LIDAR.topic)
    (detector,) = said.json()["detectors"]
    frames = [each["run"]["frames"] for each in detector["conditions"]]
    assert (frames, sum(detector["unknown"].values())) == ([clean, 10], unknown)


def bag_of(path, rows):
    return write_bag(path, sorted(rows, key=lambda each: each[1]))


def traffic(stamp, time):
    """One car that keeps its distance, and two that do not."""
    seconds = (time - STAMPS.start) / SECOND
    return objects(stamp, ("car", 9, 0, 1), ("car", 35 - 8 * seconds, 4, 1), ("car", 7 * seconds, -4, 1))


def drive(offset=0, lag=0, late=0):
    """The sensor's clock is `offset` ahead, its boxes are `lag` old, and the labels come `late`."""
    labels = [(Stream.of(*LABELS), now + late * MS, traffic(now, now)) for now in STAMPS]
    found = [(Stream.of(*DETECTIONS), t + 20 * MS, traffic(t + offset * MS, t - lag * MS)) for t in STAMPS]
    return labels + found


def monitored(rows, **settings):
    monitor = Monitor(MonitorSettings(**settings))
    for stream, time, data in sorted(rows, key=lambda each: each[1]):
        feed(monitor, (stream.topic, stream.msgtype), data, time)
    return finished(monitor)


@pytest.mark.parametrize("offset", [1000, -1000, 2000, 300, -500])
def test_a_sensor_on_another_clock_gets_no_score_and_the_offset(offset):
    detector = only(monitored(drive(offset)))
    ((cause, frames),) = detector.left_out.items()
    assert (detector.run, detector.conditions, frames) == (None, [], len(STAMPS))
    assert f"{abs(offset) / 1000:.2f} s {'ahead of' if offset > 0 else 'behind'} the labels'" in cause


@pytest.mark.parametrize("offset", [1000, -1000])
def test_score_refuses_a_sensor_on_another_clock(cli, tmp_path, offset):
    said = cli("score", "--protocol=waymo", "--detections", bag_of(tmp_path / "a", drive(offset)))
    assert (said.status, said.out, "1.00 s" in " ".join(said.err.split())) == (2, "", True)


def test_labels_that_are_only_late_are_scored():
    report = monitored(drive(late=1000))
    assert (only(report).run.ap, report.warnings) == (1, [])


def test_boxes_that_are_really_old_keep_their_score_and_get_the_reason():
    report = monitored(drive(lag=1000))
    assert only(report).run.recall == pytest.approx(1 / 3)
    assert "fit the labels of 1.00 s before" in report.warnings[0]


def paced(label_period, answer_period, scan_period=None):
    def rows(stream, period, make, lag=0):
        times = range(STAMPS.start, STAMPS[20], period * MS) if period else ()
        return [(stream, now + lag, make(stamp=now)) for now in times]

    found = rows(Stream.of(*DETECTIONS), answer_period, car, 20 * MS)
    return rows(Stream.of(*LABELS), label_period, car) + found + rows(LIDAR, scan_period, cloud_bytes)


@pytest.mark.parametrize(("scan_period", "recall"), [(100, 1), (50, 0.5), (None, None)])
def test_labels_between_answers_are_misses_only_if_the_sensor_had_a_frame(cli, tmp_path, scan_period, recall):
    bag = bag_of(tmp_path / "a", paced(50, 100, scan_period))
    (detector,) = cli("monitor", bag, "--json").json()["detectors"]
    assert (detector["run"] and detector["run"]["recall"]) == recall
    said = cli("score", "--protocol=waymo", "--detections", bag)
    assert (said.status, "20 Hz" in said.err) == ((0, False) if recall else (2, True))


def test_labels_at_10_hz_are_a_sensors_frames():
    assert only(monitored(paced(100, 200))).run.recall == 0.5


def test_stamps_of_the_time_of_publication_are_no_second_clock():
    def passing(stamp, now):
        return car(stamp, 35 - 3 * (now // PERIOD % 10))

    labels = [(Stream.of(*LABELS), now, passing(now, now)) for now in STAMPS]
    found = [(Stream.of(*DETECTIONS), now + 60 * MS, passing(now + 60 * MS, now)) for now in STAMPS]
    report = monitored(labels + found)
    assert (only(report).run.availability, "must copy the header stamp" in report.warnings[0]) == (0, True)
