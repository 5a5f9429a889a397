import itertools
import os
import shutil
import signal
from pathlib import Path

import pytest
from samples import (
    CAMERA,
    INFO,
    LASER,
    LIDAR,
    SECOND,
    TEXT,
    TF,
    TF_STATIC,
    cloud_bytes,
    image_bytes,
    laser_bytes,
    text_bytes,
    tf_bytes,
)

from corruption_injector import FaultNotDeliveredError
from corruption_injector.engine.ledger import read_ledger
from corruption_injector.messages import types
from corruption_injector.messages.message import Message
from corruption_injector.messages.transforms import Transforms
from corruption_injector.ros.dds import private_domain

pytestmark = pytest.mark.mostly_waiting

qos = pytest.importorskip("rclpy.qos", reason="rclpy is not installed")
BEST_EFFORT = qos.qos_profile_sensor_data
LATCHED = qos.QoSProfile(depth=1, durability=qos.DurabilityPolicy.TRANSIENT_LOCAL)


def kinds(control):
    return {(problem.kind, problem.topic, problem.level) for problem in control.status().problems}


@pytest.mark.slow
def test_status_and_diagnostics_show_each_wiring_mistake_until_it_is_mended(peer, start, client, cli):
    from diagnostic_msgs.msg import DiagnosticStatus

    start("inject", "--topic", LIDAR.topic, "--topic", TEXT.topic, "--topic=/absent", "--fault=fog")
    diagnostics = peer.listen("/diagnostics", "diagnostic_msgs/msg/DiagnosticArray", raw=False)
    peer.repeat(peer.advertise(LIDAR.topic, LIDAR.msgtype, BEST_EFFORT), cloud_bytes())
    peer.advertise(TEXT.topic, TEXT.msgtype)
    control, output = client(), f"/faulted{LIDAR.topic}"
    lasting = {
        ("starved", "/absent", "error"),
        ("starved", TEXT.topic, "error"),
        ("epoch", LIDAR.topic, "warning"),
    }
    peer.until(lambda: kinds(control) == {*lasting, ("no_consumer", LIDAR.topic, "error")})
    with pytest.raises(FaultNotDeliveredError, match="went unheard"), control.fault("rain") as fault_id:
        control.wait_until_applied(fault_id)

    peer.listen(LIDAR.topic, LIDAR.msgtype, BEST_EFFORT)
    peer.listen(TEXT.topic, TEXT.msgtype)
    peer.listen(output, LIDAR.msgtype)
    rival = peer.advertise(output, LIDAR.msgtype)
    peer.advertise("/imu", TEXT.msgtype)
    peer.listen("/faulted/imu", TEXT.msgtype)
    mistakes = {(kind, LIDAR.topic, "error") for kind in ("bypass", "second_publisher", "qos_mismatch")}
    mistakes |= {("bypass", TEXT.topic, "warning"), ("not_relayed", None, "error")}
    peer.until(lambda: kinds(control) == lasting | mistakes)
    shown = cli("status", "--check")
    assert shown.status == 1
    assert "Error: The clean /lidar/points is still read by /peer." in shown.out
    assert "Add --qos /faulted/lidar/points=reliable." in shown.out

    def entry():
        return next(each for each in diagnostics[-1].status if each.name == f"injector: {LIDAR.topic}")

    peer.until(lambda: diagnostics and "also published by /peer" in entry().message)
    assert entry().level == DiagnosticStatus.ERROR
    assert float({pair.key: pair.value for pair in entry().values}["latency_p99_ms"]) > 0

    peer.node.destroy_publisher(rival)
    for subscription in list(peer.node.subscriptions)[1:]:
        peer.node.destroy_subscription(subscription)
    peer.listen(output, LIDAR.msgtype, BEST_EFFORT)
    peer.until(lambda: kinds(control) == lasting)


