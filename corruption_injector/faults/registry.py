"""The registry that the engine, the scenario file, the command line and the benchmarks all read."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any, TypeVar

from ..errors import InputError, did_you_mean
from ..messages import types
from ..messages.camera_info import CameraInfo
from ..messages.label_meta import LabelMeta
from ..messages.object_list import ObjectList
from ..messages.packet import Packet, Stream
from ..messages.picture import Picture
from ..messages.points import PlanarPoints, Points
from ..messages.topic_names import META_SUFFIX
from ..messages.transforms import Transforms
from .context import Context
from .params import Params

ENTRY_POINT_GROUP = "sensor_faults.faults"

Kind = type
Handler = Callable[[Any, Any, Context], Any]
SomeHandler = TypeVar("SomeHandler", bound=Handler)

# What a fault can work on. One that takes a Packet needs no decoding, so it suits every type.
KIND_NAMES: dict[type, str] = {
    Points: "cloud",
    PlanarPoints: "scan",
    Picture: "image",
    CameraInfo: "camera_info",
    Transforms: "tf",
    ObjectList: "objects",
    LabelMeta: "label_meta",
    Packet: "any",
}
ANY_LIDAR = (Points, PlanarPoints)
_KIND_OF_TYPE: dict[str, type] = {
    types.POINT_CLOUD: Points,
    types.LASER_SCAN: PlanarPoints,
    types.IMAGE: Picture,
    types.COMPRESSED_IMAGE: Picture,
    types.CAMERA_INFO: CameraInfo,
    types.TF_MESSAGE: Transforms,
    types.DETECTIONS_2D: ObjectList,
    types.DETECTIONS_3D: ObjectList,
}


def content_kind(stream: Stream) -> type | None:
    """What a topic's messages decode to, if anything."""
    is_meta = stream.msgtype == types.STRING and stream.topic.endswith(META_SUFFIX)
    return LabelMeta if is_meta else _KIND_OF_TYPE.get(stream.msgtype)


@dataclass(frozen=True)
class Fault:
    name: str
    params: type[Params]
    handlers: dict[type, Handler] = field(default_factory=dict)

    @property
    def summary(self) -> str:
        return (self.params.__doc__ or "").strip()

    @property
    def applies_to(self) -> list[str]:
        return [name for kind, name in KIND_NAMES.items() if kind in self.handlers]

    def kind_for(self, stream: Stream) -> type | None:
        """The form in which this fault takes a topic's messages, or None if it cannot."""
        return next((kind for kind in (content_kind(stream), Packet) if kind in self.handlers), None)

    def describe(self) -> dict[str, Any]:
        params = self.params.model_json_schema()["properties"]
        return {"name": self.name, "summary": self.summary, "applies_to": self.applies_to, "params": params}


_FAULTS: dict[str, Fault] = {}


def fault(
    name: str, params: type[Params], *, on: type | tuple[type, ...]
) -> Callable[[SomeHandler], SomeHandler]:
    """Register `handler(message, params, context)`. A fault on two sensors has one handler for each."""
    kinds = on if isinstance(on, tuple) else (on,)
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or not set(kinds) <= KIND_NAMES.keys():
        raise ValueError(f"'{name}' needs a name in lower_snake_case, and `on` to be Points or Picture")

    def register(handler: SomeHandler) -> SomeHandler:
        entry = _FAULTS.setdefault(name, Fault(name, params))
        if entry.handlers.keys() & set(kinds) or entry.params is not params:
            raise ValueError(f"the fault '{name}' is already registered")
        entry.handlers.update(dict.fromkeys(kinds, handler))
        return handler

    return register


def all_faults() -> list[Fault]:
    _load_faults()
    return [_FAULTS[name] for name in sorted(_FAULTS)]


def find_fault(name: str) -> Fault:
    _load_faults()
    spelling = name.strip().lower()
    if spelling not in _FAULTS:
        hint = did_you_mean(spelling, _FAULTS) or "See `sensor-faults list`."
        raise InputError(f"Unknown fault '{name}'. {hint}")
    return _FAULTS[spelling]


@cache
def _load_faults() -> None:
    """On first use, so that copying a bag does not wait for Numba to load."""
    import_module(f"{__package__}.catalogue")
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry_point.load()
        except Exception as error:  # one broken package must not take the other faults with it
            logging.getLogger(__name__).warning(
                "The fault plugin '%s' did not load: %s: %s", entry_point.name, type(error).__name__, error
            )
