"""A wheel fault changes the twist, the pose and the odom transform alike."""

import math

import numpy as np
import pytest
from motion_samples import ODOM, SPEED, START, TF, TURN_RATE, faulted, fields, late, odometry, series, tf
from samples import SECOND, TF_STATIC, engine_for, read_bag, shared, tf_bytes, to_bytes

from corruption_injector.messages.cdr import Header
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.motion import rotation_of, transform_of, xyz
from corruption_injector.messages.transforms import Edge, Transforms
from corruption_injector.scenario.loading import parse_scenario

EPISODE = "start: 0.5s, duration: 1s"


def planar(message):
    """The x, y and heading of an Odometry, or of a tf message's last edge."""
    content = fields(message)
    if message.stream.is_tf:
        position, turn = content.transforms[-1].transform.translation, content.transforms[-1].transform.rotation
    else:
        position, turn = content.pose.pose.position, content.pose.pose.orientation
    return np.array([*xyz(position)[:2], rotation_of(turn).as_euler("xyz")[2]])


def of(stream, messages):
    return [each for each in messages if each.topic == stream.topic]


def both(count=25, tf_lag=1):
    pairs = [
        *(late(each, 5) for each in series(odometry, count)),
        *(late(each, 5 + tf_lag) for each in series(tf, count)),
    ]
    return sorted(pairs, key=lambda each: each.time)


def integrated(messages):
    """The poses that the messages' own twists lead to, each held for a tenth of a second."""
    poses = [planar(messages[0])]
    for message in messages[:-1]:
        (x, y, yaw), twist = poses[-1], fields(message).twist.twist
        radius, next_yaw = twist.linear.x / twist.angular.z, yaw + twist.angular.z * 0.1
        x, y = (
            x + radius * (math.sin(next_yaw) - math.sin(yaw)),
            y - radius * (math.cos(next_yaw) - math.cos(yaw)),
        )
        poses.append(np.array([x, y, next_yaw]))
    return np.array(poses)


@pytest.mark.parametrize("tf_lag", [-3, 160])
@pytest.mark.parametrize(
    ("names", "speed", "turn_rate"),
    [
        (["wheel_slip"], 1.3 * SPEED, TURN_RATE),
        (["wheel_scale"], 1.3 * SPEED, 1.3 * TURN_RATE),
        (["heading_drift"], SPEED, TURN_RATE + math.radians(1.5) * SPEED),
        (["wheel_slip", "heading_drift"], 1.3 * SPEED, TURN_RATE + math.radians(1.5) * 1.3 * SPEED),
    ],
)
def test_twist_pose_and_tf_agree_and_the_error_stays(names, speed, turn_rate, tf_lag):
    faults = ", ".join(f"{{type: {name}, severity: 4, topic: /odom, {EPISODE}}}" for name in names)
    clean = both(18, tf_lag)
    sent, _ = faulted(f"[{faults}]", clean)
    twists = [(each.twist.twist.linear.x, each.twist.twist.angular.z) for each in map(fields, of(ODOM, sent))]
    assert np.array(twists) == pytest.approx(
        np.repeat([(SPEED, TURN_RATE), (speed, turn_rate), (SPEED, TURN_RATE)], [5, 10, 3], 0)
    )
    poses, edges = (np.array([planar(each) for each in of(stream, sent)]) for stream in (ODOM, TF))
    assert poses == pytest.approx(integrated(of(ODOM, sent)), abs=1e-9)
    assert edges == pytest.approx(poses, abs=1e-9)
    assert [each.data for each in of(ODOM, sent)[:5]] == [each.data for each in of(ODOM, clean)[:5]]
    assert len({Transforms.decode(each.data).edges[0].translation for each in of(TF, sent)}) == 1


def test_a_drop_before_it_or_a_chance_of_a_hit_leaves_tf_and_pose_alike():
    sent, _ = faulted(
        "[{type: drop, severity: 5, topic: /odom}, {type: heading_drift, probability: 0.5}]", both()
    )
    edges = {each.stamp: planar(each) for each in of(TF, sent)}
    assert 0 < len(of(ODOM, sent)) < 25
    assert all(planar(each) == pytest.approx(edges[each.stamp], abs=1e-9) for each in of(ODOM, sent))
    assert 0 < edges[max(edges)][2] - planar(tf(2.4))[2] < math.radians(0.5) * SPEED * 2.3


def test_a_reset_counts_from_zero_in_each_episode():
    sent, _ = faulted("[{type: odometry_reset, start: 0.5s, duration: 0.2s, every: 1s}]", both(tf_lag=-3))
    poses = np.array([planar(each) for each in of(ODOM, sent)])
    assert poses[6] == pytest.approx([0.2, 0.0025, 0.025], abs=1e-4)
    assert poses[6:15] == pytest.approx(poses[16:25])
    assert np.array([planar(each) for each in of(TF, sent)]) == pytest.approx(poses)


