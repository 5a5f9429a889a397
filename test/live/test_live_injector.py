import os
import time
from functools import partial

import numpy as np
import psutil
import pytest
from samples import (
    CAMERA,
    INFO,
    LABELS,
    LIDAR,
    SECOND,
    cloud_bytes,
    image_bytes,
    kitti_scan,
    payloads,
    scan_bytes,
    text_bytes,
    tf_bytes,
    write_bag,
)

from corruption_injector.engine.ledger import Record, read_ledger
from corruption_injector.messages import types
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.transforms import Transforms
from corruption_injector.ros.runtime import message_class

qos = pytest.importorskip("rclpy.qos", reason="rclpy is not installed")
LATCHED = qos.QoSProfile(depth=100, durability=qos.DurabilityPolicy.TRANSIENT_LOCAL)
PING = 1  # the stamp of messages that only test the connection


def padded(data):
    """DDS may pad a message to a multiple of four bytes."""
    return data + bytes(-len(data) % 4)


def relay(peer, stream, messages, ping, profile=10):
    """What comes back for each message, sent one at a time."""
    heard = peer.listen(f"/faulted{stream.topic}", stream.msgtype, profile)
    publisher = peer.advertise(stream.topic, stream.msgtype, profile)
    peer.connect(publisher, heard, ping)
    for message in messages:
        publisher.publish(message)
        peer.until(lambda sent=message: heard[-1][4:12] == sent[4:12])
    return [padded(data) for data in heard if Message(stream, 0, data).stamp != PING]


def test_idle_output_is_identical_even_for_large_best_effort_messages(peer, start, drive_bag, tmp_path):
    injector = start("inject", "--topic", LIDAR.topic, "--ledger", tmp_path / "ledger")
    scans = payloads(drive_bag, LIDAR.topic)[:5]
    assert relay(peer, LIDAR, scans, cloud_bytes(stamp=PING), qos.qos_profile_sensor_data) == list(
        map(padded, scans)
    )
    (output,) = peer.node.get_publishers_info_by_topic("/faulted/lidar/points")
    assert output.qos_profile.reliability == qos.ReliabilityPolicy.BEST_EFFORT
    assert (injector.interrupt(), (tmp_path / "ledger").read_text()) == (0, "")


def test_the_same_seed_gives_the_same_bytes_live_and_offline(peer, start, cli, drive_bag, tmp_path):
    names = ("fog:5", "density_decrease", "gaussian_noise_lidar", "gaussian_noise_camera")
    faults = [*(f"--fault={name}" for name in names), "--seed=11"]
    start("inject", *faults)
    pings = {LIDAR: cloud_bytes(stamp=PING), CAMERA: image_bytes(stamp=PING)}
    clean = {stream: payloads(drive_bag, stream.topic)[:4] for stream in pings}
    source = write_bag(tmp_path / "clean", [(stream, 1, data) for stream in pings for data in clean[stream]])
    cli("corrupt", source, tmp_path / "offline", *faults).ok()
    for stream, ping in pings.items():
        live = relay(peer, stream, clean[stream], ping)
        assert live == list(map(padded, payloads(tmp_path / "offline", stream.topic)))
        assert not set(live) & set(map(padded, clean[stream]))
    assert not peer.node.count_publishers("/faulted/faulted/lidar/points")


@pytest.mark.slow
def test_a_third_party_gets_70_percent_of_its_kitti_points_back(peer, start):
    from rclpy.serialization import deserialize_message

    scans = [kitti_scan(frame) for frame in ("000000", "000001", "000008")]
    start("inject", "--topic", "/probe", "--fault", "density_decrease:5")
    heard, publisher = (
        peer.listen("/faulted/probe", types.POINT_CLOUD, raw=False),
        peer.advertise("/probe", types.POINT_CLOUD),
    )
    peer.connect(publisher, heard, cloud_bytes(stamp=PING))
    for second, scan in enumerate(scans, start=1):
        publisher.publish(
            deserialize_message(scan_bytes(scan, second * SECOND), message_class(types.POINT_CLOUD))
        )
        peer.until(lambda second=second: heard[-1].header.stamp.sec == second)
        assert heard[-1].width == len(scan) - len(scan) * 3 // 10