@pytest.mark.slow
def test_qos_follows_a_publisher_that_starts_late_and_restarts_differently(peer, start, client):
    from rclpy.duration import Duration

    injector = start("inject", "--topic", TEXT.topic, "--topic=/lossy", "--qos=/faulted/lossy=reliable")
    control, output = client(), f"/faulted{TEXT.topic}"
    strict = qos.QoSProfile(
        depth=10,
        deadline=Duration(seconds=30),
        liveliness=qos.LivelinessPolicy.MANUAL_BY_TOPIC,
        liveliness_lease_duration=Duration(seconds=60),
    )
    for profile, msgtype, ping in (
        (BEST_EFFORT, TEXT.msgtype, text_bytes("")),
        (strict, TEXT.msgtype, text_bytes("")),
        (LATCHED, types.TF_MESSAGE, tf_bytes()),
    ):
        publisher = peer.advertise(TEXT.topic, msgtype, profile)
        peer.connect(publisher, peer.listen(output, msgtype, profile), ping)
        peer.node.destroy_publisher(publisher)
        peer.node.destroy_subscription(list(peer.node.subscriptions)[-1])
        peer.until(lambda: "The publisher of /chatter is gone" in injector.err.rpartition("Relaying")[2])
    peer.connect(
        peer.advertise("/lossy", TEXT.msgtype, BEST_EFFORT),
        peer.listen("/faulted/lossy", TEXT.msgtype),
        text_bytes(""),
    )
    assert control.status().topics[0].restarts == 2
    assert "/chatter has a new or restarted publisher" in injector.err


def test_static_tf_from_several_publishers_is_one_latched_message(peer, start, client):
    mounts = ("base", "camera", 1.0), ("base", "lidar", 2.0)
    for mount in mounts:
        peer.advertise(TF_STATIC.topic, TF_STATIC.msgtype, LATCHED).publish(tf_bytes(mount))
    start("inject", "--topic", TF_STATIC.topic)
    control = client()

    def late_listener_hears():
        heard = peer.listen("/faulted/tf_static", TF_STATIC.msgtype, LATCHED)
        peer.until(lambda: heard)
        return {edge.child: edge.translation for edge in Transforms.decode(heard[0]).edges}

    clean = {"camera": (1, 0, 0), "lidar": (2, 0, 0)}
    peer.until(lambda: [topic.sent for topic in control.status().topics] == [2])
    assert late_listener_hears() == clean
    with control.fault("spatial_misalignment", frame="camera"):
        bent = late_listener_hears()
        assert (bent["camera"] != clean["camera"], bent["lidar"]) == (True, clean["lidar"])
        peer.advertise(TF_STATIC.topic, TF_STATIC.msgtype, LATCHED).publish(tf_bytes(("base", "radar", 3.0)))
        peer.until(lambda: late_listener_hears() == {**bent, "radar": (3, 0, 0)})
    assert late_listener_hears() == {**clean, "radar": (3, 0, 0)}


def test_an_images_companions_are_relayed_once_someone_wants_them(peer, start):
    start("inject", "--topic", f"{CAMERA.topic}:=/foggy/image")
    compressed = peer.advertise(f"{CAMERA.topic}/compressed", types.COMPRESSED_IMAGE)
    peer.connect(
        peer.advertise(CAMERA.topic, CAMERA.msgtype), peer.listen("/foggy/image", CAMERA.msgtype), image_bytes()
    )
    peer.connect(
        peer.advertise(INFO.topic, INFO.msgtype), peer.listen("/foggy/camera_info", INFO.msgtype), image_bytes()
    )
    assert compressed.get_subscription_count() == 0
    peer.connect(compressed, peer.listen("/foggy/image/compressed", types.COMPRESSED_IMAGE), image_bytes())


