import json

import numpy as np
import pytest
from samples import LIDAR, MS, SECOND, TF_STATIC, cloud_bytes, engine_for, tf_bytes

from corruption_injector.geometry.boxes import Boxes
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.label_meta import LabelMeta, ObjectMeta
from corruption_injector.messages.objects import Objects
from corruption_injector.messages.packet import Packet
from robustness_monitor.pipeline.monitor import Monitor
from robustness_monitor.pipeline.report import Report
from robustness_monitor.pipeline.settings import Role, Settings
from robustness_monitor.scoring.matching import Rules

PERIOD = 100 * MS


def car(stamp, x=10.0, frame="lidar"):
    return Objects.labels(Header(stamp, frame), Boxes.upright([x, 0, 0, 4, 2, 1.5, 0]), ["car"], [""]).encode()


def finished(monitor):
    monitor.finish(is_complete=True)
    return monitor.report()


def chain(faults, stamps=range(1, 31), damaged=(), lost=(), lost_records=(), **settings):
    """A real engine, and a perfect detector that answers whatever reaches it."""
    engine, records = engine_for(faults)
    monitor = Monitor(Settings(**settings))
    for index in stamps:
        now = index * PERIOD
        monitor.feed(Role.LABELS, car(now), now)
        outputs = engine.process(LIDAR, cloud_bytes(stamp=now)[: 50 if index in damaged else None], now)
        if index == 1:
            engine.process(TF_STATIC, tf_bytes(("lidar", "camera", 0.0)), now)
        while records:
            if (record := records.pop(0)).sequence not in lost_records:
                monitor.feed(Role.LEDGER, record.encode(), now)
        for output in outputs:
            if output.stream == LIDAR and index not in lost:
                monitor.feed(Role.DETECTIONS, car(Packet(LIDAR, output.data).stamp), now)
    return finished(monitor)


def summary(report):
    return [(entry.name, entry.run.frames, entry.run.recall) for entry in report.conditions]


@pytest.mark.parametrize(
    "fault", ["drop, params: {fraction: 1}", "delay, params: {latency: 0.5}", "delay, params: {latency: 1.2}"]
)
def test_withheld_frames_are_misses_and_the_score_recovers(fault):
    report = chain(f"[{{id: f, start: 1s, duration: 1s, type: {fault}}}]")
    assert summary(report) == [("clean", 10, 1), ("f", 10, 0), ("after f", 10, 1)]
    faulted = report.conditions[1].run
    assert (faulted.availability, faulted.unanswered) == (0, {"injected": 10, "late": 0, "lost": 0})


def test_a_delay_within_the_deadline_costs_nothing():
    assert summary(chain("[{type: delay, duration: 1s, params: {latency: 0.2}}]"))[0] == ("delay", 10, 1)


def test_old_stamps_answer_their_own_frame_only():
    report = chain("[{type: stuck_frame, params: {stamps: old}}]")
    assert summary(report) == [("clean", 1, 1), ("stuck_frame", 29, 0)]


def test_transport_loss_is_counted_apart_from_injected_drops():
    (lossy,) = chain("[{type: drop}]").conditions
    assert 0 < lossy.run.availability == lossy.run.recall < 1
    (worse,) = chain("[{type: drop}]", lost=range(31)).conditions
    dropped = lossy.run.unanswered["injected"]
    assert worse.run.unanswered == {"injected": dropped, "late": 0, "lost": 30 - dropped}


def test_a_frame_whose_fault_failed_is_left_out_and_counted():
    report = chain("[{type: fog}]", damaged=(3, 4))
    assert (summary(report), report.left_out) == ([("fog", 28, 1)], {"failed on /lidar/points": 2})


def test_stacked_faults_are_a_condition_of_their_own():
    report = chain("[{type: fog, duration: 2s}, {type: density_decrease, start: 1s}]")
    assert [entry.name for entry in report.conditions] == ["fog", "density_decrease + fog", "density_decrease"]


def test_a_static_fault_covers_every_frame_until_it_is_lifted():
    faults = "[{type: spatial_misalignment, id: bent, start: 1s, duration: 0.5s}]"
    assert summary(chain(faults)) == [("clean", 10, 1), ("bent", 5, 1), ("after bent", 15, 1)]
    assert summary(chain(faults, sensors=(LIDAR.topic,))) == [("clean", 30, 1)]


def test_gaps_in_the_live_ledger_are_reported():
    assert chain("[{type: fog}]", lost_records=(5, 6, 9)).ledger_gaps == 3


