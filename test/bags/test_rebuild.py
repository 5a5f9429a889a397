"""`corrupt --ledger`, against runs of the engine that are driven as the live node drives it."""

from collections import defaultdict

import numpy as np
import pytest
from motion_samples import START as MOTION_START
from motion_samples import drive
from samples import (
    CAMERA,
    LASER,
    LIDAR,
    MS,
    SECOND,
    TEXT,
    TF,
    TF_STATIC,
    DrivenEngine,
    cloud_bytes,
    image_bytes,
    laser_bytes,
    payloads,
    peak_bytes,
    random_points,
    read_bag,
    recorded,
    text_bytes,
    tf_bytes,
    write_bag,
)

from corruption_injector.bags.playlist import ticks
from corruption_injector.bags.reader import open_bag
from corruption_injector.engine.ledger import LedgerFile, read_ledger
from corruption_injector.engine.tally import Tally
from corruption_injector.faults.registry import all_faults
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.topic_names import LEDGER_TOPIC
from corruption_injector.scenario.changes import with_fault, without
from corruption_injector.scenario.loading import parse_setting
from corruption_injector.scenario.model import Scenario
from corruption_injector.simulator.drive import SyntheticDrive

START = 50 * SECOND
SYSTEM_TIME = 1_800_000_000 * SECOND


def small_bag(path, seed=0):
    frames = [START + index * 100 * MS for index in range(20)]
    scans = [(LIDAR, now, cloud_bytes(random_points(seed=now + seed), now)) for now in frames]
    texts = [(TEXT, now + MS, text_bytes(str(now % 3))) for now in frames]
    return write_bag(path, [(TF_STATIC, START, tf_bytes(("base", "camera", 1.0))), *scans, *texts])


def run_by_hand(bag_path, ledger_path, changes, *, seconds=2.0, on_sim_time=True, unheard=0.0):
    """What a consumer gets, by topic. `changes` maps seconds to a setting, or to `-` and a fault to clear."""
    heard, changes = defaultdict(list), sorted(changes.items())
    with open_bag(bag_path) as bag, LedgerFile(ledger_path) as ledger:
        engine = DrivenEngine(Scenario(seed=5, faults=[]))
        for tick in ticks(bag, bag.topics, loop=True, limit=round(seconds * SECOND)):
            now = tick.clock if on_sim_time else SYSTEM_TIME + tick.elapsed
            outputs = engine.tick(now)
            while changes and changes[0][0] * SECOND <= tick.elapsed:
                _, text = changes.pop(0)
                if text.startswith("-"):
                    engine.replace_scenario(without(engine.scenario, text[1:]))
                else:
                    scenario, spec = with_fault(engine.scenario, parse_setting(text))
                    engine.replace_scenario(scenario, [spec.id])
            if tick.message and tick.elapsed >= unheard * SECOND:
                outputs += engine.process(tick.message.stream, tick.message.data, now)
            for output in outputs:
                heard[output.stream.topic].append(output.data)
        for output in engine.shut_down():
            heard[output.stream.topic].append(output.data)
        for record in engine.records:
            ledger.append(record)
    return heard


BY_HAND = {
    0.15: "fog:5 ramp=1s",
    0.25: "stuck_frame@/lidar/points duration=0.3s",
    0.35: "spatial_misalignment:4 duration=0.5s",
    0.65: "stuck_frame@/lidar/points duration=0.3s",
    0.75: "drop:3",
    1.05: "fog:2",
    1.25: "delay@/lidar/points latency=250ms",
    1.45: "duplicate:5@/lidar/points",
    1.75: "-all",
}


@pytest.mark.parametrize("on_sim_time", [True, False])
def test_a_run_with_changes_by_hand_is_rebuilt_byte_for_byte(cli, tmp_path, on_sim_time):
    clean = small_bag(tmp_path / "clean")
    heard = run_by_hand(clean, tmp_path / "ledger", BY_HAND, on_sim_time=on_sim_time)
    assert any(record.amends is not None for record in read_ledger(tmp_path / "ledger"))
    assert "fog: " in cli("corrupt", clean, tmp_path / "out", "--ledger", tmp_path / "ledger").ok().out
    live = Tally()
    for record in read_ledger(tmp_path / "ledger"):
        live.add(record)
    assert cli("info", tmp_path / "out", "--json").json()["injected"]["delay"] == live.counts("delay")
    assert "dropped" in live.counts("delay")
    for topic in (LIDAR.topic, TEXT.topic, TF_STATIC.topic):
        assert payloads(tmp_path / "out", topic) == heard[topic] != payloads(clean, topic)
    bent, restored = (time - START for _, time, _ in read_bag(tmp_path / "out", TF_STATIC.topic)[1:])
    assert (bent, restored) == (pytest.approx(350 * MS, abs=40 * MS), pytest.approx(850 * MS, abs=40 * MS))