@pytest.mark.slow
def test_a_bridge_carries_what_the_stack_reads_under_the_same_names(peer, peer_on, start, client):
    with private_domain(os.environ) as other:
        sensors = peer_on(int(other["ROS_DOMAIN_ID"]))
        start("inject", "--sensor-domain", other["ROS_DOMAIN_ID"])
        unread = sensors.advertise(TEXT.topic, TEXT.msgtype)
        sensors.advertise(TF_STATIC.topic, TF_STATIC.msgtype, LATCHED).publish(tf_bytes(("a", "b", 1.0)))
        peer.repeat(sensors.advertise(LIDAR.topic, LIDAR.msgtype, BEST_EFFORT), cloud_bytes())
        scans, mounts = (
            peer.listen(LIDAR.topic, LIDAR.msgtype, BEST_EFFORT),
            peer.listen(TF_STATIC.topic, TF_STATIC.msgtype, LATCHED),
        )
        untouched = sensors.listen(LIDAR.topic, LIDAR.msgtype, BEST_EFFORT)
        peer.until(lambda: scans and mounts)
        assert scans[0].startswith(cloud_bytes())
        control = client()
        with control.fault("density_decrease:5"):
            peer.until(lambda: len(scans[-1]) < len(cloud_bytes()))
            assert {kind for kind, _, _ in kinds(control)} <= {"epoch", "slow"}
        sensors.until(lambda: len(untouched) > 5)
        assert all(scan.startswith(cloud_bytes()) for scan in untouched)
        assert unread.get_subscription_count() == 0


@pytest.mark.slow
def test_a_bridge_carries_tf_and_meta_to_those_who_wait_for_a_publisher(peer, peer_on, start):
    """As the monitor does, which learns the QoS before it subscribes."""
    with private_domain(os.environ) as other:
        sensors = peer_on(int(other["ROS_DOMAIN_ID"]))
        start("inject", "--sensor-domain", other["ROS_DOMAIN_ID"], "--topic=/labels")
        start("monitor", "--wait")
        sensors.advertise("/labels", types.DETECTIONS_3D)
        sensors.advertise("/labels/meta", types.STRING)
        sensors.advertise(TF.topic, TF.msgtype)
        sensors.advertise(TF_STATIC.topic, TF_STATIC.msgtype, LATCHED)
        peer.until(lambda: all(map(peer.node.count_subscribers, ("/labels/meta", TF.topic, TF_STATIC.topic))))


@pytest.mark.parametrize("command", [("monitor",), ("fuse", "--source=a=/a", "--source=b=/b")])
@pytest.mark.slow
def test_a_camera_info_behind_the_injector_reaches_its_only_reader(peer, start, command):
    peer.advertise(CAMERA.topic, CAMERA.msgtype)
    info = peer.advertise(INFO.topic, INFO.msgtype)
    start("inject", "--topic", CAMERA.topic)
    start(*command, f"--camera-info=/faulted{INFO.topic}", "--wait")
    peer.until(lambda: info.get_subscription_count() and peer.node.count_publishers(f"/faulted{INFO.topic}"))


@pytest.fixture
def awkward(tmp_path):
    """The environment for an injector that has the faults of awkward_faults.py."""
    (tmp_path / "awkward-1.dist-info").mkdir()
    (tmp_path / "awkward-1.dist-info/METADATA").write_text("Name: awkward\nVersion: 1\n")
    (tmp_path / "awkward-1.dist-info/entry_points.txt").write_text(
        "[sensor_faults.faults]\nx = awkward_faults\n"
    )
    shutil.copy(Path(__file__).with_name("awkward_faults.py"), tmp_path)
    search_path = os.pathsep.join(filter(None, (str(tmp_path), os.environ.get("PYTHONPATH"))))
    return {"PYTHONPATH": search_path, "GATE": str(tmp_path / "gate")}


