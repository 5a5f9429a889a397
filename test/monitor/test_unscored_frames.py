"""Late labels, and frames that cannot be scored, must not hide what a fault costs."""

import sys

import numpy as np
import pytest
from monitoring import DETECTIONS, LABELS, LEDGER, PERIOD, WATERMARK, car, feed, finished, objects, only
from samples import LIDAR, MS, SECOND, engine_for, scan_bytes, tf_bytes, write_bag
from sweeping import DETECTOR

from corruption_injector.bags.reader import open_bag
from corruption_injector.messages import types
from corruption_injector.messages.message import Stream
from robustness_monitor.experiments.results import read_sweep
from robustness_monitor.experiments.store import is_whole
from robustness_monitor.monitor.clock_offset import ClockOffset, Sighting
from robustness_monitor.monitor.decoding import Decoder
from robustness_monitor.monitor.monitor import Monitor
from robustness_monitor.monitor.settings import MonitorSettings

pytestmark = pytest.mark.usefixtures("in_threads")

STAMPS = range(10 * SECOND, 13 * SECOND, PERIOD)
SCAN = np.random.default_rng(0).uniform(1, 9, (600, 4)).astype("<f4")
TF = Stream.of("/tf", types.TF_MESSAGE)
HARMLESS = "type: density_decrease, params: {fraction: 0.1}"


def drive(path, *, labels_late=0, scans_late=0, labelled=STAMPS, located=None, more=()):
    """With `located`, the labels are in the map, and tf places the LiDAR at those stamps."""
    frame = "lidar" if located is None else "map"
    rows = [(Stream.of(*LABELS), now + labels_late * MS, car(now, frame=frame)) for now in labelled]
    rows += [(LIDAR, now + scans_late * MS, scan_bytes(SCAN, now)) for now in STAMPS]
    rows += [(TF, now, tf_bytes(("map", "lidar", 0.0), stamp=now)) for now in located or ()]
    return write_bag(path / "bag", sorted([*rows, *more], key=lambda each: each[1]))


@pytest.fixture
def scenario(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "code")
    monkeypatch.delitem(sys.modules, "seeing", raising=False)
    (tmp_path / "code").mkdir()
    (tmp_path / "code/seeing.py").write_text(DETECTOR)

    def write(fault):
        (tmp_path / "f.yaml").write_text(f"faults: [{{id: f, {fault}}}]")
        return "--scenario", tmp_path / "f.yaml"

    return write


@pytest.fixture
def sweep(cli, tmp_path, scenario):
    def run(bag, fault):
        (tmp_path / "gate.yaml").write_text("requirements: [{least_ap: 0.8}]")
        options = "--detector=seeing:detect", "--severity=5", "--refine=0", "--require", tmp_path / "gate.yaml"
        said = cli("sweep", bag, *scenario(fault), *options, "--out", tmp_path / "out")
        result = read_sweep(tmp_path / "out")
        return said.status, result.detectors[0].faults["f"].points[0], " ".join(result.warnings)

    return run


@pytest.fixture
def detected(cli, tmp_path, scenario):
    def run(bag, fault, *options):
        cli("corrupt", bag, tmp_path / "faulted", *scenario(fault), *options).ok()
        cli("detect", tmp_path / "faulted", tmp_path / "detected", "--detector=seeing:detect").ok()
        return tmp_path / "detected"

    return run


def delay(latency, start="1s"):
    return f"type: delay, topic: {LIDAR.topic}, start: {start}, params: {{latency: {latency}ms, jitter: 0ms}}"


@pytest.mark.parametrize(
    ("labels_late", "scans_late", "latency", "share"),
    [
        (250, 0, 500, 0),
        (400, 400, 200, 1),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in ((600, 0, 500, 0), (250, 0, 200, 1), (1500, 0, 200, 1))
        ),
    ],
)
def test_a_delay_counts_from_the_sensors_message(
    cli, tmp_path, sweep, detected, labels_late, scans_late, latency, share
):
    bag = drive(tmp_path, labels_late=labels_late, scans_late=scans_late)
    status, point, _ = sweep(bag, delay(latency))
    assert (status, point.ap, point.availability, point.clean_ap) == (1 - share, share, share, 1)
    (detector,) = cli("monitor", detected(bag, delay(latency)), "--json").json()["detectors"]
    assert [each["run"]["availability"] for each in detector["conditions"]] == [1, share]


