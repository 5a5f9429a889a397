import json

import numpy as np
import pytest
from monitoring import DETECTIONS, LABELS, META, VIEW, feed, finished, objects, only
from samples import SECOND, shared
from scipy.special import expit

from corruption_injector.messages.label_meta import LabelMeta, ObjectMeta
from robustness_monitor.monitor.monitor import Monitor
from robustness_monitor.monitor.settings import MonitorSettings
from robustness_monitor.scoring.calibration import CalibrationLog
from robustness_monitor.scoring.matching import Matches, Rules, Truth, match_frame
from robustness_monitor.scoring.object_table import ObjectTable
from robustness_monitor.scoring.precision_recall import MatchLog
from robustness_monitor.scoring.robustness import Blocks, Difference, summarise


def scored(labels, detections, meta=None, **rules):
    """Each row is (class, x, y, score)."""
    monitor = Monitor(MonitorSettings(rules=Rules(**rules)))
    if meta:
        feed(monitor, META, meta.encode(), SECOND)
    feed(monitor, LABELS, objects(SECOND, *labels), SECOND)
    if detections is not None:
        feed(monitor, DETECTIONS, objects(SECOND, *detections), SECOND)
    return only(finished(monitor)).run


def accuracy(*frame):
    run = scored(*frame)
    return run.labels, run.precision, run.recall, run.ap


def sightings(rows):
    boxes = [(x, y, 0, 4, 2, 1.5, 0) for _, x, y, _ in rows]
    return ObjectTable.of([row[0] for row in rows], boxes=boxes, scores=[row[3] for row in rows])


def matched(labels, detections, **rules):
    return match_frame(
        Truth(sightings(labels), np.ones(len(labels), bool)), sightings(detections), Rules(**rules)
    )


def log_of(scores, is_true, label_count):
    log, unknown = MatchLog(), np.full(len(scores), np.nan)
    matches = Matches(np.full(label_count, np.nan), scores, is_true, unknown, np.zeros(len(scores)), unknown)
    log.add({"car": matches}, 0.5)
    return log


def rows(*each):
    return each


def test_one_perfect_frame_scores_one():
    assert accuracy(rows(("Car", 9, 0, 1)), rows(("car", 10.9, 0, 0.6))) == (1, 1, 1, 1)


def test_a_label_is_claimed_once_by_the_best_score_and_only_within_two_metres():
    labels = rows(("car", 10, 0, 1), ("car", 20, 0, 1))
    detections = rows(("car", 10, 0, 0.6), ("car", 11, 0, 0.9), ("car", 22, 0, 0.7), ("pedestrian", 20, 0, 1))
    matches = matched(labels, detections)["car"]
    assert (matches.scores.tolist(), matches.is_true.tolist()) == ([0.9, 0.7, 0.6], [True, False, False])


def test_low_scores_count_for_ap_but_not_for_recall():
    assert accuracy(rows(("car", 9, 0, 1)), rows(("car", 9, 0, 0.2))) == (1, None, 0, 1)


def test_empty_frames_give_no_figures_rather_than_nan():
    assert accuracy(rows(), rows()) == (0, None, None, None)
    assert accuracy(rows(), rows(("car", 9, 0, 1))) == (0, 0, None, None)
    assert accuracy(rows(("car", 9, 0, 1)), None) == (1, None, 0, 0)


def test_what_was_not_labelled_or_could_not_be_seen_counts_neither_way():
    labels = rows(("car", 10, 0, 1), ("van", 20, 5, 1), ("car", 40.5, 0, 1), ("car", 30, 9, 1))
    entries = [ObjectMeta(points=points) for points in (9, 9, 9, 0)]
    meta = LabelMeta(stamp=SECOND, view=VIEW, dont_care=[(70, 0, 80, 100)], objects=entries)
    excused = [
        ("car", x, y, 0.9) for x, y in ((20, 5), (39.5, 0), (30, 9), (-10, 0), (5, 9), (20, -10), (45, 9))
    ]
    assert accuracy(labels, rows(("car", 10, 0, 0.6), *excused), meta) == (1, 1, 1, 1)
    assert accuracy(labels, rows(("car", 10, 0, 0.6), ("car", 20, -5, 0.9)), meta)[1] == 0.5


def test_ap_equals_the_nuscenes_devkits_on_real_detections():
    folder = shared("data/detections")

    def cars(lines):
        placed = [(float(row[13]), -float(row[11]), expit(float(row[-1]))) for row in lines if row[0] == "Car"]
        return [("car", x, y, score) for x, y, score in placed if np.hypot(x, y) < 50]

    log = MatchLog()
    for sequence, frames in (("0001", 447), ("0013", 340), ("0014", 106), ("0015", 376)):
        labels = [[] for _ in range(frames)]
        for frame, _, *row in map(str.split, (folder / sequence / "label.txt").read_text().splitlines()):
            labels[int(frame)].append(row)
        for frame, labelled in enumerate(labels):
            path = folder / sequence / "lidar" / f"{frame:06}.txt"
            found = map(str.split, path.read_text().splitlines()) if path.exists() else ()
            log.add(matched(cars(labelled), cars(found), max_range=50), 0.5)
    expected = json.loads((folder / "expected.json").read_text())["center_distance"]["all"]["lidar"]
    assert log.ap() == pytest.approx(expected["Car"]["AP"]["2.0"], abs=1e-3)


