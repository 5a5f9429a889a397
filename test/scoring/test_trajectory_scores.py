"""ATE, RPE and drift: their values, and when they are withheld."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from samples import MS, SECOND, shared
from trajectories import drive, part, pose

from corruption_injector.geometry.pinhole import BODY_FROM_OPTICAL
from robustness_monitor.scoring.files.trajectory import read_trajectory
from robustness_monitor.scoring.trajectory import FIGURES, RpeStep, Trajectory, score_trajectory

TRUTH = drive()
GOLDENS = {
    "ape_unaligned": {"align": "none"},
    "ape_origin": {"align": "origin"},
    "ape_se3": {},
    "ape_sim3": {"align": "scale"},
    "ape_se3_angle": {},
    "ape_se3_max_diff_2ms": {"max_diff": 2 * MS},
    "rpe_1_frame": {},
    "rpe_1_frame_angle": {},
    "rpe_10_frames": {"step": RpeStep(10)},
    "rpe_10_frames_all_pairs": {"step": RpeStep(10, all_pairs=True)},
}


@cache
def public(name):
    folder = shared("data/trajectories")
    paths = (folder / name / f"{each}.txt" for each in ("reference", "estimate"))
    return *map(read_trajectory, paths), json.loads((folder / "expected.json").read_text())[name]


def cause_of_nothing(scores):
    assert [getattr(scores, name) for name in FIGURES] == [None] * len(FIGURES)
    assert scores.withheld.keys() == set(FIGURES)
    return scores.withheld["ate"]


def losing(trajectory, lost):
    poses = trajectory.poses.copy()
    poses[lost] = np.nan
    return replace(trajectory, poses=poses)


@pytest.mark.parametrize(("name", "metres"), [("tum", 1), ("kitti", 100)])
def test_every_public_figure_is_matched(name, metres):
    reference, estimate, expected = public(name)
    settings = GOLDENS | {
        "rpe_metres": {"step": RpeStep(metres, "m")},
        "rpe_metres_from_reference": {"step": RpeStep(metres, "m", along_reference=True)},
        "rpe_metres_from_reference_all_pairs": {"step": RpeStep(metres, "m", True, True)},
    }
    for key in expected.keys() - {"devkit_drift"}:
        figure = ("ate" if key.startswith("ape") else "rpe") + "_angle" * key.endswith("angle")
        found = score_trajectory(reference, estimate, **settings[key]).statistics[figure].model_dump()
        assert found == pytest.approx({each: expected[key][each] for each in found}, abs=1e-6, rel=1e-6), key


def test_drift_is_the_devkits():
    reference, estimate, expected = public("kitti")
    scores, golden = score_trajectory(reference, estimate), expected["devkit_drift"]
    by_length = [(scores.drift_by_length[int(n)], each) for n, each in golden["by_length_m"].items()]
    for ours, theirs in [(scores, golden), *by_length]:
        assert ours.segments == theirs["segments"]
        assert ours.drift == pytest.approx(theirs["translation_percent"], rel=1e-3)
        assert ours.drift_angle == pytest.approx(theirs["rotation_deg_per_m"], rel=1e-3)


def test_a_straight_drive_two_percent_too_long():
    true, found = (np.array([pose(scale * x) for x in range(201)]) for scale in (1, 1.02))
    scores = score_trajectory(Trajectory(None, true), Trajectory(None, found))
    assert scores.ate == pytest.approx(0.02 * np.arange(201).std())
    assert (scores.rpe, scores.drift) == pytest.approx((0.02, 2.02))  # a segment of 100 m ends after 101
    assert list(scores.withheld) == ["ate_angle"]


@pytest.mark.parametrize("align", ["origin", "rigid", "scale"])
def test_another_origin_is_no_error(align):
    scores = score_trajectory(TRUTH, replace(TRUTH, poses=pose(4e5, 5e6, 9, 2) @ TRUTH.poses), align=align)
    assert [getattr(scores, name) for name in FIGURES] == pytest.approx([0] * 6, abs=1e-6)
    assert scores.coverage == 1


@pytest.mark.parametrize(
    ("estimate", "coverage", "cause"),
    [
        (part(TRUTH, np.s_[:20]), 0.095, "stops with 90.5%"),
        (part(TRUTH, np.s_[:180]), 0.9, "stops with 10.1%"),
        (part(TRUTH, np.s_[100:]), 0.5, "covers only"),
        (part(TRUTH, np.r_[:50, 150:200]), 0.49, "covers only"),
        (part(TRUTH, [0, 100, 199]), 0, "covers only"),
        (losing(TRUTH, np.s_[1::2]), 0.5, "covers only"),
        (losing(TRUTH, np.s_[180:]), 0.9, "stops with"),
        (replace(losing(TRUTH, np.s_[180:]), stamps=None), 0.9, "stops with 10.0%"),
        (replace(losing(TRUTH, np.s_[50:150]), stamps=None), 0.5, "covers only"),
    ],
)
def test_an_estimate_gains_nothing_by_leaving_poses_out(estimate, coverage, cause):
    scores = score_trajectory(TRUTH, estimate)
    assert cause in cause_of_nothing(scores)
    assert scores.coverage == pytest.approx(coverage, abs=0.01)
    assert score_trajectory(TRUTH, estimate, partial=True).ate == pytest.approx(0, abs=1e-9)


def test_a_short_outage_is_scored_with_the_motion_that_it_lost():
    estimate = part(TRUTH, np.r_[:60, 70:200])
    estimate.poses[60:, 0, 3] -= 10
    scores = score_trajectory(TRUTH, estimate)
    assert scores.coverage == pytest.approx(188 / 199)
    assert scores.statistics["rpe"].max == pytest.approx(10)
    assert scores.ate > 4


def test_the_references_own_holes_cost_nothing():
    kept = np.r_[:50, 150:200]
    assert score_trajectory(part(TRUTH, kept), part(TRUTH, kept)).coverage == 1


def test_a_frozen_estimate_is_as_wrong_as_the_drive_is_wide():
    frozen = replace(TRUTH, poses=np.tile(pose(), (200, 1, 1)))
    for align in ("rigid", "scale"):
        scores = score_trajectory(TRUTH, frozen, align=align)
        assert scores.ate == pytest.approx(np.linalg.norm(TRUTH.poses[:, :3, 3].std(axis=0)))
        assert scores.rpe > 1


@pytest.mark.parametrize(("period", "start"), [(100 * MS, 40 * MS), (20 * MS, 7 * MS), (SECOND, 33 * MS)])
def test_stamps_between_the_references_are_interpolated(period, start):
    scores = score_trajectory(TRUTH, drive(20 * SECOND // period, period, start))
    assert scores.paired_by == "interpolation"
    assert max(scores.ate, scores.rpe) < 0.005


@pytest.mark.parametrize(
    ("estimate", "cause"),
    [
        (part(TRUTH, np.s_[:0]), "has no poses"),
        (losing(TRUTH, np.s_[:]), "but NaNs"),
        (part(TRUTH, np.s_[:2]), "3 poses must have a partner"),
        (replace(TRUTH, stamps=TRUTH.stamps + 1000 * SECOND), "stamps do not match"),
        (replace(TRUTH, stamps=TRUTH.stamps // SECOND * SECOND), "share their stamp"),
        (Trajectory(None, TRUTH.poses[1:]), "the reference has 200 and the estimate 199"),
        (replace(TRUTH, poses=TRUTH.poses @ pose(1.5)), "different points of the robot"),
    ],
)
def test_what_cannot_be_compared_has_a_cause_and_no_figure(estimate, cause):
    assert cause in cause_of_nothing(score_trajectory(TRUTH, estimate))


def test_two_named_frames_need_a_tf_between_them():
    scores = score_trajectory(replace(TRUTH, frame="base_link"), replace(TRUTH, frame="lidar"))
    assert "follows 'base_link' and the estimate 'lidar'" in cause_of_nothing(scores)


def test_a_cameras_axes_leave_only_ate():
    scores = score_trajectory(TRUTH, replace(TRUTH, poses=TRUTH.poses @ BODY_FROM_OPTICAL.matrix))
    assert (scores.ate, scores.rpe, scores.drift) == (pytest.approx(0, abs=1e-9), None, None)
    assert "different axes" in scores.withheld["rpe"]


@pytest.mark.parametrize(
    ("scale", "bias", "noise"),
    [(1.3, 0, 0), (2, 0, 0), (1, 0.002, 0), (1, 0.05, 0), (1, 0.35, 0), (1, 0, 0.05), (1.1, 0.01, 0.3)],
)
def test_a_faults_damage_is_not_taken_for_another_mount(scale, bias, noise):
    rng, poses = np.random.default_rng(0), [TRUTH.poses[0]]
    for step in np.linalg.inv(TRUTH.poses[:-1]) @ TRUTH.poses[1:]:
        step[:2, 3] = scale * step[:2, 3] + rng.normal(0, noise, 2)
        poses.append(poses[-1] @ step @ pose(yaw=bias / 10))
    scores = score_trajectory(TRUTH, replace(TRUTH, poses=np.array(poses)))
    assert scores.withheld.keys() <= {"ate_angle"}
    assert scores.ate > 0.1
