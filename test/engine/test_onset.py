from samples import CAMERA, LIDAR, MS, SECOND, cloud_bytes, engine_for, image_bytes, random_points


def scan(engine, milliseconds):
    data = cloud_bytes(random_points(seed=milliseconds), stamp=9000 * SECOND + milliseconds * MS)
    engine.process(LIDAR, data, SECOND + milliseconds * MS)
    onset = engine.fault_progress()[0].onset
    return onset and ((onset.time - SECOND) // MS, (onset.stamp - 9000 * SECOND) // MS, onset.episode)


def test_it_is_the_first_message_that_changed_and_lasts_until_the_next_episode():
    engine, _ = engine_for("[{type: stuck_frame, start: 50ms, duration: 300ms, every: 500ms}]")
    first, second = (200, 200, 0), (700, 700, 1)
    assert [scan(engine, each) for each in range(0, 900, 100)] == [
        None,
        None,
        *[first] * 4,
        None,
        second,
        second,
    ]


def test_a_message_that_a_lossy_link_spares_is_no_onset():
    engine, records = engine_for("[{type: drop, severity: 1}]", seed=1)
    onsets = [scan(engine, each) for each in range(0, 10_000, 100)]
    lost = [each.outcome for each in records].index("dropped")
    assert lost > 0
    assert onsets == [None] * lost + [(100 * lost, 100 * lost, 0)] * (100 - lost)


def test_a_fault_that_is_set_again_begins_again():
    engine, _ = engine_for("[{type: outage}]")
    assert scan(engine, 0) == (0, 0, 0)
    engine.replace_scenario(engine.scenario, restart=["outage"])
    assert engine.fault_progress()[0].onset is None
    assert scan(engine, 100) == (100, 100, 0)


def test_a_slow_workers_earlier_message_is_the_onset():
    engine, _ = engine_for("[{type: outage}]")
    engine.queue(CAMERA, image_bytes(), SECOND)
    engine.queue(LIDAR, cloud_bytes(), 2 * SECOND)
    for job in sorted(engine.ready_jobs(), key=lambda each: -each.message.time):
        engine.run(job)
    onset = engine.fault_progress()[0].onset
    assert (onset.topic, onset.time) == (CAMERA.topic, SECOND)