def test_figures_come_by_class_and_by_range_with_a_curve():
    """The first car is found just across the edge of its band. The false one is near."""
    labels = rows(("car", 15.5, 0, 1), ("car", 35, 0, 1), ("pedestrian", 5, 5, 1))
    found = rows(("car", 14.5, 0, 0.9), ("car", 5, 0, 0.8), ("pedestrian", 5, 5, 0.7))
    run = scored(labels, found, classes=("car", "pedestrian"))
    assert {band: (each.labels, each.lost, each.phantoms) for band, each in run.ranges.items()} == {
        "0-15": (1, 0, 1),
        "15-30": (1, 0, 0),
        "30-50": (1, 1, 0),
    }
    assert (run.classes["car"].curve, run.classes["pedestrian"].ap) == ([1] * 50 + [0.5] + [0] * 50, 1)
    assert (run.displacement, run.calibration.accuracy) == (0.5, 2 / 3)
    assert scored(labels, rows(("car", 14.5, 0, 3.0))).calibration is None


def test_a_detector_with_one_score_is_not_judged_by_its_order():
    is_true = np.arange(10) < 5
    assert log_of(np.ones(10), is_true, 5).ap() == log_of(np.ones(10), ~is_true, 5).ap() == pytest.approx(4 / 9)


def test_a_bounded_log_stays_small_and_close():
    rng, exact, bounded = np.random.default_rng(0), MatchLog(), MatchLog(512)
    for frame in range(400):
        scores = rng.random(50) * (1 - frame / 800)
        for log in (exact, bounded):
            log.absorb(log_of(scores, np.random.default_rng(frame).random(50) < scores, 30))
    assert len(bounded.tables["car"].ranked()) <= 512
    assert bounded.ap() == pytest.approx(exact.ap(), abs=1e-3)
    assert bounded.accuracy().recall == exact.accuracy().recall


def test_the_worked_calibration_example_holds_whole_or_in_parts():
    columns = (1, 0, 1, 0, 1, 0), (0.95, 0.15, 0.45, 0.65, 0.85, 0.05), (0.1, 0.2, 0.6, 0.5, 0.15, 0.05)
    log = CalibrationLog()
    assert log.result() is None
    for part in (slice(4), slice(0), slice(4, 6)):
        log.add(*(column[part] for column in columns))
    assert list(dict(log.result()).values()) == pytest.approx(
        [6, 0.666667, 0.379326, 0.266667, 0.965535], abs=1e-6
    )


def test_robo3ds_published_summary_of_second():
    second = (53.24, 68.51, 54.92, 49.19, 54.14, 67.19, 59.25, 48.00)
    center_point = (53.10, 68.71, 48.56, 47.94, 49.88, 66.00, 58.90, 45.12)
    ours, theirs = ({str(n): {"mean": ap / 100} for n, ap in enumerate(aps)} for aps in (second, center_point))
    result = summarise(0.6849, ours, theirs)
    assert (round(100 * result.mce, 2), round(100 * result.mrr, 2)) == (95.93, 82.94)


def test_each_fault_weighs_the_same_and_nothing_is_divided_by_zero():
    result = summarise(0.8, {"fog": {"1": 0.6, "2": 0.2}, "snow": {"1": 0.9}})
    assert (result.ap_cor, result.rce, result.faults["snow"].rce) == pytest.approx((0.65, 0.1875, -0.125))
    assert summarise(0, {"fog": {"1": 0}}, {"fog": {"1": 1}}).faults["fog"].model_dump() == {
        "ap_cor": 0,
        "rce": None,
        "mrr": None,
        "mce": None,
    }


def test_the_interval_allows_for_frames_that_are_alike():
    """An object is lost for ten frames at a time, so 200 frames are only 20 independent trials."""
    is_kept = np.repeat(np.arange(20) % 2 == 0, 10)
    blocks = Blocks()
    for kept in is_kept:
        blocks.add(log_of(np.ones(int(kept)), np.ones(int(kept), bool), 1))
    recalls = blocks.resampled(lambda log: log.accuracy().recall)
    low, high = Difference.of(1, 0.5, recalls - 1).interval
    assert (low, high) == pytest.approx((-0.5 - 1.96 * 0.5 / 19**0.5, -0.5 + 1.96 * 0.5 / 19**0.5), abs=0.05)
