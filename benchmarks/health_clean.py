"""Health's false alarms on clean drives. Rendering 30 minutes takes about as long on one core."""

import argparse
from pathlib import Path

from health_drives import fresh_health, kitti, sensors_in, synthetic, watch

from corruption_injector.durations import SECOND
from robustness_monitor.health.history import HealthHistory
from robustness_monitor.health.watchdog import Health, HealthSettings

WARM_UP_SECONDS = 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="*", default=range(7001, 7016))
    parser.add_argument("--seconds", type=float, default=120, help="of each drive, after its warm-up")
    parser.add_argument("--kitti", type=Path, nargs="*", default=[], help="the first gives all a baseline")
    arguments = parser.parse_args()

    if arguments.kitti:
        first = kitti(arguments.kitti[0])
        health = fresh_health(sensors_in(first), SECOND // 2)
        show(f"{arguments.kitti[0].name}, after 0.5 s of warm-up", watch(first, health))
        for folder in arguments.kitti[1:]:
            other, baseline = kitti(folder), health.baseline()
            topics = baseline.sensors.keys() & set(sensors_in(other))
            show(
                f"{folder.name}, with that baseline",
                watch(other, Health(topics, HealthSettings(baseline=baseline))),
            )
    total = 0
    for seed in arguments.seeds:
        health = fresh_health(sensors_in(synthetic(seed, 0.1)))
        total += show(f"seed {seed}", watch(synthetic(seed, WARM_UP_SECONDS + arguments.seconds), health))
    print(f"{total} false alarms in {len(arguments.seeds) * arguments.seconds / 60:.1f} synthetic minutes")


def show(name: str, history: HealthHistory) -> int:
    judged = sum(sensor.state != "learning" for sensor in history.sensors)
    print(f"{name}: {len(history.alarms)} alarms on {judged} sensors", flush=True)
    for alarm in history.alarms:
        print(f"  {alarm.model_dump_json()}", flush=True)
    return len(history.alarms)


if __name__ == "__main__":
    main()
