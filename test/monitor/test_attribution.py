"""Each frame is put under its own condition, or under none."""

from dataclasses import replace

import numpy as np
import pytest
from monitoring import (
    CLEAN,
    DETECTIONS,
    LABELS,
    LEDGER,
    PERIOD,
    WATERMARK,
    car,
    chain,
    feed,
    finished,
    only,
    summary,
)
from samples import LIDAR, MS, SECOND, cloud_bytes, engine_for, read_bag, write_bag

from corruption_injector.bags.bag_rig import read_rig
from corruption_injector.bags.playlist import stale_detections
from corruption_injector.bags.reader import open_bag
from corruption_injector.bags.recorded_ledger import RecordedLedger
from corruption_injector.engine.ledger import read_ledger
from corruption_injector.messages import types
from corruption_injector.messages.cdr import encode_clock
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.objects import Objects
from robustness_monitor.experiments.gate.requirements import Requirement, holds
from robustness_monitor.experiments.results import Point, read_sweep
from robustness_monitor.monitor.monitor import Monitor
from robustness_monitor.monitor.monitor_report import FrameRecord
from robustness_monitor.monitor.provenance import Provenance
from robustness_monitor.monitor.settings import MonitorSettings

OTHER = replace(LIDAR, topic="/rear/points")
FRAMES = 40


def conditions(report):
    return [(each["name"], each["run"]["frames"]) for each in report["detectors"][0]["conditions"]]


def scenario(tmp_path, faults):
    (tmp_path / "s.yaml").write_text(f"faults: {faults}")
    return "--scenario", tmp_path / "s.yaml"


def scans(path, shift=0, more=()):
    rows = [*more]
    for now in range(SECOND, SECOND + FRAMES * PERIOD, PERIOD):
        rows += [(Stream.of(*LABELS), now, car(now)), (LIDAR, now + shift, cloud_bytes(stamp=now + shift))]
        rows.append((OTHER, now, cloud_bytes(stamp=now)))
    return write_bag(path, sorted(rows, key=lambda each: each[1]))


def detected(source, path, frame="lidar", late=0, restamp=0, keeps=lambda message: True):
    """With a user's perfect detector on the front LiDAR."""
    with open_bag(source) as bag:
        rows = list(filter(keeps, bag.messages()))
    own = [each for each in rows if each.topic == LIDAR.topic]
    rows += [(Stream.of(*DETECTIONS), each.time + late, car(each.stamp + restamp, frame=frame)) for each in own]
    return write_bag(path, sorted(rows, key=lambda each: each[1]))


@pytest.mark.parametrize("seed", range(25))
def test_a_frames_condition_is_right_or_unknown_whatever_comes_when(seed):
    rng = np.random.default_rng(seed)
    shift, lag = int(rng.integers(-45, 45)) * MS, int(rng.choice([0, 300, 900, 2000, 5000])) * MS
    loss, labels = rng.choice([0, 0, 0.05]), (str(rng.choice(["/labels", "/truth"])), LABELS[1])
    own = f"{{type: drop, id: own, topic: {LIDAR.topic}, probability: 0.5}}"
    faults = f"[{own}, {{type: drop, topic: {OTHER.topic}}}]"
    (engine, records), truth, frames = engine_for(faults, seed), {}, []
    events = [(0, WATERMARK, engine.watermark().encode())]
    events.append((0, (DETECTIONS[0] + "/inputs", types.STRING), Provenance(inputs=(LIDAR.topic,)).encode()))
    for index in range(FRAMES + 10):
        now, first = SECOND + index * PERIOD, len(records)
        engine.process(OTHER, cloud_bytes(stamp=now), now)
        if engine.process(LIDAR, cloud_bytes(stamp=now + shift), now + 50 * MS):
            events.append((now + int(rng.integers(50, 280)) * MS, DETECTIONS, car(now + shift)))
        if index < FRAMES:
            events.append((now, labels, car(now)))
            truth[now] = {"own"} if any(each.topic == LIDAR.topic for each in records[first:]) else set()
        sent = [(LEDGER, each) for each in records[first:] if rng.random() >= loss]
        events += [
            (now + 50 * MS + lag + int(rng.integers(250)) * MS, topic, each.encode()) for topic, each in sent
        ]
        events.append((now + 50 * MS + lag, WATERMARK, engine.watermark().encode()))
    monitor = Monitor(MonitorSettings(labels[0]), frames.append)
    for now, topic, data in sorted(events, key=lambda each: each[0]):
        feed(monitor, topic, data, max(now, SECOND))
    finished(monitor)
    answers = {each.stamp: each.detectors[DETECTIONS[0]] for each in frames if isinstance(each, FrameRecord)}
    known = {stamp: set(each.faults) for stamp, each in answers.items() if each.condition != "unknown"}
    assert (len(answers), known) == (FRAMES, {stamp: truth[stamp] for stamp in known})
    assert len(known) == FRAMES or loss or lag > 3 * SECOND