def test_a_damaged_message_is_forwarded_and_recorded_in_both_ledgers(peer, start, tmp_path):
    injector = start("inject", "--fault", f"fog@{LIDAR.topic}", "--ledger", tmp_path / "ledger")
    records = peer.listen("/injector/ledger", types.STRING, LATCHED)
    damaged = cloud_bytes(stamp=SECOND)[:200]
    outputs = relay(peer, LIDAR, [damaged, cloud_bytes(stamp=2 * SECOND)], cloud_bytes(stamp=PING))
    assert outputs[0] == damaged
    peer.until(lambda: records and Record.decode(records[-1]).input_stamp == 2 * SECOND)
    injector.process.kill()
    stored = list(read_ledger(tmp_path / "ledger"))
    assert stored == list(map(Record.decode, records))
    assert [record.outcome for record in stored[-2:]] == ["failed", "applied"]
    assert "forwarded untouched" in injector.err


def test_a_scenario_change_takes_effect_and_a_bad_one_is_refused(peer, start):
    set_scenario = partial(peer.set_parameter, "/injector", "scenario")
    start("inject", "--topic", "/chatter:=/late")
    heard, publisher = peer.listen("/late", types.STRING, raw=False), peer.advertise("/chatter", types.STRING)
    peer.connect(publisher, heard, text_bytes("ping"))
    assert set_scenario("faults: [{type: delay, params: {latency: 400ms}}]").successful
    refusal = set_scenario("faults: [{type: dlay}]")
    assert not refusal.successful
    assert "Did you mean 'delay'?" in refusal.reason
    sent = time.time()
    publisher.publish(text_bytes("held"))
    peer.until(lambda: heard[-1].data == "held")
    assert time.time() - sent >= 0.4


def test_static_tf_is_latched_bent_on_schedule_and_restored_on_exit(peer, start, tmp_path):
    mount = tf_bytes(("base", "camera", 1.0))
    peer.advertise("/tf_static", types.TF_MESSAGE, LATCHED).publish(mount)
    (tmp_path / "s.yaml").write_text("faults: [{type: spatial_misalignment, start: 1s}]")
    injector = start("inject", "--scenario", tmp_path / "s.yaml")
    heard = peer.listen("/faulted/tf_static", types.TF_MESSAGE, LATCHED)
    peer.until(lambda: heard and Transforms.decode(heard[-1]) != Transforms.decode(mount))
    assert injector.interrupt() == 0
    peer.until(lambda: Transforms.decode(heard[-1]) == Transforms.decode(mount))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("inject --topic /lidar/pionts --fault fog", "Did you mean '/lidar/points'?"),
        ("inject --topic /lidar/poi-nts --fault fog", "not a valid topic name"),
        ("inject --topic /a --ros-args -r /faulted/a:=/a", "would hear itself"),
        ("monitor --labels /lidar/points", "is published as sensor_msgs/msg/PointCloud2"),
    ],
)
@pytest.mark.slow
def test_a_wrong_topic_ends_a_live_command(peer, start, arguments, cause):
    peer.advertise(LIDAR.topic, LIDAR.msgtype)
    command = start(*arguments.split())
    assert command.wait() == 2
    assert cause in command.err.splitlines()[-1]


def test_the_detector_outlives_a_damaged_scan_and_speaks_vision_msgs(peer, start, drive_bag):
    detector = start("detect", "--topic", "/scans")
    heard, publisher = (
        peer.listen("/detector/detections", types.DETECTIONS_3D, raw=False),
        peer.advertise("/scans", LIDAR.msgtype),
    )
    peer.connect(publisher, heard, cloud_bytes(stamp=PING))
    scan = payloads(drive_bag, LIDAR.topic)[0]
    publisher.publish(scan[:500])
    publisher.publish(scan)
    peer.until(lambda: heard[-1].header.stamp.sec)
    best = heard[-1].detections[0]
    assert (best.results[0].hypothesis.class_id, best.bbox.size.x > 3) == ("car", True)
    assert "cut short" in detector.err


