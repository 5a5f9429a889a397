"""Which faults health flags within a second. The ledger says what was hit and when; health never sees it.

An episode is one fault on one sensor. It is flagged if an alarm on that sensor starts within 1 s of the first
message that the fault met. A fault in tf or CameraInfo counts against each camera.
"""

import argparse
import json
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from health_drives import WARM_UP, fresh_health, kitti, sensors_in, synthetic, watch

from corruption_injector.datasets import standard_rig
from corruption_injector.durations import SECOND
from corruption_injector.engine.engine import Engine
from corruption_injector.engine.ledger import LEDGER_STREAM, Record
from corruption_injector.faults.registry import Fault, all_faults
from corruption_injector.messages.message import Message
from corruption_injector.messages.motion import MOTION_NAMES
from corruption_injector.runtime.injector import Injector
from corruption_injector.runtime.loop import as_recorded, run
from corruption_injector.scenario.loading import parse_scenario

REQUIRED = (
    *("outage", "stuck_frame", "delay", "sector_blockage", "beam_loss", "density_decrease", "fog"),
    *("gaussian_noise_camera", "uniform_noise_camera", "impulse_noise_camera"),
    *("defocus", "motion_blur", "darkness"),
)
SEVERITIES = (3, 4, 5)
DEADLINE = SECOND


class Course(NamedTuple):
    warm_up: int
    schedule: dict[str, float]


SYNTHETIC, SECONDS = Course(WARM_UP, {"start": 3, "every": 4, "duration": 1.5}), 13
CLIP = Course(SECOND // 2, {"start": 0.65})


class Episode(NamedTuple):
    topic: str
    delay: float | None  # None: it was not flagged in time
    checks: tuple[str, ...]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(8001, 8005))
    parser.add_argument("--kitti", type=Path, help="a clip to use instead of synthetic drives")
    parser.add_argument("--faults", nargs="+", default=REQUIRED, help="names, or 'others'")
    parser.add_argument("--severities", type=float, nargs="+", default=SEVERITIES)
    arguments = parser.parse_args()
    others = arguments.faults == ["others"]
    faults = [
        each
        for each in all_faults()
        if (each.name not in REQUIRED if others else each.name in arguments.faults)
        and not (others and each.handlers.keys() & MOTION_NAMES.keys())
        and not (others and each.applies_to in (["depth"], ["scan"]))
    ]

    found: dict[tuple[str, float], list[Episode]] = defaultdict(list)
    bystanders: Counter[str] = Counter()
    for seed in [0] if arguments.kitti else arguments.seeds:
        drive = kitti(arguments.kitti) if arguments.kitti else list(synthetic(seed, SECONDS))
        for fault in faults:
            for severity in arguments.severities:
                episodes, wronged = grade(drive, CLIP if arguments.kitti else SYNTHETIC, fault, severity, seed)
                found[fault.name, severity] += episodes
                bystanders[fault.name] += wronged

    columns = " | ".join(f"severity {severity:g}" for severity in arguments.severities)
    print(f"| fault | {columns} | median s | mostly by | alarms on other sensors |")
    print(f"|---|{'---:|' * (len(arguments.severities) + 1)}---|---:|")
    for fault in faults:
        print(
            row(fault.name, [found[fault.name, each] for each in arguments.severities], bystanders[fault.name])
        )


def row(name: str, by_severity: Sequence[Sequence[Episode]], bystanders: int) -> str:
    shares = [f"{sum(each.delay is not None for each in some)}/{len(some)}" for some in by_severity]
    flagged = [each for some in by_severity for each in some if each.delay is not None]
    delay = f"{statistics.median(each.delay for each in flagged):.1f}" if flagged else ""
    checks = Counter(check for each in flagged for check in each.checks)
    usual = ", ".join(check for check, count in checks.most_common(2) if 5 * count >= len(flagged))
    return f"| `{name}` | {' | '.join(shares)} | {delay} | {usual} | {bystanders} |"


def grade(
    drive: Sequence[Message], course: Course, fault: Fault, severity: float, seed: int
) -> tuple[list[Episode], int]:
    """Also counts the alarms on sensors that the fault never touched."""
    sensors = sensors_in(drive)
    specs = [
        {"type": fault.name, "severity": severity, **course.schedule, **aim} for aim in aims(fault, sensors)
    ]
    messages, records = inject(drive, json.dumps({"seed": seed, "faults": specs}))
    alarms = watch(messages, fresh_health(sensors, course.warm_up)).alarms

    starts: dict[tuple[str, int], int] = {}
    for record in records:
        for entry in record.faults:
            for topic in victims(record.topic, sensors) if entry.was_in_force else ():
                starts.setdefault((topic, entry.episode), record.received)
    episodes = []
    for (topic, _), start in starts.items():
        alarm = next(
            (each for each in alarms if each.topic == topic and 0 <= each.start - start <= DEADLINE), None
        )
        delay = None if alarm is None else (alarm.start - start) / SECOND
        episodes.append(Episode(topic, delay, tuple(alarm.reasons) if alarm else ()))
    return episodes, sum(alarm.topic not in {topic for topic, _ in starts} for alarm in alarms)


def aims(fault: Fault, sensors: Sequence[str]) -> list[dict[str, str]]:
    """Left to themselves, timing and object faults would also hit tf and the labels."""
    applies_to = fault.describe()["applies_to"]
    if applies_to == ["objects"]:
        return [{"topic": standard_rig.RADAR_TOPIC}]
    return (
        [{"id": f"on{index}", "topic": name} for index, name in enumerate(sensors)]
        if "any" in applies_to
        else [{}]
    )


def victims(topic: str, sensors: Sequence[str]) -> Iterator[str]:
    for sensor in sensors:
        is_camera = sensor.startswith("/camera/")
        if topic in (sensor, sensor.replace("image_raw", "camera_info")) or (
            is_camera and topic == "/tf_static"
        ):
            yield sensor


def inject(drive: Sequence[Message], scenario: str) -> tuple[list[Message], list[Record]]:
    outputs = list(run(as_recorded(drive), Injector(Engine(parse_scenario(scenario)))))
    records = [Record.decode(each.data) for each in outputs if each.stream is LEDGER_STREAM]
    return [each for each in outputs if each.stream is not LEDGER_STREAM], records


if __name__ == "__main__":
    main()
