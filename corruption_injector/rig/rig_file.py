"""The rig file: what the user states about the sensors. It outranks all other evidence."""

from __future__ import annotations

import math
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ..errors import InputError, did_you_mean, suggest
from ..files import read_text
from ..messages.topic_names import absolute_topic, without_copy_prefix
from ..validation import VERSION, Version
from ..yaml_document import MAX_BYTES, Document
from .sensor import Kind

_AXES = {
    f"{sign}{axis}": tuple(row * (-1 if sign == "-" else 1))
    for axis, row in zip("xyz", np.eye(3), strict=True)
    for sign in ("", "+", "-")
}
# Only this transport has its raw image's facts: compressedDepth beside a colour image is no camera.
_COMPRESSED, _COMPRESSED_DEPTH = "/compressed", "/compressedDepth"
_NO_RETURN_WORDS = {".nan": "nan", ".inf": "inf", "+.inf": "inf", "zero": "0"}


def _axis(value: Any) -> Any:
    if isinstance(value, str) and value.strip().lower() not in _AXES:
        raise InputError(f"'{value}' is no direction. Write an axis such as -z, or a vector such as [0, 1, 0].")
    return _AXES[value.strip().lower()] if isinstance(value, str) else value


def _unit(vector: tuple[float, float, float]) -> tuple[float, ...]:
    if not (length := math.hypot(*vector)):
        raise InputError("A direction cannot be all zeros.")
    return tuple(float(part / length) for part in vector)


def _no_return(value: float) -> float:
    if value < 0:
        raise InputError("It should be nan, inf, 0, or the range in metres that an empty beam reads.")
    return value


def _word(value: Any) -> Any:
    return _NO_RETURN_WORDS.get(word := value.strip().lower(), word) if isinstance(value, str) else value


Vector = tuple[float, float, float]
Direction = Annotated[Vector, BeforeValidator(_axis), AfterValidator(_unit)]
TopicName = Annotated[str, AfterValidator(absolute_topic)]
FrameName = Annotated[str, Field(min_length=1), AfterValidator(lambda frame: frame.lstrip("/"))]
NoReturn = Annotated[float, Field(allow_inf_nan=True), BeforeValidator(_word), AfterValidator(_no_return)]


class SensorEntry(BaseModel):
    """The facts that the file states about one topic. The rig works out those that are None."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True)

    kind: Annotated[Kind, BeforeValidator(_word)] | None = None
    frame: FrameName | None = None
    origin: Vector | None = None
    up: Direction | None = None
    forward: Direction | None = None
    height: float | None = Field(default=None, ge=0, le=1000)
    intensity_max: float | None = Field(default=None, gt=0)
    no_return: NoReturn | None = None
    bit_depth: int | None = Field(default=None, ge=8, le=16)
    depth_unit: float | None = Field(default=None, ge=1e-6, le=1)
    camera_info: TopicName | None = None
    rectified: bool | None = None
    optical: bool | None = None
    tf: TopicName | None = None

    @model_validator(mode="after")
    def _directions_differ(self) -> SensorEntry:
        if self.up and self.forward and abs(np.dot(self.up, self.forward)) > 0.95:
            raise InputError("up and forward lie along one line. Change one of them.")
        return self


UNSTATED = SensorEntry()


class RigFile(BaseModel):
    """The content of a rig file."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", str_strip_whitespace=True, ser_json_inf_nan="strings"
    )

    version: Version = VERSION
    base_frame: FrameName | None = None
    sensors: dict[TopicName, SensorEntry] = {}

    def entry(self, topic: str) -> SensorEntry:
        """Return what is stated about a topic. A faulted or clean copy has its original's entry.

        An image's compressed transport also has what is stated about the raw one, and compressedDepth its unit.
        """
        own = self.sensors.get(topic) or self.sensors.get(without_copy_prefix(topic), UNSTATED)
        if topic.endswith(_COMPRESSED_DEPTH) and own.depth_unit is None:
            unit = self.entry(topic.removesuffix(_COMPRESSED_DEPTH)).depth_unit
            return own.model_copy(update={"depth_unit": unit}) if unit else own
        if not topic.endswith(_COMPRESSED) or (raw := self.entry(topic.removesuffix(_COMPRESSED))) is UNSTATED:
            return own
        return raw.model_copy(update={name: getattr(own, name) for name in own.model_fields_set})

    def with_labels(self, topic: str) -> RigFile:
        """Return a copy which states that this topic is the ground truth."""
        return self.with_facts(absolute_topic(topic), kind=Kind.LABELS)

    def with_facts(self, topic: str, **facts: object) -> RigFile:
        """Return a copy which states these facts too."""
        return self.model_copy(
            update={"sensors": {**self.sensors, topic: self.entry(topic).model_copy(update=facts)}}
        )

    def check_topics(self, topics: Collection[str]) -> None:
        """Refuse a misspelt topic. A file may describe sensors that one recording lacks."""
        present = {*topics, *map(without_copy_prefix, topics)}
        present |= {topic.removesuffix(_COMPRESSED).removesuffix(_COMPRESSED_DEPTH) for topic in present}
        undescribed = present - self.sensors.keys()
        for name in self.sensors.keys() - present:
            spellings = [topic for topic in undescribed if _is_typo(name, topic)]
            if spellings or not present & self.sensors.keys():
                hint = suggest(name, spellings or undescribed)
                raise InputError(f"The rig file describes '{name}', and there is no such topic. {hint}")


def load_rig_file(path: Path | None) -> RigFile:
    """Read a rig file. With no path, return one that states nothing."""
    return RigFile() if path is None else _parsed(read_text(path, "rig file", MAX_BYTES), str(path))


def rig_file_content(path: Path | None) -> str:
    """Return the text of a rig file that has been checked, to be stored or sent. With no path, it is empty."""
    if path is None:
        return ""
    _parsed(text := read_text(path, "rig file", MAX_BYTES), str(path))
    return text


def parse_rig_file(text: str) -> RigFile:
    """Read what `rig_file_content` gave."""
    return _parsed(text, "rig file") if text else RigFile()


def _parsed(text: str, name: str) -> RigFile:
    document = Document(text, name, named_by_user=("sensors",))
    if not isinstance(document.content, dict):
        raise document.error((), "It is not a rig file. `sensor-faults info BAG --save-rig FILE` writes one.")
    return document.validated(RigFile)


def _is_typo(name: str, topic: str) -> bool:
    """/lidar_2 is another sensor than /lidar_1, and /camera/right another than /camera/left."""
    wrong = set(name.lower().split("/")) ^ set(topic.lower().split("/"))
    if len(wrong) != 2:
        return not wrong
    first, second = wrong
    are_digits_same = [*filter(str.isdigit, first)] == [*filter(str.isdigit, second)]
    is_slip = abs(len(first) - len(second)) <= 1 and len(set(first) ^ set(second)) <= 2
    return are_digits_same and is_slip and did_you_mean(first, [second]) is not None
