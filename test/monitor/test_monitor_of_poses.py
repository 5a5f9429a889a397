"""`monitor --trajectory`, on a robot that drives a circle at 2 m/s."""

import json
import math

import pytest
from motion_samples import ODOM, SPEED, START, TF, TURN_RATE, fields, fix, imu, late, odometry, series, tf
from samples import SECOND, to_bytes, write_bag

from corruption_injector.bags.reader import open_bag
from corruption_injector.messages.message import Stream
from robustness_monitor.monitor.monitor_report import Report
from robustness_monitor.monitor.poses import pose_board
from robustness_monitor.telemetry.quantities import rows_of

TRUTH, ESTIMATE = (Stream.of(name, ODOM.msgtype) for name in ("/ground_truth", "/estimate"))
AGAINST = "--truth=/ground_truth"
STEP = 2 * SPEED / TURN_RATE * math.sin(TURN_RATE * 0.05)  # the chord of 0.1 s
SLIP = "{type: wheel_slip, severity: 5, topic: /odom, start: 2s, duration: 2s}"
JUMP = "{type: gnss_jump, start: 2s, duration: 2s}"


def in_order(*parts):
    return sorted((each for part in parts for each in part), key=lambda each: each.time)


@pytest.fixture
def corrupt(cli, tmp_path):
    """Corrupts 6 s of driving, and then adds what an estimator made of it."""

    def make(*faults, later=(), lost=lambda message: False, more=(), truth_lag=0):
        sensors = series(odometry, 60), series(tf, 60), series(imu, 60), series(fix, 6, period=1)
        truth = [late(each, truth_lag) for each in series(odometry, 60, stream=TRUTH)]
        write_bag(tmp_path / "clean", in_order(truth, *sensors))
        (tmp_path / "s.yaml").write_text(f"faults: [{', '.join(faults)}]")
        cli("corrupt", tmp_path / "clean", tmp_path / "bad", "--scenario", tmp_path / "s.yaml", *more).ok()
        with open_bag(tmp_path / "bad") as bag:
            return write_bag(tmp_path / "bag", in_order((m for m in bag.messages() if not lost(m)), later))

    return make


def conditions(report, figure):
    return {each["name"]: each[figure] for each in report["trajectory"]["conditions"]}


@pytest.mark.parametrize("source", ["/odom", "/tf@odom:base_link"])
def test_a_slip_shows_in_its_own_steps_and_its_offset_stays(cli, corrupt, source):
    bag = corrupt(SLIP, more=["--keep-clean"])
    report = cli("monitor", bag, "--trajectory", source, AGAINST, "--json").json()
    rpe, error = conditions(report, "rpe"), conditions(report, "position_error")
    assert list(rpe) == ["clean", "wheel_slip", "after wheel_slip"]
    assert list(rpe.values()) == pytest.approx([0, STEP, 0], rel=0.03, abs=1e-9)
    chord = 2 * SPEED / TURN_RATE * math.sin(TURN_RATE * 1.9 / 2)
    assert (error["clean"], error["after wheel_slip"]) == pytest.approx((0, chord), rel=0.06)
    scored = "--protocol=trajectory", "--detections", bag, "--topic", source, "--labels-topic=/ground_truth"
    assert report["trajectory"]["run"] == cli("score", *scored, "--json").json()


@pytest.mark.parametrize(
    ("inputs", "seconds", "unknown", "unreached"),
    [
        (["--sensor=/fix"], {"clean": 1.9, "gnss_jump": 2.1, "after gnss_jump": 1.9}, 0, []),
        (["--sensor=/imu"], {"clean": 5.9}, 0, ["gnss_jump"]),
        ([], {"clean": 1.9, "after unknown": 1.9}, 2.1, []),
    ],
)
def test_a_slow_sensors_fault_lasts_between_its_messages_if_it_is_read(
    cli, corrupt, inputs, seconds, unknown, unreached
):
    bag = corrupt(JUMP, later=[late(each, 250) for each in series(odometry, 60, stream=ESTIMATE)])
    report = cli("monitor", bag, "--trajectory=/estimate", AGAINST, *inputs, "--json").json()
    assert conditions(report, "seconds") == pytest.approx(seconds)
    found = report["trajectory"]
    assert (sum(found["unknown"].values()), found["unreached"]) == (pytest.approx(unknown), unreached)


