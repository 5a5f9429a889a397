"""Whether a scenario can work on the topics that the injector has."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from ...errors import InputError, suggest
from ...messages.message import Stream
from ...rig.rig import Rig
from ...scenario.model import FaultSpec, Scenario
from ..relay_plan import RelayPlan
from ..routes import check_topic_name


def check_scenario_fits(scenario: Scenario, plan: RelayPlan) -> None:
    """Where inputs are listed, every topic that the scenario names must be among them or their companions."""
    listed, offered = plan.routes, plan.offered()
    for spec in scenario.faults:
        for topic in filter(None, (spec.exact_topic, spec.params.get("boxes"), spec.params.get("labels"))):
            check_topic_name(topic)
    patterns = [(f"'{spec.id}'", spec.topic) for spec in scenario.faults if spec.topic]
    for owner, pattern in [*patterns, *(("intensity_max", name) for name in scenario.intensity_max)]:
        if listed and not (pattern in offered or any(fnmatchcase(topic, pattern) for topic in listed)):
            raise InputError(
                f"{owner} is for '{pattern}', which matches no --topic. {suggest(pattern, listed)}"
            )


def check_fault_can_arrive(
    spec: FaultSpec, streams: Sequence[Stream], awaited: Collection[str], rig: Rig
) -> None:
    """For a fault that is meant to act now. Nothing is known yet of the `awaited` topics."""
    if any(spec.topic is None or fnmatchcase(topic, spec.topic) for topic in awaited):
        return
    if any(spec.targets(stream, rig) and spec.content_for(stream) for stream in streams):
        return
    suitable = [stream.topic for stream in streams if spec.content_for(stream)]
    if named := next((stream for stream in streams if stream.topic == spec.exact_topic), None):
        raise InputError(f"'{spec.id}': {spec.why_unsuited(named)}. {suggest('', suitable)}")
    if spec.topic is not None:
        raise InputError(
            f"'{spec.id}': nothing that it can work on is published as '{spec.topic}'. "
            + suggest(spec.topic, suitable)
        )
    fix = f"Name one with @TOPIC. {suggest('', suitable)}" if suitable else "See `sensor-faults status`."
    raise InputError(f"'{spec.id}' has no topic to work on. {fix}")
