from pathlib import Path
from threading import Event

import pytest
from samples import ROOT, SECOND

from corruption_injector.ros.dds import large_message_settings, private_domain
from corruption_injector.ros.injector.meter import Meter
from corruption_injector.ros.injector.worker import Worker
from corruption_injector.ros.losses import Losses


def test_a_worker_keeps_order_and_sheds_the_oldest_when_full():
    busy, release, finished, done = Event(), Event(), Event(), []

    def work(item):
        busy.set()
        release.wait()
        done.append(item)
        if item == 5:
            finished.set()

    worker = Worker("test", work, length=2)
    worker.submit(0)
    assert busy.wait(30)
    assert [worker.submit(item) for item in range(1, 6)] == [None, None, 1, 2, 3]
    assert not worker.is_idle
    release.set()
    assert finished.wait(30)
    assert (worker.close(), done) == ([], [0, 4, 5])


def test_a_fast_topic_is_shed_by_how_long_it_has_waited():
    release = Event()
    worker = Worker("test", lambda item: release.wait(), length=2, seconds=3600)
    assert [worker.submit(item) for item in range(500)] == [None] * 500
    release.set()
    worker.close()


@pytest.mark.parametrize(("rate", "burst"), [(1000, 1), (1000, 70), (1000, 900), (10, 1), (0.2, 1)])
def test_the_rate_is_right_though_messages_come_in_bursts(rate, burst):
    meter = Meter()
    for number in range(burst * 400):
        meter.count_arrival(None, None, round(number // burst * burst / rate * SECOND) + number % burst)
    assert 1 / meter.period == pytest.approx(rate, rel=0.01)


def test_only_small_messages_get_deep_queues():
    from corruption_injector.ros.qos import LATCHED, RELIABLE, flow_depth

    names = (
        "sensor_msgs/msg/Imu",
        "geometry_msgs/msg/TwistStamped",
        "geometry_msgs/msg/PolygonStamped",
        "sensor_msgs/msg/Image",
    )
    assert [flow_depth(name, RELIABLE) for name in names] == [4000, 4000, 100, 10]
    assert flow_depth(names[0], LATCHED) == 100


@pytest.mark.parametrize(
    ("name", "other", "is_typo"),
    [
        ("/lidar/pionts", "/lidar/points", True),
        ("/Lidar/point", "/lidar/points", True),
        ("/lidar1/points", "/lidar2/points", False),
        ("/camera/left/image_raw", "/camera/right/image_raw", False),
        ("/cam_l/image", "/cam_r/image", False),
        ("/probe", "/rosout", False),
    ],
)
def test_a_sibling_sensor_is_not_taken_for_a_typo(name, other, is_typo):
    from corruption_injector.ros.inputs import likely_meant

    assert (likely_meant(name, [other]) == other) == is_typo


def test_private_domains_are_distinct_and_cannot_leave_the_machine():
    users = {"ROS_DOMAIN_ID": "40", "ROS_STATIC_PEERS": "robot", "FASTRTPS_DEFAULT_PROFILES_FILE": "mine.xml"}
    users["FASTDDS_BUILTIN_TRANSPORTS"] = "LARGE_DATA"
    with private_domain(users) as first, private_domain(users) as second:
        assert len({"40", first["ROS_DOMAIN_ID"], second["ROS_DOMAIN_ID"]}) == 3
    assert not first.keys() & {"ROS_STATIC_PEERS", "FASTDDS_BUILTIN_TRANSPORTS"}
    assert "127.0.0.1" in Path(first["FASTRTPS_DEFAULT_PROFILES_FILE"]).read_text()


def test_the_shipped_profiles_are_the_ones_that_our_nodes_use():
    for name, environment in {"fastdds.xml": {}, "fastdds-loopback.xml": {"ROS_LOCALHOST_ONLY": "1"}}.items():
        ours = large_message_settings(environment)
        assert Path(ours["FASTRTPS_DEFAULT_PROFILES_FILE"]).read_text() == (ROOT / "config" / name).read_text()
    assert ours["CYCLONEDDS_URI"] in (ROOT / "config/cyclonedds.xml").read_text()


def test_gaps_count_as_losses_only_between_messages_of_one_publisher():
    losses = Losses()
    for numbers, had_one_publisher in (((7, 8, 11), True), ((1, 500, 2, 501), False), ((3, 5), True)):
        for number in numbers:
            losses.see(number)
        losses.confirm(had_one_publisher=had_one_publisher)
    losses.report(2)
    assert losses.total == 3


def test_a_robots_own_network_settings_are_respected():
    assert large_message_settings({"FASTDDS_DEFAULT_PROFILES_FILE": "a", "CYCLONEDDS_URI": "b"}) == {}
    assert "127.0.0.1" not in Path(large_message_settings({})["FASTRTPS_DEFAULT_PROFILES_FILE"]).read_text()