@pytest.mark.parametrize("on_sim_time", [True, False])
def test_each_pass_of_a_looped_run_is_rebuilt(cli, tmp_path, on_sim_time):
    clean = small_bag(tmp_path / "clean")
    changes = {
        1.05: "fog:5 ramp=3s",
        1.75: "stuck_frame@/lidar/points duration=0.6s",
        4.55: "drop@/lidar/points",
    }
    heard = run_by_hand(clean, tmp_path / "ledger", changes, seconds=6, on_sim_time=on_sim_time)
    assert "3 passes" in cli("corrupt", clean, tmp_path / "out", "--ledger", tmp_path / "ledger").ok().out
    assert payloads(tmp_path / "out", LIDAR.topic) == heard[LIDAR.topic]


def test_a_reorder_is_rebuilt_as_it_ran_when_tf_was_one_stream(cli, tmp_path, monkeypatch):
    """Release 0.1.0 held every other message, whichever publisher's it was."""
    times = range(START, START + SECOND, 50 * MS)
    edges = [(TF, now, tf_bytes(("odom", "ab"[index % 2], 1.0), stamp=now)) for index, now in enumerate(times)]
    clean = write_bag(tmp_path / "clean", edges)
    with monkeypatch.context() as patch:
        patch.setattr("corruption_injector.faults.timing.delivery._sender", lambda message: ())
        cli("corrupt", clean, tmp_path / "old", "--fault=reorder:5@/tf").ok()
    cli("corrupt", clean, tmp_path / "new", "--fault=reorder:5@/tf").ok()
    assert cli("corrupt", clean, tmp_path / "again", "--ledger", tmp_path / "old").ok().err == ""
    old, new, again = (read_bag(tmp_path / name, "/tf") for name in ("old", "new", "again"))
    assert again == old != new


def test_messages_without_stamps_are_found_though_the_injector_joined_late(cli, tmp_path):
    clean = small_bag(tmp_path / "clean")
    heard = run_by_hand(clean, tmp_path / "ledger", {0: "drop@/chatter"}, unheard=0.45)
    cli("corrupt", clean, tmp_path / "out", "--ledger", tmp_path / "ledger").ok()
    assert payloads(tmp_path / "out", TEXT.topic) == payloads(clean, TEXT.topic)[:5] + heard[TEXT.topic]


@pytest.mark.slow
def test_every_fault_is_rebuilt_from_its_record(cli, tmp_path):
    left_only = [message for message in recorded(SyntheticDrive(1, 0.3)) if "right" not in message.topic]
    start = min(message.time for message in left_only)
    motion = [each.at(each.time - MOTION_START + start) for each in drive(4) if not each.stream.is_tf]
    depth = np.repeat([[1500, 4000]], 16, axis=1).repeat(24, axis=0).astype(np.uint16)[..., None]
    indoors = [
        Message(LASER, start, laser_bytes(np.linspace(2, 9, 200), stamp=start)),
        Message(Stream.of("/depth/image_raw", CAMERA.msgtype), start, image_bytes(depth, "16UC1", start)),
    ]
    clean = write_bag(
        tmp_path / "clean", sorted(left_only + motion + indoors, key=lambda message: message.time)
    )
    rebuilt = []
    for fault in all_faults():
        out, again = tmp_path / "out", tmp_path / "again"
        if cli("corrupt", clean, out, f"--fault={fault.name}:4", "--force").status == 0:
            cli("corrupt", clean, again, "--ledger", out, "--force").ok()
            first, second = ([row for row in read_bag(path) if row[0] != LEDGER_TOPIC] for path in (out, again))
            assert sorted(first) == sorted(second), fault.name
            rebuilt.append(fault)
    assert all(fault.applies_to == ["objects"] for fault in all_faults() if fault not in rebuilt)


