"""Whether the score without labels ranks LiDAR faults as labelled AP does. Exits with 1 if it does not.

Usage: python benchmarks/label_free.py [KITTI_FOLDER]   (default: 4 s of the synthetic drive, seed 21)
"""

import sys
from pathlib import Path

from scipy.stats import spearmanr

from corruption_injector.datasets.convert import messages_of
from corruption_injector.datasets.kitti.layouts import open_kitti
from corruption_injector.datasets.standard_rig import LIDAR_TOPIC
from corruption_injector.engine.engine import Engine
from corruption_injector.engine.ledger import Record
from corruption_injector.faults.registry import all_faults
from corruption_injector.messages import types
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.points import Points
from corruption_injector.messages.topic_names import LEDGER_TOPIC
from corruption_injector.rig.sensor import PLAIN_SENSOR
from corruption_injector.runtime.injector import FileInjector
from corruption_injector.scenario.loading import scenario_from_flags
from corruption_injector.simulator.drive import SyntheticDrive
from robustness_monitor.detectors.lidar import detect_scan
from robustness_monitor.monitor.monitor import Monitor
from robustness_monitor.monitor.settings import MonitorSettings
from robustness_monitor.topics import DETECTIONS_TOPIC

LEAST_CORRELATION = 0.9
SEVERITIES = (1, 3, 5)
CLEAN = "/clean/detections"

Heard = tuple[int, str, str, bytes]  # time, topic, type and data


def faulted(messages: list[Message], flag: str) -> list[Heard]:
    injector = FileInjector(Engine(scenario_from_flags([flag])), keep_going=True)
    outputs = list(injector.inject(messages))
    records = [Record.from_json(line.decode()) for _, line, _ in outputs if line]
    return [
        *((record.received, LEDGER_TOPIC, types.STRING, record.encode()) for record in records),
        *(
            (scan.time, DETECTIONS_TOPIC, types.DETECTIONS_3D, detect_scan(scan, PLAIN_SENSOR).encode())
            for _, _, sent in outputs
            for scan in sent
            if scan.topic == LIDAR_TOPIC
        ),
    ]


def ap(heard: list[Heard], settings: MonitorSettings) -> float | None:
    monitor, topics = Monitor(settings), settings.sources()
    for time, topic, msgtype, data in sorted(heard, key=lambda each: each[0]):
        if topic in topics:
            monitor.advance(time)
            monitor.feed(Message(Stream.of(topic, msgtype), time, data))
    monitor.finish(is_complete=True)
    run = monitor.report().detectors[0].run
    return run and run.ap


def main() -> int:
    recording = open_kitti(Path(sys.argv[1])) if sys.argv[1:] else SyntheticDrive(21, 4)
    messages = [message for message in messages_of(recording) if message.msgtype != types.IMAGE]
    shared = [(each.time, each.topic, each.msgtype, each.data) for each in messages]
    scans = (each for each in messages if each.topic == LIDAR_TOPIC)
    shared += [
        (scan.time, CLEAN, types.DETECTIONS_3D, detect_scan(scan, PLAIN_SENSOR).encode()) for scan in scans
    ]
    pairs = []
    for name in (fault.name for fault in all_faults() if Points in fault.handlers):
        for severity in SEVERITIES:
            heard = [*shared, *faulted(messages, f"{name}:{severity}@{LIDAR_TOPIC}")]
            pair = ap(heard, MonitorSettings()), ap(heard, MonitorSettings(labels=None, clean=CLEAN))
            print(name, severity, *("-" if each is None else f"{each:.3f}" for each in pair), flush=True)
            pairs += [pair] if None not in pair else []
    correlation = spearmanr(*zip(*pairs, strict=True))[0]
    print(f"Spearman {correlation:.3f} over {len(pairs)} conditions")
    return int(not correlation >= LEAST_CORRELATION)


if __name__ == "__main__":
    sys.exit(main())
