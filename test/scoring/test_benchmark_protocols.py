"""The benchmarks' rules: against their own evaluators' figures on real detections, and in worked examples."""

import json
import math
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import ROOT, shared

from robustness_monitor.scoring.driving import harmonic_mean
from robustness_monitor.scoring.kitti import KittiEvaluation
from robustness_monitor.scoring.nuscenes import NuScenesEvaluation
from robustness_monitor.scoring.object_table import NOTHING_SEEN, ObjectTable
from robustness_monitor.scoring.overlap import box_ious
from robustness_monitor.scoring.waymo import WaymoEvaluation, area_under

SEQUENCES = ("0001", "0013", "0014", "0015")
CAMERAS = {"rrc_car": "Car", "yolox_car": "Car", "yolox_pedestrian": "Pedestrian"}
CAR = "Car 0 0 0.1 100 100 200 180 1.5 1.6 4 2 1.7 10 0"


def golden():
    return json.loads(shared("data/detections/expected.json").read_text())


def arguments(detector, sequences, tmp_path):
    for sequence in sequences:
        folder = shared(f"data/detections/{sequence}")
        path = folder / detector
        if detector in CAMERAS:
            path = tmp_path / f"{sequence}.txt"
            rows = (line.split(",") for line in (folder / f"{detector}.txt").read_text().split())
            placeholders = "-1 -1 -1 -1000 -1000 -1000 -10"
            path.write_text(
                "".join(
                    f"{n} -1 {CAMERAS[detector]} -1 -1 -10 {' '.join(box)} {placeholders} {score}\n"
                    for n, *box, score in rows
                )
            )
        yield from ("--labels", folder / "label.txt", "--detections", path)


@pytest.mark.parametrize("detector", ["lidar", "lidar_b", *CAMERAS])
@pytest.mark.parametrize("part", [*SEQUENCES, "all"])
def test_every_kitti_figure_is_the_devkits(cli, tmp_path, detector, part):
    paths = arguments(detector, SEQUENCES if part == "all" else [part], tmp_path)
    ours = cli("score", "--protocol=kitti", *paths, "--json").json()
    for name, metrics in golden()["kitti"][part][detector].items():
        assert ours[name].keys() == metrics.keys()
        for metric, figures in metrics.items():
            assert ours[name][metric] == {
                steps: pytest.approx(values, abs=1e-3) for steps, values in figures.items()
            }


def test_every_centre_distance_figure_is_the_devkits(cli, tmp_path):
    said = cli("score", "--protocol=nuscenes", *arguments("lidar", SEQUENCES, tmp_path), "--json")
    assert (said.json()["nd_score"], "taken for logits" in said.err) == (None, True)
    for name, figures in golden()["center_distance"]["all"]["lidar"].items():
        ours = said.json()["classes"][name.lower()]
        assert ours["ap"] == pytest.approx(figures.pop("AP"), abs=1e-5)
        assert ours["errors"] == pytest.approx(figures, abs=1e-5)


def scored_made_up_set(cli, protocol):
    folder = ROOT / "test/stored/made_up_detections"
    paths = ("--labels", folder / "labels.txt", "--detections", folder / "detections.txt")
    theirs = json.loads((folder / "expected.json").read_text())[protocol]
    assert len(theirs) >= 2
    return cli("score", f"--protocol={protocol}", *paths, "--json").json(), theirs


def test_a_made_up_set_has_the_kitti_figures_of_the_devkits_port(cli):
    ours, theirs = scored_made_up_set(cli, "kitti")
    for name, metrics in theirs.items():
        assert ours[name] == {
            metric: {steps: pytest.approx(values, abs=1e-3) for steps, values in figures.items()}
            for metric, figures in metrics.items()
        }


def test_a_made_up_set_has_the_nuscenes_devkits_figures(cli):
    ours, theirs = scored_made_up_set(cli, "nuscenes")
    for name, figures in theirs.items():
        assert ours["classes"][name]["ap"] == pytest.approx(figures["ap"], abs=1e-5)
        assert ours["classes"][name]["errors"] == pytest.approx(figures["errors"], abs=1e-5)


@pytest.fixture
def files(tmp_path):
    """Fifty frames with a car in each, all found."""
    for name, row in (("labels", CAR), ("found", f"{CAR} 0.9")):
        (tmp_path / name).mkdir()
        for number in range(50):
            (tmp_path / name / f"{number:06d}.txt").write_text(row + "\n")
    return "--labels", tmp_path / "labels", "--detections", tmp_path / "found"


