import json

import pytest
from samples import LIDAR, MS, SECOND, TEXT, cloud_bytes, payloads, random_points, text_bytes, write_bag

from corruption_injector import FaultNotDeliveredError, InputError
from corruption_injector.engine.ledger import read_ledger
from corruption_injector.messages import types
from corruption_injector.messages.cdr import encode_clock
from corruption_injector.messages.message import Message
from corruption_injector.scenario.loading import parse_scenario

pytestmark = pytest.mark.mostly_waiting


def test_faults_are_switched_by_command_parameter_service_and_client(peer, start, client, cli):
    from std_srvs.srv import Trigger

    injector = start("inject", "--topic", LIDAR.topic, "--topic", TEXT.topic)
    heard = peer.listen(f"/faulted{LIDAR.topic}", LIDAR.msgtype)
    peer.repeat(peer.advertise(LIDAR.topic, LIDAR.msgtype), cloud_bytes())
    peer.advertise(TEXT.topic, TEXT.msgtype)
    control = client()
    peer.until(lambda: heard and all(topic.type for topic in control.status().topics))

    def is_clean():
        return Message(LIDAR, 0, heard[-1]).fingerprint == Message(LIDAR, 0, cloud_bytes()).fingerprint

    said = cli("set", "fog:5@/lidar/points", "--for", "1h", "visibility_m=15").ok().out
    assert said.startswith("fog is being applied on /lidar/points, for another 3")
    peer.until(lambda: not is_clean())
    assert "ARMED" in cli("status").ok().out
    (shown,) = parse_scenario(peer.get_parameter("/injector", "scenario")).faults
    assert (shown.duration, shown.params) == (3600, {"visibility_m": 15})

    for text, cause in {
        "fog@/lidar": "Did you mean '/lidar/points'?",
        "fog@/chatter": "/chatter is std_msgs/msg/String",
        "defocus": "has no topic to work on",
        "fog:9": "less than or equal to 5",
    }.items():
        refusal = peer.set_parameter("/injector", "set", text)
        assert not refusal.successful
        assert cause in refusal.reason
    assert not peer.set_parameter("/injector", "topics", ["/other"]).successful
    assert peer.set_parameter("/injector", "set", "drop:2 duration=1h").successful
    assert [fault.id for fault in control.status().faults] == ["fog", "drop"]
    assert cli("clear", "drop").ok().out == "Cleared drop. The injector is still armed.\n"

    with control.fault("fog:1", alpha=0.01) as fault_id:
        assert control.wait_until_applied(fault_id).id == "fog#2"
    with pytest.raises(FaultNotDeliveredError, match="no messages"), control.fault("outage@/chatter"):
        pass
    with pytest.raises(KeyError), control.fault("outage"):
        raise KeyError
    with pytest.raises(InputError, match="No fault 'snow' is set"):
        control.clear("snow")

    assert peer.call("/injector/clear", Trigger).success
    peer.until(is_clean)
    status = json.loads(peer.call("/injector/status", Trigger).message)
    assert (status["version"], status["armed"], status["faults"]) == (1, False, [])
    assert injector.interrupt() == 0
    assert "Refused a scenario change" in injector.err
    assert "'outage' never applied" in injector.err
    assert "fog#2: " in injector.out


def test_the_client_gives_the_first_message_that_a_fault_changed_in_this_episode(peer, start, client):
    start("inject", "--topic", LIDAR.topic, "--use-sim-time")
    heard = peer.listen(f"/faulted{LIDAR.topic}", LIDAR.msgtype)
    publisher, clock = peer.advertise(LIDAR.topic, LIDAR.msgtype), peer.advertise("/clock", types.CLOCK)
    peer.connect(publisher, heard, cloud_bytes())
    control = client()

    def scan_at(second):
        def has_arrived():
            clock.publish(encode_clock((100 + second) * SECOND))
            now = control.status().clock
            return now.state != "silent" and now.elapsed == second

        peer.until(has_arrived)
        stamp = (7000 + second) * SECOND
        publisher.publish(cloud_bytes(random_points(seed=second), stamp=stamp))
        peer.until(lambda: Message(LIDAR, 0, heard[-1]).stamp == stamp)

    scan_at(0)
    fault_id = control.set("stuck_frame", duration="5s", every="10s")
    for first in (1, 11):
        scan_at(first)  # the one that is held, and so is itself unchanged
        with pytest.raises(FaultNotDeliveredError, match="1 unchanged" if first == 1 else "in this episode"):
            control.onset(fault_id, timeout=0)
        scan_at(first + 1)
        scan_at(first + 2)
        onset = control.onset(fault_id)
        assert (onset.time, onset.stamp) == ((101 + first) * SECOND, (7001 + first) * SECOND)


def test_a_command_says_when_no_injector_answers(cli):
    answer = cli("status", "--node", "nobody", "--timeout", "100ms")
    assert (answer.status, answer.out) == (2, "")
    assert "/nobody did not answer" in answer.err


