"""The scenario's schema."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PrivateAttr, ValidationInfo, field_validator

from ..errors import InputError
from ..faults.context import draw_key
from ..faults.params import DEFAULT_SEVERITY, MAX_SEVERITY, Params
from ..faults.registry import Fault, Kind, find_fault
from ..faults.side_inputs import NOTHING
from ..messages import types
from ..messages.packet import Packet, Stream
from ..messages.picture import Picture
from ..messages.points import Points
from ..messages.topic_names import META_SUFFIX, TF_TOPICS, absolute_topic, camera_info_topic
from .schedule import Schedule
from .truth import Evidence, may_be_truth, telling_topics

VERSION = 1
SCENARIO_FILE = "scenario.yaml"

# Losing these would spoil the test rather than the sensors, so they are only faulted by their exact name.
_REFERENCE_SUFFIXES = ("/clock", "/rosout", "/parameter_events", META_SUFFIX, "/ledger", "/metrics")


def _topic_pattern(text: str) -> str:
    return text if text.startswith("*") else absolute_topic(text)


TopicPattern = Annotated[str, Field(min_length=1), AfterValidator(_topic_pattern)]


class FaultSpec(Schedule):
    id: str = Field(default="", description="Names the fault in the ledger, and keys its randomness")
    type: str
    severity: float = Field(default=DEFAULT_SEVERITY, ge=0, le=MAX_SEVERITY)
    topic: TopicPattern | None = Field(
        default=None, description="A name or a glob. Unset: every topic it can apply to"
    )
    params: dict[str, Any] = Field(default_factory=dict)
    _evidence: Evidence = PrivateAttr(Evidence())

    @field_validator("type")
    @classmethod
    def _known_fault(cls, name: str) -> str:
        return find_fault(name).name

    @field_validator("params")
    @classmethod
    def _valid_params(cls, params: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        if "type" not in info.data:
            return params
        return find_fault(info.data["type"]).params.checked(params, (info.context or {}).get("folder"))

    @property
    def fault(self) -> Fault:
        return find_fault(self.type)

    @property
    def exact_topic(self) -> str | None:
        return None if self.topic is None or set("*?[") & set(self.topic) else self.topic

    @property
    def at_full_strength(self) -> Params:
        return self.fault.params.at(self.severity, self.params)

    @property
    def is_off(self) -> bool:
        """Whether it was asked to do nothing."""
        return not (self.severity and self.probability and self.at_full_strength.has_effect)

    def kind_for(self, stream: Stream) -> Kind | None:
        """The form in which it takes a topic's messages, or None if it cannot, as it is set up."""
        kind = self.fault.kind_for(stream)
        is_suited = kind and self.at_full_strength.suits(stream, kind, is_chosen=self.topic is not None)
        return kind if is_suited else None

    def targets(self, stream: Stream) -> bool:
        """A topic named exactly is a target even if its type is wrong, so that the mistake is reported."""
        topic = absolute_topic(stream.topic)
        if topic == self.exact_topic or topic in self.at_full_strength.companions():
            return True
        kind = self.kind_for(stream)
        if kind is None or topic.endswith(_REFERENCE_SUFFIXES) or may_be_truth(stream, self._evidence):
            return False
        if self.topic is None:
            if stream.is_other_sensor and kind in (Points, Picture):
                return False
            # Static transforms are sent once, so losing or holding them back breaks a stack for good.
            return not (kind is Packet and stream.is_static_tf)
        return fnmatchcase(topic, self.topic)

    def side_inputs(self, stream: Stream) -> dict[str, str]:
        """The topics, with their types, that it must hear in order to work on `stream`."""
        kind = self.kind_for(stream) if self.targets(stream) else None
        needs = self.at_full_strength.needs(kind) if kind else NOTHING
        inputs = dict.fromkeys(TF_TOPICS, types.TF_MESSAGE) if needs.boxes or needs.anchor else {}
        if needs.boxes:
            inputs[needs.boxes] = types.DETECTIONS_3D
        if needs.camera:
            inputs[camera_info_topic(absolute_topic(stream.topic))] = types.CAMERA_INFO
        return inputs

    def why_unsuited(self, stream: Stream) -> str:
        if self.fault.kind_for(stream) is None:
            kinds = " or ".join(self.fault.applies_to)
            return f"it works on {kinds} topics, and {stream.topic} is {stream.msgtype}"
        return f"with these params it does not work on {stream.topic}, a {stream.msgtype} (see docs/faults.md)"


class Scenario(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    version: int = VERSION
    seed: int = 0
    intensity_max: dict[Annotated[str, AfterValidator(absolute_topic)], Annotated[float, Field(gt=0)]] = Field(
        default_factory=dict, description="Full-scale LiDAR intensity by topic, where it should not be inferred"
    )
    faults: list[FaultSpec]

    @field_validator("version")
    @classmethod
    def _known_version(cls, version: int) -> int:
        if version != VERSION:
            raise InputError(f"This release reads version {VERSION}, not {version}. Upgrade sensor_faults.")
        return version

    @field_validator("faults")
    @classmethod
    def _with_ids(cls, faults: list[FaultSpec]) -> list[FaultSpec]:
        named = [spec.model_copy(update={"id": spec.id or _default_id(spec, faults)}) for spec in faults]
        for name, count in Counter(spec.id for spec in named).items():
            if count > 1:
                raise InputError(f"{count} faults have the id '{name}'. Give each an id of its own.")
        return named

    def on_rig(self, topics: Collection[str], labels: str | None = None) -> Scenario:
        """A copy that also knows of these topics, and so can tell better which is the truth."""
        params = [spec.at_full_strength for spec in self.faults]
        boxes = {getattr(each, name, None) for each in params for name in ("boxes", "labels")}
        named = frozenset(name for name in boxes if isinstance(name, str))
        telling, faults = telling_topics(topics), [spec.model_copy() for spec in self.faults]
        for spec in faults:
            spec._evidence = Evidence(spec._evidence.topics | telling, labels or spec._evidence.labels, named)
        return self.model_copy(update={"faults": faults})

    def targets(self, stream: Stream) -> bool:
        return any(spec.targets(stream) for spec in self.faults)

    @property
    def needs_world(self) -> bool:
        """Whether any fault may read boxes, tf or CameraInfo."""
        return any(spec.at_full_strength.needs(kind) for spec in self.faults for kind in spec.fault.handlers)

    @property
    def needs_boxes(self) -> bool:
        return any(
            spec.at_full_strength.needs(kind).boxes for spec in self.faults for kind in spec.fault.handlers
        )

    def to_yaml(self) -> str:
        content = {
            "version": self.version,
            "seed": self.seed,
            **self.model_dump(mode="json", exclude_defaults=True),
        }
        for entry, spec in zip(content["faults"], self.faults, strict=True):
            entry["severity"] = spec.severity
        return yaml.safe_dump(content, sort_keys=False, allow_unicode=True)


def _default_id(spec: FaultSpec, faults: Sequence[FaultSpec]) -> str:
    """The shortest description that tells the fault from the others, whatever their order."""
    rivals = [other for other in faults if other is not spec and other.type == spec.type and not other.id]
    name = spec.type
    if rivals and spec.topic:
        name += f"@{spec.topic}"
    rivals = [other for other in rivals if other.topic == spec.topic]
    if any(other.start != spec.start for other in rivals):
        name += f"@{spec.start:g}s"
    if any(other.start == spec.start for other in rivals):
        name += f"#{draw_key(spec.model_dump_json())[:6]}"
    return name
