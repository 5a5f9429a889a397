"""Which input goes to which output."""

from collections import Counter
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from ..errors import InputError, suggest
from ..messages.packet import absolute_topic
from ..scenario.model import Scenario

OUTPUT_PREFIX = "/faulted"


def default_output(topic: str) -> str:
    return OUTPUT_PREFIX + absolute_topic(topic)


def parse_routes(flags: Sequence[str]) -> dict[str, str]:
    """From `IN[:=OUT]` strings."""
    pairs = []
    for flag in flags:
        source, _, target = (part.strip() for part in flag.partition(":="))
        pairs.append((absolute_topic(source), absolute_topic(target) if target else default_output(source)))
    for name, count in Counter(name for pair in set(pairs) for name in pair).items():
        if count > 1:
            raise InputError(
                f"--topic uses '{name}' twice. Each input needs one output of its own, "
                "or clean and faulted messages would mix."
            )
    return dict(pairs)


def check_scenario_fits(scenario: Scenario, routes: Mapping[str, str]) -> None:
    """Where inputs are listed, every topic that the scenario names must be among them."""
    if not routes:
        return
    patterns = [(f"'{spec.id}'", spec.topic) for spec in scenario.faults if spec.topic]
    for owner, pattern in [*patterns, *(("intensity_max", name) for name in scenario.intensity_max)]:
        if not any(fnmatchcase(topic, pattern) for topic in routes):
            raise InputError(
                f"{owner} is for '{pattern}', which matches no --topic. {suggest(pattern, routes)}"
            )