def test_schedules_and_delays_follow_sim_time_through_pauses_and_loops(peer, start, client, tmp_path):
    start("inject", "--topic", TEXT.topic, "--use-sim-time", "--ledger", tmp_path / "ledger")
    heard = peer.listen(f"/faulted{TEXT.topic}", TEXT.msgtype, raw=False)
    publisher, clock = peer.advertise(TEXT.topic, TEXT.msgtype), peer.advertise("/clock", types.CLOCK)
    peer.connect(publisher, heard, text_bytes("ping"))
    control = client()
    assert control.status().clock.state == "silent"

    def set_clock(seconds, elapsed, state="running"):
        def has_arrived():
            clock.publish(encode_clock(seconds * SECOND))
            now = control.status().clock
            return (now.elapsed, now.state) == (elapsed, state) or (
                state == "running" and now.elapsed == elapsed
            )

        peer.until(has_arrived)

    def hold(text):
        before = control.status().fault("delay").hits
        publisher.publish(text_bytes(text))
        peer.until(lambda: control.status().fault("delay").hits > before)

    set_clock(1000, 0, "paused")
    control.set("delay", latency="60s", duration="100s")
    assert control.status().fault("delay").onset is None
    hold("first")
    assert dict(control.onset("delay")) == {
        "time": 1000 * SECOND,
        "stamp": None,
        "topic": TEXT.topic,
        "episode": 0,
    }
    set_clock(1059, 59, "paused")
    assert (heard[-1].data, control.status().fault("delay").remaining) == ("ping", 41)
    set_clock(1060, 60)
    peer.until(lambda: heard[-1].data == "first")

    hold("lost in the loop")
    peer.until(lambda: clock.publish(encode_clock(10 * SECOND)) or control.status().clock.loops == 1)
    set_clock(80, 130)
    publisher.publish(text_bytes("after"))
    peer.until(lambda: heard[-1].data == "after")
    assert [message.data for message in heard if message.data != "ping"] == ["first", "after"]
    assert "the clock jumped back" in list(read_ledger(tmp_path / "ledger"))[-1].reason


@pytest.mark.slow
def test_a_live_run_with_changes_by_hand_is_rebuilt_from_its_ledger(peer, start, client, cli, tmp_path):
    frames = range(SECOND, 5 * SECOND, 100 * MS)
    clean = write_bag(
        tmp_path / "clean", [(LIDAR, at, cloud_bytes(random_points(seed=at), at)) for at in frames]
    )
    heard, clock = peer.listen(f"/faulted{LIDAR.topic}", LIDAR.msgtype), peer.listen("/clock", types.CLOCK)
    injector = start("inject", "--topic", LIDAR.topic, "--use-sim-time", "--ledger", tmp_path / "ledger")
    player = start("play", clean, f"--wait-for=/faulted{LIDAR.topic}", "--ros-args", "-p", "paused:=true")
    control = client()
    peer.until(lambda: clock and control.status().clock.state == "paused")
    assert not heard
    assert not peer.set_parameter("/player", "rate", 0).successful
    assert peer.set_parameter("/player", "paused", False).successful
    peer.until(lambda: len(heard) > 2)
    for fault in ("fog:5", "drop", "stuck_frame"):
        control.wait_until_applied(control.set(fault))
    assert peer.set_parameter("/player", "rate", 2).successful
    control.clear("stuck_frame")
    peer.until(lambda: player.process.poll() is not None)
    (topic,) = control.status().topics
    peer.until(lambda: len(heard) == topic.sent)
    assert (topic.received, player.wait(), injector.interrupt()) == (len(frames), 0, 0)

    cli("corrupt", clean, tmp_path / "out", "--ledger", tmp_path / "ledger").ok()
    rebuilt = payloads(tmp_path / "out", LIDAR.topic)
    assert len(rebuilt) < len(frames)
    assert [data[: len(again)] for data, again in zip(heard, rebuilt, strict=True)] == rebuilt


def test_a_parameters_file_sets_a_node_up_and_a_flag_wins(peer, start, client, tmp_path):
    lines = [
        "/**:",
        "  ros__parameters: {seed: 3, fualts: [fog]}",
        "/front/injector:",
        "  ros__parameters: {topics: [/chatter], faults: ['outage:5'], seed: 4, ledger: '', wait: true}",
        "detector:",
        "  ros__parameters: {topic: /other}",
    ]
    (tmp_path / "p.yaml").write_text("\r\n".join(lines), encoding="utf-8-sig")
    injector = start(
        "inject", "--seed=9", "--ros-args", "-r", "__ns:=/front", "--params-file", tmp_path / "p.yaml"
    )
    status = client("/front/injector").status()
    assert ([topic.input for topic in status.topics], status.faults[0].severity) == (["/chatter"], 5)
    assert peer.get_parameter("/front/injector", "seed") == 9
    assert injector.err.count("has no parameter") == 1
    assert "Did you mean 'faults'?" in injector.err