def test_shed_and_failed_messages_stay_so(cli, tmp_path):
    scans = [cloud_bytes(stamp=START), cloud_bytes(stamp=START + 1)[:200], cloud_bytes(stamp=START + 2)]
    clean = write_bag(tmp_path / "clean", [(LIDAR, START + index, data) for index, data in enumerate(scans)])
    with LedgerFile(tmp_path / "ledger") as ledger:
        engine = DrivenEngine(with_fault(Scenario(faults=[]), parse_setting("fog"))[0])
        for index, data in enumerate(scans):
            engine.queue(LIDAR, data, START + index)
        first, damaged, last = engine.ready_jobs()
        engine.shed(last, "no room")
        heard = [output.data for job in (first, damaged) for output in engine.run(job)]
        for record in engine.records:
            ledger.append(record)
    cli("corrupt", clean, tmp_path / "out", "--ledger", tmp_path / "ledger").ok()
    assert payloads(tmp_path / "out", LIDAR.topic) == heard
    assert [each.outcome for each in read_ledger(tmp_path / "out/ledger.jsonl")] == [
        "applied",
        "failed",
        "shed",
    ]


def test_another_bag_with_the_same_stamps_is_refused(cli, tmp_path):
    run_by_hand(small_bag(tmp_path / "clean"), tmp_path / "ledger", {0: "fog"})
    arguments = (
        "corrupt",
        small_bag(tmp_path / "other", seed=1),
        tmp_path / "out",
        "--ledger",
        tmp_path / "ledger",
    )
    refusal = cli(*arguments)
    assert (refusal.status, (tmp_path / "out").exists()) == (2, False)
    assert "has other content" in refusal.err
    assert "20 records do not fit" in cli(*arguments, "--keep-going").ok().err


def test_a_ledger_without_the_later_keys_is_rebuilt_too(cli, tmp_path):
    clean = small_bag(tmp_path / "clean")
    heard = run_by_hand(clean, tmp_path / "ledger", {0: "fog", 0.5: "drop@/lidar/points"})
    later = {
        "loop": True,
        "fingerprint": True,
        "intensity_max": True,
        "sensor": True,
        "faults": {"__all__": {"origin"}},
    }
    lines = [record.model_dump_json(exclude=later) + "\r\n" for record in read_ledger(tmp_path / "ledger")]
    (tmp_path / "old").write_text("".join(lines), encoding="utf-8-sig")
    cli("corrupt", clean, tmp_path / "out", "--ledger", tmp_path / "old").ok()
    assert payloads(tmp_path / "out", LIDAR.topic) == heard[LIDAR.topic]


@pytest.mark.parametrize("length", [0, 5, 8, 4099, 4100, 4101, 9001])
def test_a_fingerprint_is_blind_to_dds_padding(length):
    data = bytes(1 + index % 251 for index in range(length))
    assert Message(TEXT, 0, data).fingerprint == Message(TEXT, 0, data + bytes(-length % 4)).fingerprint


@pytest.mark.parametrize(
    ("edit", "flaw"),
    [
        (lambda lines: lines[3:], "lacks 3 records (0 to 2)"),
        (lambda lines: lines[:4] + lines[9:12] + lines[13:], "lacks 6 records (4 to 8, 12)"),
        (lambda lines: lines[:15], "lacks 5 records (15 to 19)"),
        (lambda lines: [*lines[:-1], lines[-1][:40]], "ends in the middle of a record"),
        (lambda lines: [*lines, lines[5].replace('"repeat":0', '"repeat":1')], "as a second run would"),
    ],
    ids=["start", "middle", "end", "torn", "two runs"],
)
def test_a_ledger_that_is_not_whole_is_refused_with_its_gap(cli, tmp_path, edit, flaw):
    clean, ledger = small_bag(tmp_path / "clean"), tmp_path / "ledger"
    run_by_hand(clean, ledger, {0: "drop@/lidar/points"})
    ledger.write_text("".join(edit(ledger.read_text().splitlines(keepends=True))))
    refusal = cli("corrupt", clean, tmp_path / "out", "--ledger", ledger)
    assert (refusal.status, flaw in refusal.err, (tmp_path / "out").exists()) == (2, True, False)
    assert flaw in " ".join(
        cli("corrupt", clean, tmp_path / "out", "--ledger", ledger, "--keep-going").ok().err.split()
    )


@pytest.mark.slow
def test_a_longer_run_takes_no_more_memory_to_rebuild(cli, tmp_path):
    def peak(count):
        messages = ((TEXT, START + number * MS, text_bytes("same")) for number in range(count))
        clean, late = write_bag(tmp_path / f"clean{count}", messages), tmp_path / f"late{count}"
        cli("corrupt", clean, late, "--fault=delay@/chatter").ok()
        taken = peak_bytes(lambda: cli("corrupt", clean, tmp_path / "out", "--ledger", late, "--force").ok())
        assert read_bag(tmp_path / "out", TEXT.topic) == read_bag(late, TEXT.topic)
        return taken

    short = peak(300)
    assert peak(3000) < short + 500_000