def moderate_3d(said):
    return said.json()["Car"]["3d"]["R40"][1]


def test_a_frame_without_a_result_file_is_all_misses_unless_the_split_leaves_it_out(cli, files, tmp_path):
    assert moderate_3d(cli("score", "--protocol=kitti", *files, "--json")) == 100
    for number in range(45, 50):
        (tmp_path / f"found/{number:06d}.txt").unlink()
    said = cli("score", "--protocol=kitti", *files, "--json")
    assert (moderate_3d(said), "5 of 50 frames have no file" in said.err) == (pytest.approx(90), True)
    (tmp_path / "val.txt").write_bytes(
        "".join(f"{number:06d} \r\n" for number in range(45)).encode("utf-8-sig")
    )
    assert (
        moderate_3d(cli("score", "--protocol=KITTI", *files, "--split", tmp_path / "val.txt", "--json")) == 100
    )


def test_result_files_as_people_save_them_score_the_same(cli, files, tmp_path):
    for path in (tmp_path / "found").iterdir():
        path.write_bytes(("\r\n" + path.read_text().upper().replace(" ", "\t ")).encode("utf-8-sig"))
    assert moderate_3d(cli("score", "--protocol=kitti", *files, "--json")) == 100


@pytest.mark.parametrize(
    ("protocol", "row", "cause"),
    [
        ("kitti", CAR, "000003.txt, line 1: a detection needs its score"),
        ("kitti", f"{CAR} nan", "'nan' is not a number"),
        ("kitti", "Car 1 2", "expected 16 values"),
        ("waymo", "Car -1 -1 -10 1 2 3 4 -1 -1 -1 -1000 -1000 -1000 -10 0.5", "only --protocol kitti"),
    ],
)
def test_a_bad_result_file_is_named(cli, files, tmp_path, protocol, row, cause):
    (tmp_path / "found/000003.txt").write_text(row)
    refusal = cli("score", "--protocol", protocol, *files)
    assert (refusal.status, refusal.out) == (2, "")
    assert cause in refusal.err


@pytest.mark.parametrize("protocol", ["kitti", "nuscenes", "waymo"])
def test_empty_frames_and_absent_classes_give_no_nan(cli, files, tmp_path, protocol):
    (tmp_path / "labels/000000.txt").write_text("")
    (tmp_path / "found/000001.txt").write_text(CAR.replace("Car", "Pedestrian") + " 0.4")
    for _ in range(2):
        assert "NaN" not in cli("score", "--protocol", protocol, *files, "--json").ok().out
        assert "nan" not in cli("score", "--protocol", protocol, *files).ok().out
        shutil.rmtree(tmp_path / "found")
        (tmp_path / "found").mkdir()


@pytest.mark.parametrize("evaluation", [KittiEvaluation, NuScenesEvaluation, WaymoEvaluation])
def test_an_evaluation_of_nothing_has_a_result(evaluation):
    empty = evaluation()
    empty.add(NOTHING_SEEN, NOTHING_SEEN)
    assert empty.result() == evaluation().result()


def test_overlaps_of_known_shapes():
    square = (0, 0, 0, 2, 2, 2, 0)
    others = [
        square,
        (0, 0, 1, 2, 2, 2, math.pi / 4),
        (1, 0, 0, 2, 2, 2, math.pi),
        (2, 0, 0, 2, 2, 2, 0),
        (0, 0, 3, 1, 1, 1, 1),
    ]
    from_above, by_volume = box_ious(np.array([square]), np.array(others))
    octagon = 8 * (math.sqrt(2) - 1)
    assert from_above[0] == pytest.approx([1, octagon / (8 - octagon), 1 / 3, 0, 1 / 4])
    assert by_volume[0] == pytest.approx([1, octagon / (16 - octagon), 1 / 3, 0, 0])


@given(st.integers(0, 10**6))
def test_overlap_is_symmetric_and_a_box_overlaps_itself_wholly(seed):
    boxes = np.random.default_rng(seed).uniform((-2, -2, -1, 0.2, 0.2, 0.2, -7), (2, 2, 1, 5, 3, 2, 7), (6, 7))
    for ious in box_ious(boxes, boxes):
        np.testing.assert_allclose(ious, ious.T, atol=1e-9)
        np.testing.assert_allclose(ious.diagonal(), 1)


