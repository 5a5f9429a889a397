"""Which topics may be the ground truth, which no fault hits unless it names them."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from ..messages import types
from ..messages.packet import Stream
from ..messages.topic_names import META_SUFFIX, absolute_topic

_USUAL_LABELS = "/labels"
_TRUTH_NAME = re.compile(r"truth|label|annotat|(?<![a-z])gt(?![a-z])", re.IGNORECASE)
_MEASURED_NAME = re.compile(r"radar|detect|fusion|fused", re.IGNORECASE)


@dataclass(frozen=True)
class Evidence:
    """What is known of the rig. It is no part of what a scenario says, so it takes no part in comparisons."""

    topics: frozenset[str] = field(default=frozenset(), compare=False)
    labels: str | None = field(default=None, compare=False)  # where an option says which the truth is
    boxes: frozenset[str] = field(default=frozenset(), compare=False)  # what faults take for the labels


def telling_topics(topics: Collection[str]) -> frozenset[str]:
    """Those whose presence `may_be_truth` asks about."""
    names = map(absolute_topic, topics)
    return frozenset(name for name in names if name == _USUAL_LABELS or name.endswith(META_SUFFIX))


def may_be_truth(stream: Stream, evidence: Evidence) -> bool:
    """Until the truth is known, any object list may be it, unless all the signs are that it was measured."""
    topic = absolute_topic(stream.topic)
    if topic == evidence.labels or topic.endswith(_USUAL_LABELS):
        return True
    if evidence.labels or _USUAL_LABELS in evidence.topics or stream.msgtype not in types.OBJECT_TYPES:
        return False
    if topic in evidence.boxes or _TRUTH_NAME.search(topic):
        return True
    has_twin = topic + META_SUFFIX in evidence.topics and not stream.is_other_sensor
    return has_twin or not _MEASURED_NAME.search(topic)