def test_an_estimator_that_dies_has_no_error_figures_from_then_on(cli, corrupt):
    bag = corrupt(JUMP, later=series(odometry, 22, stream=ESTIMATE))
    report = cli("monitor", bag, "--trajectory=/estimate", AGAINST, "--sensor=/fix", "--json").json()
    assert list(conditions(report, "coverage").values()) == pytest.approx([1, 2 / 21, 0])
    assert list(conditions(report, "rpe").values()) == [pytest.approx(0), None, None]
    assert (report["trajectory"]["run"]["ate"], report["trajectory"]["window"]["coverage"]) == (None, 0)


def test_a_cut_ledger_leaves_nothing_after_it_clean(cli, corrupt):
    bag = corrupt(SLIP, lost=lambda each: each.topic == "/injector/ledger")
    report = cli("monitor", bag, "--trajectory=/odom", AGAINST, "--json").json()
    assert (conditions(report, "rpe"), report["current"]) == ({}, "unknown")


def test_poses_that_are_older_than_the_faults_are_refused(cli, corrupt):
    bag = corrupt(JUMP)
    scoring = "score", "--protocol=trajectory", "--detections", bag, "--labels-topic=/ground_truth"
    for said in (cli("monitor", bag, "--trajectory=/odom", AGAINST), cli(*scoring, "--topic=/odom")):
        assert (said.status, "recorded before the faults" in said.err) == (2, True)


def test_a_faulted_reference_gives_no_figure(cli, corrupt):
    bag = corrupt(SLIP, later=series(odometry, 60, stream=ESTIMATE))
    found = cli("monitor", bag, "--trajectory=/estimate", "--clean=/odom", "--json").json()["trajectory"]
    assert (found["run"], found["conditions"], "was on its reference" in found["notes"][0]) == (None, [], True)


def test_score_refuses_a_faulted_reference(cli, corrupt):
    sources = "--detections", corrupt(SLIP), "--topic=/odom", "--labels-topic=/tf@odom:base_link"
    said = cli("score", "--protocol=trajectory", *sources)
    assert (said.status, "is no reference" in said.err) == (2, True)


def test_a_hole_in_the_truth_leaves_its_condition_without_errors(cli, corrupt):
    def lost(message):
        return message.topic == TRUTH.topic and 2.3 < (message.time - START) / SECOND < 3.8

    report = cli("monitor", corrupt(SLIP, lost=lost), "--trajectory=/odom", AGAINST, "--json").json()
    assert conditions(report, "position_error")["wheel_slip"] is None
    assert "no poses for 1.5 s" in report["trajectory"]["notes"][0]


def test_two_worlds_are_joined_at_the_first_pose(cli, tmp_path):
    bag = write_bag(tmp_path / "bag", in_order(series(odometry, 30, stream=TRUTH), series(tf, 30)))
    report = cli("monitor", bag, f"--trajectory={TF.topic}@map:base_link", AGAINST, "--json").json()
    assert report["trajectory"]["anchor"] == "first pose"
    assert conditions(report, "position_error") == {"clean": pytest.approx(0, abs=1e-9)}
    assert report["trajectory"]["window"]["position_error"] == pytest.approx(0, abs=1e-9)


def test_two_frames_that_nothing_ties_have_no_errors(cli, tmp_path):
    both = series(odometry, 30, stream=TRUTH), series(odometry, 30, child="lidar")
    said = cli("monitor", write_bag(tmp_path / "bag", in_order(*both)), "--trajectory=/odom", AGAINST, "--json")
    (clean,) = said.json()["trajectory"]["conditions"]
    assert (clean["position_error"], clean["rpe"], clean["coverage"]) == (None, None, 1)


