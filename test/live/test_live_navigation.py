from itertools import count

import numpy as np
import pytest
from motion_samples import IMU, ODOM, SPEED, TF, fields, imu, odometry, place, tf

from corruption_injector.messages.message import Message
from corruption_injector.messages.motion import xyz

pytest.importorskip("rclpy", reason="rclpy is not installed")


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
