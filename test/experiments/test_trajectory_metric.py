import shlex

import numpy as np
import pytest
import trajectories as drives
from motion_samples import faulted as faulted_messages
from motion_samples import imu
from samples import LIDAR, scan_bytes, write_bag
from sweeping import write_scans
from trajectories import drive, part, pose, published

from corruption_injector.bags.bag_rig import read_rig
from corruption_injector.bags.reader import open_bag
from corruption_injector.errors import InputError
from corruption_injector.geometry.tf_tree import TfTree
from robustness_monitor.experiments.metrics.observation import Exposure, Observation
from robustness_monitor.experiments.metrics.paths import paths_from_above
from robustness_monitor.experiments.metrics.trajectory import TrajectoryError
from robustness_monitor.experiments.plan import Measures
from robustness_monitor.scoring.trajectory import Trajectory

WINDING = drive(100)
STRAIGHT = Trajectory(WINDING.stamps, np.array([pose(step) for step in range(100)]))
MOUNT = pose(1.5, 0, 1.7)


def moved(trajectory, *, world=None, mount=None, noise=0.0):
    poses = (pose() if world is None else world) @ trajectory.poses @ (pose() if mount is None else mount)
    poses[:, :3, 3] += np.random.default_rng(0).normal(0, noise, (len(poses), 3))
    return Trajectory(trajectory.stamps, poses)


@pytest.fixture
def measure(tmp_path):
    """Scores messages on /out against a PoseStamped truth, on a robot with a LiDAR."""

    def call(outputs, truth=WINDING, *, is_in_tf=True, mount=MOUNT, **frames):
        messages = published("/truth", drives.stamped, truth)
        messages += published("/tf", drives.tf, truth) if is_in_tf else []
        messages.append(drives.message("/tf_static", drives.tf(0, mount, parent="base_link", child="lidar")))
        rows = [(LIDAR, drives.START, scan_bytes(np.ones((9, 4), "<f4"), drives.START))]
        rows += sorted(((each.stream, each.time, each.data) for each in messages), key=lambda each: each[1])
        with open_bag(write_bag(tmp_path / f"bag{len(list(tmp_path.iterdir()))}", rows)) as bag:
            metric = TrajectoryError("/out", Measures(truth="/truth", **frames), read_rig(bag))
            parts = metric.measure(Observation({"/out": outputs}, {"/out": outputs}, None, bag, None, False))
        return {name: each.withheld or each.values[0] for name, each in parts.items()} | {"notes": metric.notes}

    return call


def unnamed(trajectory):
    return published("/out", drives.stamped, trajectory)


def test_an_output_that_names_its_frame_is_moved_by_tf_onto_a_truth_that_tf_also_holds(measure):
    found = measure(published("/out", drives.odometry, moved(WINDING, mount=MOUNT), child="lidar"))
    assert [found[name] for name in ("ate", "rpe", "ate_unaligned")] == pytest.approx([0] * 3, abs=1e-9)
    assert not found["notes"]


def test_options_name_the_frames_that_nothing_else_does(measure):
    of_lidar = unnamed(moved(WINDING, mount=MOUNT))
    assert measure(of_lidar, trajectory_frame="lidar")["ate_unaligned"] == pytest.approx(0, abs=1e-9)
    both = {"trajectory_frame": "lidar", "truth_frame": "base_link"}
    assert measure(of_lidar, is_in_tf=False, **both)["ate"] == pytest.approx(0, abs=1e-9)
    with pytest.raises(InputError, match=r"Name the frame with --truth-frame\."):
        measure(of_lidar, is_in_tf=False, trajectory_frame="lidar")
    with pytest.raises(InputError, match=r"'base_link' and the estimate 'lydar'.*--trajectory-frame"):
        measure(of_lidar, trajectory_frame="lydar")


@pytest.mark.parametrize("is_in_tf", [True, False])
@pytest.mark.parametrize(("noise", "cause"), [(0, "different points"), (0.15, "depends on its frame")])
def test_an_unnamed_frame_that_would_change_the_figure_is_an_error(measure, is_in_tf, noise, cause):
    """Noise hides the mount from a look at the motion alone."""
    with pytest.raises(InputError, match=f"{cause}.*--trajectory-frame"):
        measure(unnamed(moved(WINDING, mount=MOUNT, noise=noise)), is_in_tf=is_in_tf)


def test_an_unnamed_frame_costs_only_the_figures_that_it_would_change(measure):
    found = measure(unnamed(moved(STRAIGHT, mount=MOUNT, noise=0.1)), STRAIGHT)
    assert found["ate"] == pytest.approx(0.1 * 3**0.5, rel=0.1)
    assert "2.27 if both follow one frame" in found["ate_unaligned"]
    assert "--trajectory-frame" in found["notes"][0]


def test_a_frame_that_fits_far_worse_raises_no_doubt(measure):
    found = measure(unnamed(moved(WINDING, noise=0.01)))
    assert (found["ate"], found["ate_unaligned"]) == pytest.approx([0.01 * 3**0.5] * 2, rel=0.1)


