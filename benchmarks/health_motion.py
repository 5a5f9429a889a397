"""Health on the synthetic drive's IMU, GNSS and wheels: false alarms, faults noticed, and who is blamed."""

import argparse
import json
import statistics
from collections import Counter
from collections.abc import Sequence

from health_drives import fresh_health, sensors_in, watch
from health_faults import inject

from corruption_injector.durations import SECOND
from corruption_injector.messages.message import Message
from corruption_injector.simulator.drive import NAVIGATION, SyntheticDrive

FAULTS = ("gyro_bias", "gnss_jump", "wheel_slip", "wheel_scale", "heading_drift", "gnss_pull", "gnss_fix_loss")
START, SECONDS = 8, 14


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(8001, 8005))
    parser.add_argument("--faults", nargs="*", default=FAULTS)
    parser.add_argument("--severities", type=float, nargs="+", default=(3, 4, 5))
    parser.add_argument("--clean-seconds", type=float, default=120)
    arguments = parser.parse_args()
    clean = (drive_of(seed, arguments.clean_seconds) for seed in arguments.seeds)
    alarms = [alarm for each in clean for alarm in watch(each, fresh_health(sensors_in(each))).alarms]
    print(
        f"{len(alarms)} false alarms in {len(arguments.seeds) * arguments.clean_seconds / 60:g} minutes",
        *alarms,
    )

    drives = {seed: drive_of(seed, SECONDS) for seed in arguments.seeds}
    print("| fault | severity | within 1 s | within 6 s | median s | another sensor too | by |")
    for fault in arguments.faults:
        for severity in arguments.severities:
            runs = [episode(drive, fault, severity, seed) for seed, drive in drives.items()]
            delays = [delay for delay, _, _ in runs if delay is not None]
            checks = ", ".join(Counter(check for _, found, _ in runs for check in found))
            median = f"{statistics.median(delays):.1f}" if delays else ""
            counts = f"{sum(each <= 1 for each in delays)}/{len(runs)} | {len(delays)}/{len(runs)}"
            others = sum(each[2] for each in runs)
            print(
                f"| `{fault}` | {severity:g} | {counts} | {median} | {others} | {checks} |",
                flush=True,
            )


def drive_of(seed: int, seconds: float) -> list[Message]:
    drive = SyntheticDrive(seed, seconds, NAVIGATION)
    messages = (message for index in range(len(drive)) for message in drive.frame(index))
    return sorted(messages, key=lambda message: message.time)


def episode(
    drive: Sequence[Message], fault: str, severity: float, seed: int
) -> tuple[float | None, list[str], bool]:
    """Return the time to the first alarm on the faulted sensor, its checks, and whether another had one."""
    scenario = {"seed": seed, "faults": [{"type": fault, "severity": severity, "start": START}]}
    messages, records = inject(drive, json.dumps(scenario))
    hit = next(each for each in records if any(entry.was_in_force for entry in each.faults))
    alarms = watch(messages, fresh_health(sensors_in(drive))).alarms
    own = [each for each in alarms if each.topic == hit.topic and each.start >= hit.received]
    delay = (own[0].start - hit.received) / SECOND if own else None
    return delay, list(own[0].reasons) if own else [], any(each.topic != hit.topic for each in alarms)


if __name__ == "__main__":
    main()