@pytest.mark.parametrize(("scans_late", "availability"), [(0, 0), (250, 1)])
def test_late_labels_do_not_excuse_a_slow_detector(cli, tmp_path, scans_late, availability):
    answers = [(Stream.of(*DETECTIONS), now + 500 * MS, car(now)) for now in STAMPS]
    bag = drive(tmp_path, labels_late=250, scans_late=scans_late, more=answers)
    assert cli("monitor", bag, "--json").json()["detectors"][0]["run"]["availability"] == availability


@pytest.mark.parametrize(
    ("bag", "schedule", "ap", "cause"),
    [
        ({"located": STAMPS[:8]}, "", None, "faulted frames could not be scored"),
        ({"located": STAMPS[:20]}, ", ramp: 3s", None, "the fault rose to severity"),
        ({"labelled": STAMPS[:20]}, ", ramp: 3s", None, "the fault rose to severity"),
        ({"labelled": STAMPS[:12]}, ", start: 1s", None, "16 of the 20 faulted messages fell where"),
        ({"labelled": STAMPS[:8]}, "", 1, "20 of the 30 faulted messages fell where"),
    ],
)
def test_a_small_part_of_a_fault_passes_no_gate(tmp_path, sweep, bag, schedule, ap, cause):
    status, point, warnings = sweep(drive(tmp_path, **bag), HARMLESS + schedule)
    assert (status, point.ap, cause in point.cause, cause in warnings) == (1, ap, True, True)
    assert [is_whole(each) for each in (tmp_path / "out/cells").iterdir()] == [True, True]


@pytest.mark.parametrize("bag", [{"located": STAMPS[5:-1]}, {"labelled": STAMPS[::5]}])
def test_sparse_labels_and_a_few_frames_without_tf_still_pass(tmp_path, sweep, bag):
    status, point, _ = sweep(drive(tmp_path, **bag), f"{HARMLESS}, ramp: 3s")
    assert (status, point.ap, point.cause) == (0, 1, None)


OUTAGE = "type: outage, start: 0.95s, duration: 1s"


def test_an_outage_that_takes_tf_leaves_its_row_and_no_score_for_the_run(cli, tmp_path, detected):
    bag = detected(drive(tmp_path, located=STAMPS), OUTAGE)
    report = cli("monitor", bag, "--json", "--out", tmp_path / "run").json()
    (detector,) = report["detectors"]
    rows = [(each["name"], each["run"]["ap"], each["run"]["availability"]) for each in detector["conditions"]]
    assert rows == [("clean", 1, 1), ("f", None, 0), ("after f", 1, 1)]
    run = detector["run"]
    assert (run["ap"], run["recall"], run["availability"]) == (None, None, pytest.approx(2 / 3))
    assert ([each["fault"] for each in detector["episodes"]], detector["scenes"]) == (["f"], {})
    assert "no accuracy for the whole run" in report["warnings"][0]
    assert "10 of the 10 frames under f" in " ".join(cli("monitor", bag).ok().err.split())
    cli("report", tmp_path / "run", "--no-pictures").ok()
    said = cli("score", "--protocol=nuscenes", "--detections", bag)
    assert (said.status, said.out, "10 of the 10 frames under f" in " ".join(said.err.split())) == (2, "", True)


