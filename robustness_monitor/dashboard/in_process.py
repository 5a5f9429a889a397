"""The page beside a run that has no DDS."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from corruption_injector.durations import SECOND
from corruption_injector.errors import InputError
from corruption_injector.ros.routes import default_output

from ..monitor.monitor import Monitor
from ..pictures.board import Board
from ..pictures.sensor_cache import Pair
from ..stack.chain import Step
from ..topics import HEALTH_TOPIC
from .address import Address
from .controls import Client
from .server import serving

BROWSER_SECONDS = 8.0


class OfflineFeed:
    """The source of the dashboard's data in a run without DDS."""

    def __init__(self, monitor: Monitor, sensors: dict[str, str]) -> None:
        """`sensors` has the type of each topic that goes through the engine."""
        self.board, self._monitor = Board(monitor), monitor
        pairs = (Pair(topic, default_output(topic), msgtype) for topic, msgtype in sensors.items())
        self.board.pairs = [pair for pair in pairs if pair.kind]
        self._began = time.monotonic()

    @contextmanager
    def served(self, address: Address) -> Iterator[None]:
        with serving(address, self.board, _no_injector):
            yield

    def wait_for_browser(self) -> None:
        """Or much of the run would be over before its window had opened."""
        give_up = time.monotonic() + BROWSER_SECONDS
        while not self.board.is_watched and time.monotonic() < give_up:
            time.sleep(0.05)
        self._began = time.monotonic()

    def see(self, step: Step) -> None:
        """While someone watches, the run is held to the pace of its recording."""
        board, message, elapsed = self.board, step.cue.message, step.cue.elapsed / SECOND
        wanted = {*board.refresh(), HEALTH_TOPIC}
        self._monitor.watch = board.see if board.is_watched else None
        heard = [(default_output(each.topic), each.msgtype, each.data) for each in step.faulted]
        heard += [each[:3] for each in step.perceived]
        if message:
            heard.append((message.topic, message.msgtype, message.data))
        for topic, msgtype, data in heard:
            if topic in wanted:
                board.hear(topic, msgtype, data)
        if board.is_watched:
            time.sleep(max(0, self._began + elapsed - time.monotonic()))
        else:
            self._began = time.monotonic() - elapsed


def _no_injector() -> Client:
    raise InputError("This run is offline and follows a fixed script, so the controls cannot act.")