def test_a_loop_and_the_limit_each_start_the_figures_again(cli, tmp_path, monkeypatch):
    one = in_order(series(odometry, 30, stream=TRUTH), [late(each, 150) for each in series(odometry, 30)])
    bag = write_bag(tmp_path / "bag", in_order(one, [each.at(each.time + 3 * SECOND) for each in one[:30]]))
    found = cli("monitor", bag, "--trajectory=/odom", AGAINST, "--json").json()["trajectory"]
    assert (found["run"]["pairs"], "from 3.0 s" in found["notes"][0]) == (14, True)
    monkeypatch.setattr(pose_board, "MOST_POSES", 20)
    bag = write_bag(tmp_path / "once", one)
    found = cli("monitor", bag, "--trajectory=/odom", AGAINST, "--json").json()["trajectory"]
    assert (found["run"]["pairs"], "20 poses" in found["notes"][0]) == (10, True)


def test_a_run_of_poses_is_shown_again_and_reported(cli, corrupt, tmp_path):
    run = tmp_path / "run"
    said = cli("monitor", corrupt(SLIP), "--trajectory=/odom", AGAINST, "--out", run).ok()
    assert "after wheel_slip" in said.out
    assert cli("monitor", run).ok().out == said.out
    cli("report", run).ok()
    rows = json.loads((run / "report.json").read_text())["rows"]
    assert [each["metrics"]["rpe"] for each in rows] == pytest.approx([0, STEP, 0], rel=0.03, abs=1e-9)
    assert "after wheel_slip" in (run / "report.html").read_text()


def test_worlds_are_not_joined_under_a_fault(cli, corrupt):
    bag = corrupt(JUMP, later=series(tf, 60, stream=Stream.of("/slam/tf", TF.msgtype))[25:])
    report = cli(
        "monitor", bag, "--trajectory=/slam/tf@map:base_link", AGAINST, "--sensor=/fix", "--json"
    ).json()
    assert set(conditions(report, "position_error").values()) == {None}
    assert conditions(report, "rpe")["after gnss_jump"] == pytest.approx(0)


def test_poses_under_old_stamps_do_not_spoil_the_clean_time(cli, corrupt):
    poses = series(odometry, 60, stream=ESTIMATE)
    for step in range(20, 40):
        content = fields(poses[step])
        content.header.stamp.sec -= 2
        poses[step] = poses[step].with_data(to_bytes(content))
    bag = corrupt(JUMP, later=poses)
    report = cli("monitor", bag, "--trajectory=/estimate", AGAINST, "--sensor=/fix", "--json").json()
    assert list(conditions(report, "position_error").values()) == [0, None, 0]
    assert "20 poses" in report["trajectory"]["notes"][0]


@pytest.mark.parametrize(
    ("fault", "truth_lag", "seconds"),
    [
        (JUMP, 1500, [1.9, 2.1, 1.9]),
        (
            "{type: delay, topic: /fix, start: 2s, duration: 2s, params: {latency: 1s, jitter: 0}}",
            0,
            [1.9, 3.1, 0.9],
        ),
    ],
)
def test_a_late_truth_moves_no_condition_and_a_delay_lasts_until_delivery(
    cli, corrupt, fault, truth_lag, seconds
):
    bag = corrupt(fault, later=series(odometry, 60, stream=ESTIMATE), truth_lag=truth_lag)
    report = cli("monitor", bag, "--trajectory=/estimate", AGAINST, "--sensor=/fix", "--json").json()
    assert list(conditions(report, "seconds").values()) == pytest.approx(seconds)


@pytest.mark.parametrize(("inputs", "known"), [(["--sensor=/fix"], 1), ([], 0)])
def test_the_numbers_are_unknown_while_the_condition_is(cli, corrupt, inputs, known):
    bag = corrupt(
        "{type: gnss_jump, start: 2s}",
        later=[late(each, 250) for each in series(odometry, 60, stream=ESTIMATE)],
    )
    report = Report.from_json(cli("monitor", bag, "--trajectory=/estimate", AGAINST, *inputs, "--json").out)
    (row,) = rows_of(report)
    assert report.trajectory.window.position_error == pytest.approx(0, abs=1e-6)
    assert (row.values["known"], math.isnan(row.values["position_error_meters"])) == (known, not known)
