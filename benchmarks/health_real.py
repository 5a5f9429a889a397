"""How near health's content checks come to their limits on real recordings, and what they notice in them.

Each bag is judged many times, with the warm-up at another place, so that no one scene sets the baseline.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from health_drives import sensors_in, watch
from health_faults import inject

from corruption_injector.bags.reader import open_bag
from corruption_injector.durations import SECOND
from corruption_injector.messages.message import Message
from corruption_injector.runtime.loop import as_recorded, run
from robustness_monitor.health.health_report import HealthReport
from robustness_monitor.health.history import HealthHistory
from robustness_monitor.health.limits import OFF, TIMING_CHECKS, CheckLimit
from robustness_monitor.health.watchdog import Health, HealthSettings

# A recorder's own stalls are real, and are not what is measured here.
CONTENT_ONLY = tuple(CheckLimit(check, OFF) for check in TIMING_CHECKS)
STARTS = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bags", type=Path, nargs="+")
    parser.add_argument("--faults", nargs="+", default=[], help="start each at every second after the warm-up")
    parser.add_argument("--severity", type=float, default=4)
    arguments = parser.parse_args()
    for path in arguments.bags:
        with open_bag(path) as bag:
            messages = list(bag.messages())
        if not (topics := sensors_in(messages)):
            continue
        length = messages[-1].time - messages[0].time
        settings = HealthSettings(min(HealthSettings.warm_up, length // 3), limits=CONTENT_ONLY)
        for fault in arguments.faults:
            delays = list(noticed(messages, topics, settings, fault, arguments.severity))
            missed = [start for start, delay in delays if delay is None]
            slowest = max((delay for _, delay in delays if delay is not None), default=0)
            share = f"{len(delays) - len(missed)}/{len(delays)}"
            print(f"{path.name} {fault}: {share}, in {slowest:.1f} s at most. Missed from: {missed}")
        if not arguments.faults:
            show_margins(path.name, messages, topics, settings)


def show_margins(
    name: str, messages: Sequence[Message], topics: Sequence[str], settings: HealthSettings
) -> None:
    lowest: dict[str, float] = defaultdict(lambda: 1.0)
    states, alarms = defaultdict(set), []
    for first in sorted({len(messages) * step // (STARTS + 2) for step in range(STARTS)}):
        history = HealthHistory()
        static = [each.at(messages[first].time) for each in messages[:first] if each.stream.is_static_tf]
        for output in run(as_recorded([*static, *messages[first:]]), Health(topics, settings)):
            history.add(report := HealthReport.decode(output.data))
            for sensor in report.sensors:
                lowest[sensor.topic] = min(lowest[sensor.topic], sensor.reliability)
        alarms += history.alarms
        for sensor in history.sensors:
            states[sensor.topic].add(sensor.state)
    for topic, reliability in lowest.items():
        nearest = (1 / reliability - 1) ** 0.25 if reliability > 0.5 else 0.5 / max(reliability, 1e-3)
        own = [each.reasons for each in alarms if each.topic == topic]
        print(
            f"{name} {topic}: {'/'.join(sorted(states[topic]))}, {nearest:.0%} of a limit, alarms: {own}",
            flush=True,
        )


def noticed(
    messages: Sequence[Message], topics: Sequence[str], settings: HealthSettings, fault: str, severity: float
) -> Iterator[tuple[int, float | None]]:
    """Yield each start, and how long after the first faulted message an alarm began, if within 1 s."""
    zero = messages[0].time
    for start in range(3, (messages[-1].time - zero) // SECOND):
        part = [each for each in messages if each.time < zero + (start + 2) * SECOND]
        faulted, records = inject(
            part, json.dumps({"faults": [{"type": fault, "severity": severity, "start": start}]})
        )
        hit = next(each for each in records if any(entry.was_in_force for entry in each.faults))
        alarms = watch(faulted, Health(topics, settings)).alarms
        delays = ((each.start - hit.received) / SECOND for each in alarms if each.topic == hit.topic)
        yield start, next((each for each in delays if 0 <= each <= 1), None)


if __name__ == "__main__":
    main()