def vehicles(places, *, turns=0.0, **known):
    rows = [
        (x, y, 0, 4, 2, 1.5, turn)
        for (x, y), turn in zip(places, np.broadcast_to(turns, len(places)), strict=True)
    ]
    return ObjectTable.of(["vehicle"] * len(places), boxes=rows, **known)


def waymo(labels, detections, band="all"):
    evaluation = WaymoEvaluation()
    evaluation.add(labels, detections)
    return evaluation.result().classes["vehicle"][band]


def test_waymo_levels_count_every_match_but_only_their_own_misses():
    """Found: one easy and one hard. Missed: one of each. A label without points does not exist."""
    labels = vehicles([(10, 0), (10, 10), (20, 0), (20, 10), (20, 20)], points=[6, 5, 100, 1, 0])
    result = waymo(labels, vehicles([(10, 0), (10, 10)], scores=[0.9, 0.8]))
    assert (result.labels, result.level_1.ap, result.level_2.ap) == (
        4,
        pytest.approx(2 / 3),
        pytest.approx(1 / 2),
    )


def test_waymo_heading_weighs_precision_and_not_recall():
    result = waymo(
        vehicles([(10, 0), (40, 0)], points=[9, 9]),
        vehicles([(10, 0), (40, 0)], turns=(0, math.pi), scores=[0.5, 0.5]),
    )
    assert (result.level_1.ap, result.level_1.aph) == pytest.approx((1, 0.5))


def test_waymo_matches_for_the_most_overlap_and_within_a_band():
    """Greedily, the confident detection would take the label that the other one needs."""
    labels, detections = (
        vehicles([(10, 0), (10.9, 0)], points=[9, 9]),
        vehicles([(10.4, 0), (9.9, 0)], scores=[0.9, 0.8]),
    )
    assert waymo(labels, detections).level_2.ap == pytest.approx(1)
    assert waymo(vehicles([(30, 0)], points=[9]), vehicles([(29.9, 0)], scores=[1]), "30-50").level_2.ap == 0


def test_waymos_area_fills_a_gap_from_its_upper_end():
    """Precision 1 up to recall 0.5, and 0.5 at recall 1. Only the 0.05 next to the lower end is a slope."""
    assert area_under(np.array([0.5, 1]), np.array([1, 0.5])) == pytest.approx(0.5 + 0.05 * 0.75 + 0.45 * 0.5)


def test_the_fail2drive_figures_are_the_scorers(cli):
    folder = shared("data/detections/fail2drive")
    expected = json.loads((folder / "expected.json").read_text())
    ours = cli("score", "--protocol=fail2drive", "--detections", folder, "--json").json()
    assert ours["overall"] == {
        "drives": [2, 1],
        "before": expected["splits"]["Base"],
        "after": expected["splits"]["Generalization"],
        "change": expected["change_percent"],
    }
    for name, route in expected["routes"].items():
        side = ours["pairs"][f"0{name[-3:]}"]["before" if name.startswith("Base") else "after"]
        assert (side["DS"], side["SR"]) == (route["DS"], 100 * route["success"])
    assert (ours["categories"]["Behavior"]["drives"], ours["scenarios"]["CustomObstacles"]["after"]) == (
        [1, 1],
        None,
    )
    assert [round(harmonic_mean(*published), 1) for published in ((83.3, 78.5), (75.4, 61.1))] == [80.8, 67.5]
    assert "PedestriansOnRoad" in cli("score", "--protocol=fail2drive", "--detections", folder).ok().out


def write_drive(path, score=100, status="Completed", **infractions):
    record = {"status": status, "infractions": infractions, "scores": {"score_composed": score}}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"_checkpoint": {"records": [record]}}), encoding="utf-8-sig")


def score_drives(cli, folder):
    clean = ["--labels", folder / "clean"] if (folder / "clean").exists() else []
    return cli("score", "--protocol=fail2drive", *clean, "--detections", folder / "foggy", "--json")


def test_clean_drives_are_paired_with_faulted_ones_of_any_number_of_seeds(cli, tmp_path):
    write_drive(tmp_path / "clean/1/res/95_res.json", outside_route_lanes=["a little"])
    write_drive(tmp_path / "foggy/1/res/95_res.json", 60, collisions_vehicle=["one"])
    write_drive(tmp_path / "foggy/2/res/95_res.json", 90)
    said = score_drives(cli, tmp_path)
    assert (said.json()["scenarios"]["Wall"]["change"], said.err) == ({"DS": -25, "SR": -50, "HM": -40}, "")


