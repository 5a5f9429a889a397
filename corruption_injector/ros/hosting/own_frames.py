"""Keeps a recorded transform from answering for a node that publishes the same one."""

from collections import deque
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from ...messages.cdr import DecodeError
from ...messages.message import Message
from ...messages.transforms import Transforms
from ..lock_step.habits import Habits
from ..lock_step.outputs import DEPTH, Outputs


class OwnFrames:
    """A watch over the moving tf topics that are played to a stack and that it also publishes."""

    def __init__(self, node: Any, topics: Collection[str], habits: Habits) -> None:
        self.has_clashed = False  # an edge has been played that the stack turned out to publish itself
        self._topics, self._habits, self._heard = topics, habits, Outputs(node, topics)
        self._played: set[str] = set()
        self._echoes: deque[tuple[Any, ...]] = deque(maxlen=DEPTH)  # our own messages, still to be heard
        self._heard.connect()

    def less_own(self, message: Message) -> Message | None:
        """Return what is left of a message to play."""
        if message.topic not in self._topics:
            return message
        edges = _edges(message)
        if not (rest := tuple(each for each in edges if _name(message, each) not in self._habits.own_frames)):
            return None
        self._played.update(_name(message, each) for each in rest)
        self._echoes.append(_identity(rest))
        return message if len(rest) == len(edges) else message.with_data(Transforms(rest).encode())

    def listen(self) -> None:
        for message in self._heard.take(0):
            if (identity := _identity(edges := _edges(message))) in self._echoes:
                self._echoes.remove(identity)
            elif new := {_name(message, each) for each in edges} - set(self._habits.own_frames):
                self._habits.own_frames += sorted(new)
                self.has_clashed |= not new.isdisjoint(self._played)


def _edges(message: Message) -> tuple[Any, ...]:
    with suppress(DecodeError):
        return Transforms.decode(message.data).edges
    return ()


def _name(message: Message, edge: Any) -> str:
    return f"{edge.child.lstrip('/')} on {message.topic}"


def _identity(edges: tuple[Any, ...]) -> tuple[Any, ...]:
    """As text, in which NaN equals itself."""
    return tuple(map(repr, edges))
