"""A fast topic's records are stored in packs, and every reader still gets each of them."""

import json
import sqlite3
from contextlib import closing

import pytest
from own_types import IMU, imu_bytes
from samples import LIDAR, MS, ROOT, SECOND, cloud_bytes, random_points, read_bag, write_bag

from corruption_injector.bags import packed_ledger
from corruption_injector.bags.reader import open_bag
from corruption_injector.engine.ledger import LEDGER_STREAM, read_ledger
from corruption_injector.messages.message import Message
from robustness_monitor.monitor.monitor import Monitor
from robustness_monitor.monitor.settings import MonitorSettings

TIMES = range(10 * SECOND, 15 * SECOND, 5 * MS)


@pytest.fixture
def clean(tmp_path):
    return write_bag(tmp_path / "clean", [(IMU, time, imu_bytes(time - MS)) for time in TIMES])


@pytest.fixture
def packed(cli, clean, tmp_path):
    cli("corrupt", clean, tmp_path / "packed", "--fault=delay@/imu").ok()
    return tmp_path / "packed"


def lines_of(bag):
    return [json.loads(line) for line in (bag / "ledger.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(("fault", "storage"), [("delay@/imu", "sqlite3"), ("drop@/imu", "mcap")])
def test_a_packed_bag_reads_as_an_unpacked_one(cli, clean, tmp_path, monkeypatch, fault, storage):
    packed, plain = tmp_path / "packed", tmp_path / "plain"
    cli("corrupt", clean, packed, "--fault", fault, "--storage", storage).ok()
    monkeypatch.setattr(packed_ledger, "FEWEST_RECORDS", 10**9)
    cli("corrupt", clean, plain, "--fault", fault, "--storage", storage).ok()

    assert [line["version"] for line in lines_of(packed)] == [1] * 200 + [2] * 8
    assert (packed / "ledger.jsonl").stat().st_size < 0.35 * (plain / "ledger.jsonl").stat().st_size
    assert list(read_ledger(packed / "ledger.jsonl")) == list(read_ledger(plain / "ledger.jsonl"))
    assert sorted(read_bag(packed)) == sorted(read_bag(plain))
    assert [time for _, time, _ in read_bag(packed)] == [time for _, time, _ in read_bag(plain)]
    assert cli("info", packed, "--json").json()["injected"] == cli("info", plain, "--json").json()["injected"]


def test_reading_from_a_later_time_loses_no_record_of_an_earlier_pack(packed):
    since = 12 * SECOND + 500 * MS
    with open_bag(packed) as bag:
        times = [each.time for each in bag.messages([bag.find(LEDGER_STREAM.topic)], since)]
    assert [time for time in times if time >= since] == [time for time in TIMES if time >= since]


@pytest.mark.parametrize("source", ["ledger.jsonl", ".db3"])
def test_a_packed_ledger_rebuilds_its_bag(cli, clean, packed, tmp_path, source):
    (ledger,) = packed.glob(f"*{source[-4:]}")
    cli("corrupt", clean, tmp_path / "rebuilt", "--ledger", ledger).ok()
    assert read_bag(tmp_path / "rebuilt", "/imu") == read_bag(packed, "/imu")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda lines: lines[:-1], "lacks 100 records (900 to 999)"),
        (
            lambda lines: [*lines[:-1], lines[-1][:-40] + b"AAAA" + lines[-1][-36:]],
            "100 ledger records is damaged",
        ),
        (lambda lines: [*lines[:-1], lines[-1][:100]], "ends in the middle of a record"),
    ],
)
def test_a_lost_or_damaged_pack_is_refused(cli, clean, packed, tmp_path, damage, cause):
    ledger = packed / "ledger.jsonl"
    ledger.write_bytes(b"".join(damage(ledger.read_bytes().splitlines(keepends=True))))
    result = cli("corrupt", clean, tmp_path / "rebuilt", "--ledger", ledger)
    assert result.status == 2
    assert cause in " ".join(result.err.split())


@pytest.mark.parametrize("fault", ["stamp_offset@/imu", "delay@/imu"])
def test_no_faulted_message_is_stored_before_its_record(cli, clean, tmp_path, fault):
    """Otherwise a bag that was cut short would have some that pass for clean."""
    cli("corrupt", clean, tmp_path / "out", "--fault", fault).ok()
    recorded = stored = 0
    with closing(sqlite3.connect(next((tmp_path / "out").glob("*.db3")))) as database:
        query = "SELECT name, data FROM messages JOIN topics ON topic_id = topics.id ORDER BY messages.id"
        for topic, data in database.execute(query):
            recorded += json.loads(data[8:-1]).get("records", 1) if topic == LEDGER_STREAM.topic else 0
            stored += topic == "/imu"
            assert stored <= recorded
    assert stored == recorded == len(TIMES)


def test_info_says_when_its_counts_lack_records(cli, packed):
    with closing(sqlite3.connect(next(packed.glob("*.db3")))) as database, database:
        database.execute(
            "DELETE FROM messages WHERE id = (SELECT max(id) FROM messages WHERE length(data) > 999)"
        )
    assert (
        "The ledger lacks 100 records, so the faults' counts are too low."
        in cli("info", packed, "--json").json()["notes"]
    )


def test_a_ledger_whose_keys_were_sorted_reads_the_same(packed, tmp_path):
    (tmp_path / "sorted").write_text(
        "".join(json.dumps(each, sort_keys=True) + "\n" for each in lines_of(packed))
    )
    assert list(read_ledger(tmp_path / "sorted")) == list(read_ledger(packed / "ledger.jsonl"))


def test_records_that_weigh_little_beside_their_messages_stay_readable(cli, tmp_path):
    points = random_points(shape=(1, 600))
    clean = write_bag(tmp_path / "clean", [(LIDAR, time, cloud_bytes(points, time)) for time in TIMES[:500]])
    cli("corrupt", clean, tmp_path / "out", "--fault=delay").ok()
    assert [line["version"] for line in lines_of(tmp_path / "out")] == [1] * 500


def test_the_monitor_takes_packs_as_another_player_sends_them(packed):
    kept = []
    monitor = Monitor(MonitorSettings(), keep=kept.append)
    with closing(sqlite3.connect(next(packed.glob("*.db3")))) as database:
        rows = database.execute(
            "SELECT timestamp, data FROM messages JOIN topics ON topic_id = topics.id "
            "WHERE name = ? ORDER BY 1",
            [LEDGER_STREAM.topic],
        ).fetchall()
    for time, data in rows:
        monitor.advance(time)
        monitor.feed(Message(LEDGER_STREAM, time, data))
    assert len(rows) == 208
    assert kept == list(read_ledger(packed / "ledger.jsonl"))


def test_a_stored_ledger_of_version_2_still_rebuilds(cli, tmp_path):
    """Never write that file again."""
    times = TIMES[:450:3]
    clean = write_bag(tmp_path / "clean", [(IMU, time, imu_bytes(time - MS)) for time in times])
    cli("corrupt", clean, tmp_path / "rebuilt", "--ledger", ROOT / "test/stored/v2/ledger.jsonl").ok()
    assert read_bag(tmp_path / "rebuilt", "/imu") == [
        ("/imu", at + 200 * MS, imu_bytes(at - MS)) for at in times
    ]