LOSSES = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_text(""),
    "cut off": lambda path: path.write_text('{"_check'),
    "no records": lambda path: path.write_text('{"_checkpoint": {"records": []}}'),
    "never set up": lambda path: write_drive(path, 0, "Failed - Agent couldn't be set up"),
    "agent crashed": lambda path: write_drive(path, 90, "Failed - Agent crashed"),
    "simulator crashed": lambda path: write_drive(path, 90, "Failed - Simulation crashed"),
    "killed": lambda path: write_drive(path, 90, "Started"),
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("name", ["{side}/{number}_res.json", "{side}/{number}/95_res.json"])
def test_a_faulted_drive_without_a_result_scores_nothing(cli, tmp_path, loss, name):
    for number in range(4):
        for side in ("clean", "foggy"):
            write_drive(tmp_path / name.format(side=side, number=number))
        if number:
            LOSSES[loss](tmp_path / name.format(side="foggy", number=number))
    said = score_drives(cli, tmp_path)
    overall = said.json()["overall"]
    assert (overall["drives"], overall["after"]) == ([4, 4], {"DS": 25, "SR": 25, "HM": 25})
    assert overall["change"]["DS"] == -75
    assert "score" in said.err


@pytest.mark.parametrize("loss", LOSSES)
def test_a_clean_drive_without_a_result_cannot_hide_a_loss(cli, tmp_path, loss):
    for route in (0, 95):
        write_drive(tmp_path / f"clean/{route}_res.json")
        write_drive(tmp_path / f"foggy/{route}_res.json", 50)
    LOSSES[loss](tmp_path / "clean/95_res.json")
    said = score_drives(cli, tmp_path)
    assert (said.json()["overall"]["change"], said.json()["pairs"]["0000"]["change"]["DS"]) == (None, -50)
    assert "again: 95" in " ".join(said.err.split())


@pytest.mark.parametrize("loss", LOSSES)
def test_a_generalization_seed_without_a_result_scores_nothing(cli, tmp_path, loss):
    for name in ("1/95", "2/95", "1/1095", "2/1095"):
        write_drive(tmp_path / f"foggy/{name}_res.json")
    LOSSES[loss](tmp_path / "foggy/2/1095_res.json")
    assert score_drives(cli, tmp_path).json()["overall"]["change"] == {"DS": -50, "SR": -50, "HM": -50}


def write_run(path, statuses, planned, route=95, entry_status="Finished"):
    records = [
        {
            "route_id": f"RouteScenario_{route}_rep{index}",
            "status": status,
            "infractions": {},
            "scores": {"score_composed": 100},
        }
        for index, status in enumerate(statuses)
    ]
    checkpoint = {"records": records, "progress": [len(records), planned]}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"_checkpoint": checkpoint, "entry_status": entry_status}))


@pytest.mark.parametrize(
    ("statuses", "planned", "score", "warning"),
    [
        (["Completed", "Failed - Agent crashed"], 2, 50, "Record 2 of"),
        (["Completed"], 4, 25, "lacks 3 of its run's 4 drives"),
        ([], 2, 0, "lacks 2 of"),
        (["Completed", "Perfect"], 2, 100, "marked 'Crashed'"),
    ],
)
def test_every_drive_that_a_run_planned_counts(cli, tmp_path, statuses, planned, score, warning):
    write_run(tmp_path / "foggy/95_res.json", statuses, planned, entry_status="Crashed")
    said = score_drives(cli, tmp_path)
    overall = said.json()["overall"]
    assert (overall["drives"][0], overall["before"]) == (planned, {"DS": score, "SR": score, "HM": score})
    assert warning in " ".join(said.err.split())


def test_a_record_of_another_route_is_refused(cli, tmp_path):
    write_run(tmp_path / "foggy/1095_res.json", ["Completed"], 1, route=95)
    said = score_drives(cli, tmp_path)
    assert (said.status, said.out) == (2, "")
    assert "route 95, but the file's name says 1095" in " ".join(said.err.split())


def test_a_linked_seed_counts_once_and_a_broken_link_is_refused(cli, tmp_path):
    write_drive(tmp_path / "foggy/1/95_res.json")
    write_drive(tmp_path / "elsewhere/95_res.json", 0, collisions_vehicle=["one"])
    write_drive(tmp_path / "unrelated/95_res.json")
    for name, target in {"2": "../elsewhere", "latest": "1", "1/loop": "..", "up": ".."}.items():
        (tmp_path / "foggy" / name).symlink_to(target)
    assert score_drives(cli, tmp_path).json()["overall"]["before"] == {"DS": 50, "SR": 50, "HM": 50}
    (tmp_path / "elsewhere").rename(tmp_path / "moved")
    said = score_drives(cli, tmp_path)
    assert (said.status, "broken link" in " ".join(said.err.split())) == (2, True)