def test_with_the_true_tf_that_outage_costs_its_frames(cli, tmp_path, detected):
    bag = detected(drive(tmp_path, located=STAMPS), OUTAGE, "--keep-clean")
    assert cli("monitor", bag, "--json").json()["detectors"][0]["run"]["recall"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("fault", "since", "offset"),
    [("stuck_frame", 0, None), ("temporal_misalignment", 0, None), ("fog", 20, None), ("fog", 0, SECOND)],
)
def test_boxes_that_a_fault_made_old_prove_no_second_clock(fault, since, offset):
    """The labels come 1 s late, and from frame `since` the boxes are as old, as those of a tracker may be."""
    clock, decoder = ClockOffset(300 * MS), Decoder(MonitorSettings())
    for index in range(100):
        now, is_faulted = STAMPS[0] + index * PERIOD, index >= since
        rows = [("car", index - 10 * is_faulted, y, 1) for y in (-5, 0, 5)]
        clock.add_answer(decoder.decode(*DETECTIONS, objects(now, *rows)), now)
        centres = np.array([(index, y, 0.0) for y in (-5, 0, 5)])
        faults = frozenset([fault] * is_faulted)
        clock.add_labels(Sighting(now, now + SECOND, centres, 2.0, False, faults), has_faults=is_faulted)
    clock.finish()
    assert clock.proven == offset


def on_a_clock_ahead(path, ahead, more=(), since=0):
    """Nothing moves, so only the times of arrival can tell."""
    rows = [(Stream.of(*LABELS), now, car(now)) for now in STAMPS]
    rows += [(LIDAR, now, scan_bytes(SCAN, now + ahead * MS * (now >= STAMPS[since]))) for now in STAMPS]
    return write_bag(path / "bag", sorted([*rows, *more], key=lambda each: each[1]))


@pytest.mark.parametrize(("ahead", "since"), [(100, 0), (400, 9)])
def test_a_sensor_clock_that_is_ahead_hides_no_delay_from_a_sweep(cli, tmp_path, scenario, ahead, since):
    options = *scenario(delay(800)), "--detector=seeing:detect", "--severity=5", "--refine=0"
    said = cli("sweep", on_a_clock_ahead(tmp_path, ahead, since=since), *options, "--out", tmp_path / "out")
    assert (said.status, "its clock is ahead of the labels'" in " ".join(said.err.split())) == (2, True)


@pytest.mark.parametrize("fault", [HARMLESS, f"type: delay, topic: {LIDAR.topic}, params: {{latency: 800ms}}"])
def test_nor_from_the_monitor(cli, tmp_path, detected, fault):
    (detector,) = cli("monitor", detected(on_a_clock_ahead(tmp_path, 600), fault), "--json").json()["detectors"]
    assert detector["run"] is None
    assert "at least 0.60 s before their stamps" in " ".join(detector["left_out"])


def test_stamps_that_a_fault_put_ahead_are_scored(cli, tmp_path, detected):
    bag = detected(drive(tmp_path), f"type: stamp_offset, topic: {LIDAR.topic}, params: {{offset: 500ms}}")
    assert cli("monitor", bag, "--json").json()["detectors"][0]["run"]["frames"] == len(STAMPS)


def test_a_detector_that_forecasts_the_next_frames_is_scored(cli, tmp_path):
    forecasts = [(Stream.of(*DETECTIONS), now - 200 * MS, car(now)) for now in STAMPS]
    bag = on_a_clock_ahead(tmp_path, 0, forecasts)
    assert cli("monitor", bag, "--json").json()["detectors"][0]["run"]["ap"] == 1


@pytest.mark.parametrize(("behind", "late", "offset"), [(5, 5, -500 * MS), (0, 5, None), (20, 20, -2 * SECOND)])
def test_a_clock_that_is_behind_shows_beside_traffic_that_keeps_pace(behind, late, offset):
    """Of four cars, one passes. Its sensor is late by some frames, or its clock is behind by them."""
    clock, decoder = ClockOffset(300 * MS), Decoder(MonitorSettings())

    def places(index):
        return [(10.0, -10), (10.0, 0), (10.0, 10), (index * 2.5, 20)]

    for index in range(60):
        now = STAMPS[0] + index * PERIOD
        rows = [("car", x, y, 1) for x, y in places(index - late + behind)]
        clock.add_answer(decoder.decode(*DETECTIONS, objects(now - late * PERIOD, *rows)), now)
        clock.add_labels(Sighting(now, now, np.pad(places(index), ((0, 0), (0, 1))), 2.0), has_faults=False)
        clock.add_ages(now, 0, late * PERIOD)
    clock.finish()
    assert clock.proven == offset


