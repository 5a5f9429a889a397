"""QoS that the user sets, where copying the publishers' is not what is wanted."""

from collections.abc import Sequence

from ..errors import InputError, suggest
from ..messages.topic_names import absolute_topic

MAX_DEPTH = 100_000
_POLICIES = {
    "reliable": ("is_reliable", True),
    "best_effort": ("is_reliable", False),
    "transient_local": ("is_latched", True),
    "volatile": ("is_latched", False),
}

# By topic, the fields of a Delivery to replace.
QosOverrides = dict[str, dict[str, int]]


def parse_qos(flags: Sequence[str]) -> QosOverrides:
    """From `TOPIC=POLICY[,POLICY...]` strings. A number is a queue depth."""
    overrides: QosOverrides = {}
    for flag in flags:
        topic, _, policies = flag.partition("=")
        fields = overrides.setdefault(absolute_topic(topic.strip()), {})
        for word in (word.strip().lower() for word in policies.split(",")):
            if word in _POLICIES:
                fields.update([_POLICIES[word]])
            elif word.isdecimal() and 0 < int(word) <= MAX_DEPTH:
                fields["depth"] = int(word)
            else:
                raise InputError(
                    f"--qos {flag}: '{word}' is neither a policy nor a depth from 1 to {MAX_DEPTH}. "
                    + suggest(word, _POLICIES)
                )
    return overrides
