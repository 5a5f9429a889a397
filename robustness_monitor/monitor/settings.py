"""What the monitor listens to, and how it pairs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from corruption_injector.datasets.standard_rig import LABELS_TOPIC
from corruption_injector.durations import MILLISECOND, SECOND
from corruption_injector.engine.watermark import watermark_topic
from corruption_injector.errors import InputError
from corruption_injector.messages import types
from corruption_injector.messages.topic_names import LEDGER_TOPIC, META_SUFFIX, TF_TOPICS, without_copy_prefix

from ..scoring.matching import Rules
from ..topics import DETECTIONS_TOPIC, HEALTH_TOPIC
from .provenance import INPUTS_SUFFIX


class Role(Enum):
    """What the monitor uses an input topic for."""

    OBJECTS = auto()
    META = auto()
    LEDGER = auto()
    WATERMARK = auto()
    PROVENANCE = auto()
    HEALTH = auto()
    TF = auto()
    CAMERA_INFO = auto()
    SCAN = auto()


class MonitorInput(NamedTuple):
    """The role and accepted types of one of the monitor's input topics."""

    role: Role
    msgtypes: tuple[str, ...]
    is_required: bool

    def check(self, topic: str, msgtype: str) -> None:
        if msgtype not in self.msgtypes:
            raise InputError(f"{topic} is published as {msgtype}, but {' or '.join(self.msgtypes)} is needed.")


@dataclass(frozen=True)
class MonitorSettings:
    """The monitor's topics, and its rules for pairing and scoring."""

    labels: str | None = LABELS_TOPIC  # None: the clean detections stand in for them
    detections: tuple[str, ...] = (DETECTIONS_TOPIC,)
    clean: str | None = None  # what the one detector gives on clean data
    ledger: str = LEDGER_TOPIC
    sensors: tuple[str, ...] = ()  # the injector inputs that the detectors read; empty if not stated
    camera_infos: tuple[str, ...] = ()
    scan: str | None = None
    frame: str | None = None  # the ego's, from whose origin ranges count
    class_map: Mapping[str, str] = field(default_factory=dict)
    rules: Rules = field(default_factory=Rules)
    protocol: str | None = None
    deadline: int = 300 * MILLISECOND
    tolerance: int = 25 * MILLISECOND  # between stamps of one frame
    window: int = 2 * SECOND
    sync: tuple[str, ...] = ()
    slop: int = 25 * MILLISECOND

    def __post_init__(self) -> None:
        if self.clean and self.detections != self.detections[:1]:
            raise InputError("--clean goes with one --detections. Start a monitor for each detector.")
        if self.clean in self.detections:
            raise InputError(f"--clean and --detections both name {self.clean}, so no fault could show.")
        if self.protocol and not self.labels:
            raise InputError(
                "A benchmark's protocol needs ground truth. Add --labels, or leave --protocol out."
            )
        if len(self.sync) == 1:
            raise InputError("--sync needs at least two different topics.")

    @property
    def reference(self) -> str:
        """Each of its messages is a frame."""
        return self.labels or self.clean or LABELS_TOPIC

    @property
    def answers(self) -> tuple[str, ...]:
        return (*self.detections, self.clean) if self.labels and self.clean else self.detections

    def describes_rig(self, topic: str, msgtype: str) -> bool:
        """Whether a topic is the clean tf or CameraInfo, in any namespace. Those that are named come first."""
        if msgtype == types.CAMERA_INFO and self.camera_infos:
            return topic in self.camera_infos
        return msgtype in (types.TF_MESSAGE, types.CAMERA_INFO) and without_copy_prefix(topic) == topic

    def sources(self) -> dict[str, MonitorInput]:
        objects = (self.reference, *self.answers)
        return {
            **{topic + META_SUFFIX: MonitorInput(Role.META, (types.STRING,), False) for topic in objects},
            self.ledger: MonitorInput(Role.LEDGER, (types.STRING,), False),
            watermark_topic(self.ledger): MonitorInput(Role.WATERMARK, (types.STRING,), False),
            **{
                topic + INPUTS_SUFFIX: MonitorInput(Role.PROVENANCE, (types.STRING,), False)
                for topic in self.detections
            },
            HEALTH_TOPIC: MonitorInput(Role.HEALTH, (types.STRING,), False),
            **dict.fromkeys(TF_TOPICS, MonitorInput(Role.TF, (types.TF_MESSAGE,), False)),
            **dict.fromkeys(self.camera_infos, MonitorInput(Role.CAMERA_INFO, (types.CAMERA_INFO,), True)),
            **dict.fromkeys(filter(None, [self.scan]), MonitorInput(Role.SCAN, (types.POINT_CLOUD,), True)),
            **dict.fromkeys(objects, MonitorInput(Role.OBJECTS, types.OBJECT_TYPES, True)),
        }