@pytest.mark.parametrize("length", [3, 5, 16])
def test_one_pass_of_a_loop_never_answers_for_another(length):
    stamps = [*range(1, length + 1)] * 4
    elapsed_per_pass = (length - 1) * 100  # this clock jumps straight from the last frame to the first
    start, duration = elapsed_per_pass + 1, elapsed_per_pass
    report = chain(
        f"[{{type: drop, params: {{fraction: 1}}, start: {start}ms, duration: {duration}ms}}]", stamps
    )
    assert summary(report) == [("clean", length + 1, 1), ("drop", length, 0), ("after drop", 2 * length - 1, 1)]


def test_a_slow_detector_is_late_not_lost():
    monitor = Monitor(Settings())
    monitor.feed(Role.LABELS, car(SECOND), SECOND)
    monitor.feed(Role.DETECTIONS, car(SECOND), SECOND + 301 * MS)
    assert finished(monitor).conditions[0].run.unanswered == {"injected": 0, "late": 1, "lost": 0}


def test_detections_are_brought_into_the_labels_frame():
    monitor = Monitor(Settings())
    monitor.feed(Role.STATIC_TF, tf_bytes(("base", "lidar", 5.0)), SECOND)
    monitor.feed(Role.TF, tf_bytes(("map", "base", 100.0), stamp=SECOND), SECOND)
    for stamp, x, frame in ((SECOND, 115.0, "map"), (2 * SECOND, 10.0, "radar")):
        monitor.feed(Role.DETECTIONS, car(stamp, x, frame), stamp)
        monitor.feed(Role.LABELS, car(stamp), stamp + 5 * MS)
    report = finished(monitor)
    assert (summary(report), report.left_out) == (
        [("clean", 1, 1)],
        {"no transform from 'radar' to 'lidar'": 1},
    )


def test_a_lost_meta_is_not_guessed():
    monitor = Monitor(Settings())
    monitor.feed(Role.META, LabelMeta(stamp=1, source_frame="", objects=[ObjectMeta(id="")]).encode(), 1)
    for stamp in (1, SECOND):
        monitor.feed(Role.LABELS, car(stamp), stamp)
    assert finished(monitor).left_out == {"their labels had no matching meta": 1}


def test_the_window_rolls_and_empties_when_frames_stop():
    monitor = Monitor(Settings(window=SECOND))
    for now in range(0, 3 * SECOND, PERIOD):
        monitor.feed(Role.LABELS, car(now), now)
        monitor.feed(Role.DETECTIONS, car(now, x=10.0 if now < SECOND else 30.0), now)
    report = monitor.report()
    assert (report.window.recall, report.conditions[0].window.recall) == (0, 0)
    assert report.conditions[0].run.recall > 0.3
    monitor.advance(9 * SECOND)
    assert (monitor.report().window, monitor.report().current) == (None, None)


def test_stopping_does_not_turn_frames_on_their_way_into_misses():
    monitor = Monitor(Settings())
    monitor.feed(Role.LABELS, car(1), 1)
    monitor.finish(is_complete=False)
    assert (monitor.report().conditions, sum(monitor.report().left_out.values())) == ([], 1)


def test_a_class_that_never_comes_is_pointed_out():
    assert "Did you mean 'car'?" in chain("[]", rules=Rules(classes=("cars",))).warnings[0]


def test_report_version_1_opens():
    figures = {"frames": 2, "labels": 3, "availability": 0.5, "precision": None, "recall": 0.0, "ap": 0.0}
    figures["unanswered"] = {"injected": 1, "late": 0, "lost": 0}
    condition = {"name": "fog", "phase": "faulted", "faults": ["fog"], "run": figures, "window": None}
    stored = {"version": 1, "elapsed": 1.5, "classes": ["car"], "current": None, "window": figures}
    stored |= {"conditions": [condition], "left_out": {}, "ledger_gaps": 0, "warnings": []}
    assert Report.from_json(json.dumps(stored)).model_dump(mode="json", exclude_unset=True) == stored


def test_corrupt_detect_and_monitor_over_bags(cli, drive_bag, tmp_path):
    scenario = tmp_path / "s.yaml"
    scenario.write_text(
        "faults: [{id: '[red]fog', type: fog, start: 0.7, duration: 0.6, params: {visibility_m: 10}}]"
    )
    cli("corrupt", drive_bag, tmp_path / "foggy", "--scenario", scenario).ok()
    cli("detect", tmp_path / "foggy", tmp_path / "detected").ok()
    runs = [entry["run"] for entry in cli("monitor", tmp_path / "detected", "--json").json()["conditions"]]
    assert [run["frames"] for run in runs] == [7, 6, 7]
    np.testing.assert_array_less([runs[1]["ap"], 0.7, 0.7], [0.3, runs[0]["ap"], runs[2]["ap"]])
    assert "after [red]fog" in cli("monitor", tmp_path / "detected").ok().out
    assert (tmp_path / "detected/ledger.jsonl").read_text() == (tmp_path / "foggy/ledger.jsonl").read_text()
