"""The checks that any stream gets: timing, and frozen content."""

import numpy as np
import pytest
from health_rig import PERIOD, START, faulted, reasons, seconds, watch
from samples import LABELS, LASER, MS, SECOND, TEXT, boxes_bytes, laser_bytes, text_bytes

from corruption_injector.messages import types
from corruption_injector.messages.message import Message, Stream
from robustness_monitor.health.watchdog import Health, HealthSettings

RADAR = Stream.of("/radar/objects", types.DETECTIONS_3D)


def scans(length, stamp=lambda time: time, late=lambda time: 0, period=PERIOD):
    """`stamp` and `late` are functions of the time since the start."""
    return [
        (
            LASER,
            START + time + round(late(time)),
            laser_bytes([1 + time / SECOND] * 3, stamp=round(stamp(time))),
        )
        for time in range(0, length * SECOND, period)
    ]


def on_our_clock(length, **options):
    return scans(length, lambda time: START + time, **options)


@pytest.mark.parametrize(
    ("fault", "check", "reason"),
    [
        ("outage", "silence", "silent for 2.0 s"),
        ("delay", "lateness", "200 ms late"),
        ("stamp_offset", "skew", "stamps 100 ms ahead"),
        ("throttle", "rate", "3.33 Hz, usually 10"),
        ("duplicate", "skew", "stamps repeat or run backwards"),
        ("stuck_frame", "frozen", "frozen: its content does not change"),
        ("stuck_frame, params: {stamps: old}", "frozen", "frozen: its content does not change"),
    ],
)
@pytest.mark.parametrize("epoch", [START, 40 * SECOND], ids=["our clock", "its own clock"])
def test_a_fault_is_named_within_a_second_and_then_forgotten(fault, check, reason, epoch):
    clean = scans(8, lambda time: epoch + time)
    history = watch(faulted(clean, f"[{{start: 2, duration: 2, type: {fault}}}]"))
    assert 2 <= seconds(history.alarms[0].start) <= 3
    assert history.alarms[0].reasons[check] == reason
    assert history.alarms[0].reliability <= 0.5
    assert (history.sensors[0].state, history.sensors[0].reliability) == ("ok", 1)


def test_jitter_and_a_lost_message_raise_nothing():
    rng = np.random.default_rng(0)
    messages = on_our_clock(30, late=lambda time: 30 * MS + rng.exponential(10 * MS))
    assert not watch([each for index, each in enumerate(messages) if index % 50 != 8], warm_up=2).alarms


@pytest.mark.parametrize("period", [10 * MS, SECOND])
def test_limits_follow_the_rate(period):
    messages = on_our_clock(2 + 20 * period // SECOND, period=period)
    health = Health((), HealthSettings(SECOND))
    assert not watch(messages, health).alarms
    assert health.report(messages[-1][1] + 4 * period + 300 * MS).sensors[0].checks == ["silence"]


def test_a_topic_that_was_never_heard_is_an_alarm():
    health = Health(["/lidar/points"])
    assert health.report(START).sensors[0].state == "learning"
    (sensor,) = health.report(START + 3 * SECOND).sensors
    assert (sensor.state, sensor.reliability, sensor.reasons) == ("alarm", 0, ["never heard"])


def test_silence_starts_the_warm_up_again():
    messages, health = on_our_clock(12), Health()
    history = watch(messages[:2] + messages[80:], health)
    assert (list(reasons(history)), history.sensors[0].state) == (["silence"], "ok")
    assert health.baseline().sensors[LASER.topic].timing.period == pytest.approx(0.1)


def test_a_slow_ramp_of_delay_is_not_absorbed():
    (alarm,) = watch(on_our_clock(60, late=lambda time: time * 0.002)).alarms
    assert (round(seconds(alarm.start)), alarm.end) == (38, None)


@pytest.mark.parametrize("pace", [1.0001, 0.993, 0.5])
def test_a_clock_of_its_own_may_run_at_its_own_pace(pace):
    messages = scans(40, lambda time: 50 * SECOND + time * pace)
    assert not watch(messages).alarms


def test_stamps_that_are_never_set_are_left_alone():
    assert not watch(scans(3, lambda time: 0)).alarms


@pytest.mark.parametrize("lap", [500 * MS, 3 * SECOND])
def test_a_looping_bag_raises_nothing_on_either_clock(lap):
    on_system_time = scans(10, lambda time: 50 * SECOND + time % lap)
    on_sim_time = [(stream, 50 * SECOND + (time - START) % lap, data) for stream, time, data in on_system_time]
    for messages in (on_system_time, on_sim_time):
        history = watch(messages, warm_up=1)
        assert (history.alarms, history.sensors[0].state) == ([], "ok")


def test_an_alarm_outlasts_a_loop_on_sim_time():
    late = on_our_clock(3, late=lambda time: 200 * MS)
    (alarm,) = watch(on_our_clock(3) + late + late).alarms
    assert (alarm.reasons, alarm.end) == ({"lateness": "200 ms late"}, None)


@pytest.mark.parametrize("start", [3.1, 3.4, 4, 5.7])
def test_a_delay_leaves_no_lasting_alarm_when_a_clock_of_its_own_starts_again(start):
    clean = scans(12, lambda time: 50 * SECOND + time % (3 * SECOND))
    history = watch(faulted(clean, f"[{{type: delay, start: {start}, duration: 2.4}}]"))
    assert (reasons(history)["lateness"], history.sensors[0].state) == ("200 ms late", "ok")


def test_time_in_our_own_queue_is_not_lateness():
    health = Health((), HealthSettings(SECOND))
    for stream, time, data in on_our_clock(4):
        waited = 200 * MS * (time > START + 2 * SECOND)
        health.advance(time + waited)
        health.feed(Message(stream, time, data))
    assert health.report(time + waited).sensors[0].state == "ok"


@pytest.mark.parametrize(("held", "expected"), [([[9, 0, 0, 4, 2, 1, 0]], ["frozen"]), ([], [])])
def test_an_object_list_is_frozen_unless_it_is_empty(held, expected):
    times = range(START, START + 3 * SECOND, PERIOD)
    rows = [[[index, 0, 0, 4, 2, 1, 0]] if index < 10 else held for index in range(len(times))]
    messages = [
        (stream, time, boxes_bytes(row, time))
        for time, row in zip(times, rows, strict=True)
        for stream in (RADAR, LABELS)
    ]
    (sensor,) = watch(messages).sensors  # the labels are not a sensor
    assert sensor.checks == expected


def test_content_that_was_always_the_same_is_not_frozen():
    messages = [(TEXT, START + index * PERIOD, text_bytes("alive")) for index in range(30)]
    history = watch(messages, Health([TEXT.topic]))
    assert (reasons(history), history.sensors[0].state) == ({}, "timing_only")
