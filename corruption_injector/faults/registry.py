"""The registry that the engine, the scenario file and the command line all read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from ..errors import InputError, suggest
from ..messages import types
from ..messages.image import Picture
from ..messages.packet import Packet
from ..messages.points import Points
from ..messages.transforms import Transforms
from .context import Context, draw_key
from .params import MAX_SEVERITY, Params

Handler = Callable[[Any, Any, Context], Any]
SomeHandler = TypeVar("SomeHandler", bound=Handler)

# What a fault can work on. One that takes a Packet needs no decoding, so it suits every type.
KIND_NAMES: dict[type, str] = {Points: "cloud", Picture: "image", Transforms: "tf", Packet: "any"}
KIND_OF_TYPE: dict[str, type] = {
    types.POINT_CLOUD: Points,
    types.IMAGE: Picture,
    types.COMPRESSED_IMAGE: Picture,
    types.TF_MESSAGE: Transforms,
}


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
        return [KIND_NAMES[kind] for kind in self.handlers]

    def kind_for(self, msgtype: str) -> type | None:
        """The form in which this fault takes messages of a type, or None if it cannot."""
        return next((kind for kind in (KIND_OF_TYPE.get(msgtype), Packet) if kind in self.handlers), None)

    def describe(self) -> dict[str, Any]:
        params = self.params.model_json_schema()["properties"]
        return {"name": self.name, "summary": self.summary, "applies_to": self.applies_to, "params": params}


_FAULTS: dict[str, Fault] = {}


def fault(name: str, params: type[Params], *, on: type) -> Callable[[SomeHandler], SomeHandler]:
    """Register `handler(message, params, context)`. A fault on two sensors has one handler for each."""

    def register(handler: SomeHandler) -> SomeHandler:
        entry = _FAULTS.setdefault(name, Fault(name, params))
        if on in entry.handlers or entry.params is not params:
            raise ValueError(f"the fault '{name}' is already registered")
        entry.handlers[on] = handler
        return handler

    return register


def all_faults() -> list[Fault]:
    return [_FAULTS[name] for name in sorted(_FAULTS)]


def find_fault(name: str) -> Fault:
    spelling = name.strip().lower()
    if spelling not in _FAULTS:
        raise InputError(f"Unknown fault '{name}'. {suggest(spelling, _FAULTS)}")
    return _FAULTS[spelling]


def warm_up() -> None:
    """Run every fault once on a tiny sample, so that no live frame waits for compilation."""
    samples = [
        Points(np.ones((4, 3), np.float32), np.ones(4, np.float32), np.arange(4)),
        Picture(np.ones((8, 8, 3), np.uint8)),
        Picture(np.ones((8, 8, 3), np.uint16)),
    ]
    for entry in all_faults():
        for sample in samples:
            if handler := entry.handlers.get(type(sample)):
                handler(sample, entry.params.at(MAX_SEVERITY, {}), Context(draw_key(), draw_key()))