def test_a_faulted_path_is_moved_as_the_clean_one_so_it_leaves_it_where_the_fault_began():
    elsewhere = pose(40, -7, 0, yaw=2)
    jumped = moved(STRAIGHT)
    jumped.poses[60:, 1, 3] += 3
    clean, faulted = (moved(each, world=elsewhere, noise=0.01) for each in (STRAIGHT, jumped))
    usual = paths_from_above(STRAIGHT, clean, None, TfTree())
    np.testing.assert_allclose(usual.estimate, usual.truth, atol=0.05)
    found = paths_from_above(STRAIGHT, clean, part(faulted, np.r_[:50, 60:100]), TfTree()).estimate
    assert found[:60] == [*usual.estimate[:50], *[None] * 10]
    np.testing.assert_allclose(np.subtract(found[60:], usual.estimate[60:]), [(0, 3)] * 40, atol=0.01)


def test_paths_without_stamps_in_a_cameras_axes_are_seen_from_above_too():
    body_to_camera = np.array([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
    truth = Trajectory(None, body_to_camera @ WINDING.poses @ body_to_camera.T)
    found = paths_from_above(truth, truth, None, TfTree())
    assert found.axes == ("x", "z")
    np.testing.assert_allclose(found.estimate, WINDING.poses[:, [1, 0], 3] * (-1, 1), atol=1e-3)
    assert paths_from_above(truth, truth, Trajectory(None, truth.poses[:90]), TfTree()).estimate[89:91] == [
        found.estimate[89],
        None,
    ]


def test_a_straight_path_that_drifts_upwards_is_not_taken_for_a_cameras():
    climbing = moved(STRAIGHT)
    climbing.poses[:, 2, 3] = np.linspace(0, 5, 100)
    assert paths_from_above(None, climbing, None, TfTree()).axes == ("x", "y")


def test_a_long_path_is_thinned_and_a_run_without_poses_has_no_places():
    long = drive(3000)
    assert len(paths_from_above(None, long, None, TfTree()).estimate) == 1000
    assert set(paths_from_above(None, long, part(long, slice(0)), TfTree()).estimate) == {None}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--truth-frame=lidar", "--truth-frame needs --truth"),
        ("--truth=TRUE --trajectory-frame=/a --truth-frame=b", "follows 'b' and the estimate 'a'"),
    ],
)
def test_the_frame_options_reach_the_metric(cli, in_threads, tmp_path, options, said):
    (poses := tmp_path / "true.tum").write_text(drives.tum_text(WINDING))
    copy = shlex.join(["sh", "-c", 'cp "$0" "$2"', str(poses), "{bag}", "{out}"])
    given = (each.replace("TRUE", str(poses)) for each in options.split())
    found = cli("sweep", write_scans(tmp_path / "bag"), "--out", tmp_path / "out", "--batch", copy, *given)
    assert (found.status, said in found.err) == (2, True)


@pytest.mark.parametrize(
    ("faulted", "kept", "share"),
    [
        (range(40, 60), slice(None), 1),
        (range(40, 60), slice(30), 0),
        (range(40, 60), slice(50), 0.6),
        (range(40, 60), np.r_[:42, 58:100], 0.15),
        (range(100), slice(30), 1),
    ],
)
@pytest.mark.parametrize("clock", [0, -drives.START])
def test_a_reference_must_cover_the_faults_time(faulted, kept, share, clock):
    sent = [imu(step / 10) for step in range(100)]
    _, records = faulted_messages("[{type: gyro_bias}]", sent)
    arrivals = {"/imu": [(each.time, each.stamp + clock) for each in sent]}
    exposure = Exposure(arrivals, [records[step] for step in faulted], ["/imu"])
    assert exposure.share_seen(WINDING.stamps[kept] + clock, 1e9) == pytest.approx(share)


def test_a_fault_after_the_truth_ends_has_no_figures(tmp_path):
    sent = [imu(step / 10) for step in range(100)]
    _, records = faulted_messages("[{type: gyro_bias, start: 5s}]", sent)
    exposure = Exposure({"/imu": [(each.time, each.stamp) for each in sent]}, records, ["/imu"])
    truth = published("/truth", drives.odometry, part(WINDING, slice(30)))
    outputs = {"/out": published("/out", drives.odometry, WINDING)}
    with open_bag(write_bag(tmp_path / "bag", truth)) as bag:
        metric = TrajectoryError("/out", Measures(truth="/truth"), read_rig(bag))
        parts = metric.measure(Observation(outputs, outputs, exposure, bag, None, True))
    assert {each.withheld for each in parts.values()} == {"the truth has poses for only 0% of the fault's time"}


def test_a_duration_that_the_recording_cuts_short_is_refused(cli, tmp_path):
    (tmp_path / "s.yaml").write_text("faults: [{type: outage, start: 1s, duration: 60s}]")
    sweep = "sweep", write_scans(tmp_path / "bag"), "--out", tmp_path / "out", "--vary=duration"
    said = cli(*sweep, "--scenario", tmp_path / "s.yaml")
    assert (said.status, "ends at 1.1 s" in said.err) == (2, True)
