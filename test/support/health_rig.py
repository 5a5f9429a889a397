"""Short drives for the health tests, and a run of health over one."""

from functools import cache

from samples import MS, SECOND, engine_for

from corruption_injector.messages.message import Message
from corruption_injector.simulator.drive import SyntheticDrive
from robustness_monitor.health.history import HealthHistory
from robustness_monitor.health.watchdog import Health, HealthSettings

START, PERIOD = 1_700_000_000 * SECOND, 100 * MS
FRAMES = 4


@cache
def _frames():
    drive = SyntheticDrive(seed=1, seconds=1)
    return [drive.frame(3 * index) for index in range(FRAMES)]


def drive(seconds, *streams):
    """A few rendered frames over and over, under fresh stamps, as (stream, time, bytes)."""
    return [
        (each.stream, time, each.restamped(time).data)
        for index, time in enumerate(range(START, START + round(seconds * SECOND), PERIOD))
        for each in _frames()[index % FRAMES]
        if each.stream in streams
    ]


def faulted(messages, faults):
    engine, _ = engine_for(faults)
    outputs = [output for stream, time, data in messages for output in engine.process(stream, data, time)]
    return [(each.stream, each.time, each.data) for each in outputs + engine.drain()]


def watch(messages, health=None, warm_up=0.5):
    """With a report after each message, and in the gaps."""
    health, history = health or Health((), HealthSettings(round(warm_up * SECOND))), HealthHistory()
    last = messages[0][1]
    for stream, time, data in messages:
        for between in range(last + PERIOD, time, PERIOD):
            history.add(health.report(between))
        if time < last:
            health.advance(time)
        health.feed(Message(stream, time, data))
        history.add(health.report(last := time))
    return history


def reasons(history):
    return {check: reason for alarm in history.alarms for check, reason in alarm.reasons.items()}


def seconds(clock):
    return (clock - START) / SECOND
