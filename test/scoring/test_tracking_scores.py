"""`score --protocol tracking`, against TrackEval's own figures and cases that can be worked by hand."""

import json
import sys

import numpy as np
import pytest
from samples import LABELS, MS, SECOND, boxes_bytes, shared, write_bag
from tracking import TRACKS, cars, need_trackeval, stamp_of

from corruption_injector.datasets.kitti.calibration import read_calibration
from corruption_injector.datasets.kitti.labels import read_tracking_labels
from corruption_injector.geometry.boxes import Boxes
from corruption_injector.messages import types
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.label_meta import CameraView, LabelMeta
from corruption_injector.messages.message import Stream
from corruption_injector.messages.objects import ImageObjects, Objects
from robustness_monitor.scoring import tracking

pytestmark = pytest.mark.slow
IN_IMAGE = Stream.of("/tracks", types.DETECTIONS_2D)
REAL = "data/detections/0014/label.txt", "data/tracking/baseline_0014.txt"


@pytest.fixture
def score(cli):
    need_trackeval()
    return lambda *given: cli("score", "--protocol=tracking", *given)


@pytest.fixture
def score_files(score, tmp_path):
    def call(labels, tracks, *more):
        for name, rows in (("labels.txt", labels), ("tracks.txt", tracks)):
            (tmp_path / name).write_text("".join(rows))
        return score("--labels", tmp_path / "labels.txt", "--detections", tmp_path / "tracks.txt", *more)

    return call


@pytest.fixture
def score_bag(score, tmp_path):
    def call(messages, *more):
        bag = write_bag(tmp_path / "bag", sorted(messages, key=lambda each: each[1]))
        return score("--detections", bag, "--topic=/tracks", *more)

    return call


def row(frame, name, left=0, kind="Car", size=100, more=""):
    return f"{frame} {name} {kind} 0 0 0 {left} 0 {left + size} {size} 1.5 2 4 0 1 10 0 {more}\n"


def golden():
    return json.loads(shared("data/tracking/expected.json").read_text())


def assert_golden(found):
    expected = golden()["baseline"]["0014"]
    assert found["classes"] == {name: pytest.approx(each, abs=1e-3) for name, each in expected.items()}


def in_image(frame, ids, classes, corners):
    corners = np.array(corners, float).reshape(-1, 4)
    boxes = np.column_stack(
        [(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2], corners[:, 0] * 0]
    )
    header = Header(stamp_of(frame), "camera")
    return stamp_of(frame), ImageObjects(header, boxes, tuple(classes), np.ones(len(ids)), tuple(ids)).encode()


def test_real_tracks_get_trackevals_figures(score):
    given = "--labels", shared(REAL[0]), "--detections", shared(REAL[1])
    assert_golden(score(*given, "--json").json())
    assert "73.46 67.32 80.49 88.69 75.43 85.42 1" in " ".join(score(*given).ok().out.split())


def test_real_tracks_get_the_same_from_a_bag_whose_first_frame_has_no_answer(score_bag):
    calibration = read_calibration(shared("data/detections/0014/calib.txt"))
    view = CameraView(projection=calibration.projection_from_lidar("left").tolist(), width=1224, height=370)
    rows, messages = [line.split() for line in shared(REAL[1]).read_text().splitlines()], []
    for frame, labels in read_tracking_labels(shared(REAL[0]), calibration).items():
        stamp, metas = stamp_of(frame), [each.meta for each in labels.objects]
        boxes = Boxes.upright([(*each.pose.translation, *each.size, 0) for each in labels.objects])
        names, ids = [each.name for each in labels.objects], [each.id for each in metas]
        meta = LabelMeta(stamp=stamp, view=view, dont_care=labels.dont_care, objects=metas)
        messages += [
            (LABELS, stamp, Objects.labels(Header(stamp, "lidar"), boxes, names, ids).encode()),
            (Stream.of("/labels/meta", types.STRING), stamp, meta.encode()),
        ]
        if own := [(each[1], each[2], each[6:10]) for each in rows if int(each[0]) == frame]:
            messages.append((IN_IMAGE, *in_image(frame, *zip(*own, strict=True))))
    assert_golden(score_bag(messages, "--json").json())


