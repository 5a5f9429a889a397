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
from ..messages.camera_info import CameraInfo
from ..messages.codecs import content_of, is_content
from ..messages.definitions import full_type_name
from ..messages.depth import Depth
from ..messages.label_meta import LabelMeta
from ..messages.message import Message, Stream
from ..messages.motion import MOTION_NAMES
from ..messages.object_list import ObjectList
from ..messages.picture import Picture
from ..messages.points import PlanarPoints, Points
from ..messages.transforms import Transforms
from .context import Context
from .descriptions import ENTRY_POINT_GROUP
from .params import Content, Params

Handler = Callable[[Any, Any, Context], Any]
SomeHandler = TypeVar("SomeHandler", bound=Handler)

# A fault that takes a Message needs no decoding, so it suits every type.
CONTENT_NAMES: dict[Content, str] = {
    Points: "cloud",
    PlanarPoints: "scan",
    Picture: "image",
    Depth: "depth",
    CameraInfo: "camera_info",
    Transforms: "tf",
    ObjectList: "objects",
    LabelMeta: "label_meta",
    Message: "any",
}
ANY_LIDAR = (Points, PlanarPoints)
_NAMES: dict[Content, str] = dict([*MOTION_NAMES.items(), *CONTENT_NAMES.items()])


def content_name(stream: Stream) -> str | None:
    """Return what a topic carries, in the words of `Fault.applies_to`."""
    return _NAMES.get(content_of(stream) or stream.msgtype)


@dataclass(frozen=True)
class Fault:
    """A registered fault: its name, its parameters, and a handler for each content that it works on."""

    name: str
    params: type[Params]
    handlers: dict[Content, Handler] = field(default_factory=dict)

    @property
    def summary(self) -> str:
        return (self.params.__doc__ or "").strip()

    @property
    def applies_to(self) -> list[str]:
        own = (
            each if isinstance(each, str) else each.__name__ for each in self.handlers.keys() - _NAMES.keys()
        )
        return list(dict.fromkeys(name for each, name in _NAMES.items() if each in self.handlers)) + sorted(own)

    def content_for(self, stream: Stream) -> Content | None:
        """The form in which this fault takes a topic's messages, or None if it cannot."""
        content = content_of(stream)
        forms = (stream.msgtype, content, Depth if content is Picture else None, Message)
        return next((each for each in forms if each in self.handlers), None)

    def describe(self) -> dict[str, Any]:
        params = self.params.model_json_schema()["properties"]
        return {"name": self.name, "summary": self.summary, "applies_to": self.applies_to, "params": params}


_FAULTS: dict[str, Fault] = {}


def fault(
    name: str, params: type[Params], *, on: Content | tuple[Content, ...]
) -> Callable[[SomeHandler], SomeHandler]:
    """Register `handler(message, params, context)`. A fault on two sensors has one handler for each."""
    given = on if isinstance(on, tuple) else (on,)
    contents = [full_type_name(each) if isinstance(each, str) else each for each in given]
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or not all(map(_can_be_decoded, contents)):
        raise ValueError(
            f"'{name}' needs a name in lower_snake_case, and `on` to be Points, Picture, "
            "a type such as 'sensor_msgs/msg/Imu', or the content of a codec"
        )

    def register(handler: SomeHandler) -> SomeHandler:
        entry = _FAULTS.setdefault(name, Fault(name, params))
        if entry.handlers.keys() & set(contents) or entry.params is not params:
            raise ValueError(f"the fault '{name}' is already registered")
        if {Picture, Depth} <= {*entry.handlers, *contents}:
            raise ValueError(f"'{name}' cannot take both Picture and Depth, as they come in one message type")
        entry.handlers.update(dict.fromkeys(contents, handler))
        return handler

    return register


def all_faults() -> list[Fault]:
    _load_faults()
    return [_FAULTS[name] for name in sorted(_FAULTS)]


def find_fault(name: str) -> Fault:
    if fault := fault_named(name):
        return fault
    hint = did_you_mean(name.strip().lower(), _FAULTS) or "See `sensor-faults list`."
    raise InputError(f"Unknown fault '{name}'. {hint}")


def fault_named(name: str) -> Fault | None:
    """Return the fault that has this name, if any has."""
    _load_faults()
    return _FAULTS.get(name.strip().lower())


def _can_be_decoded(content: Content) -> bool:
    return (
        "/msg/" in content if isinstance(content, str) else content in (Message, Depth) or is_content(content)
    )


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