def test_a_drive_that_failed_without_an_infraction_is_no_success(cli, tmp_path):
    write_drive(tmp_path / "foggy/95_res.json", 40, "Failed - TickRuntime")
    assert score_drives(cli, tmp_path).json()["overall"]["before"] == {"DS": 40, "SR": 0, "HM": 0}


@pytest.mark.parametrize("deleted", [1096, 96])
def test_deleting_a_route_from_one_split_cannot_improve_the_change(cli, tmp_path, deleted):
    for route, score in ((0, 80), (1000, 80), (95, 50), (1095, 50), (96, 100), (1096, 10)):
        write_drive(tmp_path / f"foggy/{route}_res.json", score)
    assert score_drives(cli, tmp_path).json()["overall"]["change"]["DS"] == -39.1
    (tmp_path / f"foggy/{deleted}_res.json").unlink()
    scores = score_drives(cli, tmp_path).json()
    assert (scores["overall"]["change"], scores["scenarios"]["Wall"]["change"]) == (None, None)
    assert scores["scenarios"]["BadParking"]["change"]["DS"] == scores["pairs"]["0095"]["change"]["DS"] == 0


@pytest.mark.parametrize(("failed", "side", "other"), [(96, "before", "after"), (1096, "after", "before")])
def test_deleting_a_failed_route_cannot_raise_its_split(cli, tmp_path, failed, side, other):
    for route in {0, 1000, 96, 1096} - {failed}:
        write_drive(tmp_path / f"foggy/{route}_res.json", 80)
    said = score_drives(cli, tmp_path)
    assert (said.json()["overall"][side], said.json()["overall"][other]["DS"]) == (None, 80)
    assert said.json()["scenarios"]["BadParking"][side]["DS"] == 80
    assert "these routes: 96" in " ".join(said.err.split())


def test_a_seed_that_is_missing_from_a_split_driven_alone_scores_nothing(cli, tmp_path):
    for name in ("1/95", "2/95", "1/96"):
        write_drive(tmp_path / f"foggy/{name}_res.json")
    assert score_drives(cli, tmp_path).json()["overall"]["before"] == {"DS": 75, "SR": 75, "HM": 75}


@pytest.mark.parametrize("protocol", ["nuscenes", "waymo"])
def test_scores_in_percent_give_the_same_figures(cli, tmp_path, protocol):
    made_up = ROOT / "test/stored/made_up_detections"
    rows = [line.rsplit(maxsplit=1) for line in (made_up / "detections.txt").read_text().splitlines()]
    ranks = np.argsort(np.argsort([float(score) for _, score in rows]))

    def scored(top):
        scores = (ranks + 0.37) / len(rows) * top
        (tmp_path / "found.txt").write_text(
            "".join(f"{a} {b}\n" for (a, _), b in zip(rows, scores, strict=True))
        )
        files = "--labels", made_up / "labels.txt", "--detections", tmp_path / "found.txt"
        return cli("score", "--protocol", protocol, *files)

    assert scored(100).ok().out == scored(1).ok().out
    assert scored(1000).status == 2


def test_deleting_a_pair_cannot_improve_the_benchmarks_figures(cli, tmp_path):
    for route in range(100):
        write_drive(tmp_path / f"foggy/{route}_res.json")
        write_drive(tmp_path / f"foggy/{1000 + route}_res.json", 0 if route == 96 else 100)
    whole = score_drives(cli, tmp_path).json()
    assert (whole["overall"]["change"]["DS"], whole["absent"]) == (-1, [])
    for route in (96, 1096):
        (tmp_path / f"foggy/{route}_res.json").unlink()
    said = score_drives(cli, tmp_path)
    scores = json.loads(said.out)
    groups = scores["overall"], scores["categories"]["Behavior"], scores["scenarios"]["Wall"]
    assert [(each["after"], each["change"]) for each in groups] == [(None, None)] * 3
    assert scores["absent"] == [96]
    assert (said.status, scores["scenarios"]["BadParking"]["change"]["DS"]) == (1, 0)
    asked = cli("score", "--protocol=fail2drive", "--detections", tmp_path / "foggy", "--partial").ok()
    assert "on 99 of the 100 pairs" in " ".join(asked.out.split())