def test_tf_is_left_alone_on_request_and_on_another_robot():
    sent, _ = faulted("[{type: wheel_slip, params: {tf: false}}]", both(4))
    assert [each.data for each in of(TF, sent)] == [each.data for each in series(tf, 4)]
    mine, theirs = (Stream.of(f"/{robot}/tf", TF.msgtype) for robot in ("a", "b"))
    own = Stream.of("/a/odom", ODOM.msgtype)
    sent, _ = faulted(
        "[{type: wheel_slip}]",
        [each for t in (0, 1) for each in (tf(t, mine), tf(t, theirs), odometry(t, own))],
    )
    assert (planar(sent[3]), sent[4].data) == (pytest.approx(planar(sent[5])), tf(1).data)
    assert sent[3].data != tf(1).data


def test_the_edge_is_found_when_the_odometry_names_a_frame_that_is_fixed_to_it():
    mount = Message(TF_STATIC, START, tf_bytes(("base_link", "base_footprint", 0.0)))
    messages = [each for t in (0, 1) for each in (odometry(t, child="base_footprint"), tf(t))]
    sent, _ = faulted("[{type: wheel_slip}]", [mount, *messages])
    assert planar(sent[-1]) == pytest.approx(planar(sent[-2])) != planar(tf(1))


def test_a_change_of_severity_keeps_the_error_and_clearing_ends_it():
    engine, _ = engine_for("[{type: wheel_slip, severity: 5}]")

    def error(t):
        (sent,) = engine.process(ODOM, odometry(t).data, START + t * SECOND)
        return np.linalg.norm(planar(sent) - planar(odometry(t)))

    assert [error(0), error(1)] == pytest.approx([0, 2], abs=0.01)
    engine.replace_scenario(parse_scenario("faults: [{type: wheel_slip, severity: 0}]"))
    assert error(2) == pytest.approx(error(3)) != 0
    engine.replace_scenario(parse_scenario("faults: []"))
    assert error(4) == 0


@pytest.mark.slow
def test_a_real_robots_tf_follows_its_odometry_and_is_rebuilt(cli, tmp_path):
    clean, out, again = shared("data/bags/ros2/nav2_turtlebot.mcap"), tmp_path / "out", tmp_path / "again"
    assert "name the Odometry topic" in cli("corrupt", clean, out, "--fault=wheel_slip@/tf").err
    cli("corrupt", clean, out, "--fault=wheel_slip:4@/odom").ok()
    cli("corrupt", clean, again, "--ledger", out).ok()

    def paths(bag):
        rows = [row for topic in ("/odom", "/tf") for row in read_bag(bag, topic)]
        poses = [Message(ODOM, time, data) for topic, time, data in rows if topic == "/odom"]
        edges = (edge for topic, _, data in rows if topic == "/tf" for edge in Transforms.decode(data).edges)
        by_stamp = {edge.header.stamp: edge.translation[:2] for edge in edges if edge.child == "base_link"}
        return rows, np.array(
            [(planar(each)[:2], by_stamp[each.stamp]) for each in poses if each.stamp in by_stamp]
        )

    (_, before), (rows, after) = paths(clean), paths(out)
    assert (len(after) > 2000, paths(again)[0] == rows) == (True, True)
    assert after[:, 1] == pytest.approx(after[:, 0], abs=1e-6)
    assert after[:, 0] - after[0, 0] == pytest.approx(1.3 * (before[:, 0] - before[0, 0]), abs=1e-6)


def test_an_edge_that_hangs_the_other_way_round_gets_the_error_too():
    def inverted(t):
        stamp, pose = START + round(t * SECOND), transform_of(fields(odometry(t)).pose.pose)
        return Message(
            TF, stamp, Transforms((Edge.of(Header(stamp, "base_link"), "odom", pose.inverse()),)).encode()
        )

    both = [make(step / 10) for step in range(20) for make in (odometry, inverted)]
    *_, last, edge = faulted("[{type: wheel_slip, severity: 5}, {type: heading_drift, severity: 5}]", both)[0]
    pose = transform_of(fields(last).pose.pose)
    assert Transforms.decode(edge.data).edges[0].transform.inverse().matrix == pytest.approx(pose.matrix)
    assert np.linalg.norm(pose.translation - xyz(fields(both[-2]).pose.pose.position)) > 3


def test_a_driver_that_restarts_counts_its_error_from_zero():
    def straight(step):
        content = fields(message := odometry(step / 10))
        content.pose.pose.position.x, content.pose.pose.position.y = step % 50 / 10, 0.0
        return message.with_data(to_bytes(content))

    sent, _ = faulted("[{type: wheel_slip, severity: 4}]", map(straight, range(100)))
    assert [fields(sent[step]).pose.pose.position.x for step in (49, 50, 99)] == pytest.approx(
        [4.9 * 1.3, 0, 4.9 * 1.3], abs=0.01
    )


def test_a_robot_without_tf_does_not_move_anothers():
    ours, theirs = (Stream.of(f"/{name}/odom", ODOM.msgtype) for name in ("r1", "r2"))
    edges = series(tf, 20, stream=Stream.of("/r2/tf", TF.msgtype))
    parts = series(odometry, 20, stream=ours), series(odometry, 20, stream=theirs), edges
    sent, _ = faulted(
        "[{type: wheel_slip, topic: /r1/odom}]", [each for step in zip(*parts, strict=True) for each in step]
    )
    assert [each.data for each in sent if each.stream.is_tf] == [each.data for each in edges]
