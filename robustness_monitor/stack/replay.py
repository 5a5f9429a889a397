"""Works out the replay launch's nodes. That launch may lack our libraries, so it runs this as a program."""

import sys
from pathlib import Path

from pydantic import BaseModel

from corruption_injector.bags.bag_rig import read_rig
from corruption_injector.bags.reader import open_bag
from corruption_injector.errors import InputError
from corruption_injector.messages.topic_names import absolute_topic, without_copy_prefix
from corruption_injector.rig.rig import Rig
from corruption_injector.rig.rig_file import parse_rig_file, rig_file_content

from ..topics import DETECTIONS_TOPIC
from .commands import Deployment, deploy
from .description import ObjectSource, built_in_detectors, describe_stack, output_topic

# The source that each of a preset's sections is about, and its usual output.
SECTIONS = {"detector": ("lidar", DETECTIONS_TOPIC), "stereo": ("stereo", output_topic("stereo"))}


class PresetSection(BaseModel):
    """What a preset says of one detector node."""

    detector: str | None = None
    topics: list[str] = []
    output: str | None = None


class ReplayRequest(BaseModel):
    """What the launch was given."""

    bag: Path
    rig: Path | None = None
    topics: list[str]  # those that the preset gives the injector
    sections: dict[str, PresetSection] = {}


class ReplayPlan(BaseModel):
    """What the launch needs to know of the bag, and the reference stack for it."""

    recorded: dict[str, dict[str, str]]  # the type and the frame of each topic
    stack: Deployment


def plan_replay(replay: ReplayRequest) -> ReplayPlan:
    rig_text = rig_file_content(replay.rig)
    with open_bag(replay.bag) as bag:
        rig = read_rig(bag, parse_rig_file(rig_text))
    recorded = {each.topic: {"type": each.msgtype, "frame": rig.frame_of(each.topic)} for each in rig.streams}
    watched = [topic for topic in replay.topics if topic in recorded]
    stack = describe_stack(rig, _detectors(replay, rig), rig_text=rig_text, also_watched=watched)
    return ReplayPlan(recorded=recorded, stack=deploy(stack, replay.rig))


def _detectors(replay: ReplayRequest, rig: Rig) -> list[ObjectSource]:
    """Each reads what its section names, or else what suits it among the preset's topics, if any does."""
    recorded = {each.topic for each in rig.streams}
    found = {each.name: each.topics for each in built_in_detectors(rig, replay.topics)}
    detectors = []
    for node, (name, output) in SECTIONS.items():
        section = replay.sections.get(node, PresetSection())
        sensors = tuple(map(without_copy_prefix, section.topics)) or found.get(name, ())
        if sensors and recorded.issuperset(sensors):
            topic, detector = absolute_topic(section.output or output), section.detector or name
            detectors.append(
                ObjectSource(name=name, topic=topic, detector=detector, sensors=sensors, node=node)
            )
    return detectors


if __name__ == "__main__":
    try:
        sys.stdout.write(plan_replay(ReplayRequest.model_validate_json(sys.argv[1])).model_dump_json())
    except InputError as error:
        sys.exit(str(error))
