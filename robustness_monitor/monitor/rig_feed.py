"""Feeds the rig so that a frame which still waits when the clock jumps back keeps its own pass's tf."""

from collections import deque

from corruption_injector.messages.message import Message
from corruption_injector.rig.rig import Rig


class RigFeed:
    """The monitor's feed of tf and CameraInfo to its rig.

    Holds a new pass's tf and CameraInfo back until the frames of the pass before have been scored.
    """

    def __init__(self, rig: Rig, lap: int) -> None:
        self.rig, self._lap = rig, lap
        self._held: deque[tuple[int, Message]] = deque()

    def add(self, message: Message, lap: int) -> None:
        if lap == self._lap:
            self.rig.feed(message)
        else:
            self._held.append((lap, message))

    def move_to(self, lap: int) -> None:
        if lap > self._lap:
            self._lap = lap
            self.rig.restart()
            while self._held and self._held[0][0] <= lap:
                self.rig.feed(self._held.popleft()[1])
