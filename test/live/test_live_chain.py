import json
import re
from dataclasses import replace
from itertools import pairwise
from urllib.request import ProxyHandler, Request, build_opener

import psutil
import pytest
from monitoring import only
from reports import Page, table
from rosbags.interfaces import QosReliability
from samples import LIDAR, MS, SECOND, TEXT, TF_STATIC, text_bytes, tf_bytes, write_bag

from corruption_injector.bags.reader import open_bag
from corruption_injector.bags.topic import Topic
from corruption_injector.messages import types
from robustness_monitor.monitor.monitor_report import Report
from robustness_monitor.monitor.run_folder import read_summary

qos = pytest.importorskip("rclpy.qos", reason="rclpy is not installed")


def test_play_loops_with_a_clock_and_the_recorded_qos(peer, start, tmp_path):
    chatter = Topic.standard(TEXT.topic, TEXT.msgtype)
    lossy = replace(
        Topic.standard("/lossy", TEXT.msgtype),
        qos=(chatter.qos[0]._replace(reliability=QosReliability.BEST_EFFORT),),
    )
    unknown = replace(chatter, stream=replace(TEXT, topic="/odd", msgtype="no_such_msgs/msg/Odd"))
    first = [
        (TF_STATIC, 5 * SECOND, tf_bytes(("a", "b", 1.0))),
        (lossy, 5 * SECOND, text_bytes("")),
        (unknown, 5 * SECOND, b"x"),
    ]
    bag = write_bag(
        tmp_path / "bag", first + [(chatter, 5 * SECOND + n * 100 * MS, text_bytes(str(n))) for n in range(3)]
    )
    heard, clock = (
        peer.listen(TEXT.topic, TEXT.msgtype, raw=False),
        peer.listen("/clock", types.CLOCK, raw=False),
    )
    player = start("play", bag, "--loop", "--rate", 2, "--wait-for", TEXT.topic)
    peer.until(lambda: len(heard) >= 7 and len(clock) > 30)
    assert [message.data for message in heard[:7]] == list("0120120")
    readings = [message.clock.sec * SECOND + message.clock.nanosec for message in clock]
    assert (min(readings), max(readings)) == (5 * SECOND, 5 * SECOND + 300 * MS)
    assert any(later < earlier for earlier, later in pairwise(readings))
    offered = {
        name: peer.node.get_publishers_info_by_topic(name)[0].qos_profile for name in ("/lossy", "/tf_static")
    }
    assert offered["/lossy"].reliability == qos.ReliabilityPolicy.BEST_EFFORT
    assert offered["/tf_static"].durability == qos.DurabilityPolicy.TRANSIENT_LOCAL
    assert "no_such_msgs/msg/Odd is not installed" in player.err
    assert player.interrupt() == 0


@pytest.mark.slow
def test_the_score_on_real_kitti_falls_under_a_fault_and_recovers(peer, start, kitti_bag, tmp_path):
    bag = kitti_bag("tracking")
    (tmp_path / "s.yaml").write_text("faults: [{type: stuck_frame, start: 1.55s, duration: 1.5s}]")
    metrics = peer.listen("/monitor/metrics", types.STRING)
    start("inject", "--scenario", tmp_path / "s.yaml", "--topic", LIDAR.topic, "--use-sim-time")
    start("detect")
    monitor = start("monitor", "--json", "--use-sim-time", "--deadline", "700ms")
    chain = (LIDAR.topic, f"/faulted{LIDAR.topic}", "/detector/detections", "/labels", "/injector/ledger")
    player = start(
        "play", bag, "--loop", "--rate=0.5", "--seconds=4.8", *(f"--wait-for={topic}" for topic in chain)
    )
    peer.until(lambda: player.process.poll() is not None)
    peer.until(lambda: any("Nothing heard on /labels" in text for text in Report.decode(metrics[-1]).warnings))
    assert only(Report.decode(metrics[-1])).window is None
    assert any(Report.decode(data).current == "stuck_frame" for data in metrics)
    assert (player.wait(), monitor.interrupt()) == (0, 0)

    report = Report.from_json(monitor.out.splitlines()[-1])
    clean, stuck, recovered = (entry.run for entry in only(report).conditions)
    assert (clean.frames, stuck.frames, recovered.frames, report.ledger_gaps) == (17, 14, 17, 0)
    assert stuck.ap < 0.5 < 0.9 < min(clean.ap, recovered.ap)


