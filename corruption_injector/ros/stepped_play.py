"""Lock-step for the player, whose listeners are any nodes of its domain, and may come and go."""

import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from rclpy.node import Node

from ..errors import InputError
from ..messages.message import Message
from .hosting.start_up import LOOK_PERIOD, RESTLESS_AFTER
from .lock_step.activity import Activity, DomainMembers, threads_of
from .lock_step.graph import CLOCK, Graph
from .lock_step.habits import Habits
from .lock_step.outputs import Outputs
from .lock_step.pacer import LockStep
from .node import PolledNode

GRAPH_PERIOD = 0.5


class _InterruptedError(Exception):
    """The signal that a wait is pointless: the player is to stop, or its listeners have changed."""


class SteppedPlay:
    """The waits of a player that moves on only when all that follows from its last message is done."""

    def __init__(self, player: PolledNode, timeout: float) -> None:
        if sys.platform != "linux":
            raise InputError("--lock-step needs Linux.")
        self._player, self._timeout = player, timeout
        self._node = Node(
            f"_sensor_faults_pacer_{os.getpid()}",
            context=player.context,
            use_global_arguments=False,  # they may name the player
            enable_rosout=False,
            start_parameter_services=False,
        )
        dds_threads = set(threads_of(os.getpid())) - {threading.get_native_id()}
        self._activity = Activity(DomainMembers(player.context.get_domain_id()).with_workers, dds_threads)
        self._habits, self._graph, self._graph_due = Habits(), Graph({}, {}), 0.0
        self._pacer: LockStep | None = None
        self._now = 0

    def after_clock(self, now: int) -> None:
        """Wait for the timers that a reading of the clock has made due."""
        self._now = now
        self._wait(lambda pacer: pacer.tick(now, lambda: None))

    def send(self, message: Message, publisher: Any) -> None:
        self._wait(lambda pacer: pacer.send(message, publisher, is_sensor=False))

    def close(self) -> None:
        self._activity.close()
        self._node.destroy_node()

    def _wait(self, wait: Callable[[LockStep], None]) -> None:
        if pacer := self._ready_pacer():
            try:
                wait(pacer)
            except _InterruptedError:
                self._pacer = None
                self._ready_pacer()  # which waits for those that are there now

    def _ready_pacer(self) -> LockStep | None:
        """Return the pacer for the present listeners, once they are idle. None if the player is to stop."""
        while not (self._pacer or self._player.stop_requested.is_set()):
            for client in list(self._node.clients):
                self._node.destroy_client(client)
            self._graph = self._read_graph()
            outputs = Outputs(self._node, ())
            pacer = LockStep(self._node, self._activity, outputs, self._habits, self._timeout, self._check)
            try:
                self._wait_for_calm()
                pacer.begin(self._graph, self._now)
            except _InterruptedError:
                continue
            self._pacer = pacer
        return self._pacer

    def _wait_for_calm(self) -> None:
        give_up = time.monotonic() + RESTLESS_AFTER
        while not self._activity.is_quiet():
            self._check()
            if time.monotonic() > give_up:
                self._activity.excuse_spinners()
                return
            time.sleep(LOOK_PERIOD)

    def _check(self) -> None:
        if self._player.stop_requested.is_set():
            raise _InterruptedError
        if time.monotonic() >= self._graph_due and _roles(self._read_graph()) != _roles(self._graph):
            raise _InterruptedError

    def _read_graph(self) -> Graph:
        self._graph_due = time.monotonic() + GRAPH_PERIOD
        return Graph.read(self._node, [each.get_fully_qualified_name() for each in (self._player, self._node)])


def _roles(graph: Graph) -> tuple[set[str], list[str] | None]:
    return graph.listeners, graph.readers.get(CLOCK)