@pytest.mark.parametrize("case", ["split", "mixed"])
def test_worked_cases_in_an_image(score_bag, case):
    given, messages = golden()["small"][case], []
    for stream, side in ((Stream.of("/labels", types.DETECTIONS_2D), "labels"), (IN_IMAGE, "tracks")):
        for frame, lefts in enumerate(given[side]):
            corners = [(left, 0, left + 10, 10) for left in lefts.values()]
            messages.append((stream, *in_image(frame, lefts, ["car"] * len(lefts), corners)))
    assert score_bag(messages, "--json").json()["classes"] == {"car": pytest.approx(given["result"], abs=1e-3)}


def test_folders_are_pooled_as_trackevals_own_kitti_reader_does(score, tmp_path):
    """The tracks are the labels, shaken, with vans called cars, DontCare regions tracked and ids changed."""
    import trackeval

    rng, lengths = np.random.default_rng(0), {"0013": 340, "0014": 106}
    for folder in ("label_02", "mine/data"):
        (tmp_path / folder).mkdir(parents=True)
    for name in lengths:
        text, tracks = shared(f"data/detections/{name}/label.txt").read_text(), []
        (tmp_path / f"label_02/{name}.txt").write_text(text)
        for index, words in enumerate(line.split() for line in text.splitlines()):
            number = int(words[1]) + 100 * (rng.random() < 0.1) if words[1] != "-1" else 1000 + index % 50
            kind = "Pedestrian" if words[2].startswith("Pe") else "Car"
            box = np.array(words[6:10], float) + rng.normal(0, 4, 4)
            tracks.append(" ".join(map(str, [words[0], number, kind, 0, 0, 0, *box, *words[10:], 1])) + "\n")
        (tmp_path / f"mine/data/{name}.txt").write_text("".join(tracks))
    seqmap = tmp_path / "evaluate_tracking.seqmap.training"
    seqmap.write_text("".join(f"{name} empty 000000 {count:06d}\n" for name, count in lengths.items()))
    found = score("--labels", tmp_path, "--detections", tmp_path / "mine", "--split", seqmap, "--json").json()

    reader = trackeval.datasets.Kitti2DBox(
        {"GT_FOLDER": str(tmp_path), "TRACKERS_FOLDER": str(tmp_path), "TRACKERS_TO_EVAL": ["mine"]}
    )
    raw = {name: reader.get_raw_seq_data("mine", name) for name in lengths}
    for kind in ("car", "pedestrian"):
        data = {name: reader.get_preprocessed_seq_data(each, kind) for name, each in raw.items()}
        for metric, figure in zip(tracking.trackeval_metrics(), ("HOTA", "MOTA", "IDF1"), strict=True):
            pooled = metric.combine_sequences({name: metric.eval_sequence(each) for name, each in data.items()})
            assert found["classes"][kind][figure] == pytest.approx(100 * np.mean(pooled[figure]))