@pytest.mark.slow
def test_faults_that_need_boxes_tf_and_cameras_give_the_same_bytes_live(peer, start, cli, drive_bag, tmp_path):
    faults = ["--fault=shear", "--fault=insert_obstacle"]
    cli("corrupt", drive_bag, tmp_path / "offline", *faults).ok()
    streams = (LIDAR, CAMERA, LABELS)
    heard = {stream: peer.listen(f"/faulted{stream.topic}", stream.msgtype) for stream in streams}
    start("inject", *faults, "--topic", LIDAR.topic, "--topic", CAMERA.topic, "--use-sim-time")
    needed = ("/labels/meta", INFO.topic, "/tf_static", *(f"/faulted{stream.topic}" for stream in streams))
    start("play", drive_bag, "--rate=0.5", "--seconds=0.5", *(f"--wait-for={topic}" for topic in needed))
    peer.until(lambda: all(len(messages) == 5 for messages in heard.values()))
    for stream, messages in heard.items():
        assert list(map(padded, messages)) == list(
            map(padded, payloads(tmp_path / "offline", stream.topic)[:5])
        )


@pytest.mark.slow
def test_workers_give_the_bytes_of_corrupt_and_their_death_costs_no_image(peer, start, cli, client, tmp_path):
    faults = ("--fault=defocus:5", "--fault=gaussian_noise_camera", "--seed=3")
    injector = start("inject", *faults, "--jobs=3")
    streams = [Stream.of(f"/camera{index}/image", types.IMAGE) for index in range(3)]
    pixels = np.random.default_rng(0).integers(256, size=(400, 600, 3), dtype=np.uint8)
    images = [image_bytes(pixels, stamp=number * SECOND) for number in range(1, 13)]
    source = write_bag(tmp_path / "clean", [(stream, 1, data) for stream in streams for data in images])
    cli("corrupt", source, tmp_path / "offline", *faults, "--jobs=1").ok()
    heard = [peer.listen(f"/faulted{each.topic}", each.msgtype, 20) for each in streams]
    publishers = [peer.advertise(each.topic, each.msgtype, 20) for each in streams]
    for publisher, own in zip(publishers, heard, strict=True):
        peer.connect(publisher, own, image_bytes(stamp=PING))

    def send(batch):
        counts = [len(own) + len(batch) for own in heard]
        for data in batch:
            for publisher in publishers:
                publisher.publish(data)
        peer.until(
            lambda: all(
                len(own) >= count and own[-1][4:12] == batch[-1][4:12]
                for own, count in zip(heard, counts, strict=True)
            )
        )

    def wakings():
        return sum(each.num_ctx_switches().voluntary for each in workers)

    workers = psutil.Process(injector.process.pid).children()
    assert [each.nice() for each in workers] == [min(os.nice(0) + 5, 19)] * 2
    before, large_ping = wakings(), image_bytes(pixels, stamp=PING)
    assert any(send([large_ping] * 4) or wakings() > before for _ in range(100))
    send(images[:6])
    control = client()

    def is_loss_told():
        return any(each.kind == "workers" for each in control.status().problems)

    assert not is_loss_told()
    for worker in workers:
        worker.kill()
    assert any(send([large_ping] * 4) or is_loss_told() for _ in range(100))
    send(images[6:])
    for stream, own in zip(streams, heard, strict=True):
        live = [padded(data) for data in own if Message(stream, 0, data).stamp != PING]
        assert live == list(map(padded, payloads(tmp_path / "offline", stream.topic)))
    assert injector.interrupt() == 0
