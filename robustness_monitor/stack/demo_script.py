"""What the demo injects, into which topics, and what it runs on them."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from corruption_injector.bags.bag_rig import read_rig
from corruption_injector.bags.faulted_bag import check_clean
from corruption_injector.bags.reader import Bag
from corruption_injector.datasets import standard_rig
from corruption_injector.durations import SECOND, to_nanoseconds
from corruption_injector.errors import InputError
from corruption_injector.messages import types
from corruption_injector.progress import Progress, no_progress
from corruption_injector.rig.rig import Rig
from corruption_injector.rig.rig_file import parse_rig_file, rig_file_content
from corruption_injector.rig.sensor import Kind
from corruption_injector.runtime.component import Component
from corruption_injector.runtime.loop import run
from corruption_injector.scenario.model import FaultSpec, Scenario

from ..detectors.sensors import DetectorInput
from ..monitor.monitor import Monitor
from ..monitor.monitor_report import Report
from ..monitor.run_folder import create_run
from ..monitor.settings import MonitorSettings
from ..telemetry.number_log import NumberLog
from .assembly import Assembly
from .bag_source import bag_source
from .description import (
    DetectorChoice,
    Stack,
    built_in_detectors,
    describe_stack,
    detector_source,
    output_topic,
)
from .trial import Trial

# Episodes begin and end between 10 Hz frames, so that live and offline runs agree on each frame.
HALF_FRAME = 0.05
LONGEST_WARM_UP = 2.0
REPORT_PERIOD = SECOND // 2
# A longer demo compares its later passes with earlier clean ones, so that it starts without a long wait.
LONGEST_CLEAN_RUN = 30.0


@dataclass(frozen=True)
class DemoPlan:
    """The demo's drive, its faults and its stack, whose first source is the LiDAR detector."""

    bag: Path
    seconds: float
    scenario: Scenario
    stack: Stack
    rig_path: Path | None
    clean_run: Path | None = None  # once `play_clean` has written it

    @property
    def settings(self) -> MonitorSettings:
        clean_run = str(self.clean_run) if self.clean_run else None
        return MonitorSettings(detections=tuple(self.stack.scored.values()), clean_run=clean_run)

    def clean_rig(self, bag: Bag) -> Rig:
        return read_rig(bag, parse_rig_file(self.stack.rig))


def plan_demo(bag: Bag, seconds: float, rig_path: Path | None = None) -> DemoPlan:
    """Clean at first, then each fault in turn with a clean spell after it."""
    check_clean(bag)
    if bag.get(standard_rig.LABELS_TOPIC) is None or bag.get(output_topic("lidar")):
        raise InputError(
            f"The demo needs a bag with {standard_rig.LABELS_TOPIC} and without detections, "
            f"which '{bag.path}' is not. Make one with `sensor-faults convert`."
        )
    rig_text = rig_file_content(rig_path)
    rig = read_rig(bag, parse_rig_file(rig_text))
    clouds = [
        each.topic
        for each in rig.streams
        if each.msgtype in DetectorInput.CLOUD.msgtypes and rig.kind(each) is Kind.LIDAR
    ]
    if not clouds:
        raise InputError(f"The demo needs LiDAR scans, and '{bag.path}' has no {types.POINT_CLOUD} topic.")
    lidar = standard_rig.LIDAR_TOPIC if standard_rig.LIDAR_TOPIC in clouds else clouds[0]

    faults: list[dict[str, Any]] = [
        {"type": "fog", "severity": 5, "params": {"visibility_m": 15}},
        {"type": "stuck_frame", "topic": lidar},
        {"type": "drop", "topic": lidar, "severity": 4},
        {"type": "delay", "topic": lidar, "params": {"latency": 0.5}},
    ]
    spell = seconds / (2 * len(faults) + 1)
    scheduled = [
        FaultSpec(**fault, start=round((2 * index + 1) * spell, 1) - HALF_FRAME, duration=round(spell, 1))
        for index, fault in enumerate(faults)
    ]
    warm_up = to_nanoseconds(round(min(spell - 2 * HALF_FRAME, LONGEST_WARM_UP), 2))
    detectors = [DetectorChoice(name="lidar", topics=(lidar,))]
    detectors += [each for each in built_in_detectors(rig) if each.name != "lidar"]
    stack = describe_stack(rig, [*map(detector_source, detectors)], rig_text=rig_text, warm_up=warm_up)
    scenario = Scenario(seed=7, faults=scheduled)
    return DemoPlan(bag.path.resolve(), seconds, scenario, stack, rig_path and rig_path.resolve())


def play_offline(
    bag: Bag,
    plan: DemoPlan,
    monitor: Monitor,
    viewer: Component | None = None,
    numbers: NumberLog | None = None,
) -> Iterator[Report]:
    """Yield the monitor's reports. The last is final. `numbers` hears health and fusion."""
    rig, next_report = plan.clean_rig(bag), REPORT_PERIOD
    stack = Assembly(plan.stack, rig)
    topics = [each for each in bag.topics if stack.wants(each.stream) or monitor.wants(each.stream)]
    source = bag_source(bag, topics, loop=True, limit=to_nanoseconds(plan.seconds))
    for message in run(source, Trial(plan.scenario, rig, stack, monitor, viewer)):
        if numbers:
            numbers.hear(message.topic, message.data)
        if monitor.pairing.timeline.elapsed >= next_report:
            next_report += REPORT_PERIOD
            yield monitor.report()
    yield monitor.report()


def play_clean(bag: Bag, plan: DemoPlan, folder: Path, progress: Progress = no_progress) -> DemoPlan:
    """Score the same drive and stack with no faults into `folder`, and return a plan that compares with it."""
    one_pass = (bag.end - bag.start) / SECOND + 1
    enough = max(one_pass, min(2 * one_pass, LONGEST_CLEAN_RUN))
    seconds = plan.seconds if plan.seconds <= LONGEST_CLEAN_RUN else min(plan.seconds, enough)
    with create_run(folder, plan.settings) as run:
        monitor = Monitor(plan.settings, run.keep, rig=plan.clean_rig(bag))
        reports = play_offline(bag, replace(plan, scenario=Scenario(faults=[]), seconds=seconds), monitor)
        run.update(deque(progress(reports, to_nanoseconds(seconds) // REPORT_PERIOD + 1), maxlen=1)[0])
    return replace(plan, clean_run=folder)
