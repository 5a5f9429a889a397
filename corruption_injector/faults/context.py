"""What a fault is handed beside its message, and what it may answer instead of one."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from hashlib import blake2b
from typing import Any

import numpy as np

from ..messages.cdr import Header
from ..rig.sensor import PLAIN_SENSOR, Sensor
from .side_inputs import NO_SIDE_INPUTS, SideInputs

KEY_BYTES = 16
NO_HEADER = Header(0, "")


class Fate(Enum):
    """What a fault may answer instead of changed content."""

    DOUBLED = auto()  # the message arrives once more
    LOST = auto()  # the message never arrives
    SPARED = auto()  # it went through the fault, and the draw let it pass
    UNCHANGED = auto()  # it met the fault and is still clean: there was nothing to hit, or it is kept for later
    UNTOUCHED = auto()  # it is none of the fault's business

    __hash__ = object.__hash__  # Enum's own is written in Python


def draw_key(*scope: str | int | None) -> str:
    """The same scope gives the same key on any machine, whatever was drawn before."""
    return blake2b(json.dumps(scope).encode(), digest_size=KEY_BYTES).hexdigest()


def keys_by_message(*scope: str | int) -> Callable[[int, int], str]:
    """Return a quicker `draw_key(*scope, stamp, repeat)`."""
    opening = blake2b(json.dumps(scope)[:-1].encode(), digest_size=KEY_BYTES)

    def key_of(stamp: int, repeat: int) -> str:
        whole = opening.copy()
        whole.update(b", %d, %d]" % (stamp, repeat))
        return whole.hexdigest()

    return key_of


def unit_draw(key: str) -> float:
    """A number in [0, 1) that the key decides."""
    return int(key[:13], 16) / 16**13


@dataclass
class Context:
    """What a fault is handed beside its message: its random numbers, its sensor, and a place for its draw."""

    key: str  # for this message
    episode_key: str  # for what persists, or is shared between sensors
    sensor: Sensor = PLAIN_SENSOR
    state: dict[Any, Any] | None = None
    age: float = 0.0  # seconds into the episode
    topic: str = ""
    header: Header = NO_HEADER
    side_inputs: SideInputs = NO_SIDE_INPUTS
    draw: dict[str, Any] = field(default_factory=dict)  # what the fault picked, for the ledger

    @property
    def memory(self) -> dict[Any, Any]:
        """What this fault has stored for this topic in this episode."""
        if self.state is None:
            raise TypeError("a fault that uses context.memory needs `keeps_state = True` in its Params")
        return self.state

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(int(self.key, 16))

    def chance(self) -> float:
        """A number in [0, 1), for a fault that draws nothing else for this message."""
        return self.rng.random()

    def episode_rng(self, *subject: str | int | None) -> np.random.Generator:
        """Gives the same numbers all episode and on every topic for one subject, such as a frame or a track."""
        return np.random.default_rng(int(draw_key(self.episode_key, *subject), 16))

    def sensor_rng(self, *, redraw: bool = False) -> np.random.Generator:
        """For what stays with one sensor all episode, or with `redraw`, for this message alone."""
        return self.rng if redraw else self.episode_rng(self.topic)