def test_a_sequence_without_a_file_is_refused_and_an_empty_file_is_all_misses(score, tmp_path):
    for name in ("labels/0001.txt", "labels/0002.txt", "tracks/0001.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(row(0, 1) + row(1, 1))
    given = "--labels", tmp_path / "labels", "--detections", tmp_path / "tracks", "--json"
    assert "no file for sequence 0002" in score(*given).err
    (tmp_path / "tracks/0002.txt").touch()
    found = score(*given).json()
    assert (found["sequences"], found["classes"]["car"]["MOTA"], list(found["classes"])) == (2, 50, ["car"])


def test_ids_are_numbers_however_they_are_written(score_files):
    tracks = [row(frame, name) for frame, name in enumerate(["7", "07", "7.0", "7.000e+00"])]
    tracks += [row(4, 2**60), row(5, 2**60 + 1)]
    assert (
        score_files([row(frame, 1) for frame in range(6)], tracks, "--json").json()["classes"]["car"]["IDSW"]
        == 2
    )


def test_every_track_counts_unless_a_least_score_is_given(score_files):
    sides = [row(0, 1)], [row(0, 1, more=2), row(0, 2, 500, more=-1)]
    found = (score_files(*sides, *more, "--json").json() for more in ((), ("--min-score=0",)))
    assert [each["classes"]["car"]["CLR_FP"] for each in found] == [1, 0]


def test_a_tracker_that_finds_nothing_is_not_well_placed(score_files):
    found = score_files([row(0, 1)], [], "--json").json()["classes"]["car"]
    assert [found[name] for name in ("HOTA", "MOTA", "IDF1", "LocA", "MOTP")] == [0, 0, 0, None, None]


@pytest.mark.parametrize(
    ("labels", "tracks", "cause"),
    [
        ([row(0, 1)], [row(0, -1)], "tracks.txt' have no ids"),
        ([row(0, -1)], [row(0, 1)], "labels.txt' have no ids"),
        ([row(0, 1)], [row(3, 5), row(3, 5, 300)], "two car tracks in one frame have the id '5' (frame 3)"),
        ([row(0, 1), row(0, 1, 300)], [row(0, 1)], "two car labels"),
        ([row(0, 1)], [row(0, 1)[4:]], "the object format"),
        ([row(0, 1)], [row(0, 1, size=0)], "no image boxes"),
        ([row(0, 1)], [row(0, 1, kind="2")], "--class-map 2=car"),
        ([row(0, 1)], [row(0, 1), row(0, -1, kind="DontCare")], "the other way round"),
        ([row(0, 1, kind="Tram")], [row(0, 1)], "No label of car or pedestrian"),
    ],
)
def test_files_that_cannot_be_scored_give_the_cause(score_files, labels, tracks, cause):
    said = score_files(labels, tracks)
    assert (bool(said.status), said.out, cause in " ".join(said.err.split())) == (True, "", True), said.err


def test_in_3d_a_metre_is_a_quarter_and_a_frame_without_an_answer_is_missed(score_bag):
    labels = [cars(LABELS, frame, ("a", 10), ("far", 60)) for frame in range(4)]
    tracks = [
        cars(TRACKS, frame, (name, 11), ("far", 60), ("ghost", 90)) for frame, name in ((1, "x"), (3, "y"))
    ]
    late = [(stream, time + SECOND + 50 * MS, data) for stream, time, data in tracks]
    found = score_bag(labels + late, "--json").json()
    car = found["classes"]["car"]
    assert [car[name] for name in ("CLR_TP", "CLR_FN", "CLR_FP", "IDSW", "MOTP")] == [2, 2, 0, 1, 75]
    # 15 of the 19 thresholds are at most 0.75. There, DetA is a half and AssA a quarter.
    assert (found["similarity"], car["HOTA"]) == ("centre_distance", pytest.approx(100 * 15 / 19 * 0.125**0.5))


@pytest.mark.parametrize(
    ("labels", "tracks", "cause"),
    [
        (["a", "a"], [["1"], [""]], "a car track has no id (at stamp 1.100)"),
        (["", ""], [["1"], ["1"]], "a car label has no id"),
        (["a", "a"], [["1"], ["1", "1"]], "two car tracks in one frame"),
        (["a", "b"], [["1"], ["1"]], "the labels are no tracks"),
    ],
)
def test_bags_without_proper_ids_give_the_cause(score_bag, labels, tracks, cause):
    messages = [cars(LABELS, frame, (name, 10)) for frame, name in enumerate(labels)]
    messages += [cars(TRACKS, frame, *((name, 10) for name in ids)) for frame, ids in enumerate(tracks)]
    said = score_bag(messages)
    assert (bool(said.status), said.out, cause in " ".join(said.err.split())) == (True, "", True), said.err


def test_tracks_of_other_class_names_are_refused(score_bag):
    tracks = TRACKS, stamp_of(0), boxes_bytes([(10, 0, 0, 4, 2, 1.5, 0)], stamp_of(0), classes=["2"])
    said = score_bag([cars(LABELS, 0, ("a", 10)), tracks])
    assert (bool(said.status), said.out, "--class-map" in said.err) == (True, "", True)


def test_too_many_ids_are_refused_before_they_fill_the_memory(score_files):
    tracks = [row(number // 1000, number) for number in range(tracking.MOST_IDS)]
    assert "8001 car ids" in score_files([row(0, 1)], tracks).err


def test_without_trackeval_both_verbs_say_how_to_install_it(cli, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "trackeval.metrics", None)
    tracking.trackeval_metrics.cache_clear()
    bag = write_bag(tmp_path / "bag", [cars(LABELS, 0, ("a", 10))])
    for verb in (("score", "--detections", bag), ("sweep", bag, "--out", tmp_path / "out")):
        said = cli(*verb, "--protocol=tracking")
        assert (bool(said.status), tracking.INSTALL in " ".join(said.err.split())) == (True, True)