def test_frames_after_the_injector_died_are_unknown():
    (engine, _), monitor = engine_for("[]"), Monitor(MonitorSettings())
    for index in range(FRAMES):
        now = SECOND + index * PERIOD
        if index < 20:
            feed(monitor, WATERMARK, engine.watermark().encode(), now)
            engine.process(LIDAR, cloud_bytes(stamp=now), now)
            feed(monitor, DETECTIONS, car(now), now)
        feed(monitor, LABELS, car(now), now)
    report = finished(monitor)
    assert (summary(report), sum(only(report).unknown.values())) == ([("clean", 16, 1)], 24)


@pytest.mark.parametrize("late", [250 * MS, 350 * MS, 900 * MS])
def test_a_slow_clean_detector_changes_no_condition(cli, tmp_path, late):
    stamps = range(SECOND, SECOND + FRAMES * PERIOD, PERIOD)
    clean = scans(tmp_path / "a", more=[(Stream.of(*CLEAN), now + late, car(now)) for now in stamps])
    cli("corrupt", clean, tmp_path / "b", *scenario(tmp_path, "[{type: fog, start: 1s, duration: 1s}]")).ok()
    report = cli(
        "monitor", detected(tmp_path / "b", tmp_path / "c", late=late), "--clean", CLEAN[0], "--json"
    ).json()
    assert conditions(report) == [("clean", 10), ("fog", 10), ("after fog", 20)]


@pytest.mark.parametrize("shift", [35 * MS, -35 * MS])
def test_a_sensor_that_is_out_of_step_with_the_labels_answers_under_its_fault(cli, tmp_path, shift):
    cli("corrupt", scans(tmp_path / "a", shift), tmp_path / "b", f"--fault=fog@{LIDAR.topic}").ok()
    report = cli("monitor", detected(tmp_path / "b", tmp_path / "c"), "--json").json()
    assert (conditions(report), report["detectors"][0]["run"]["availability"]) == ([("fog", FRAMES)], 1)


def test_a_fault_on_a_sensor_that_may_not_be_read_is_unknown_until_that_is_said(cli, tmp_path):
    rear = [(replace(LIDAR, topic="/roof/points"), SECOND, cloud_bytes(stamp=SECOND))]
    cli("corrupt", scans(tmp_path / "a", more=rear), tmp_path / "b", f"--fault=fog@{OTHER.topic}").ok()
    with open_bag(tmp_path / "b") as bag:
        rows = [
            each.with_data(each.data.replace(b"lidar\0", b"other\0")) if each.topic == OTHER.topic else each
            for each in bag.messages()
        ]
    bag = detected(write_bag(tmp_path / "c", rows), tmp_path / "d")
    assert sum(cli("monitor", bag, "--json").json()["detectors"][0]["unknown"].values()) == FRAMES
    assert conditions(cli("monitor", bag, "--json", "--sensor", LIDAR.topic).json()) == [("clean", FRAMES)]


@pytest.mark.parametrize("cut", [(2 * SECOND, 3 * SECOND), (3 * SECOND, 9 * SECOND), (0, 9 * SECOND)])
def test_frames_where_a_bags_ledger_was_cut_are_never_clean(cli, tmp_path, cut):
    cli("corrupt", scans(tmp_path / "a"), tmp_path / "b", "--fault=fog").ok()
    bag = detected(
        tmp_path / "b",
        tmp_path / "c",
        keeps=lambda each: each.topic != LEDGER[0] or not cut[0] <= each.time < cut[1],
    )
    report = cli("monitor", bag, "--json").json()
    unknown = sum(report["detectors"][0]["unknown"].values())
    assert unknown >= 10
    assert conditions(report) == [("fog", FRAMES - unknown)] * (unknown < FRAMES)


def test_detections_from_before_the_faults_are_refused_and_not_played(cli, tmp_path):
    cli("corrupt", detected(scans(tmp_path / "a"), tmp_path / "b"), tmp_path / "c", "--fault=fog").ok()
    assert "before the faults" in " ".join(cli("monitor", tmp_path / "c").err.split())
    assert "before the faults" in " ".join(
        cli("score", "--protocol=waymo", "--detections", tmp_path / "c").err.split()
    )
    with open_bag(tmp_path / "c") as bag:
        assert [each.name for each in stale_detections(bag, RecordedLedger(bag))] == [DETECTIONS[0]]


@pytest.mark.parametrize("is_scan_faulted", [True, False])
def test_a_fault_on_older_detections_does_not_hide_one_on_their_sensor(cli, tmp_path, is_scan_faulted):
    bag, faults = tmp_path / "c", [f"--fault=delay:1@{DETECTIONS[0]}", *["--fault=fog"] * is_scan_faulted]
    cli("corrupt", detected(scans(tmp_path / "a"), tmp_path / "b"), bag, *faults).ok()
    for command in (("monitor", bag), ("score", "--protocol=waymo", "--detections", bag)):
        if is_scan_faulted:
            assert "before the faults" in " ".join(cli(*command).err.split())
        else:
            cli(*command).ok()
    with open_bag(bag) as opened:
        assert len(stale_detections(opened, RecordedLedger(opened))) == is_scan_faulted


