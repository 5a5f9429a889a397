"""What the monitor listens to, and how it pairs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from corruption_injector.datasets.standard_rig import LABELS_TOPIC
from corruption_injector.durations import MILLISECOND, SECOND
from corruption_injector.engine.watermark import watermark_topic
from corruption_injector.errors import InputError
from corruption_injector.messages import motion, types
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
    POSES = auto()


class MonitorInput(NamedTuple):
    """The role and accepted types of one of the monitor's input topics."""

    role: Role
    msgtypes: tuple[str, ...]
    is_required: bool

    def check(self, topic: str, msgtype: str) -> None:
        if msgtype not in self.msgtypes:
            raise InputError(f"{topic} is published as {msgtype}, but {' or '.join(self.msgtypes)} is needed.")


@dataclass(frozen=True)
class PoseSource:
    """Where a trajectory comes from."""

    topic: str
    edge: tuple[str, str] | None = None  # of tf
    frame: str | None = None  # the robot's frame that it follows, in place of what its messages say

    @property
    def name(self) -> str:
        return f"{self.topic}@{':'.join(self.edge)}" if self.edge else self.topic

    @property
    def topics(self) -> tuple[str, ...]:
        return (self.topic, f"{self.topic}_static") if self.edge else (self.topic,)


@dataclass(frozen=True)
class MonitorSettings:
    """The monitor's topics, and its rules for pairing and scoring."""

    labels: str | None = LABELS_TOPIC  # None: the clean detections stand in for them
    detections: tuple[str, ...] = (DETECTIONS_TOPIC,)
    clean: str | None = None  # what the one detector gives on clean data
    clean_run: str | None = None  # a run folder with what every detector gave on clean data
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
    trajectory: PoseSource | None = None
    truth: PoseSource | None = None  # of the trajectory, or what its estimator gives on clean data

    def __post_init__(self) -> None:
        if self.clean and self.detections != self.detections[:1]:
            raise InputError("--clean goes with one --detections. For several, use --clean-run.")
        if self.clean and self.clean_run:
            raise InputError("Give either --clean or --clean-run, not both.")
        if self.clean_run and not self.detections:
            raise InputError("--clean-run is for detections. Compare a trajectory with --truth or --clean.")
        if self.clean in self.detections:
            raise InputError(f"--clean and --detections both name {self.clean}, so no fault could show.")
        if self.protocol and not self.labels:
            raise InputError(
                "A benchmark's protocol needs ground truth. Add --labels, or leave --protocol out."
            )
        if bool(self.trajectory) != bool(self.truth):
            raise InputError(
                "--trajectory and --truth go together. Without a truth, give --clean the topic of a second "
                "estimator that reads the clean sensors."
            )
        if self.trajectory and self.truth and self.trajectory.name == self.truth.name:
            raise InputError(
                f"--trajectory and its reference both name {self.truth.name}, so no fault could show."
            )
        if len(self.sync) == 1:
            raise InputError("--sync needs at least two different topics.")

    @property
    def reference(self) -> str:
        """Each of its messages is a frame."""
        return self.labels or self.clean or LABELS_TOPIC

    @property
    def clean_source(self) -> str | None:
        """What gives the same frames clean, as a sentence names it."""
        return "the clean run" if self.clean_run else self.clean

    @property
    def answers(self) -> tuple[str, ...]:
        return (*self.detections, self.clean) if self.labels and self.clean else self.detections

    @property
    def object_topics(self) -> tuple[str, ...]:
        return (self.reference, *self.answers) if self.detections else ()

    @property
    def pose_topics(self) -> tuple[str, ...]:
        return tuple(topic for each in (self.trajectory, self.truth) if each for topic in each.topics)

    def describes_rig(self, topic: str, msgtype: str) -> bool:
        """Whether a topic is the clean tf or CameraInfo, in any namespace. Those that are named come first."""
        if msgtype == types.CAMERA_INFO and self.camera_infos:
            return topic in self.camera_infos
        return msgtype in (types.TF_MESSAGE, types.CAMERA_INFO) and without_copy_prefix(topic) == topic

    def sources(self) -> dict[str, MonitorInput]:
        objects = self.object_topics
        poses = [each.topic for each in (self.trajectory, self.truth) if each]
        return {
            **dict.fromkeys(self.pose_topics, MonitorInput(Role.POSES, (types.TF_MESSAGE,), False)),
            **{topic + META_SUFFIX: MonitorInput(Role.META, (types.STRING,), False) for topic in objects},
            self.ledger: MonitorInput(Role.LEDGER, (types.STRING,), False),
            watermark_topic(self.ledger): MonitorInput(Role.WATERMARK, (types.STRING,), False),
            **{
                topic + INPUTS_SUFFIX: MonitorInput(Role.PROVENANCE, (types.STRING,), False)
                for topic in self.detections
            },
            HEALTH_TOPIC: MonitorInput(Role.HEALTH, (types.STRING,), False),
            **dict.fromkeys(TF_TOPICS, MonitorInput(Role.TF, (types.TF_MESSAGE,), False)),
            **dict.fromkeys(poses, MonitorInput(Role.POSES, motion.TRAJECTORY_TYPES, True)),
            **dict.fromkeys(self.camera_infos, MonitorInput(Role.CAMERA_INFO, (types.CAMERA_INFO,), True)),
            **dict.fromkeys(filter(None, [self.scan]), MonitorInput(Role.SCAN, (types.POINT_CLOUD,), True)),
            **dict.fromkeys(objects, MonitorInput(Role.OBJECTS, types.OBJECT_TYPES, True)),
        }
