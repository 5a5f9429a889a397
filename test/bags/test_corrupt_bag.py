import shutil

import pytest
import yaml
from rosbags.highlevel import AnyReader
from samples import LIDAR, MS, SECOND, cloud_bytes, contents, payloads, read_bag, write_bag

from corruption_injector.bags.corrupt import CorruptOptions, corrupt_bag
from corruption_injector.bags.reader import open_bag
from corruption_injector.bags.writer import Destination
from corruption_injector.engine.ledger import Record, read_ledger
from corruption_injector.messages.cloud import Cloud
from corruption_injector.scenario.loading import load_scenario, parse_scenario


@pytest.fixture
def small_bag(tmp_path):
    times = range(SECOND, 2 * SECOND, 100 * MS)
    return write_bag(tmp_path / "clean", [(LIDAR, time, cloud_bytes(stamp=time)) for time in times])


def topics_of(path):
    with open_bag(path) as bag:
        return [(topic.name, topic.msgtype, topic.qos) for topic in bag.topics]


def test_with_no_fault_every_message_and_its_qos_come_out_identical(cli, drive_bag, tmp_path):
    cli("corrupt", drive_bag, tmp_path / "out", "--fault", "fog:0").ok()
    assert read_bag(tmp_path / "out") == read_bag(drive_bag)
    assert topics_of(tmp_path / "out") == topics_of(drive_bag)
    (tmp_path / "s.yaml").write_text("faults: []")
    for storage in ("sqlite3", "mcap"):
        cli(
            "corrupt", drive_bag, tmp_path / storage, "--scenario", tmp_path / "s.yaml", "--storage", storage
        ).ok()
        with AnyReader([tmp_path / storage]) as copy, AnyReader([drive_bag]) as original:
            summaries = [
                (each.start_time, each.end_time, [c.msgcount for c in each.connections])
                for each in (copy, original)
            ]
        assert (summaries[0], read_bag(tmp_path / storage)) == (summaries[1], read_bag(drive_bag))


def test_only_the_targeted_topic_changes_and_the_bag_carries_its_story(cli, drive_bag, tmp_path):
    out = tmp_path / "out"
    result = cli("corrupt", drive_bag, out, "--fault", "density_decrease:5", "--seed", 4).ok()
    assert "density_decrease: 20 applied" in result.out
    for before, after in zip(payloads(drive_bag, LIDAR.topic), payloads(out, LIDAR.topic), strict=True):
        assert Cloud.decode(after).width / Cloud.decode(before).width == pytest.approx(0.7, abs=1e-4)
    assert read_bag(out, "/camera/left/image_raw") == read_bag(drive_bag, "/camera/left/image_raw")
    assert list(read_ledger(out / "ledger.jsonl")) == [
        Record.decode(d) for d in payloads(out, "/injector/ledger")
    ]
    assert load_scenario(out / "scenario.yaml").seed == 4
    metadata = yaml.safe_load((out / "metadata.yaml").read_text())["rosbag2_bagfile_information"]
    assert (metadata["version"], metadata["storage_identifier"]) == (8, "sqlite3")


def test_the_stored_scenario_gives_the_same_bag_again(cli, small_bag, tmp_path):
    cli("corrupt", small_bag, tmp_path / "a", "--fault", "fog:5", "--fault", "drop", "--seed", 9).ok()
    cli("corrupt", small_bag, tmp_path / "b", "--scenario", tmp_path / "a/scenario.yaml").ok()
    assert read_bag(tmp_path / "a") == read_bag(tmp_path / "b")


def test_delay_moves_log_times_and_loses_nothing_at_the_end(cli, small_bag, tmp_path):
    cli("corrupt", small_bag, tmp_path / "out", "--fault", "delay:5").ok()
    expected = [(topic, time + 800 * MS, data) for topic, time, data in read_bag(small_bag)]
    assert read_bag(tmp_path / "out", LIDAR.topic) == expected


def test_a_damaged_message_stops_the_run_unless_told_to_keep_going(cli, tmp_path):
    source = write_bag(tmp_path / "clean", [(LIDAR, 1, cloud_bytes()), (LIDAR, 2, cloud_bytes()[:99])])
    refused = cli("corrupt", source, tmp_path / "out", "--fault", "fog")
    assert refused.status == 2
    assert "cut short" in refused.err
    assert list(tmp_path.iterdir()) == [source]
    assert (
        "1 applied, 1 failed" in cli("corrupt", source, tmp_path / "out", "--fault", "fog", "--keep-going").out
    )
    assert payloads(tmp_path / "out", LIDAR.topic)[1] == cloud_bytes()[:99]


def test_a_fault_that_never_came_due_is_called_out(cli, small_bag, tmp_path):
    (tmp_path / "s.yaml").write_text("faults: [{type: fog, start: 5s}]")
    result = cli("corrupt", small_bag, tmp_path / "out", "--scenario", tmp_path / "s.yaml").ok()
    assert "'fog' never applied: it starts at 5s, and the run lasted 0.9s" in result.err


def test_an_interrupted_run_keeps_the_earlier_output_and_leaves_nothing_else(small_bag, tmp_path):
    def interrupt(items, total):
        yield next(items)
        raise KeyboardInterrupt

    earlier = shutil.copytree(small_bag, tmp_path / "out")
    with open_bag(small_bag) as bag, pytest.raises(KeyboardInterrupt):
        corrupt_bag(
            bag,
            Destination(earlier, force=True),
            parse_scenario("faults: [{type: fog}]"),
            CorruptOptions(progress=interrupt),
        )
    assert sorted(tmp_path.iterdir()) == [small_bag, earlier]
    assert contents(earlier) == contents(small_bag)


def test_force_replaces_a_bag_but_never_an_input_or_other_files(cli, small_bag, tmp_path):
    before = contents(small_bag)
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/thesis.txt").write_text("mine")
    for target in (
        small_bag,
        small_bag / "inside",
        tmp_path,
        tmp_path / "notes",
        tmp_path / "notes/thesis.txt",
    ):
        assert cli("corrupt", small_bag, target, "--fault", "fog", "--force").status == 2
    assert (contents(small_bag), (tmp_path / "notes/thesis.txt").read_text()) == (before, "mine")
    cli("corrupt", small_bag, tmp_path / "out", "--fault", "fog").ok()
    cli("corrupt", small_bag, tmp_path / "out", "--fault", "drop", "--force").ok()
    assert load_scenario(tmp_path / "out/scenario.yaml").faults[0].type == "drop"


def test_odd_characters_in_paths_are_just_characters(cli, small_bag, tmp_path):
    source = small_bag.rename(tmp_path / "run #1 50%25?")
    target = tmp_path / "[b]é #2?" / "out%41#"
    assert str(target) in cli("corrupt", source, target, "--fault", "fog").ok().out
    assert len(payloads(target, LIDAR.topic)) == 10
    assert sorted(tmp_path.iterdir()) == sorted([source, target.parent])