def test_a_slow_detector_hides_no_sensor_clock_that_is_ahead(cli, tmp_path):
    answers = [(Stream.of(*DETECTIONS), now + 600 * MS, car(now + 400 * MS)) for now in STAMPS]
    (detector,) = cli("monitor", on_a_clock_ahead(tmp_path, 400, answers), "--json").json()["detectors"]
    assert (detector["run"], "0.40 s before their stamps" in " ".join(detector["left_out"])) == (None, True)


@pytest.mark.parametrize("recorder", [0, -200, -500, 3_600_000])
@pytest.mark.parametrize(("slow", "availability"), [(100, 1), (400, 0)])
def test_the_recorders_clock_changes_no_deadline_or_latency(cli, tmp_path, recorder, slow, availability):
    """The labels come 200 ms late, and the cars move at 5 m/s."""
    rows = [(LIDAR, now, scan_bytes(SCAN, now)) for now in STAMPS]
    rows += [(Stream.of(*LABELS), now + 200 * MS, moving(now)) for now in STAMPS]
    rows += [(Stream.of(*DETECTIONS), now + slow * MS, moving(now)) for now in STAMPS]
    run = cli("monitor", recorded(tmp_path / "bag", rows, recorder), "--json").json()["detectors"][0]["run"]
    assert (run["availability"], run["latency_ms"]["median"]) == (availability, slow)


def moving(now):
    return objects(now, *(("car", 5 + (now - STAMPS[0]) / SECOND * 5, y, 1) for y in (-5, 0, 5)))


def recorded(path, rows, recorder):
    rows = [(stream, time + recorder * MS, data) for stream, time, data in rows]
    return write_bag(path, sorted(rows, key=lambda row: row[1]))


@pytest.mark.parametrize(("recorder", "labels_late"), [(-200, 200), (-500, 600), (-1000, 600), (-60, 100)])
@pytest.mark.parametrize(("slow", "availability"), [(50, 1), (120, 0)])
def test_a_recorder_that_is_behind_hides_no_short_delay(
    cli, tmp_path, scenario, recorder, labels_late, slow, availability
):
    rows = [(LIDAR, now, scan_bytes(SCAN, now)) for now in STAMPS]
    rows += [(Stream.of(*LABELS), now + labels_late * MS, moving(now)) for now in STAMPS]
    fault = delay(200, "0s")
    cli("corrupt", recorded(tmp_path / "a", rows, recorder), tmp_path / "b", *scenario(fault)).ok()
    with open_bag(tmp_path / "b") as bag:
        rows = [(each.stream, each.time, each.data) for each in bag.messages()]
    rows += [(Stream.of(*DETECTIONS), now + (recorder + 200 + slow) * MS, moving(now)) for now in STAMPS]
    said = cli("monitor", recorded(tmp_path / "c", rows, 0), "--json", "--sensor", LIDAR.topic)
    assert said.json()["detectors"][0]["run"]["availability"] == availability


@pytest.mark.parametrize("behind", [0, 500, 900])
@pytest.mark.parametrize(("slow", "availability"), [(50, 1), (150, 0)])
def test_nor_does_a_live_clock_that_is_behind(behind, slow, availability):
    """Only the ledger tells when the scans came. They are delayed by 200 ms, and the labels by 600."""
    fault, inputs = f"{{{delay(200, '0s')}}}", [(LIDAR, 0, scan_at)]
    found = behind_an_injector(fault, inputs, labels_late=600, slow=200 + slow, behind=behind, boxes=moving)
    assert found == availability


@pytest.mark.parametrize(("recorder", "labels_late"), [(-5000, 600), (3_600_000, 600), (-100, 50)])
def test_an_answer_that_comes_before_its_labels_has_its_latency(cli, tmp_path, recorder, labels_late):
    rows = [(LIDAR, now, scan_bytes(SCAN, now)) for now in STAMPS]
    rows += [(Stream.of(*LABELS), now + labels_late * MS, car(now)) for now in STAMPS]
    rows += [(Stream.of(*DETECTIONS), now + 20 * MS, car(now)) for now in STAMPS]
    run = cli("monitor", recorded(tmp_path / "bag", rows, recorder), "--json").json()["detectors"][0]["run"]
    assert (run["ap"], run["latency_ms"]["median"]) == (1, 20)


