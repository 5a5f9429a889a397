"""What the demo injects, into which topics, and what it runs on them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from corruption_injector.bags.bag_rig import read_rig
from corruption_injector.bags.faulted_bag import check_clean
from corruption_injector.bags.playlist import ticks
from corruption_injector.bags.reader import Bag
from corruption_injector.datasets import standard_rig
from corruption_injector.durations import SECOND, to_nanoseconds
from corruption_injector.errors import InputError
from corruption_injector.messages import types
from corruption_injector.messages.topic_names import absolute_topic
from corruption_injector.rig.kinds import is_lidar_or_camera
from corruption_injector.scenario.model import FaultSpec, Scenario

from ..health import watchdog
from ..monitor.monitor import Monitor
from ..monitor.monitor_report import Report
from ..monitor.settings import MonitorSettings
from .chain import Chain, Step, show
from .perception import DetectorChoice, Perception, Producer, built_in_detectors, output_topic

# Episodes begin and end between 10 Hz frames, so that live and offline runs agree on each frame.
HALF_FRAME = 0.05
LONGEST_WARM_UP = 2.0
REPORT_PERIOD = SECOND // 2


@dataclass(frozen=True)
class DemoPlan:
    bag: Path
    seconds: float
    scenario: Scenario
    perception: Perception
    warm_up: float  # health's
    settings: MonitorSettings

    @property
    def producers(self) -> list[Producer]:
        """The LiDAR detector is the first."""
        return self.perception.producers


def plan_demo(bag: Bag, seconds: float) -> DemoPlan:
    """Clean at first, then each fault in turn with a clean spell after it."""
    check_clean(bag)
    if bag.get(standard_rig.LABELS_TOPIC) is None or bag.get(output_topic("lidar")):
        raise InputError(
            f"The demo needs a bag with {standard_rig.LABELS_TOPIC} and without detections, "
            f"which '{bag.path}' is not. Make one with `sensor-faults convert`."
        )
    clouds = [
        topic for topic in bag.topics if topic.msgtype == types.POINT_CLOUD and is_lidar_or_camera(topic.stream)
    ]
    if not clouds:
        raise InputError(f"The demo needs LiDAR scans, and '{bag.path}' has no {types.POINT_CLOUD} topic.")
    lidar = absolute_topic((bag.get(standard_rig.LIDAR_TOPIC) or clouds[0]).name)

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
    streams, warm_up = [topic.stream for topic in bag.topics], min(spell - 2 * HALF_FRAME, LONGEST_WARM_UP)
    detectors = [DetectorChoice(name="lidar", topics=(lidar,))]
    detectors += [each for each in built_in_detectors(streams) if each.name != "lidar"]
    perception = Perception(streams, detectors, watchdog.HealthSettings(to_nanoseconds(warm_up)), fuses=True)
    settings = MonitorSettings(detections=tuple(each.topic for each in perception.producers))
    return DemoPlan(
        bag.path.resolve(), seconds, Scenario(seed=7, faults=scheduled), perception, warm_up, settings
    )


def play_offline(
    bag: Bag, plan: DemoPlan, monitor: Monitor, on_step: Callable[[Step], None]
) -> Iterator[Report]:
    next_report = REPORT_PERIOD
    topics = [each for each in bag.topics if plan.perception.wants(each.stream) or monitor.wants(each.stream)]
    for step in Chain(plan.scenario, read_rig(bag), plan.perception).run(
        ticks(bag, topics, loop=True, limit=to_nanoseconds(plan.seconds))
    ):
        monitor.advance(step.cue.clock)
        on_step(step)
        show(monitor, step.for_monitor())
        if step.cue.elapsed >= next_report:
            next_report += REPORT_PERIOD
            yield monitor.report()
    monitor.finish(is_complete=True)
    yield monitor.report()