@pytest.mark.slow
def test_the_demo_runs_over_dds_and_every_fault_arrives(start, cli, drive_bag, tmp_path):
    demo = start("demo", "--bag", drive_bag, "--seconds", 5.4, "--out", tmp_path / "run")
    assert demo.wait() == 0
    assert "Running live" in demo.err
    assert "never applied" not in demo.err
    assert "AP per fault" in demo.out
    lidar, stereo, radar, fusion = read_summary(tmp_path / "run").detectors
    runs, fused = ({entry.name: entry.run for entry in each.conditions} for each in (lidar, fusion))
    assert runs.keys() >= {"clean", "fog", "stuck_frame", "drop", "delay", "after delay"}
    assert runs["fog"].recall < 0.5 < runs["clean"].recall
    assert runs["delay"].recall == 0 < runs["after delay"].recall
    assert min(stereo.run.ap, fused["delay"].ap) > 0
    assert lidar.episodes[0].time_to_notice is not None
    assert runs["delay"].against_clean.faulted == 0 < 0.8 < runs["delay"].against_clean.clean
    assert (radar.robustness, len(radar.unreached), demo.out.count("not reached")) == (None, 4, 7)

    cli("report", tmp_path / "run").ok()
    rows = {(row["detector"], row["fault"]): row for row in table(tmp_path / "run")}
    assert [fault for topic, fault in rows if topic == radar.topic] == ["clean"]
    assert "No fault reached it" in Page(tmp_path / "run").text
    assert float(rows[lidar.topic, "fog"]["time_to_notice"]) == lidar.episodes[0].time_to_notice
    assert "visibility 15 m" in rows[lidar.topic, "fog"]["strength"]


@pytest.mark.slow
def test_faults_on_tf_and_the_radar_from_the_demos_page_reach_all_that_read_them(peer, start, drive_bag):
    demo = start("demo", "--bag", drive_bag, "--seconds", 600)
    peer.until(lambda: "rolling AP" in demo.err)
    url = re.search(r"Dashboard: (\S+)", demo.err)[1]

    def ask(route, **content):
        body = json.dumps(content).encode() if content else None
        request = Request(f"{url}api/{route}", body, {"Content-Type": "application/json"})
        with build_opener(ProxyHandler({})).open(request) as reply:
            return json.load(reply)

    def status():
        return ask("state")["injector"]["status"]

    peer.until(status)
    ask("set", type="spatial_misalignment", severity=5, settings={"frame": "radar"})
    ask("set", type="object_dropout", severity=5, topic="/radar/objects", settings={"fraction": "1"})
    peer.until(lambda: [each["hits"] > 0 for each in status()["faults"][-2:]] == [True, True])
    consumers = {each["input"]: set(each["consumers"]) for each in status()["topics"]}
    assert consumers["/tf_static"] == {"/lidar", "/stereo", "/health", "/fusion"}
    assert consumers["/radar/objects"] == {"/health", "/fusion", "/monitor"}
    assert [each["text"] for each in status()["problems"] if each["kind"] in ("bypass", "no_consumer")] == []
    peer.until(lambda: ask("state")["report"]["windows"][2]["ap"] == 0)


@pytest.fixture(scope="module")
def lidar_bag(drive_bag, tmp_path_factory):
    with open_bag(drive_bag) as bag:
        kept = [topic for topic in bag.topics if not topic.name.startswith(("/camera", "/radar"))]
        return write_bag(tmp_path_factory.mktemp("bags") / "lidar", bag.messages(kept))


@pytest.mark.slow
@pytest.mark.parametrize("how", ["interrupt", "kill"])
def test_stopping_the_demo_leaves_no_process_behind(peer, start, lidar_bag, tmp_path, how):
    (tmp_path / "tmp").mkdir()
    demo = start("demo", "--bag", lidar_bag, "--seconds", 600, TMPDIR=str(tmp_path / "tmp"))
    peer.until(lambda: "rolling AP" in demo.err)
    children = psutil.Process(demo.process.pid).children(recursive=True)
    assert len({tuple(each.cmdline()) for each in children}) == 5  # the injector's workers share its command
    if how == "interrupt":
        assert demo.interrupt() == 130
        assert not any(child.is_running() for child in children)
        assert list((tmp_path / "tmp").iterdir()) == []
    else:
        demo.process.kill()
        peer.until(lambda: not any(map(is_alive, children)))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
def test_a_node_that_lacks_its_faulted_topic_is_not_pointed_to_the_clean_one(peer, start):
    peer.advertise(LIDAR.topic, LIDAR.msgtype)
    health = start("health", "--topic", f"/faulted{LIDAR.topic}")
    peer.until(lambda: f"It comes from: sensor-faults inject --topic {LIDAR.topic}" in health.err)
    assert "Did you mean" not in health.err
