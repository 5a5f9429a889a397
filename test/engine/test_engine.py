import numpy as np
import pytest
from samples import (
    CAMERA,
    LIDAR,
    MS,
    SECOND,
    TEXT,
    TF,
    cloud_bytes,
    engine_for,
    image_bytes,
    random_points,
    read_cloud,
    text_bytes,
    tf_bytes,
    through,
)

from corruption_injector.faults.registry import find_fault
from corruption_injector.messages.message import Message
from corruption_injector.messages.points import Points
from corruption_injector.messages.transforms import Transforms
from corruption_injector.scenario.loading import parse_scenario

PERIOD = 100 * MS


def scan(index):
    """Stamped by a sensor clock that has nothing to do with the driver's."""
    return cloud_bytes(random_points(seed=index), stamp=9000 * SECOND + index * PERIOD)


def run(faults, indices, seed=0):
    engine, records = engine_for(faults, seed)
    outputs = [output for index in indices for output in engine.process(LIDAR, scan(index), index * PERIOD)]
    return [*outputs, *engine.release()], records


def test_an_idle_engine_forwards_the_very_bytes_undecoded():
    engine, records = engine_for("[{type: fog, start: 1s}, {type: drop, severity: 0}]")
    garbage = b"not a cloud"
    assert engine.process(LIDAR, garbage, 0)[0].data is garbage
    assert records == []


def test_a_fault_set_to_do_nothing_is_not_recorded_as_applied():
    assert through("[{type: gaussian_noise_lidar, params: {sigma: 0}}]", LIDAR, scan(0)) == (scan(0), None)


