"""Trajectories from files, messages and bags, and `score --protocol trajectory`."""

import json
from dataclasses import replace

import numpy as np
import pytest
import trajectories as made
from samples import SECOND, TEXT, header, shared, text_bytes, wire, write_bag
from trajectories import START, drive, kitti_text, message, part, pose, published, tum_text

from corruption_injector.errors import InputError
from corruption_injector.messages.message import Message
from robustness_monitor.scoring.files.trajectory import read_trajectory, split_source, trajectory_of

SHORT = drive(30)
TUM = tum_text(SHORT)


@pytest.fixture
def saved(tmp_path):
    def save(text, name="poses.txt"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


@pytest.fixture
def score(cli):
    return lambda *arguments: cli("score", "--protocol=trajectory", *arguments)


def assert_same(found, expected):
    assert found.stamps.tolist() == expected.stamps.tolist()
    np.testing.assert_allclose(found.poses, expected.poses, atol=1e-9)


def scalar_first(text):
    rows = (line.split() for line in text.splitlines())
    return "# t x y z qw qx qy qz\n" + "".join(" ".join([*r[:4], r[7], *r[4:7]]) + "\n" for r in rows)


@pytest.mark.parametrize(
    "text",
    [
        TUM,
        "\ufeff" + TUM.replace("\n", "\r\n\r\n"),
        "timestamp,tx,ty,tz,qx,qy,qz,qw\n" + TUM.replace(" ", ","),
        TUM.replace(" ", ";").replace(".", ","),
        "".join(line.replace(".", "", 1) for line in TUM.splitlines(keepends=True)),
        scalar_first(TUM),
    ],
    ids=["plain", "windows", "csv", "decimal commas", "nanoseconds", "scalar first"],
)
def test_a_tum_file_reads_the_same_however_it_was_saved(saved, text):
    assert_same(read_trajectory(saved(text)), SHORT)


def test_a_kitti_file_has_no_stamps_and_may_mark_lost_poses(saved):
    found = read_trajectory(saved(kitti_text(SHORT) + "nan " * 12 + "\n" + "0 " * 12))
    assert found.stamps is None
    assert found.is_usable.tolist() == [True] * 30 + [False] * 2
    np.testing.assert_allclose(found.poses[:30], SHORT.poses)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 2 3\n", "line 1: expected 8 values"),
        (TUM + "1 2 3\n", "line 31: expected 8 values"),
        (TUM + "1 2 x 4 0 0 0 1\n", "line 31: 'x' is not a number"),
        ("1 2 3 4 5 6 7 8 9 10 11 12\n", "no rotation"),
        ("Segmentation fault\n", "no row of numbers"),
    ],
    ids=["columns", "cut short", "word", "matrix", "log"],
)
def test_a_bad_file_names_its_fault(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_trajectory(saved(text))


def test_a_source_is_a_topic_or_an_edge():
    assert split_source("odom") == ("/odom", None)
    assert split_source("/tf@/map:base_link") == ("/tf", ("map", "base_link"))
    for bad in ("", "/tf@map", "/tf@map:", "/tf@a:a"):
        with pytest.raises(InputError, match="tf edge such as"):
            split_source(bad)


@pytest.mark.parametrize("make", [made.odometry, made.stamped, made.with_covariance, made.transform])
def test_each_kind_of_pose_message(make):
    found = trajectory_of(published("/poses", make, SHORT))
    assert_same(found, SHORT)
    assert found.world == "odom"


def test_the_last_path_holds():
    poses = [made.stamped(*each) for each in zip(SHORT.stamps.tolist(), SHORT.poses, strict=True)]
    paths = [wire("nav_msgs/msg/Path", header(START, "odom"), poses[:count]) for count in (0, 10, 30)]
    assert_same(trajectory_of(message("/path", each) for each in paths), SHORT)


def test_a_tf_chain_ends_when_one_of_its_edges_does():
    correction = replace(SHORT, poses=np.tile(pose(3, 4, 0, 1), (30, 1, 1)))
    messages = [
        message("/tf_static", made.tf(0, pose(1), "base_link", "lidar")),
        *published("/tf", made.tf, SHORT),
        *published("/tf", made.tf, part(correction, np.s_[:21:2]), parent="map", child="odom"),
    ]
    assert_same(trajectory_of(messages, ("odom", "base_link")), SHORT)
    found = trajectory_of(messages, ("map", "lidar"))
    assert found.is_usable.tolist() == [True] * 21 + [False] * 9
    np.testing.assert_allclose(found.poses[:21], pose(3, 4, 0, 1) @ SHORT.poses[:21] @ pose(1), atol=1e-9)
    with pytest.raises(InputError, match=r"These move: /tf@map:odom, /tf@odom:base_link\."):
        trajectory_of(messages)
    with pytest.raises(InputError, match="no one way down from 'map' to 'base'"):
        trajectory_of(messages, ("map", "base"))


def test_fixes_become_east_north_and_up():
    places = [(0, 0, 0), (45, 9, 0), (45.001, 9, 0), (45, 9.001, 0), (45, 9, 7), (46, 9, 0, -1)]
    found = trajectory_of(message("/fix", made.fix(n * SECOND, *each)) for n, each in enumerate(places))
    assert found.positions_only
    assert found.is_usable.tolist() == [False, True, True, True, True, False]
    # At 45°, a degree is 111.132 km to the north and 78.847 km to the east.
    np.testing.assert_allclose(found.poses[2:5, :3, 3], [(0, 111.132, 0), (78.847, 0, 0), (0, 0, 7)], atol=2e-3)


def test_other_messages_hold_no_poses():
    assert len(trajectory_of([])) == 0
    with pytest.raises(InputError, match="holds no poses"):
        trajectory_of([Message(TEXT, 0, text_bytes("here"))])


@pytest.mark.parametrize("name", ["tum", "kitti"])
def test_the_command_prints_the_public_figures(score, name):
    folder = shared("data/trajectories")
    files = ["--labels", folder / name / "reference.txt", "--detections", folder / name / "estimate.txt"]
    found, golden = score(*files, "--json").json(), json.loads((folder / "expected.json").read_text())[name]
    assert found["ate"] == pytest.approx(golden["ape_se3"]["rmse"], abs=1e-6)
    assert found["rpe"] == pytest.approx(golden["rpe_1_frame"]["rmse"], abs=1e-6)
    drift = golden.get("devkit_drift")
    assert found["drift"] == (pytest.approx(drift["translation_percent"], rel=1e-3) if drift else None)
    assert f"{found['ate']:.4f} m" in score(*files).ok().out


def test_an_estimate_that_stops_fails_the_command(score, saved):
    files = ["--labels", saved(TUM), "--detections", saved(tum_text(part(SHORT, np.s_[:15])), "half.txt")]
    finished = score(*files, "--json")
    assert (finished.status, json.loads(finished.out)["ate"]) == (1, None)
    assert "stops with" in finished.err
    assert score(*files, "--partial", "--json").json()["pairs"] == 15


def test_another_clock_is_shifted(score, saved):
    from_zero = saved(tum_text(replace(SHORT, stamps=SHORT.stamps - START)), "sim.txt")
    found = score("--labels", saved(TUM), "--detections", from_zero, "--time-offset=1700000000", "--json")
    assert found.json()["ate"] == pytest.approx(0, abs=1e-9)


def test_a_bags_static_tf_ties_two_frames(score, saved, tmp_path):
    mount = pose(1.5, 0, 1, 2)
    of_lidar = replace(SHORT, poses=SHORT.poses @ mount)
    messages = [
        message("/tf_static", made.tf(0, mount, "base_link", "lidar")),
        *published("/truth", made.odometry, SHORT),
        *published("/slam", made.odometry, of_lidar, child="lidar"),
    ]
    bag = write_bag(tmp_path / "bag", sorted(messages, key=lambda each: each.time))
    for estimate in ([bag, "--topic=/slam"], [saved(tum_text(of_lidar)), "--frame=lidar"]):
        found = score("--labels", bag, "--labels-topic=/truth", "--detections", *estimate, "--json").json()
        assert (found["ate"], found["rpe"]) == pytest.approx((0, 0), abs=1e-6)
    assert "Add --topic /" in score("--detections", bag, "--labels-topic=/truth").err


def test_a_real_robots_topics_agree_with_its_tf(score):
    bag = ["--detections", shared("data/bags/ros2/nav2_turtlebot.mcap"), "--json"]
    assert score(*bag, "--labels-topic=/tf@odom:base_link", "--topic=/odom").json()["ate"] < 1e-6
    # AMCL publishes only after it has moved, so at no steady rate.
    assert score(*bag, "--labels-topic=/tf@map:base_link", "--topic=/amcl_pose").json()["ate"] < 0.1


def test_kittis_fixes_agree_with_its_poses(score, kitti_bag):
    topics = ["--labels-topic=/gps/fix", "--topic=/pose"]
    found = score("--detections", kitti_bag("tracking"), *topics, "--json").json()
    assert found["ate"] < 0.02
    assert found["withheld"]["rpe"] == "the reference has positions only"


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--robustness", "--robustness does not go with --protocol trajectory"),
        ("--step=0", "is no step"),
        ("--step=far", "should be frames or metres"),
        ("--topic=/odom", "--topic is for bags"),
        ("--frame=lidar", "Add --labels-frame"),
    ],
)
def test_a_wrong_option_is_named(score, saved, option, cause):
    finished = score("--labels", saved(TUM), "--detections", saved(TUM), option)
    assert finished.status == 2
    assert cause in finished.err
