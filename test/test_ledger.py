import pytest
from samples import LIDAR, MS, cloud_bytes, engine_for, random_points

from corruption_injector import InputError
from corruption_injector.engine.ledger import LedgerFile, read_ledger
from corruption_injector.engine.planning import Step
from corruption_injector.engine.stack import FaultStack
from corruption_injector.messages.packet import Packet
from corruption_injector.scenario.model import FaultSpec

# Format version 1. It must open the same in every later release.
VERSION_1 = (
    '{"version":1,"sequence":4,"topic":"/lidar/points","input_stamp":1700000000100000001,'
    '"output_stamp":1700000000100000001,"repeat":0,"received":5,"released":200000005,"outcome":"applied",'
    '"reason":null,"latched":false,"amends":null,"faults":[{"id":"slow","type":"delay","episode":0,'
    '"age":1.5,'
    '"severity":3.0,"params":{"latency":0.2,"jitter":0.0},"key":"0f","episode_key":"1e","outcome":"applied",'
    '"spared":false,"draw":{"delay_s":0.2},'
    '"boxes":{"stamp":7,"ids":["a"],"boxes":[[9.0,0.0,-1.0,4.0,2.0,1.5,0.0,0.0,0.0,1.0]]}}]}\n'
)


def test_version_1_opens_whole_even_after_a_kill(tmp_path):
    (tmp_path / "l").write_text(VERSION_1 + VERSION_1[:50])
    (record,) = read_ledger(tmp_path / "l")
    assert record.model_dump_json(exclude_unset=True) + "\n" == VERSION_1


@pytest.mark.parametrize(
    ("line", "cause"),
    [("{oops\n", "line 2: not a valid"), (VERSION_1.replace(":1,", ":2,", 1), "version 1, not 2")],
)
def test_a_damaged_or_newer_line_is_named(tmp_path, line, cause):
    (tmp_path / "l").write_text(VERSION_1 + line + VERSION_1)
    with pytest.raises(InputError, match=cause):
        list(read_ledger(tmp_path / "l"))


def test_clean_messages_and_the_ledger_alone_reproduce_a_run(tmp_path):
    engine, records = engine_for(
        "[{type: fog, severity: 5, ramp: 2s}, {type: stuck_frame, every: 1s, duration: 0.3s},"
        " {type: gaussian_noise_lidar, probability: 0.5}, {type: drop, severity: 2}]",
        seed=3,
    )
    clean = {stamp: cloud_bytes(random_points(seed=stamp), stamp) for stamp in range(0, 3000 * MS, 100 * MS)}
    original = [output.data for stamp, data in clean.items() for output in engine.process(LIDAR, data, stamp)]
    with LedgerFile(tmp_path / "l") as file:
        for record in records:
            file.append(record)
        stored = list(read_ledger(tmp_path / "l"))  # already on disk, before the file is closed
    assert [record.sequence for record in stored] == list(range(30))

    stack, rebuilt = FaultStack(None), []
    for record in stored:
        steps = []
        for entry in record.faults:
            spec = FaultSpec(id=entry.id, type=entry.type)
            params = spec.fault.params(**entry.params)
            steps.append(
                Step(
                    spec,
                    spec.kind_for(LIDAR),
                    0,
                    entry.episode,
                    entry.severity,
                    params,
                    entry.key,
                    entry.episode_key,
                )
            )
        if packet := stack.apply(Packet(LIDAR, clean[record.input_stamp]), steps, clock_jumps=0).packet:
            rebuilt.append(packet.data)
    assert len(original) < 30
    assert rebuilt == original