def test_detections_from_before_the_faults_are_not_fused(cli, tmp_path):
    cli("corrupt", detected(scans(tmp_path / "a"), tmp_path / "b"), tmp_path / "c", "--fault=fog").ok()
    cli("detect", tmp_path / "c", tmp_path / "d", "--topic=/lidar/points", "--output=/new").ok()
    fused = cli("fuse", tmp_path / "d", tmp_path / "e", "--source=new=/new", f"--source=old={DETECTIONS[0]}")
    assert f"{DETECTIONS[0]} was recorded before the faults" in " ".join(fused.err.split())
    assert not (tmp_path / "e").exists()


def test_detections_stamped_at_publication_are_pointed_out(cli, tmp_path):
    bag = detected(scans(tmp_path / "a"), tmp_path / "b", late=60 * MS, restamp=60 * MS)
    report = cli("monitor", bag, "--json").json()
    assert (report["detectors"][0]["run"]["ap"], "stamp of 40 frames" in report["warnings"][0]) == (0, True)
    assert "header stamp" in " ".join(cli("score", "--protocol=waymo", "--detections", bag).err.split())


def test_a_camera_fault_does_not_reach_our_lidar_detector(cli, drive_bag, tmp_path):
    cli("corrupt", drive_bag, tmp_path / "a", "--fault=black_frame:5").ok()
    cli("detect", tmp_path / "a", tmp_path / "b").ok()
    assert conditions(cli("monitor", tmp_path / "b", "--json").json()) == [("clean", 20)]


def test_a_misaligned_mount_is_not_taken_for_the_truth(cli, drive_bag, tmp_path):
    """The detector is perfect, in the body's frame, so only a faulted tf in the monitor could cost it."""
    with open_bag(drive_bag) as bag:
        clean = write_bag(tmp_path / "a", bag.messages(map(bag.find, ("/labels", "/tf", "/tf_static"))))
    cli(
        "corrupt",
        clean,
        tmp_path / "b",
        *scenario(tmp_path, "[{type: spatial_misalignment, params: {frame: lidar, yaw: 10}}]"),
    ).ok()
    with open_bag(clean) as before, open_bag(tmp_path / "b") as after:
        mount, rows = read_rig(before).transform("base_link", "lidar", 0), list(after.messages())
    for _, time, data in read_bag(clean, "/labels"):
        labels = Objects.decode(data)
        found = replace(
            labels, header=replace(labels.header, frame_id="base_link"), boxes=labels.boxes.transformed(mount)
        )
        rows.append(Message(Stream.of(*DETECTIONS), time, found.encode()))
    report = cli(
        "monitor", write_bag(tmp_path / "c", sorted(rows, key=lambda each: each.time)), "--json"
    ).json()
    assert (conditions(report), report["detectors"][0]["run"]["ap"]) == ([("spatial_misalignment", 20)], 1)


@pytest.mark.slow
def test_the_monitor_on_a_bag_agrees_with_the_sweeps_cell(cli, drive_bag, tmp_path):
    cli("corrupt", drive_bag, tmp_path / "a", "--fault=density_decrease:5").ok()
    cli("detect", tmp_path / "a", tmp_path / "b").ok()
    (condition,) = cli("monitor", tmp_path / "b", "--json").json()["detectors"][0]["conditions"]
    options = "--fault=density_decrease", "--severity=5", "--detector=lidar", "--jobs=1"
    cli("sweep", drive_bag, "--out", tmp_path / "sweep", *options).ok()
    result = read_sweep(tmp_path / "sweep").model_dump()
    (point,) = result["detectors"][0]["faults"]["density_decrease"]["points"]
    assert (condition["run"]["frames"], condition["run"]["ap"]) == (point["frames"], pytest.approx(point["ap"]))


def test_an_unknown_frame_fails_a_gate():
    point = Point(severity=1, status="done", ap=1, unknown=1)
    assert holds(point, *Requirement(least_ap=0.5).checks()) == (False, "the condition of 1 frame is unknown")


def test_corrupt_schedules_by_a_recorded_clock(cli, tmp_path):
    """The simulator runs at half speed."""
    rows = []
    for index in range(FRAMES):
        logged, now = 500 * SECOND + 2 * index * PERIOD, SECOND + index * PERIOD
        rows += [
            (Stream.of("/clock", types.CLOCK), logged, encode_clock(now)),
            (LIDAR, logged, cloud_bytes(stamp=now)),
        ]
    faults = scenario(tmp_path, "[{type: fog, start: 1s, duration: 1s}]")
    cli("corrupt", write_bag(tmp_path / "a", rows), tmp_path / "b", *faults).ok()
    stamps = [each.input_stamp for each in read_ledger(tmp_path / "b" / "ledger.jsonl")]
    assert stamps == list(range(2 * SECOND, 3 * SECOND, PERIOD))


def test_a_sensor_may_be_named_as_the_detector_subscribes_to_it():
    report = chain("[{type: cutout, topic: /lidar/points}]", sensors=("/faulted/lidar/points",))
    assert (summary(report), only(report).unreached) == ([("cutout", 30, 1)], [])