@pytest.mark.slow
def test_a_stalled_fault_holds_up_only_its_topic_and_what_is_shed_is_counted(
    peer, start, client, awkward, tmp_path
):
    streams = {LIDAR: cloud_bytes(), LASER: laser_bytes([1, 2]), TF: tf_bytes()}
    topics = (f"--topic={stream.topic}" for stream in streams)
    start("inject", *topics, "--ledger", tmp_path / "ledger", **awkward)
    heard = {stream: peer.listen(f"/faulted{stream.topic}", stream.msgtype) for stream in streams}
    publishers = {stream: peer.advertise(stream.topic, stream.msgtype) for stream in streams}
    for stream, ping in streams.items():
        peer.connect(publishers[stream], heard[stream], ping)
    control = client()
    Path(awkward["GATE"]).touch()
    control.set("stalls")
    publishers[LASER].publish(laser_bytes([1, 2], stamp=2 * SECOND))
    before = control.status().topics[0].received
    for second in range(2, 32):
        publishers[LIDAR].publish(cloud_bytes(stamp=second * SECOND))
        # Or DDS, and not the injector, may be what drops them.
        peer.until(lambda second=second: control.status().topics[0].received >= before + second - 1)
        publishers[TF].publish(tf_bytes(("map", "base", 1.0), stamp=second * SECOND))
        peer.until(lambda second=second: Message(TF, 0, heard[TF][-1]).stamp == second * SECOND)
    assert [Message(stream, 0, heard[stream][-1]).stamp for stream in (LIDAR, LASER)] == [SECOND, SECOND]
    # One is in hand, and eight wait.
    peer.until(lambda: control.status().topics[0].shed == 21)
    assert ("shed", LIDAR.topic, "error") in kinds(control)
    Path(awkward["GATE"]).unlink()
    peer.until(lambda: Message(LIDAR, 0, heard[LIDAR][-1]).stamp == 31 * SECOND)
    delivered = [Message(LIDAR, 0, data).stamp for data in heard[LIDAR][-9:]]
    shed = [record.input_stamp for record in read_ledger(tmp_path / "ledger") if record.outcome == "shed"]
    assert sorted(delivered + shed) == list(range(2 * SECOND, 32 * SECOND, SECOND))


@pytest.mark.slow
def test_it_outlives_junk_a_fault_that_raises_and_a_full_disk(peer, start, client, awkward):
    injector = start("inject", "--topic", LIDAR.topic, "--ledger=/dev/full", "--force", **awkward)
    heard, publisher = (
        peer.listen(f"/faulted{LIDAR.topic}", LIDAR.msgtype),
        peer.advertise(LIDAR.topic, LIDAR.msgtype),
    )
    peer.connect(publisher, heard, cloud_bytes())
    control = client()

    def comes_back(data):
        publisher.publish(data)
        peer.until(lambda: heard[-1] in (data, data + bytes(-len(data) % 4)))

    control.set("fog")
    for junk in (cloud_bytes()[:8], cloud_bytes()[:100], b"\0\1\0\0" + b"\xff" * 60):
        comes_back(junk)
    control.set("broken")
    comes_back(cloud_bytes(stamp=2 * SECOND))
    texts = " ".join(problem.text for problem in control.status().problems)
    assert "4 so far: 'broken' on /lidar/points raised ZeroDivisionError: as planned" in texts
    assert "misses a record: No space left on device" in texts
    assert "is cut short" in injector.err
    assert (injector.interrupt(), "'/dev/full' lacks" in injector.err) == (2, True)


@pytest.mark.slow
def test_messages_that_overflow_a_frozen_injector_count_as_lost_and_not_as_a_fault(peer, start, client):
    from rclpy.subscription import Subscription
    from rclpy.utilities import get_rmw_implementation_identifier

    if not hasattr(Subscription, "CallbackType") or "fastrtps" not in get_rmw_implementation_identifier():
        pytest.skip("only Fast DDS on Jazzy and later gives sequence numbers")
    injector = start("inject", "--topic", TEXT.topic, "--qos=/chatter=5")
    heard = peer.listen(f"/faulted{TEXT.topic}", TEXT.msgtype, BEST_EFFORT, raw=False)
    publisher = peer.advertise(TEXT.topic, TEXT.msgtype, BEST_EFFORT)
    peer.connect(publisher, heard, text_bytes("ping"))
    control = client()
    # Gaps count only once the injector has seen, for a while, that there is one publisher.
    settled = control.status().clock.elapsed + 1
    peer.until(lambda: publisher.publish(text_bytes("ping")) or control.status().clock.elapsed > settled)
    before = control.status().topics[0]
    injector.process.send_signal(signal.SIGSTOP)
    for _ in range(200):
        publisher.publish(text_bytes("burst"))
    injector.process.send_signal(signal.SIGCONT)

    sent = itertools.count(before.received + before.lost + 200)

    def is_accounted_for():
        """If DDS drops the end of the burst, only a later message shows the gap."""
        (now,) = control.status().topics
        publisher.publish(text_bytes("later"))
        return now.received + now.lost >= next(sent) and now.lost > before.lost

    peer.until(is_accounted_for)
    assert ("lost", TEXT.topic, "error") in kinds(control)
