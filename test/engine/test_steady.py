"""The short way for timing faults gives what the engine's steps give, byte for byte."""

import random

import pytest
from own_types import IMU, imu_bytes
from samples import LABELS, LIDAR, MS, SECOND, TEXT, TF, boxes_bytes, cloud_bytes, text_bytes, tf_bytes

from corruption_injector.engine.engine import Engine
from corruption_injector.engine.steady import SteadyFault
from corruption_injector.messages.message import Message
from corruption_injector.runtime.injector import FileInjector
from corruption_injector.scenario.model import Scenario

FAULTS = [
    ("delay", {}),
    ("delay", {"latency": 0.002, "jitter": 0.004}),
    ("drop", {}),
    ("drop", {"burst": 0.02}),
    ("outage", {}),
    ("duplicate", {}),
    ("stamp_offset", {"offset": 1e-5}),
    ("stamp_offset", {"offset": -1.4}),  # too early for some stamps
    ("clock_drift", {}),
    ("throttle", {"period": 0.02}),
    ("reorder", {}),
    ("stuck_frame", {"fraction": 0.7}),
    ("temporal_misalignment", {"frames": 2}),
]


def traffic(rng):
    messages, time, stamp = [], SECOND, SECOND
    for _ in range(300):
        time += rng.choice([0, 1, 5 * MS, 5 * MS])
        stamp += rng.choice([0, 5 * MS, 5 * MS, 7 * MS, -MS])
        stream, data = rng.choices(
            [
                (IMU, imu_bytes(stamp)),
                (IMU, imu_bytes(stamp)[:6]),
                (TF, tf_bytes(("odom", "base_link", 1.0), stamp=stamp)),
                (TEXT, text_bytes("x")),
            ],
            [20, 1, 5, 1],
        )[0]
        messages.append(Message(stream, time, data))
    return messages


def some_fault(rng, number):
    name, params = rng.choice(FAULTS)
    schedule = rng.choice(
        [{}, {"start": 0.1, "duration": 0.3}, {"duration": 0.1, "every": 0.2}, {"duration": 0.1, "every": 0.1}]
    )
    extras = rng.choice([{}, {}, {"ramp": 0.05}, {"probability": 0.7}])
    topic = rng.choice([IMU.topic, IMU.topic, TF.topic, "*"])
    return {"id": f'100%s "{number}" é', "type": name, "topic": topic, "params": params, **schedule, **extras}


def result_of(faults, messages, seed):
    engine = Engine(Scenario(faults=faults, seed=seed))
    published = list(FileInjector(engine, keep_going=True).inject(messages))
    return published, engine.fault_progress(), dict(engine.tally.by_fault), engine.next_sequence


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
def test_both_ways_give_the_same_messages_records_and_counts(seed, monkeypatch):
    rng, short_ways = random.Random(seed), []
    apply = SteadyFault.apply
    monkeypatch.setattr(SteadyFault, "apply", lambda *given: short_ways.append(it := apply(*given)) or it)
    for _ in range(10):
        faults, messages = [some_fault(rng, n) for n in range(rng.choice([1, 1, 2]))], traffic(rng)
        with monkeypatch.context() as patch:
            patch.setattr(SteadyFault, "suits", lambda job, record: False)
            expected = result_of(faults, messages, seed)
        assert result_of(faults, messages, seed) == expected, faults
    assert sum(map(bool, short_ways)) > 200


def test_a_scan_gives_up_on_late_boxes_at_the_same_time_both_ways(monkeypatch):
    faults = [{"type": "delay", "topic": IMU.topic}, {"type": "shear", "params": {"boxes": LABELS.topic}}]
    imu = [Message(IMU, time, imu_bytes(time)) for time in range(SECOND, 2 * SECOND, 10 * MS)]
    boxes = Message(LABELS, 2 * SECOND, boxes_bytes([(10, 0, 0, 40, 40, 40, 0)]))
    messages = [Message(LIDAR, SECOND, cloud_bytes()), *imu, boxes]
    found = result_of(faults, messages, 0)
    monkeypatch.setattr(SteadyFault, "suits", lambda job, record: False)
    assert found == result_of(faults, messages, 0)
    assert found[2]["shear"] == {"skipped": 1}
