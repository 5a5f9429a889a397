import shlex
import sys
import time
from itertools import count

import numpy as np
import pytest
from motion_samples import IMU, ODOM, SPEED, TF, fields, imu, odometry, place, series, tf
from samples import ROOT, write_bag
from sweeping import figures

from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.motion import xyz
from robustness_monitor.monitor.monitor_report import Report

pytest.importorskip("rclpy", reason="rclpy is not installed")


@pytest.mark.slow
def test_a_slipping_odometry_takes_its_tf_along_and_an_imu_gets_noise_at_its_rate(peer, start):
    injector = start("inject", "--fault=wheel_slip:5@/odom", "--fault=gyro_noise:5")
    makers = {ODOM: odometry, TF: tf, IMU: imu}
    heard = {stream: peer.listen(f"/faulted{stream.topic}", stream.msgtype) for stream in makers}
    publishers = {stream: peer.advertise(stream.topic, stream.msgtype) for stream in makers}
    steps = count()

    def send():
        t = next(steps) / 100
        for stream, make in makers.items():
            publishers[stream].publish(make(t).data)

    def by_stamp(stream):
        return {each.stamp: fields(each) for each in (Message(stream, 0, data) for data in heard[stream])}

    peer.until(lambda: all(each.get_subscription_count() for each in publishers.values()))
    timer = peer.node.create_timer(0.02, send)
    peer.until(lambda: min(map(len, heard.values())) >= 20)
    timer.cancel()

    poses, edges, rates = map(by_stamp, makers)
    last = max(poses.keys() & edges.keys())
    position = xyz(poses[last].pose.pose.position)
    assert poses[last].twist.twist.linear.x == 2 * SPEED
    assert xyz(edges[last].transforms[1].transform.translation) == pytest.approx(position, abs=1e-9)
    assert np.linalg.norm(position - place((last - odometry(0).stamp) / 1e9)[0]) > 0.2
    assert 0.1 < np.std([each.angular_velocity.x for each in rates.values()]) < 0.6
    assert injector.interrupt() == 0


@pytest.mark.slow
def test_a_plain_node_is_swept_and_its_truth_stays_clean_whatever_it_is_called(cli, in_threads, tmp_path):
    reference = series(odometry, 20, stream=Stream.of("/ins", ODOM.msgtype))
    messages = sorted([*series(odometry, 20), *series(tf, 20), *reference], key=lambda each: each.time)
    stack = shlex.join([sys.executable, str(ROOT / "test/support/odometry_node.py")])
    measures = "--trajectory=/estimate", "--truth=/ins", "--fault=wheel_slip", "--severity=5", "--refine=0"
    cli(
        "sweep", write_bag(tmp_path / "bag", messages), "--out", tmp_path / "out", "--stack", stack, *measures
    ).ok()
    chords = [np.linalg.norm(np.subtract(place(step / 10)[0], place(0)[0])) for step in range(20)]
    expected = [0, np.sqrt(np.mean(np.square(chords)))]
    assert figures(tmp_path / "out", "/estimate", "ate_unaligned") == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
def test_the_monitor_scores_a_live_estimator_under_the_fault_that_it_reads(peer, start, client):
    """This node is the estimator. It passes on the faulted odometry, and does not read the IMU."""
    injector = start("inject", "--topic=/odom", "--topic=/imu", "--fault=gyro_noise:5")
    monitor = start("monitor", "--trajectory=/estimate", "--truth=/odom", "--json")
    wheels, gyro = (peer.advertise(each.topic, each.msgtype) for each in (ODOM, IMU))
    estimate, faulted = peer.advertise("/estimate", ODOM.msgtype), peer.listen("/faulted/odom", ODOM.msgtype)
    began = time.monotonic()

    def send():
        wheels.publish(odometry(now := time.monotonic() - began).data)
        gyro.publish(imu(now).data)
        while faulted:
            estimate.publish(faulted.pop(0))

    def latest():
        lines = monitor.out.split("\n")[:-1]
        return Report.from_json(lines[-1]).trajectory if lines else None

    def measured(name):
        found = latest().conditions if latest() else ()
        return next((each for each in found if each.name == name and each.rpe is not None), None)

    peer.until(lambda: wheels.get_subscription_count() >= 2 and estimate.get_subscription_count())
    peer.node.create_timer(0.05, send)
    peer.until(lambda: measured("clean"))
    client().set("wheel_slip", severity=5, topic="/odom")
    peer.until(lambda: (slipping := measured("wheel_slip")) and slipping.position_error > 0.5)
    assert measured("clean").position_error == pytest.approx(0, abs=1e-3)
    assert latest().unreached == ["gyro_noise"]
    assert (monitor.interrupt(), injector.interrupt()) == (0, 0)


@pytest.mark.slow
@pytest.mark.mostly_waiting
def test_a_clean_copy_that_reads_the_faulted_topic_is_no_reference(ros, peer, start, request):
    start("inject", "--topic=/odom", "--fault=wheel_slip:5")
    monitor = start("monitor", "--trajectory=/faulted/odom", "--clean=/copy", "--json")
    copy, wheels = ros.create_node("copy"), peer.advertise("/odom", ODOM.msgtype)
    request.addfinalizer(copy.destroy_node)
    passed_on = copy.create_publisher(wheels.msg_type, "/copy", 10)
    copy.create_subscription(wheels.msg_type, "/faulted/odom", lambda _: None, 10)
    steps = count()

    def send():
        pose = odometry(next(steps) / 20).data
        wheels.publish(pose)
        passed_on.publish(pose)

    peer.node.create_timer(0.05, send)
    peer.until(lambda: "wheel_slip was on its reference" in monitor.out)


@pytest.mark.slow
@pytest.mark.mostly_waiting
def test_named_sensors_hold_for_a_played_estimate(ros, peer, start, request):
    """It may predate the fault on the sensor that it reads, but no other fault can have reached it."""
    start("inject", "--topic=/odom", "--topic=/imu", "--fault=gyro_noise:5", "--fault=delay:1@/odom")
    monitor = start("monitor", "--trajectory=/estimate", "--truth=/truth", "--sensor=/faulted/imu", "--json")
    wheels, gyro = (peer.advertise(each.topic, each.msgtype) for each in (ODOM, IMU))
    truth, player = peer.advertise("/truth", ODOM.msgtype), ros.create_node("player")
    request.addfinalizer(player.destroy_node)
    estimate = player.create_publisher(wheels.msg_type, "/estimate", 10)
    began = time.monotonic()

    def send():
        gyro.publish(imu(now := time.monotonic() - began).data)
        for each in (wheels, truth, estimate):
            each.publish(odometry(now).data)

    def has_judged():
        lines = monitor.out.split("\n")[:-1]
        found = lines and Report.from_json(lines[-1]).trajectory
        is_explained = found and any("fault on /imu" in each for each in found.unknown)
        return is_explained and (found.current, found.unreached) == ("unknown", ["delay"])

    peer.node.create_timer(0.05, send)
    peer.until(has_judged)