@pytest.mark.parametrize(("slow", "is_warned"), [(200, False), (600, True)])
def test_answers_that_only_late_labels_excuse_get_a_warning(cli, tmp_path, slow, is_warned):
    rows = [(Stream.of(*LABELS), now + 600 * MS, car(now)) for now in STAMPS]
    rows += [(Stream.of(*DETECTIONS), now + slow * MS, car(now)) for now in STAMPS]
    warnings = cli("monitor", recorded(tmp_path / "bag", rows, 0), "--json").json()["warnings"]
    assert ["the labels were late too" in each for each in warnings] == [True] * is_warned


def test_the_scans_start_the_deadline_though_only_another_input_is_named(cli, tmp_path):
    answers = [(Stream.of(*DETECTIONS), now + 500 * MS, car(now)) for now in STAMPS]
    bag = drive(tmp_path, labels_late=600, located=STAMPS, more=answers)
    said = cli("monitor", bag, "--json", "--sensor", TF.topic)
    assert said.json()["detectors"][0]["run"]["availability"] == 0


def behind_an_injector(fault, inputs, *, labels_late, slow, behind=0, boxes=car):
    """Return the live availability. `inputs` are each sensor's stream, lateness and maker of messages."""
    engine, records = engine_for(f"[{fault}]")
    monitor = Monitor(MonitorSettings(sensors=tuple(stream.topic for stream, _, _ in inputs)))
    for true in range(STAMPS.start - PERIOD, STAMPS.stop + 2 * SECOND, 10 * MS):
        engine.tick(now := true - behind * MS)
        if not now % PERIOD:
            feed(monitor, WATERMARK, engine.watermark().encode(), now)
        for stream, late, make in inputs:
            if (stamp := true - late * MS) in STAMPS:
                engine.process(stream, make(stamp), now)
        for topic, late in ((LABELS, labels_late), (DETECTIONS, slow)):
            if (stamp := true - late * MS) in STAMPS:
                feed(monitor, topic, boxes(stamp), now)
        while records:
            feed(monitor, LEDGER, records.pop(0).encode(), now)
    return only(finished(monitor)).run.availability


def scan_at(stamp):
    return scan_bytes(SCAN, stamp)


@pytest.mark.parametrize("labels_late", [10, 150, 600])
@pytest.mark.parametrize(("slow", "availability"), [(300, 1), (330, 0)])
def test_a_clean_scan_starts_the_deadline_when_it_came_and_not_at_the_next_watermark(
    labels_late, slow, availability
):
    inputs = [(LIDAR, 10, scan_at)]
    assert behind_an_injector("", inputs, labels_late=labels_late, slow=slow) == availability


@pytest.mark.parametrize("second_late", [20, 270])
@pytest.mark.parametrize(("latency", "availability"), [(200, 1), (500, 0)])
def test_a_late_second_sensor_excuses_no_delay_on_the_first(second_late, latency, availability):
    inputs = [(LIDAR, 10, scan_at), (Stream.of("/rear/points", LIDAR.msgtype), second_late, scan_at)]
    fault = f"{{{delay(latency, '0s')}}}"
    slow = max(10 + latency, second_late) + 20
    assert behind_an_injector(fault, inputs, labels_late=600, slow=slow) == availability


@pytest.mark.parametrize(("slow", "availability"), [(280, 1), (380, 0)])
def test_a_delay_on_tf_gives_the_scan_no_more_time(slow, availability):
    inputs = [(LIDAR, 10, scan_at), (TF, 0, lambda stamp: tf_bytes(("map", "lidar", 0.0), stamp=stamp))]
    fault = "{type: delay, topic: /tf, params: {latency: 370ms, jitter: 0ms}}"
    assert behind_an_injector(fault, inputs, labels_late=150, slow=slow) == availability
