import pytest
from monitoring import car
from samples import LIDAR, MS, SECOND, engine_for, read_bag, write_bag
from sweeping import write_scans

from corruption_injector.engine.ledger import read_ledger
from corruption_injector.messages import types
from corruption_injector.messages.message import Stream
from corruption_injector.rig.rig import Rig
from corruption_injector.scenario.loading import parse_scenario


def object_list(name):
    return Stream.of(name, types.DETECTIONS_3D)


def renamed(folder, name):
    messages = read_bag(write_scans(folder / "usual"))
    streams = {"/labels": object_list(name), LIDAR.topic: LIDAR}
    return write_bag(folder / "renamed", [(streams[topic], time, data) for topic, time, data in messages])


@pytest.mark.parametrize("name", ["/ground_truth", "/things", "/gt/detections"])
@pytest.mark.parametrize("fault", ["stuck_frame:5", "delay:5", "outage@*"])
def test_corrupt_leaves_the_truth_alone_whatever_it_is_called(cli, tmp_path, name, fault):
    bag = renamed(tmp_path, name)
    cli("corrupt", bag, tmp_path / "out", "--fault", fault).ok()
    assert read_bag(tmp_path / "out", name) == read_bag(bag, name)
    assert {record.topic for record in read_ledger(tmp_path / "out/ledger.jsonl")} == {LIDAR.topic}


def test_the_truth_is_faulted_only_by_its_name(cli, tmp_path):
    bag = renamed(tmp_path, "/things")
    assert "Name one with @TOPIC" in cli("corrupt", bag, tmp_path / "out", "--fault=object_noise").err
    cli("corrupt", bag, tmp_path / "out", "--fault=object_noise@/things").ok()
    assert read_bag(tmp_path / "out", "/things") != read_bag(bag, "/things")


@pytest.mark.parametrize(
    ("name", "others", "more", "is_hit"),
    [
        ("/detections", [], "", True),
        ("/detections", ["/detections/meta"], "", False),
        ("/detections", [], ", {type: local_cutout, params: {boxes: /detections}}", False),
        ("/radar/objects", ["/radar/objects/meta"], "", True),
        ("/things", [], "", False),
        ("/things", ["/labels"], "", True),
    ],
)
def test_what_counts_as_a_sign_of_the_truth(name, others, more, is_hit):
    scenario = parse_scenario(f"faults: [{{type: drop}}{more}]")
    rig = Rig()
    rig.announce(map(object_list, [name, *others]))
    scenario.inform(rig)
    assert scenario.faults[0].targets(object_list(name), rig) == is_hit


def test_a_running_engine_spares_a_list_until_it_learns_of_the_labels():
    engine, _ = engine_for("[{type: outage}]")
    assert len(engine.process(object_list("/things"), car(SECOND), SECOND)) == 1
    engine.rig.announce([object_list("/labels")])
    assert engine.process(object_list("/things"), car(SECOND + MS), SECOND + MS) == []


@pytest.mark.slow
def test_a_sweep_spares_the_labels_that_it_is_given(cli, tmp_path):
    bag, out = renamed(tmp_path, "/detections"), tmp_path / "out"
    options = "--labels=/detections", "--fault=stuck_frame", "--severity=5", "--refine=0", "--jobs=1"
    cli("sweep", bag, "--detector=lidar", *options, "--out", out).ok()
    (cell,) = out.glob("cells/stuck_frame*/cell.json")
    assert f'"touched":["{LIDAR.topic}"]' in cell.read_text()
