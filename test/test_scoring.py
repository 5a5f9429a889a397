import json

import numpy as np
import pytest
from samples import shared
from scipy.special import expit

from corruption_injector.geometry.boxes import Boxes
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.label_meta import CameraView, LabelMeta, ObjectMeta
from corruption_injector.messages.objects import Objects
from robustness_monitor.scoring.matching import Rules, match_frame
from robustness_monitor.scoring.precision_recall import MatchLog

# Looks along x, 45 degrees either way.
VIEW = CameraView(projection=((50, -50, 0, 0), (50, 0, -50, 0), (1, 0, 0, 0)), width=100, height=100)


def objects(*rows):
    """Each row is (class, x, y, score)."""
    boxes = Boxes.upright([(x, y, 0, 4, 2, 1.5, 0) for _, x, y, _ in rows])
    scores = np.array([row[3] for row in rows], dtype=float)
    return Objects(Header(0, ""), boxes, tuple(row[0] for row in rows), scores, ("",) * len(rows), None)


def accuracy(labels, detections, meta=None, **rules):
    log = MatchLog()
    log.add(match_frame(labels, meta, detections, Rules(**rules)))
    return log.accuracy(0.5)


def test_one_perfect_frame_scores_one():
    assert accuracy(objects(("Car", 9, 0, 1)), objects(("car", 10.9, 0, 0.6))) == (1, 1, 1, 1)


def test_a_label_is_claimed_once_by_the_best_score_and_only_within_two_metres():
    labels = objects(("car", 10, 0, 1), ("car", 20, 0, 1))
    detections = objects(
        ("car", 10, 0, 0.6), ("car", 11, 0, 0.9), ("car", 22, 0, 0.7), ("pedestrian", 20, 0, 1)
    )
    matches = match_frame(labels, None, detections, Rules())["car"]
    assert (matches.scores.tolist(), matches.is_true.tolist()) == ([0.9, 0.7, 0.6], [True, False, False])


def test_low_scores_count_for_ap_but_not_for_recall():
    assert accuracy(objects(("car", 9, 0, 1)), objects(("car", 9, 0, 0.2))) == (1, None, 0, 1)


def test_empty_frames_give_no_figures_rather_than_nan():
    assert accuracy(objects(), objects()) == (0, None, None, None)
    assert accuracy(objects(), objects(("car", 9, 0, 1))) == (0, 0, None, None)
    assert accuracy(objects(("car", 9, 0, 1)), None) == (1, None, 0, 0)


def test_what_was_not_labelled_or_could_not_be_seen_counts_neither_way():
    labels = objects(("car", 10, 0, 1), ("van", 20, 5, 1), ("car", 40.5, 0, 1), ("car", 30, 9, 1))
    entries = [ObjectMeta(id="", points=points) for points in (9, 9, 9, 0)]
    meta = LabelMeta(stamp=0, source_frame="", view=VIEW, dont_care=[(70, 0, 80, 100)], objects=entries)
    excused = [
        ("car", x, y, 0.9) for x, y in ((20, 5), (39.5, 0), (30, 9), (-10, 0), (5, 9), (20, -10), (45, 9))
    ]
    assert accuracy(labels, objects(("car", 10, 0, 0.6), *excused), meta) == (1, 1, 1, 1)
    assert accuracy(labels, objects(("car", 10, 0, 0.6), ("car", 20, -5, 0.9)), meta).precision == 0.5


def test_ap_equals_the_nuscenes_devkits_on_real_detections():
    folder = shared("data/detections")

    def cars(rows):
        placed = [(float(row[13]), -float(row[11]), expit(float(row[-1]))) for row in rows if row[0] == "Car"]
        return objects(*(("car", x, y, score) for x, y, score in placed if np.hypot(x, y) < 50))

    log = MatchLog()
    for sequence, frames in (("0001", 447), ("0013", 340), ("0014", 106), ("0015", 376)):
        labels = [[] for _ in range(frames)]
        for frame, _, *row in map(str.split, (folder / sequence / "label.txt").read_text().splitlines()):
            labels[int(frame)].append(row)
        for frame, rows in enumerate(labels):
            path = folder / sequence / "lidar" / f"{frame:06}.txt"
            found = map(str.split, path.read_text().splitlines()) if path.exists() else ()
            log.add(match_frame(cars(rows), None, cars(found), Rules(max_range=50)))
    expected = json.loads((folder / "expected.json").read_text())["center_distance"]["all"]["lidar"]
    assert log.accuracy(0.5).ap == pytest.approx(expected["Car"]["AP"]["2.0"], abs=1e-3)