def test_losing_one_frame_never_changes_the_next():
    faults = (
        "[{type: gaussian_noise_lidar, probability: 0.7}, {type: drop}, {type: delay, params: {jitter: 0.1}}]"
    )
    complete, sparse = run(faults, range(40))[0], run(faults, range(0, 40, 3))[0]
    assert sparse
    assert sparse == [
        output for output in complete if (Message(LIDAR, 0, output.data).stamp // PERIOD) % 3 == 0
    ]


def test_draws_depend_on_seed_id_topic_and_stamp_but_not_on_other_faults():
    def key(faults="[{type: drop}]", seed=0, stream=LIDAR, stamp=1):
        engine, records = engine_for(faults, seed)
        engine.process(stream, cloud_bytes(stamp=stamp), 0)
        return records[0].faults[-1].key

    assert key("[{type: delay}, {type: drop}]") == key()
    assert len({key(), key(seed=1), key("[{type: drop, id: other}]"), key(stream=CAMERA), key(stamp=2)}) == 5


@pytest.mark.parametrize(("stream", "data"), [(LIDAR, cloud_bytes(stamp=0)), (TEXT, text_bytes("hello"))])
def test_zero_and_absent_stamps_still_get_fresh_draws(stream, data):
    engine, _ = engine_for("[{type: drop, params: {fraction: 0.4}}]")
    delivered = sum(len(engine.process(stream, data, now)) for now in range(1000))
    assert 550 < delivered < 650


def test_sensors_share_the_episode_key_and_each_episode_has_its_own():
    engine, records = engine_for("[{type: fog, every: 1s, duration: 1s}]")
    for now in (0, SECOND):
        engine.process(LIDAR, scan(0), now)
        engine.process(CAMERA, image_bytes(), now)
    first, same, second, _ = (record.faults[0].episode_key for record in records)
    assert first == same != second


def test_schedules_follow_the_drivers_clock():
    _, records = run("[{type: fog, start: 0.3s, duration: 200ms, every: 1s}]", range(20))
    assert [record.received // PERIOD for record in records] == [3, 4, 13, 14]


def test_schedules_wait_for_the_clocks_first_reading():
    engine, records = engine_for("[{type: fog, start: 1s}]")
    for now in (None, 500 * SECOND, 501 * SECOND):
        engine.process(LIDAR, scan(0), now)
    assert [record.received for record in records] == [501 * SECOND]


def test_probability_is_the_share_of_messages_hit():
    engine, records = engine_for("[{type: delay, probability: 0.25}]")
    for now in range(1000):
        engine.process(TEXT, text_bytes("x"), now)
    assert 210 < len(records) < 290


@pytest.mark.parametrize("strength", ["severity: 5", "params: {fraction: 0.3}"])
def test_a_ramp_fades_in_severity_and_params_alike(strength):
    outputs, _ = run(f"[{{type: density_decrease, {strength}, ramp: 200ms}}]", range(4))
    assert [read_cloud(output.data)[0].width for output in outputs] == [200, 170, 140, 140]


def test_faults_stack_in_file_order():
    noise, stuck = "{type: gaussian_noise_lidar}", "{type: stuck_frame}"
    for faults, is_frozen in ((f"[{noise}, {stuck}]", True), (f"[{stuck}, {noise}]", False)):
        first, second = (read_cloud(output.data)[1] for output in run(faults, range(2))[0])
        assert np.array_equal(first, second) == is_frozen
        np.testing.assert_allclose(first["x"], second["x"], atol=1)


@pytest.mark.parametrize(
    ("stamps", "expected"), [("fresh", [0, 1, 2, 3, 4, 5, 6]), ("old", [0, 1, 1, 1, 4, 5, 5])]
)
def test_a_stuck_frame_holds_each_episodes_first_message(stamps, expected):
    faults = f"[{{type: stuck_frame, start: 0.1, duration: 0.3, every: 0.4, params: {{stamps: {stamps}}}}}]"
    outputs, records = run(faults, range(7))
    assert [output.data[12:] for output in outputs] == [scan(index)[12:] for index in (0, 1, 1, 1, 4, 5, 5)]
    assert [output.data[:12] for output in outputs] == [scan(index)[:12] for index in expected]
    assert [record.received // PERIOD for record in records if record.outcome == "applied"] == [2, 3, 6]


def test_stuck_tf_repeats_each_broadcasters_own_edges():
    engine, _ = engine_for("[{type: stuck_frame}]")
    sent = [("wheel", 1.0), ("base", 2.0), ("wheel", 3.0), ("base", 4.0)]
    outputs = [engine.process(TF, tf_bytes(("map", *edge), stamp=now), now)[0] for now, edge in enumerate(sent)]
    edges = [Transforms.decode(output.data).edges[0] for output in outputs]
    assert [(edge.child, edge.translation[0], edge.header.stamp) for edge in edges[2:]] == [
        ("wheel", 1, 2),
        ("base", 2, 3),
    ]


def test_a_delayed_message_is_released_on_time_and_unchanged():
    engine, records = engine_for("[{type: delay, params: {latency: 120ms}}]")
    assert engine.process(LIDAR, scan(0), SECOND) == engine.tick(SECOND + 119 * MS) == []
    assert engine.tick(2 * SECOND) == [(LIDAR, SECOND + 120 * MS, scan(0))]
    assert records[0].released == SECOND + 120 * MS


def test_jitter_spreads_delays_within_its_bounds():
    _, records = run("[{type: delay, params: {latency: 120ms, jitter: 30ms}}]", range(100))
    delays = [(record.released - record.received) / MS for record in records]
    assert 90 <= min(delays) < 95
    assert 145 < max(delays) <= 150


def test_a_full_delay_queue_sheds_and_says_so():
    engine, records = engine_for("[{type: delay}]")
    engine._delayed.max_bytes = 2 * len(scan(0))
    for index in range(3):
        engine.process(LIDAR, scan(index), 0)
    assert [record.outcome for record in records] == ["applied", "applied", "shed"]
    assert len(engine.release()) == 2


def test_drop_records_who_was_lost_and_who_was_spared():
    outputs, records = run("[{type: drop}]", range(30))
    passed = [record for record in records if record.outcome != "dropped"]
    assert 0 < len(passed) < len(records) == 30
    assert [output.data for output in outputs] == [scan(record.received // PERIOD) for record in passed]
    assert all(
        record.outcome == "skipped" and record.faults[0].spared and not record.is_trouble for record in passed
    )


def test_a_loop_resets_held_frames_and_queues_while_schedule_time_counts_on():
    engine, records = engine_for("[{type: stuck_frame}, {type: delay, duration: 150ms}]")
    engine.process(LIDAR, scan(0), 0)
    engine.process(LIDAR, scan(1), PERIOD)
    assert engine.tick(160 * MS) == engine.tick(0) == []
    assert engine.process(LIDAR, scan(5), 0) == [(LIDAR, 0, scan(5))]
    assert engine.release() == []
    assert [(record.outcome, record.amends) for record in records[2:]] == [
        ("dropped", 0),
        ("dropped", 1),
        ("skipped", None),
    ]
    assert engine.tally.counts("delay") == {"dropped": 2}


def test_a_message_still_in_its_worker_at_a_loop_is_not_released_into_the_next_pass():
    engine, records = engine_for("[{type: delay}]")
    engine.queue(LIDAR, scan(0), SECOND)
    (job,) = engine.ready_jobs()
    engine.tick(0)
    assert engine.run(job) == engine.release() == []
    assert records[-1].outcome == "dropped"


def test_a_fault_that_raises_leaves_the_message_clean_and_says_so(monkeypatch):
    monkeypatch.setitem(find_fault("fog").handlers, Points, lambda *_: 1 / 0)
    output, record = through("[{type: density_decrease}, {type: fog}, {type: delay}]", LIDAR, scan(0))
    assert (output, record.outcome, record.is_trouble) == (scan(0), "failed", True)
    assert [entry.outcome for entry in record.faults] == ["skipped", "failed", "skipped"]
    assert "'fog' on /lidar/points raised ZeroDivisionError" in record.reason


def test_a_fault_aimed_at_the_wrong_type_is_skipped_not_applied():
    engine, records = engine_for("[{type: fog, topic: /chatter}]")
    assert engine.process(TEXT, text_bytes("x"), 0)[0].data == text_bytes("x")
    assert "works on cloud or scan or image topics" in records[0].reason
    assert [standing.why_not_applied for standing in engine.never_applied()] == [
        "'fog' never applied: 1 skipped"
    ]


def test_a_new_scenario_restarts_only_the_faults_that_changed():
    engine, records = engine_for("[{type: fog, start: 3s}]")
    engine.tick(0)
    engine.tick(2 * SECOND)
    engine.replace_scenario(parse_scenario("faults: [{type: fog, start: 3s}, {type: delay, start: 3s}]"))
    for seconds in (3, 5):
        engine.process(LIDAR, scan(0), seconds * SECOND)
    assert [[entry.id for entry in record.faults] for record in records] == [["fog"], ["fog", "delay"]]
