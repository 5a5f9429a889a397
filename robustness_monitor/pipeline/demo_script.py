"""What the demo injects, into which topics."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from corruption_injector.errors import InputError
from corruption_injector.messages import types
from corruption_injector.messages.topic_names import absolute_topic
from corruption_injector.recordings import rig
from corruption_injector.recordings.bag_reader import Bag
from corruption_injector.recordings.faulted_bag import check_clean
from corruption_injector.recordings.topic import Topic
from corruption_injector.scenario.model import FaultSpec, Scenario

from .settings import DETECTIONS_TOPIC, Settings

# Episodes begin and end between 10 Hz frames, so that live and offline runs agree on each frame.
HALF_FRAME = 0.05


@dataclass(frozen=True)
class DemoPlan:
    bag: Path
    seconds: float
    scans: Topic
    relayed: tuple[Topic, ...]
    scenario: Scenario
    settings: Settings


def plan_demo(bag: Bag, seconds: float) -> DemoPlan:
    """Clean at first, then each fault in turn with a clean spell after it."""
    check_clean(bag)
    if bag.get(rig.LABELS_TOPIC) is None or bag.get(DETECTIONS_TOPIC):
        raise InputError(
            f"The demo needs a bag with {rig.LABELS_TOPIC} and without {DETECTIONS_TOPIC}, "
            f"which '{bag.path}' is not. Make one with `sensor-faults convert`."
        )
    clouds = [topic for topic in bag.topics if topic.msgtype == types.POINT_CLOUD and topic.stream.is_lidar]
    if not clouds:
        raise InputError(f"The demo needs LiDAR scans, and '{bag.path}' has no {types.POINT_CLOUD} topic.")
    scans = bag.get(rig.LIDAR_TOPIC) or clouds[0]
    cameras = [
        topic for topic in bag.topics if topic.msgtype == types.IMAGE and not topic.stream.is_other_sensor
    ]
    lidar = absolute_topic(scans.name)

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
    scenario = Scenario(seed=7, faults=scheduled)
    return DemoPlan(bag.path.resolve(), seconds, scans, (scans, *cameras), scenario, Settings(sensors=(lidar,)))
