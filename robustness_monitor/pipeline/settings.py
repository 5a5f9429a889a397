"""What the monitor listens to, and how it pairs."""

from dataclasses import dataclass, field
from enum import Enum

from corruption_injector.durations import MILLISECOND, SECOND
from corruption_injector.engine.ledger import LEDGER_TOPIC
from corruption_injector.messages import types
from corruption_injector.messages.label_meta import META_SUFFIX
from corruption_injector.recordings.rig import LABELS_TOPIC

from ..scoring.matching import Rules

DETECTIONS_TOPIC = "/detector/detections"


class Role(Enum):
    LABELS = "labels"
    META = "meta"
    DETECTIONS = "detections"
    LEDGER = "ledger"
    TF = "tf"
    STATIC_TF = "tf_static"


@dataclass(frozen=True)
class Settings:
    labels: str = LABELS_TOPIC
    detections: str = DETECTIONS_TOPIC
    ledger: str = LEDGER_TOPIC
    sensors: tuple[str, ...] = ()  # the injector inputs whose faults count; empty for all
    rules: Rules = field(default_factory=Rules)
    deadline: int = 300 * MILLISECOND
    tolerance: int = 25 * MILLISECOND  # between stamps of one frame
    window: int = 2 * SECOND

    def inputs(self) -> dict[Role, tuple[str, str]]:
        """The topic and message type of each role."""
        return {
            Role.LABELS: (self.labels, types.DETECTIONS_3D),
            Role.META: (self.labels + META_SUFFIX, types.STRING),
            Role.DETECTIONS: (self.detections, types.DETECTIONS_3D),
            Role.LEDGER: (self.ledger, types.STRING),
            Role.TF: ("/tf", types.TF_MESSAGE),
            Role.STATIC_TF: ("/tf_static", types.TF_MESSAGE),
        }
